//! The moment in which HIP may read a packet back after it has rung the doorbell.
//!
//! From ROCm 7.13, `hipGraphLaunch` rings for a graph's packets and then looks whether the last of them
//! has a completion signal. It would take a signal of ours for its own, and not wait for the graph. So
//! the domain of HIP calls marks that call with a [`Window`], and the domain of kernels keeps such a
//! packet from the GPU until the thread has moved on. The two do not know each other, and meet here.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::guard::guarded_entry;

/// Whether any window has been opened. Until then a launch pays one load for all of this.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static RELEASE: OnceLock<fn()> = OnceLock::new();

thread_local! {
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
}

/// Identifies a thread that is inside a window, among all live threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reader(usize);

/// While this lives, the calling thread may read back any packet that it rings for.
pub struct Window {
    was_open: bool,
}

impl Window {
    /// Opens a window on the calling thread.
    #[inline]
    pub fn open() -> Self {
        if !IS_IN_USE.load(Relaxed) {
            IS_IN_USE.store(true, Relaxed);
        }
        Self { was_open: IS_OPEN.replace(true) }
    }
}

impl Drop for Window {
    #[inline]
    fn drop(&mut self) {
        IS_OPEN.set(self.was_open);
        release();
    }
}

/// The calling thread, if it is inside a window.
#[inline]
pub fn reader() -> Option<Reader> {
    if !IS_IN_USE.load(Relaxed) {
        return None;
    }
    IS_OPEN.with(|is_open| is_open.get().then(|| Reader(std::ptr::from_ref(is_open).addr())))
}

/// Registers the function that publishes whatever is held back for the calling thread.
pub fn release_with(function: fn()) {
    RELEASE.get_or_init(|| function);
}

/// Publishes the packets that are held back for the calling thread, which will not read them again.
#[inline]
pub fn release() {
    if IS_IN_USE.load(Relaxed)
        && let Some(function) = RELEASE.get()
    {
        guarded_entry(function);
    }
}
