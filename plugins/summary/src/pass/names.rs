//! Numbers for the texts that a program gives to its ranges and marks.
//!
//! Programs put numbers into those texts. Texts that differ only in their numbers are a *family*. The
//! number is a counter in `step 17`, where each text comes once, and a place in `layer 17`, where each
//! comes again and again. A large family of counters is *folded* into one name, such as `step #`.

use rocscope_plugin::{Direction, Operation, Process};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::range_names::{MAX_NAME_BYTES, pattern_into, without_pointers};
use crate::report::Cause;

/// A family of up to this many texts is never folded.
const SMALL_FAMILY: usize = 32;
/// One of more than this many always is.
const MAX_FAMILY: usize = 512;
/// Beyond this many names, the rest share one.
pub(super) const MAX_NAMES: usize = 10_000;
/// Those that make a family large are counted apart, so that counters do not crowd other names out.
const MAX_EXTRA_NAMES: usize = 20_000;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(super) struct Name(u32);

impl Name {
    /// Stands for all that there was no room for.
    pub(super) const FURTHER: Self = Self(0);

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    pub(super) fn from_index(index: usize) -> Self {
        Self(index as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FamilyId(u32);

/// Anything that has a name in the report.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(super) enum Subject {
    #[default]
    Nothing,
    Call(#[serde(with = "operation_code")] Operation),
    /// By its place among the rows of kernels.
    Kernel(u32),
    Copy(#[serde(with = "direction_number")] Direction),
    Text(Name),
    Cause(Cause),
    /// By the low half of its id.
    Stream(u32),
    /// By HIP's number for it.
    Gpu(u32),
}

impl Subject {
    pub(super) fn gpu(process: Process, agent_id: u32) -> Self {
        let ordinal = process.agent(agent_id).and_then(|agent| agent.hip_ordinal());
        ordinal.map_or(Self::Nothing, Self::Gpu)
    }
}

/// One process's name, as it is handed to the table of all processes.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedName {
    text: Box<[u8]>,
    recurs: bool,
    is_folded: bool,
}

struct Entry {
    text: Box<[u8]>,
    /// The name that stands for it now.
    current: Name,
    family: FamilyId,
    /// Whether one process used it again and again.
    recurs: bool,
}

#[derive(Default)]
struct Family {
    /// The text with `#` for each number.
    pattern: Box<[u8]>,
    /// The texts that have numbers.
    members: Vec<Name>,
    folded: Option<Name>,
}

pub(super) struct Names {
    by_text: FxHashMap<Box<[u8]>, Name>,
    by_pattern: FxHashMap<Box<[u8]>, FamilyId>,
    families: Vec<Family>,
    all: Vec<Entry>,
    extra_names: usize,
    pattern: Vec<u8>,
}

impl Default for Names {
    fn default() -> Self {
        let text = b"(further names)".as_slice().into();
        let further = Entry { text, current: Name::FURTHER, family: FamilyId(0), recurs: false };
        Self {
            by_text: FxHashMap::default(),
            by_pattern: FxHashMap::default(),
            families: vec![Family::default()],
            all: vec![further],
            extra_names: 0,
            pattern: Vec::new(),
        }
    }
}

impl Names {
    #[inline]
    pub(super) fn name_for(&mut self, text: &[u8]) -> Name {
        let text = &text[..text.len().min(MAX_NAME_BYTES)];
        self.by_text.get(text).copied().unwrap_or_else(|| self.learn(text))
    }

    fn learn(&mut self, text: &[u8]) -> Name {
        let shape = without_pointers(text);
        if let Some(shape) = &shape {
            if let Some(name) = self.by_text.get(shape.as_slice()) {
                return *name;
            }
            // The numbers of a shape are no counters, so each shape is a family of its own.
            self.pattern.clone_from(shape);
        } else {
            pattern_into(text, &mut self.pattern);
        }
        let text = shape.as_deref().unwrap_or(text);
        let known = self.by_pattern.get(self.pattern.as_slice()).copied();
        if let Some(folded) = known.and_then(|id| self.family(id).folded) {
            return folded;
        }
        if self.is_full() {
            return Name::FURTHER;
        }
        let id = known.unwrap_or_else(|| self.add_family());
        let size = self.family(id).members.len();
        let has_numbers = text != self.pattern;
        if has_numbers && size >= SMALL_FAMILY {
            if size == MAX_FAMILY || self.extra_names == MAX_EXTRA_NAMES {
                return self.fold(id);
            }
            self.extra_names += 1;
        }
        let name = self.add_entry(text.into(), id);
        self.by_text.insert(text.into(), name);
        if has_numbers {
            self.families[id.0 as usize].members.push(name);
        }
        name
    }

    fn add_family(&mut self) -> FamilyId {
        let id = FamilyId(self.families.len() as u32);
        self.by_pattern.insert(self.pattern[..].into(), id);
        self.families.push(Family { pattern: self.pattern[..].into(), ..Family::default() });
        id
    }

    fn add_entry(&mut self, text: Box<[u8]>, family: FamilyId) -> Name {
        let name = Name::from_index(self.all.len());
        self.all.push(Entry { text, current: name, family, recurs: false });
        name
    }

    fn family(&self, id: FamilyId) -> &Family {
        &self.families[id.0 as usize]
    }

    fn fold(&mut self, id: FamilyId) -> Name {
        if let Some(folded) = self.family(id).folded {
            return folded;
        }
        let folded = self.add_entry(self.family(id).pattern.clone(), id);
        let family = &mut self.families[id.0 as usize];
        family.folded = Some(folded);
        for member in &family.members {
            self.all[member.index()].current = folded;
        }
        folded
    }

    /// Folds a family that is known to be a counter, unless it is small.
    pub(super) fn fold_if_large(&mut self, id: FamilyId) {
        if self.family(id).members.len() > SMALL_FAMILY {
            self.fold(id);
        }
    }

    /// Folds the large families whose texts have mostly not come again so far.
    pub(super) fn fold_counters(&mut self) {
        for id in (0..self.families.len() as u32).map(FamilyId) {
            if self.is_counter(id) {
                self.fold_if_large(id);
            }
        }
    }

    pub(super) fn note_recurring(&mut self, recurs: impl Fn(Name) -> bool) {
        for (index, entry) in self.all.iter_mut().enumerate() {
            entry.recurs |= recurs(Name::from_index(index));
        }
    }

    /// Whether it has several texts, of which most have not come again.
    pub(super) fn is_counter(&self, id: FamilyId) -> bool {
        let Family { members, folded, .. } = self.family(id);
        let recurring = || members.iter().filter(|name| self.all[name.index()].recurs).count();
        folded.is_some() || members.len() > 2 && 2 * recurring() < members.len()
    }

    /// How many texts with numbers it has, or had when it was folded.
    pub(super) fn family_size(&self, id: FamilyId) -> usize {
        self.family(id).members.len()
    }

    #[inline]
    pub(super) fn family_of(&self, name: Name) -> FamilyId {
        self.all[name.index()].family
    }

    /// A name for the whole family, even if that is not folded.
    pub(super) fn name_of_family(&mut self, id: FamilyId) -> Name {
        let pattern = self.family(id).pattern.clone();
        self.name_for(&pattern)
    }

    /// The name itself, or its family's if that has been folded since.
    #[inline]
    pub(super) fn current(&self, name: Name) -> Name {
        self.all[name.index()].current
    }

    pub(super) fn text(&self, name: Name) -> String {
        self.own_text(self.current(name))
    }

    /// The text that it had before any folding.
    pub(super) fn own_text(&self, name: Name) -> String {
        String::from_utf8_lossy(&self.all[name.index()].text).into_owned()
    }

    pub(super) fn is_full(&self) -> bool {
        self.all.len() - self.extra_names > MAX_NAMES
    }

    /// By index, each name as it stands now.
    pub(super) fn save(&self) -> Vec<SavedName> {
        let save = |entry: &Entry| SavedName {
            text: self.all[entry.current.index()].text.clone(),
            recurs: entry.recurs,
            is_folded: self.family(entry.family).folded.is_some(),
        };
        self.all.iter().map(save).collect()
    }

    /// Takes in another table, and returns for each of its names the one here.
    pub(super) fn absorb(&mut self, saved: &[SavedName]) -> Vec<Name> {
        let absorb = |saved: &SavedName| {
            let name = self.name_for(&saved.text);
            self.all[name.index()].recurs |= saved.recurs;
            if saved.is_folded && name != Name::FURTHER {
                return self.fold(self.family_of(name));
            }
            name
        };
        [Name::FURTHER].into_iter().chain(saved.iter().skip(1).map(absorb)).collect()
    }
}

/// `GPU 0`, by HIP's number for it, or `host`.
pub(super) fn agent_name(process: Process, id: u64) -> String {
    match process.agent(id) {
        Some(agent) if !agent.is_gpu() => format!("host (node {id})"),
        Some(agent) if let Some(ordinal) = agent.hip_ordinal() => format!("GPU {ordinal}"),
        _ => format!("agent {id}"),
    }
}

/// The entry of a table that grows as it is used.
#[inline]
pub(super) fn entry<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

mod operation_code {
    use rocscope_plugin::Operation;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(call: &Operation, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u32(call.code())
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Operation, D::Error> {
        u32::deserialize(from).map(Operation::from_code)
    }
}

mod direction_number {
    use rocscope_plugin::Direction;
    use rocscope_plugin::bytemuck::cast;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        direction: &Direction,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_u32(cast(*direction))
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Direction, D::Error> {
        u32::deserialize(from).map(cast)
    }
}
