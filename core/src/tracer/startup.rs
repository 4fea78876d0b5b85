//! Creating a process's tracer at its first event, and again in a forked child.
//!
//! The events of other threads wait while one thread creates it. A thread that waits in a library's
//! constructor holds the dynamic linker's lock, so start-up has three steps that differ in whether
//! they need that lock:
//!
//! | Step | Needs the lock | A thread that has waited too long |
//! |---|---|---|
//! | Load the plugins | yes | loads them too, as the [election](super::election) describes |
//! | Create the files and threads | no | has its events counted as lost, after two minutes |
//! | Start the plugins | maybe | lets events flow, which the late plugins then miss |

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::time::Duration;

use rocscope_plugin::{Domain, Reason};

use super::election::Election;
use super::{Setup, Tracer, interest, periods, reentry, threads};
use crate::guard::{self, guarded, guarded_cold, own_threads};
use crate::os::per_process::{Page, PerProcess};
use crate::os::{self, heap};

/// How long a thread waits for another to create the tracer's files. Only a stalled disk takes this long.
const FILES_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a thread waits for the plugins to start.
const PLUGINS_TIMEOUT: Duration = Duration::from_secs(10);
/// The same for a thread that may hold the dynamic linker's lock, and so be what holds the plugins up.
const CONSTRUCTOR_TIMEOUT: Duration = Duration::from_millis(250);

/// Does the part of start-up that needs the dynamic linker, and returns the rest. Several threads may
/// call it at once, so it must have no effect but to load libraries. The rest runs only once.
pub type Prepare = fn() -> Box<dyn FnOnce() -> Setup>;

static PREPARE: OnceLock<Prepare> = OnceLock::new();

/// The last thread to have run a library's constructors. No other thread can be running any now.
static LAST_CONSTRUCTING_THREAD: AtomicU32 = AtomicU32::new(0);

// SAFETY: every field consists of atomics.
static STARTUP: PerProcess<Startup> = unsafe { PerProcess::zeroed() };

struct Startup {
    /// The tracer, once it takes events.
    published: AtomicPtr<Tracer>,
    /// The tracer, once only its plugins are left to start.
    created: AtomicPtr<Tracer>,
    election: Election,
    /// A thread's wait for the files has timed out, so no other thread waits.
    is_overdue: AtomicBool,
}

crate::thread_word! { fn starting_flag() -> &Cell<bool> = "rocscope_is_starting" }

/// Registers how to create a tracer when the first event comes. Only the first call has an effect.
pub fn install(prepare: Prepare) {
    if PREPARE.get().is_some() {
        return;
    }
    guarded(|| {
        PREPARE.get_or_init(|| {
            install_fork_handlers();
            guard::find_c_library();
            guard::on_panic(count_panic);
            own_threads::on_creation(announce_thread_creation);
            threads::watch_exit();
            interest::mark_uninitialized();
            prepare
        })
    });
}

/// Records that the calling thread is about to run a library's constructors.
pub fn note_constructors() {
    LAST_CONSTRUCTING_THREAD.store(os::thread_id(), Relaxed);
}

#[inline]
pub(super) fn published() -> Option<&'static Tracer> {
    // SAFETY: the pointer is null, or to a tracer, which is never freed.
    unsafe { STARTUP.published.load(Acquire).as_ref() }
}

#[inline]
pub(super) fn is_published(tracer: &Tracer) -> bool {
    std::ptr::eq(STARTUP.published.load(Relaxed), tracer)
}

pub(super) fn has_begun() -> bool {
    STARTUP.election.has_begun()
}

/// Whether the calling thread is creating the tracer, or waiting for another thread to.
pub(crate) fn is_starting() -> bool {
    starting_flag().get()
}

#[cold]
pub(super) fn start() -> Option<&'static Tracer> {
    let prepare = *PREPARE.get()?;
    if STARTUP.election.has_failed() || STARTUP.is_overdue.load(Relaxed) || is_starting() {
        return None;
    }
    // This event is counted as lost. A later event starts the tracer, or else the exit does.
    if guarded(guard::has_interrupted_c_library) == Some(true) {
        return None;
    }
    guarded_cold(|| {
        starting_flag().set(true);
        let outcome = guarded(|| match STARTUP.election.run(os::thread_id(), prepare) {
            Some(setup) => create(setup()),
            None => await_other_thread(),
        });
        if outcome.is_none() {
            STARTUP.election.fail();
        }
        starting_flag().set(false);
    });
    published()
}

fn create(setup: Setup) {
    let share = |tracer: &'static Tracer| {
        STARTUP.created.store(std::ptr::from_ref(tracer).cast_mut(), Release);
    };
    let Some(tracer) = Tracer::create(setup, share) else { return STARTUP.election.fail() };
    publish(tracer);
    periods::start(tracer);
}

/// Lets events flow. Returns false if another thread has done so already.
fn publish(tracer: &'static Tracer) -> bool {
    tracer.change_pause(|pause| pause.set_ready());
    let before = STARTUP.published.swap(std::ptr::from_ref(tracer).cast_mut(), SeqCst);
    reentry::note_early_losses(tracer);
    before.is_null()
}

fn await_other_thread() {
    // SAFETY: the pointer is null, or to a tracer, which is never freed.
    let created = || unsafe { STARTUP.created.load(Acquire).as_ref() };
    os::wait_until(FILES_TIMEOUT, || created().is_some() || STARTUP.election.has_failed());
    let Some(tracer) = created() else { return STARTUP.is_overdue.store(true, Relaxed) };

    let may_block_plugins = LAST_CONSTRUCTING_THREAD.load(Relaxed) == os::thread_id()
        && !tracer.settings.plugins.is_empty();
    let timeout = if may_block_plugins { CONSTRUCTOR_TIMEOUT } else { PLUGINS_TIMEOUT };
    let is_over = || published().is_some() || STARTUP.election.has_failed();
    if !os::wait_until(timeout, is_over) && publish(tracer) {
        os::print_line(format_args!(
            "rocscope: a plugin in process {} is still starting, and misses the events until it has; \
             the stored trace has them, and `rocscope replay` gives them to a plugin",
            tracer.pid
        ));
    }
}

fn count_panic() {
    if let Some(tracer) = published() {
        tracer.note(Domain::System, Reason::INTERNAL_ERROR, 1);
    }
}

fn announce_thread_creation(is_done: bool) {
    if let Some(tracer) = published() {
        tracer.plugins.announce_thread_creation(tracer, is_done);
    }
}

/// All the state that a forked child must not inherit.
fn per_process_pages() -> [Page; 4] {
    [STARTUP.page(), reentry::PENDING.page(), heap::ARENA.page(), own_threads::OWN_THREADS.page()]
}

fn install_fork_handlers() {
    extern "C" fn before() {
        guarded(|| {
            if !is_starting() {
                STARTUP.election.begin_fork(os::thread_id(), || published().is_some());
            }
            guard::set_forking(true);
        });
    }

    extern "C" fn in_parent() {
        guard::set_forking(false);
        STARTUP.election.end_fork(os::thread_id());
    }

    extern "C" fn in_child() {
        guarded(|| {
            for page in per_process_pages() {
                // SAFETY: the C library runs this handler on a new child's only thread.
                unsafe { page.wipe() };
            }
            guard::set_forking(false);
            interest::mark_uninitialized();
            threads::watch_exit();
        });
    }

    for page in per_process_pages() {
        page.wipe_on_fork();
    }
    // SAFETY: the handlers only use statics and sleep, and the library that holds them is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
