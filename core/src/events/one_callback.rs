//! A shortcut through the general path, for a call that only one context's plain callbacks want.
//!
//! Such a call is not stored and gives no work its scope, so it needs neither the lane nor the clock nor
//! a list of subscribers. Without the shortcut, the benchmark's rows for an empty callback pair miss
//! their target.

use std::num::NonZeroU32;

use rocscope_plugin::Operation;

use super::injection;
use crate::buffer::arguments::{Arguments, CallbackRecord, Outcome};
use crate::guard;
use crate::plugins::context::Context;
use crate::tracer::thread::{Nesting, Thread};

/// One call in progress, on the stack of its wrapper.
pub struct OneCallback {
    thread: &'static Thread,
    context: &'static Context,
    record: CallbackRecord,
    /// The word that the plugin carries from its enter callback to its exit callback.
    data: u64,
}

impl OneCallback {
    /// Gives an id to a call whose path is [`OneCallback`](crate::CallPath::OneCallback). Returns `None`
    /// if the call has to take the general path after all.
    #[inline(always)]
    pub fn admit(operation: Operation, nesting: Nesting) -> Option<Self> {
        guard::fast_entry(
            #[inline(always)]
            || {
                let thread = Thread::existing()?;
                let context = thread.tracer().contexts().only()?;
                // The contexts may have changed since the wrapper read the interest table.
                if !context.wants(operation).is_plain_callbacks()
                    || thread.ignores_call(nesting)
                    || thread.external_ids().was_ever_used()
                    || !guard::is_surely_outside_handlers()
                {
                    return None;
                }
                let id = thread.next_correlation_id();
                let record = CallbackRecord::new(thread.header(operation, id), thread.call());
                thread.enter_call(id, nesting);
                Some(Self { thread, context, record, data: 0 })
            },
        )
    }

    /// Runs the enter callback. Returns the status that the wrapper has to return in place of calling
    /// the runtime, if the plugin has asked for that.
    #[inline(always)]
    pub fn enter(&mut self, operation: Operation, arguments: Arguments<'_>) -> Option<NonZeroU32> {
        let Self { thread, context, record, data } = self;
        let call = record.with_arguments(arguments);
        context.plugin().run_from_program(thread, |object| object.enter(context.id(), &call, data));
        injection::take(thread, operation)
    }

    /// Ends the call, and runs the exit callback.
    #[inline(always)]
    pub fn exit(&mut self, outcome: &Outcome, arguments: Arguments<'_>) {
        self.leave();
        let Self { thread, context, record, data } = self;
        // A call during which the thread has forked returns in two processes. It belongs to the parent.
        if thread.tracer().is_current() {
            record.set_outcome(outcome);
            let call = record.with_arguments(arguments);
            context
                .plugin()
                .run_from_program(thread, |object| object.exit(context.id(), &call, data));
        }
    }

    #[inline(always)]
    fn leave(&self) {
        self.thread.leave_call(self.record.id(), self.record.parent());
    }
}

/// This is for an exception or a cancellation that unwinds through the call. After `exit` it would
/// change nothing, so a wrapper forgets the call instead.
impl Drop for OneCallback {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave();
    }
}
