//! The HSA functions that we stand in for: every way to make, fill and ring a queue.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::settings::Switches;
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{Runtime, check, poller, runtime};
use rocscope_hsa_sys::*;

use crate::submit::Method;
use crate::{COMPLETE, COPY, ENQUEUE, intercept, queues};

type ErrorCallback =
    Option<unsafe extern "C-unwind" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

thread_local! {
    /// The thread is inside our `hsa_queue_create`, which a tool behind us may serve with an intercept queue.
    static IS_CREATING: Cell<bool> = const { Cell::new(false) };
}

fn method(runtime: &Runtime) -> Method {
    // An intercept queue's doorbell has no memory for HIP to write to.
    if runtime.tracer.settings.switches.contains(Switches::INTERCEPT_QUEUES)
        && !queues::hip_rings_in_raw_memory()
    {
        Method::Intercepted
    } else {
        Method::HeldIndex
    }
}

/// An intercept queue's doorbell looks like an ordinary signal. Until there is one, a store to an
/// ordinary signal is spared the search of all queues.
static HAS_ORDINARY_DOORBELL: AtomicBool = AtomicBool::new(false);

/// # Safety
/// As for [`queues::open`].
unsafe fn open(
    runtime: &'static Runtime,
    queue: *mut hsa_queue_t,
    agent: hsa_agent_t,
    method: Method,
) {
    // SAFETY: the caller vouches for the queue, and so for its doorbell.
    unsafe {
        if RawSignal::new((*queue).doorbell_signal).is_ordinary() {
            HAS_ORDINARY_DOORBELL.store(true, Relaxed);
        }
        queues::open(runtime, queue, agent, method);
    }
}

/// Moves the program's write index to what `to` makes of it, and returns what it was. `real` does
/// the same to the runtime's, which is the one to move unless we keep it.
#[inline]
fn move_write_index(
    queue: *const hsa_queue_t,
    to: impl Fn(u64) -> u64,
    real: impl Fn() -> u64,
) -> u64 {
    let Some((runtime, queue)) = runtime().zip(queues::find(queue)) else { return real() };
    let moved = guarded(|| {
        let mut origin = Origin::capture_launch(&[COMPLETE, ENQUEUE, COPY]);
        if runtime.tracer.settings.switches.contains(Switches::RENAME_KERNELS) {
            origin = origin.map(Origin::named_after_range);
        }
        let mut guard = queue.submission.lock();
        let submission = guard.as_mut()?;
        let before = match submission.method {
            Method::HeldIndex => {
                let before = submission.write_index()?;
                submission.move_to(to(before), origin).then_some(before)?
            }
            Method::Intercepted => {
                // Under the lock, so that origins are saved in the order of their indices.
                let before = real();
                submission.note_taken(before..to(before), origin);
                before
            }
            Method::Untraced => return None,
        };
        drop(guard);
        poller::wake();
        Some(before)
    });
    moved.flatten().unwrap_or_else(real)
}

/// Stores to a signal, by `real` unless it is the doorbell of a queue whose write index we keep.
///
/// # Safety
/// The signal is null or exists.
#[inline]
unsafe fn store(signal: hsa_signal_t, value: hsa_signal_value_t, real: impl Fn()) {
    // SAFETY: the caller vouches for the signal.
    let is_doorbell = signal.handle != 0 && !unsafe { RawSignal::new(signal) }.is_ordinary();
    let may_be_doorbell = is_doorbell || signal.handle != 0 && HAS_ORDINARY_DOORBELL.load(Relaxed);
    let Some(runtime) = runtime().filter(|_| may_be_doorbell) else { return real() };
    let Some(queue) = queues::find_by_doorbell(signal) else {
        if is_doorbell {
            guarded(|| queues::note_unknown(runtime, signal));
        }
        return real();
    };
    let rung = guarded(|| {
        let mut held = queue.held()?;
        let is_held = held.as_mut()?.ring(value.cast_unsigned());
        queue.after_publishing(held);
        is_held.then_some(())
    });
    if rung.flatten().is_none() {
        intercept::ring(queue, real);
    }
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_queue_create_fn] (
        next; agent: hsa_agent_t, size: u32, kind: hsa_queue_type32_t, callback: ErrorCallback,
        data: *mut c_void, private_bytes: u32, group_bytes: u32, queue: *mut *mut hsa_queue_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and on success the runtime has made the queue.
        unsafe {
            let Some(runtime) = runtime() else {
                return next(agent, size, kind, callback, data, private_bytes, group_bytes, queue);
            };
            // The runtime cannot intercept a cooperative queue, which is shared.
            let intercepts = method(runtime) == Method::Intercepted && kind != HSA_QUEUE_TYPE_COOPERATIVE;
            // A tool behind us has to make the queue, or it would see none of its packets.
            let create = runtime.amd.hsa_amd_queue_intercept_create_fn
                .filter(|_| intercepts && intercept::is_runtimes_own(next as usize))
                .unwrap_or(next);
            IS_CREATING.set(true);
            let status = create(agent, size, kind, callback, data, private_bytes, group_bytes, queue);
            IS_CREATING.set(false);
            let method = if intercepts { Method::Intercepted } else { Method::HeldIndex };
            check(status).and_then(|()| guarded(|| open(runtime, *queue, agent, method)));
            status
        }
    }

    // A tool that stands in front of us makes the program's queues with this. A handler of ours would
    // get the packets as that tool rewrote them, with no way to tell their indices. Holding the index
    // back is safe here on any hardware, which never sees this ring.
    amd[hsa_amd_queue_intercept_create_fn] (
        next; agent: hsa_agent_t, size: u32, kind: hsa_queue_type32_t, callback: ErrorCallback,
        data: *mut c_void, private_bytes: u32, group_bytes: u32, queue: *mut *mut hsa_queue_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the tool's own, and on success the runtime has made the queue.
        unsafe {
            let status = next(agent, size, kind, callback, data, private_bytes, group_bytes, queue);
            if let Some(runtime) = check(status).and(runtime()).filter(|_| !IS_CREATING.get()) {
                guarded(|| open(runtime, *queue, agent, Method::HeldIndex));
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
        let load = runtime().and_then(|runtime| runtime.core.hsa_queue_load_write_index_relaxed_fn);
        // SAFETY: the arguments are the program's own.
        move_write_index(queue, |_| value, || unsafe {
            let before = load.map_or(value, |load| load(queue));
            next(queue, value);
            before
        });
    }

    core[hsa_queue_add_write_index_relaxed_fn, hsa_queue_add_write_index_scacquire_fn,
        hsa_queue_add_write_index_screlease_fn, hsa_queue_add_write_index_scacq_screl_fn]
        (next; queue: *const hsa_queue_t, value: u64) -> u64
    {
        // SAFETY: the arguments are the program's own.
        move_write_index(queue, |index| index.wrapping_add(value), || unsafe { next(queue, value) })
    }

    core[hsa_queue_cas_write_index_relaxed_fn, hsa_queue_cas_write_index_scacquire_fn,
        hsa_queue_cas_write_index_screlease_fn, hsa_queue_cas_write_index_scacq_screl_fn]
        (next; queue: *const hsa_queue_t, expected: u64, value: u64) -> u64
    {
        let to = |index| if index == expected { value } else { index };
        // SAFETY: the arguments are the program's own.
        move_write_index(queue, to, || unsafe { next(queue, expected, value) })
    }

    core[hsa_signal_store_relaxed_fn, hsa_signal_store_screlease_fn,
        hsa_signal_silent_store_relaxed_fn, hsa_signal_silent_store_screlease_fn]
        (next; signal: hsa_signal_t, value: hsa_signal_value_t) -> ()
    {
        // SAFETY: the arguments are the program's own.
        unsafe { store(signal, value, || next(signal, value)) }
    }

    amd[hsa_amd_profiling_set_profiler_enabled_fn] (next; queue: *mut hsa_queue_t, enable: c_int) -> hsa_status_t {
        let is_timed_by_us = runtime().and(queues::find(queue)).is_some_and(|queue| {
            queue.submission.lock().as_ref().is_some_and(|submission| submission.method != Method::Untraced)
        });
        // SAFETY: the queue is the program's own.
        unsafe { next(queue, if is_timed_by_us { 1 } else { enable }) }
    }
}
