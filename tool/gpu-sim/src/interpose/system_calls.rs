//! The libc functions that are one system call each, under all of glibc's names for them.
//!
//! An allocator may call any of these while it starts, and looking up the next definition could
//! then call that allocator again. So the definitions are looked up when this library is
//! initialised. Until then, and where glibc lacks one, the call goes straight to the kernel.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 an optional integer or pointer travels as a
//! named one does, so they are defined with it. When it is absent, it is passed on unused.

use std::ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, mode_t};

use super::{Place, files, in_c};
use crate::symbol::Symbol;

type Path = *const c_char;

/// Defines functions from their names, their signature, the simulator's answer if it has one, and
/// the equivalent system call.
macro_rules! system_calls {
    ($([$($name:ident),+] $parameters:tt -> $result:ty { $answer:expr, else $call:tt })*) => {
        $($(system_call!($name $parameters -> $result { $answer, else $call });)+)*
    };
}

macro_rules! system_call {
    (
        $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        { $answer:expr, else ($number:ident $(, $word:expr)*) }
    ) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            static NEXT: Symbol = Symbol::next(concat!(stringify!($name), "\0"));
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = {
                extern "C" fn find_next() {
                    NEXT.find();
                }
                find_next
            };

            // SAFETY: the caller keeps this function's contract in libc, whose type this is.
            unsafe {
                if let Some(answer) = $answer {
                    return answer;
                }
                match NEXT.known() {
                    Some(next) => std::mem::transmute::<*mut c_void, Function>(next)($($argument),*),
                    None => libc::syscall(libc::$number $(, $word as c_long)*) as $result,
                }
            }
        }
    };
}

system_calls! {
    [ioctl](fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        serve_ioctl(fd, request, argument),
        else (SYS_ioctl, fd, request, argument)
    }

    [open, open64](path: Path, flags: c_int, mode: mode_t) -> c_int {
        files::open(Place::of(path), flags),
        else (SYS_openat, AT_FDCWD, path, flags, mode)
    }
    [openat, openat64](folder: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int {
        files::open(Place::at(folder, path, 0), flags),
        else (SYS_openat, folder, path, flags, mode)
    }

    [stat, stat64](path: Path, out: *mut libc::stat) -> c_int {
        files::stat(Place::of(path), out),
        else (SYS_newfstatat, AT_FDCWD, path, out, 0)
    }
    [lstat, lstat64](path: Path, out: *mut libc::stat) -> c_int {
        files::stat(Place::of_link(path), out),
        else (SYS_newfstatat, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW)
    }
    [fstatat, fstatat64](folder: c_int, path: Path, out: *mut libc::stat, flags: c_int) -> c_int {
        files::stat(Place::at(folder, path, flags), out),
        else (SYS_newfstatat, folder, path, out, flags)
    }
    [statx](folder: c_int, path: Path, flags: c_int, mask: c_uint, out: *mut libc::statx) -> c_int {
        files::statx(Place::at(folder, path, flags), out),
        else (SYS_statx, folder, path, flags, mask, out)
    }

    [access, eaccess, euidaccess](path: Path, mode: c_int) -> c_int {
        files::access(Place::of(path), mode),
        else (SYS_faccessat, AT_FDCWD, path, mode)
    }
    [faccessat](folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int {
        files::access(Place::at(folder, path, flags), mode),
        else (SYS_faccessat, folder, path, mode)
    }

    [readlink](path: Path, out: *mut c_char, room: usize) -> isize {
        files::readlink(AT_FDCWD, path, out, room),
        else (SYS_readlinkat, AT_FDCWD, path, out, room)
    }
    [readlinkat](folder: c_int, path: Path, out: *mut c_char, room: usize) -> isize {
        files::readlink(folder, path, out, room),
        else (SYS_readlinkat, folder, path, out, room)
    }

    [getxattr](path: Path, name: Path, out: *mut c_void, room: usize) -> isize {
        files::getxattr(Place::of(path)),
        else (SYS_getxattr, path, name, out, room)
    }
    [lgetxattr](path: Path, name: Path, out: *mut c_void, room: usize) -> isize {
        files::getxattr(Place::of_link(path)),
        else (SYS_lgetxattr, path, name, out, room)
    }
}

// What code that was built with `_FORTIFY_SOURCE` calls.
system_calls! {
    [__open_2, __open64_2](path: Path, flags: c_int) -> c_int {
        files::open(Place::of(path), flags),
        else (SYS_openat, AT_FDCWD, path, flags, 0)
    }
    [__openat_2, __openat64_2](folder: c_int, path: Path, flags: c_int) -> c_int {
        files::open(Place::at(folder, path, 0), flags),
        else (SYS_openat, folder, path, flags, 0)
    }
    [__readlink_chk](path: Path, out: *mut c_char, room: usize, size: usize) -> isize {
        files::readlink(AT_FDCWD, path, out, room.min(size)),
        else (SYS_readlinkat, AT_FDCWD, path, out, room.min(size))
    }
    [__readlinkat_chk](
        folder: c_int, path: Path, out: *mut c_char, room: usize, size: usize
    ) -> isize {
        files::readlink(folder, path, out, room.min(size)),
        else (SYS_readlinkat, folder, path, out, room.min(size))
    }
}

// What code that was built for a glibc before 2.33 calls, as AMD's releases are.
system_calls! {
    [__xstat, __xstat64](version: c_int, path: Path, out: *mut libc::stat) -> c_int {
        files::stat(Place::of(path), out),
        else (SYS_newfstatat, AT_FDCWD, path, out, 0)
    }
    [__lxstat, __lxstat64](version: c_int, path: Path, out: *mut libc::stat) -> c_int {
        files::stat(Place::of_link(path), out),
        else (SYS_newfstatat, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW)
    }
    [__fxstatat, __fxstatat64](
        version: c_int, folder: c_int, path: Path, out: *mut libc::stat, flags: c_int
    ) -> c_int {
        files::stat(Place::at(folder, path, flags), out),
        else (SYS_newfstatat, folder, path, out, flags)
    }
}

/// # Safety
/// `argument` is what the request calls for.
#[inline(never)]
unsafe fn serve_ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> Option<c_int> {
    // SAFETY: the caller's promise.
    let answer = unsafe { crate::ioctl::serve(fd, request, argument) }?;
    Some(in_c(answer.map(|()| 0), -1))
}
