//! The way of a call that one context wants plain callbacks for, and that no one else wants. It does
//! what an [`ActiveCall`](crate::ActiveCall) would, in a fraction of the instructions. Such a call is not
//! stored and gives no work its scope, so it does not show in the lane.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::Ordering::Acquire;

use abi_stable::std_types::RSlice;
use rocscope_plugin::Operation;
use rocscope_plugin::abi::{ARGUMENTS, HEADER_WORDS, PARENT, RawCall, first_word};

use crate::events::call::{CallbackRecord, callback_record};
use crate::plugins::context::Context;
use crate::tracer::thread::Thread;
use crate::{Arguments, Nesting, Outcome, Scope, guard};

/// What both callbacks are given, laid out once on the wrapper's stack.
pub struct OneCallback {
    record: CallbackRecord,
    data: u64,
    /// It points to `record`, and into the wrapper's packer.
    call: RawCall<'static>,
}

impl OneCallback {
    /// Enters the call in `place`, and runs the enter callback; unless it has to be an `ActiveCall` after all.
    ///
    /// # Safety
    /// `packed` stays as it is until the exit, unless that is given new arguments.
    #[inline(always)]
    pub unsafe fn enter<'a>(
        place: &'a mut MaybeUninit<Self>,
        operation: Operation,
        nesting: Nesting,
        packed: Arguments<'_>,
    ) -> Option<Entered<'a>> {
        let (thread, context, [id, parent]) = guard::quickly(
            #[inline(always)]
            || Self::identify(operation, nesting),
        )?;
        let record = callback_record([first_word(operation, thread.id.get()), 0, 0, id], parent);
        let place = place.as_mut_ptr();
        // SAFETY: the place is ours for as long as the result lives, and is reached only by this pointer.
        unsafe { place.write(Self { record, data: 0, call: Self::raw_call(place, packed) }) };
        let entered = Entered { thread, context, place, borrowed: PhantomData };
        entered.call_back::<false>();
        Some(entered)
    }

    /// Enters the call on its thread. Returns the thread, the context, and the call's id and parent.
    #[inline(always)]
    fn identify(
        operation: Operation,
        nesting: Nesting,
    ) -> Option<(&'static Thread, &'static Context, [u64; 2])> {
        let thread = Thread::existing()
            .filter(|thread| !thread.has_external_ids.get() && !thread.is_hidden())?;
        // SAFETY: the pointer is null, or to a context, which is never freed.
        let context = unsafe { thread.tracer.only_context.load(Acquire).as_ref() }?;
        let is_outermost = nesting == Nesting::Outermost;
        // Contexts may have changed since the interest was read.
        if !context.subscriptions.callbacks.contains(operation)
            || is_outermost && thread.outermost_call.get() != 0
            || !guard::is_surely_outside_handlers()
        {
            return None;
        }
        let id = thread.next_correlation_id();
        if is_outermost {
            thread.outermost_call.set(id);
        }
        Some((thread, context, [id, thread.call.replace(id)]))
    }

    /// # Safety
    /// The result is read only while the place and `packed` are whole, and no one writes to them.
    #[inline(always)]
    unsafe fn raw_call(place: *const Self, packed: Arguments<'_>) -> RawCall<'static> {
        let Arguments { words, texts } = packed;
        // SAFETY: each pointer has that many items behind it, for as long as the caller vouches.
        unsafe {
            let record = (&raw const (*place).record).cast();
            RawCall {
                record: RSlice::from_raw_parts(record, HEADER_WORDS + ARGUMENTS),
                arguments: RSlice::from_raw_parts(words.as_ptr(), words.len()),
                texts: RSlice::from_raw_parts(texts.as_ptr().cast(), texts.len()),
            }
        }
    }
}

/// A [`OneCallback`] that has been entered.
pub struct Entered<'a> {
    thread: &'static Thread,
    context: &'static Context,
    place: *mut OneCallback,
    borrowed: PhantomData<&'a mut OneCallback>,
}

impl Entered<'_> {
    /// Where to say what the work is that the call launches, if any would be traced.
    #[inline(always)]
    pub fn scope(&self, operation: Operation) -> Option<Scope> {
        Scope::of(self.thread, operation)
    }

    /// Ends the call, and runs the exit callback, with these arguments if they may have changed.
    #[inline(always)]
    pub fn exit(self, outcome: &Outcome, repacked: Option<Arguments<'_>>) {
        let mut this = ManuallyDrop::new(self);
        this.leave();
        // SAFETY: the place is whole and ours, no callback is running, and the arguments outlast the next.
        unsafe {
            outcome.write_to(&mut (*this.place).record);
            repacked
                .inspect(|packed| (*this.place).call = OneCallback::raw_call(this.place, *packed));
        }
        // A call that forked returns in two processes, and is the parent's.
        if this.thread.tracer.is_current() {
            this.call_back::<true>();
        }
    }

    #[inline(always)]
    fn leave(&self) {
        // SAFETY: the place is whole and ours.
        let record = unsafe { &(*self.place).record };
        self.thread.leave_call(record[HEADER_WORDS - 1], record[HEADER_WORDS + PARENT]);
    }

    #[inline(always)]
    fn call_back<const HAS_RETURNED: bool>(&self) {
        // SAFETY: the place is whole and ours, and `call` does not point to `data`.
        let (call, data) = unsafe { (&(*self.place).call, &mut (*self.place).data) };
        self.context.plugin.run_from_program(self.thread, |plugin| match HAS_RETURNED {
            false => plugin.enter(self.context.id, call, data),
            true => plugin.exit(self.context.id, call, data),
        });
    }
}

/// An exception or a thread's cancellation is unwinding through the call.
impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave();
    }
}
