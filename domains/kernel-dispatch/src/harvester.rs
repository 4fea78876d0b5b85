//! The thread that harvests while the program is busy elsewhere. It is also the watchdog, and keeps
//! the stock of signals. With nothing in flight it sleeps until the next launch.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::thread::Thread;
use std::time::Duration;

use rocscope_core::guarded;
use rocscope_core::os::{self, lock};
use rocscope_hsa_hooks::{Runtime, runtime};

use crate::harvest::ROUTINE_DEPTH;
use crate::{pool, queues};

/// A kernel is in the trace at most about this long after it finishes.
const PERIOD: Duration = Duration::from_millis(2);
/// The period while long kernels run and nothing finishes.
const SLOW_PERIOD: Duration = Duration::from_millis(6);
/// Waking it costs a launch a system call, so it stays up through short pauses.
const ROUNDS_BEFORE_SLEEP: u32 = 25;

static THREAD: OnceLock<Option<Thread>> = OnceLock::new();
static IS_ASLEEP: AtomicBool = AtomicBool::new(false);

pub(crate) fn start() {
    THREAD.get_or_init(|| match os::spawn("rocscope-gpu", harvest_for_ever) {
        Ok(handle) => Some(handle.thread().clone()),
        Err(error) => {
            os::print_line(format_args!(
                "rocscope: cannot start a thread ({error}); kernels are collected only at waits"
            ));
            None
        }
    });
}

/// Called after a slot is taken. The queue's lock orders this against the thread's last look.
#[inline]
pub(crate) fn wake() {
    if IS_ASLEEP.load(Relaxed)
        && IS_ASLEEP.swap(false, SeqCst)
        && let Some(Some(thread)) = THREAD.get()
    {
        thread.unpark();
    }
}

fn harvest_for_ever() {
    let mut fruitless_rounds = 0_u32;
    loop {
        let found = runtime().and_then(|runtime| guarded(|| round(runtime))).unwrap_or(0);
        fruitless_rounds = if found > 0 { 0 } else { fruitless_rounds.saturating_add(1) };
        if fruitless_rounds < ROUNDS_BEFORE_SLEEP {
            std::thread::sleep(PERIOD);
            continue;
        }
        IS_ASLEEP.store(true, SeqCst);
        if has_work() {
            IS_ASLEEP.store(false, Relaxed);
            std::thread::sleep(SLOW_PERIOD);
        } else {
            std::thread::park();
            fruitless_rounds = 0;
        }
    }
}

/// Returns how many packets it found finished.
fn round(runtime: &Runtime) -> u64 {
    let mut found = 0;
    for queue in queues::all() {
        if let Some(mut held) = queue.held()
            && let Some(submission) = held.as_mut()
        {
            let before = submission.in_flight.len();
            submission.rescue_stranded();
            queue.after_publishing(held, before);
        }
        found += queue.harvest(runtime, ROUTINE_DEPTH).0;
    }
    pool::restock(runtime);
    found
}

fn has_work() -> bool {
    queues::all().any(|queue| {
        let submission = lock(&queue.submission);
        submission.as_ref().is_some_and(|submission| submission.has_waiting_slots())
            || queue.outstanding.load(Acquire) > 0
    })
}
