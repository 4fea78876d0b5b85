//! Wrapping a library's exports as if they were a dispatch table.
//!
//! Some libraries hand their table to nobody, have none, or export functions that are not in it. A
//! domain then makes up a table of the exports, hooks it like any other, and has calls sent to it.

use std::io;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::Wrappers;
use crate::os::dl::LoadedLibrary;
use crate::os::exports;

/// A table of a library's exports, laid out as some wrappers expect.
pub struct ExportTable<'a> {
    library: &'a LoadedLibrary,
    wrappers: &'a Wrappers,
    slots: Vec<AtomicPtr<()>>,
}

impl<'a> ExportTable<'a> {
    /// Looks each function up by its name. The slot of one that the library lacks is empty.
    pub fn new(library: &'a LoadedLibrary, wrappers: &'a Wrappers) -> Self {
        let slots: Vec<AtomicPtr<()>> =
            wrappers.next.iter().map(|_| AtomicPtr::default()).collect();
        for (index, name, _) in wrappers.functions {
            let address = exports::address_of(library, name).unwrap_or(0);
            slots[*index].store(address as *mut (), Relaxed);
        }
        Self { library, wrappers, slots }
    }

    /// Whether the library has any of the functions.
    pub fn has_functions(&self) -> bool {
        self.slots.iter().any(|slot| !slot.load(Relaxed).is_null())
    }

    /// The slots, to put hooks and wrappers into.
    pub fn slots(&self) -> &[AtomicPtr<()>] {
        &self.slots
    }

    /// Sends the program's calls of each export to what its slot now holds. The library then stays
    /// loaded for good.
    ///
    /// # Safety
    /// Each slot holds a function of its export's type, and the dynamic linker is relocating no
    /// library. An address that the program has already taken from `dlsym` is not redirected.
    pub unsafe fn apply(self) -> io::Result<()> {
        self.library.keep_loaded();
        let functions = self.wrappers.functions.iter();
        let new: Vec<(&str, usize)> = functions
            .map(|(index, name, _)| (*name, self.slots[*index].load(Relaxed).addr()))
            .collect();
        // SAFETY: the caller guarantees the types and the moment.
        unsafe { exports::redirect(self.library, &new) }
    }
}
