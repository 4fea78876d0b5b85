//! The door of our own exports: what the injected library's `roctx*` symbols call.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::guarded_cold;
use rocscope_core::library::{LoadedLibrary, next_symbol};

use crate::functions;
use crate::local::local;

/// How the file names of the new library and of the old one begin.
const LIBRARIES: [&str; 2] = ["librocprofiler-sdk-roctx.so", crate::OLD_LIBRARY];

/// Where the function that an export stands in front of is: not looked for yet, or nowhere.
const NOT_SOUGHT: *mut c_void = std::ptr::null_mut();
const ABSENT: *mut c_void = std::ptr::without_provenance_mut(1);

/// There is no lock, which a fork could leave held; two threads would find the same.
#[inline(always)]
fn real(cache: &AtomicPtr<c_void>, name: &str) -> Option<NonNull<c_void>> {
    #[cold]
    fn seek(name: &str) -> *mut c_void {
        if local().is_seeking.replace(true) {
            return NOT_SOUGHT;
        }
        let found = guarded_cold(|| {
            let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
            // A library that Python has opened binds to our symbols, though its own ROCTx is private.
            next_symbol(name).or_else(|| {
                LIBRARIES.iter().find_map(|stem| LoadedLibrary::find(stem)?.symbol(name))
            })
        });
        local().is_seeking.set(false);
        found.flatten().map_or(ABSENT, NonNull::as_ptr)
    }

    let mut address = cache.load(Relaxed);
    if address > ABSENT {
        return NonNull::new(address);
    }
    if address == NOT_SOUGHT {
        address = seek(name);
        cache.store(address, Relaxed);
    }
    NonNull::new(address).filter(|_| address != ABSENT)
}

macro_rules! exports {
    ($( $_index:literal $_table:ident {
        $( $name:ident $_field:ident $function:ident ($($argument:ident: $type:ty),*) -> $result:ty; )*
    } )*) => {$($(
        #[doc = concat!("`", stringify!($name), "`.")]
        ///
        /// # Safety
        /// Each pointer is null, or as ROCTx's header has it.
        #[inline]
        #[allow(clippy::unused_unit)]
        pub unsafe fn $function($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            static REAL: AtomicPtr<c_void> = AtomicPtr::new(NOT_SOUGHT);
            // SAFETY: a symbol of that name has that type, and the caller vouches for the arguments.
            unsafe {
                let real = move || {
                    let real = real(&REAL, concat!(stringify!($name), "\0"))?;
                    let real = std::mem::transmute::<NonNull<c_void>, Function>(real);
                    Some(local().pass_through(|| real($($argument),*)))
                };
                functions::$function($($argument,)* real)
            }
        }
    )*)*};
}

crate::for_each_function!(exports);
