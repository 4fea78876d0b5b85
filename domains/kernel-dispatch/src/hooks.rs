//! The HSA functions that we stand in for: every way to make, fill, ring and wait for a queue.
//!
//! Each tries our way first, and calls through if the queue is not one whose write index we keep.

use std::ffi::{c_int, c_void};
use std::time::Instant;

use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{check, runtime};
use rocscope_hsa_sys::*;

use crate::{COMPLETE, ENQUEUE, EXIT_PATIENCE, harvest, harvester, queues};

type ErrorCallback =
    Option<unsafe extern "C-unwind" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

/// Moves the program's write index to what `to` makes of it. Returns what it was.
#[inline]
fn move_write_index(queue: *const hsa_queue_t, to: impl FnOnce(u64) -> u64) -> Option<u64> {
    let queue = runtime().and(queues::find(queue))?;
    let moved = guarded(|| {
        let origin = Origin::capture(&[ENQUEUE, COMPLETE]);
        let mut held = queue.held()?;
        let submission = held.as_mut()?;
        let before = submission.write_index()?;
        let before = submission.move_to(to(before), origin).then_some(before);
        drop(held);
        harvester::wake();
        before
    });
    moved.flatten()
}

/// Returns whether the signal was the doorbell of a queue whose write index we keep.
///
/// # Safety
/// The signal is null or exists.
#[inline]
unsafe fn ring(signal: hsa_signal_t) -> bool {
    // SAFETY: the caller vouches for the signal.
    let is_doorbell = signal.handle != 0 && !unsafe { RawSignal::new(signal) }.is_ordinary();
    let Some(queue) =
        is_doorbell.then(|| runtime().and(queues::find_by_doorbell(signal))).flatten()
    else {
        return false;
    };
    let rung = guarded(|| {
        let mut held = queue.held()?;
        let submission = held.as_mut()?;
        let before = submission.in_flight.len();
        let is_held = submission.ring();
        queue.after_publishing(held, before);
        Some(is_held)
    });
    rung.flatten() == Some(true)
}

/// Once a wait has returned, the work that it waited for is in the trace, however the process ends.
fn collect_after_wait() {
    if let Some(runtime) = runtime() {
        guarded(|| harvest::all_finished(runtime, Instant::now() + EXIT_PATIENCE));
    }
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_queue_create_fn] (
        next; agent: hsa_agent_t, size: u32, kind: hsa_queue_type32_t, callback: ErrorCallback,
        data: *mut c_void, private_bytes: u32, group_bytes: u32, queue: *mut *mut hsa_queue_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and on success the runtime has made the queue.
        unsafe {
            let status = next(agent, size, kind, callback, data, private_bytes, group_bytes, queue);
            if let Some(runtime) = check(status).and(runtime()) {
                guarded(|| queues::open(runtime, *queue, agent));
            }
            status
        }
    }

    core[hsa_queue_destroy_fn] (next; queue: *mut hsa_queue_t) -> hsa_status_t {
        let mut status = None;
        // SAFETY: the argument is the program's own.
        let destroy = || unsafe { next(queue) };
        if let Some((runtime, traced)) = runtime().zip(queues::find(queue)) {
            guarded(|| traced.release().then(|| traced.close(runtime, || status = Some(destroy()))));
        }
        status.unwrap_or_else(destroy)
    }

    core[hsa_queue_load_write_index_relaxed_fn, hsa_queue_load_write_index_scacquire_fn]
        (next; queue: *const hsa_queue_t) -> u64
    {
        let ours = runtime().and(queues::find(queue)).and_then(|queue| guarded(|| queue.held()?.as_mut()?.write_index()));
        // SAFETY: the argument is the program's own.
        ours.flatten().unwrap_or_else(|| unsafe { next(queue) })
    }

    core[hsa_queue_store_write_index_relaxed_fn, hsa_queue_store_write_index_screlease_fn]
        (next; queue: *const hsa_queue_t, value: u64) -> ()
    {
        if move_write_index(queue, |_| value).is_none() {
            // SAFETY: the arguments are the program's own.
            unsafe { next(queue, value) }
        }
    }

    core[hsa_queue_add_write_index_relaxed_fn, hsa_queue_add_write_index_scacquire_fn,
        hsa_queue_add_write_index_screlease_fn, hsa_queue_add_write_index_scacq_screl_fn]
        (next; queue: *const hsa_queue_t, value: u64) -> u64
    {
        // SAFETY: the arguments are the program's own.
        move_write_index(queue, |index| index.wrapping_add(value)).unwrap_or_else(|| unsafe { next(queue, value) })
    }

    core[hsa_queue_cas_write_index_relaxed_fn, hsa_queue_cas_write_index_scacquire_fn,
        hsa_queue_cas_write_index_screlease_fn, hsa_queue_cas_write_index_scacq_screl_fn]
        (next; queue: *const hsa_queue_t, expected: u64, value: u64) -> u64
    {
        let ours = move_write_index(queue, |index| if index == expected { value } else { index });
        // SAFETY: the arguments are the program's own.
        ours.unwrap_or_else(|| unsafe { next(queue, expected, value) })
    }

    core[hsa_signal_store_relaxed_fn, hsa_signal_store_screlease_fn,
        hsa_signal_silent_store_relaxed_fn, hsa_signal_silent_store_screlease_fn]
        (next; signal: hsa_signal_t, value: hsa_signal_value_t) -> ()
    {
        // SAFETY: the arguments are the program's own.
        unsafe {
            if !ring(signal) {
                next(signal, value);
            }
        }
    }

    core[hsa_signal_wait_relaxed_fn, hsa_signal_wait_scacquire_fn] (
        next; signal: hsa_signal_t, condition: hsa_signal_condition_t, value: hsa_signal_value_t,
        timeout: u64, state: hsa_wait_state_t
    ) -> hsa_signal_value_t {
        // SAFETY: the arguments are the program's own.
        let value = unsafe { next(signal, condition, value, timeout, state) };
        collect_after_wait();
        value
    }

    amd[hsa_amd_profiling_set_profiler_enabled_fn] (next; queue: *mut hsa_queue_t, enable: c_int) -> hsa_status_t {
        let is_timed_by_us = runtime().and(queues::find(queue)).is_some_and(|queue| queue.held().is_some());
        // SAFETY: the queue is the program's own.
        unsafe { next(queue, if is_timed_by_us { 1 } else { enable }) }
    }
}
