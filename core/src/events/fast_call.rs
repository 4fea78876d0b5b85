//! The ways of a call that only the stored trace wants, or that only says where its thread is. Each
//! does what an [`ActiveCall`](crate::ActiveCall) would, in a fraction of the instructions; whatever they decline
//! goes there.

use rocscope_plugin::Operation;
use rocscope_plugin::abi::{FIELDS_SHIFT, HEADER_WORDS, IN_TICKS, first_word};

use crate::buffer::lane::{LaneWriter, MAX_OPEN_CALLS, SEEN};
use crate::clock::counter;
use crate::tracer::interest::Interest;
use crate::tracer::thread::Thread;
use crate::{Nesting, Scope, guard};

/// Which way a call is likely to go.
pub enum CallPath {
    /// Straight to the runtime.
    Untraced,
    /// By a [`FastCall`].
    Stored,
    /// By a [`FastCall`] that is not stored.
    Followed,
    /// By a [`OneCallback`](crate::OneCallback).
    OneCallback,
    /// By a [`QuickCall`] or an `ActiveCall`.
    Other,
}

impl CallPath {
    /// The way of a call to this operation, by one relaxed load.
    #[inline(always)]
    pub fn of(operation: Operation) -> Self {
        match Interest::of(operation) {
            interest if interest.is_empty() => Self::Untraced,
            interest if interest.difference(Interest::SCOPE) == Interest::STORE => Self::Stored,
            Interest::SCOPE => Self::Followed,
            interest if interest.contains(Interest::ONE_CALLBACK) => Self::OneCallback,
            _ => Self::Other,
        }
    }
}

/// A call that is inside no other, as nearly all are. With no parent and a known place in the
/// lane it is short enough to stand in each wrapper, which then has no arguments to save.
pub struct FastCall<const IS_STORED: bool>(&'static Thread);

impl<const IS_STORED: bool> FastCall<IS_STORED> {
    /// Enters a call whose way is [`CallPath::Stored`] or [`CallPath::Followed`].
    #[inline(always)]
    pub fn enter(operation: Operation, nesting: Nesting) -> Option<Self> {
        guard::quickly(
            #[inline(always)]
            || Self::open(operation, nesting),
        )
    }

    #[inline(always)]
    fn open(operation: Operation, nesting: Nesting) -> Option<Self> {
        let thread =
            Thread::existing().filter(|thread| thread.call.get() == 0 && !thread.is_hidden())?;
        // SAFETY: nothing below runs plugin code or makes a traced call.
        let writer = unsafe { thread.writer_if_open() }?;
        let id = thread.ready_correlation_id()?;
        thread.call.set(id);
        if nesting == Nesting::Outermost {
            thread.outermost_call.set(id);
        }
        let (first, lane) = (first_word(operation, thread.id.get()) | IN_TICKS, *writer.lane());
        lane.set_open_call(0, [first, if IS_STORED { counter() } else { 0 }, IS_STORED.into(), id]);
        writer.producer.raise_tag(1);
        if IS_STORED {
            lane.count(SEEN, operation.domain_id(), 1);
        }
        Some(Self(thread))
    }

    /// Where to say what the work is that the call launches, if any would be traced.
    #[inline(always)]
    pub fn scope(&self, operation: Operation, nesting: Nesting) -> Option<Scope> {
        if nesting == Nesting::Outermost { Scope::of(self.0, operation) } else { None }
    }

    /// Ends the call. `status` is 0 for success, and for a function that returns no status.
    #[inline(always)]
    pub fn exit(self, nesting: Nesting, status: u32) {
        let thread = std::mem::ManuallyDrop::new(self).0;
        let is_closed = guard::end_quickly(
            #[inline(always)]
            || Self::try_close(thread, nesting, status),
        );
        if !is_closed {
            std::hint::cold_path();
            close_guarded(thread, 0, status);
        }
    }

    /// Ends the call if it has succeeded, and its record fits the segment.
    #[inline(always)]
    fn try_close(thread: &Thread, nesting: Nesting, status: u32) -> bool {
        let is_outermost = nesting == Nesting::Outermost;
        if status != 0
            || !thread.tracer.is_current()
            || is_outermost && thread.graphs.is_launching()
        {
            return false;
        }
        // SAFETY: the lane was open as the call was entered, which raised its tag, and stays so. Nothing
        // here runs plugin code or makes a traced call.
        let is_closed = unsafe {
            let writer = thread.writer_if_open().unwrap_unchecked();
            let lane = *writer.lane();
            if !IS_STORED {
                writer.producer.lower_tag(1);
            }
            !IS_STORED
                || writer.producer.try_close::<HEADER_WORDS>(HEADER_WORDS, 1, |words| {
                    let (end, (first, start, id)) = (counter(), lane.open_call(0));
                    words.copy_from_slice(&[first, start, end, id]);
                })
        };
        if !is_closed {
            return false;
        }
        thread.call.set(0);
        if is_outermost {
            thread.outermost_call.set(0);
            thread.stream.set(0);
        }
        true
    }
}

/// An exception or a thread's cancellation is unwinding through the call.
impl<const IS_STORED: bool> Drop for FastCall<IS_STORED> {
    #[inline(always)]
    fn drop(&mut self) {
        close_guarded(self.0, 0, 0);
    }
}

/// A call that shows as open in its thread's lane. That is also where its start and its id are kept.
pub struct QuickCall {
    thread: &'static Thread,
    parent: u64,
}

impl QuickCall {
    /// Enters a call that only the sink wants, or that only says where the thread is.
    #[inline(always)]
    pub fn enter(operation: Operation, nesting: Nesting) -> Option<Self> {
        let interest = Interest::of(operation).difference(Interest::SCOPE);
        match (interest == Interest::STORE, interest.is_empty(), nesting == Nesting::Outermost) {
            (true, _, true) => Self::open::<true, true>(operation),
            (true, _, false) => Self::open::<true, false>(operation),
            (_, true, true) => Self::open::<false, true>(operation),
            _ => None,
        }
    }

    /// Where to say what the work is that the call launches, if any would be traced.
    #[inline]
    pub fn scope(&self, operation: Operation) -> Option<Scope> {
        Scope::of(self.thread, operation)
    }

    /// Ends the call. `status` is 0 for success, and for a function that returns no status.
    #[inline(always)]
    pub fn exit(self, status: u32) {
        let call = std::mem::ManuallyDrop::new(self);
        close_guarded(call.thread, call.parent, status);
    }

    #[inline(never)]
    fn open<const IS_STORED: bool, const IS_OUTERMOST: bool>(operation: Operation) -> Option<Self> {
        let open = || Self::open_in_lane::<IS_STORED, IS_OUTERMOST>(operation);
        guard::quickly(|| guard::stop_panics(open)?)
    }

    #[inline(always)]
    fn open_in_lane<const IS_STORED: bool, const IS_OUTERMOST: bool>(
        operation: Operation,
    ) -> Option<Self> {
        let thread = Thread::existing()?;
        // SAFETY: nothing below runs plugin code or makes a traced call.
        let writer = unsafe { thread.writer_if_open() }?;
        let tag = writer.producer.tag();
        if thread.is_hidden()
            || IS_OUTERMOST && thread.outermost_call.get() != 0
            || tag & MAX_OPEN_CALLS == MAX_OPEN_CALLS
        {
            return None;
        }
        let id = thread.next_correlation_id();
        let parent = thread.call.replace(id);
        if IS_OUTERMOST {
            thread.outermost_call.set(id);
        }
        let first = first_word(operation, thread.id.get()) | IN_TICKS;
        writer.lane().set_open_call(
            tag,
            [first, if IS_STORED { counter() } else { 0 }, IS_STORED.into(), id],
        );
        writer.producer.publish_tag(tag + 1);
        if IS_STORED {
            writer.lane().count(SEEN, operation.domain_id(), 1);
        }
        Some(Self { thread, parent })
    }
}

/// An exception or a thread's cancellation is unwinding through the call.
impl Drop for QuickCall {
    #[inline]
    fn drop(&mut self) {
        close_guarded(self.thread, self.parent, 0);
    }
}

/// Ends the calls that a thread has left by `longjmp`, or by an exit that could not unwind them.
pub(crate) fn close_all(thread: &Thread) {
    for _ in 0..MAX_OPEN_CALLS {
        close(thread, 0, 0);
    }
}

#[inline(never)]
fn close_guarded(thread: &Thread, parent: u64, status: u32) {
    guard::end_quickly(|| guard::stop_panics(|| close(thread, parent, status)));
}

/// Ends the thread's innermost open call. The caller is in a guard.
#[inline(always)]
fn close(thread: &Thread, parent: u64, status: u32) {
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let Some(writer) = (unsafe { thread.writer_if_open() }) else { return };
    // A call that forked returns in two processes, and is the parent's.
    if !thread.tracer.is_current() || writer.producer.tag() & MAX_OPEN_CALLS == 0 {
        return;
    }
    let tag = writer.producer.tag() - 1;
    let ((first, start, id), is_stored) =
        (writer.lane().open_call(tag), writer.lane().is_open_call_stored(tag));
    let record = [first, start, if is_stored { counter() } else { 0 }, id];
    thread.leave_call(id, parent);
    if !is_stored {
        writer.producer.publish_tag(tag);
    } else if parent | u64::from(status) != 0
        || !writer.producer.try_push(HEADER_WORDS, tag, |words| words.copy_from_slice(&record))
    {
        write_with_care(thread, writer, record[2], parent, status);
    }
}

/// Writes a record that has a parent or a status, or that needs a new segment.
#[inline(never)]
fn write_with_care(thread: &Thread, writer: &mut LaneWriter, end: u64, parent: u64, status: u32) {
    let tag = writer.producer.tag() - 1;
    let (first, start, id) = writer.lane().open_call(tag);
    let fields = if parent | u64::from(status) == 0 { 0 } else { 2 };
    let record = [first | (fields as u64) << FIELDS_SHIFT, start, end, id, parent, status.into()];
    let write =
        |words: &mut [u64]| words.iter_mut().zip(record).for_each(|(word, value)| *word = value);
    if !writer.push(HEADER_WORDS + fields, tag, write) {
        thread.count_dropped(Operation::from_code(first as u32).domain_id());
    }
}
