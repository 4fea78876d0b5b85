//! A call, from enter to exit, whoever wants it and how. The commonest cases go by `quick`.

use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::{
    ARGUMENTS, EXTERNAL_ID, FIELDS_SHIFT, HEADER_WORDS, IN_TICKS, first_word,
};
use rocscope_plugin::{Operation, Reason};

use crate::buffer::lane::{MAX_OPEN_CALLS, SEEN};
use crate::buffer::record::RecordBuilder;
use crate::clock::ticks;
use crate::events::arguments::{Arguments, KeptArguments, Outcome};
use crate::plugins::context::Subscribers;
use crate::tracer::interest::Interest;
use crate::tracer::reentry;
use crate::tracer::thread::Thread;
use crate::{Origin, Scope, count_reentry, guard, guarded};

/// What a call does when it is made inside another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    /// It is traced, with the other as its parent.
    Any,
    /// Inside another call of this kind it is the runtime calling itself, and is not traced. Work
    /// that is launched during it bears its correlation id, however many calls lie in between.
    Outermost,
}

/// One call in progress, on the stack of the wrapper that makes it.
pub struct ActiveCall {
    /// `None` unless the call is being traced.
    pub(crate) thread: Option<&'static Thread>,
    pub(crate) operation: Operation,
    pub(crate) correlation: u64,
    pub(crate) is_stored: bool,
    pub(crate) audience: Option<Subscribers>,
    parent: u64,
    start: u64,
    /// It shows in the thread's lane.
    is_open: bool,
    stores_arguments: bool,
    /// It is the program's call, but cannot be traced, and has yet to be counted as lost.
    is_refused: bool,
}

impl ActiveCall {
    /// A call that has not been entered.
    #[inline]
    pub const fn new(operation: Operation) -> Self {
        Self {
            thread: None,
            operation,
            correlation: 0,
            is_stored: false,
            audience: None,
            parent: 0,
            start: 0,
            is_open: false,
            stores_arguments: false,
            is_refused: false,
        }
    }

    /// Runs the enter callbacks, shows the call as open, and reads the clock. Returns where to say
    /// what the work is that the call launches, if any would be traced.
    #[inline(never)]
    pub fn enter(&mut self, nesting: Nesting, packed: &Arguments) -> Option<Scope> {
        self.is_refused = guard::is_reentered();
        let scope = if self.is_refused { None } else { guarded(|| self.open(nesting, packed)) };
        self.count_if_refused();
        scope.flatten()
    }

    #[inline(always)]
    fn open(&mut self, nesting: Nesting, packed: &Arguments) -> Option<Scope> {
        let thread = self.identify(nesting, packed)?;
        self.start = if self.is_timed() { ticks() } else { 0 };
        let open = [self.first_word(thread), self.start, self.is_stored.into(), self.correlation];
        // SAFETY: the closure only writes to the lane.
        let opened = unsafe {
            thread.with_writer(|writer| {
                let tag = writer.producer.tag();
                (tag & MAX_OPEN_CALLS < MAX_OPEN_CALLS).then(|| {
                    writer.lane().set_open_call(tag, open);
                    writer.producer.publish_tag(tag + 1);
                    writer.lane().count(SEEN, self.operation.domain_id(), self.is_stored.into());
                })
            })
        };
        self.is_open = opened.flatten().is_some();
        thread.call.set(self.correlation);
        if nesting == Nesting::Outermost {
            thread.outermost_call.set(self.correlation);
        }
        Scope::of(thread, self.operation)
    }

    /// Reads the clock, writes the record, and runs the exit callbacks.
    #[inline(never)]
    pub fn exit(&mut self, outcome: &Outcome, packed: &Arguments) {
        let end = if self.start == 0 { 0 } else { ticks() };
        // A call that forked returns in two processes, and is the parent's.
        let Some(thread) = self.thread.take().filter(|thread| thread.tracer.is_current()) else {
            return;
        };
        guarded(|| {
            thread.leave_call(self.correlation, self.parent);
            if self.is_open && self.stores_arguments {
                self.close_with_arguments(thread, end, outcome, packed);
            } else if self.is_open {
                self.close(thread, end, outcome.status.into());
            } else if self.is_stored {
                self.count_too_deep(thread);
            }
            if self.audience.is_some() {
                self.tell_contexts_of_exit(thread, end, outcome, packed);
                self.audience = None;
            }
        });
    }

    /// Runs the enter callbacks of a call that takes no time worth recording. It ends with
    /// [`exit_marker`](Self::exit_marker), and then may be recorded as a mark or begin a range.
    #[inline(never)]
    pub fn enter_marker(&mut self, packed: &Arguments) {
        self.is_refused = guard::is_reentered();
        if self.is_refused {
            return;
        }
        guarded(|| self.identify(Nesting::Any, packed));
        if self.audience.as_ref().is_some_and(Subscribers::has_timed_callbacks) {
            self.start = ticks();
        }
    }

    /// Runs the exit callbacks of a brief call.
    #[inline]
    pub fn exit_marker(&mut self, outcome: &Outcome, packed: &Arguments) {
        // A signal handler may have forked since the enter, and the call is then the parent's.
        self.thread = self.thread.filter(|thread| thread.tracer.is_current());
        if let (Some(thread), Some(_)) = (self.thread, &self.audience) {
            let end = if self.start == 0 { 0 } else { ticks() };
            guarded(|| self.call_exit(thread, end, outcome, packed));
        }
    }

    /// Records a brief call as an instant with a text, inside the thread's innermost range.
    pub fn record_mark(&mut self, text: &[u8]) {
        let Some(thread) = self.take_thread() else { return };
        guarded(|| {
            let now = ticks();
            let header = [self.first_word(thread), now, now, self.correlation];
            let mark = RecordBuilder {
                parent: thread.range.get(),
                text: Some(thread.tracer.truncate_text(self.operation, text)),
                ..RecordBuilder::new(header)
            };
            if self.is_stored {
                mark.store(thread, SEEN, 1);
            }
            if let Some(audience) = self.audience.take() {
                audience.deliver(thread, &mark);
            }
        });
    }

    /// Begins a range that any thread may end, with the id and the subscribers of this call.
    pub fn start_range(&mut self) -> Option<Origin> {
        let thread = self.take_thread()?;
        let subscribers = self.audience.take();
        Some(Origin::start_range(
            thread,
            self.operation,
            self.correlation,
            self.is_stored,
            subscribers,
        ))
    }

    /// The thread of a brief call that is now to be recorded, if it is traced.
    #[inline]
    pub(crate) fn take_thread(&mut self) -> Option<&'static Thread> {
        self.count_if_refused();
        self.thread.take()
    }

    #[inline]
    fn count_if_refused(&mut self) {
        if std::mem::take(&mut self.is_refused) {
            count_reentry(self.operation);
        }
    }

    /// Gives the call its id and its audience, and runs the enter callbacks.
    #[inline(always)]
    fn identify(&mut self, nesting: Nesting, packed: &Arguments) -> Option<&'static Thread> {
        let Some(thread) = Thread::current() else {
            // The starting thread gets here only from a plugin's `start`.
            self.is_refused = !guard::state().is_starting.get();
            return None;
        };
        thread.tracer.obey_deferred_requests();
        let interest = Interest::of(self.operation);
        if interest.is_empty() {
            return None;
        }
        let is_nested = nesting == Nesting::Outermost && thread.outermost_call.get() != 0;
        if thread.is_hidden() || is_nested {
            self.is_refused = reentry::is_wanted_here(self.operation)
                && !guard::is_own_thread()
                && guard::is_in_signal_handler();
            return None;
        }
        // A plugin is free to call `malloc`.
        if interest.contains(Interest::CONTEXTS) && guard::has_interrupted_c_library() {
            self.is_refused = true;
            return None;
        }
        self.thread = Some(thread);
        self.correlation = thread.next_correlation_id();
        self.parent = thread.call.get();
        self.is_stored =
            interest.contains(Interest::STORE) && !thread.shared.is_paused.load(Relaxed);
        self.stores_arguments = self.is_stored && interest.contains(Interest::ARGUMENTS);
        if interest.contains(Interest::CONTEXTS) {
            self.tell_contexts_of_enter(thread, packed);
        }
        Some(thread)
    }

    #[inline]
    fn first_word(&self, thread: &Thread) -> u64 {
        first_word(self.operation, thread.id.get()) | IN_TICKS
    }

    #[inline]
    fn is_timed(&self) -> bool {
        self.is_stored || self.audience.as_ref().is_some_and(Subscribers::needs_times)
    }

    /// Turns the open call into a record, in one published step.
    #[inline(always)]
    fn close(&mut self, thread: &Thread, end: u64, status: u64) {
        let first = self.first_word(thread);
        // SAFETY: the closure only writes to the lane.
        let is_kept = unsafe {
            thread.with_writer(|writer| {
                let tag = writer.producer.tag() - 1;
                if !self.is_stored {
                    writer.producer.publish_tag(tag);
                    true
                } else if self.parent | status == 0 {
                    let record = [first, self.start, end, self.correlation];
                    writer.push(HEADER_WORDS, tag, |words| words.copy_from_slice(&record))
                } else {
                    let record = [
                        first | 2 << FIELDS_SHIFT,
                        self.start,
                        end,
                        self.correlation,
                        self.parent,
                        status,
                    ];
                    writer.push(record.len(), tag, |words| words.copy_from_slice(&record))
                }
            })
        };
        if is_kept != Some(true) {
            thread.count_dropped(self.operation.domain_id());
        }
    }

    #[inline(never)]
    fn close_with_arguments(
        &mut self,
        thread: &Thread,
        end: u64,
        outcome: &Outcome,
        packed: &Arguments,
    ) {
        let kept = KeptArguments::new(packed, outcome);
        let record = kept.add_to(self.draft(thread, end, outcome.status.into()));
        // SAFETY: the closure only writes to the lane.
        let is_kept = unsafe {
            thread.with_writer(|writer| {
                writer.push(record.length(), writer.producer.tag() - 1, |words| record.write(words))
            })
        };
        if is_kept != Some(true) {
            thread.count_dropped(self.operation.domain_id());
        }
    }

    fn draft(&self, thread: &Thread, end: u64, status: u64) -> RecordBuilder<'static> {
        RecordBuilder {
            parent: self.parent,
            status,
            ..RecordBuilder::new([self.first_word(thread), self.start, end, self.correlation])
        }
    }

    #[cold]
    pub(crate) fn count_too_deep(&self, thread: &Thread) {
        let domain = self.operation.domain_id();
        // SAFETY: the closure only writes to the lane.
        unsafe { thread.with_writer(|writer| writer.lane().count(SEEN, domain, 1)) };
        thread.tracer.board.note(domain, Reason::TOO_DEEP, 1);
    }

    #[inline(never)]
    fn tell_contexts_of_enter(&mut self, thread: &'static Thread, packed: &Arguments) {
        let header = [first_word(self.operation, thread.id.get()), 0, 0, self.correlation];
        let audience = self.audience.insert(Subscribers::default());
        audience.gather(thread, header, &[self.operation]);
        if audience.has_callbacks() {
            let record = callback_record(header, self.parent);
            call_back(thread, audience, record, [0, 0], packed, false);
        }
    }

    #[inline(never)]
    fn tell_contexts_of_exit(
        &mut self,
        thread: &'static Thread,
        end: u64,
        outcome: &Outcome,
        packed: &Arguments,
    ) {
        self.call_exit(thread, end, outcome, packed);
        if let Some(audience) = self.audience.as_ref().filter(|audience| audience.has_records()) {
            let plain = self.draft(thread, end, outcome.status.into());
            let kept = audience.needs_arguments().then(|| KeptArguments::new(packed, outcome));
            audience.deliver_either(
                thread,
                &plain,
                &kept.as_ref().map_or(plain, |kept| kept.add_to(plain)),
            );
        }
    }

    #[inline]
    fn call_exit(
        &mut self,
        thread: &'static Thread,
        end: u64,
        outcome: &Outcome,
        packed: &Arguments,
    ) {
        let Some(audience) = self.audience.as_mut().filter(|audience| audience.has_callbacks())
        else {
            return;
        };
        let times = match audience.has_timed_callbacks() {
            true => [thread.to_ns(self.start), thread.to_ns(end)],
            false => [0, 0],
        };
        let header = [first_word(self.operation, thread.id.get()), 0, 0, self.correlation];
        let mut record = callback_record(header, self.parent);
        outcome.write_to(&mut record);
        call_back(thread, audience, record, times, packed, true);
    }

    /// Lets go of what the frame still has. If the thread is in the call, an exception or a
    /// cancellation is unwinding through it. It ends here, with no exit callback, since the function
    /// has no result.
    #[inline(never)]
    fn release(&mut self) {
        guarded(|| {
            let thread = self.thread.take().filter(|thread| thread.tracer.is_current());
            if let Some(thread) = thread.filter(|thread| thread.call.get() == self.correlation) {
                thread.leave_call(self.correlation, self.parent);
                if self.is_open {
                    self.close(thread, ticks(), 0);
                } else if self.is_stored {
                    self.count_too_deep(thread);
                }
            }
            self.audience = None;
        });
    }
}

impl Drop for ActiveCall {
    #[inline]
    fn drop(&mut self) {
        if self.thread.is_some() || self.audience.is_some() {
            self.release();
        }
    }
}

/// A call's record up to its arguments, which callbacks are given apart.
pub(crate) type CallbackRecord = [u64; HEADER_WORDS + ARGUMENTS];

#[inline]
pub(crate) fn callback_record(
    [first, _, _, correlation]: [u64; HEADER_WORDS],
    parent: u64,
) -> CallbackRecord {
    [first | (ARGUMENTS as u64) << FIELDS_SHIFT, 0, 0, correlation, parent, 0, 0, 0, 0, 0, 0]
}

#[inline(always)]
fn call_back(
    thread: &Thread,
    audience: &mut Subscribers,
    mut record: CallbackRecord,
    times: [u64; 2],
    packed: &Arguments,
    has_returned: bool,
) {
    for subscriber in audience.listeners.iter_mut().filter(|subscriber| subscriber.wants_callback) {
        let context = subscriber.context;
        [record[1], record[2]] = if context.has_timed_callbacks() { times } else { [0, 0] };
        record[HEADER_WORDS + EXTERNAL_ID] = subscriber.external_id;
        let call = packed.with_record(&record);
        context.plugin.run(thread, |plugin| match has_returned {
            false => plugin.enter(context.id, &call, &mut subscriber.data),
            true => plugin.exit(context.id, &call, &mut subscriber.data),
        });
    }
}
