//! The fast path of a call, for when no plugin wants it.
//!
//! It writes what the [general path](crate::ActiveCall) would, in a fraction of the instructions. It is
//! inlined into each wrapper, and calls no function before the runtime's own, so the wrapper has no
//! arguments to save. For anything unusual it declines, and the wrapper takes the general path.

use std::mem::ManuallyDrop;

use rocscope_plugin::Operation;
use rocscope_plugin::abi::HEADER_WORDS;

use super::scope::Scope;
use crate::buffer::lane::{CallDepth, LaneWriter, OpenHeader};
use crate::buffer::record::{CorrelationId, RecordBuilder};
use crate::clock::Ticks;
use crate::guard;
use crate::tracer::stacks::may_be_slow;
use crate::tracer::thread::{Nesting, Thread};

/// A call that shows as open in its thread's lane, which also holds its start and its id. Unless
/// `IS_STORED`, it is neither timed nor recorded, and only gives its id to the work that it launches.
pub struct FastCall<const IS_STORED: bool> {
    thread: &'static Thread,
    parent: CorrelationId,
}

impl<const IS_STORED: bool> FastCall<IS_STORED> {
    /// Enters a call whose path is [`Stored`](crate::CallPath::Stored) or
    /// [`Followed`](crate::CallPath::Followed). Returns `None` if it has to take the general path.
    #[inline(always)]
    pub fn enter(operation: Operation, nesting: Nesting) -> Option<Self> {
        guard::fast_entry(
            #[inline(always)]
            || {
                let thread = Thread::existing().filter(|thread| !thread.is_hidden())?;
                // SAFETY: `fast_entry` refuses re-entry, and nothing below leaves this crate.
                let writer = unsafe { thread.writer_if_open() }?;
                let parent = thread.call();
                // Nearly all calls are inside no other, and get a copy of the code with a constant depth.
                if !parent.is_some() {
                    Self::open(thread, writer, CallDepth::TOP, operation, nesting)?;
                } else if thread.ignores_call(nesting) {
                    return None;
                } else {
                    std::hint::cold_path();
                    Self::open(thread, writer, writer.next_call()?, operation, nesting)?;
                }
                Some(Self { thread, parent })
            },
        )
    }

    #[inline(always)]
    fn open(
        thread: &Thread,
        writer: &mut LaneWriter,
        depth: CallDepth,
        operation: Operation,
        nesting: Nesting,
    ) -> Option<()> {
        let id = thread.try_next_correlation_id()?;
        thread.enter_call(id, nesting);
        let header = thread.header(operation, id);
        let start = if IS_STORED { Ticks::from_tsc() } else { Ticks::NONE };
        writer.open_call(depth, OpenHeader::new(header, start, IS_STORED));
        Some(())
    }

    #[inline(always)]
    pub(super) fn thread(&self) -> &'static Thread {
        self.thread
    }

    #[inline(always)]
    pub(super) fn parent(&self) -> CorrelationId {
        self.parent
    }

    /// Lets another thread find the call's stack if it does not end. The wrapper itself calls this.
    #[inline(always)]
    pub fn anchor_here(&self) {
        if !self.parent.is_some() {
            self.thread.shared().anchor().set_here(self.thread.call());
        }
    }

    /// The call's scope, if any work that it launches would be traced.
    #[inline(always)]
    pub fn scope(&self, operation: Operation, nesting: Nesting) -> Option<Scope> {
        if nesting == Nesting::Outermost { Scope::of(self.thread, operation) } else { None }
    }

    /// Ends the call. `status` is 0 for success, and for a function that returns no status.
    #[inline(always)]
    pub fn exit(self, nesting: Nesting, status: u32) {
        let call = ManuallyDrop::new(self);
        let is_closed = guard::fast_exit(
            #[inline(always)]
            || call.try_close(nesting, status),
        );
        if !is_closed {
            std::hint::cold_path();
            close_out_of_line(call.thread, call.parent, status);
        }
    }

    /// Closes a call that has succeeded quickly and has no parent, if its record fits into the segment.
    #[inline(always)]
    fn try_close(&self, nesting: Nesting, status: u32) -> bool {
        let thread = self.thread;
        if status != 0 || self.parent.is_some() || !thread.tracer().is_current() {
            return false;
        }
        // SAFETY: the lane was open when the call was entered, and is never closed. The thread has come
        // straight from the runtime, and nothing below leaves this crate.
        let writer = unsafe { thread.writer_if_open().unwrap_unchecked() };
        let mut record = None;
        if IS_STORED {
            let open = writer.call_at(CallDepth::TOP);
            let end = Ticks::from_tsc();
            if may_be_slow(open.start(), end) || !writer.has_room(HEADER_WORDS) {
                return false;
            }
            record = Some(RecordBuilder::new(open.ending_at(end)));
        }
        // SAFETY: `enter` has opened this call.
        unsafe { writer.close_call(record.as_ref()) };
        thread.return_to(CorrelationId::NONE, nesting);
        true
    }
}

/// This runs only if an exception or a thread's cancellation unwinds through the call.
impl<const IS_STORED: bool> Drop for FastCall<IS_STORED> {
    #[inline(always)]
    fn drop(&mut self) {
        close_out_of_line(self.thread, self.parent, 0);
    }
}

#[inline(never)]
fn close_out_of_line(thread: &Thread, parent: CorrelationId, status: u32) {
    let close = || {
        // SAFETY: the thread has come straight from the runtime, and closing runs no plugin code.
        if let Some(writer) = unsafe { thread.writer_if_open() } {
            let find_stack = |start, end| thread.stack_if_slow(start, end);
            thread.close_innermost_call(writer, parent, status.into(), find_stack);
        }
    };
    // A call during which the thread has forked returns in two processes. It belongs to the parent.
    if thread.tracer().is_current() {
        guard::fast_exit(|| guard::stop_panics(close));
    }
}
