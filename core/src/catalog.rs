//! A process's definitions: the records that others refer to by id. None is ever forgotten, so a
//! kernel can be looked up after its unload.

use std::collections::BTreeMap;

use abi_stable::std_types::{ROption, RSlice, RVec};
use rocscope_plugin::Record;
use rocscope_plugin::abi::PAYLOAD;

/// What tells one definition from all others: its operation's code, and its id.
pub type Key = (u32, u64);

/// A definition's key.
pub fn key_of(definition: Record<'_>) -> Key {
    (definition.operation().code(), definition.field(PAYLOAD))
}

/// Definitions by key.
#[derive(Default)]
pub struct Catalog {
    definitions: BTreeMap<Key, Record<'static>>,
}

impl Catalog {
    /// Keeps a copy of a definition for the life of the process, and returns that.
    pub fn insert(&mut self, definition: Record<'_>) -> Record<'static> {
        let keep = || Box::leak(Box::new(definition.to_owned())).as_record();
        *self.definitions.entry(key_of(definition)).or_insert_with(keep)
    }

    /// One definition.
    pub fn get(&self, key: Key) -> Option<Record<'static>> {
        self.definitions.get(&key).copied()
    }

    /// The definitions of one operation, in the order of their ids.
    pub fn all(&self, operation: u32) -> impl Iterator<Item = Record<'static>> + '_ {
        self.definitions.range((operation, 0)..=(operation, u64::MAX)).map(|(_, record)| *record)
    }

    /// [`get`](Self::get), in the form that plugins are given.
    pub fn get_words(&self, key: Key) -> ROption<RSlice<'static, u64>> {
        self.get(key).map(|record| record.words().into()).into()
    }

    /// [`all`](Self::all), in the form that plugins are given.
    pub fn all_words(&self, operation: u32) -> RVec<RSlice<'static, u64>> {
        self.all(operation).map(|record| record.words().into()).collect()
    }
}
