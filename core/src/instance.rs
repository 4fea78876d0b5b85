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

/// The kernel zeroes this page in a child, however the fork was made. So a child finds no tracer,
/// and never touches its parent's lanes or locks.
#[repr(C, align(4096))]
struct ThisProcess {
    tracer: AtomicPtr<Tracer>,
    /// The thread that has begun to make the tracer.
    starter: AtomicU32,
}

static THIS_PROCESS: ThisProcess =
    ThisProcess { tracer: AtomicPtr::new(std::ptr::null_mut()), starter: AtomicU32::new(0) };

static SETUP: OnceLock<fn() -> Setup> = OnceLock::new();

/// Says how to make a tracer when the first event comes. Only the first call counts.
pub fn install(setup: fn() -> Setup) {
    SETUP.get_or_init(|| {
        interest::fall_asleep();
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
        match THIS_PROCESS.starter.compare_exchange(0, this_thread, AcqRel, Acquire) {
            Ok(_) => Self::make(*setup),
            Err(starter) if starter == this_thread || starter == u32::MAX => None,
            Err(_) => {
                let deadline = Instant::now() + START_PATIENCE;
                let is_starting =
                    || Self::started().is_none() && THIS_PROCESS.starter.load(Relaxed) != u32::MAX;
                while is_starting() && Instant::now() < deadline {
                    std::thread::sleep(Duration::from_micros(200));
                }
                Self::started()
            }
        }
    }

    fn make(setup: fn() -> Setup) -> Option<&'static Self> {
        extern "C" fn in_forked_child() {
            // For kernels and sandboxes that do not wipe the page.
            THIS_PROCESS.tracer.store(std::ptr::null_mut(), Relaxed);
            THIS_PROCESS.starter.store(0, Relaxed);
            interest::fall_asleep();
        }
        let page = std::ptr::from_ref(&THIS_PROCESS).cast_mut().cast();
        // SAFETY: the static fills its page alone, and zero is its first value. The handler only
        // stores to statics, and the library that holds it is never unloaded.
        unsafe {
            libc::madvise(page, size_of::<ThisProcess>(), libc::MADV_WIPEONFORK);
            libc::pthread_atfork(None, None, Some(in_forked_child));
        }
        let tracer = guarded(|| Self::from_setup(setup())).flatten();
        match tracer {
            Some(tracer) => {
                THIS_PROCESS.tracer.store(std::ptr::from_ref(tracer).cast_mut(), Release)
            }
            None => THIS_PROCESS.starter.store(u32::MAX, Release),
        }
        tracer
    }
}
