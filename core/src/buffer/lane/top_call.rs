//! The open call that is inside no other, and its call stack.
//!
//! An open call's record has no room for a stack, so one word of the header holds it. That word also
//! has a part of the call's id. So nobody has to clear it, and any thread may write it: a word that
//! comes too late names a call that is no longer open.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rocscope_plugin::{OwnedRecord, Record, StackId};

use super::Lane;
use super::header::{OPEN_CALLS, PUBLISHED, SHOWN_STACK, calls_in};
use super::open::OpenHeader;
use crate::buffer::record::CorrelationId;
use crate::buffer::ring;
use crate::clock::Ticks;

fn stack_in(word: u64, call: CorrelationId) -> Option<StackId> {
    StackId::new((word >> 32) as u32).filter(|_| word as u32 == call.0 as u32)
}

impl Lane {
    /// The id and the start of the call. If the thread moves on meanwhile, they may be of two calls.
    pub(crate) fn top_call(&self) -> Option<(CorrelationId, Ticks)> {
        let (_, tag) = ring::unpack(self.header[PUBLISHED].load(Acquire));
        let call = OpenHeader::read(|index| self.header[OPEN_CALLS + index].load(Acquire));
        (calls_in(tag) > 0).then(|| (call.id(), call.start()))
    }

    pub(crate) fn show_stack(&self, call: CorrelationId, stack: StackId) {
        let word = u64::from(stack.get()) << 32 | u64::from(call.0 as u32);
        self.header[SHOWN_STACK].store(word, Relaxed);
    }

    pub(crate) fn shows_stack_of(&self, call: CorrelationId) -> bool {
        stack_in(self.header[SHOWN_STACK].load(Relaxed), call).is_some()
    }
}

/// A copy of one of a lane's [open records](super::open_records), with its stack if the lane shows that.
pub fn with_shown_stack(lane: &[u64], open: Record<'_>) -> OwnedRecord {
    let word = lane.get(SHOWN_STACK).copied().unwrap_or(0);
    match stack_in(word, CorrelationId(open.correlation_id())) {
        Some(stack) => open.to_owned().with_stack(Some(stack)),
        None => open.to_owned(),
    }
}
