//! Deciding which definitions a thinning keeps, and which generation each one is kept for.
//!
//! A definition is *pinned* if it was alive at the previous thinning, or has been made since. So work
//! that was in flight when its definition died has a whole interval between thinnings to be recorded.
//!
//! Any other definition is needed for as long as an event refers to it, directly or through another
//! definition: a kernel needs its code object, and a thread or a stream needs its last name. The
//! record of a definition's end is kept with the definition.

use rocscope_core::catalog::{Key, KeySet, Subject, ended_by, key_of};
use rocscope_plugin::{CodeObjectOp, KernelInfo, Record, SystemOp};
use rustc_hash::FxHashMap;

use super::references::{References, key, thread_key};
use crate::format::block;

/// An estimate of a code object's two records. They come before the kernel that shows them needed.
const CODE_OBJECT_BYTES: u64 = 512;
/// The pinned definitions are kept for this generation, which is never deleted.
const PINNED: u32 = u32::MAX;

/// The definitions that were alive when a thinning began.
#[derive(Default)]
pub(super) struct Checkpoint {
    /// The head of the definitions' lane at that time.
    pub(super) position: u64,
    pub(super) alive: KeySet,
}

/// A definition in a log.
#[derive(Clone, Copy)]
pub(super) struct LoggedDefinition<'a> {
    pub(super) record: Record<'a>,
    /// The record's position in its lane.
    pub(super) position: u64,
    /// The record's share of its block's size.
    pub(super) bytes: u64,
}

/// The definitions that one generation needs.
struct Generation {
    number: u32,
    keys: KeySet,
    /// The size of those that no later generation needs.
    bytes: u64,
}

/// The caller [adds](Self::add) every definition in order, calls [`finish`](Self::finish), and can
/// then ask which definitions to keep.
pub(crate) struct Retention {
    previous: Checkpoint,
    /// The loaded kernels that have never been launched.
    unlaunched: KeySet,
    unlaunched_bytes: u64,
    /// Oldest first. The last one is [`PINNED`].
    generations: Vec<Generation>,
    /// The latest stream at each address.
    streams: FxHashMap<Subject, Key>,
    /// The latest name of each thread and stream, with its size, until a generation is found for it.
    names: FxHashMap<Subject, (Key, u64)>,
    was_previous_needed: bool,
}

impl Retention {
    pub(super) fn new(references: &References, previous: Checkpoint, unlaunched: KeySet) -> Self {
        let generations = references.by_generation().chain([(PINNED, KeySet::default())]);
        let generations = generations.map(|(number, keys)| Generation { number, keys, bytes: 0 });
        Self {
            previous,
            unlaunched,
            unlaunched_bytes: 0,
            generations: generations.collect(),
            streams: FxHashMap::default(),
            names: FxHashMap::default(),
            was_previous_needed: true,
        }
    }

    pub(super) fn add(&mut self, definition: LoggedDefinition<'_>) {
        let LoggedDefinition { record, bytes, .. } = definition;
        let pinned = self.generations.len() - 1;
        let needed_by = self.needed_by(definition);
        if self.is_unlaunched_kernel(definition) {
            self.unlaunched_bytes += bytes;
        } else if let Some(index) = needed_by {
            // A definition that follows a dropped one begins a new block.
            let header = if self.was_previous_needed { 0 } else { block::HEADER_BYTES as u64 };
            self.generations[index].bytes += bytes + header;
        }
        self.was_previous_needed = needed_by.is_some();

        if let Some(index) = needed_by
            && let Some(kernel) = record.payload::<KernelInfo>()
            && self.generations[index].keys.insert(key(CodeObjectOp::Load, kernel.code_object_id))
        {
            self.generations[index].bytes += CODE_OBJECT_BYTES;
        }
        let Some(subject) = Subject::of(record) else { return };
        if record.operation() == SystemOp::Stream {
            // An earlier stream at this address has ended, so its latest name was its last.
            if self.streams.contains_key(&subject) {
                self.keep_last_name(subject);
            }
            self.streams.insert(subject, key_of(record));
        } else if needed_by == Some(pinned) {
            self.names.remove(&subject);
            // Without its stream, the name would be taken for that of an earlier one at the address.
            if let Some(stream) = self.streams.get(&subject) {
                self.generations[pinned].keys.insert(*stream);
            }
        } else {
            self.names.insert(subject, (key_of(record), bytes));
        }
    }

    pub(super) fn finish(&mut self) {
        for subject in Vec::from_iter(self.names.keys().copied()) {
            self.keep_last_name(subject);
        }
    }

    /// The size of the pinned definitions, less the kernels that have never been launched.
    pub(super) fn pinned_bytes(&self) -> u64 {
        self.bytes_for(PINNED)
    }

    pub(super) fn unlaunched_bytes(&self) -> u64 {
        self.unlaunched_bytes
    }

    /// The size of the dead definitions that this generation is the last to need.
    pub(crate) fn bytes_for(&self, number: u32) -> u64 {
        let generation = self.generations.iter().find(|generation| generation.number == number);
        generation.map_or(0, |generation| generation.bytes)
    }

    /// The oldest generation that can stay if the dead definitions are to take about `max_bytes`. The
    /// generation that crosses the limit stays too, since it may have the newest events.
    pub(super) fn oldest_generation_within(&self, max_bytes: u64) -> u32 {
        let mut bytes = 0;
        for generation in self.generations.iter().rev().skip(1) {
            bytes += generation.bytes;
            if bytes > max_bytes {
                return generation.number;
            }
        }
        0
    }

    /// Forgets the generations before this one, which have been deleted.
    pub(super) fn forget_before(&mut self, oldest: u32) {
        self.generations.retain(|generation| generation.number >= oldest);
    }

    pub(super) fn is_needed(&self, definition: LoggedDefinition<'_>) -> bool {
        self.needed_by(definition).is_some()
    }

    /// Whether it defines a kernel that was loaded before the previous thinning and never launched.
    pub(super) fn is_unlaunched_kernel(&self, definition: LoggedDefinition<'_>) -> bool {
        definition.position < self.previous.position
            && self.unlaunched.contains(key_of(definition.record))
    }

    /// The index of the newest generation that needs a definition.
    fn needed_by(&self, definition: LoggedDefinition<'_>) -> Option<usize> {
        let (operation, id) = key_of(definition.record);
        if definition.position >= self.previous.position
            || self.previous.alive.contains((operation, id))
        {
            return Some(self.generations.len() - 1);
        }
        let ended = ended_by(definition.record.operation());
        self.last_referrer((ended.map_or(operation, |beginning| beginning.code()), id))
    }

    /// The index of the newest generation that refers to a key.
    fn last_referrer(&self, key: Key) -> Option<usize> {
        self.generations.iter().rposition(|generation| generation.keys.contains(key))
    }

    /// The subject will get no further name, so its latest is needed for as long as the subject is.
    fn keep_last_name(&mut self, subject: Subject) {
        let Some((name, bytes)) = self.names.remove(&subject) else { return };
        let subject_key = match subject {
            Subject::Thread(thread) => Some(thread_key(thread)),
            Subject::Stream(_) | Subject::OwnStream(_) | Subject::Other(..) => {
                self.streams.get(&subject).copied()
            }
        };
        if let Some(index) = subject_key.and_then(|key| self.last_referrer(key)) {
            self.generations[index].keys.insert(name);
            self.generations[index].bytes += bytes;
        }
    }
}
