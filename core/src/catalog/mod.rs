//! A process's definitions: the records that others refer to by id.
//!
//! A traced process keeps in memory only the definitions of what is alive. Plugins may look up any
//! definition at any later time, so once one is loaded, all also go into an archive that the kernel
//! can page out. A replay keeps what its plugins ask for in a [`Catalog`].

pub(crate) mod archive;
mod key_set;
pub(crate) mod live;

use std::collections::BTreeMap;

use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::{CodeObjectOp, Operation, Record, SystemOp};

pub use self::key_set::KeySet;
pub use self::live::{LiveKeys, Subject};

/// Identifies a definition by its operation's code and its id.
pub type Key = (u32, u64);

/// A definition's key.
pub fn key_of(definition: Record<'_>) -> Key {
    (definition.operation().code(), definition.field(PAYLOAD))
}

/// For an operation that records the end of an object, returns the operation that defined the object.
pub fn ended_by(operation: Operation) -> Option<Operation> {
    let pairs: [(Operation, Operation); 3] = [
        (SystemOp::QueueDestroy.into(), SystemOp::QueueCreate.into()),
        (CodeObjectOp::Unload.into(), CodeObjectOp::Load.into()),
        (CodeObjectOp::KernelUnregister.into(), CodeObjectOp::KernelRegister.into()),
    ];
    pairs.into_iter().find(|(end, _)| *end == operation).map(|(_, beginning)| beginning)
}

/// The definitions that a replay keeps, by key. None is ever removed.
#[derive(Default)]
pub struct Catalog {
    definitions: BTreeMap<Key, Record<'static>>,
}

impl Catalog {
    /// Keeps a copy of a definition for the life of the process, and returns the copy.
    pub fn insert(&mut self, definition: Record<'_>) -> Record<'static> {
        let keep = || Box::leak(Box::new(definition.to_owned())).as_record();
        *self.definitions.entry(key_of(definition)).or_insert_with(keep)
    }

    /// Looks one definition up.
    pub fn get(&self, key: Key) -> Option<Record<'static>> {
        self.definitions.get(&key).copied()
    }

    /// The definitions of one operation, in the order of their ids.
    pub fn all(&self, operation: u32) -> impl Iterator<Item = Record<'static>> + '_ {
        self.definitions.range((operation, 0)..=(operation, u64::MAX)).map(|(_, record)| *record)
    }
}
