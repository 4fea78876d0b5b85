//! What a guest in another program's process needs from the system, done so as not to disturb it.

use std::fmt::Display;
use std::io;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Locks a mutex even if a panic has poisoned it: the program has to go on.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a named thread that takes none of the program's signals.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let mut all = MaybeUninit::<libc::sigset_t>::zeroed();
    let mut previous = MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: both pointers are to signal sets that outlive the calls.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(body);
    // SAFETY: the call above filled `previous`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut()) };
    spawned
}

/// Gives the calling thread a table of file descriptors of its own, on Linux 5.9 and later. A program
/// that closes descriptors which it does not know then cannot close the thread's, nor have the
/// thread write into a file that it has opened under the same number. The thread cannot print.
pub fn use_own_descriptors() {
    // SAFETY: with this flag the call closes only the calling thread's copies, and it owns none.
    let status =
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    if status == 0 {
        // Or a panic's message would go into whichever file came to be number 2.
        (0..3).for_each(|_| std::mem::forget(std::fs::File::open("/dev/null")));
    }
}

/// Writes a line to standard error in one piece. It takes no lock, which a fork could have left
/// held, and ignores failure, at which the print macros would panic.
pub fn print_line(line: impl Display) {
    let line = format!("{line}\n");
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        // SAFETY: the pointer and length are those of a live slice.
        let written = unsafe { libc::write(libc::STDERR_FILENO, rest.as_ptr().cast(), rest.len()) };
        match usize::try_from(written) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// The calling thread's Linux id.
pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Copies from an address in this process that may be bad.
pub fn read_memory(address: u64, into: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: into.len() };
    // SAFETY: `local` is a live slice, and the kernel checks `remote`.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    usize::try_from(copied) == Ok(into.len())
}

crate::thread_word! { fn known_errno() -> &std::cell::Cell<*mut i32> = "rocscope_errno" }

/// The C library is asked once on each thread, as that is a call through the dynamic linker's table.
#[inline(always)]
pub(crate) fn errno_location() -> *mut i32 {
    if known_errno().get().is_null() {
        std::hint::cold_path();
        // SAFETY: the call has no arguments and cannot fail.
        known_errno().set(unsafe { libc::__errno_location() });
    }
    known_errno().get()
}

/// Puts the calling thread's `errno` back when it is dropped.
pub(crate) struct SavedErrno {
    location: *mut i32,
    value: i32,
}

impl SavedErrno {
    #[inline]
    pub(crate) fn new() -> Self {
        // SAFETY: the location is the calling thread's.
        unsafe { Self::at(errno_location()) }
    }

    /// # Safety
    /// The location is that of the calling thread's `errno`.
    #[inline]
    pub(crate) unsafe fn at(location: *mut i32) -> Self {
        // SAFETY: it lives as long as the thread.
        Self { location, value: unsafe { *location } }
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps `self` on the thread that owns the location.
        unsafe {
            // A load is cheaper than a store, and it has seldom changed.
            if *self.location != self.value {
                std::hint::cold_path();
                self.location.write_volatile(self.value);
            }
        }
    }
}

/// Zeroed memory that is never freed, and costs nothing until it is touched.
pub(crate) fn leak_pages(bytes: usize) -> io::Result<*mut u64> {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping, at an address of the kernel's choice, overlaps nothing.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address.cast()) }
}

const MEMBARRIER_PRIVATE_EXPEDITED: i32 = 1 << 3;
const MEMBARRIER_REGISTER_PRIVATE_EXPEDITED: i32 = 1 << 4;

/// Readies [`fence_all_threads`]. It is quickest while the process has one thread.
pub(crate) fn prepare_fence() {
    membarrier(MEMBARRIER_REGISTER_PRIVATE_EXPEDITED);
}

/// Acts as a full fence on every thread, so that their hot paths need none of their own.
pub(crate) fn fence_all_threads() {
    if !membarrier(MEMBARRIER_PRIVATE_EXPEDITED) {
        // A sandbox may forbid the call. No processor holds a store back for this long.
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn membarrier(command: i32) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Has the processor fetch the cache line at this address, ready to be written.
#[inline(always)]
pub fn prepare_to_write<T>(address: *const T) {
    // SAFETY: a prefetch of any address is harmless, and a processor that lacks it does nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address as usize, options(nostack, nomem, preserves_flags));
    }
}
