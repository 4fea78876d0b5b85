//! Working out which definitions are needed, and for the sake of which generation.
//!
//! A definition is *pinned* if it was alive at the last thinning or has been made since. That gives
//! the work which was in flight at its end the time between two thinnings to be recorded. Any other is
//! needed as long as an event refers to it, directly or through another: a kernel needs its code
//! object, and a thread or a stream needs its last name. The record of an end goes with its beginning.

use rocscope_core::catalog::{Key, KeySet, Subject, ended_by, key_of};
use rocscope_plugin::{CodeObjectOp, KernelInfo, Record, SystemOp};
use rustc_hash::FxHashMap;

use super::references::{References, key, thread_key};
use super::thinning::Moment;
use crate::format::block::HEADER_BYTES;

/// About what a code object's two records take. Those come before it is known that they are needed.
const CODE_OBJECT_BYTES: u64 = 512;
/// Stands for a generation that is never deleted.
const ALWAYS: u32 = u32::MAX;

/// A definition in a log.
#[derive(Clone, Copy)]
pub(super) struct Logged<'a> {
    pub(super) record: Record<'a>,
    /// Its position in its lane.
    pub(super) position: u64,
    /// Its share of its block.
    pub(super) bytes: u64,
}

/// The definitions that are kept for the sake of one generation.
struct Share {
    generation: u32,
    keys: KeySet,
    /// What those take that no later generation needs.
    bytes: u64,
}

/// It is shown every definition in order, and then says which to keep.
pub(super) struct Needs<'a> {
    last: &'a Moment,
    now: &'a Moment,
    /// Oldest first. The last is that of [`ALWAYS`].
    shares: Vec<Share>,
    /// The latest stream at each address, and the latest name of each thread and stream with its size.
    streams: FxHashMap<Subject, Key>,
    names: FxHashMap<Subject, (Key, u64)>,
    was_last_needed: bool,
    /// What the [idle](Self::is_idle) kernels take.
    pub(super) idle_bytes: u64,
}

impl<'a> Needs<'a> {
    pub(super) fn new(references: &References, last: &'a Moment, now: &'a Moment) -> Self {
        let generations = references.by_generation().cloned().chain([(ALWAYS, KeySet::default())]);
        let share = |(generation, keys)| Share { generation, keys, bytes: 0 };
        Self {
            last,
            now,
            shares: generations.map(share).collect(),
            streams: FxHashMap::default(),
            names: FxHashMap::default(),
            was_last_needed: true,
            idle_bytes: 0,
        }
    }

    pub(super) fn add(&mut self, logged: Logged<'_>) {
        let Logged { record, bytes, .. } = logged;
        let own = beginning_key(record);
        let always = self.shares.len() - 1;
        let share = if self.is_pinned(logged) { Some(always) } else { self.last_share_of(own) };
        if self.is_idle(logged) {
            self.idle_bytes += bytes;
        } else if let Some(share) = share {
            // What follows a gap becomes a block of its own.
            let header = if self.was_last_needed { 0 } else { HEADER_BYTES as u64 };
            self.shares[share].bytes += bytes + header;
        }
        self.was_last_needed = share.is_some();

        if let Some((kernel, share)) = record.payload::<KernelInfo>().zip(share) {
            let share = &mut self.shares[share];
            if share.keys.insert(key(CodeObjectOp::Load, kernel.code_object_id)) {
                share.bytes += CODE_OBJECT_BYTES;
            }
        }
        let Some(subject) = Subject::of(record) else { return };
        if record.operation() == SystemOp::Stream {
            if self.streams.contains_key(&subject) {
                self.settle_name(subject);
            }
            self.streams.insert(subject, own);
        } else if share == Some(always) {
            self.names.remove(&subject);
            // Without its stream, the name would pass for that of an earlier one at the address.
            if let Some(stream) = self.streams.get(&subject) {
                self.shares[always].keys.insert(*stream);
            }
        } else {
            self.names.insert(subject, (own, bytes));
        }
    }

    /// All the definitions have been added.
    pub(super) fn finish(&mut self) {
        for subject in Vec::from_iter(self.names.keys().copied()) {
            self.settle_name(subject);
        }
    }

    /// What the pinned definitions take, but for the idle ones.
    pub(super) fn pinned_bytes(&self) -> u64 {
        self.bytes_for(ALWAYS)
    }

    /// What the dead definitions take that this generation is the last to need.
    pub(super) fn bytes_for(&self, generation: u32) -> u64 {
        let share = self.shares.iter().find(|share| share.generation == generation);
        share.map_or(0, |share| share.bytes)
    }

    /// The oldest generation that stays if dead definitions are to take about this many bytes. The one
    /// that goes past that stays too, as it may have the newest events.
    pub(super) fn oldest_within(&self, most_bytes: u64) -> u32 {
        let mut bytes = 0;
        for share in self.shares.iter().rev().skip(1) {
            bytes += share.bytes;
            if bytes > most_bytes {
                return share.generation;
            }
        }
        0
    }

    /// The generations before this one have been deleted.
    pub(super) fn forget_before(&mut self, oldest: u32) {
        self.shares.retain(|share| share.generation >= oldest);
    }

    pub(super) fn is_needed(&self, logged: Logged<'_>) -> bool {
        self.is_pinned(logged) || self.last_share_of(beginning_key(logged.record)).is_some()
    }

    /// Whether it is of a loaded kernel that has never been launched.
    pub(super) fn is_idle(&self, logged: Logged<'_>) -> bool {
        logged.position < self.last.position
            && self.now.census.unused.contains(key_of(logged.record))
    }

    fn is_pinned(&self, logged: Logged<'_>) -> bool {
        logged.position >= self.last.position
            || self.last.census.alive.contains(key_of(logged.record))
    }

    /// The index of the newest share that has this key.
    fn last_share_of(&self, key: Key) -> Option<usize> {
        self.shares.iter().rposition(|share| share.keys.contains(key))
    }

    /// The subject's latest name is its last, and so is needed for as long as the subject is.
    fn settle_name(&mut self, subject: Subject) {
        let Some((name, bytes)) = self.names.remove(&subject) else { return };
        let owner = match subject {
            Subject::Thread(thread) => Some(thread_key(thread)),
            Subject::Stream(_) | Subject::OwnStream(_) | Subject::Other(..) => {
                self.streams.get(&subject).copied()
            }
        };
        if let Some(share) = owner.and_then(|owner| self.last_share_of(owner)) {
            self.shares[share].keys.insert(name);
            self.shares[share].bytes += bytes;
        }
    }
}

/// A definition's key, or for the record of an end that of its beginning.
fn beginning_key(record: Record<'_>) -> Key {
    let (operation, id) = key_of(record);
    (ended_by(record.operation()).map_or(operation, |beginning| beginning.code()), id)
}
