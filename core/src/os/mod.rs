//! Services of the operating system, for code that runs inside another program's process.
//!
//! Nothing here knows about tracing. These functions exist because their usual counterparts would
//! disturb the program: they would panic, take a lock that a fork can leave held, or let a thread's
//! cancellation act.

pub(crate) mod atomic;
pub mod disk;
pub mod dl;
pub(crate) mod errno;
pub mod exports;
pub mod heap;
mod memory;
mod object;
pub(crate) mod per_process;
pub(crate) mod signals;
pub mod tls;

use std::ffi::CString;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use self::memory::{leak_pages, leak_visibly};
pub use self::memory::{prefetch_for_write, read_device_memory, read_memory};

/// Locks a mutex even if a panic has poisoned it, because the program has to go on.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls until `is_done` returns true, and returns false if the timeout comes first. Time for which
/// the process is suspended does not count, because the thread that we wait for was suspended too.
pub fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    const LONGEST_SLEEP: Duration = Duration::from_millis(1);
    /// If a sleep takes longer than this, we assume that the process was suspended.
    const LONGEST_COUNTED: Duration = Duration::from_millis(20);
    let mut waited = Duration::ZERO;
    let mut length = Duration::from_micros(20);
    while !is_done() {
        if waited >= timeout {
            return false;
        }
        let began = Instant::now();
        sleep_briefly(length);
        waited += began.elapsed().min(LONGEST_COUNTED);
        length = (2 * length).min(LONGEST_SLEEP);
    }
    true
}

/// Sleeps for less than a second. Unlike the C library's `nanosleep`, it is not a cancellation point.
fn sleep_briefly(length: Duration) {
    let length = libc::timespec { tv_sec: 0, tv_nsec: length.subsec_nanos().into() };
    // SAFETY: the first pointer is to a live `timespec`, and the second may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &length, std::ptr::null_mut::<libc::timespec>()) };
}

/// Reads a file that describes the machine, through the C library's `open`. The injected library
/// opens its other files by the raw system call, but a library that stands in for the driver
/// presents its own files by wrapping `open`.
pub fn read_as_the_runtime_does(path: &str) -> io::Result<String> {
    let path = CString::new(path)?;
    // SAFETY: a `CString` is NUL-terminated.
    let descriptor = unsafe { libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor has just been opened, and nothing else owns it.
    io::read_to_string(unsafe { File::from_raw_fd(descriptor) })
}

/// The calling thread's Linux id.
pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether the process has a thread with this id.
pub(crate) fn has_thread(id: u32) -> bool {
    // SAFETY: the call takes no pointers, and signal 0 is never sent.
    let status = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) };
    status == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// Gives the calling thread its own table of file descriptors, on Linux 5.9 and later. The thread
/// cannot print afterwards.
///
/// Some programs close every descriptor that they do not know. With a shared table, our thread would
/// then write into whichever file the program opens next under the same number.
pub fn use_own_descriptors() {
    // SAFETY: with this flag the call closes only the calling thread's copies, and it owns none.
    let status =
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    if status == 0 {
        // This fills descriptors 0 to 2, so that a panic's message cannot go into a file of the trace.
        for _ in 0..3 {
            std::mem::forget(File::open("/dev/null"));
        }
    }
}

/// Writes a line to standard error in one piece. Unlike `eprintln!`, it takes no lock that a fork
/// could have left held, and it does not panic if the write fails.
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

/// Registers the process for [`fence_all_threads`]. This is cheapest while it has only one thread.
pub(crate) fn prepare_fence() {
    const REGISTER_PRIVATE_EXPEDITED: i32 = 1 << 4;
    membarrier(REGISTER_PRIVATE_EXPEDITED);
}

/// Acts as a full fence on every thread, so that their hot paths need only a compiler fence.
pub(crate) fn fence_all_threads() {
    const PRIVATE_EXPEDITED: i32 = 1 << 3;
    if !membarrier(PRIVATE_EXPEDITED) {
        // A sandbox may forbid the call. No processor holds a store back for a whole millisecond.
        wait_until(Duration::from_millis(1), || false);
    }
}

fn membarrier(command: i32) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
