//! What a guest in another program's process needs from the system, done so as not to disturb it.

pub mod disk;
pub mod dl;
pub mod heap;
pub(crate) mod per_process;
mod tls;

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};
use std::ffi::{CString, c_int};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Locks a mutex even if a panic has poisoned it: the program has to go on.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls until `is_done`, and returns false if the timeout comes first. Time in which the process is
/// stopped does not count, since whatever it waits for was stopped too.
pub fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    const LONGEST_NAP: Duration = Duration::from_millis(1);
    /// A nap that takes longer than this is taken to have been stopped.
    const MOST_COUNTED: Duration = Duration::from_millis(20);
    let mut waited = Duration::ZERO;
    let mut length = Duration::from_micros(20);
    while !is_done() {
        if waited >= timeout {
            return false;
        }
        let began = Instant::now();
        nap(length);
        waited += began.elapsed().min(MOST_COUNTED);
        length = (2 * length).min(LONGEST_NAP);
    }
    true
}

/// Sleeps for less than a second, or until a signal. Unlike `nanosleep` it is no cancellation point.
fn nap(length: Duration) {
    let length = libc::timespec { tv_sec: 0, tv_nsec: length.subsec_nanos().into() };
    // SAFETY: the first pointer is to a live `timespec`, and the second may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &length, std::ptr::null_mut::<libc::timespec>()) };
}

/// A set of signals as the kernel has it.
pub(crate) const fn signal_set(mut signals: &[c_int]) -> u64 {
    let mut set = 0;
    while let [signal, rest @ ..] = signals {
        set |= 1 << (*signal - 1);
        signals = rest;
    }
    set
}

/// Blocks these signals on the calling thread too, and returns the mask from before.
pub(crate) fn block_signals(signals: u64) -> u64 {
    /// The C library needs these to cancel a thread, and to change the user of all threads.
    const RESERVED: u64 = signal_set(&[32, 33]);
    change_signal_mask(libc::SIG_BLOCK, signals & !RESERVED)
}

pub(crate) fn set_signal_mask(mask: u64) {
    change_signal_mask(libc::SIG_SETMASK, mask);
}

fn change_signal_mask(how: c_int, signals: u64) -> u64 {
    let mut before = 0_u64;
    // SAFETY: both pointers are to live sets of the size that is given.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &signals, &mut before, size_of::<u64>())
    };
    before
}

/// Reads a file that describes the machine, as the runtime would see it. The injected library's
/// other files are opened by the system call itself, but a library that stands in for the driver
/// presents its own files by wrapping `open`.
pub fn read_as_the_runtime_does(path: &str) -> io::Result<String> {
    let path = CString::new(path)?;
    // SAFETY: the path is a string.
    let descriptor = unsafe { libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor has just been opened, and nothing else owns it.
    io::read_to_string(unsafe { File::from_raw_fd(descriptor) })
}

/// Keeps a value for good where a leak checker finds it. That is for a value which points into the
/// program's heap, since the checker does not search [ours](crate::os::heap).
pub(crate) fn leak_visibly<T>(value: T) -> &'static T {
    static LAST: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
    let layout = Layout::new::<(T, *mut u8)>();
    // SAFETY: the layout is not empty. The block is checked and filled before it is used, and is
    // never freed.
    unsafe {
        let block = System.alloc(layout);
        if block.is_null() {
            handle_alloc_error(layout);
        }
        let link = block.cast::<(T, *mut u8)>();
        link.write((value, LAST.swap(block, Relaxed)));
        &(*link).0
    }
}

/// Whether the process has a thread with this id.
pub(crate) fn has_thread(id: u32) -> bool {
    // SAFETY: the call takes no pointers, and signal 0 is never sent.
    let status = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) };
    status == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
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
        (0..3).for_each(|_| std::mem::forget(File::open("/dev/null")));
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
    // The process's own id would not do once its main thread has ended.
    let owner = thread_id().cast_signed();
    // SAFETY: `local` is a live slice, and the kernel checks `remote`.
    let copied = unsafe { libc::process_vm_readv(owner, &local, 1, &remote, 1, 0) };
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
        wait_until(Duration::from_millis(1), || false);
    }
}

fn membarrier(command: i32) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Has the processor fetch the cache line at this address, ready to be written.
#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch of any address is harmless, and a processor that lacks it does nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address as usize, options(nostack, nomem, preserves_flags));
    }
}
