//! Work that begins on one thread and may end on another: a kernel, or a range with an id.

use std::sync::OnceLock;

use rocscope_plugin::{KernelDispatchOp, MemoryOp, Operation, Payload, Reason};

use super::indirect::{self, BY_AGENT, BY_WORKER, FLAGS};
use crate::buffer::board::{Backlog, InFlightSlot, SLOT_RECORD_WORDS};
use crate::buffer::lane::Count;
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::clock::Ticks;
use crate::guard;
use crate::plugins::subscribers::Subscribers;
use crate::tracer::interest::Interest;
use crate::tracer::origin_extras::OriginExtras;
use crate::tracer::reentry;
use crate::tracer::thread::Thread;

/// Who launched some work, and when. That is all that a post-mortem needs of an [`Origin`].
#[derive(Clone, Copy)]
pub struct LaunchSite {
    thread: u32,
    /// The code of the operation of the call with the correlation id, or 0.
    call: u32,
    correlation: CorrelationId,
    /// The stream's id, with the [`FLAGS`] of work whose origin is still to be resolved.
    stream: u64,
    tick: Ticks,
}

impl LaunchSite {
    /// The id of the stream that the call named, or 0.
    #[inline]
    pub fn stream_id(&self) -> u64 {
        self.stream & !FLAGS
    }

    /// Shows the work on the board as unfinished.
    pub fn show(
        &self,
        slot: &mut InFlightSlot,
        key: u64,
        operation: Operation,
        payload: &impl Payload,
        backlog: Backlog,
    ) {
        let header = self.header_in_ticks(operation, Ticks::NONE);
        let record = || RecordBuilder::new(header).payload(payload.as_words()).to_words();
        slot.show_work(key, Backlog { call: self.call, ..backlog }, record);
    }

    /// Shows a launch of the kernel that the slot shows already, unless it is empty.
    #[inline]
    pub fn show_again(
        &self,
        slot: &mut InFlightSlot,
        operation: Operation,
        payload: &impl Payload,
        backlog: Backlog,
    ) {
        let header = self.header_in_ticks(operation, Ticks::NONE);
        let draft = RecordBuilder::new(header).payload(payload.as_words());
        let record = &mut [0; SLOT_RECORD_WORDS][..draft.length()];
        draft.write(record);
        slot.overwrite(Backlog { call: self.call, ..backlog }, record);
    }

    #[inline]
    fn header_in_ticks(&self, operation: Operation, end: Ticks) -> Header {
        Header::new(operation, self.thread, self.correlation).in_ticks(self.tick, end)
    }
}

/// Where some work came from, and who wanted it then.
#[derive(Clone)]
pub struct Origin {
    site: LaunchSite,
    /// A bit for each domain whose record of it is to be stored.
    stored: u32,
    range: CorrelationId,
    extras: OriginExtras,
}

#[inline]
fn domain_bit(operation: Operation) -> u32 {
    const { assert!(rocscope_plugin::abi::MAX_DOMAINS <= u32::BITS as usize) };
    1 << (operation.domain_id() % 32)
}

impl Origin {
    /// The calling thread's scope, for work that may be told of as any of these operations, of which
    /// the first is the main one. It is `None` if no one wants any of them.
    ///
    /// It may run plugin code, so the caller holds no lock.
    #[inline(always)]
    pub fn capture(operations: &[Operation]) -> Option<Self> {
        let thread = thread_for_new_work(operations[0])?;
        let (mut stored, mut has_contexts) = (0, false);
        for &operation in operations {
            let interest = Interest::of(operation);
            stored |= if interest.contains(Interest::STORE) { domain_bit(operation) } else { 0 };
            has_contexts |= interest.contains(Interest::CONTEXTS);
        }
        if thread.is_paused() {
            stored = 0;
        }
        if stored == 0 && !has_contexts {
            return None;
        }
        let call = [thread.outermost_call(), thread.call()].into_iter().find(|id| id.is_some());
        let correlation = call.unwrap_or_else(|| thread.next_correlation_id());
        // First, so that its time leaves out the plugins' code.
        let extras = match has_contexts {
            true => Self::gather(thread, correlation, operations),
            false => OriginExtras::default(),
        };
        Some(Self::new(thread, stored, correlation, extras))
    }

    /// As [`capture`](Self::capture), for a kernel. A kernel that no one wants still has an origin
    /// if later kernels are known by their order, as a graph's and a worker's are.
    #[inline(always)]
    pub fn capture_launch(operations: &[Operation]) -> Option<Self> {
        Self::capture(operations).or_else(Self::of_unwanted_launch)
    }

    #[inline(never)]
    fn of_unwanted_launch() -> Option<Self> {
        let thread = Thread::existing().filter(|thread| !thread.is_hidden())?;
        let is_counted = thread.graphs().is_launching() || workers().is_some();
        is_counted.then(|| Self::new(thread, 0, thread.outermost_call(), OriginExtras::default()))
    }

    /// Completes the origin of a kernel, now that its packet shows the agent and whether the kernel
    /// is the program's or the runtime's own. It is called once for each kernel, in their order.
    #[inline(always)]
    pub fn resolve(&mut self, agent_id: u32, is_programs: bool) {
        if self.site.stream & FLAGS != 0 {
            self.resolve_indirect(agent_id, is_programs);
        }
    }

    #[cold]
    fn resolve_indirect(&mut self, agent_id: u32, is_programs: bool) {
        if self.site.stream & BY_AGENT != 0 {
            self.site.stream = indirect::stream_on(self.site.correlation, agent_id);
        } else if is_programs
            && let Some(workers) = workers()
            && let Some(origin) = workers.take_launch(self.stream_id(), agent_id)
        {
            *self = origin;
        }
    }

    #[inline(never)]
    fn gather(
        thread: &'static Thread,
        correlation: CorrelationId,
        operations: &[Operation],
    ) -> OriginExtras {
        let mut audience = Subscribers::default();
        let header = thread.header(operations[0], correlation);
        audience.gather(thread, header, operations);
        OriginExtras::of(Some(audience))
    }

    #[inline(always)]
    fn new(thread: &Thread, stored: u32, correlation: CorrelationId, extras: OriginExtras) -> Self {
        let call = thread.operation_of_open_call(correlation).map_or(0, Operation::code);
        let thread_id = thread.id();
        let mut stream = thread.stream();
        if !thread.outermost_call().is_some()
            && let Some(workers) = workers()
        {
            stream = workers.stream_of_calling_thread() | BY_WORKER;
        }
        Self {
            site: LaunchSite { thread: thread_id, call, correlation, stream, tick: Ticks::now() },
            stored,
            range: thread.range(),
            extras,
        }
    }

    /// Gives the work's records the text of the calling thread's innermost range.
    #[inline(always)]
    pub fn named_after_range(self) -> Self {
        let text = Thread::existing().and_then(Thread::range_text);
        Self { extras: self.extras.with_text(text), ..self }
    }

    /// Keeps the record of this operation out of the stored trace, before it has begun.
    #[inline]
    pub fn leave_unstored(&mut self, operation: Operation) {
        self.stored &= !domain_bit(operation);
    }

    /// Whether anyone wants it as this operation.
    #[inline]
    pub fn is_wanted_as(&self, operation: Operation) -> bool {
        self.is_stored(operation)
            || self.extras.subscribers().is_some_and(|audience| audience.wants(operation))
    }

    /// The correlation id of the innermost range that was open, or 0.
    #[inline]
    pub fn range_id(&self) -> u64 {
        self.range.0
    }

    /// The id of the stream that the call named, or 0.
    #[inline]
    pub fn stream_id(&self) -> u64 {
        self.site.stream_id()
    }

    /// Who launched it.
    #[inline]
    pub fn launch_site(&self) -> LaunchSite {
        self.site
    }

    /// When it was captured, in nanoseconds.
    pub fn time_ns(&self) -> u64 {
        Thread::current().map_or(0, |thread| thread.to_ns(self.site.tick))
    }

    /// Whether [`announce`](Self::announce) of this operation would run any callback.
    #[inline]
    pub fn has_callbacks(&self, operation: Operation) -> bool {
        self.extras.subscribers().is_some_and(|audience| audience.has_callbacks_for(operation))
    }

    /// Enters the work in the ledger as unfinished.
    #[inline(always)]
    pub fn begin(&self, operation: Operation) {
        if let Some(thread) = Thread::current().filter(|_| self.is_stored(operation)) {
            thread.with_writer(|writer| {
                writer.add(Count::InFlight, operation.domain_id(), 1);
                writer.add(Count::Seen, operation.domain_id(), 1);
            });
            if self.site.stream & BY_WORKER != 0 {
                note_no_origin(thread, operation);
            }
        }
    }

    /// Runs the callbacks for a step of the work. The caller holds no lock.
    pub fn announce(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        let draft =
            RecordBuilder::new(self.header(operation, times_ns)).payload(payload.as_words());
        if let Some((audience, thread)) = self.extras.subscribers_mut().zip(Thread::current()) {
            audience.announce(thread, &draft);
        }
    }

    /// Ends the work: runs the callbacks and writes the records. The caller holds no lock.
    pub fn finish(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        self.announce(operation, times_ns, payload);
        let record = RecordBuilder::new(self.header(operation, times_ns));
        self.record(&record.payload(payload.as_words()).text(self.extras.text()));
    }

    /// Begins and ends work that has taken from the capture until now. The caller holds no lock.
    pub fn finish_now(mut self, operation: Operation, payload: &impl Payload) {
        let end_ns = Thread::current().map_or(0, |thread| thread.to_ns(Ticks::now()));
        self.begin(operation);
        self.finish(operation, [self.time_ns(), end_ns], payload);
    }

    /// Begins a range that any thread may end.
    pub(crate) fn start_range(
        thread: &Thread,
        operation: Operation,
        correlation: CorrelationId,
        is_stored: bool,
        subscribers: Option<Subscribers>,
    ) -> Self {
        let stored = if is_stored { domain_bit(operation) } else { 0 };
        let origin = Self::new(thread, stored, correlation, OriginExtras::of(subscribers));
        origin.begin(operation);
        origin
    }

    /// Shows such a range on the board as unfinished.
    pub fn show_range(&self, slot: &mut InFlightSlot, operation: Operation, text: &[u8]) {
        let draft =
            RecordBuilder::new(self.site.header_in_ticks(operation, Ticks::NONE)).text(text);
        slot.show(&draft.cut_to(SLOT_RECORD_WORDS).to_words());
    }

    /// Ends such a range now.
    pub fn stop_range(self, operation: Operation, text: &[u8]) {
        let header = self.site.header_in_ticks(operation, Ticks::now());
        self.record(&RecordBuilder::new(header).parent(self.range).text(text));
    }

    #[inline]
    fn is_stored(&self, operation: Operation) -> bool {
        self.stored & domain_bit(operation) != 0
    }

    fn record(&self, draft: &RecordBuilder<'_>) {
        let Some(thread) = Thread::current() else { return };
        if self.is_stored(draft.operation()) {
            thread.store(draft, Count::InFlight, -1);
        }
        if let Some(audience) = self.extras.subscribers() {
            audience.deliver(thread, draft);
        }
    }

    fn header(&self, operation: Operation, [start, end]: [u64; 2]) -> Header {
        Header::new(operation, self.site.thread, self.site.correlation).in_ns(start, end)
    }
}

/// The calling thread's state, if work that it launches now can be traced. The caller is in a guard, and
/// holds no lock.
#[inline(always)]
fn thread_for_new_work(operation: Operation) -> Option<&'static Thread> {
    if guard::is_writing() {
        reentry::count_reentry(operation);
        return None;
    }
    let thread = Thread::current().filter(|thread| !thread.is_hidden())?;
    reentry::obey_deferred_requests(thread.tracer());
    Some(thread)
}

#[cold]
fn note_no_origin(thread: &Thread, operation: Operation) {
    if operation == KernelDispatchOp::Complete || operation == MemoryOp::Copy {
        thread.tracer().board().note(operation.domain_id(), Reason::NO_ORIGIN, 1);
    }
}

/// What a domain knows of a runtime's worker threads.
pub trait Workers: Sync {
    /// The id of the stream that the calling thread works for, or 0. It runs no plugin code.
    fn stream_of_calling_thread(&self) -> u64;

    /// The origin of the next kernel of the program's on this stream, if that is certain.
    fn take_launch(&self, stream_id: u64, agent_id: u32) -> Option<Origin>;
}

static WORKERS: OnceLock<&'static dyn Workers> = OnceLock::new();

/// Says that this process's work is launched by worker threads.
pub fn set_workers(workers: &'static dyn Workers) {
    WORKERS.get_or_init(|| workers);
}

#[inline(always)]
fn workers() -> Option<&'static dyn Workers> {
    WORKERS.get().copied()
}
