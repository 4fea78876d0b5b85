//! The guard that every entry into the tracer goes through.
//!
//! Our code runs on the program's threads, in whatever state the program has left them. The guard
//! keeps the two apart:
//!
//! | The program may | So the guard |
//! |---|---|
//! | read `errno` after any call | restores it |
//! | be written in C, and not survive a panic | catches the panic, and counts it |
//! | call in from a signal handler, or from its own `malloc`, while we hold a lock | marks the thread as inside, and refuses the inner event |
//! | cancel the thread | defers the [cancellation](cancellation) until the thread has left |
//! | run on a stack of 16 KiB | moves deep work to [a stack of ours](stack) |
//! | run under a sanitizer | has [the sanitizer](sanitizers) ignore the thread |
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
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, compiler_fence};

use self::cancellation::Shield;
pub use self::cancellation::{CancelFunction, cancel, expect_all_cancellations};
pub use self::own_threads::{Spawned, spawn};
pub(crate) use self::signal_frame::{
    find_c_library, has_interrupted_c_library, is_in_signal_handler, is_surely_outside_handlers,
};
pub(crate) use self::stack::on_own_stack;
use crate::os::errno::Errno;
use crate::os::tls::ThreadWord;

/// The thread is running the program's code or the runtime's.
const OUTSIDE: u8 = 0;
/// The thread is running our code, and may hold our locks.
const INSIDE: u8 = 1;
/// The thread is changing its lane.
const WRITING: u8 = 2;
/// The thread is running a plugin's code, and holds none of our locks.
const IN_PLUGIN: u8 = 4;

static ON_PANIC: OnceLock<fn()> = OnceLock::new();

/// The part of a thread's state that its signal handlers and other threads read.
#[repr(C)]
struct SharedState {
    /// [`OUTSIDE`], or some of the bits that follow it. Only the thread itself writes this.
    activity: AtomicU8,
    /// The thread's place in the protocol of [`cancellation`].
    cancel_mode: AtomicU8,
}

/// What the guard keeps for each thread. It needs no tracer, and so works before there is one.
#[repr(C)]
struct State {
    shared: SharedState,
    has_deep_stack: Cell<bool>,
    /// We started the thread, so no call on it is the program's.
    is_own_thread: Cell<bool>,
    /// The thread is between our fork handlers.
    is_forking: Cell<bool>,
}

// SAFETY: every field may be zero. The type is private to this module, and only `cancel` reads
// another thread's `shared`, under the condition that the thread still exists.
unsafe impl ThreadWord for State {}

crate::thread_word! { fn state() -> &State = "rocscope_guard" }

#[inline(always)]
fn activity() -> u8 {
    state().shared.activity.load(Relaxed)
}

/// The fences keep the compiler from moving our work past the store. A signal handler on this
/// thread would otherwise see that work half done.
#[inline(always)]
fn set_activity(activity: u8) {
    compiler_fence(SeqCst);
    state().shared.activity.store(activity, Relaxed);
    compiler_fence(SeqCst);
}

/// Runs our code on any thread. Returns `None` if the code panics. Guards may nest.
#[inline(always)]
pub fn guarded<R>(body: impl FnOnce() -> R) -> Option<R> {
    let _errno = Errno::of_this_thread().save();
    let before = activity();
    without_cancellation(before, before | INSIDE, || stop_panics(body))
}

/// Like [`guarded`], for the outermost guard around work that may be skipped. If the thread has
/// [re-entered](is_reentered) the tracer, it returns `None` without running the code.
#[inline(always)]
pub fn guarded_entry<R>(body: impl FnOnce() -> R) -> Option<R> {
    if is_reentered() { None } else { guarded(body) }
}

/// Like [`guarded`], for rare work that needs a deep stack. It takes some tens of microseconds. The
/// thread's signals are blocked meanwhile, so the code should not wait for long.
#[cold]
pub fn guarded_cold<R>(body: impl FnOnce() -> R) -> Option<R> {
    guarded(|| on_own_stack(body))
}

/// Whether the thread is inside the tracer. At an entry point, this means that a signal handler has
/// interrupted us, or that we have called a function which the program wraps.
#[inline(always)]
pub fn is_reentered() -> bool {
    activity() & (INSIDE | WRITING) != 0
}

/// Whether the thread is in the middle of a change to its lane.
#[inline(always)]
pub(crate) fn is_writing() -> bool {
    activity() & WRITING != 0
}

/// The guard of the fast path, which costs one load and two stores. Unless the thread comes straight
/// from the program, it returns `None` without running the code.
///
/// The code may only load and store. It has to put anything that can panic in [`stop_panics`], and
/// anything that calls the C library in [`guarded`].
#[inline(always)]
pub(crate) fn fast_entry<R>(body: impl FnOnce() -> Option<R>) -> Option<R> {
    if activity() != OUTSIDE {
        std::hint::cold_path();
        return None;
    }
    while_writing(OUTSIDE, body)
}

/// The guard for the end of a call that began in [`fast_entry`]. The thread is known to be outside.
#[inline(always)]
pub(crate) fn fast_exit<R>(body: impl FnOnce() -> R) -> R {
    while_writing(OUTSIDE, body)
}

/// Runs code that changes the thread's lane, unless it would interrupt another such change. The
/// caller is in [`guarded`].
#[inline(always)]
pub(crate) fn writing<R>(body: impl FnOnce() -> R) -> Option<R> {
    if is_writing() { None } else { while_writing(activity(), || stop_panics(body)) }
}

#[inline(always)]
fn while_writing<R>(before: u8, body: impl FnOnce() -> R) -> R {
    set_activity(before | WRITING);
    let result = body();
    set_activity(before);
    result
}

/// Runs a plugin's code, which catches its own panics and may call the runtimes.
#[inline(always)]
pub(crate) fn in_plugin<R>(body: impl FnOnce() -> R) -> R {
    let before = activity();
    without_cancellation(before, before & WRITING | IN_PLUGIN, body)
}

/// Marks the calling thread as one of ours, which has a deep stack, or removes that mark.
fn set_own_thread(is_own: bool) {
    state().is_own_thread.set(is_own);
    state().has_deep_stack.set(is_own);
}

pub(crate) fn is_own_thread() -> bool {
    state().is_own_thread.get()
}

pub(crate) fn set_forking(is_forking: bool) {
    state().is_forking.set(is_forking);
}

/// Runs `body`, which must not unwind, with the activity `during`. No cancellation acts inside it.
#[inline(always)]
fn without_cancellation<R>(before: u8, during: u8, body: impl FnOnce() -> R) -> R {
    set_activity(during);
    let shield = if cancellation::is_unshielded() { None } else { Shield::raise_if_needed() };
    let result = body();
    set_activity(before);
    if shield.is_some() || !cancellation::is_unshielded() {
        cancellation::leave(shield, is_protected(before));
    }
    result
}

/// Whether a thread with this activity is inside [`without_cancellation`].
#[inline(always)]
fn is_protected(activity: u8) -> bool {
    activity & (INSIDE | IN_PLUGIN) != 0
}

/// Sets the function that is called after each panic that a guard catches.
pub(crate) fn on_panic(count: fn()) {
    ON_PANIC.get_or_init(|| count);
}

/// Returns `None` if the code panics.
#[inline(always)]
pub(crate) fn stop_panics<R>(body: impl FnOnce() -> R) -> Option<R> {
    #[cold]
    fn report(_panic: Box<dyn std::any::Any + Send>) {
        if let Some(count) = ON_PANIC.get() {
            count();
        }
    }

    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => Some(result),
        Err(panic) => {
            report(panic);
            None
        }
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
        assert_eq!(fast_entry(|| stop_panics(fail)), None);
        assert_eq!(fast_entry(|| Some(activity())), Some(WRITING));
    }

    #[test]
    fn an_entry_is_refused_inside_the_tracer_and_admitted_inside_a_plugin() {
        let try_entries = || (guarded_entry(|| ()).is_some(), fast_entry(|| Some(())).is_some());
        assert_eq!(try_entries(), (true, true));
        assert_eq!(guarded(try_entries), Some((false, false)));
        assert_eq!(writing(try_entries), Some((false, false)));
        assert_eq!(guarded(|| in_plugin(try_entries)), Some((true, false)));
        assert_eq!(writing(|| guarded(|| writing(|| ()))), Some(Some(None)));
    }
}
