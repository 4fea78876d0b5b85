//! The general path of a call. It handles every case, including those that the shorter paths decline.
//!
//! The enter callbacks run before the clock is read, and the exit callbacks after it is read again. So
//! a call's times leave out the plugins' code.

use std::num::NonZeroU32;

use rocscope_plugin::{Operation, Reason, StackId};

use super::origin::Origin;
use super::scope::Scope;
use super::{injection, range};
use crate::buffer::arguments::{Arguments, CallbackRecord, KeptArguments, Outcome};
use crate::buffer::lane::{Count, OpenHeader};
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::clock::Ticks;
use crate::guard::{self, guarded};
use crate::plugins::subscribers::Subscribers;
use crate::tracer::interest::Interest;
use crate::tracer::thread::{Nesting, Thread};
use crate::tracer::{reentry, startup};

/// One call in progress, on the stack of its wrapper.
///
/// A runtime's call goes through [`enter`](Self::enter) and [`exit`](Self::exit). A marker's call takes
/// no time worth recording. It goes through [`enter_marker`](Self::enter_marker) and
/// [`exit_marker`](Self::exit_marker), and may then become a mark or a range.
pub struct ActiveCall {
    operation: Operation,
    /// This is `None` unless the call is being traced.
    thread: Option<&'static Thread>,
    id: CorrelationId,
    parent: CorrelationId,
    start: Ticks,
    stack: Option<StackId>,
    /// The domain has asked for a stack, if the call is stored.
    keeps_stack: bool,
    subscribers: Option<Subscribers>,
    injected_failure: Option<NonZeroU32>,
    is_stored: bool,
    stores_arguments: bool,
    /// The call shows as open in the thread's lane.
    is_open: bool,
    /// The call is the program's but cannot be traced, and has yet to be counted as lost.
    is_refused: bool,
}

impl ActiveCall {
    /// Creates a call that has not been entered.
    #[inline]
    pub const fn new(operation: Operation) -> Self {
        Self {
            operation,
            thread: None,
            id: CorrelationId::NONE,
            parent: CorrelationId::NONE,
            start: Ticks::NONE,
            stack: None,
            keeps_stack: false,
            subscribers: None,
            injected_failure: None,
            is_stored: false,
            stores_arguments: false,
            is_open: false,
            is_refused: false,
        }
    }

    /// Has the call stored with its stack, unless the user wants no stacks. This comes before the enter.
    #[inline]
    pub fn keep_stack(&mut self) {
        self.keeps_stack = true;
    }

    /// Lets another thread find the stack of the entered call if it does not end. The calling function
    /// must not return while the call is open.
    #[inline(always)]
    pub fn anchor_here(&self) {
        if let Some(thread) = self.thread
            && !self.parent.is_some()
        {
            thread.shared().anchor().set_here(self.id);
        }
    }

    /// Runs the enter callbacks, reads the clock, and shows the call as open. Returns the call's scope
    /// if any work that it launches would be traced.
    #[inline(never)]
    pub fn enter(&mut self, nesting: Nesting, arguments: &Arguments) -> Option<Scope> {
        self.is_refused = guard::is_reentered();
        let scope = if self.is_refused { None } else { guarded(|| self.open(nesting, arguments)) };
        self.count_if_refused();
        scope.flatten()
    }

    /// The status that the wrapper has to return in place of calling the runtime, if a plugin has
    /// asked for that.
    #[inline(always)]
    pub fn injected_failure(&self) -> Option<NonZeroU32> {
        self.injected_failure
    }

    /// Reads the clock, writes the records, and runs the exit callbacks.
    #[inline(never)]
    pub fn exit(&mut self, outcome: &Outcome, arguments: &Arguments) {
        let end = self.end_time();
        let Some(thread) = self.take_thread_of_this_process() else { return };
        guarded(|| {
            let record = self.record(thread, end, outcome.status());
            if self.stores_arguments || self.subscribers.is_some() {
                self.close_with_arguments(thread, &record, end, outcome, arguments);
            } else {
                self.close(thread, &record);
            }
        });
    }

    /// Runs the enter callbacks of a marker's call.
    #[inline(never)]
    pub fn enter_marker(&mut self, arguments: &Arguments) {
        self.is_refused = guard::is_reentered();
        if self.is_refused {
            return;
        }
        guarded(|| self.admit(Nesting::Any, arguments));
        if self.subscribers.as_ref().is_some_and(Subscribers::has_timed_callbacks) {
            self.start = Ticks::now();
        }
    }

    /// Runs the exit callbacks of a marker's call.
    #[inline]
    pub fn exit_marker(&mut self, outcome: &Outcome, arguments: &Arguments) {
        self.thread = self.take_thread_of_this_process();
        if let Some(thread) = self.thread
            && self.subscribers.is_some()
        {
            let end = self.end_time();
            guarded(|| self.run_exit_callbacks(thread, end, outcome, arguments));
        }
    }

    /// Records a marker's call as an instant with a text, inside the thread's innermost range.
    pub fn record_mark(&mut self, text: &[u8]) {
        let Some(thread) = self.take_thread_of_marker() else { return };
        guarded(|| {
            let now = Ticks::now();
            let mark = RecordBuilder::new(self.header(thread).in_ticks(now, now))
                .parent(thread.range())
                .text(thread.tracer().truncate_text(self.operation, text));
            if self.is_stored {
                thread.store(&mark, Count::Seen, 1);
            }
            if let Some(subscribers) = self.subscribers.take() {
                subscribers.deliver(thread, &mark);
            }
        });
    }

    /// Opens a range at this level, which takes over the id and the subscribers of a marker's call.
    pub fn push_range(&mut self, level: i32, text: &[u8]) {
        let Some(thread) = self.take_thread_of_marker() else { return };
        guarded(|| {
            let subscribers = self.subscribers.take().filter(Subscribers::outlasts_callbacks);
            range::push(thread, self.header(thread), self.is_stored, level, text, subscribers);
        });
    }

    /// Like [`push_range`](Self::push_range), for a range that any thread may end.
    pub fn start_range(&mut self) -> Option<Origin> {
        let thread = self.take_thread_of_marker()?;
        let subscribers = self.subscribers.take();
        Some(Origin::start_range(thread, self.operation, self.id, self.is_stored, subscribers))
    }

    /// Decides whether the call is traced. If so, gives it an id and runs the enter callbacks.
    #[inline(always)]
    fn admit(&mut self, nesting: Nesting, arguments: &Arguments) -> Option<&'static Thread> {
        let Some(thread) = Thread::current() else {
            // The starting thread gets here only from a plugin's `start`, whose calls are not traced.
            self.is_refused = !startup::is_starting();
            return None;
        };
        reentry::obey_deferred_requests(thread.tracer());
        let interest = Interest::of(self.operation);
        if interest.is_empty() {
            return None;
        }
        if thread.ignores_call(nesting) {
            // A signal handler that has interrupted a plugin or the runtime makes the program's calls.
            self.is_refused = reentry::is_wanted_here(self.operation)
                && !guard::is_own_thread()
                && guard::is_in_signal_handler();
            return None;
        }
        // A plugin is free to call `malloc`, which would deadlock here.
        if interest.contains(Interest::CONTEXTS) && guard::has_interrupted_c_library() {
            self.is_refused = true;
            return None;
        }
        self.thread = Some(thread);
        self.id = thread.next_correlation_id();
        self.parent = thread.call();
        self.is_stored = interest.contains(Interest::STORE) && !thread.is_paused();
        self.stores_arguments = self.is_stored && interest.contains(Interest::ARGUMENTS);
        if interest.contains(Interest::STACK) || self.keeps_stack {
            self.capture_stack(thread, interest, nesting);
        }
        if interest.contains(Interest::CONTEXTS) {
            self.run_enter_callbacks(thread, arguments);
        }
        Some(thread)
    }

    #[inline(never)]
    fn capture_stack(&mut self, thread: &Thread, interest: Interest, nesting: Nesting) {
        let is_kept = self.is_stored && thread.tracer().stacks().are_stored();
        if !interest.contains(Interest::STACK) && !is_kept {
            return;
        }
        self.stack = thread.stack();
        if nesting == Nesting::Outermost {
            thread.stacks().set_of_call(self.id, self.stack);
        }
        if let Some(stack) = thread.stack_to_store(self.stack)
            && let Some(lane) = thread.shared().lane()
            && !self.parent.is_some()
        {
            lane.show_stack(self.id, stack);
        }
    }

    #[inline(always)]
    fn open(&mut self, nesting: Nesting, arguments: &Arguments) -> Option<Scope> {
        let thread = self.admit(nesting, arguments)?;
        if self.is_stored || self.subscribers.as_ref().is_some_and(Subscribers::needs_times) {
            self.start = Ticks::now();
        }
        let header = OpenHeader::new(self.header(thread), self.start, self.is_stored);
        thread.with_writer(|writer| {
            if let Some(depth) = writer.next_call() {
                writer.open_call(depth, header);
                self.is_open = true;
            }
        });
        thread.enter_call(self.id, nesting);
        Scope::of(thread, self.operation)
    }

    /// Takes the thread out of the call, and stores the record if the call is stored.
    #[inline(always)]
    fn close(&self, thread: &Thread, record: &RecordBuilder<'_>) {
        thread.leave_call(self.id, self.parent);
        if self.is_open {
            let record = self.is_stored.then(|| record.stack(thread.stack_to_store(self.stack)));
            if thread.with_writer(|writer| thread.close_call(writer, record.as_ref())).is_none() {
                thread.count_dropped(self.operation);
            }
        } else if self.is_stored {
            self.count_too_deep(thread);
        }
    }

    /// Closes a call whose arguments are needed again, by its records or by its callbacks.
    #[inline(never)]
    fn close_with_arguments(
        &mut self,
        thread: &Thread,
        plain: &RecordBuilder<'_>,
        end: Ticks,
        outcome: &Outcome,
        arguments: &Arguments,
    ) {
        let injected = self.injected_failure.map(Outcome::injected);
        let outcome = injected.as_ref().unwrap_or(outcome);
        let plain = &injected.as_ref().map_or(*plain, |injected| injected.mark(*plain));
        let are_kept = self.stores_arguments
            || self.subscribers.as_ref().is_some_and(Subscribers::needs_arguments);
        let kept = are_kept.then(|| KeptArguments::new(self.operation, arguments, outcome));
        let full = kept.as_ref().map_or(*plain, |kept| kept.add_to(*plain));
        self.close(thread, if self.stores_arguments { &full } else { plain });
        self.run_exit_callbacks(thread, end, outcome, arguments);
        if let Some(subscribers) = self.subscribers.as_ref().filter(|all| all.has_records()) {
            subscribers.deliver_call(thread, plain, &full);
        }
        self.subscribers = None;
    }

    #[inline(never)]
    fn run_enter_callbacks(&mut self, thread: &Thread, arguments: &Arguments) {
        let header = self.header(thread);
        let subscribers = self.subscribers.insert(Subscribers::default());
        subscribers.gather(thread, header, &[self.operation]);
        if subscribers.has_callbacks() {
            let mut record = CallbackRecord::new(header, self.parent);
            record.set_stack(self.stack);
            subscribers.enter(thread, &mut record, *arguments);
            self.injected_failure = injection::take(thread, self.operation);
        }
    }

    #[inline]
    fn run_exit_callbacks(
        &mut self,
        thread: &Thread,
        end: Ticks,
        outcome: &Outcome,
        arguments: &Arguments,
    ) {
        let header = self.header(thread);
        if let Some(subscribers) = self.subscribers.as_mut().filter(|all| all.has_callbacks()) {
            let mut record = CallbackRecord::new(header, self.parent);
            record.set_outcome(outcome);
            record.set_stack(self.stack);
            subscribers.exit(thread, &mut record, *arguments, self.start, end);
        }
    }

    #[inline(always)]
    fn header(&self, thread: &Thread) -> Header {
        thread.header(self.operation, self.id)
    }

    /// The record of a call that has ended. A slow one gets its stack now.
    #[inline(always)]
    fn record(&mut self, thread: &Thread, end: Ticks, status: u64) -> RecordBuilder<'static> {
        if self.is_stored && self.stack.is_none() {
            self.stack = thread.stack_if_slow(self.start, end);
        }
        let header = self.header(thread).in_ticks(self.start, end);
        RecordBuilder::new(header).parent(self.parent).status(status).stack(self.stack)
    }

    #[inline(always)]
    fn end_time(&self) -> Ticks {
        if self.start == Ticks::NONE { Ticks::NONE } else { Ticks::now() }
    }

    /// A call during which the thread has forked returns in two processes. It belongs to the parent.
    #[inline(always)]
    fn take_thread_of_this_process(&mut self) -> Option<&'static Thread> {
        self.thread.take().filter(|thread| thread.tracer().is_current())
    }

    /// A refused marker counts as lost only here, because not every marker's call has a record.
    #[inline]
    fn take_thread_of_marker(&mut self) -> Option<&'static Thread> {
        self.count_if_refused();
        self.thread.take()
    }

    #[inline]
    fn count_if_refused(&mut self) {
        if std::mem::take(&mut self.is_refused) {
            reentry::count_reentry(self.operation);
        }
    }

    #[cold]
    fn count_too_deep(&self, thread: &Thread) {
        let domain = self.operation.domain_id();
        thread.with_writer(|writer| writer.add(Count::Seen, domain, 1));
        thread.tracer().board().note(domain, Reason::TOO_DEEP, 1);
    }

    /// If the thread is still in the call, an exception or a cancellation is unwinding through it. The
    /// call then ends here. It gets no exit callback, because the function has no result.
    #[inline(never)]
    fn release(&mut self) {
        guarded(|| {
            if let Some(thread) = self.take_thread_of_this_process()
                && thread.call() == self.id
            {
                let record = self.record(thread, Ticks::now(), 0);
                self.close(thread, &record);
            }
            self.subscribers = None;
        });
    }
}

impl Drop for ActiveCall {
    #[inline]
    fn drop(&mut self) {
        if self.thread.is_some() || self.subscribers.is_some() {
            self.release();
        }
    }
}
