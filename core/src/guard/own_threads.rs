//! Starting the tracer's own threads.
//!
//! Such a thread takes none of the program's signals, runs inside the guard, and does not keep the
//! process alive. A process whose main thread calls `pthread_exit` ends with its last thread, at
//! which the C library calls `exit(0)`. It counts our threads too, and they never end. So once the
//! main thread has gone, one more thread watches for the moment at which only ours are left, and
//! makes that call.
//!
//! `std::thread` is not used, because it calls `dlsym`. That waits for the dynamic linker's lock,
//! whose holder may be a library's constructor that waits for the tracer to start.

use std::ffi::{CString, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::Thread;
use std::time::Duration;

use super::{guarded, set_own_thread};
use crate::os::per_process::PerProcess;
use crate::os::{self, signals};

const MIN_STACK_BYTES: usize = 2 << 20;
/// How long a process may outlive the last of the program's threads.
const EXIT_WATCH_PERIOD: Duration = Duration::from_millis(20);

// SAFETY: every field is an atomic.
pub(crate) static OWN_THREADS: PerProcess<OwnThreads> = unsafe { PerProcess::zeroed() };

/// It is called before each `pthread_create` of ours, and with `true` after it.
static ON_CREATION: OnceLock<fn(bool)> = OnceLock::new();

pub(crate) struct OwnThreads {
    /// Each thread increments both counts itself, so `started - ended` never exceeds the number
    /// of our threads that exist.
    started: AtomicU64,
    ended: AtomicU64,
    has_threads: AtomicBool,
    has_main_ended: AtomicBool,
    is_exit_watched: AtomicBool,
    /// The signals that the main thread had blocked at its end.
    main_signal_mask: AtomicU64,
}

/// A thread that [`spawn`] has started.
pub struct Spawned(&'static OnceLock<Thread>);

impl Spawned {
    /// Returns the handle that unparks the thread. It waits until the thread is running.
    pub fn thread(&self) -> &Thread {
        self.0.wait()
    }
}

/// Starts a thread of ours with this name.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Spawned> {
    let handle = os::leak_visibly(OnceLock::new());
    start_thread(name, move || {
        guarded(|| {
            handle.get_or_init(std::thread::current);
            body();
        });
    })?;
    OWN_THREADS.has_threads.store(true, SeqCst);
    watch_exit_if_due();
    Ok(Spawned(handle))
}

/// Sets the function that is called around the creation of each thread, while signals are blocked.
pub(crate) fn on_creation(announce: fn(is_done: bool)) {
    ON_CREATION.get_or_init(|| announce);
}

/// Called on the main thread when it ends while the process goes on.
pub(crate) fn note_end_of_main() {
    OWN_THREADS.main_signal_mask.store(signals::mask(), SeqCst);
    OWN_THREADS.has_main_ended.store(true, SeqCst);
    watch_exit_if_due();
}

fn watch_exit_if_due() {
    let is_due = OWN_THREADS.has_threads.load(SeqCst) && OWN_THREADS.has_main_ended.load(SeqCst);
    if is_due
        && !OWN_THREADS.is_exit_watched.swap(true, SeqCst)
        && let Err(error) = start_thread("rocscope-exit", exit_after_the_program)
    {
        os::print_line(format_args!(
            "rocscope: cannot start a thread ({error}), so process {} will not end with its last \
             thread; have the program call exit",
            std::process::id()
        ));
    }
}

/// This thread shares the program's descriptors, so that its streams can still be flushed.
fn exit_after_the_program() {
    while guarded(is_program_over) != Some(true) {
        std::thread::sleep(EXIT_WATCH_PERIOD);
    }
    // From here on the thread stands in for the program's last, and runs its exit handlers.
    set_own_thread(false);
    signals::set_mask(OWN_THREADS.main_signal_mask.load(SeqCst));
    // SAFETY: no thread of the program's is left that could be calling `exit` too.
    unsafe { libc::exit(0) }
}

/// Whether only our threads are left. It opens no file, because that would take a descriptor's number
/// from the program.
fn is_program_over() -> bool {
    /// `/proc/self/task` has one link for each thread, and two of its own. The main thread stays
    /// listed, as a zombie, until the process ends.
    const OTHER_LINKS: u64 = 2 + 1;
    let is_main_dead = std::fs::read_link("/proc/self/exe").is_err();
    let started = OWN_THREADS.started.load(SeqCst);
    let links = std::fs::metadata("/proc/self/task").map_or(0, |folder| folder.nlink());
    let ours = started.saturating_sub(OWN_THREADS.ended.load(SeqCst));
    is_main_dead && links == ours + OTHER_LINKS
}

struct Start {
    name: CString,
    body: Box<dyn FnOnce() + Send>,
}

extern "C" fn run_thread(start: *mut c_void) -> *mut c_void {
    set_own_thread(true);
    // SAFETY: `start_thread` made the pointer from a box, and gave it to this thread alone.
    let start = unsafe { Box::from_raw(start.cast::<Start>()) };
    // SAFETY: the name is NUL-terminated, and the kernel copies its first 15 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, start.name.as_ptr()) };
    OWN_THREADS.started.fetch_add(1, SeqCst);
    (start.body)();
    OWN_THREADS.ended.fetch_add(1, SeqCst);
    std::ptr::null_mut()
}

fn start_thread(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let start = Box::into_raw(Box::new(Start { name: CString::new(name)?, body: Box::new(body) }));
    let mut attributes = MaybeUninit::uninit();
    let attributes = attributes.as_mut_ptr();
    let mut stack_bytes = 0;
    // A new thread inherits its creator's signal mask.
    let mask = signals::block(u64::MAX);
    let announce = |is_done| ON_CREATION.get().map(|announce| announce(is_done));
    announce(false);
    // SAFETY: the attributes are initialised first and destroyed last, and the other pointers are live.
    let status = unsafe {
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setdetachstate(attributes, libc::PTHREAD_CREATE_DETACHED);
        // The default has room for the program's thread-local storage, however large that is.
        libc::pthread_attr_getstacksize(attributes, &mut stack_bytes);
        libc::pthread_attr_setstacksize(attributes, stack_bytes.max(MIN_STACK_BYTES));
        let status = libc::pthread_create(&mut 0, attributes, run_thread, start.cast());
        libc::pthread_attr_destroy(attributes);
        status
    };
    announce(true);
    signals::set_mask(mask);
    if status != 0 {
        // SAFETY: no thread was started, so the box is still ours.
        drop(unsafe { Box::from_raw(start) });
        return Err(io::Error::from_raw_os_error(status));
    }
    Ok(())
}
