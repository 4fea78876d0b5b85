//! The external id of an event that is beginning: the tool's answer, or else what it has pushed.

use rocscope_plugin::{IdRequest, KernelDispatchOp, MemoryOp, Operation};

use super::work;
use crate::functions::Function;
use crate::kinds::{Kind, Service, operation};
use crate::session::Route;
use crate::setup::Context;

#[inline]
pub(crate) fn external_id(route: &Route, request: &IdRequest) -> u64 {
    let answer = if route.context.has_requests() { ask(route.context, request) } else { None };
    answer.unwrap_or_else(|| route.pushed.latest(request.thread()))
}

fn ask(context: &Context, request: &IdRequest) -> Option<u64> {
    let (kind, operation) = reported_as(context, request.operation())?;
    let tool = context.request(kind)?;
    let (thread, id) = (request.thread().into(), request.correlation_id());
    let kind = kind.number(Service::Request);
    let mut answer = 0;
    let mut has_answered = false;
    context.tool.run(|| {
        let status =
            (tool.function)(thread, context.handle, kind, operation, id, &mut answer, tool.data);
        has_answered = status == 0;
    });
    has_answered.then_some(answer)
}

/// The kind and the operation under which the tool will hear of the event, if it will. A tool may allocate
/// for each answer, and free that when the answer comes back.
fn reported_as(context: &Context, native: Operation) -> Option<(Kind, i32)> {
    let has = |&(kind, number): &(Kind, i32)| {
        let has_buffer = |kind| context.buffer(kind, number).is_some();
        context.callback(kind, number).is_some()
            || has_buffer(kind)
            || kind.with_arguments().is_some_and(has_buffer)
    };
    if native == KernelDispatchOp::Enqueue {
        Some((Kind::Dispatch, operation::ENQUEUE)).filter(|_| context.has(Kind::Dispatch))
    } else if native == MemoryOp::Copy {
        // The direction is not known yet.
        Some((Kind::Copy, operation::NONE)).filter(|_| context.has(Kind::Copy))
    } else if let Some(function) = Function::of(native) {
        let as_range = work::range_operation(native).map(|number| (Kind::MarkerRange, number));
        let as_range = as_range.filter(|(kind, number)| context.buffer(*kind, *number).is_some());
        Some((function.kind, function.number)).filter(has).or(as_range)
    } else {
        work::memory_operation(native).filter(has)
    }
}
