//! The libc functions that the simulator stands in front of.
//!
//! Each answers for the driver's own paths and descriptors, and hands anything else to the next
//! definition. Telling the two apart takes no lock and no allocation.
//!
//! `open` and `ioctl` are variadic in C. On Linux's 64-bit ABIs an optional integer or pointer
//! travels as a named one does, so they are defined with it; when absent, it is passed on unused.

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::{DIR, FILE, dirent64, mode_t, off_t};
use rocscope_gpu_sim_interface::Settings;

use crate::driver::{Device, Driver};
use crate::errno::{self, Errno};
use crate::sysfs::{self, listing};

/// The next definition of a function, as a pointer of the given type.
macro_rules! next {
    ($name:ident: $($signature:tt)*) => {{
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        let address = next_address(&ADDRESS, concat!(stringify!($name), "\0"));
        std::mem::transmute::<*mut c_void, unsafe extern "C" $($signature)*>(address)
    }};
}

fn next_address(cache: &AtomicPtr<c_void>, name_with_nul: &str) -> *mut c_void {
    let mut address = cache.load(Ordering::Relaxed);
    if address.is_null() {
        // SAFETY: `next!` ends the name with a NUL.
        let find = || unsafe { libc::dlsym(libc::RTLD_NEXT, name_with_nul.as_ptr().cast()) };
        address = errno::preserved(find);
        cache.store(address, Ordering::Relaxed);
    }
    address
}

/// Turns the simulator's answer, if it has one, into C's: a value, or `failure` and `errno`.
fn answer<T>(failure: T, simulate: impl FnOnce() -> Option<Result<T, Errno>>) -> Option<T> {
    Some(errno::preserved(simulate)?.unwrap_or_else(|errno| {
        errno.set();
        failure
    }))
}

enum Target<'a> {
    Device(Device),
    Sysfs(&'a str),
}

/// Answers a call about a path, if the simulator is on and the path is the driver's.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn answer_for_path<T>(
    path: *const c_char,
    failure: T,
    simulate: impl FnOnce(Target, &'static Settings) -> Result<T, Errno>,
) -> Option<T> {
    // SAFETY: it is not null, so by the caller's promise it is a C string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_str().ok()?;
    let in_sysfs = sysfs::owns(path);
    if !in_sysfs && path != "/dev/kfd" && !path.starts_with("/dev/dri/renderD") {
        return None;
    }
    answer(failure, || {
        Some(match crate::settings()? {
            Err(errno) => Err(errno),
            Ok(settings) if in_sysfs => simulate(Target::Sysfs(path), settings),
            Ok(settings) => simulate(Target::Device(Device::at(path, settings)?), settings),
        })
    })
}

fn open_target(target: Target, settings: &'static Settings) -> Result<RawFd, Errno> {
    match target {
        Target::Device(device) => Driver::open(device, settings),
        Target::Sysfs(path) => Ok(sysfs::open(path, settings)?.into_raw_fd()),
    }
}

fn open_stream(target: Target, settings: &'static Settings) -> Result<*mut FILE, Errno> {
    let Target::Sysfs(path) = target else { return Err(Errno::INVALID) };
    let file = sysfs::open(path, settings)?;
    // SAFETY: the descriptor is open, and is given up below if the stream takes it.
    let stream = unsafe { libc::fdopen(file.as_raw_fd(), c"r".as_ptr()) };
    if stream.is_null() {
        return Err(Errno::last());
    }
    std::mem::forget(file);
    Ok(stream)
}

/// Defines the functions that glibc has under two names, with and without `64`.
macro_rules! file_functions {
    ($open:ident, $fopen:ident, $readdir:ident, $mmap:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
            // SAFETY: the caller keeps this function's contract in libc, whose type this is.
            unsafe {
                answer_for_path(path, -1, open_target).unwrap_or_else(|| {
                    next!($open: fn(*const c_char, c_int, ...) -> c_int)(path, flags, mode)
                })
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
            // SAFETY: the caller keeps this function's contract in libc, whose type this is.
            unsafe {
                answer_for_path(path, ptr::null_mut(), open_stream).unwrap_or_else(|| {
                    next!($fopen: fn(*const c_char, *const c_char) -> *mut FILE)(path, mode)
                })
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $readdir(stream: *mut DIR) -> *mut dirent64 {
            // SAFETY: the caller keeps this function's contract in libc, whose type this is.
            let real = || unsafe { next!($readdir: fn(*mut DIR) -> *mut dirent64)(stream) };
            listing::next_entry(stream).unwrap_or_else(real)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $mmap(
            address: *mut c_void,
            bytes: usize,
            protection: c_int,
            flags: c_int,
            fd: c_int,
            offset: off_t,
        ) -> *mut c_void {
            // SAFETY: the caller keeps `mmap`'s contract.
            unsafe { map(address, bytes, protection, flags, fd, offset) }
        }
    };
}

file_functions!(open, fopen, readdir, mmap);
file_functions!(open64, fopen64, readdir64, mmap64);

/// # Safety
/// As for `mmap`.
unsafe fn map(
    address: *mut c_void,
    bytes: usize,
    mut protection: c_int,
    mut flags: c_int,
    mut fd: c_int,
    mut offset: off_t,
) -> *mut c_void {
    if flags & libc::MAP_ANONYMOUS == 0
        && let Some((driver, Device::Render(_))) = errno::preserved(|| Driver::behind(fd))
    {
        // Device memory is accessible whatever was asked for, since this process is the GPU too.
        protection = libc::PROT_READ | libc::PROT_WRITE;
        let buffer = driver.virtual_memory.lock().unwrap().file_at(offset.cast_unsigned());
        if buffer.is_none() {
            flags &= libc::MAP_FIXED;
            flags |= libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        }
        (fd, offset) = (buffer.unwrap_or(-1), 0);
    }
    let [protection, flags, fd] = [protection, flags, fd].map(c_long::from);
    // Straight to the kernel: allocators call `mmap` as they start, when `dlsym` may not allocate.
    // SAFETY: the range is the caller's, who keeps `mmap`'s contract.
    unsafe { libc::syscall(libc::SYS_mmap, address, bytes, protection, flags, fd, offset) as _ }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: this is the function's type in libc, and both calls below pass a C string.
    let real = |path| unsafe { next!(opendir: fn(*const c_char) -> *mut DIR)(path) };
    let simulate = |target: Target, settings| match target {
        Target::Device(_) => Err(Errno(libc::ENOTDIR)),
        Target::Sysfs(path) => listing::open(sysfs::list(path, settings)?, || real(c"/".as_ptr())),
    };
    // SAFETY: the caller keeps `opendir`'s contract.
    unsafe { answer_for_path(path, ptr::null_mut(), simulate) }.unwrap_or_else(|| real(path))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn closedir(stream: *mut DIR) -> c_int {
    listing::forget(stream);
    // SAFETY: the caller keeps this function's contract in libc, whose type this is.
    unsafe { next!(closedir: fn(*mut DIR) -> c_int)(stream) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    let simulate = |target: Target, settings| match target {
        Target::Device(_) => Ok(0),
        Target::Sysfs(path) => sysfs::open(path, settings).map(|_| 0),
    };
    // SAFETY: the caller keeps this function's contract in libc, whose type this is.
    unsafe {
        answer_for_path(path, -1, simulate)
            .unwrap_or_else(|| next!(access: fn(*const c_char, c_int) -> c_int)(path, mode))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller passes the argument that the request calls for.
    let simulate = || Some(unsafe { crate::ioctl::serve(fd, request, argument) }?.map(|()| 0));
    // SAFETY: the caller keeps this function's contract in libc, whose type this is.
    let real = || unsafe { next!(ioctl: fn(c_int, c_ulong, ...) -> c_int)(fd, request, argument) };
    answer(-1, simulate).unwrap_or_else(real)
}
