//! What a tool's context needs of the tracer.

use rocscope_plugin::{
    CodeObjectOp, ContextBuilder, CorrelationOp, DependencyOp, HipOp, Host, KernelDispatchOp,
    MarkerCoreOp, MemoryOp, OperationSet, SystemOp, WhenFull,
};

use crate::functions::Function;
use crate::kinds::{Kind, operation};
use crate::setup::Context;

pub(crate) const GRAPH_CREATIONS: [HipOp; 3] =
    [HipOp::GraphInstantiate, HipOp::GraphInstantiateWithFlags, HipOp::GraphInstantiateWithParams];
pub(crate) const GRAPH_LAUNCHES: [HipOp; 2] = [HipOp::GraphLaunch, HipOp::GraphLaunchSpt];

/// A thread's buffer in the tracer grows to the size of the tool's, within these limits.
const MIN_BUFFER_BYTES: usize = 1 << 20;
const MAX_BUFFER_BYTES: usize = 64 << 20;

pub(super) fn describe(host: Host, context: &Context) -> ContextBuilder {
    let mut builder = host.context();
    for function in Function::all() {
        if wants_callbacks(context, function) {
            builder = builder.callbacks(function.operation);
        }
        if wants_records(context, function) {
            builder = builder.records(function.operation);
        }
    }
    for (kind, operations) in work() {
        if context.has_callbacks(kind) && kind != Kind::Graph {
            builder = builder.callbacks(operations.clone());
        }
        if context.has_buffer(kind) && kind != Kind::Stream {
            builder = builder.records(operations);
        }
    }

    let has_kernels = context.has_buffer(Kind::Dispatch);
    if context.has_callbacks(Kind::Dispatch)
        || has_kernels && context.request(Kind::Dispatch).is_some()
    {
        builder = builder.each_launch();
    }
    if context.has_buffer(Kind::HipRuntimeWithArguments)
        || context.has_buffer(Kind::HipCompilerWithArguments)
    {
        builder = builder.with_arguments();
    }
    // A call's callbacks look their pushed id up themselves, which leaves them the tracer's shortest path.
    let has_work = |(kind, _): &(Kind, OperationSet)| {
        context.has_callbacks(*kind)
            && ![Kind::CodeObject, Kind::Stream, Kind::Graph].contains(kind)
    };
    let largest = context.buffers().map(|buffer| buffer.bytes).max();
    if context.has_requests() || largest.is_some() || work().iter().any(has_work) {
        builder = builder.ask_external_ids();
    }
    if let Some(bytes) = largest.filter(|_| context.buffers().all(|buffer| !buffer.is_lossless)) {
        builder = builder.when_full(WhenFull::Drop);
        builder = builder.buffer_bytes(bytes.clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES));
    }
    builder
}

/// The events behind each kind that is not a library's calls.
fn work() -> [(Kind, OperationSet); 9] {
    use CodeObjectOp::{KernelRegister, KernelUnregister, Load, Unload};
    use MemoryOp::{Allocate, Free, VirtualAllocate, VirtualFree};
    use MemoryOp::{ScratchAllocate, ScratchFree, ScratchReclaim};
    [
        (Kind::CodeObject, [Load, Unload, KernelRegister, KernelUnregister].into()),
        (Kind::Dispatch, KernelDispatchOp::Complete.into()),
        (Kind::Copy, MemoryOp::Copy.into()),
        (Kind::Allocation, [Allocate, Free, VirtualAllocate, VirtualFree].into()),
        (Kind::Scratch, [ScratchAllocate, ScratchFree, ScratchReclaim].into()),
        (Kind::Stream, [SystemOp::Stream, SystemOp::StreamDestroy].into()),
        (Kind::Event, [DependencyOp::EventRecord, DependencyOp::StreamWait].into()),
        (Kind::Graph, DependencyOp::GraphLaunch.into()),
        (Kind::Retirement, CorrelationOp::Retire.into()),
    ]
}

/// Whether the context has the tracer's callbacks around a function: for itself, or for its stream or graph.
pub(super) fn wants_callbacks(context: &Context, function: &Function) -> bool {
    let is_of_graphs = || {
        let mut all =
            GRAPH_CREATIONS.iter().chain(&GRAPH_LAUNCHES).chain(&[HipOp::GraphExecDestroy]);
        all.any(|each| function.operation == *each)
    };
    context.callback(function.kind, function.number).is_some()
        || sets_stream(context, function)
        || context.has(Kind::Graph) && is_of_graphs()
}

/// Whether the context is told which stream each call to this function is for.
pub(crate) fn sets_stream(context: &Context, function: &Function) -> bool {
    let has_configuration = || {
        function.operation == HipOp::LaunchKernelExC
            || function.operation == HipOp::DrvLaunchKernelEx
    };
    context.callback(Kind::Stream, operation::USE).is_some()
        && function.kind == Kind::HipRuntime
        && function.operation != HipOp::StreamDestroy
        && (function.has_stream() || has_configuration())
}

fn wants_records(context: &Context, function: &Function) -> bool {
    let has_buffer = |kind| context.buffer(kind, function.number).is_some();
    if function.kind == Kind::MarkerCore {
        // The end of a range has no record of its own, but comes with that of its beginning.
        let is_end = function.operation == MarkerCoreOp::RangePop
            || function.operation == MarkerCoreOp::RangeStop;
        return !is_end
            && (context.has_buffer(Kind::MarkerCore) || context.has_buffer(Kind::MarkerRange));
    }
    has_buffer(function.kind) || function.kind.with_arguments().is_some_and(has_buffer)
}
