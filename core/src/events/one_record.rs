//! A shortcut through the general path, for a call whose record only one context wants.
//!
//! The [fast path](FastCall) follows the call, so that the work which it launches has an origin. This adds
//! the times and the record. Without the shortcut, the benchmark's row for a call in an SDK client's buffer
//! takes twice as long.

use rocscope_plugin::Operation;

use super::fast_call::FastCall;
use crate::buffer::record::RecordBuilder;
use crate::clock::Ticks;
use crate::guard::{self, guarded};
use crate::plugins::context::Context;
use crate::tracer::thread::{Nesting, Thread};

/// What the record of a call in progress needs, beyond what its [`FastCall`] has.
pub struct OneRecord {
    context: &'static Context,
    operation: Operation,
    external_id: u64,
    start: Ticks,
}

impl OneRecord {
    /// Enters a call whose path is [`OneRecord`](crate::CallPath::OneRecord). Returns `None` if the call
    /// has to take the general path after all.
    #[inline(never)]
    pub fn enter(operation: Operation, nesting: Nesting) -> Option<(FastCall<false>, Self)> {
        let thread = Thread::existing()?;
        let context = thread.tracer().contexts().only()?;
        // The contexts may have changed since the wrapper read the interest table.
        if !context.wants(operation).is_plain_record() || !guard::is_surely_outside_handlers() {
            return None;
        }
        let call = FastCall::enter(operation, nesting)?;
        let external_id = context.external_id(thread, thread.header(operation, thread.call()));
        Some((call, Self { context, operation, external_id, start: Ticks::now() }))
    }

    /// Ends the call, and writes its record. `status` is as for [`FastCall::exit`].
    #[inline(never)]
    pub fn exit(&self, call: FastCall<false>, nesting: Nesting, status: u32) {
        let end = Ticks::now();
        let thread = call.thread();
        let header = thread.header(self.operation, thread.call()).in_ticks(self.start, end);
        let record = RecordBuilder::new(header)
            .parent(call.parent())
            .status(status.into())
            .for_context(self.external_id, 0);
        call.exit(nesting, status);
        // A call during which the thread has forked returns in two processes. It belongs to the parent.
        if thread.tracer().is_current() {
            guarded(
                #[inline(always)]
                || self.context.deliver(thread, record),
            );
        }
    }
}
