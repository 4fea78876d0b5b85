//! Wrappers for the second and later copies of HIP in a process.
//!
//! A wrapper must know which copy's function to call, and the first copy's wrappers must not pay for
//! finding that out. So each extra copy has a tiny entry point for each function, which only picks
//! the real function. The entry points share one wrapper, which always takes the general call path.

use rocscope_core::hooks::{Function, Next};
use rocscope_core::os::dl::MAX_COPIES;
use rocscope_core::{ActiveCall, Packer, is_wanted, wrappers};
use rocscope_plugin::Operation;

use crate::scope::{set_default_scope, set_scope};
use crate::table::Table;
use crate::{DOMAIN, NESTING};

/// How many copies are traced besides the first.
const EXTRA_COPIES: usize = MAX_COPIES - 1;

/// One function's slot, with the real function and the entry point of each extra copy.
pub(crate) struct EntryPoints {
    slot: usize,
    next: &'static [Next; EXTRA_COPIES],
    entry_points: [Function; EXTRA_COPIES],
}

/// Wraps the functions of the copy with this index, which is not 0.
pub(crate) fn install(functions: &[EntryPoints], copy: usize, table: &Table<'_>) {
    for function in functions {
        if let Some(slot) = table.slot(function.slot) {
            function.next[copy - 1].wrap(slot, function.entry_points[copy - 1].0);
        }
    }
}

macro_rules! extra_wrappers {
    ($(
        $id:literal $slot:literal $name:ident ( $( $kind:ident $argument:ident : $type:ty ),* )
            -> $result_kind:ident $result:ty ;
    )*) => {
        #[allow(improper_ctypes_definitions, unused_mut, clippy::unused_unit, clippy::too_many_arguments)]
        pub(crate) static FUNCTIONS: &[EntryPoints] = &[$({
            const OPERATION: Operation = Operation::new(DOMAIN, $id);
            type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
            type Arguments = Packer<
                { 0 $(+ size_of::<$type>().div_ceil(8))* },
                { wrappers!(@texts $result_kind) $(+ wrappers!(@texts $kind))* },
            >;
            static NEXT: [Next; EXTRA_COPIES] = [const { Next::new() }; EXTRA_COPIES];

            unsafe extern "C-unwind" fn entry<const INDEX: usize>($($argument: $type),*) -> $result {
                // SAFETY: `install` saved this slot's function in `NEXT` before it put this entry point
                // there. The generated list gives that function's type, and the arguments are unchanged.
                unsafe { traced($($argument,)* NEXT[INDEX].get::<Real>()) }
            }

            #[inline(never)]
            unsafe fn traced($($argument: $type,)* real: Real) -> $result {
                // SAFETY: `real` gets the program's arguments unchanged. The packer reads only the arguments
                // that HIP's header declares as strings, which must be null or NUL-terminated.
                unsafe {
                    if !is_wanted(OPERATION) {
                        return real($($argument),*);
                    }
                    let mut packer = Arguments::new();
                    let mut call = ActiveCall::new(OPERATION);
                    $( packer.$kind(&$argument); )*
                    let scope = call.enter(NESTING, &packer.arguments());
                    call.anchor_here();
                    set_default_scope(scope, stringify!($name));
                    $( set_scope(scope, OPERATION, &$argument); )*
                    let injected = call.injected_failure();
                    let result: $result =
                        wrappers!(@unless_injected $result_kind injected, real($($argument),*));
                    let outcome = wrappers!(@outcome packer, $result_kind result);
                    call.exit(&outcome, &packer.arguments());
                    result
                }
            }

            EntryPoints {
                slot: $slot,
                next: &NEXT,
                entry_points: [Function(entry::<0> as _), Function(entry::<1> as _), Function(entry::<2> as _)],
            }
        }),*];
    };
}

pub(crate) mod runtime_table {
    use super::*;
    rocscope_hip_sys::runtime_functions!(extra_wrappers);
}

pub(crate) mod compiler_table {
    use super::*;
    rocscope_hip_sys::compiler_functions!(extra_wrappers);
}
