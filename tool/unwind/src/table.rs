//! The ids of the stacks that have been defined.
//!
//! A stack has two hashes. Its *key* is of the raw walk, and is cheap. Its *content* is of the frames
//! as they are stored, so that two calls on one line of Python, or a library that is loaded again at
//! another address, give one stack.
//!
//! When the table is full it starts over, and stacks are defined again under new ids.

use rustc_hash::FxHashMap;

use crate::hash::Hash;
use crate::{Frame, Host};

const MAX_KEYS: usize = 1 << 16;

struct Entry {
    frames: usize,
    is_kept: bool,
}

pub(crate) struct Table {
    by_key: FxHashMap<u64, u32>,
    by_content: FxHashMap<u64, u32>,
    entries: FxHashMap<u32, Entry>,
    last_id: u32,
    /// The frames of all entries.
    frames: usize,
    max_frames: usize,
}

impl Table {
    pub(crate) fn new(max_frames: usize) -> Self {
        Self {
            by_key: FxHashMap::default(),
            by_content: FxHashMap::default(),
            entries: FxHashMap::default(),
            last_id: 0,
            frames: 0,
            max_frames,
        }
    }

    pub(crate) fn find(&self, key: u64) -> Option<u32> {
        self.by_key.get(&key).copied()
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
                self.entries.insert(self.last_id, Entry { frames: frames.len(), is_kept: false });
                self.frames += frames.len();
                self.last_id
            }
        };
        self.by_key.insert(key, id);
        Some(id)
    }

    pub(crate) fn keep(&mut self, id: u32) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.is_kept = true;
        }
    }

    /// The addresses behind the keys now mean other code.
    pub(crate) fn forget_keys(&mut self) {
        self.by_key.clear();
    }

    /// Starts over if the table is full. Returns whether it did.
    pub(crate) fn make_room(&mut self, host: &dyn Host) -> bool {
        if self.by_key.len().max(self.entries.len()) < MAX_KEYS && self.frames < self.max_frames {
            return false;
        }
        self.forget(host, |entry| !entry.is_kept);
        // The kept stacks must leave room for others.
        if self.entries.len() > MAX_KEYS / 2 || self.frames > self.max_frames / 2 {
            self.forget(host, |_| true);
        }
        self.by_key.clear();
        self.by_content.retain(|_, id| self.entries.contains_key(id));
        true
    }

    fn forget(&mut self, host: &dyn Host, is_forgotten: impl Fn(&Entry) -> bool) {
        for (id, entry) in self.entries.extract_if(|_, entry| is_forgotten(entry)) {
            self.frames -= entry.frames;
            host.forget_stack(id);
        }
    }
}
