//! Lets a preloaded library unwind without being linked to `libgcc_s`.
//!
//! A library that needs `libgcc_s` has the system's loaded first, and the newer one that a program
//! brings is then never used. A static copy of the unwinder would not do either. Our frames are also
//! unwound by the process's own, for a C++ exception or a cancellation, and each unwinder's functions
//! understand only its own contexts.
//!
//! So the functions that Rust's standard library calls are defined here, hidden. Each jumps to the
//! process's function, which is found when something first unwinds, as the C library finds it.

use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

macro_rules! forward {
    ($($name:ident)*) => {$(
        #[allow(non_snake_case)]
        mod $name {
            use std::ffi::c_void;
            use std::sync::atomic::AtomicPtr;

            extern "C" fn address() -> *mut c_void {
                static CACHE: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
                super::find(&CACHE, concat!(stringify!($name), "\0"))
            }

            // None of the functions has more than three arguments. The jump leaves no frame of
            // ours, which matters to those that begin to unwind at their caller.
            std::arch::global_asm!(
                concat!(".pushsection .text.", stringify!($name), ", \"ax\", @progbits"),
                concat!(".globl ", stringify!($name)),
                concat!(".hidden ", stringify!($name)),
                concat!(stringify!($name), ":"),
                ".cfi_startproc",
                "push rdi",
                "push rsi",
                "push rdx",
                ".cfi_adjust_cfa_offset 24",
                "call {address}",
                "pop rdx",
                "pop rsi",
                "pop rdi",
                ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                ".popsection",
                address = sym address,
            );
        }
    )*};
}

forward! {
    _Unwind_Backtrace _Unwind_DeleteException _Unwind_FindEnclosingFunction _Unwind_GetCFA
    _Unwind_GetDataRelBase _Unwind_GetIP _Unwind_GetIPInfo _Unwind_GetLanguageSpecificData
    _Unwind_GetRegionStart _Unwind_GetTextRelBase _Unwind_RaiseException _Unwind_Resume
    _Unwind_SetGR _Unwind_SetIP
}

/// The process's function with this name, which ends with a NUL. There is no lock, which a fork
/// could leave held; two threads would find the same.
fn find(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    let mut address = cache.load(Acquire);
    if address.is_null() {
        // SAFETY: `forward!` ends each name with a NUL.
        address = unsafe { look_up(name.as_ptr().cast()) };
        cache.store(address, Release);
    }
    address
}

/// # Safety
/// The name is a string.
unsafe fn look_up(name: *const c_char) -> *mut c_void {
    // SAFETY: the names are strings, the handles are the linker's, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let mut address = libc::dlsym(libc::RTLD_DEFAULT, name);
        if address.is_null() {
            let library = libc::dlopen(c"libgcc_s.so.1".as_ptr(), libc::RTLD_NOW);
            address = libc::dlsym(library, name);
        }
        if address.is_null() {
            // Only a panic of ours can get here, on a system that could not run ROCm's C++ either.
            libc::abort();
        }
        *libc::__errno_location() = errno;
        address
    }
}
