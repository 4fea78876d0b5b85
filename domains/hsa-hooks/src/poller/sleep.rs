//! The handshake by which the collecting thread goes to sleep and misses no work.
//!
//! The thread says that it sleeps, and then looks for work. A launch adds its work, and then looks
//! whether the thread sleeps. With a full fence inside each pair, at least one of them sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
#[cfg(not(test))]
use std::sync::atomic::{AtomicBool, fence};

#[cfg(test)]
use loom::sync::atomic::{AtomicBool, fence};

#[derive(Default)]
pub(super) struct Sleep {
    is_asleep: AtomicBool,
}

impl Sleep {
    /// Returns whether the thread may park.
    pub(super) fn begin_unless(&self, has_work: impl FnOnce() -> bool) -> bool {
        self.is_asleep.store(true, Relaxed);
        fence(SeqCst);
        let is_idle = !has_work();
        if !is_idle {
            self.is_asleep.store(false, Relaxed);
        }
        is_idle
    }

    /// Returns whether the caller, which has just added work, has to unpark the thread.
    pub(super) fn interrupt(&self) -> bool {
        fence(SeqCst);
        self.is_asleep.load(Relaxed) && self.is_asleep.swap(false, Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn loom_the_thread_sees_new_work_or_is_woken() {
        loom::model(|| {
            let shared = Arc::new((Sleep::default(), AtomicBool::new(false)));
            let for_launch = shared.clone();
            let launch = loom::thread::spawn(move || {
                let (sleep, has_work) = &*for_launch;
                has_work.store(true, Relaxed);
                sleep.interrupt()
            });
            let (sleep, has_work) = &*shared;
            let parks = sleep.begin_unless(|| has_work.load(Relaxed));
            let unparks = launch.join().unwrap();
            assert!(unparks || !parks);
        });
    }
}
