//! The functions behind the injected library's own `roctx*` symbols.
//!
//! Each symbol shadows a real function, which we look up while libraries are being initialised. A
//! traced call never does the look-up. That would take the dynamic linker's lock, which a constructor
//! may be holding while it waits for the calling thread.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::os::dl::{LoadedLibrary, next_symbol};

use crate::thread_state::thread_state;
use crate::{call_for_library, functions};

/// The address of the function that an export shadows, or one of the two values below.
struct RealFunction(AtomicPtr<c_void>);

const NOT_FOUND_YET: *mut c_void = std::ptr::null_mut();
/// The export has answered a call by itself. It goes on doing so, because its levels and range ids
/// would jump if a library that is loaded later took over.
const ABSENT: *mut c_void = std::ptr::without_provenance_mut(1);

/// The id of the library whose `roctxRangeStartA` our export calls, or 0.
static RANGE_LIBRARY: AtomicUsize = AtomicUsize::new(0);

type Lookup<'a> = &'a dyn Fn(&CStr) -> Option<NonNull<c_void>>;

impl RealFunction {
    #[inline(always)]
    fn get(&self) -> Option<NonNull<c_void>> {
        let address = self.0.load(Relaxed);
        if address > ABSENT {
            return NonNull::new(address);
        }
        if address == NOT_FOUND_YET {
            self.0.store(ABSENT, Relaxed);
        }
        None
    }

    fn resolve(&self, name_with_nul: &str, lookup: Lookup<'_>) {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else { return };
        if self.0.load(Relaxed) != NOT_FOUND_YET {
            return;
        }
        let Some(function) = lookup(name) else { return };
        self.0.store(function.as_ptr(), Relaxed);
        if name == c"roctxRangeStartA"
            && let Some(library) = LoadedLibrary::containing(function.addr().get())
        {
            RANGE_LIBRARY.store(library.id(), Relaxed);
        }
    }
}

/// Looks for the real functions in the libraries that the program was linked to.
pub fn find_linked_functions() {
    if next_symbol(c"roctxMarkA").is_some() {
        resolve_all(&next_symbol);
    }
}

/// Looks for the real functions that are still missing, in a ROCTx library that is being initialised.
/// A library that Python opens binds to our symbols, although its own ROCTx is private.
pub fn find_functions_in(library: &LoadedLibrary) {
    resolve_all(&|name| library.symbol(name));
}

macro_rules! exports {
    ($( $_index:literal $_table:ident {
        $( $name:ident $_field:ident $function:ident ($($argument:ident: $type:ty),*) -> $result:ty; )*
    } )*) => {
        struct RealFunctions { $($( $function: RealFunction, )*)* }

        static REAL: RealFunctions =
            RealFunctions { $($( $function: RealFunction(AtomicPtr::new(NOT_FOUND_YET)), )*)* };

        fn resolve_all(lookup: Lookup<'_>) {
            $($( REAL.$function.resolve(concat!(stringify!($name), "\0"), lookup); )*)*
        }

        $($(
            #[doc = concat!("Traces a call to `", stringify!($name), "`, and passes it on.")]
            ///
            /// # Safety
            /// Each pointer is null or valid until the call returns, and a string is NUL-terminated.
            #[inline]
            #[allow(clippy::unused_unit)]
            pub unsafe fn $function($($argument: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: ROCTx's header gives the symbol of this name this type. The real function
                // and ours both require of the arguments what this function does.
                unsafe {
                    let real = move || {
                        let real = std::mem::transmute::<NonNull<c_void>, Function>(REAL.$function.get()?);
                        Some(thread_state().call_real_function(|| real($($argument),*)))
                    };
                    call_for_library!(RANGE_LIBRARY.load(Relaxed), $function($($argument,)* real))
                }
            }
        )*)*
    };
}

crate::for_each_function!(exports);
