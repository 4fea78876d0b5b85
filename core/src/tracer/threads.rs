//! The registry of a process's threads.
//!
//! When a thread ends, its state and its lanes go to the next new thread. So memory follows the number
//! of threads that run at once, not the number that have ever run.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};

use super::Tracer;
use super::thread::{Shared, Thread};
use crate::guard::{self, guarded, own_threads};
use crate::os::{self, lock};

/// The C library runs the destructors of a thread's keys in up to four rounds. Ours acts in this round,
/// so that the program's own destructors can still end the ranges that the thread has open.
const EXIT_ROUND: usize = 2;

// This is true once our destructor has run for the calling thread.
crate::thread_word! { fn is_exiting() -> &Cell<bool> = "rocscope_is_exiting" }

#[derive(Default)]
pub(crate) struct Threads(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    all: Vec<&'static Shared>,
    vacant: Vec<Released>,
    /// A thread may have an event after our destructor has run, for example in a `free` that the
    /// program wraps. The state that it then takes is listed here, and is vacant once the thread is gone.
    lingering: Vec<Released>,
}

struct Released(&'static Thread);

// SAFETY: the registry hands a state to one new thread, and only after its last thread is done with it.
unsafe impl Send for Released {}

impl Threads {
    pub(crate) fn all(&self) -> Vec<&'static Shared> {
        lock(&self.0).all.clone()
    }

    /// Pauses or resumes each thread, as `is_paused` says for its id.
    pub(super) fn set_paused(&self, is_paused: impl Fn(u32) -> bool) {
        for thread in &lock(&self.0).all {
            thread.set_paused(is_paused(thread.id()));
        }
    }

    /// Gives the calling thread a state.
    #[cold]
    pub(super) fn attach(&self, tracer: &'static Tracer) -> &'static Thread {
        // A new state is built on the stack, and is larger than a small stack can spare.
        let thread = self.take_vacant().unwrap_or_else(|| guard::on_own_stack(|| self.add(tracer)));
        thread.adopt(os::thread_id());
        if is_exiting().get() {
            lock(&self.0).lingering.push(Released(thread));
        } else {
            watch_exit();
        }
        let pause = lock(&tracer.pause);
        thread.shared().set_paused(pause.is_thread_paused(thread.id()));
        drop(pause);
        Thread::set_current(Some(thread));
        thread
    }

    #[inline(never)]
    fn add(&self, tracer: &'static Tracer) -> &'static Thread {
        let thread: &Thread = Box::leak(Box::new(Thread::new(tracer)));
        lock(&self.0).all.push(thread.shared());
        thread
    }

    fn take_vacant(&self) -> Option<&'static Thread> {
        let mut registry = lock(&self.0);
        if let Some(Released(thread)) = registry.vacant.pop() {
            return Some(thread);
        }
        let is_gone = |Released(thread): &Released| !os::has_thread(thread.shared().id());
        let index = registry.lingering.iter().position(is_gone)?;
        let Released(thread) = registry.lingering.swap_remove(index);
        drop(registry);
        thread.clear();
        Some(thread)
    }

    fn release(&self, thread: &'static Thread) {
        let tracer = thread.tracer();
        let has_pause_state = lock(&tracer.pause).knows_thread(thread.id());
        if has_pause_state {
            tracer.change_pause(|pause| pause.forget_thread(thread.id()));
        }
        thread.clear();
        Thread::set_current(None);
        lock(&self.0).vacant.push(Released(thread));
    }
}

/// Arranges for [`on_thread_exit`] to run when the calling thread ends.
pub(super) fn watch_exit() {
    await_round(1);
}

fn await_round(round: usize) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is live, and the library that holds the destructor is never unloaded.
        let status = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) };
        (status == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        // SAFETY: the key exists, and its value is never used as an address.
        unsafe { libc::pthread_setspecific(key, std::ptr::without_provenance(round)) };
    }
}

extern "C" fn on_thread_exit(round: *mut c_void) {
    guarded(|| {
        if round.addr() < EXIT_ROUND {
            return await_round(round.addr() + 1);
        }
        is_exiting().set(true);
        if let Some(thread) = Thread::existing() {
            thread.tracer().threads.release(thread);
        }
        if os::thread_id() == std::process::id() {
            own_threads::note_end_of_main();
        }
    });
}
