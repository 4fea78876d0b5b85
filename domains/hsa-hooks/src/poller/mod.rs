//! The thread that collects finished GPU work while the program is busy elsewhere. With nothing in
//! flight it sleeps until the next launch or copy.

mod sleep;
mod unreported;

use std::sync::{Mutex, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use rocscope_core::guarded;
use rocscope_core::os::{self, lock};

use self::sleep::Sleep;
pub use self::unreported::{Unreported, is_reporting};
use crate::process_local::ProcessLocal;
use crate::runtime::{Runtime, runtime};

/// Work is in the trace at most about this long after it finishes.
const PERIOD: Duration = Duration::from_millis(2);
/// The period while long work runs and nothing finishes.
const SLOW_PERIOD: Duration = Duration::from_millis(6);
/// Waking the thread costs a launch a system call, so it stays up through short pauses.
const ROUNDS_BEFORE_SLEEP: u32 = 25;

/// A domain's work in flight.
pub trait Polled: Sync {
    /// Reports what has finished, and returns how much that was.
    fn round(&self, runtime: &Runtime) -> u64;
    /// Whether anything is in flight.
    fn has_work(&self) -> bool;
    /// Destroys the runtime's objects that are only kept in store, before a shut-down that may be the last.
    fn release_spares(&self, _runtime: &Runtime) {}
}

#[derive(Default)]
struct Poller {
    sources: Mutex<Vec<&'static dyn Polled>>,
    thread: OnceLock<Option<Thread>>,
    sleep: Sleep,
}

static POLLER: ProcessLocal<Poller> = ProcessLocal::new();

/// Has the thread poll this source from now on. A domain calls it once in each process.
pub fn add(runtime: &Runtime, source: &'static dyn Polled) {
    let poller = POLLER.of(runtime.tracer);
    lock(&poller.sources).push(source);
    poller.thread.get_or_init(|| {
        match rocscope_core::guard::spawn("rocscope-gpu", || poller.run()) {
            Ok(spawned) => Some(spawned.thread().clone()),
            Err(error) => {
                os::print_line(format_args!(
                    "rocscope: cannot start a thread ({error}); GPU work is collected only at waits"
                ));
                None
            }
        }
    });
}

/// A source calls this after its [`has_work`](Polled::has_work) has become true.
pub fn wake(runtime: &Runtime) {
    let poller = POLLER.of(runtime.tracer);
    if poller.sleep.interrupt()
        && let Some(Some(thread)) = poller.thread.get()
    {
        thread.unpark();
    }
}

pub(crate) fn release_spares(runtime: &Runtime) {
    for source in POLLER.of(runtime.tracer).sources() {
        source.release_spares(runtime);
    }
}

impl Poller {
    fn run(&self) {
        let mut fruitless_rounds = 0_u32;
        loop {
            let found = runtime().and_then(|runtime| guarded(|| self.round(runtime))).unwrap_or(0);
            fruitless_rounds = if found > 0 { 0 } else { fruitless_rounds.saturating_add(1) };
            if fruitless_rounds < ROUNDS_BEFORE_SLEEP {
                std::thread::sleep(PERIOD);
            } else if self.sleep.begin_unless(|| self.sources().any(|source| source.has_work())) {
                std::thread::park();
                fruitless_rounds = 0;
            } else {
                std::thread::sleep(SLOW_PERIOD);
            }
        }
    }

    fn round(&self, runtime: &Runtime) -> u64 {
        runtime.tracer.show_stacks_of_long_calls();
        self.sources().map(|source| source.round(runtime)).sum()
    }

    /// The lock is not held while a source runs, because a plugin's callback may add another.
    fn sources(&self) -> impl Iterator<Item = &'static dyn Polled> {
        (0..).map_while(|index| lock(&self.sources).get(index).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Source {
        has_work: bool,
    }

    impl Polled for Source {
        fn round(&self, _: &Runtime) -> u64 {
            0
        }

        fn has_work(&self) -> bool {
            self.has_work
        }
    }

    #[test]
    fn every_source_is_polled_however_many_there_are() {
        // In tests the poller's sleep has loom's atomics, which exist only inside a model.
        loom::model(|| {
            let poller = Poller::default();
            lock(&poller.sources).extend([&Source { has_work: false } as &dyn Polled; 40]);
            lock(&poller.sources).push(&Source { has_work: true });
            assert_eq!(poller.sources().position(|source| source.has_work()), Some(40));
        });
    }
}
