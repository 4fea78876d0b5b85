//! The functions that give a worker kernels of the program's, and those that show it to have none
//! left. These hooks run inside the wrappers, where the call has its id and its stream.

use std::ffi::c_void;

use rocscope_core::settings::Switches;
use rocscope_core::{Origin, Scope, Tracer, guarded_entry};
use rocscope_hip_sys::*;
use rocscope_plugin::{KernelDispatchOp, MemoryOp, Operation};

use super::{HipWorkers, IS_INSTALLED, Key, state};
use crate::table::{Queries, Table, hooks};

/// What a kernel may be recorded as.
const OPERATIONS: [Operation; 3] = [
    KernelDispatchOp::Complete.operation(),
    KernelDispatchOp::Enqueue.operation(),
    MemoryOp::Copy.operation(),
];

/// How many kernels of the program's a call gives to workers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kernels {
    /// One, on the call's stream.
    One,
    /// Any number, on the call's stream and on streams of HIP's own.
    OfGraph,
    /// Some, on streams that the call's scope does not name.
    Anywhere,
}

fn launch(copy: usize, kernels: Kernels, next: &dyn Fn() -> hipError_t) -> hipError_t {
    let keys = guarded_entry(|| begin(copy, kernels)).flatten().unwrap_or_default();
    let status = next();
    guarded_entry(|| {
        let mut state = state()?;
        keys.iter().for_each(|key| state.end(*key, status != hipSuccess));
        Some(())
    });
    status
}

/// Returns the streams that may be given kernels.
fn begin(copy: usize, kernels: Kernels) -> Option<Vec<Key>> {
    let default = Key { stream_id: 0, agent_id: Queries::of(copy)?.current_agent()? };
    let stream_id = Scope::current().map(Scope::stream_id).filter(|_| kernels != Kernels::Anywhere);
    // This may run plugin code, so it comes before the lock.
    let mut origin = (kernels == Kernels::One).then(capture).flatten();

    let mut state = state()?;
    let own =
        stream_id.map(|id| if id == 0 { Some(default) } else { state.keys.get(&id).copied() });
    let keys = match own {
        Some(Some(key)) if kernels == Kernels::One || key == default => vec![key],
        Some(Some(key)) => vec![key, default],
        // The stream's worker is not known, so its kernels will look like the default stream's.
        Some(None) => vec![default],
        None => state.keys.values().copied().chain([default]).collect(),
    };
    if own.flatten().is_none() {
        origin = None;
    }
    keys.iter().for_each(|key| state.begin(*key, origin.take()));
    Some(keys)
}

fn capture() -> Option<Origin> {
    let origin = Origin::capture_launch(&OPERATIONS)?;
    let renames = Tracer::started()?.settings().switches.contains(Switches::RENAME_KERNELS);
    Some(if renames { origin.named_after_range() } else { origin })
}

fn synchronize(is_emptied: &dyn Fn(&Key) -> bool, next: &dyn Fn() -> hipError_t) -> hipError_t {
    let began_at = guarded_entry(|| Some(state()?.changes)).flatten();
    let status = next();
    if let Some(began_at) = began_at.filter(|_| status == hipSuccess) {
        guarded_entry(|| state().map(|mut state| state.settle(began_at, is_emptied)));
    }
    status
}

fn current_agent(copy: usize) -> Option<u32> {
    guarded_entry(|| Queries::of(copy)?.current_agent()).flatten()
}

fn begin_capture(status: hipError_t) -> hipError_t {
    if status == hipSuccess {
        guarded_entry(|| state().map(|mut state| state.open_captures += 1));
    }
    status
}

fn end_capture(status: hipError_t) -> hipError_t {
    let ending = [hipSuccess, hipErrorStreamCaptureInvalidated, hipErrorStreamCaptureUnjoined];
    if ending.contains(&status) {
        guarded_entry(|| {
            state().map(|mut state| state.open_captures = state.open_captures.saturating_sub(1))
        });
    }
    status
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    IS_INSTALLED.get_or_init(|| rocscope_core::set_workers(&HipWorkers));
    install_launches::<COPY>(table);
    hooks! { table;
        hipDeviceSynchronize_fn (next;) {
            let agent_id = current_agent(COPY);
            synchronize(&|key| Some(key.agent_id) == agent_id, &next)
        }
        hipStreamSynchronize_fn | hipStreamSynchronize_spt_fn (next; stream: hipStream_t) {
            // Waiting for the default stream does not wait for the streams that look like it.
            let stream_id = Scope::current().map(Scope::stream_id).filter(|id| *id != 0);
            synchronize(&|key| Some(key.stream_id) == stream_id, &next)
        }
        hipDeviceReset_fn (next;) {
            let agent_id = current_agent(COPY);
            let status = next();
            guarded_entry(|| state().map(|mut state| state.forget(|key| Some(key.agent_id) == agent_id)));
            status
        }

        hipStreamBeginCapture_fn | hipStreamBeginCapture_spt_fn (
            next; stream: hipStream_t, mode: hipStreamCaptureMode
        ) { begin_capture(next()) }
        hipStreamBeginCaptureToGraph_fn (
            next; stream: hipStream_t, graph: hipGraph_t, after: *const hipGraphNode_t,
            edges: *const hipGraphEdgeData, count: usize, mode: hipStreamCaptureMode
        ) { begin_capture(next()) }
        hipStreamEndCapture_fn | hipStreamEndCapture_spt_fn (
            next; stream: hipStream_t, graph: *mut hipGraph_t
        ) { end_capture(next()) }
    }
}

fn install_launches<const COPY: usize>(table: &Table<'_>) {
    type Arguments = *mut *mut c_void;
    hooks! { table;
        hipLaunchKernel_fn | hipLaunchKernel_spt_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t
        ) { launch(COPY, Kernels::One, &next) }
        hipLaunchCooperativeKernel_fn | hipLaunchCooperativeKernel_spt_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: u32, stream: hipStream_t
        ) { launch(COPY, Kernels::One, &next) }
        hipExtLaunchKernel_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t, start: hipEvent_t, stop: hipEvent_t, flags: i32
        ) { launch(COPY, Kernels::One, &next) }
        hipLaunchByPtr_fn (next; function: *const c_void) { launch(COPY, Kernels::One, &next) }
        hipLaunchKernelExC_fn (
            next; configuration: *const hipLaunchConfig_t, function: *const c_void, arguments: Arguments
        ) { launch(COPY, Kernels::One, &next) }
        hipDrvLaunchKernelEx_fn (
            next; configuration: *const HIP_LAUNCH_CONFIG, function: hipFunction_t,
            arguments: Arguments, extra: Arguments
        ) { launch(COPY, Kernels::One, &next) }
        hipModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: Arguments,
            extra: Arguments
        ) { launch(COPY, Kernels::One, &next) }
        hipModuleLaunchCooperativeKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: Arguments
        ) { launch(COPY, Kernels::One, &next) }
        hipHccModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Arguments,
            extra: Arguments, start: hipEvent_t, stop: hipEvent_t
        ) { launch(COPY, Kernels::One, &next) }
        hipExtModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Arguments,
            extra: Arguments, start: hipEvent_t, stop: hipEvent_t, flags: u32
        ) { launch(COPY, Kernels::One, &next) }

        hipGraphLaunch_fn | hipGraphLaunch_spt_fn (next; graph: hipGraphExec_t, stream: hipStream_t) {
            launch(COPY, Kernels::OfGraph, &next)
        }
        hipExtLaunchMultiKernelMultiDevice_fn | hipLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipLaunchParams, count: i32, flags: u32
        ) { launch(COPY, Kernels::Anywhere, &next) }
        hipModuleLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipFunctionLaunchParams, count: u32, flags: u32
        ) { launch(COPY, Kernels::Anywhere, &next) }
    }
}
