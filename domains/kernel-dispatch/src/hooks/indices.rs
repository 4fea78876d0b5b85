//! Every way to take slots in a queue, and to ring its doorbell.

use std::cell::Cell;

use rocscope_core::read_back::{self, Reader};
use rocscope_core::settings::Switches;
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{Runtime, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::Reason;

use crate::queue::Queue;
use crate::queues::Queues;
use crate::submit::Method;
use crate::{COMPLETE, COPY, ENQUEUE, intercept};

thread_local! {
    /// The queue that this thread has rung inside a [`read_back::Window`], and has not moved on from.
    static READING_BACK: Cell<Option<(&'static Queue, Reader)>> = const { Cell::new(None) };
}

#[inline]
fn traced(handle: *const hsa_queue_t) -> Option<(&'static Runtime, &'static Queue)> {
    let runtime = runtime()?;
    Some((runtime, Queues::of(runtime).find(handle)?))
}

/// Publishes the packet that was held back for the calling thread to read.
pub(super) fn release_held_packets() {
    if let Some((queue, reader)) = READING_BACK.take()
        && runtime().is_some()
        && let Some(mut launching) = queue.lock_if_held()
    {
        launching.iter_mut().for_each(|submission| submission.end_read_back(reader));
        queue.after_publishing(launching);
    }
}

/// Moves the program's write index to what `to` makes of it, and returns what it was. `real` does
/// the same to the runtime's, which is the one to move unless we keep it.
#[inline]
fn move_write_index(
    handle: *const hsa_queue_t,
    to: impl Fn(u64) -> u64,
    real: impl Fn() -> u64,
) -> u64 {
    read_back::release();
    let Some((runtime, queue)) = traced(handle) else { return real() };
    let moved = guarded(|| {
        let mut origin = Origin::capture_launch(&[COMPLETE, ENQUEUE, COPY]);
        if runtime.tracer.settings().switches.contains(Switches::RENAME_KERNELS) {
            origin = origin.map(Origin::named_after_range);
        }
        let mut launching = queue.lock();
        let submission = launching.as_mut()?;
        match submission.method() {
            Method::HeldIndex => {
                let before = submission.write_index()?;
                // The watchdog has to know of slots that are taken and never rung for.
                queue.activate(submission);
                submission.move_to(to(before), origin).then_some(before)
            }
            Method::Intercepted => {
                // Under the lock, so that origins are saved in the order of their indices.
                let before = real();
                submission.note_taken(before..to(before), origin);
                Some(before)
            }
            Method::Untraced => None,
        }
    });
    moved.flatten().unwrap_or_else(real)
}

/// Stores to a signal, by `real` unless it is the doorbell of a queue whose write index we keep.
///
/// # Safety
/// The signal is null or exists.
#[inline]
unsafe fn store(signal: hsa_signal_t, value: hsa_signal_value_t, real: impl Fn()) {
    let Some(runtime) = runtime().filter(|_| signal.handle != 0) else { return real() };
    let queues = Queues::of(runtime);
    let Some(queue) = queues.find_by_doorbell(signal) else {
        // SAFETY: the caller vouches for the signal.
        if !unsafe { RawSignal::new(signal) }.is_ordinary() {
            guarded(|| queues.note_untraced(runtime, signal, Reason::UNKNOWN_QUEUE));
        }
        return real();
    };
    let is_rung = guarded(|| {
        let reader = read_back::reader();
        if reader.is_some() {
            release_held_packets();
        }
        let mut launching = queue.lock_if_held()?;
        let is_held = launching.as_mut()?.ring(value.cast_unsigned());
        queue.after_publishing(launching);
        if let Some(reader) = reader {
            READING_BACK.set(Some((queue, reader)));
        }
        is_held.then_some(())
    });
    if is_rung.flatten().is_none() {
        intercept::ring(queue, real);
    }
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_queue_load_write_index_relaxed_fn, hsa_queue_load_write_index_scacquire_fn]
        (next; handle: *const hsa_queue_t) -> u64
    {
        // HIP loads the index and then waits for room in the ring, which a held packet could deny it.
        read_back::release();
        let ours = traced(handle).and_then(|(_, queue)| {
            guarded(|| queue.lock_if_held()?.as_mut()?.write_index())?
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
