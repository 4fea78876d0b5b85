//! The door of our own exports: what the injected library's `roctx*` symbols call.
//!
//! Each stands in front of a real function, which is looked for as libraries are initialised. A
//! call never looks: that takes the linker's lock, which a constructor may be holding while it
//! waits for the calling thread.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::os::dl::{LoadedLibrary, next_symbol};

use crate::thread_state::local;
use crate::{call_for, functions};

/// The function that an export stands in front of.
struct Real(AtomicPtr<c_void>);

const NOT_FOUND_YET: *mut c_void = std::ptr::null_mut();
/// The export has answered a call by itself. It goes on doing so, or its levels and ids would jump
/// when a library is loaded.
const ABSENT: *mut c_void = std::ptr::without_provenance_mut(1);

/// The id of the library that numbers the ranges which are started through our export, or 0.
static RANGE_LIBRARY: AtomicUsize = AtomicUsize::new(0);

impl Real {
    const fn new() -> Self {
        Self(AtomicPtr::new(NOT_FOUND_YET))
    }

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

    fn seek(&self, name: &str, find: &dyn Fn(&CStr) -> Option<NonNull<c_void>>) {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { return };
        if self.0.load(Relaxed) != NOT_FOUND_YET {
            return;
        }
        let Some(function) = find(name) else { return };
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
        seek_all(&next_symbol);
    }
}

/// Looks for those that are still missing in a ROCTx library that is being initialised. A library
/// that Python has opened binds to our symbols, though its own ROCTx is private.
pub fn find_functions_in(library: &LoadedLibrary) {
    seek_all(&|name| library.symbol(name));
}

macro_rules! exports {
    ($( $_index:literal $_table:ident {
        $( $name:ident $_field:ident $function:ident ($($argument:ident: $type:ty),*) -> $result:ty; )*
    } )*) => {
        struct Reals { $($( $function: Real, )*)* }

        static REALS: Reals = Reals { $($( $function: Real::new(), )*)* };

        fn seek_all(find: &dyn Fn(&CStr) -> Option<NonNull<c_void>>) {
            $($( REALS.$function.seek(concat!(stringify!($name), "\0"), find); )*)*
        }

        $($(
            #[doc = concat!("`", stringify!($name), "`.")]
            ///
            /// # Safety
            /// Each pointer is null, or as ROCTx's header has it.
            #[inline]
            #[allow(clippy::unused_unit)]
            pub unsafe fn $function($($argument: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: a symbol of that name has that type, and the caller vouches for the arguments.
                unsafe {
                    let real = move || {
                        let real = REALS.$function.get()?;
                        let real = std::mem::transmute::<NonNull<c_void>, Function>(real);
                        Some(local().pass_through(|| real($($argument),*)))
                    };
                    call_for!(RANGE_LIBRARY.load(Relaxed), $function($($argument,)* real))
                }
            }
        )*)*
    };
}

crate::for_each_function!(exports);
