//! The ids of the stacks that have been defined.
//!
//! A stack has two hashes. Its *key* is of the raw walk, and is cheap. Its *content* is of the frames
//! as they are stored, so that two calls on one line of Python, or a library that is loaded again at
//! another address, give one stack.

use rustc_hash::FxHashMap;

use crate::hash::Hash;
use crate::{Frame, Host};

/// With this many keys the table starts over, and stacks are stored again under new ids.
const MAX_KEYS: usize = 1 << 16;
/// So few stacks are not worth retiring.
const FEW_STACKS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// It has been captured since the last retirement.
    Recent,
    Idle,
    Kept,
}

#[derive(Default)]
pub(crate) struct Table {
    by_key: FxHashMap<u64, u32>,
    by_content: FxHashMap<u64, u32>,
    uses: FxHashMap<u32, Use>,
    last_id: u32,
}

impl Table {
    pub(crate) fn find(&mut self, key: u64) -> Option<u32> {
        let id = *self.by_key.get(&key)?;
        self.mark_recent(id);
        Some(id)
    }

    /// Gives the id of these frames, and defines them if they are new.
    pub(crate) fn add(&mut self, key: u64, frames: &[Frame], host: &dyn Host) -> Option<u32> {
        let content = frames.iter().fold(Hash::EMPTY, |hash, frame| match *frame {
            Frame::Native { module, address } => hash.word(module.into()).word(address),
            Frame::Python { function, line } => hash.word(!u64::from(function)).word(line.into()),
        });
        let id = match self.by_content.get(&content.0) {
            Some(id) => *id,
            None => {
                self.last_id = self.last_id.checked_add(1)?;
                host.define_stack(self.last_id, frames);
                self.by_content.insert(content.0, self.last_id);
                self.last_id
            }
        };
        self.by_key.insert(key, id);
        self.mark_recent(id);
        Some(id)
    }

    pub(crate) fn keep(&mut self, id: u32) {
        if let Some(usage) = self.uses.get_mut(&id) {
            *usage = Use::Kept;
        }
    }

    /// The addresses behind the keys now mean other code.
    pub(crate) fn forget_keys(&mut self) {
        self.by_key.clear();
    }

    /// Forgets every stack if the table is full. Returns whether it did.
    pub(crate) fn make_room(&mut self, host: &dyn Host) -> bool {
        let is_full = self.by_key.len().max(self.uses.len()) >= MAX_KEYS;
        if is_full {
            self.forget(host, |_| true);
        }
        is_full
    }

    /// Returns false if it left the table as it was.
    pub(crate) fn retire_idle(&mut self, host: &dyn Host) -> bool {
        if self.uses.len() <= FEW_STACKS {
            return false;
        }
        self.forget(host, |usage| usage == Use::Idle);
        for usage in self.uses.values_mut().filter(|usage| **usage == Use::Recent) {
            *usage = Use::Idle;
        }
        true
    }

    fn mark_recent(&mut self, id: u32) {
        let usage = self.uses.entry(id).or_insert(Use::Recent);
        if *usage == Use::Idle {
            *usage = Use::Recent;
        }
    }

    fn forget(&mut self, host: &dyn Host, is_forgotten: impl Fn(Use) -> bool) {
        for (id, _) in self.uses.extract_if(|_, usage| is_forgotten(*usage)) {
            host.forget_stack(id);
        }
        self.by_key.retain(|_, id| self.uses.contains_key(id));
        self.by_content.retain(|_, id| self.uses.contains_key(id));
    }
}
