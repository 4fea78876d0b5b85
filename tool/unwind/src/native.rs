//! The walk over a thread's machine stack.

use std::mem::offset_of;

use crate::hash::slot;
use crate::memory::Memory;
use crate::rule::{Kind, Rule};

/// A walk keeps this many of the innermost frames.
const MAX_FRAMES: usize = 256;
/// The cache has `1 << SET_BITS` sets of two rules, in 32 KiB.
const SET_BITS: u32 = 10;

/// The registers from which a walk starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// `rip`.
    pub instruction: u64,
    /// `rsp`.
    pub stack: u64,
    /// `rbp`.
    pub frame: u64,
}

impl Registers {
    /// Those of the calling function. They serve until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (instruction, stack, frame);
        // SAFETY: the instructions only copy registers. `rbp` is read first, as it may be an output.
        unsafe {
            std::arch::asm!(
                "mov {frame}, rbp",
                "lea {instruction}, [rip]",
                "mov {stack}, rsp",
                frame = out(reg) frame,
                instruction = out(reg) instruction,
                stack = out(reg) stack,
                options(nomem, preserves_flags),
            );
        }
        Self { instruction, stack, frame }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NativeFrame {
    /// An address within the instruction that is running.
    pub(crate) address: u64,
    /// The frame's part of the stack is from `bottom` up to `top`.
    pub(crate) bottom: u64,
    pub(crate) top: u64,
}

/// One thread's most recently used rules.
pub(crate) struct RuleCache(Vec<[(u64, Rule); 2]>);

impl RuleCache {
    const EMPTY_SET: [(u64, Rule); 2] = [(0, Rule::NO_CODE); 2];

    pub(crate) fn new() -> Self {
        Self(vec![Self::EMPTY_SET; 1 << SET_BITS])
    }

    pub(crate) fn clear(&mut self) {
        self.0.fill(Self::EMPTY_SET);
    }

    #[inline(always)]
    fn get(&mut self, address: u64, find: &mut dyn FnMut(u64) -> Option<Rule>) -> Option<Rule> {
        let [newer, older] = &mut self.0[slot(address, SET_BITS)];
        if newer.0 == address {
            return Some(newer.1);
        }
        if older.0 == address {
            return Some(older.1);
        }
        std::hint::cold_path();
        let rule = find(address)?;
        *older = std::mem::replace(newer, (address, rule));
        Some(rule)
    }
}

/// Fills `frames`, innermost first. Returns whether the walk crossed a signal handler's frame, or
/// `None` if `find_rule` lacked a rule.
#[inline]
pub(crate) fn walk(
    mut registers: Registers,
    memory: &mut Memory,
    rules: &mut RuleCache,
    find_rule: &mut dyn FnMut(u64) -> Option<Rule>,
    frames: &mut Vec<NativeFrame>,
) -> Option<bool> {
    frames.clear();
    let mut is_in_handler = false;
    for _ in 0..MAX_FRAMES {
        let rule = rules.get(registers.instruction, find_rule)?;
        let caller = match rule.kind {
            Kind::NoCode => break,
            Kind::Signal => {
                std::hint::cold_path();
                is_in_handler = true;
                interrupted(registers.stack, memory)
            }
            _ => caller(registers, rule, memory),
        };
        if !rule.is_hidden {
            let top = caller.map_or(registers.stack, |caller| caller.stack);
            frames.push(NativeFrame {
                address: registers.instruction,
                bottom: registers.stack,
                top,
            });
        }
        let Some(caller) = caller else { break };
        registers = caller;
    }
    Some(is_in_handler)
}

#[inline(always)]
fn caller(own: Registers, rule: Rule, memory: &mut Memory) -> Option<Registers> {
    let offset = i64::from(rule.offset);
    let mut frame = own.frame;
    let stack = if rule.kind == Kind::StackPointer {
        own.stack.wrapping_add_signed(offset)
    } else if rule.kind == Kind::FramePointer {
        own.frame.wrapping_add_signed(offset)
    } else if rule.kind == Kind::Realigned {
        frame = memory.word(own.frame)?;
        memory.word(own.frame.wrapping_add_signed(offset))?
    } else {
        return None;
    };
    if stack <= own.stack {
        return None;
    }
    if rule.saved_frame_pointer != 0 {
        frame = memory.word(stack.wrapping_add_signed(rule.saved_frame_pointer.into()))?;
    }
    // A call may be its function's last instruction, so the return address itself may be another's.
    let instruction = memory.word(stack.wrapping_sub(8))?.checked_sub(1)?;
    Some(Registers { instruction, stack, frame })
}

/// The registers in the `ucontext_t` that the kernel has pushed for a signal handler. Out of line, its
/// result would keep every frame's registers in memory.
#[inline(always)]
fn interrupted(context: u64, memory: &mut Memory) -> Option<Registers> {
    const REGISTERS: u64 = offset_of!(libc::ucontext_t, uc_mcontext) as u64;
    let offset = |register: i32| REGISTERS + 8 * register as u64;
    Some(Registers {
        instruction: memory.field(context, offset(libc::REG_RIP))?,
        stack: memory.field(context, offset(libc::REG_RSP))?,
        frame: memory.field(context, offset(libc::REG_RBP))?,
    })
}
