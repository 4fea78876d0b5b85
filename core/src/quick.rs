//! The two ways of a call that are common enough to be worth a path of their own: into the stored
//! trace and nowhere else, and to one plugin's callbacks and nowhere else. Each does what a
//! [`Frame`] would, in a third of the instructions; whatever they decline goes there.

use std::sync::atomic::Ordering::Acquire;

use rocscope_plugin::Operation;
use rocscope_plugin::abi::{FIELDS_SHIFT, HEADER_WORDS, IN_TICKS, STATUS, first_word};

use crate::call::{CallbackRecord, callback_record};
use crate::clock::counter;
use crate::context::Context;
use crate::interest::Interest;
use crate::lane::{LaneWriter, MAX_OPEN_CALLS, SEEN};
use crate::thread::Thread;
use crate::{Arguments, Frame, Nesting, Scope};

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
        close(call.thread, call.parent, status);
    }

    #[inline(never)]
    fn open<const IS_STORED: bool, const IS_OUTERMOST: bool>(operation: Operation) -> Option<Self> {
        Self::open_inline(Thread::existing()?, operation, IS_STORED, IS_OUTERMOST)
    }

    #[inline(always)]
    fn open_inline(
        thread: &'static Thread,
        operation: Operation,
        is_stored: bool,
        is_outermost: bool,
    ) -> Option<Self> {
        // SAFETY: nothing below runs plugin code or makes a traced call.
        let writer = unsafe { thread.writer_if_open() }?;
        let tag = writer.producer.tag();
        if thread.is_hidden.get()
            || is_outermost && thread.outermost_call.get() != 0
            || tag & MAX_OPEN_CALLS == MAX_OPEN_CALLS
        {
            return None;
        }
        let id = thread.next_correlation_id();
        let parent = thread.call.replace(id);
        if is_outermost {
            thread.outermost_call.set(id);
        }
        let first = first_word(operation, thread.id.get()) | IN_TICKS;
        writer.lane().set_open_call(
            tag,
            [first, if is_stored { counter() } else { 0 }, is_stored.into(), id],
        );
        writer.producer.publish_tag(tag + 1);
        if is_stored {
            writer.lane().count(SEEN, operation.domain_id(), 1);
        }
        Some(Self { thread, parent })
    }
}

/// An exception or a thread's cancellation is unwinding through the call.
impl Drop for QuickCall {
    #[inline]
    fn drop(&mut self) {
        close(self.thread, self.parent, 0);
    }
}

#[inline(never)]
fn close(thread: &Thread, parent: u64, status: u32) {
    close_inline(thread, parent, status);
}

#[inline(always)]
fn close_inline(thread: &Thread, parent: u64, status: u32) {
    // A call that forked returns in two processes, and is the parent's.
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let Some(writer) = (unsafe { thread.writer_if_open() }).filter(|_| thread.tracer.is_current())
    else {
        return;
    };
    let tag = writer.producer.tag() - 1;
    let [first, start, is_stored, id] = writer.lane().open_call(tag);
    let record = [first, start, if is_stored == 0 { 0 } else { counter() }, id];
    thread.leave_call(id, parent);
    if is_stored == 0 {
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
    let [first, start, _, id] = writer.lane().open_call(tag);
    let fields = if parent | u64::from(status) == 0 { 0 } else { 2 };
    let record = [first | (fields as u64) << FIELDS_SHIFT, start, end, id, parent, status.into()];
    let write =
        |words: &mut [u64]| words.iter_mut().zip(record).for_each(|(word, value)| *word = value);
    if !writer.push(HEADER_WORDS + fields, tag, write) {
        thread.count_dropped(Operation::from_code(first as u32).domain_id());
    }
}

/// A call that needs its arguments, on the stack of the wrapper that makes it.
pub struct AnyCall(State);

#[allow(clippy::large_enum_variant)]
enum State {
    NotEntered,
    /// One context wants plain callbacks, and no one wants anything else.
    OneCallback {
        call: QuickCall,
        context: &'static Context,
        record: CallbackRecord,
        data: u64,
    },
    General(Frame),
}

impl AnyCall {
    /// A call that has not been entered.
    #[inline(always)]
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(State::NotEntered)
    }

    /// Enters it. Returns where to say what the work is that it launches, if any would be traced.
    #[inline(never)]
    pub fn enter(
        &mut self,
        operation: Operation,
        nesting: Nesting,
        packed: &Arguments,
    ) -> Option<Scope> {
        let Some((call, context)) = open_for_one_callback(operation, nesting) else {
            return self.enter_frame(operation, nesting, packed);
        };
        let thread = call.thread;
        let record = callback_record(
            [first_word(operation, thread.id.get()), 0, 0, thread.call.get()],
            call.parent,
            0,
        );
        // It has not been entered, so there is nothing to drop.
        std::mem::forget(std::mem::replace(
            &mut self.0,
            State::OneCallback { call, context, record, data: 0 },
        ));
        if let State::OneCallback { record, data, .. } = &mut self.0 {
            let raw = packed.as_raw_call(record);
            context.plugin.run(thread, |plugin| plugin.enter(context.id, &raw, data));
        }
        Scope::of(thread, operation)
    }

    /// Ends it. `status` is 0 for success, and for a function that returns no status.
    #[inline(never)]
    pub fn exit(&mut self, status: u32, packed: &Arguments) {
        match &mut self.0 {
            State::OneCallback { call, context, record, data } => {
                let thread = call.thread;
                close_inline(thread, call.parent, 0);
                record[HEADER_WORDS + STATUS] = status.into();
                let raw = packed.as_raw_call(record);
                if thread.tracer.is_current() {
                    context.plugin.run(thread, |plugin| plugin.exit(context.id, &raw, data));
                }
                // The call is closed, which is all that dropping it would do.
                std::mem::forget(std::mem::replace(&mut self.0, State::NotEntered));
            }
            State::General(_) => self.exit_frame(status, packed),
            State::NotEntered => {}
        }
    }

    #[inline(never)]
    fn enter_frame(
        &mut self,
        operation: Operation,
        nesting: Nesting,
        packed: &Arguments,
    ) -> Option<Scope> {
        self.0 = State::General(Frame::new(operation));
        let State::General(frame) = &mut self.0 else { return None };
        frame.enter(nesting, packed);
        Scope::of(frame.thread?, operation)
    }

    #[inline(never)]
    fn exit_frame(&mut self, status: u32, packed: &Arguments) {
        if let State::General(frame) = &mut self.0 {
            frame.exit(status, packed);
        }
        self.0 = State::NotEntered;
    }
}

#[inline(always)]
fn open_for_one_callback(
    operation: Operation,
    nesting: Nesting,
) -> Option<(QuickCall, &'static Context)> {
    Interest::of(operation).contains(Interest::ONE_CALLBACK).then_some(())?;
    let thread = Thread::existing().filter(|thread| !thread.has_external_ids.get())?;
    // SAFETY: the pointer is null, or to a context, which is never freed.
    let context = unsafe { thread.tracer.only_context.load(Acquire).as_ref() };
    // Contexts may have changed since the interest was read.
    let context = context.filter(|context| context.subscriptions.callbacks.contains(operation))?;
    Some((
        QuickCall::open_inline(thread, operation, false, nesting == Nesting::Outermost)?,
        context,
    ))
}
