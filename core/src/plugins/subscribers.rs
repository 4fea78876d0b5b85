//! The contexts that take part in one event.
//!
//! They are fixed when the event begins. A context that saw the beginning also gets the end, even if it
//! has been stopped since, and a context that starts in between gets neither.

use rocscope_plugin::abi::ContextFlags;
use rocscope_plugin::{KernelDispatchOp, Operation};
use smallvec::SmallVec;

use super::context::Context;
use super::retirement::Hold;
use super::wants::Wants;
use crate::buffer::arguments::{Arguments, CallbackRecord};
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::clock::Ticks;
use crate::tracer::thread::Thread;

#[derive(Clone, Default)]
pub(crate) struct Subscribers {
    list: SmallVec<[Subscriber; 2]>,
    /// What at least one of them wants.
    wants: Wants,
    hold: Option<Hold>,
}

/// One context's part in an event.
#[derive(Clone)]
struct Subscriber {
    context: &'static Context,
    external_id: u64,
    /// The word that the plugin carries from one callback to the next, and into the record.
    data: u64,
    /// The context wants a callback for some step of the event.
    wants_callback: bool,
}

impl Subscribers {
    /// Adds the contexts that want any of the event's operations. This may run plugin code.
    #[inline]
    pub(crate) fn gather(&mut self, thread: &Thread, header: Header, operations: &[Operation]) {
        let contexts = thread.tracer().contexts();
        for context in contexts.active() {
            let wants = context.wants_of_event(operations);
            if wants.is_empty() {
                continue;
            }
            self.wants |= wants;
            let wants_callback = wants.contains(Wants::CALLBACKS);
            let external_id = if wants.contains(Wants::EACH_LAUNCH) {
                context.external_id_of_slot(thread, header)
            } else {
                context.external_id(thread, header)
            };
            self.list.push(Subscriber { context, external_id, data: 0, wants_callback });
        }
        if contexts.counts_retirements() {
            self.hold_id(thread, header.id());
        }
    }

    #[inline]
    pub(crate) fn wants(&self, operation: Operation) -> bool {
        self.list.iter().any(|subscriber| subscriber.context.takes_part(operation))
    }

    pub(crate) fn has_callbacks_for(&self, operation: Operation) -> bool {
        self.list.iter().any(|subscriber| subscriber.context.wants_callbacks(operation))
    }

    #[inline]
    pub(crate) fn has_callbacks(&self) -> bool {
        self.wants.contains(Wants::CALLBACKS)
    }

    #[inline]
    pub(crate) fn has_timed_callbacks(&self) -> bool {
        self.wants.contains(Wants::TIMED_CALLBACKS)
    }

    #[inline]
    pub(crate) fn has_records(&self) -> bool {
        self.wants.contains(Wants::RECORDS)
    }

    #[inline]
    pub(crate) fn needs_arguments(&self) -> bool {
        self.wants.contains(Wants::ARGUMENTS)
    }

    #[inline]
    pub(crate) fn needs_times(&self) -> bool {
        self.has_records() || self.has_timed_callbacks()
    }

    /// Whether some context has to hear of each kernel on the thread that launches it.
    pub(crate) fn take_each_launch(&self) -> bool {
        self.wants.contains(Wants::EACH_LAUNCH)
    }

    /// Whether anything is left to do for the subscribers once a call's callbacks have run.
    pub(crate) fn outlasts_callbacks(&self) -> bool {
        self.has_records() || self.hold.is_some()
    }

    /// Runs a call's enter callbacks, in the order of the contexts.
    #[inline]
    pub(crate) fn enter(
        &mut self,
        thread: &Thread,
        record: &mut CallbackRecord,
        arguments: Arguments<'_>,
    ) {
        for Subscriber { context, external_id, data, .. } in self.with_callbacks() {
            record.set_external_id(*external_id);
            let call = record.with_arguments(arguments);
            context.plugin().run(thread, |object| object.enter(context.id(), &call, data));
        }
    }

    /// Runs a call's exit callbacks in the reverse order, so that the contexts nest.
    #[inline]
    pub(crate) fn exit(
        &mut self,
        thread: &Thread,
        record: &mut CallbackRecord,
        arguments: Arguments<'_>,
        start: Ticks,
        end: Ticks,
    ) {
        for Subscriber { context, external_id, data, .. } in self.with_callbacks().rev() {
            if context.has_flag(ContextFlags::TIMED_CALLBACKS) {
                record.set_times(thread.to_ns(start), thread.to_ns(end));
            } else {
                record.set_times(0, 0);
            }
            record.set_external_id(*external_id);
            let call = record.with_arguments(arguments);
            context.plugin().run(thread, |object| object.exit(context.id(), &call, data));
        }
    }

    /// Runs the callbacks for an event that is not a call.
    pub(crate) fn announce(&mut self, thread: &Thread, record: &RecordBuilder<'_>) {
        for Subscriber { context, external_id, data, .. } in &mut self.list {
            if !context.wants_callbacks(record.operation()) {
                continue;
            }
            let plugin = context.plugin();
            let words = record.for_context(*external_id, *data).to_words();
            plugin.run(thread, |object| object.event(context.id(), words[..].into(), data));
            if record.operation() == KernelDispatchOp::Enqueue
                && context.has_flag(ContextFlags::EACH_LAUNCH)
            {
                *external_id =
                    context.external_id_of_kernel(thread, &words).unwrap_or(*external_id);
                let words = record.for_context(*external_id, *data).to_words();
                plugin.run(thread, |object| object.enqueued(context.id(), words[..].into(), data));
            }
        }
    }

    /// Writes the event's record for each context that wants it.
    pub(crate) fn deliver(&self, thread: &Thread, record: &RecordBuilder<'_>) {
        self.deliver_call(thread, record, record);
    }

    /// Like [`deliver`](Self::deliver), with another record for the contexts that keep arguments.
    pub(crate) fn deliver_call(
        &self,
        thread: &Thread,
        plain: &RecordBuilder<'_>,
        with_arguments: &RecordBuilder<'_>,
    ) {
        for &Subscriber { context, external_id, data, .. } in &self.list {
            let wants = context.wants(plain.operation());
            if wants.contains(Wants::RECORDS) {
                let record = if wants.contains(Wants::ARGUMENTS) { with_arguments } else { plain };
                context.deliver(thread, record.for_context(external_id, data));
            }
        }
    }

    #[inline]
    fn with_callbacks(&mut self) -> impl DoubleEndedIterator<Item = &mut Subscriber> {
        self.list.iter_mut().filter(|subscriber| subscriber.wants_callback)
    }

    #[cold]
    fn hold_id(&mut self, thread: &Thread, id: CorrelationId) {
        let contexts = self.list.iter().map(|subscriber| subscriber.context);
        let waiting = contexts.filter(|context| context.wants_retirements());
        for context in waiting.clone() {
            context.delivery().await_room_to_retire();
        }
        self.hold = Some(Hold::new(thread.tracer(), id, waiting));
    }
}
