//! The handshake that keeps a plugin's `finish` from running alongside its other methods.
//!
//! A calling thread stores the plugin's bit in its own [`Presence`], and then loads the plugin's
//! [`RunFlag`]. The exiting thread clears that flag, and then loads every thread's presence. Each side
//! needs a store-load fence. The exiting thread calls `membarrier`, so a compiler fence is enough in the
//! calling thread. Either the caller sees the flag cleared, or the exiting thread sees the bit.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::os::atomic::AtomicWord;

/// How long an exiting process waits for a callback to return.
const CALLBACK_TIMEOUT: Duration = Duration::from_secs(10);
/// After that wait, a plugin counts as stuck if its bit stays set for this long.
const STUCK_TIMEOUT: Duration = Duration::from_millis(500);

/// The thread is running a plugin's code or ours, so its calls are not the program's.
const HIDDEN: u32 = 1;

/// Whether a thread is hidden, and which plugins it is inside. Both are in one word, so that a callback
/// sets them with one store. Only the thread itself writes the word.
#[derive(Default)]
pub(crate) struct Presence<W = AtomicU32>(W);

/// The value of a [`Presence`]. The default is that of a thread which is running the program's code.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks(u32);

impl Marks {
    #[inline(always)]
    pub(super) fn is_in_any_plugin(self) -> bool {
        self.0 & !HIDDEN != 0
    }
}

impl<W: AtomicWord> Presence<W> {
    #[inline(always)]
    pub(super) fn marks(&self) -> Marks {
        Marks(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn is_hidden(&self) -> bool {
        self.marks().0 & HIDDEN != 0
    }

    /// Returns whether the thread was hidden before.
    pub(super) fn set_hidden(&self, is_hidden: bool) -> bool {
        let Marks(before) = self.marks();
        self.0.store(if is_hidden { before | HIDDEN } else { before & !HIDDEN }, Relaxed);
        before & HIDDEN != 0
    }

    pub(crate) fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    fn plugins(&self) -> u32 {
        self.0.load(Acquire) & !HIDDEN
    }
}

/// Whether a plugin's methods may be called.
pub(super) struct RunFlag<W = AtomicU32> {
    is_set: W,
    /// The plugin's bit in a presence. Beyond 31 plugins some share a bit, and so are stuck together.
    bit: u32,
}

impl<W: AtomicWord + Default> RunFlag<W> {
    /// Creates the cleared flag of the plugin with this index.
    pub(super) fn new(index: usize) -> Self {
        Self { is_set: W::default(), bit: HIDDEN << (1 + index % 31) }
    }

    #[inline(always)]
    pub(super) fn is_set(&self) -> bool {
        self.is_set.load(Acquire) != 0
    }

    pub(super) fn set(&self, is_set: bool) {
        self.is_set.store(is_set.into(), Release);
    }

    /// Runs `body` if the flag is set. `before` is the present value of the calling thread's presence.
    #[inline(always)]
    pub(super) fn run(&self, presence: &Presence<W>, before: Marks, body: impl FnOnce()) {
        presence.0.store(before.0 | self.bit | HIDDEN, Relaxed);
        W::light_fence();
        if self.is_set() {
            body();
        }
        presence.0.store(before.0, Release);
    }

    pub(super) fn is_among(&self, stuck: Marks) -> bool {
        stuck.0 & self.bit != 0
    }
}

/// Waits for the other threads to leave the plugins, whose flags have all been cleared. Returns the
/// plugins that some thread is stuck in.
pub(super) fn await_callbacks<W: AtomicWord>(own: &Presence<W>, others: &[&Presence<W>]) -> Marks {
    W::heavy_fence();
    let busy = || others.iter().fold(0, |bits, presence| bits | presence.plugins());
    W::wait_until(CALLBACK_TIMEOUT, || busy() == 0);
    // A thread shows a plugin's bit for a moment even if it then finds the flag cleared.
    let mut stuck = u32::MAX;
    W::wait_until(STUCK_TIMEOUT, || {
        stuck &= busy();
        stuck == 0
    });
    // The exiting thread is itself inside a plugin if a signal handler has called `exit` there.
    Marks(stuck | own.plugins())
}

#[cfg(test)]
mod loom_tests {
    use loom::cell::Cell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU32;

    use super::*;

    struct Model {
        flag: RunFlag<AtomicU32>,
        caller: Presence<AtomicU32>,
        /// Stands for the plugin's own data. Loom fails on an unordered access to it.
        is_finished: Cell<bool>,
    }

    // SAFETY: loom checks every access to the cell.
    unsafe impl Sync for Model {}

    #[test]
    fn loom_no_callback_runs_during_or_after_finish() {
        loom::model(|| {
            let flag = RunFlag::new(0);
            flag.set(true);
            let model = Arc::new(Model {
                flag,
                caller: Presence::default(),
                is_finished: Cell::new(false),
            });
            let shared = model.clone();
            let caller = loom::thread::spawn(move || {
                for _ in 0..2 {
                    let callback = || assert!(!shared.is_finished.get());
                    shared.flag.run(&shared.caller, shared.caller.marks(), callback);
                }
            });
            model.flag.set(false);
            let stuck = await_callbacks(&Presence::default(), &[&model.caller]);
            if !model.flag.is_among(stuck) {
                model.is_finished.set(true);
            }
            caller.join().unwrap();
        });
    }
}
