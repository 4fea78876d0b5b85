//! The one tracer of a process: made at its first event, and made anew in a forked child.
//!
//! Other threads' events wait while one thread makes it. A thread that waits in a library's
//! constructor holds the dynamic linker's lock, so the start has three steps that differ in whether
//! they need that lock:
//!
//! | Step | Needs the lock | A thread that has waited too long |
//! |---|---|---|
//! | Load the plugins | yes | loads them too; whoever has them first goes on |
//! | Make the files and threads | no | has its events counted as lost, after two minutes |
//! | Start the plugins | maybe | lets events flow, which the late plugins then miss |

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use crate::os::per_process::{self, THIS_PROCESS};
use crate::tracer::interest;
use crate::tracer::reentry;
use crate::tracer::thread;
use crate::{Setup, Tracer, guard, guarded, guarded_cold, os};

/// How long a thread leaves the loading of the plugins to another.
const LOAD_TIMEOUT: Duration = Duration::from_millis(50);
/// How long it waits for another to make the tracer's files. Only a stalled disk takes this long.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long it waits for the plugins to start, and how long a fork and the start wait for each other.
const PLUGINS_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it waits for the plugins if it may be what holds them up.
const CONSTRUCTOR_TIMEOUT: Duration = Duration::from_millis(250);

/// The starter of a process whose tracer could not be made.
const FAILED: u32 = 1 << 31;
/// Set in the starter if that thread only holds the place while it forks. No thread's id has the bit.
const FORKING: u32 = 1 << 30;
/// The starter while the plugins are being loaded, by one thread or by several.
const LOADING: u32 = 1 << 29;

/// Does the part of the start that needs the dynamic linker, and returns the rest. Several threads may
/// call it at once, so it has no effect but to load libraries. The rest is run once.
pub type Prepare = fn() -> Box<dyn FnOnce() -> Setup>;

static PREPARE: OnceLock<Prepare> = OnceLock::new();

/// The last thread to have run a library's constructors. No other can be running any now.
static LAST_CONSTRUCTING_THREAD: AtomicU32 = AtomicU32::new(0);

/// Says how to make a tracer when the first event comes. Only the first call counts.
pub fn install(prepare: Prepare) {
    if PREPARE.get().is_some() {
        return;
    }
    guarded(|| {
        PREPARE.get_or_init(|| {
            prepare_for_forks();
            guard::find_c_library();
            thread::watch_exit();
            interest::fall_asleep();
            prepare
        })
    });
}

/// Says that the calling thread is about to run a library's constructors.
pub fn note_constructors() {
    LAST_CONSTRUCTING_THREAD.store(os::thread_id(), Relaxed);
}

impl Tracer {
    /// The process's tracer, made if need be. There is none before [`install`], nor for the calls
    /// that are made in the making of it.
    pub fn get() -> Option<&'static Self> {
        Self::started().or_else(start)
    }

    /// The process's tracer, if it has one.
    #[inline]
    pub fn started() -> Option<&'static Self> {
        // SAFETY: the pointer is null, or to a tracer, which is never freed.
        unsafe { THIS_PROCESS.tracer.load(Acquire).as_ref() }
    }

    /// The tracer of a process that is exiting. If all of its events came at moments at which the
    /// tracer could not start, it starts now, so that the ledger has them.
    pub fn at_exit() -> Option<&'static Self> {
        if reentry::has_early_losses() && starter() == 0 { Self::get() } else { Self::started() }
    }

    /// Whether this is the calling process's tracer, and not one inherited across a fork.
    #[inline]
    pub fn is_current(&self) -> bool {
        std::ptr::eq(THIS_PROCESS.tracer.load(Relaxed), self)
    }

    /// Whether it was made in a parent process. While it starts it is neither this nor current.
    pub(crate) fn is_inherited(&self) -> bool {
        !self.is_current() && self.pid != std::process::id()
    }

    /// Lets events flow. Returns whether they did not before.
    fn publish(&'static self) -> bool {
        self.set_ready();
        let before = THIS_PROCESS.tracer.swap(std::ptr::from_ref(self).cast_mut(), SeqCst);
        self.note_early_losses();
        before.is_null()
    }
}

#[cold]
fn start() -> Option<&'static Tracer> {
    let prepare = *PREPARE.get()?;
    let is_hopeless = starter() == FAILED || THIS_PROCESS.is_start_overdue.load(Relaxed);
    if is_hopeless || guard::state().is_starting.get() {
        return None;
    }
    // A later event will start the tracer, or else the exit will, and this one is counted as lost.
    if guarded(guard::has_interrupted_c_library) == Some(true) {
        return None;
    }
    guarded_cold(|| {
        guard::state().is_starting.set(true);
        if guarded(|| make_or_await(prepare)).is_none() {
            THIS_PROCESS.starter.store(FAILED, Release);
        }
        guard::state().is_starting.set(false);
    });
    Tracer::started()
}

fn make_or_await(prepare: Prepare) {
    let this_thread = os::thread_id();
    // The first event may come from another library's fork handler.
    let mut is_loader = exchange_starter(this_thread | FORKING, LOADING);
    let is_fork_over = os::wait_until(PLUGINS_TIMEOUT, || {
        is_loader = is_loader || exchange_starter(0, LOADING);
        is_loader || starter() != 0 && starter() & FORKING == 0
    });
    if !is_fork_over {
        // A fork handler may be waiting for a lock that this thread holds.
        let take_over = |holder| (holder == 0 || holder & FORKING != 0).then_some(LOADING);
        is_loader = THIS_PROCESS.starter.fetch_update(AcqRel, Acquire, take_over).is_ok();
    }
    if is_loader || !os::wait_until(LOAD_TIMEOUT, || starter() != LOADING) {
        let setup = prepare();
        if exchange_starter(LOADING, this_thread) {
            return make(setup());
        }
    }
    await_starter(this_thread);
}

fn make(setup: Setup) {
    let show_unready = |tracer: &'static Tracer| {
        THIS_PROCESS.unready_tracer.store(std::ptr::from_ref(tracer).cast_mut(), Release);
    };
    match Tracer::from_setup(setup, show_unready) {
        Some(tracer) => {
            tracer.publish();
            crate::tracer::periods::follow(tracer);
        }
        None => THIS_PROCESS.starter.store(FAILED, Release),
    }
}

fn await_starter(this_thread: u32) {
    // SAFETY: the pointer is null, or to a tracer, which is never freed.
    let unready_tracer = || unsafe { THIS_PROCESS.unready_tracer.load(Acquire).as_ref() };
    os::wait_until(START_TIMEOUT, || unready_tracer().is_some() || starter() == FAILED);
    let Some(tracer) = unready_tracer() else {
        return THIS_PROCESS.is_start_overdue.store(true, Relaxed);
    };
    let may_hold_the_linker = LAST_CONSTRUCTING_THREAD.load(Relaxed) == this_thread
        && !tracer.settings.plugins.is_empty();
    let timeout = if may_hold_the_linker { CONSTRUCTOR_TIMEOUT } else { PLUGINS_TIMEOUT };
    if !os::wait_until(timeout, is_settled) && tracer.publish() {
        os::print_line(format_args!(
            "rocscope: a plugin in process {} is still starting, and misses the events until it has; \
             the stored trace has them, and `rocscope replay` gives them to a plugin",
            tracer.pid
        ));
    }
}

fn starter() -> u32 {
    THIS_PROCESS.starter.load(Acquire)
}

fn exchange_starter(old: u32, new: u32) -> bool {
    THIS_PROCESS.starter.compare_exchange(old, new, AcqRel, Acquire).is_ok()
}

/// Whether the start is over, for good or ill.
fn is_settled() -> bool {
    Tracer::started().is_some() || starter() == FAILED
}

/// Keeps forks and the start apart. Libraries and plugins fill their globals under locks during the
/// start, and a child that inherited one of those locked would hang in its own.
fn prepare_for_forks() {
    extern "C" fn before() {
        guarded(|| {
            let claim = os::thread_id() | FORKING;
            let may_fork = || is_settled() || exchange_starter(0, claim) || starter() == claim;
            if !guard::state().is_starting.get() {
                os::wait_until(PLUGINS_TIMEOUT, may_fork);
            }
            guard::state().is_forking.set(true);
        });
    }
    extern "C" fn in_parent() {
        guard::state().is_forking.set(false);
        exchange_starter(os::thread_id() | FORKING, 0);
    }
    extern "C" fn in_child() {
        guarded(|| {
            // SAFETY: the C library runs this handler on a new child's only thread.
            unsafe { per_process::wipe() };
            guard::state().is_forking.set(false);
            interest::fall_asleep();
            thread::watch_exit();
        });
    }
    per_process::wipe_on_fork();
    // SAFETY: the handlers only use statics and sleep, and the library that holds them is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
