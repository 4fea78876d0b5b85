//! Wrappers in the new library's dispatch tables, which bring us the calls that bypass our exports.
//! Each copy of the library has its own instance of every wrapper.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::RuntimeTable;
use rocscope_core::hooks::{Next, slots_after_size};
use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};

use crate::thread_state::thread_state;
use crate::{TABLES, call_for_library, functions};

/// A table begins with its size in bytes, and its slots follow.
const HEADER_BYTES: usize = 8;
/// The index in [`TABLES`] of the table that has the ranges. It stands for its copy of the library.
const CORE_TABLE: usize = 0;

/// How many tables of each name have been attached. The count is the next copy's index.
static ATTACHED: [AtomicUsize; TABLES.len()] = [const { AtomicUsize::new(0) }; TABLES.len()];
/// The library id of each copy.
static LIBRARIES: [AtomicUsize; MAX_COPIES] = [const { AtomicUsize::new(0) }; MAX_COPIES];

/// # Safety
/// The table is a live one of its name, and no thread is calling through it.
pub(crate) unsafe fn attach(table: RuntimeTable) {
    type Wrap = fn(usize, &[AtomicPtr<()>]);
    const WRAP: [Wrap; MAX_COPIES] = [wrap::<0>, wrap::<1>, wrap::<2>, wrap::<3>];

    let Some(index) = TABLES.iter().position(|name| *name == table.name) else { return };
    let copy = ATTACHED[index].fetch_add(1, Relaxed);
    let Some(wrap) = WRAP.get(copy) else {
        if index == CORE_TABLE {
            crate::note_untraced_copy();
        }
        return;
    };
    if index == CORE_TABLE
        && let Some(library) = LoadedLibrary::containing(table.address.addr().get())
    {
        LIBRARIES[copy].store(library.id(), Relaxed);
    }
    // SAFETY: the table is live. ROCTx's tables are writable, and begin with their size in bytes.
    let slots = unsafe { slots_after_size(table) };
    wrap(index, slots);
}

macro_rules! tables {
    ($( $index:literal $table:ident {
        $( $_name:ident $field:ident $function:ident ($($argument:ident: $type:ty),*) -> $result:ty; )*
    } )*) => {
        /// Wraps the slots of the table that has this index in `TABLES`.
        fn wrap<const COPY: usize>(index: usize, slots: &[AtomicPtr<()>]) {$(
            if index == $index {$({
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                const _: fn(rocscope_roctx_sys::$table) -> Option<Function> = |table| table.$field;
                static NEXT: [Next; MAX_COPIES] = [const { Next::new() }; MAX_COPIES];

                #[allow(clippy::unused_unit)]
                unsafe extern "C-unwind" fn wrapper<const COPY: usize>($($argument: $type),*) -> $result {
                    // SAFETY: `NEXT` has the slot's function, whose type the constant above proves. It
                    // and our function get the program's arguments, which must follow ROCTx's rules.
                    unsafe {
                        let real = || NEXT[COPY].get::<Function>()($($argument),*);
                        if thread_state().is_in_real_function() {
                            return real();
                        }
                        call_for_library!(LIBRARIES[COPY].load(Relaxed), $function($($argument,)* || Some(real())))
                    }
                }

                if let Some(slot) = slots.get((offset_of!(rocscope_roctx_sys::$table, $field) - HEADER_BYTES) / 8) {
                    NEXT[COPY].wrap(slot, wrapper::<COPY> as *const ());
                }
            })*}
        )*}
    };
}

crate::for_each_function!(tables);
