//! The one tracer of a process: made at its first event, and made anew in a forked child.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::{Duration, Instant};

use rocscope_plugin::Reason;

use crate::{Setup, Tracer, interest, os};

/// How long a thread waits for another to start the tracer. That one may need the dynamic linker's
/// lock, which the waiting thread holds if it is running a library's constructor.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// The starter of a process whose tracer could not be made.
const FAILED: u32 = u32::MAX;
/// Set in the starter if that thread only holds the place while it forks. No thread's id has the bit.
const FORKING: u32 = 1 << 30;

/// The kernel zeroes this page in a child, however the fork was made. So a child finds no tracer,
/// and never touches its parent's lanes or locks.
#[repr(C, align(4096))]
struct ThisProcess {
    tracer: AtomicPtr<Tracer>,
    /// The thread that has begun to make the tracer, or [`FAILED`], or 0.
    starter: AtomicU32,
}

static THIS_PROCESS: ThisProcess =
    ThisProcess { tracer: AtomicPtr::new(std::ptr::null_mut()), starter: AtomicU32::new(0) };

static SETUP: OnceLock<fn() -> Setup> = OnceLock::new();

/// Says how to make a tracer when the first event comes. Only the first call counts.
pub fn install(setup: fn() -> Setup) {
    SETUP.get_or_init(|| {
        interest::fall_asleep();
        prepare_for_forks();
        setup
    });
}

/// Runs code of ours on a program's thread: it keeps `errno`, and stops a panic and counts it.
#[inline(always)]
pub fn guarded<R>(body: impl FnOnce() -> R) -> Option<R> {
    let _errno = os::SavedErrno::new();
    catch_unwind(AssertUnwindSafe(body)).map_err(count_panic).ok()
}

#[cold]
fn count_panic(_panic: Box<dyn std::any::Any + Send>) {
    if let Some(tracer) = Tracer::started() {
        tracer.note(rocscope_plugin::Domain::System, Reason::INTERNAL_ERROR, 1);
    }
}

impl Tracer {
    /// The process's tracer, made if need be. There is none before [`install`], nor for the calls
    /// that are made in the making of it.
    pub fn get() -> Option<&'static Self> {
        Self::started().or_else(Self::start)
    }

    /// The process's tracer, if it has one.
    #[inline]
    pub fn started() -> Option<&'static Self> {
        // SAFETY: the pointer is null, or to a tracer, which is never freed.
        unsafe { THIS_PROCESS.tracer.load(Acquire).as_ref() }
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

    #[cold]
    fn start() -> Option<&'static Self> {
        let setup = SETUP.get()?;
        let this_thread = os::thread_id();
        // The first event may come from another library's fork handler.
        if !exchange_starter(this_thread | FORKING, this_thread) && !claim_start(this_thread) {
            return Self::started();
        }
        let tracer = guarded(|| Self::from_setup(setup())).flatten();
        match tracer {
            Some(tracer) => {
                THIS_PROCESS.tracer.store(std::ptr::from_ref(tracer).cast_mut(), Release)
            }
            None => THIS_PROCESS.starter.store(FAILED, Release),
        }
        tracer
    }
}

fn exchange_starter(old: u32, new: u32) -> bool {
    THIS_PROCESS.starter.compare_exchange(old, new, AcqRel, Acquire).is_ok()
}

/// Waits for any other thread's start or fork. Returns whether this one is then the starter.
fn claim_start(claim: u32) -> bool {
    let deadline = Instant::now() + START_PATIENCE;
    while let Err(holder) = THIS_PROCESS.starter.compare_exchange(0, claim, AcqRel, Acquire) {
        let is_settled = holder == FAILED || Tracer::started().is_some();
        if is_settled || holder & !FORKING == claim & !FORKING || Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

/// Keeps forks and the start apart. Libraries and plugins fill their globals under locks during the
/// start, and a child that inherited one of those locked would hang in its own.
fn prepare_for_forks() {
    extern "C" fn before() {
        claim_start(os::thread_id() | FORKING);
    }
    extern "C" fn in_parent() {
        exchange_starter(os::thread_id() | FORKING, 0);
    }
    extern "C" fn in_child() {
        // For kernels and sandboxes that do not wipe the page.
        THIS_PROCESS.tracer.store(std::ptr::null_mut(), Relaxed);
        THIS_PROCESS.starter.store(0, Relaxed);
        interest::fall_asleep();
    }
    let _errno = os::SavedErrno::new();
    let page = std::ptr::from_ref(&THIS_PROCESS).cast_mut().cast();
    // SAFETY: the static fills its page alone, and zero is its first value. The handlers only use
    // statics and sleep, and the library that holds them is never unloaded.
    unsafe {
        libc::madvise(page, size_of::<ThisProcess>(), libc::MADV_WIPEONFORK);
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    }
}
