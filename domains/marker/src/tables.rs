//! The door of the new library's tables, for calls that go round our exports: those of a program
//! that opens the library itself and asks it for its functions.

use std::mem::offset_of;

use rocscope_core::RuntimeTable;
use rocscope_core::table::{Next, slots};

use crate::local::local;
use crate::{TABLES, functions};

/// A table begins with its size in bytes.
const HEADER_BYTES: usize = 8;

macro_rules! tables {
    ($( $index:literal $table:ident {
        $( $_name:ident $field:ident $function:ident ($($argument:ident: $type:ty),*) -> $result:ty; )*
    } )*) => {
        /// # Safety
        /// The table is the live one of its name, and no thread is calling through it.
        pub(crate) unsafe fn attach(table: RuntimeTable) {$(
            if table.name == TABLES[$index] {
                // SAFETY: the caller vouches for the table, which gives its own size.
                let slots = unsafe { slots(table.address.as_ptr(), HEADER_BYTES, table.address.cast::<usize>().read()) };
                $({
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                    const _: fn(rocscope_roctx_sys::$table) -> Option<Function> = |table| table.$field;
                    static NEXT: Next = Next::new();

                    #[allow(clippy::unused_unit)]
                    unsafe extern "C-unwind" fn wrapper($($argument: $type),*) -> $result {
                        // SAFETY: the slot held a `Function`, and the arguments are the program's own.
                        unsafe {
                            let real = || NEXT.get::<Function>()($($argument),*);
                            match local().is_passing_through() {
                                true => real(),
                                false => functions::$function($($argument,)* || Some(real())),
                            }
                        }
                    }

                    if let Some(slot) = slots.get((offset_of!(rocscope_roctx_sys::$table, $field) - HEADER_BYTES) / 8) {
                        NEXT.wrap(slot, wrapper as *const ());
                    }
                })*
            }
        )*}
    };
}

crate::for_each_function!(tables);
