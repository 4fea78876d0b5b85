//! From the tracer's events to the SDK's callbacks and records.

pub(crate) mod calls;
pub(crate) mod events;
pub(crate) mod records;
pub(crate) mod requests;
mod work;

use crate::kinds::{Kind, Service};
use crate::layouts::{CallbackRecord, CorrelationId, EventKind, Phase};
use crate::session::Route;

/// An event, as each of its callbacks is told of it.
#[derive(Clone, Copy)]
struct Occasion<'a> {
    route: &'a Route,
    kind: Kind,
    operation: i32,
    thread: u32,
    id: CorrelationId,
}

impl Occasion<'_> {
    /// Runs the tool's callback, if it has one for the operation. The tool may write to the payload.
    fn tell<Payload>(self, phase: Phase, payload: &mut Payload, user_data: &mut u64) {
        let context = self.route.context;
        let Some(callback) = context.callback(self.kind, self.operation) else { return };
        let record = CallbackRecord {
            context: context.handle,
            thread: self.thread.into(),
            id: self.id,
            event: EventKind {
                kind: self.kind.number(Service::Callback),
                operation: self.operation,
            },
            phase,
            payload: std::ptr::from_mut(payload).cast(),
        };
        context.tool.call_back(callback, &record, user_data);
    }

    /// The same occasion, as an operation of another kind.
    fn as_operation(self, kind: Kind, operation: i32) -> Self {
        Self { kind, operation, ..self }
    }
}
