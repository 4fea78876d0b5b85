//! Work that begins on one thread and may end on another: a kernel, a copy, or a range with an id.
//!
//! An [`Origin`] is captured on the thread that asks for the work. It keeps that thread's call, stream and
//! range, and who wanted the work at that moment. Whichever thread sees the work end writes the records
//! from it.

use std::sync::OnceLock;

use rocscope_plugin::{
    DependencyOp, KernelArgumentsOp, KernelDispatchOp, MemoryOp, Operation, Payload, Reason,
    StackId,
};

use super::indirect::{self, BY_AGENT, BY_WORKER, FLAGS};
use super::subject;
use crate::buffer::board::{Backlog, InFlightSlot, SLOT_RECORD_WORDS};
use crate::buffer::lane::Count;
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::clock::Ticks;
use crate::guard;
use crate::plugins::subscribers::Subscribers;
use crate::settings::Switches;
use crate::tracer::interest::{BARRIERS, Interest};
use crate::tracer::origin_extras::OriginExtras;
use crate::tracer::reentry;
use crate::tracer::thread::Thread;

/// Who launched some work, and when. A post-mortem needs no more of an [`Origin`] than this.
///
/// It is packed so that an origin, which each launch copies, has no padding.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub struct LaunchSite {
    thread: u32,
    /// The code of the operation of the call that has the correlation id, or 0.
    call: u32,
    correlation: CorrelationId,
    /// The stream's id. It has [`FLAGS`] while the origin is still to be [resolved](Origin::resolve).
    stream: u64,
    tick: Ticks,
    stack: Option<StackId>,
}

impl LaunchSite {
    /// The id of the stream that the call named, or 0.
    #[inline(always)]
    pub fn stream_id(&self) -> u64 {
        self.stream & !FLAGS
    }

    /// The thread that launched the work.
    pub fn thread(&self) -> u32 {
        self.thread
    }

    /// The correlation id of the work.
    pub fn correlation_id(&self) -> u64 {
        self.correlation.0
    }

    /// The function that the thread was in. With none, it is an operation that is no call.
    #[inline]
    pub fn call(&self) -> Operation {
        Operation::from_code(self.call)
    }

    /// The address of the [event or host function](crate::Scope::set_subject) that the call named, or 0. It
    /// is only kept for a short while.
    pub fn subject(&self) -> u64 {
        subject::get(self.correlation)
    }

    /// When the work was launched, in nanoseconds.
    #[inline]
    pub fn time_ns(&self) -> u64 {
        Thread::current().map_or(0, |thread| thread.to_ns(self.tick))
    }

    /// Shows the work on the board as unfinished. `key` tells it from the other work that the slot may show.
    pub fn show(
        &self,
        slot: &mut InFlightSlot,
        key: u64,
        operation: Operation,
        payload: &impl Payload,
        backlog: Backlog,
    ) {
        let header = self.header_in_ticks(operation, Ticks::NONE);
        let record = || self.record(header, payload).to_words();
        slot.show_work(key, Backlog { call: self.call, ..backlog }, record);
    }

    /// Shows a launch in a slot that is empty, or that shows an earlier launch of the same kernel.
    #[inline(always)]
    pub fn show_again(
        &self,
        slot: &mut InFlightSlot,
        operation: Operation,
        payload: &impl Payload,
        backlog: Backlog,
    ) {
        let header = self.header_in_ticks(operation, Ticks::NONE);
        let record = self.record(header, payload);
        let words = &mut [0; SLOT_RECORD_WORDS][..record.length()];
        record.write(words);
        slot.overwrite(Backlog { call: self.call, ..backlog }, words);
    }

    #[inline(always)]
    fn record<'a>(&self, header: Header, payload: &'a impl Payload) -> RecordBuilder<'a> {
        RecordBuilder::new(header).stack(self.stack).payload(payload.as_words())
    }

    #[inline(always)]
    fn header_in_ticks(&self, operation: Operation, end: Ticks) -> Header {
        Header::new(operation, self.thread, self.correlation).in_ticks(self.tick, end)
    }
}

/// The domains whose records of some work are to be stored.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct StoredDomains(u32);

const _: () = assert!(rocscope_plugin::abi::MAX_DOMAINS <= u32::BITS as usize);

impl StoredDomains {
    const NONE: Self = Self(0);

    #[inline(always)]
    fn with(self, operation: Operation, is_stored: bool) -> Self {
        Self(self.0 | u32::from(is_stored).wrapping_shl(operation.domain_id().into()))
    }

    #[inline(always)]
    fn without(self, operation: Operation) -> Self {
        Self(self.0 & !Self::NONE.with(operation, true).0)
    }

    #[inline(always)]
    fn contains(self, operation: Operation) -> bool {
        self.without(operation) != self
    }
}

/// The first half of capturing an [`Origin`], which is the half that may run plugin code. The second half
/// only loads and stores, so it can be done under a lock and straight into the place where the origin stays.
pub struct PendingOrigin {
    thread: &'static Thread,
    stored: StoredDomains,
    stack: Option<StackId>,
    correlation: CorrelationId,
    extras: OriginExtras,
}

impl PendingOrigin {
    /// Completes the origin, with the present time.
    #[inline(always)]
    pub fn stamp(self) -> Origin {
        let Self { thread, stored, stack, correlation, extras } = self;
        let worker = workers().filter(|_| !thread.outermost_call().is_some());
        let stream = worker
            .map_or(thread.stream(), |workers| workers.stream_of_calling_thread() | BY_WORKER);
        let call = thread.operation_of_open_call(correlation).map_or(0, Operation::code);
        let site = LaunchSite {
            thread: thread.id(),
            call,
            correlation,
            stream,
            tick: Ticks::now(),
            stack,
        };
        Origin { site, stored, range: thread.range(), extras }
    }

    /// Whether some context has to hear of the kernel on this same thread.
    #[inline(always)]
    pub fn needs_own_thread(&self) -> bool {
        self.extras.subscribers().is_some_and(Subscribers::take_each_launch)
    }

    #[inline(always)]
    pub(super) fn of_launch(thread: &'static Thread, operations: &[Operation]) -> Option<Self> {
        if !may_trace_new_work(thread, operations[0]) {
            return None;
        }
        let is_renamed = thread.tracer().settings().switches.contains(Switches::RENAME_KERNELS);
        let wanted = Self::if_wanted(thread, operations, is_renamed);
        let is_counted = || thread.graphs().is_launching() || workers().is_some();
        if wanted.is_some() || !is_counted() || thread.graphs().is_skipped() {
            return wanted;
        }
        let correlation = thread.outermost_call();
        Some(Self {
            thread,
            stored: StoredDomains::NONE,
            stack: None,
            correlation,
            extras: OriginExtras::NONE,
        })
    }

    #[inline(always)]
    fn if_wanted(
        thread: &'static Thread,
        operations: &[Operation],
        is_renamed: bool,
    ) -> Option<Self> {
        let mut stored = StoredDomains::NONE;
        let mut combined = Interest::empty();
        for &operation in operations {
            let interest = Interest::of(operation);
            stored = stored.with(operation, interest.contains(Interest::STORE));
            combined |= interest;
        }
        // A queue's slot may turn out to be a barrier, which only needs some domain to be stored.
        if stored == StoredDomains::NONE && operations[0] == KernelDispatchOp::Complete {
            let barrier = DependencyOp::Barrier.operation();
            stored = stored.with(barrier, Interest::of(barrier).contains(Interest::STORE));
        }
        let has_contexts = combined.contains(Interest::CONTEXTS);
        if thread.is_paused() {
            stored = StoredDomains::NONE;
        }
        if stored == StoredDomains::NONE && !has_contexts || thread.graphs().is_skipped() {
            return None;
        }
        let open_call =
            [thread.outermost_call(), thread.call()].into_iter().find(|id| id.is_some());
        let correlation = open_call.unwrap_or_else(|| thread.next_correlation_id());
        let mut stack = None;
        let mut extras = OriginExtras::NONE;
        if combined.intersects(Interest::CONTEXTS | Interest::STACK) || is_renamed {
            std::hint::cold_path();
            if combined.contains(Interest::STACK) {
                stack = stack_of_new_work(thread, operations[0]);
            }
            if has_contexts || is_renamed {
                let operations = has_contexts.then_some(operations);
                extras = gather_extras(thread, correlation, operations, is_renamed);
            }
        }
        Some(Self { thread, stored, stack, correlation, extras })
    }
}

/// An origin that has no extras and needs no resolving, so that a copy of it is only some words.
#[derive(Clone, Copy)]
pub struct PlainOrigin<'a>(&'a Origin);

impl PlainOrigin<'_> {
    /// Copies it.
    #[inline(always)]
    pub fn to_origin(self) -> Origin {
        Origin { extras: OriginExtras::NONE, ..*self.0 }
    }
}

/// Where some work came from, and who wanted it then.
pub struct Origin {
    site: LaunchSite,
    stored: StoredDomains,
    range: CorrelationId,
    extras: OriginExtras,
}

impl Clone for Origin {
    #[inline]
    fn clone(&self) -> Self {
        let thread = if self.extras.is_none() { None } else { Thread::current() };
        let extras =
            thread.map_or(OriginExtras::NONE, |thread| self.extras.clone_in(thread.extras_pool()));
        Self { extras, ..*self }
    }
}

/// Capturing an origin, and what it says.
impl Origin {
    /// The calling thread's scope, for work that may be recorded as any of these operations. The first is
    /// the main one. Returns `None` if no one wants any of them.
    ///
    /// This may run plugin code, so the caller holds no lock.
    #[inline(always)]
    pub fn capture(operations: &[Operation]) -> Option<Self> {
        let thread =
            Thread::current().filter(|thread| may_trace_new_work(thread, operations[0]))?;
        PendingOrigin::if_wanted(thread, operations, false).map(PendingOrigin::stamp)
    }

    /// A copy for the last piece of work that has this origin. It takes the subscribers with it, which is
    /// cheaper than cloning them.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        Self { extras: std::mem::replace(&mut self.extras, OriginExtras::NONE), ..*self }
    }

    /// Completes the origin of a kernel, now that its packet shows the agent and whether the kernel is the
    /// program's or the runtime's own. A domain calls this once for each kernel, in their order.
    #[inline]
    pub fn resolve(&mut self, agent_id: u32, is_programs: bool) {
        if self.site.stream & BY_AGENT != 0 {
            self.site.stream = indirect::stream_on(self.site.correlation, agent_id);
        } else if self.site.stream & BY_WORKER != 0
            && is_programs
            && let Some(workers) = workers()
            && let Some(origin) = workers.take_launch(self.stream_id(), agent_id)
        {
            *self = origin;
        }
    }

    /// The origin as a plain one, if this operation is stored, and nothing wants a kernel's arguments
    /// and no plugin wants the work.
    #[inline(always)]
    pub fn if_only_stored(&self, operation: Operation) -> Option<PlainOrigin<'_>> {
        let is_plain = self.extras.is_none() && self.site.stream & FLAGS == 0;
        let only_operation = StoredDomains::NONE.with(operation, true);
        let tested = only_operation.with(KernelArgumentsOp::Capture.into(), true);
        (is_plain && self.stored.0 & tested.0 == only_operation.0).then_some(PlainOrigin(self))
    }

    /// Whether [`of_barrier`](Self::of_barrier) may give an origin for any operation.
    pub fn may_be_wanted_as_barrier(&self) -> bool {
        BARRIERS.iter().any(|barrier| !Interest::of(*barrier).is_empty())
    }

    /// The origin of a queue's slot that has turned out to be a barrier, if anyone wants that.
    ///
    /// A launch does not ask who wants barriers, so that a kernel pays nothing for them. A barrier is stored
    /// if its slot was reserved while the trace was recording.
    pub fn of_barrier(&self, operation: Operation) -> Option<Self> {
        let was_recording = self.stored != StoredDomains::NONE;
        let is_stored = was_recording && Interest::of(operation).contains(Interest::STORE);
        let mut origin = self.clone();
        origin.stored = StoredDomains::NONE.with(operation, is_stored);
        origin.is_wanted_as(operation).then_some(origin)
    }

    /// Keeps the record of this operation out of the stored trace. The work must not have begun.
    #[inline]
    pub fn leave_unstored(&mut self, operation: Operation) {
        self.stored = self.stored.without(operation);
    }

    /// Gives the work the stack of its graph's node, if that has one.
    #[inline(always)]
    pub fn with_node_stack(mut self, stack: Option<StackId>) -> Self {
        self.site.stack = stack.or(self.site.stack);
        self
    }

    pub(super) fn add_stack(&mut self, thread: &Thread) -> bool {
        let LaunchSite { thread: launcher, correlation, stream, stack, .. } = self.site;
        if stack.is_some() || !thread.tracer().stacks().are_stored() {
            return true;
        }
        let call = thread.outermost_call();
        let is_launching = launcher == thread.id()
            && stream & BY_WORKER == 0
            && (call == correlation || !call.is_some());
        if is_launching {
            self.site.stack = thread.stack();
        }
        is_launching
    }

    /// Whether the stored trace wants the work as this operation.
    #[inline]
    pub fn is_stored_as(&self, operation: Operation) -> bool {
        self.stored.contains(operation)
    }

    /// Whether anyone wants the work as this operation.
    #[inline]
    pub fn is_wanted_as(&self, operation: Operation) -> bool {
        self.stored.contains(operation)
            || self.extras.subscribers().is_some_and(|subscribers| subscribers.wants(operation))
    }

    /// Whether [`announce`](Self::announce) of this operation would run any callback.
    #[inline]
    pub fn has_callbacks(&self, operation: Operation) -> bool {
        self.extras
            .subscribers()
            .is_some_and(|subscribers| subscribers.has_callbacks_for(operation))
    }

    /// The correlation id of the innermost range that was open, or 0.
    #[inline(always)]
    pub fn range_id(&self) -> u64 {
        self.range.0
    }

    /// The id of the stream that the call named, or 0.
    #[inline(always)]
    pub fn stream_id(&self) -> u64 {
        self.site.stream_id()
    }

    /// Who launched the work.
    #[inline(always)]
    pub fn launch_site(&self) -> LaunchSite {
        self.site
    }

    /// When the origin was captured, in nanoseconds.
    pub fn time_ns(&self) -> u64 {
        self.site.time_ns()
    }
}

/// The life of the work.
impl Origin {
    /// Enters the work in the ledger as unfinished.
    #[inline]
    pub fn begin(&self, operation: Operation) {
        let Some(thread) = Thread::current().filter(|_| self.stored.contains(operation)) else {
            return;
        };
        begin_work(thread, operation, 1);
        if is_gpu_work(operation) && self.site.stream & BY_WORKER != 0 {
            thread.tracer().board().note(operation.domain_id(), Reason::NO_ORIGIN, 1);
        }
    }

    /// Runs the callbacks for a step of the work. The caller holds no lock.
    #[inline]
    pub fn announce(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        let header = self.header(operation, times_ns);
        if let Some(subscribers) = self.extras.subscribers_mut()
            && let Some(thread) = Thread::current()
        {
            subscribers.announce(thread, &self.site.record(header, payload));
        }
    }

    /// Ends the work, which runs the callbacks and writes the records. The caller holds no lock.
    pub fn finish(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        self.announce(operation, times_ns, payload);
        let record = self.site.record(self.header(operation, times_ns), payload);
        self.record(&record.text(self.extras.text()));
    }

    /// Like [`finish`](Self::finish), for an instant at the capture that has a text of its own.
    pub fn finish_instant(&mut self, operation: Operation, payload: &impl Payload, text: &[u8]) {
        let Some(thread) = Thread::current() else { return };
        let record = self
            .site
            .record(self.header(operation, [self.time_ns(); 2]), payload)
            .text(thread.tracer().truncate_text(operation, text));
        if let Some(subscribers) = self.extras.subscribers_mut() {
            subscribers.announce(thread, &record);
        }
        self.record(&record);
    }

    /// Begins and ends work that has taken from the capture until now. The caller holds no lock.
    pub fn finish_now(self, operation: Operation, payload: &impl Payload) {
        self.begin(operation);
        self.end_now(operation, payload);
    }

    /// Ends work that has begun, and has taken from the capture until now. The caller holds no lock.
    pub fn end_now(mut self, operation: Operation, payload: &impl Payload) {
        let end_ns = Thread::current().map_or(0, |thread| thread.to_ns(Ticks::now()));
        self.finish(operation, [self.time_ns(), end_ns], payload);
    }

    /// Takes work that has begun out of the ledger again, because it turns out not to happen.
    pub fn cancel(self, operation: Operation) {
        if let Some(thread) = Thread::current().filter(|_| self.stored.contains(operation)) {
            thread.with_writer(|writer| {
                writer.add(Count::Seen, operation.domain_id(), -1);
                writer.add(Count::InFlight, operation.domain_id(), -1);
            });
        }
    }

    /// Begins a range that any thread may end.
    pub(crate) fn start_range(
        thread: &'static Thread,
        operation: Operation,
        correlation: CorrelationId,
        is_stored: bool,
        subscribers: Option<Subscribers>,
    ) -> Self {
        let stored = StoredDomains::NONE.with(operation, is_stored);
        let with = |subscribers| thread.extras_pool().extras(None).with_subscribers(subscribers);
        let extras = subscribers.map_or(OriginExtras::NONE, with);
        let origin = PendingOrigin { thread, stored, stack: None, correlation, extras }.stamp();
        origin.begin(operation);
        origin
    }

    /// Shows such a range on the board as unfinished.
    pub fn show_range(&self, slot: &mut InFlightSlot, operation: Operation, text: &[u8]) {
        let record =
            RecordBuilder::new(self.site.header_in_ticks(operation, Ticks::NONE)).text(text);
        slot.show(&record.cut_to(SLOT_RECORD_WORDS).to_words());
    }

    /// Ends such a range now.
    pub fn stop_range(self, operation: Operation, text: &[u8]) {
        let header = self.site.header_in_ticks(operation, Ticks::now());
        self.record(&RecordBuilder::new(header).parent(self.range).text(text));
    }

    fn record(&self, record: &RecordBuilder<'_>) {
        let Some(thread) = Thread::current() else { return };
        if self.stored.contains(record.operation()) {
            let stack = thread.stack_to_store(self.site.stack);
            thread.store(&record.stack(stack), Count::InFlight, -1);
        }
        if let Some(subscribers) = self.extras.subscribers() {
            subscribers.deliver(thread, record);
        }
    }

    #[inline]
    fn header(&self, operation: Operation, [start_ns, end_ns]: [u64; 2]) -> Header {
        Header::new(operation, self.site.thread, self.site.correlation).in_ns(start_ns, end_ns)
    }
}

/// Enters this many pieces of stored work in the ledger as unfinished.
#[inline(always)]
pub(super) fn begin_work(thread: &Thread, operation: Operation, count: u64) {
    thread.with_writer(|writer| {
        writer.add(Count::InFlight, operation.domain_id(), count.cast_signed());
        writer.add(Count::Seen, operation.domain_id(), count.cast_signed());
    });
}

/// Whether work that the thread asks for now is the program's, and has not interrupted the tracer. The
/// caller is in a guard, and holds no lock.
#[inline(always)]
fn may_trace_new_work(thread: &Thread, operation: Operation) -> bool {
    if guard::is_writing() {
        reentry::count_reentry(operation);
        return false;
    }
    if thread.is_hidden() {
        return false;
    }
    reentry::obey_deferred_requests(thread.tracer());
    true
}

#[inline]
fn is_gpu_work(operation: Operation) -> bool {
    operation == KernelDispatchOp::Complete || operation == MemoryOp::Copy
}

/// A worker's own stack says nothing of the program, so its kernels and copies get none.
#[inline(never)]
fn stack_of_new_work(thread: &Thread, operation: Operation) -> Option<StackId> {
    let may_be_worker = workers().is_some() && !thread.outermost_call().is_some();
    if may_be_worker && is_gpu_work(operation) { None } else { thread.stack() }
}

/// `operations` is given if some context wants one of them.
#[cold]
fn gather_extras(
    thread: &'static Thread,
    correlation: CorrelationId,
    operations: Option<&[Operation]>,
    is_renamed: bool,
) -> OriginExtras {
    let text = if is_renamed { thread.range_text() } else { None };
    if operations.is_none() && text.is_none() {
        return OriginExtras::NONE;
    }
    let mut extras = thread.extras_pool().extras(text);
    if let Some(operations) = operations
        && let Some(subscribers) = extras.subscribers_mut()
    {
        subscribers.gather(thread, thread.header(operations[0], correlation), operations);
    }
    extras
}

/// What a domain knows of a runtime's worker threads.
pub trait Workers: Sync {
    /// The id of the stream that the calling thread works for, or 0. This runs no plugin code.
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
pub(super) fn workers() -> Option<&'static dyn Workers> {
    WORKERS.get().copied()
}
