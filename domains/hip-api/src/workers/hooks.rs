//! Hooks on the functions that give kernels to workers, and on those that wait for workers to finish.
//! They run inside the wrappers, where the call has its id and its stream.

use std::ffi::c_void;

use rocscope_core::{LaunchThread, Origin, Scope, guarded_entry};
use rocscope_hip_sys::*;
use rocscope_plugin::{KernelDispatchOp, MemoryOp, Operation};

use super::state::{State, StreamKey};
use super::{enter_state, with_state};
use crate::queries::{Queries, has_ended_capture};
use crate::streams::StreamId;
use crate::table::{Table, hooks};

/// The operations that a kernel may be recorded as.
const KERNEL_OPERATIONS: [Operation; 3] = [
    KernelDispatchOp::Complete.operation(),
    KernelDispatchOp::Enqueue.operation(),
    MemoryOp::Copy.operation(),
];

/// Which of the program's kernels a call gives to workers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Launch {
    /// The call has one kernel, on its own stream.
    OneKernel,
    /// The call has any number of kernels, on its own stream and on HIP's internal streams.
    Graph,
    /// The call has kernels on streams that its scope does not name.
    MultiDevice,
}

fn launch(copy: usize, kind: Launch, next: &dyn Fn() -> hipError_t) -> hipError_t {
    let keys = guarded_entry(|| begin_launch(copy, kind)).flatten().unwrap_or_default();
    let status = next();
    enter_state(|state| {
        for key in keys {
            state.end_launch(key, status != hipSuccess);
        }
    });
    status
}

/// Begins a launch on each stream that the call may give kernels to, and returns those streams.
fn begin_launch(copy: usize, kind: Launch) -> Option<Vec<StreamKey>> {
    let default =
        StreamKey { id: StreamId::DEFAULT, agent_id: Queries::of(copy)?.current_agent()? };
    let named = current_stream().filter(|_| kind != Launch::MultiDevice);
    // Capturing an origin may run a plugin's code, so it comes before the lock.
    let mut origin = if kind == Launch::OneKernel { capture_origin() } else { None };

    with_state(|state| {
        let known =
            named.and_then(|id| if id == default.id { Some(default) } else { state.key_of(id) });
        let keys = match known {
            Some(key) if kind == Launch::OneKernel || key == default => vec![key],
            Some(key) => vec![key, default],
            // We do not know the stream's worker, so its kernels will look like the default stream's.
            None if named.is_some() => vec![default],
            None => state.all_keys().chain([default]).collect(),
        };
        if known.is_none() {
            origin = None;
        }
        for key in &keys {
            state.begin_launch(*key, origin.take());
        }
        keys
    })
}

fn capture_origin() -> Option<Origin> {
    let thread = LaunchThread::current()?;
    let mut origin = thread.begin_origin(&KERNEL_OPERATIONS)?.stamp();
    // Only the worker learns whether this is its kernel's first launch, and the stack is gone by then.
    if origin.is_stored_as(KernelDispatchOp::Complete.into()) {
        thread.add_stack(&mut origin);
    }
    Some(origin)
}

fn current_stream() -> Option<StreamId> {
    Some(StreamId(Scope::current()?.stream_id()))
}

fn current_agent(copy: usize) -> Option<u32> {
    guarded_entry(|| Queries::of(copy)?.current_agent())?
}

fn synchronize(
    is_drained: &dyn Fn(&StreamKey) -> bool,
    next: &dyn Fn() -> hipError_t,
) -> hipError_t {
    let version = enter_state(|state| state.version());
    let status = next();
    if let Some(version) = version
        && status == hipSuccess
    {
        enter_state(|state| state.reset_drained(version, is_drained));
    }
    status
}

fn after_begin_capture(status: hipError_t) -> hipError_t {
    if status == hipSuccess {
        enter_state(State::begin_capture);
    }
    status
}

fn after_end_capture(status: hipError_t) -> hipError_t {
    if has_ended_capture(status) {
        enter_state(State::end_capture);
    }
    status
}

pub(super) fn install<const COPY: usize>(table: &Table<'_>) {
    install_launches::<COPY>(table);
    hooks! { table;
        hipDeviceSynchronize_fn (next;) {
            let agent_id = current_agent(COPY);
            synchronize(&|key| Some(key.agent_id) == agent_id, &next)
        }
        hipStreamSynchronize_fn | hipStreamSynchronize_spt_fn (next; stream: hipStream_t) {
            // Waiting for the default stream does not wait for the streams that only look like it.
            let id = current_stream().filter(|id| *id != StreamId::DEFAULT);
            synchronize(&|key| Some(key.id) == id, &next)
        }
        hipDeviceReset_fn (next;) {
            let agent_id = current_agent(COPY);
            let status = next();
            enter_state(|state| state.forget(|key| Some(key.agent_id) == agent_id));
            status
        }

        hipStreamBeginCapture_fn | hipStreamBeginCapture_spt_fn (
            next; stream: hipStream_t, mode: hipStreamCaptureMode
        ) { after_begin_capture(next()) }
        hipStreamBeginCaptureToGraph_fn (
            next; stream: hipStream_t, graph: hipGraph_t, after: *const hipGraphNode_t,
            edges: *const hipGraphEdgeData, count: usize, mode: hipStreamCaptureMode
        ) { after_begin_capture(next()) }
        hipStreamEndCapture_fn | hipStreamEndCapture_spt_fn (
            next; stream: hipStream_t, graph: *mut hipGraph_t
        ) { after_end_capture(next()) }
    }
}

fn install_launches<const COPY: usize>(table: &Table<'_>) {
    type Arguments = *mut *mut c_void;
    hooks! { table;
        hipLaunchKernel_fn | hipLaunchKernel_spt_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipLaunchCooperativeKernel_fn | hipLaunchCooperativeKernel_spt_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: u32, stream: hipStream_t
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipExtLaunchKernel_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t, start: hipEvent_t, stop: hipEvent_t, flags: i32
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipLaunchByPtr_fn (next; function: *const c_void) { launch(COPY, Launch::OneKernel, &next) }
        hipLaunchKernelExC_fn (
            next; configuration: *const hipLaunchConfig_t, function: *const c_void, arguments: Arguments
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipDrvLaunchKernelEx_fn (
            next; configuration: *const HIP_LAUNCH_CONFIG, function: hipFunction_t,
            arguments: Arguments, extra: Arguments
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: Arguments,
            extra: Arguments
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipModuleLaunchCooperativeKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: Arguments
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipHccModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Arguments,
            extra: Arguments, start: hipEvent_t, stop: hipEvent_t
        ) { launch(COPY, Launch::OneKernel, &next) }
        hipExtModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Arguments,
            extra: Arguments, start: hipEvent_t, stop: hipEvent_t, flags: u32
        ) { launch(COPY, Launch::OneKernel, &next) }

        hipGraphLaunch_fn | hipGraphLaunch_spt_fn (next; graph: hipGraphExec_t, stream: hipStream_t) {
            launch(COPY, Launch::Graph, &next)
        }
        hipExtLaunchMultiKernelMultiDevice_fn | hipLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipLaunchParams, count: i32, flags: u32
        ) { launch(COPY, Launch::MultiDevice, &next) }
        hipModuleLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipFunctionLaunchParams, count: u32, flags: u32
        ) { launch(COPY, Launch::MultiDevice, &next) }
    }
}
