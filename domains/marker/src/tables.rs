//! The door of the new library's tables, for calls that go round our exports: those of a program
//! that opens the library itself and asks it for its functions. Each copy of the library has its
//! own wrappers.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::RuntimeTable;
use rocscope_core::hooks::{Next, slots};
use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};

use crate::thread_state::local;
use crate::{TABLES, call_for, functions};

/// A table begins with its size in bytes.
const HEADER_BYTES: usize = 8;

/// How many tables of each name have been attached.
static ATTACHED: [AtomicUsize; TABLES.len()] = [const { AtomicUsize::new(0) }; TABLES.len()];
/// The id of the library that each copy of the first table is in.
static LIBRARIES: [AtomicUsize; MAX_COPIES] = [const { AtomicUsize::new(0) }; MAX_COPIES];

/// # Safety
/// The table is a live one of its name, and no thread is calling through it.
pub(crate) unsafe fn attach(table: RuntimeTable) {
    type Wrap = fn(usize, &[AtomicPtr<()>]);
    const WRAP: [Wrap; MAX_COPIES] = [wrap::<0>, wrap::<1>, wrap::<2>, wrap::<3>];

    let Some(index) = TABLES.iter().position(|name| *name == table.name) else { return };
    let copy = ATTACHED[index].fetch_add(1, Relaxed);
    let Some(wrap) = WRAP.get(copy) else {
        if index == 0 {
            crate::note_untraced_copy();
        }
        return;
    };
    if index == 0
        && let Some(library) = LoadedLibrary::containing(table.address.addr().get())
    {
        LIBRARIES[copy].store(library.id(), Relaxed);
    }
    // SAFETY: the caller vouches for the table, which gives its own size.
    let slots = unsafe {
        slots(table.address.as_ptr(), HEADER_BYTES, table.address.cast::<usize>().read())
    };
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
                    // SAFETY: the slot held a `Function`, and the arguments are the program's own.
                    unsafe {
                        let real = || NEXT[COPY].get::<Function>()($($argument),*);
                        if local().is_passing_through() {
                            return real();
                        }
                        call_for!(LIBRARIES[COPY].load(Relaxed), $function($($argument,)* || Some(real())))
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
