//! Traces one argument word from the kernel's entry through every path of its code.
//!
//! Only the low half of an address is traced. A 64-bit operand is named by the register of its low
//! half, so the widths of most instructions do not matter. Any result that is computed from the
//! pointer counts as the pointer, which errs towards saying that it is followed.

use std::collections::{BTreeMap, BTreeSet};

use super::decode::{self, Access, Assignment, Effect, Generation, REGISTERS, Register, VECTOR};
use super::{Descriptor, PointerUse};

/// The trace gives up after this many instructions, which takes about a second.
const MAX_STEPS: usize = 1 << 24;
/// Joining all registers at a branch's target takes as long as this many instructions.
const STEPS_OF_A_JOIN: usize = 64;
/// It also gives up at this many targets of branches, whose registers take 200 MB.
const MAX_TARGETS: usize = 1 << 14;
/// A function takes its arguments in this many vector registers.
const ARGUMENT_REGISTERS: usize = 32;

/// Whether a register holds the pointer on some path.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    #[default]
    No,
    /// It was picked from among several words, by an index.
    Perhaps,
    Yes,
}

/// An address among the kernel's arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    offset: i64,
    /// If not, it is that offset or a later one.
    is_exact: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Value {
    pointer: Holds,
    place: Option<Place>,
}

impl Value {
    fn or(self, other: Self) -> Self {
        let place = match (self.place, other.place) {
            (Some(one), Some(another)) if one != another => {
                Some(Place { offset: one.offset.min(another.offset), is_exact: false })
            }
            (one, another) => one.or(another),
        };
        Self { pointer: self.pointer.max(other.pointer), place }
    }
}

type Registers = [Value; REGISTERS];

pub(super) fn trace(
    generation: Generation,
    descriptor: &Descriptor,
    code: &[u8],
    offset: i64,
) -> PointerUse {
    let mut registers = [Value::default(); REGISTERS];
    if let Some(register) = descriptor.arguments_register {
        registers[register].place = Some(Place { offset: 0, is_exact: true });
    }
    let mut preloaded = descriptor.preloaded_words.clone();
    if let Some(index) = preloaded.position(|word| 4 * word as i64 == offset) {
        registers[descriptor.preload_register + index].pointer = Holds::Yes;
    }
    let mut flow = Flow {
        generation,
        code,
        offset,
        at_branches: BTreeMap::new(),
        pending: BTreeSet::new(),
        steps: 0,
        found: PointerUse::NeverFollowed,
    };
    flow.reach(0, &registers);
    while let Some(start) = flow.pending.pop_first().filter(|_| flow.found != PointerUse::Followed)
    {
        flow.run_from(start);
    }
    flow.found
}

struct Flow<'a> {
    generation: Generation,
    code: &'a [u8],
    /// Where the pointer is among the arguments.
    offset: i64,
    /// What the registers may hold at each place that a branch leads to.
    at_branches: BTreeMap<usize, Box<Registers>>,
    /// The places at which that has changed since they were last run from.
    pending: BTreeSet<usize>,
    steps: usize,
    found: PointerUse,
}

impl Flow<'_> {
    fn reach(&mut self, at: usize, registers: &Registers) {
        self.steps += STEPS_OF_A_JOIN;
        let is_full = self.at_branches.len() == MAX_TARGETS;
        let Some(known) = self.at_branches.get_mut(&at) else {
            if is_full {
                return self.lose_track();
            }
            self.at_branches.insert(at, Box::new(*registers));
            self.pending.insert(at);
            return;
        };
        let joined: Registers = std::array::from_fn(|index| known[index].or(registers[index]));
        if joined != **known {
            **known = joined;
            self.pending.insert(at);
        }
    }

    /// Runs up to the next branch.
    fn run_from(&mut self, mut at: usize) {
        let mut registers = *self.at_branches[&at];
        // A short `if` has no branch around it. The lanes that it masks keep their old values.
        let mut are_lanes_masked = false;
        loop {
            self.steps += 1;
            let code = self.code.get(at..).filter(|_| self.steps < MAX_STEPS);
            let Some(instruction) = code.and_then(|code| decode::decode(self.generation, code))
            else {
                return self.lose_track();
            };
            at += instruction.bytes;
            are_lanes_masked |= instruction.masks_lanes;
            let mut results = Vec::new();
            match instruction.effect {
                Effect::None => {}
                Effect::Assign(assignments) => {
                    let each = assignments.into_iter().flatten();
                    results.extend(each.map(|it| (it.destination, evaluate(it, &registers))));
                }
                Effect::Access(access) => self.access(access, &registers, &mut results),
                Effect::Escape(ranges) => {
                    for range in ranges {
                        self.let_escape(registers.get(range).unwrap_or_default());
                    }
                }
                Effect::Call => self.let_escape(&registers[VECTOR..][..ARGUMENT_REGISTERS]),
                Effect::Indexed => {
                    if registers.iter().any(|value| value.pointer != Holds::No) {
                        self.lose_track();
                    }
                }
                Effect::Branch { bytes, is_conditional } => {
                    self.reach(at.wrapping_add_signed(bytes), &registers);
                    if is_conditional {
                        self.reach(at, &registers);
                    }
                    return;
                }
                Effect::End => return,
            }
            for (destination, value) in results {
                let Some(register) = registers.get_mut(destination) else { continue };
                let is_partial = are_lanes_masked && destination >= VECTOR;
                *register = if is_partial { register.or(value) } else { value };
            }
        }
    }

    fn access(
        &mut self,
        access: Access,
        registers: &Registers,
        results: &mut Vec<(Register, Value)>,
    ) {
        let address = access.address.map_or_else(Value::default, |register| registers[register]);
        match address.pointer {
            Holds::Yes => self.found = PointerUse::Followed,
            Holds::Perhaps => self.lose_track(),
            Holds::No => {}
        }
        self.let_escape(registers.get(access.spilled).unwrap_or_default());
        for (index, destination) in (0..).zip(access.loaded) {
            let pointer = address.place.map_or(Holds::No, |place| {
                let distance = self.offset - (place.offset + access.offset + 4 * index);
                let is_exact = place.is_exact && !access.is_indexed;
                match distance {
                    0 if is_exact => Holds::Yes,
                    0.. if !is_exact => Holds::Perhaps,
                    _ => Holds::No,
                }
            });
            results.push((destination, Value { pointer, place: None }));
        }
    }

    /// The values go where they cannot be traced.
    fn let_escape(&mut self, values: &[Value]) {
        let leads_to_pointer = |value: &Value| {
            value.pointer != Holds::No || value.place.is_some_and(|it| it.offset <= self.offset)
        };
        if values.iter().any(leads_to_pointer) {
            self.lose_track();
        }
    }

    fn lose_track(&mut self) {
        if self.found == PointerUse::NeverFollowed {
            self.found = PointerUse::Unknown;
        }
    }
}

fn evaluate(assignment: Assignment, registers: &Registers) -> Value {
    let sources = assignment.sources.into_iter().flatten().map(|source| registers[source]);
    let mut value = sources.fold(Value::default(), Value::or);
    if assignment.is_one_of_many {
        value.pointer = value.pointer.min(Holds::Perhaps);
    }
    value.place = value.place.map(|place| match assignment.added {
        // An offset only grows here and only shrinks in `or`, so that loops come to rest.
        Some(added @ 0..) => Place { offset: place.offset + added, ..place },
        Some(_) => Place { offset: 0, is_exact: false },
        None => Place { is_exact: false, ..place },
    });
    value
}
