//! Finding a call's stream and graph among its arguments.
//!
//! A call's *scope* is what the kernels and copies that it launches inherit from it. Every generated
//! wrapper calls [`set_default_scope`] once, and then [`set_scope`] for each argument. Both test only
//! constants and types, so in most wrappers they compile to nothing.

use std::any::Any;

use rocscope_core::Scope;
use rocscope_hip_sys::{
    HIP_LAUNCH_CONFIG, hipEvent_t, hipGraphExec_t, hipHostFn_t, hipLaunchConfig_t, hipStream_t,
    hipStreamCallback_t,
};
use rocscope_plugin::{HipOp, Operation};

use crate::{graphs, streams};

/// A function whose name ends in `_spt` uses the thread's own stream, unless it is given another.
#[inline(always)]
pub(crate) fn set_default_scope(scope: Option<Scope>, function: &str) {
    if let Some(scope) = scope
        && function.ends_with("_spt")
    {
        set_stream(scope, streams::PER_THREAD);
    }
}

/// Adds what one of the program's arguments says to the scope of its call.
#[inline(always)]
pub(crate) fn set_scope<T: Any>(scope: Option<Scope>, operation: Operation, argument: &T) {
    let Some(scope) = scope else { return };
    let argument: &dyn Any = argument;
    // The hook around `hipStreamDestroy` has forgotten the stream, which must not be defined again.
    if let Some(stream) = stream_in(argument)
        && operation != HipOp::StreamDestroy
    {
        set_stream(scope, stream);
    }
    if let Some(graph) = argument.downcast_ref::<hipGraphExec_t>()
        && (operation == HipOp::GraphLaunch || operation == HipOp::GraphLaunchSpt)
    {
        graphs::begin_launch(scope, *graph);
    }
    if let Some(address) = subject_in(operation, argument) {
        scope.set_subject(address as u64);
    }
}

/// The event that a call records or waits for, or the function that it has a stream call.
#[inline(always)]
fn subject_in(operation: Operation, argument: &dyn Any) -> Option<usize> {
    if let Some(function) = argument.downcast_ref::<hipHostFn_t>() {
        return function.map(|function| function as usize);
    }
    if let Some(callback) = argument.downcast_ref::<hipStreamCallback_t>() {
        return callback.map(|callback| callback as usize);
    }
    let event = argument.downcast_ref::<hipEvent_t>()?;
    let makes_barrier = operation == HipOp::EventRecord
        || operation == HipOp::EventRecordSpt
        || operation == HipOp::EventRecordWithFlags
        || operation == HipOp::StreamWaitEvent
        || operation == HipOp::StreamWaitEventSpt;
    makes_barrier.then(|| event.addr())
}

#[inline(always)]
fn stream_in(argument: &dyn Any) -> Option<hipStream_t> {
    // SAFETY: the argument is the program's, during its call. HIP requires a launch configuration to
    // be null or valid for that long.
    unsafe {
        if let Some(configuration) = argument.downcast_ref::<*const hipLaunchConfig_t>() {
            return Some(configuration.as_ref()?.stream);
        }
        if let Some(configuration) = argument.downcast_ref::<*const HIP_LAUNCH_CONFIG>() {
            return Some(configuration.as_ref()?.hStream);
        }
    }
    argument.downcast_ref::<hipStream_t>().copied()
}

/// Sends the call's work to this stream. A null or legacy stream leaves the call's default in place.
#[inline(always)]
pub(crate) fn set_stream(scope: Scope, stream: hipStream_t) {
    if !stream.is_null() && stream != streams::LEGACY {
        streams::set_in(scope, stream);
    }
}
