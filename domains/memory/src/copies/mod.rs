//! Asynchronous copies.
//!
//! A copy tells of its end through a completion signal, which also holds its times. We leave the
//! program's signal in place and watch it. So the program can still read the copy's times, and never
//! waits for us. [`in_flight`] writes the record once the signal has completed.

mod batch;
mod in_flight;

use std::ffi::c_void;

use rocscope_core::{Origin, graph_node_of_copy, guarded};
use rocscope_hsa_hooks::copies::{End, describe};
use rocscope_hsa_hooks::signals::{self, Producer};
use rocscope_hsa_hooks::{Runtime, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{
    AwaitedKind, CopyPath, DependencyOp, MemoryCopy, MemoryOp, Operation, Reason,
};

pub(crate) use self::in_flight::InFlight;
use self::in_flight::{Entries, Request, gpu_of};
use crate::DOMAIN;

const COPY: Operation = MemoryOp::Copy.operation();

/// Begins to watch the signal of some copies, if anyone wants them. `entries` describes the copies.
///
/// # Safety
/// `signal` is null or a live signal.
unsafe fn watch(
    signal: hsa_signal_t,
    destination: u64,
    entries: impl FnOnce() -> Option<Entries>,
) -> Option<Request> {
    if signal.handle == 0 {
        return None;
    }
    // We take a node number even for an unwanted copy, so that later nodes keep their numbers.
    let graph = graph_node_of_copy(destination, signal.handle);
    let origin = match graph.graph_id {
        0 => Origin::capture(&[COPY])?,
        _ => Origin::capture(&[COPY, DependencyOp::GraphLaunch.operation()])?,
    };
    let mut entries = entries()?;
    // The runtime does nothing for an empty copy, and leaves its signal as it is.
    entries.retain(|copy| copy.bytes > 0);
    if entries.is_empty() {
        return None;
    }
    for copy in &mut entries {
        copy.range_id = origin.range_id();
        copy.stream_id = origin.stream_id();
        copy.graph = graph;
    }
    let producer = Producer {
        kind: AwaitedKind::COPY,
        queue_id: 0,
        agent_id: gpu_of(&entries[0]),
        site: Some(origin.launch_site()),
    };
    // SAFETY: the signal is not null, so it is live.
    let ticket = unsafe { signals::watch(signal, producer) };
    Some(Request { ticket, origin, entries })
}

/// Calls `watch` and then the runtime's `submit`. The watched requests are traced if that succeeds.
fn trace_all<Requests: IntoIterator<Item = Request>>(
    watch: impl FnOnce(&Runtime) -> Requests,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    let watched = runtime().and_then(|runtime| guarded(|| (runtime, watch(runtime))));
    let status = submit();
    if let Some((runtime, requests)) = watched {
        guarded(|| {
            for request in requests {
                if status == HSA_STATUS_SUCCESS {
                    InFlight::of(runtime).add(runtime, request);
                } else {
                    signals::forget(request.ticket);
                }
            }
        });
    }
    status
}

/// Traces one copy around the runtime's call that submits it.
///
/// # Safety
/// `signal` is null or a live signal.
unsafe fn trace(
    signal: hsa_signal_t,
    destination: u64,
    copy: impl FnOnce(&Runtime) -> Option<MemoryCopy>,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    let watch_one = |runtime: &Runtime| {
        // SAFETY: `watch` requires of the signal what this function does.
        unsafe { watch(signal, destination, || Some([copy(runtime)?].into())) }
    };
    trace_all(watch_one, submit)
}

/// Begins to watch each operation of a batch, and counts those that are not understood.
///
/// # Safety
/// `operations` is null or points to `count` operations. Their lists have the lengths that they state,
/// and their signals are null or live.
unsafe fn watch_batch(
    runtime: &Runtime,
    operations: *const hsa_amd_memory_copy_op_t,
    count: u32,
) -> Vec<Request> {
    let mut requests = Vec::new();
    if operations.is_null() {
        return requests;
    }
    let mut unknown = u64::from(count);
    // SAFETY: this function's requirements cover the array, each operation's lists and its signal.
    unsafe {
        for operation in batch::known_operations(operations, count) {
            unknown -= 1;
            let destination = batch::first_destination(operation);
            requests.extend(watch(operation.completion_signal, destination, || {
                let entries = batch::entries(runtime, operation);
                unknown += u64::from(entries.is_none());
                entries
            }));
        }
    }
    runtime.tracer.note(DOMAIN, Reason::UNKNOWN_COPY, unknown);
    requests
}

fn end(address: *const c_void, agent: hsa_agent_t) -> End {
    End { address: address as u64, named: Some(agent) }
}

/// The address of the first byte of a box in pitched memory.
fn corner(memory: &hsa_pitched_ptr_t, offset: &hsa_dim3_t) -> u64 {
    let rows = u64::from(offset.y).wrapping_mul(memory.pitch as u64);
    let slices = u64::from(offset.z).wrapping_mul(memory.slice as u64);
    (memory.base as u64).wrapping_add(offset.x.into()).wrapping_add(rows).wrapping_add(slices)
}

rocscope_hsa_hooks::hooks! { fn install;
    amd[hsa_amd_memory_async_copy_fn] (
        next; to: *mut c_void, to_agent: hsa_agent_t, from: *const c_void, from_agent: hsa_agent_t,
        bytes: usize, count: u32, after: *const hsa_signal_t, signal: hsa_signal_t
    ) -> hsa_status_t {
        let (source, destination) = (end(from, from_agent), end(to, to_agent));
        let copy = |runtime: &Runtime| {
            Some(describe(runtime, CopyPath::ASYNC, source, destination, bytes as u64))
        };
        // SAFETY: `next` gets the program's arguments. HSA requires the signal to be null or live.
        unsafe { trace(signal, to as u64, copy, || next(to, to_agent, from, from_agent, bytes, count, after, signal)) }
    }

    amd[hsa_amd_memory_async_copy_on_engine_fn] (
        next; to: *mut c_void, to_agent: hsa_agent_t, from: *const c_void, from_agent: hsa_agent_t,
        bytes: usize, count: u32, after: *const hsa_signal_t, signal: hsa_signal_t,
        engine: hsa_amd_sdma_engine_id_t, force: bool
    ) -> hsa_status_t {
        let (source, destination) = (end(from, from_agent), end(to, to_agent));
        let copy = |runtime: &Runtime| {
            Some(describe(runtime, CopyPath::ON_ENGINE, source, destination, bytes as u64))
        };
        // SAFETY: `next` gets the program's arguments. HSA requires the signal to be null or live.
        unsafe {
            let submit = || next(to, to_agent, from, from_agent, bytes, count, after, signal, engine, force);
            trace(signal, to as u64, copy, submit)
        }
    }

    amd[hsa_amd_memory_async_batch_copy_fn] (
        next; operations: *const hsa_amd_memory_copy_op_t, count: u32,
        dependency_count: u32, after: *const hsa_signal_t
    ) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments. HSA requires of them what `watch_batch` does.
        unsafe {
            let submit = || next(operations, count, dependency_count, after);
            trace_all(|runtime| watch_batch(runtime, operations, count), submit)
        }
    }

    amd[hsa_amd_memory_async_copy_rect_fn] (
        next; to: *const hsa_pitched_ptr_t, to_offset: *const hsa_dim3_t,
        from: *const hsa_pitched_ptr_t, from_offset: *const hsa_dim3_t, size: *const hsa_dim3_t,
        agent: hsa_agent_t, direction: hsa_amd_copy_direction_t,
        count: u32, after: *const hsa_signal_t, signal: hsa_signal_t
    ) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments. HSA requires each pointer to be null or valid,
        // and the signal to be null or live.
        unsafe {
            let copy = |runtime: &Runtime| {
                let source = End {
                    address: corner(from.as_ref()?, from_offset.as_ref()?),
                    named: [hsaDeviceToHost, hsaDeviceToDevice].contains(&direction).then_some(agent),
                };
                let destination = End {
                    address: corner(to.as_ref()?, to_offset.as_ref()?),
                    named: [hsaHostToDevice, hsaDeviceToDevice].contains(&direction).then_some(agent),
                };
                let size = size.as_ref()?;
                let rows = u64::from(size.y) * u64::from(size.z);
                let bytes = rows.saturating_mul(size.x.into());
                let mut copy = describe(runtime, CopyPath::RECTANGLE, source, destination, bytes);
                copy.rows = rows;
                Some(copy)
            };
            let submit = || next(to, to_offset, from, from_offset, size, agent, direction, count, after, signal);
            trace(signal, to.as_ref().map_or(0, |to| to.base as u64), copy, submit)
        }
    }
}
