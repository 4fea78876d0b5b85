//! The guard that stands on every way into the tracer.
//!
//! Our code runs on the program's threads, in whatever state the program has left them. The guard
//! keeps the two apart:
//!
//! | The program may | So the guard |
//! |---|---|
//! | read `errno` after any call | puts it back |
//! | be written in C, and not survive a panic | stops the panic, and counts it |
//! | call in from a signal handler, or from its own `malloc`, while we hold a lock | marks the thread as inside, and refuses the inner event |
//! | cancel the thread | holds the [cancellation](cancellation) back until the thread has left |
//! | run on a stack of 16 KiB | moves deep work to [a stack of ours](stack) |
//! | run under a sanitizer | has [the sanitizer](sanitizers) look away |
//!
//! The runtime's own function is always called outside the guard, so that an exception or a
//! cancellation unwinds through a wrapper as it would through the runtime's own stub.

mod cancellation;
pub(crate) mod own_threads;
mod sanitizers;
mod signal_frame;
mod stack;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, compiler_fence};

use rocscope_plugin::Reason;

use self::cancellation::Care;
pub use self::cancellation::{CancelFunction, cancel, expect_all_cancellations};
pub use self::own_threads::{Spawned, spawn};
pub(crate) use self::signal_frame::{
    find_c_library, has_interrupted_c_library, is_in_signal_handler, is_surely_outside_handlers,
};
pub(crate) use self::stack::on_own_stack;
use crate::{Tracer, os};

/// The thread runs the program's code or the runtime's.
const OUTSIDE: u8 = 0;
/// It runs our code, and may hold our locks.
const INSIDE: u8 = 1;
/// It is changing its lane.
const WRITING: u8 = 2;
/// It runs a plugin's code, and holds none of our locks.
const IN_PLUGIN: u8 = 4;

/// The part of a thread's state that its signal handlers and other threads look at.
#[repr(C)]
struct Presence {
    /// [`OUTSIDE`], or some of the bits above. Only the thread writes it.
    activity: AtomicU8,
    /// Where the thread stands in the protocol of [`cancellation`].
    care: AtomicU8,
}

/// What the guard keeps for each thread. It needs no tracer, and so works before there is one.
#[repr(C)]
pub(crate) struct State {
    presence: Presence,
    has_deep_stack: Cell<bool>,
    /// We started the thread, so no call on it is the program's.
    is_own_thread: Cell<bool>,
    /// It is making the tracer, or waiting for another thread to.
    pub(crate) is_starting: Cell<bool>,
    /// It is between our fork handlers.
    pub(crate) is_forking: Cell<bool>,
    /// Our destructor for the thread has run.
    pub(crate) is_exiting: Cell<bool>,
}

crate::thread_word! { pub(crate) fn state() -> &State = "rocscope_guard" }

#[inline(always)]
fn activity() -> u8 {
    state().presence.activity.load(Relaxed)
}

/// The fences keep the compiler from moving our work past the store, where a signal handler on
/// this thread would see it half done.
#[inline(always)]
fn set_activity(activity: u8) {
    compiler_fence(SeqCst);
    state().presence.activity.store(activity, Relaxed);
    compiler_fence(SeqCst);
}

/// Runs code of ours on any thread. It gives `None` if the code panics. Guards may nest.
#[inline(always)]
pub fn guarded<R>(body: impl FnOnce() -> R) -> Option<R> {
    let _errno = os::SavedErrno::new();
    let before = activity();
    uncancelled(before, before | INSIDE, || stop_panics(body))
}

/// As [`guarded`], for the outermost guard of work that can be left undone. It gives `None` without
/// running the code if the thread [has come back in](is_reentered).
#[inline(always)]
pub fn guarded_entry<R>(body: impl FnOnce() -> R) -> Option<R> {
    if is_reentered() { None } else { guarded(body) }
}

/// As [`guarded`], for rare work that needs a deep stack. It takes some tens of microseconds. The
/// thread's signals are held back meanwhile, so the code should not wait for long.
#[cold]
pub fn guarded_cold<R>(body: impl FnOnce() -> R) -> Option<R> {
    guarded(|| on_own_stack(body))
}

/// Whether the thread is inside the tracer. At a way in, that means that a signal handler or a
/// function that the program wraps has interrupted us.
#[inline(always)]
pub fn is_reentered() -> bool {
    activity() & (INSIDE | WRITING) != 0
}

/// Whether the thread is in the middle of a change to its lane.
#[inline(always)]
pub(crate) fn is_writing() -> bool {
    activity() & WRITING != 0
}

/// The guard of the quick paths. It costs a load and two stores, and gives `None` without running
/// the code unless the thread comes straight from the program.
///
/// The code only loads and stores. Whatever in it could panic goes in [`stop_panics`], and whatever
/// calls the C library goes in [`guarded`].
#[inline(always)]
pub(crate) fn quickly<R>(body: impl FnOnce() -> Option<R>) -> Option<R> {
    if activity() != OUTSIDE {
        std::hint::cold_path();
        return None;
    }
    write_from(OUTSIDE, body)
}

/// The same for the end of a call that [`quickly`] began. The thread is outside again by then.
#[inline(always)]
pub(crate) fn end_quickly<R>(body: impl FnOnce() -> R) -> R {
    write_from(OUTSIDE, body)
}

/// Runs code that changes the thread's lane, unless it would interrupt other such code. The caller
/// is in [`guarded`].
#[inline(always)]
pub(crate) fn writing<R>(body: impl FnOnce() -> R) -> Option<R> {
    if is_writing() { None } else { write_from(activity(), || stop_panics(body)) }
}

#[inline(always)]
fn write_from<R>(before: u8, body: impl FnOnce() -> R) -> R {
    set_activity(before | WRITING);
    let result = body();
    set_activity(before);
    result
}

/// Runs a plugin's code, which stops its own panics and may call the runtimes.
#[inline(always)]
pub(crate) fn in_plugin<R>(body: impl FnOnce() -> R) -> R {
    let before = activity();
    uncancelled(before, before & WRITING | IN_PLUGIN, body)
}

/// Says whether the calling thread is one of ours, with a deep stack.
pub(crate) fn set_own_thread(is_own: bool) {
    state().is_own_thread.set(is_own);
    state().has_deep_stack.set(is_own);
}

pub(crate) fn is_own_thread() -> bool {
    state().is_own_thread.get()
}

/// Runs code that does not unwind, in this activity, and sees that no cancellation acts in it.
#[inline(always)]
fn uncancelled<R>(before: u8, during: u8, body: impl FnOnce() -> R) -> R {
    set_activity(during);
    let care = if cancellation::is_carefree() { None } else { Care::if_needed() };
    let result = body();
    set_activity(before);
    if care.is_some() || !cancellation::is_carefree() {
        cancellation::leave(care, is_protected(before));
    }
    result
}

/// Whether a thread in this activity is inside [`uncancelled`].
#[inline(always)]
fn is_protected(activity: u8) -> bool {
    activity & (INSIDE | IN_PLUGIN) != 0
}

/// Gives `None` if the code panics, and counts that in the ledger.
#[inline(always)]
pub(crate) fn stop_panics<R>(body: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(body)).map_err(count_panic).ok()
}

#[cold]
fn count_panic(_panic: Box<dyn std::any::Any + Send>) {
    if let Some(tracer) = Tracer::started() {
        tracer.note(rocscope_plugin::Domain::System, Reason::INTERNAL_ERROR, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_any_guard_stops_there_and_leaves_the_thread_outside() {
        let fail = || -> Option<()> { panic!("on purpose") };
        assert_eq!(guarded(fail), None);
        assert_eq!(guarded_entry(fail), None);
        assert_eq!(guarded_cold(fail), None);
        assert_eq!(writing(fail), None);
        assert_eq!(quickly(|| stop_panics(fail)), None);
        assert_eq!(quickly(|| Some(activity())), Some(WRITING));
    }

    #[test]
    fn an_entry_is_refused_inside_the_tracer_and_admitted_inside_a_plugin() {
        let try_entries = || (guarded_entry(|| ()).is_some(), quickly(|| Some(())).is_some());
        assert_eq!(try_entries(), (true, true));
        assert_eq!(guarded(try_entries), Some((false, false)));
        assert_eq!(writing(try_entries), Some((false, false)));
        assert_eq!(guarded(|| in_plugin(try_entries)), Some((true, false)));
        assert_eq!(writing(|| guarded(|| writing(|| ()))), Some(Some(None)));
    }
}
