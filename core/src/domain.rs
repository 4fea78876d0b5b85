//! The trait that a source of events implements.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::time::Instant;

use rocscope_plugin::{Operation, OperationSet, Record};

/// A table of functions that a runtime has handed over, or that was found in it.
#[derive(Clone, Copy, Debug)]
pub struct RuntimeTable {
    /// Which one it is, by the name that rocprofiler-register knows it by, such as `hip`.
    pub name: &'static str,
    /// Where it is.
    pub address: NonNull<c_void>,
}

/// One source of events.
pub trait Domain: Sync {
    /// Which domain it is.
    fn id(&self) -> rocscope_plugin::Domain;

    /// All its operations.
    fn operations(&self) -> Vec<Operation> {
        self.id().operations().collect()
    }

    /// The name of its operation with this id.
    fn operation_name(&self, id: u16) -> Option<&'static str> {
        Operation::new(self.id(), id).known_name()
    }

    /// The id of its operation with this name.
    fn operation_id(&self, name: &str) -> Option<u16> {
        self.id().operations().find(|operation| operation.name() == name).map(Operation::id)
    }

    /// Its operations that say where a thread is: in which call, or in which range. They are
    /// followed whenever a domain that [reads the scope](Self::reads_scope) is wanted.
    fn sets_scope(&self) -> OperationSet {
        OperationSet::new()
    }

    /// Whether its events tell where their thread was.
    fn reads_scope(&self) -> bool {
        false
    }

    /// Hooks the table, if it is one of this domain's. Domains are attached in the order of
    /// [`Setup::domains`](crate::Setup), so a later one's wrappers run around an earlier one's.
    ///
    /// # Safety
    /// The table is the live one of that name, no thread is calling through it yet, and this domain
    /// has not been attached to it since it was last detached.
    unsafe fn attach(&self, table: RuntimeTable);

    /// The runtime that owns the named table is about to shut down, or has just done so if it gave no
    /// notice.
    fn detach(&self, _table: &str) {}

    /// The bytes that one of its definitions stands for.
    fn contents(&self, _definition: Record<'_>) -> Result<Vec<u8>, String> {
        Err(format!("{} keeps no bytes", self.id()))
    }

    /// Reports all work that has finished, by the deadline if it can. Returns how much has not.
    fn collect(&self, _deadline: Instant) -> u64 {
        0
    }

    /// The process is exiting, and what finished in time has been collected.
    fn finish(&self) {}
}
