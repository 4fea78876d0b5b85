//! Every way to make a queue, and to destroy one.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use rocscope_core::settings::Switches;
use rocscope_core::{guarded, guarded_cold};
use rocscope_hsa_hooks::faults::{ErrorCallback, report_before};
use rocscope_hsa_hooks::{Runtime, check, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::Reason;

use crate::queues::Queues;
use crate::queues::opening::{self, Method};
use crate::{DOMAIN, intercept};

const RING_IN_DEVICE_MEMORY: u16 = HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF as u16;

thread_local! {
    static IS_CREATING: Cell<bool> = const { Cell::new(false) };
}

/// The thread is inside one of our hooks that make queues. A tool behind us may serve that with an
/// intercept queue, which must not be opened twice.
struct Creating;

impl Creating {
    fn around<R>(create: impl FnOnce() -> R) -> R {
        IS_CREATING.set(true);
        let _until_it_returns = Self;
        create()
    }
}

impl Drop for Creating {
    fn drop(&mut self) {
        IS_CREATING.set(false);
    }
}

/// How to trace a queue of this type that `hsa_queue_create` is asked for.
fn method(runtime: &Runtime, kind: hsa_queue_type32_t) -> Method {
    // The runtime cannot intercept a cooperative queue, which is shared. And an intercept queue's
    // doorbell has no memory for HIP to write to.
    let intercepts = runtime.tracer.settings().switches.contains(Switches::INTERCEPT_QUEUES)
        && kind != HSA_QUEUE_TYPE_COOPERATIVE
        && !opening::hip_rings_in_raw_memory();
    if intercepts { Method::Intercepted } else { Method::HeldIndex }
}

/// What a descriptor held before the runtime saw it.
struct Request {
    flags: u16,
    callback: ErrorCallback,
    queue: *mut hsa_queue_t,
}

/// The descriptors from the front of the array whose layout is known. Another version may have another
/// size, so nothing after it can be found. Such a queue is counted at its first doorbell.
///
/// # Safety
/// The pointer is null or to that many descriptors.
unsafe fn known_descriptors(
    first: *mut hsa_amd_queue_create_desc_t,
    count: u32,
) -> impl Iterator<Item = *mut hsa_amd_queue_create_desc_t> {
    let count = if first.is_null() { 0 } else { count as usize };
    let all = (0..count).map(move |index| first.wrapping_add(index));
    all.take_while(|each| {
        // SAFETY: the descriptors before this one have our layout, and every version begins with its number.
        let version = unsafe { (**each).version };
        u32::from(version) == HSA_AMD_QUEUE_CREATE_DESC_VERSION
    })
}

/// Has the queue's errors reported, and asks for a ring in host memory in place of one in device memory,
/// where each read of a packet would cross the bus. HIP reads the flag back, and then writes packets as
/// it does on any host ring.
fn adjust(runtime: &Runtime, descriptor: &mut hsa_amd_queue_create_desc_t) -> Request {
    let request =
        Request { flags: descriptor.flags, callback: descriptor.callback, queue: descriptor.queue };
    if u32::from(descriptor.engine_type) == HSA_AMD_QUEUE_ENGINE_COMPUTE {
        descriptor.callback = report_before(descriptor.callback);
    }
    let is_left_alone = runtime.tracer.settings().switches.contains(Switches::KEEP_DEVICE_RINGS)
        || u32::from(descriptor.engine_type) != HSA_AMD_QUEUE_ENGINE_COMPUTE
        || opening::hip_rings_in_raw_memory();
    if !is_left_alone && descriptor.flags & RING_IN_DEVICE_MEMORY != 0 {
        descriptor.flags &= !RING_IN_DEVICE_MEMORY;
    }
    request
}

/// Traces the queue of a descriptor, if it was made. A call can make some of its queues and still fail.
///
/// # Safety
/// The runtime has just returned this status for the descriptor.
unsafe fn open_described(
    runtime: &'static Runtime,
    agent: hsa_agent_t,
    descriptor: &mut hsa_amd_queue_create_desc_t,
    request: Request,
    status: hsa_status_t,
) {
    descriptor.callback = request.callback;
    let was_moved = request.flags & !descriptor.flags & RING_IN_DEVICE_MEMORY != 0;
    // A call that fails early leaves in the field whatever the program had there.
    let is_written = check(status).is_some() || descriptor.queue != request.queue;
    if descriptor.queue.is_null() || !is_written {
        if was_moved {
            descriptor.flags = request.flags;
        }
        return;
    }
    // SAFETY: the runtime has just made the queue.
    unsafe {
        match u32::from(descriptor.engine_type) {
            HSA_AMD_QUEUE_ENGINE_COMPUTE => {
                runtime.tracer.note(DOMAIN, Reason::RING_MOVED_TO_HOST, was_moved.into());
                // An intercept queue would lose the descriptor's priority and its mask of compute units.
                opening::open(runtime, descriptor.queue, agent, Method::HeldIndex);
            }
            HSA_AMD_QUEUE_ENGINE_SDMA => {
                let doorbell = (*descriptor.queue).doorbell_signal;
                Queues::of(runtime).note_untraced(runtime, doorbell, Reason::COPY_ENGINE_QUEUE);
            }
            _ => {}
        }
    }
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_queue_create_fn] (
        next; agent: hsa_agent_t, size: u32, kind: hsa_queue_type32_t, callback: ErrorCallback,
        data: *mut c_void, private_bytes: u32, group_bytes: u32, queue: *mut *mut hsa_queue_t
    ) -> hsa_status_t {
        let plan = runtime().and_then(|runtime| guarded(|| {
            let method = method(runtime, kind);
            // A tool behind us has to make the queue, or it would see none of its packets.
            let intercept = runtime.amd.hsa_amd_queue_intercept_create_fn
                .filter(|_| method == Method::Intercepted && intercept::is_runtimes_own(next as usize));
            (runtime, method, intercept)
        }));
        let create = plan.and_then(|(_, _, intercept)| intercept).unwrap_or(next);
        // SAFETY: the arguments are the program's own, and on success the runtime has made the queue.
        unsafe {
            let status = Creating::around(|| {
                create(agent, size, kind, report_before(callback), data, private_bytes, group_bytes, queue)
            });
            if let Some((runtime, method, _)) = check(status).and(plan) {
                guarded_cold(|| opening::open(runtime, *queue, agent, method));
            }
            status
        }
    }

    // HIP makes its queues with this from ROCm 10.0.
    amd[hsa_amd_queue_create_fn] (
        next; agent: hsa_agent_t, descriptors: *mut hsa_amd_queue_create_desc_t, count: u32
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and it lets the call write to the descriptors.
        unsafe {
            let requests = runtime().and_then(|runtime| guarded(|| {
                let known = known_descriptors(descriptors, count);
                Vec::from_iter(known.map(|each| (each, adjust(runtime, &mut *each))))
            }));
            let status = Creating::around(|| next(agent, descriptors, count));
            if let Some((runtime, requests)) = runtime().zip(requests) {
                guarded_cold(|| {
                    for (descriptor, request) in requests {
                        open_described(runtime, agent, &mut *descriptor, request, status);
                    }
                });
            }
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
        let callback = if IS_CREATING.get() { callback } else { report_before(callback) };
        // SAFETY: the arguments are the tool's own, and on success the runtime has made the queue.
        unsafe {
            let status = next(agent, size, kind, callback, data, private_bytes, group_bytes, queue);
            if let Some(runtime) = check(status).and(runtime()).filter(|_| !IS_CREATING.get()) {
                guarded_cold(|| opening::open(runtime, *queue, agent, Method::HeldIndex));
            }
            status
        }
    }

    amd[hsa_amd_counted_queue_acquire_fn] (
        next; agent: hsa_agent_t, kind: hsa_queue_type32_t, priority: hsa_amd_queue_priority_t,
        callback: ErrorCallback, data: *mut c_void, flags: u64, queue: *mut *mut hsa_queue_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and on success the runtime has made the handle.
        unsafe {
            let status = next(agent, kind, priority, report_before(callback), data, flags, queue);
            if let Some(runtime) = check(status).and(runtime()) {
                guarded_cold(|| opening::open_counted(runtime, *queue, agent));
            }
            status
        }
    }

    amd[hsa_amd_counted_queue_release_fn] (next; handle: *mut hsa_queue_t) -> hsa_status_t {
        if let Some(runtime) = runtime() {
            guarded(|| opening::drop_alias(runtime, handle));
        }
        // SAFETY: the argument is the program's own.
        unsafe { next(handle) }
    }

    core[hsa_queue_destroy_fn] (next; handle: *mut hsa_queue_t) -> hsa_status_t {
        let closing = runtime().filter(|_| !handle.is_null()).and_then(|runtime| guarded(|| {
            let queues = Queues::of(runtime);
            match queues.find(handle) {
                Some(_) if opening::drop_alias(runtime, handle) => None,
                Some(queue) => opening::release(runtime, queue),
                None => {
                    // SAFETY: the runtime too reads the queue that the program asks it to destroy.
                    queues.forget_untraced(unsafe { (*handle).doorbell_signal });
                    None
                }
            }
        })?);
        // SAFETY: the argument is the program's own.
        let status = unsafe { next(handle) };
        if let Some((runtime, closing)) = runtime().zip(closing) {
            guarded(|| closing.finish(runtime));
        }
        status
    }

    amd[hsa_amd_profiling_set_profiler_enabled_fn] (next; handle: *mut hsa_queue_t, enable: c_int) -> hsa_status_t {
        let queue = runtime().and_then(|runtime| Queues::of(runtime).find(handle));
        let is_traced = || Some(queue?.visit().submission.as_ref()?.is_traced());
        let is_timed_by_us = guarded(is_traced) == Some(Some(true));
        // SAFETY: the queue is the program's own.
        unsafe { next(handle, if is_timed_by_us { 1 } else { enable }) }
    }
}
