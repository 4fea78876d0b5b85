//! The thread that collects finished GPU work while the program is busy elsewhere. With nothing in
//! flight it sleeps until the next launch or copy.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rocscope_core::guarded;
use rocscope_core::os::{self, lock};

use crate::{Runtime, runtime};

/// Work is in the trace at most about this long after it finishes.
const PERIOD: Duration = Duration::from_millis(2);
/// The period while long work runs and nothing finishes.
const SLOW_PERIOD: Duration = Duration::from_millis(6);
/// Waking it costs a launch a system call, so it stays up through short pauses.
const ROUNDS_BEFORE_SLEEP: u32 = 25;

/// A domain's work in flight.
pub trait Polled: Sync {
    /// Reports what has finished, and returns how much that was.
    fn round(&self, runtime: &Runtime) -> u64;
    /// Whether anything is in flight. It takes the lock under which work is added.
    fn has_work(&self) -> bool;
}

static SOURCES: [OnceLock<&'static dyn Polled>; 2] = [const { OnceLock::new() }; 2];
static THREAD: OnceLock<Option<Thread>> = OnceLock::new();
static IS_ASLEEP: AtomicBool = AtomicBool::new(false);

/// Has the thread poll this from now on. Each domain calls it once.
pub fn add(source: &'static dyn Polled) {
    static ADDING: Mutex<()> = Mutex::new(());
    let _adding = lock(&ADDING);
    SOURCES.iter().find(|place| place.get().is_none()).map(|place| place.set(source));
    THREAD.get_or_init(|| match os::spawn("rocscope-gpu", poll_for_ever) {
        Ok(handle) => Some(handle.thread().clone()),
        Err(error) => {
            os::print_line(format_args!(
                "rocscope: cannot start a thread ({error}); GPU work is collected only at waits"
            ));
            None
        }
    });
}

/// Called after work is added. The source's lock orders this against the thread's last look.
#[inline]
pub fn wake() {
    if IS_ASLEEP.load(Relaxed)
        && IS_ASLEEP.swap(false, SeqCst)
        && let Some(Some(thread)) = THREAD.get()
    {
        thread.unpark();
    }
}

fn poll_for_ever() {
    let sources = || SOURCES.iter().filter_map(OnceLock::get);
    let mut fruitless_rounds = 0_u32;
    loop {
        let round =
            |runtime| guarded(|| sources().map(|source| source.round(runtime)).sum::<u64>());
        let found = runtime().and_then(round).unwrap_or(0);
        fruitless_rounds = if found > 0 { 0 } else { fruitless_rounds.saturating_add(1) };
        if fruitless_rounds < ROUNDS_BEFORE_SLEEP {
            std::thread::sleep(PERIOD);
            continue;
        }
        IS_ASLEEP.store(true, SeqCst);
        if sources().any(|source| source.has_work()) {
            IS_ASLEEP.store(false, Relaxed);
            std::thread::sleep(SLOW_PERIOD);
        } else {
            std::thread::park();
            fruitless_rounds = 0;
        }
    }
}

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
    /// None.
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Called under the lock.
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    /// Reports what was added, after the lock is released.
    pub fn report<T>(&self, finished: impl ExactSizeIterator<Item = T>, report: impl FnMut(T)) {
        let (count, was_reporting) = (finished.len() as u64, IS_REPORTING.replace(true));
        guarded(|| finished.for_each(report));
        IS_REPORTING.set(was_reporting);
        self.0.fetch_sub(count, Release);
    }

    /// Waits for other threads to report theirs. Returns how much is still unreported.
    pub fn wait(&self, deadline: Instant) -> u64 {
        while self.0.load(Acquire) > 0 && !is_reporting() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(20));
        }
        self.0.load(Acquire)
    }
}
