//! The trait that each source of events implements. It is all that core knows of a domain.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::time::Instant;

use rocscope_plugin::{Operation, OperationSet, OwnedRecord, Record};

use crate::os::dl::LoadedLibrary;

/// A dispatch table that a runtime has handed over, or that we have found in it.
#[derive(Clone, Copy, Debug)]
pub struct RuntimeTable {
    /// The name by which rocprofiler-register knows the table, such as `hip`.
    pub name: &'static str,
    /// The address of the table.
    pub address: NonNull<c_void>,
}

/// The names by which a domain's library is recognised.
#[derive(Clone, Copy, Debug)]
pub struct LibraryNames {
    /// How its file's name begins, such as `librccl`. A wheel may add a hash before `.so`.
    pub file: &'static str,
    /// The name under which it gives its one table to rocprofiler-register, if it has a table.
    pub table: Option<&'static str>,
}

/// One source of events.
pub trait Domain: Sync {
    /// The domain's row in the plugin API's table of domains.
    fn id(&self) -> rocscope_plugin::Domain;

    /// All of the domain's operations. Core enables no others.
    fn operations(&self) -> Vec<Operation> {
        self.id().operations().collect()
    }

    /// The name of the operation with this id.
    fn operation_name(&self, id: u16) -> Option<&'static str> {
        Operation::new(self.id(), id).known_name()
    }

    /// The calls that may launch work. Core follows them, even if nobody wants their records,
    /// whenever a domain that [reads the scope](Self::reads_scope) is wanted.
    fn sets_scope(&self) -> OperationSet {
        OperationSet::new()
    }

    /// The operations that open a range on their thread. Core follows them in the same way, except
    /// while the trace is paused.
    fn opens_ranges(&self) -> OperationSet {
        OperationSet::new()
    }

    /// Whether the domain's events say which call, stream or range their thread was in.
    fn reads_scope(&self) -> bool {
        false
    }

    /// Whether the domain's calls are stored with their arguments even if those of others are not.
    fn always_stores_arguments(&self) -> bool {
        false
    }

    /// Hooks the table, if it belongs to this domain. Domains are attached in the order of
    /// [`Setup::domains`](crate::Setup), so a later domain's wrappers run around an earlier one's.
    ///
    /// # Safety
    /// The table is the live one of that name, no thread is calling through it yet, and this domain
    /// has not been attached to it since it was last detached.
    unsafe fn attach(&self, table: RuntimeTable);

    /// The library that the domain traces, if it needs no entry point of its own. When the domain's
    /// events may be wanted, each such library is passed to [`attach_exports`](Self::attach_exports)
    /// and each such table to [`attach`](Self::attach).
    fn library(&self) -> Option<LibraryNames> {
        None
    }

    /// Hooks a library's exports, with an [`ExportTable`](crate::hooks::ExportTable). The same library
    /// may be passed again.
    ///
    /// # Safety
    /// The dynamic linker is relocating no library, and no thread is calling this one.
    unsafe fn attach_exports(&self, _library: &LoadedLibrary) {}

    /// Called when the runtime that owns the named table is about to shut down. If the runtime gives
    /// no warning, it is called just afterwards.
    fn detach(&self, _table: &str) {}

    /// The bytes that one of the domain's definitions stands for, such as a code object's file.
    fn contents(&self, _definition: Record<'_>) -> Result<Vec<u8>, String> {
        Err(format!("{} keeps no bytes", self.id()))
    }

    /// What the compiler says of a kernel, from the definitions of its code object and of itself.
    fn kernel_metadata(
        &self,
        _code_object: Record<'_>,
        _kernel: Record<'_>,
    ) -> Result<OwnedRecord, String> {
        Err(format!("{} has no kernels", self.id()))
    }

    /// Called on the thread of one of the domain's calls, when a plugin has made that fail.
    fn note_injected_failure(&self, _status: u32) {}

    /// The address of another tool's callback that the library gives the calling thread's call to as
    /// well, or 0. A plugin asks from its own callback for that call.
    fn other_tool_callback(&self, _operation: Operation) -> u64 {
        0
    }

    /// Reports all work that has finished, by the deadline if it can. Returns how many pieces of work
    /// are still in flight.
    fn collect(&self, _deadline: Instant) -> u64 {
        0
    }

    /// Reports the work that the calling thread's wait may have been for. A program may wait for each of
    /// many pieces in turn, so a domain overrides this if [`collect`](Self::collect) looks at them all.
    fn collect_after_wait(&self, deadline: Instant) {
        self.collect(deadline);
    }

    /// Called when the process exits, after the last collection.
    fn finish(&self) {}
}
