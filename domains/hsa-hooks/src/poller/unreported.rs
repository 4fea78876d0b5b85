//! Finished work on its way from a domain's lock to the trace.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use rocscope_core::{guarded, os};

thread_local! {
    static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling thread is inside a completion's callback. It must then neither look for more
/// finished work, which would nest without end, nor wait for what it holds itself.
pub fn is_reporting() -> bool {
    IS_REPORTING.get()
}

/// Counts finished work that has been taken from under its lock and is not written down yet.
/// Reporting runs plugins' code, so it cannot be done under that lock.
#[derive(Default)]
pub struct Unreported(AtomicU64);

impl Unreported {
    /// Whether all that was added has been reported.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.load(Acquire) == 0
    }

    /// Counts work that has just been taken. The caller still holds the lock that it was under.
    #[inline]
    pub fn add(&self, count: usize) {
        if count > 0 {
            self.0.fetch_add(count as u64, Relaxed);
        }
    }

    /// Reports what was added, after the lock is released.
    pub fn report<T>(&self, finished: impl ExactSizeIterator<Item = T>, report: impl FnMut(T)) {
        let count = finished.len() as u64;
        if count == 0 {
            return;
        }
        let was_reporting = IS_REPORTING.replace(true);
        guarded(|| finished.for_each(report));
        IS_REPORTING.set(was_reporting);
        self.0.fetch_sub(count, Release);
    }

    /// Waits for other threads to report theirs. Returns how much is still unreported.
    #[inline]
    pub fn wait(&self, deadline: Instant) -> u64 {
        if !self.is_empty() && !is_reporting() {
            os::wait_until(deadline.saturating_duration_since(Instant::now()), || self.is_empty());
        }
        self.0.load(Acquire)
    }
}
