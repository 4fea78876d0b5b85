//! The primitives that our protocols between threads are written against, so that loom can run the
//! protocols' own code.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};
use std::time::Duration;

/// An atomic word, with the fences and the waiting that go with it.
pub(crate) trait AtomicWord {
    fn load(&self, order: Ordering) -> u32;

    fn store(&self, value: u32, order: Ordering);

    /// Replaces `old` with `new`, with acquire and release ordering. Returns whether it did.
    fn exchange(&self, old: u32, new: u32) -> bool;

    /// The cheap half of a store-load fence. The other thread has to run [`Self::heavy_fence`].
    fn light_fence();

    fn heavy_fence();

    /// Polls as [`wait_until`](super::wait_until) does.
    fn wait_until(timeout: Duration, is_done: impl FnMut() -> bool) -> bool;
}

impl AtomicWord for AtomicU32 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u32 {
        self.load(order)
    }

    #[inline(always)]
    fn store(&self, value: u32, order: Ordering) {
        self.store(value, order);
    }

    fn exchange(&self, old: u32, new: u32) -> bool {
        self.compare_exchange(old, new, AcqRel, Acquire).is_ok()
    }

    #[inline(always)]
    fn light_fence() {
        compiler_fence(SeqCst);
    }

    fn heavy_fence() {
        super::fence_all_threads();
    }

    fn wait_until(timeout: Duration, is_done: impl FnMut() -> bool) -> bool {
        super::wait_until(timeout, is_done)
    }
}

#[cfg(test)]
mod loom_model {
    use super::*;

    impl AtomicWord for loom::sync::atomic::AtomicU32 {
        fn load(&self, order: Ordering) -> u32 {
            self.load(order)
        }

        fn store(&self, value: u32, order: Ordering) {
            self.store(value, order);
        }

        fn exchange(&self, old: u32, new: u32) -> bool {
            self.compare_exchange(old, new, AcqRel, Acquire).is_ok()
        }

        fn light_fence() {
            loom::sync::atomic::fence(SeqCst);
        }

        fn heavy_fence() {
            loom::sync::atomic::fence(SeqCst);
        }

        /// In a model, a timeout of under a second runs out at once, and a longer one never does.
        fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
            while !is_done() {
                if timeout < Duration::from_secs(1) {
                    return false;
                }
                loom::thread::yield_now();
            }
            true
        }
    }
}
