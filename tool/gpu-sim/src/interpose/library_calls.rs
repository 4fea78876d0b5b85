//! The libc functions that do more than one system call. glibc makes those calls internally, where
//! the simulator does not see them.
//!
//! These functions allocate or need a stream that was allocated, so no allocator calls them while
//! it starts, and each can look its next definition up when it is first called.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use libc::{DIR, FILE, dirent64};

use super::files;
use crate::symbol::Symbol;
use crate::sysfs::listing;

/// Defines functions from their signature, and the simulator's answer if it has one.
macro_rules! library_calls {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty { $answer:expr })*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            static NEXT: Symbol = Symbol::next(concat!(stringify!($name), "\0"));

            // SAFETY: the caller keeps this function's contract in libc, whose type this is.
            unsafe {
                if let Some(answer) = $answer {
                    return answer;
                }
                let next = NEXT.find().expect("every glibc has this function");
                std::mem::transmute::<*mut c_void, Function>(next)($($argument),*)
            }
        }
    )*};
}

library_calls! {
    fopen(path: *const c_char, mode: *const c_char) -> *mut FILE { files::fopen(path, mode) }
    fopen64(path: *const c_char, mode: *const c_char) -> *mut FILE { files::fopen(path, mode) }

    opendir(path: *const c_char) -> *mut DIR { files::opendir(path) }
    fdopendir(fd: c_int) -> *mut DIR { files::fdopendir(fd) }
    readdir(stream: *mut DIR) -> *mut dirent64 { listing::next_entry(stream) }
    readdir64(stream: *mut DIR) -> *mut dirent64 { listing::next_entry(stream) }
    rewinddir(stream: *mut DIR) -> () { listing::rewind(stream) }
    closedir(stream: *mut DIR) -> c_int {{
        listing::forget(stream);
        None
    }}

    canonicalize_file_name(path: *const c_char) -> *mut c_char {
        files::realpath(path, ptr::null_mut())
    }
    __realpath_chk(path: *const c_char, out: *mut c_char, size: usize) -> *mut c_char {
        if size < libc::PATH_MAX as usize { None } else { files::realpath(path, out) }
    }
}

/// glibc has two versions of `realpath`, and before 2.36 `dlsym` gives the one that refuses a null
/// buffer. The fortified function has only one.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn realpath(path: *const c_char, out: *mut c_char) -> *mut c_char {
    // SAFETY: `realpath` requires `out` to be null or to have `PATH_MAX` bytes.
    unsafe { __realpath_chk(path, out, libc::PATH_MAX as usize) }
}
