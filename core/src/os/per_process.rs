//! The state that a forked child must not inherit.
//!
//! It fills one page, which the kernel zeroes in a child however the fork was made. So a child finds
//! no tracer, no heap and no threads of ours, and never touches its parent's lanes or locks.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use crate::Tracer;
use crate::guard::own_threads::Census;
use crate::os::heap::Arena;
use crate::tracer::reentry::Backlog;

/// Every field is made of atomics, and its first value is all zeros.
#[repr(C, align(4096))]
pub(crate) struct PerProcess {
    /// The tracer, once it takes events.
    pub(crate) tracer: AtomicPtr<Tracer>,
    /// The tracer, from the moment at which only its plugins are left to start.
    pub(crate) unready_tracer: AtomicPtr<Tracer>,
    /// Who is making the tracer, or 0.
    pub(crate) starter: AtomicU32,
    /// A thread's wait for the starter has run out, so no other thread waits.
    pub(crate) is_start_overdue: AtomicBool,
    pub(crate) arena: AtomicPtr<Arena>,
    pub(crate) census: Census,
    pub(crate) backlog: Backlog,
}

// SAFETY: zero is a valid value of every atomic.
pub(crate) static THIS_PROCESS: PerProcess = unsafe { std::mem::zeroed() };

fn page() -> *mut PerProcess {
    std::ptr::from_ref(&THIS_PROCESS).cast_mut()
}

/// Asks the kernel to zero the page in each child.
pub(crate) fn wipe_on_fork() {
    // SAFETY: the static fills its page alone, and zero is its first value.
    unsafe { libc::madvise(page().cast(), size_of::<PerProcess>(), libc::MADV_WIPEONFORK) };
}

/// Zeroes the page, for kernels and sandboxes that do not.
///
/// # Safety
/// The calling thread is the only one in a child that has just been forked.
pub(crate) unsafe fn wipe() {
    // SAFETY: every field is made of atomics, which no other thread is using.
    unsafe { page().write_bytes(0, 1) };
}
