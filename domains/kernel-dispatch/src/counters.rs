//! What the two sides of a queue tell each other without a lock. Each word has one writer at a time,
//! which holds its own side's lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// How far the launching side has come, as the collecting thread sees it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Position(u64);

impl Position {
    #[inline(always)]
    pub(crate) fn new(published: u64, reserved: u64) -> Self {
        Self(published << 1 | u64::from(reserved > published))
    }

    /// Whether the program has reserved slots that are not published.
    pub(crate) fn has_waiting_slots(self) -> bool {
        self.0 & 1 != 0
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    position: AtomicU64,
    /// How many packets the launching side has handed over.
    sent: AtomicU64,
    /// Some kernels were published by a thread that could not run their enqueue callbacks.
    has_unannounced: AtomicBool,
    /// How many packets the completion side has found finished.
    finished: AtomicU64,
    /// The queue's kernels up to this dispatch id have finished.
    finished_id: AtomicU64,
}

impl Counters {
    /// Prepares the counters for a new queue.
    pub(crate) fn reset(&self) {
        self.sent.store(0, Release);
        self.finished.store(0, Release);
        self.has_unannounced.store(false, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn set_position(&self, position: Position) {
        self.position.store(position.0, Relaxed);
    }

    pub(crate) fn position(&self) -> Position {
        Position(self.position.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn set_sent(&self, total: u64) {
        self.sent.store(total, Release);
    }

    pub(crate) fn set_unannounced(&self, has_unannounced: bool) {
        self.has_unannounced.store(has_unannounced, Relaxed);
    }

    pub(crate) fn has_unannounced(&self) -> bool {
        self.has_unannounced.load(Relaxed)
    }

    #[inline]
    pub(crate) fn add_finished(&self, packets: u64) {
        self.finished.store(self.finished.load(Relaxed) + packets, Release);
    }

    #[inline]
    pub(crate) fn set_finished_id(&self, dispatch_id: u64) {
        self.finished_id.store(dispatch_id, Relaxed);
    }

    pub(crate) fn finished_id(&self) -> u64 {
        self.finished_id.load(Relaxed)
    }

    /// How many packets have been handed over and not found finished.
    #[inline]
    pub(crate) fn outstanding(&self) -> u64 {
        let finished = self.finished.load(Acquire);
        self.sent.load(Acquire).saturating_sub(finished)
    }
}
