//! Decides which thread creates the tracer, and keeps forks apart from that.
//!
//! During start-up, libraries and plugins fill their globals under locks. A child that was forked in
//! the middle would inherit such a lock while it is held, and hang in its own start-up. One word
//! therefore says who has the right to start:
//!
//! ```text
//! a forking thread's id | FORKING  <->  NOBODY  ->  LOADING  ->  the winner's id  ->  FAILED
//! ```
//!
//! Loading the plugins needs the dynamic linker's lock, which a waiting thread may hold because it is
//! in a library's constructor. So a thread that has waited for a while loads them too, and the first
//! to have them wins.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::os::atomic::AtomicWord;

/// How long a thread leaves the loading of the plugins to another.
const LOAD_TIMEOUT: Duration = Duration::from_millis(50);
/// How long a fork and the start-up wait for each other.
const FORK_TIMEOUT: Duration = Duration::from_secs(10);

// Linux gives out no thread id above 2^22, so none has any of these bits.
const NOBODY: u32 = 0;
const LOADING: u32 = 1 << 29;
const FORKING: u32 = 1 << 30;
const FAILED: u32 = 1 << 31;

pub(super) struct Election<W = AtomicU32>(W);

impl<W: AtomicWord> Election<W> {
    pub(super) fn has_begun(&self) -> bool {
        self.holder() != NOBODY
    }

    pub(super) fn has_failed(&self) -> bool {
        self.holder() == FAILED
    }

    /// Records that the tracer could not be created. No thread tries again.
    pub(super) fn fail(&self) {
        self.0.store(FAILED, Release);
    }

    /// Returns what `load` returned if the calling thread has won, and has to create the tracer.
    pub(super) fn run<T>(&self, thread_id: u32, load: impl FnOnce() -> T) -> Option<T> {
        let is_first = self.begin_loading(thread_id);
        if !is_first && W::wait_until(LOAD_TIMEOUT, || self.holder() != LOADING) {
            return None;
        }
        let loaded = load();
        self.0.exchange(LOADING, thread_id).then_some(loaded)
    }

    /// Waits for any fork to end. Returns whether this thread is the one that began the loading.
    fn begin_loading(&self, thread_id: u32) -> bool {
        // The first event may come from another library's fork handler, on the forking thread.
        if self.0.exchange(thread_id | FORKING, LOADING) {
            return true;
        }
        let has_other_begun = |holder| holder != NOBODY && holder & FORKING == 0;
        let mut is_first = false;
        W::wait_until(FORK_TIMEOUT, || {
            is_first = self.0.exchange(NOBODY, LOADING);
            is_first || has_other_begun(self.holder())
        });
        // If the wait ran out, a fork handler may be waiting for a lock that this thread holds.
        while !is_first {
            let holder = self.holder();
            if has_other_begun(holder) {
                return false;
            }
            is_first = self.0.exchange(holder, LOADING);
        }
        true
    }

    /// Waits until the start-up is over, or until the forking thread can keep it from beginning.
    pub(super) fn begin_fork(&self, thread_id: u32, is_published: impl Fn() -> bool) {
        let claim = thread_id | FORKING;
        W::wait_until(FORK_TIMEOUT, || {
            is_published()
                || self.0.exchange(NOBODY, claim)
                || [claim, FAILED].contains(&self.holder())
        });
    }

    pub(super) fn end_fork(&self, thread_id: u32) {
        self.0.exchange(thread_id | FORKING, NOBODY);
    }

    fn holder(&self) -> u32 {
        self.0.load(Acquire)
    }
}

#[cfg(test)]
mod loom_tests {
    use loom::cell::Cell;
    use loom::sync::Arc;
    use loom::sync::atomic::{AtomicBool, AtomicU32};

    use super::*;

    struct Process {
        election: Election<AtomicU32>,
        /// Stands for the globals that the start-up fills. Loom fails on an unordered access to it.
        tracers_created: Cell<u32>,
        is_published: AtomicBool,
    }

    // SAFETY: loom checks every access to the cell.
    unsafe impl Sync for Process {}

    impl Process {
        fn new() -> Arc<Self> {
            Arc::new(Self {
                election: Election(AtomicU32::new(NOBODY)),
                tracers_created: Cell::new(0),
                is_published: AtomicBool::new(false),
            })
        }

        fn first_event(&self, thread_id: u32) {
            if self.election.run(thread_id, || ()).is_some() {
                self.tracers_created.set(self.tracers_created.get() + 1);
                self.is_published.store(true, Release);
            }
        }

        /// `handler` is another library's fork handler, which runs after ours.
        fn fork(&self, thread_id: u32, handler: impl FnOnce()) {
            self.election.begin_fork(thread_id, || self.is_published.load(Acquire));
            handler();
            // The child's copy of the globals has to be from before the start-up, or from after it.
            assert_eq!(self.tracers_created.get(), u32::from(self.is_published.load(Acquire)));
            self.election.end_fork(thread_id);
        }
    }

    /// Runs `race` on one thread while another has its first event.
    fn check(race: fn(&Process)) {
        loom::model(move || {
            let process = Process::new();
            let shared = process.clone();
            let other = loom::thread::spawn(move || shared.first_event(2));
            race(&process);
            other.join().unwrap();
            assert_eq!(process.tracers_created.get(), 1);
        });
    }

    #[test]
    fn loom_two_threads_that_both_load_create_one_tracer() {
        check(|process| process.first_event(1));
    }

    #[test]
    fn loom_a_fork_never_copies_a_half_made_tracer() {
        check(|process| process.fork(1, || ()));
    }

    #[test]
    fn loom_a_first_event_in_a_fork_handler_does_not_wait_for_its_own_fork() {
        check(|process| {
            process.fork(1, || {
                process.first_event(1);
                AtomicU32::wait_until(FORK_TIMEOUT, || process.is_published.load(Acquire));
            });
        });
    }
}
