//! Asynchronous copies. Each keeps the program's own signal, so the program can still read the
//! copy's times, and never waits for us.

mod batch;
mod in_flight;

use std::ffi::c_void;

use rocscope_core::{Origin, graph_node_of_copy, guarded};
use rocscope_hsa_hooks::copies::{End, describe};
use rocscope_hsa_hooks::signals::{self, Work};
use rocscope_hsa_hooks::{Runtime, check, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{CopyPath, MemoryCopy, MemoryOp, Operation, Reason};

pub(crate) use self::in_flight::InFlight;
use self::in_flight::{Entries, Request};
use crate::DOMAIN;

const COPY: Operation = MemoryOp::Copy.operation();

/// Begins to watch the copies that will complete a signal, if anyone wants them.
///
/// # Safety
/// The signal is null or exists.
unsafe fn watch(
    signal: hsa_signal_t,
    destination: u64,
    entries: impl FnOnce() -> Option<Entries>,
) -> Option<Request> {
    if signal.handle == 0 {
        return None;
    }
    // It is taken in any case, so that later nodes have the same numbers whatever is traced.
    let graph = graph_node_of_copy(destination, signal.handle);
    let origin = Origin::capture(&[COPY])?;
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
    // SAFETY: the caller vouches for the signal.
    let ticket = unsafe { signals::watch(signal, Work::Copy) };
    Some(Request { ticket, origin, entries })
}

/// Traces the requests that `watch` gives, if the runtime's call that submits them succeeds.
fn trace_all<Requests: IntoIterator<Item = Request>>(
    watch: impl FnOnce(&Runtime) -> Requests,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    let watched = runtime().and_then(|runtime| guarded(|| (runtime, watch(runtime))));
    let status = submit();
    if let Some((runtime, requests)) = watched {
        guarded(|| {
            for request in requests {
                match check(status) {
                    Some(()) => InFlight::of(runtime).add(runtime, request),
                    None => signals::forget(request.ticket),
                }
            }
        });
    }
    status
}

/// Traces one copy around the runtime's call that submits it.
///
/// # Safety
/// The signal is null or exists.
unsafe fn trace(
    signal: hsa_signal_t,
    destination: u64,
    copy: impl FnOnce(&Runtime) -> Option<MemoryCopy>,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    // SAFETY: the caller vouches for the signal.
    trace_all(
        |runtime| unsafe { watch(signal, destination, || Some([copy(runtime)?].into())) },
        submit,
    )
}

/// Begins to watch each operation of a batch, and counts those that are not understood.
///
/// # Safety
/// The arguments are what the program has passed to `hsa_amd_memory_async_batch_copy`.
unsafe fn watch_batch(
    runtime: &Runtime,
    operations: *const hsa_amd_memory_copy_op_t,
    count: u32,
) -> Vec<Request> {
    let note_unknown = |count: u64| runtime.tracer.note(DOMAIN, Reason::UNKNOWN_COPY, count);
    let mut requests = Vec::new();
    let mut known = 0;
    // SAFETY: the caller vouches for the operations, their lists and their signals.
    unsafe {
        for operation in batch::known_operations(operations, count) {
            known += 1;
            let destination = batch::first_destination(operation);
            requests.extend(watch(operation.completion_signal, destination, || {
                let entries = batch::entries(runtime, operation);
                note_unknown(entries.is_none().into());
                entries
            }));
        }
    }
    if !operations.is_null() {
        note_unknown(u64::from(count) - known);
    }
    requests
}

fn end(address: *const c_void, agent: hsa_agent_t) -> End {
    End { address: address as u64, named: Some(agent) }
}

/// Where a box begins in pitched memory.
fn corner(memory: &hsa_pitched_ptr_t, offset: &hsa_dim3_t) -> u64 {
    let steps = [(offset.x, 1), (offset.y, memory.pitch), (offset.z, memory.slice)];
    steps.into_iter().fold(memory.base as u64, |at, (count, step)| {
        at.wrapping_add(u64::from(count).wrapping_mul(step as u64))
    })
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
        // SAFETY: the arguments are the program's own.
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
        // SAFETY: the arguments are the program's own.
        unsafe {
            let submit = || next(to, to_agent, from, from_agent, bytes, count, after, signal, engine, force);
            trace(signal, to as u64, copy, submit)
        }
    }

    amd[hsa_amd_memory_async_batch_copy_fn] (
        next; operations: *const hsa_amd_memory_copy_op_t, count: u32,
        dependency_count: u32, after: *const hsa_signal_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own.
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
        // SAFETY: the arguments are the program's own, and the runtime too follows those that are not null.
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
