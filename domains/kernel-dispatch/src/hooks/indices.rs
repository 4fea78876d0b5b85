//! Every way to reserve slots in a queue, and to ring its doorbell.

use std::cell::Cell;

use rocscope_core::read_back::{self, Reader};
use rocscope_core::{LaunchThread, PendingOrigin, guarded};
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{Runtime, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{Operation, Reason};

use crate::queue::Queue;
use crate::queues::Queues;
use crate::{ARGUMENTS, COMPLETE, COPY, ENQUEUE, intercept};

/// What a reserved slot may turn out to be.
const OPERATIONS: [Operation; 4] = [COMPLETE, ENQUEUE, COPY, ARGUMENTS];

thread_local! {
    /// The queue that this thread has rung inside a [`read_back::Window`], and has not moved on from.
    static READING_BACK: Cell<Option<(&'static Queue, Reader)>> = const { Cell::new(None) };
}

#[inline(always)]
fn traced(handle: *const hsa_queue_t) -> Option<&'static Queue> {
    Queues::of(runtime()?).find(handle)
}

/// Publishes the packet that was held back for the calling thread to read.
pub(super) fn release_held_packets() {
    if let Some((queue, reader)) = READING_BACK.take()
        && runtime().is_some()
        && let Some(thread) = LaunchThread::current()
    {
        let mut launching = queue.lock(thread);
        if let Some(submission) = &mut launching.submission {
            submission.end_read_back(thread, reader);
        }
        queue.unlock_and_announce(launching);
    }
}

/// Moves the program's write index to what `to` makes of it, and returns what it was. `real` does the
/// same to the runtime's index, which is the one to move unless we hold it.
#[inline(always)]
fn move_write_index(
    handle: *const hsa_queue_t,
    to: impl Fn(u64) -> u64 + Copy,
    real: impl Fn() -> u64 + Copy,
) -> u64 {
    read_back::release();
    let Some(queue) = traced(handle) else { return real() };
    let moved = guarded(
        #[inline(always)]
        || {
            let thread = LaunchThread::current()?;
            let origin = thread.begin_origin(&OPERATIONS);
            let mut launching = if origin.as_ref().is_some_and(PendingOrigin::needs_own_thread) {
                queue.lock_in_turn(thread)
            } else {
                queue.lock(thread)
            };
            // The watchdog has to know of slots that are reserved and never rung for.
            queue.activate(&mut launching);
            let submission = launching.submission.as_mut()?;
            if let Some(before) = submission.write_index() {
                return submission.move_to(thread, to(before), origin).then_some(before);
            }
            std::hint::cold_path();
            // The index moves under the lock, so that origins are saved in the order of their indices.
            let before = submission.is_intercepted().then(real)?;
            submission.note_intercepted_slots(thread, before..to(before), origin);
            Some(before)
        },
    );
    moved.flatten().unwrap_or_else(real)
}

/// Stores to a signal. `real` does that, unless the signal is the doorbell of a queue whose index we hold.
///
/// # Safety
/// The signal is null or exists.
#[inline(always)]
unsafe fn store(signal: hsa_signal_t, value: hsa_signal_value_t, real: impl Fn()) {
    let Some(runtime) = runtime().filter(|_| signal.handle != 0) else { return real() };
    // SAFETY: the signal is not null, so this function requires it to exist.
    let raw = unsafe { RawSignal::new(signal) };
    if let Some(queue) = Queues::of(runtime).find_by_doorbell(raw) {
        if !ring(queue, value.cast_unsigned()) {
            intercept::ring(queue, &real);
        }
        return;
    }
    if !raw.is_ordinary() {
        note_unknown_queue(runtime, signal);
    }
    real();
}

/// Returns false if we do not hold the queue's write index, so that its real doorbell is still to be rung.
#[inline(never)]
fn ring(queue: &'static Queue, value: u64) -> bool {
    let is_rung = guarded(
        #[inline(always)]
        || {
            let thread = LaunchThread::current()?;
            let reader = read_back::reader();
            if reader.is_some() {
                release_held_packets();
            }
            let mut launching = queue.lock(thread);
            let is_held = launching.submission.as_mut()?.ring(thread, value);
            queue.unlock_and_announce(launching);
            if let Some(reader) = reader {
                READING_BACK.set(Some((queue, reader)));
            }
            Some(is_held)
        },
    );
    is_rung == Some(Some(true))
}

#[cold]
fn note_unknown_queue(runtime: &Runtime, doorbell: hsa_signal_t) {
    guarded(|| Queues::of(runtime).note_untraced(runtime, doorbell, Reason::UNKNOWN_QUEUE));
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_queue_load_write_index_relaxed_fn, hsa_queue_load_write_index_scacquire_fn]
        (next; handle: *const hsa_queue_t) -> u64
    {
        // HIP loads the index and then waits for room in the ring, which a held packet could deny it.
        read_back::release();
        let ours = traced(handle).and_then(|queue| {
            guarded(|| queue.lock(LaunchThread::current()?).submission.as_mut()?.write_index())?
        });
        // SAFETY: the argument is the program's own.
        ours.unwrap_or_else(|| unsafe { next(handle) })
    }

    core[hsa_queue_store_write_index_relaxed_fn, hsa_queue_store_write_index_screlease_fn]
        (next; handle: *const hsa_queue_t, value: u64) -> ()
    {
        let load = runtime().and_then(|runtime| runtime.core.hsa_queue_load_write_index_relaxed_fn);
        // SAFETY: the arguments are the program's own.
        move_write_index(handle, |_| value, || unsafe {
            let before = load.map_or(value, |load| load(handle));
            next(handle, value);
            before
        });
    }

    core[hsa_queue_add_write_index_relaxed_fn, hsa_queue_add_write_index_scacquire_fn,
        hsa_queue_add_write_index_screlease_fn, hsa_queue_add_write_index_scacq_screl_fn]
        (next; handle: *const hsa_queue_t, value: u64) -> u64
    {
        // SAFETY: the arguments are the program's own.
        move_write_index(handle, |index| index.wrapping_add(value), || unsafe { next(handle, value) })
    }

    core[hsa_queue_cas_write_index_relaxed_fn, hsa_queue_cas_write_index_scacquire_fn,
        hsa_queue_cas_write_index_screlease_fn, hsa_queue_cas_write_index_scacq_screl_fn]
        (next; handle: *const hsa_queue_t, expected: u64, value: u64) -> u64
    {
        let to = |index| if index == expected { value } else { index };
        // SAFETY: the arguments are the program's own.
        move_write_index(handle, to, || unsafe { next(handle, expected, value) })
    }

    core[hsa_signal_store_relaxed_fn, hsa_signal_store_screlease_fn,
        hsa_signal_silent_store_relaxed_fn, hsa_signal_silent_store_screlease_fn]
        (next; signal: hsa_signal_t, value: hsa_signal_value_t) -> ()
    {
        // SAFETY: the arguments are the program's own.
        unsafe { store(signal, value, || next(signal, value)) }
    }
}
