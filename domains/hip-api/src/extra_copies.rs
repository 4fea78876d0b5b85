//! Wrappers for the second and later copies of HIP in a process.
//!
//! A wrapper has to know which copy's function to call, and the first copy's wrappers must not pay
//! for finding out. So each further copy has an entry of its own for each function. An entry only
//! picks the function. All of them then share one wrapper, which takes the general path of a call.

use rocscope_core::hooks::{Function, Next};
use rocscope_core::os::dl::MAX_COPIES;
use rocscope_core::{ActiveCall, Packer, is_wanted, wrappers};
use rocscope_plugin::Operation;

use crate::scope::{set_default_scope, set_scope};
use crate::table::Table;
use crate::{DOMAIN, NESTING};

/// How many copies there may be besides the first.
const FURTHER: usize = MAX_COPIES - 1;

/// One function's slot, and for each further copy what that held and its entry.
pub(crate) struct Entries {
    slot: usize,
    next: &'static [Next; FURTHER],
    entries: [Function; FURTHER],
}

/// Wraps the functions of the copy with this index, which is not 0.
pub(crate) fn install(functions: &[Entries], copy: usize, table: &Table<'_>) {
    for function in functions {
        if let Some(slot) = table.slot(function.slot) {
            function.next[copy - 1].wrap(slot, function.entries[copy - 1].0);
        }
    }
}

macro_rules! further_wrappers {
    ($(
        $id:literal $slot:literal $name:ident ( $( $kind:ident $argument:ident : $type:ty ),* )
            -> $result_kind:ident $result:ty ;
    )*) => {
        #[allow(improper_ctypes_definitions, unused_mut, clippy::unused_unit, clippy::too_many_arguments)]
        pub(crate) static FUNCTIONS: &[Entries] = &[$({
            const OPERATION: Operation = Operation::new(DOMAIN, $id);
            type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
            type Arguments = Packer<
                { 0 $(+ size_of::<$type>().div_ceil(8))* },
                { wrappers!(@texts $result_kind) $(+ wrappers!(@texts $kind))* },
            >;
            static NEXT: [Next; FURTHER] = [const { Next::new() }; FURTHER];

            unsafe extern "C-unwind" fn entry<const INDEX: usize>($($argument: $type),*) -> $result {
                // SAFETY: the slot held a `Real`, whose contract the caller has met.
                unsafe { traced($($argument,)* NEXT[INDEX].get::<Real>()) }
            }

            #[inline(never)]
            unsafe fn traced($($argument: $type,)* real: Real) -> $result {
                // SAFETY: the values come from C, whose header says that a text is a string, and the
                // caller has met the function's contract.
                unsafe {
                    if !is_wanted(OPERATION) {
                        return real($($argument),*);
                    }
                    let (mut packer, mut frame) = (Arguments::new(), ActiveCall::new(OPERATION));
                    $( packer.$kind(&$argument); )*
                    let scope = frame.enter(NESTING, &packer.arguments());
                    set_default_scope(scope, stringify!($name));
                    $( set_scope(scope, OPERATION, &$argument); )*
                    let result = real($($argument),*);
                    let outcome = wrappers!(@outcome packer, $result_kind result);
                    frame.exit(&outcome, &packer.arguments());
                    result
                }
            }

            Entries {
                slot: $slot,
                next: &NEXT,
                entries: [Function(entry::<0> as _), Function(entry::<1> as _), Function(entry::<2> as _)],
            }
        }),*];
    };
}

pub(crate) mod runtime_table {
    use super::*;
    rocscope_hip_sys::runtime_functions!(further_wrappers);
}

pub(crate) mod compiler_table {
    use super::*;
    rocscope_hip_sys::compiler_functions!(further_wrappers);
}
