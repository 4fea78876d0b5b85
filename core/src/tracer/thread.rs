//! What the tracer keeps for each thread: the call and range that it is in, its ids and its lanes.
//!
//! Thread-local storage holds only a pointer to this state. The pointer has no destructor, so it still
//! works in exit handlers. The state is never freed, and is [reused](super::threads) by a later thread.

use std::cell::{Cell, UnsafeCell};
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use rocscope_plugin::{Operation, Reason, StackId};

use super::Tracer;
use super::open_ranges::OpenRanges;
use super::origin_extras::ExtrasPool;
use super::recent_streams::RecentStreams;
use super::sink::{self, LogKind};
use super::stacks::long_calls::Anchor;
use super::stacks::{self, ThreadStacks};
use crate::bias::{Participant, Permit};
use crate::buffer::board::SLOT_RECORD_WORDS;
use crate::buffer::lane::{self, Count, Drain, Lane, LaneWriter, Layout, MAX_OPEN_CALLS, OWNER};
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::buffer::ring::Memory;
use crate::catalog::Subject;
use crate::clock::{Interpolation, Ticks};
use crate::graph::Graphs;
use crate::guard::{self, guarded, guarded_cold};
use crate::os::errno::Errno;
use crate::plugins::context::ExternalIds;
use crate::plugins::delivery::Producers;
use crate::plugins::instance::DeferredCallbacks;
use crate::plugins::presence::Presence;

/// A thread takes this many correlation ids from its process at a time.
const ID_BLOCK: u64 = 1 << 12;

crate::thread_word! { fn current_slot() -> &Cell<Option<&'static Thread>> = "rocscope_thread" }

/// Whether the calling thread is running a plugin's code, so that its calls are not the program's.
pub fn is_hidden() -> bool {
    Thread::existing().is_some_and(Thread::is_hidden)
}

/// How a call is treated when it is made inside another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    /// The call is traced, with the other call as its parent.
    Any,
    /// Inside another call of this kind, the runtime is calling itself, and the inner call is not
    /// traced. Work that is launched during the outer call bears that call's correlation id.
    Outermost,
}

/// The part of a thread's state that other threads may use.
#[derive(Default)]
pub(crate) struct Shared {
    /// The thread's Linux id, or 0 while the state waits for a new thread.
    id: AtomicU32,
    /// The thread's events are kept out of the stored trace.
    is_paused: AtomicBool,
    presence: Presence,
    lane: OnceLock<Lane>,
    anchor: Anchor,
}

impl Shared {
    pub(super) fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn presence(&self) -> &Presence {
        &self.presence
    }

    pub(super) fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    pub(crate) fn lane(&self) -> Option<&Lane> {
        self.lane.get()
    }

    pub(super) fn lane_snapshot(&self) -> Option<Vec<u64>> {
        self.lane.get().map(Lane::snapshot)
    }

    fn set_id(&self, id: u32) {
        self.id.store(id, Relaxed);
        if let Some(lane) = self.lane.get() {
            lane.header()[OWNER].store(id.into(), Relaxed);
        }
    }
}

/// One thread's state. It is not `Sync`, so only that thread can reach it.
pub(crate) struct Thread {
    tracer: &'static Tracer,
    shared: Shared,
    id: Cell<u32>,
    errno: Cell<Errno>,
    next_id: Cell<u64>,
    interpolation: Cell<Interpolation>,
    /// The thread's lane to the sink. It is opened at the first event.
    writer: UnsafeCell<Option<LaneWriter>>,

    /// The innermost open call.
    call: Cell<CorrelationId>,
    /// The open call that is [outermost](Nesting::Outermost).
    outermost_call: Cell<CorrelationId>,
    /// The id of the stream that the outermost call names, or 0.
    stream: Cell<u64>,
    recent_streams: RecentStreams,
    graphs: Graphs,
    ranges: OpenRanges,

    participant: Participant,
    extras_pool: ExtrasPool,
    external_ids: ExternalIds,
    /// The status that an enter callback has asked its call to fail with.
    injected_status: Cell<Option<NonZeroU32>>,
    producers: Producers,
    deferred: DeferredCallbacks,
    stacks: ThreadStacks,
}

/// Finding the calling thread's state, and handing it from one thread to the next.
impl Thread {
    /// The calling thread's state. This starts the tracer if need be.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        #[cold]
        fn first_use() -> Option<&'static Thread> {
            guarded(|| Tracer::get().map(Tracer::this_thread)).flatten()
        }

        Self::existing().or_else(first_use)
    }

    /// The calling thread's state, if it has one in this process. A forked child inherits a pointer to
    /// its parent's state, which it must not use.
    #[inline]
    pub(crate) fn existing() -> Option<&'static Self> {
        current_slot().get().filter(|thread| thread.tracer.is_current())
    }

    /// The calling thread's state, if it has one for this tracer.
    pub(super) fn of(tracer: &Tracer) -> Option<&'static Self> {
        current_slot().get().filter(|thread| std::ptr::eq(thread.tracer, tracer))
    }

    pub(super) fn set_current(thread: Option<&'static Self>) {
        current_slot().set(thread);
    }

    pub(super) fn new(tracer: &'static Tracer) -> Self {
        Self {
            tracer,
            shared: Shared::default(),
            id: Cell::new(0),
            errno: Cell::new(Errno::of_this_thread()),
            next_id: Cell::new(0),
            interpolation: Cell::default(),
            writer: UnsafeCell::new(None),
            call: Cell::default(),
            outermost_call: Cell::default(),
            stream: Cell::new(0),
            recent_streams: RecentStreams::default(),
            graphs: Graphs::default(),
            ranges: OpenRanges::default(),
            participant: Participant::new(tracer.bias()),
            extras_pool: ExtrasPool::new(),
            external_ids: ExternalIds::default(),
            injected_status: Cell::new(None),
            producers: Producers::default(),
            deferred: DeferredCallbacks::default(),
            stacks: ThreadStacks::default(),
        }
    }

    /// Makes this the state of the calling thread, which has this id.
    pub(super) fn adopt(&self, id: u32) {
        self.id.set(id);
        self.errno.set(Errno::of_this_thread());
        self.shared.set_id(id);
        self.shared.anchor.adopt();
    }

    /// Ends whatever the state's last thread has left open, so that another thread can adopt it.
    pub(super) fn clear(&self) {
        // SAFETY: the caller is in a guard, and the functions below only write to the lane and board.
        if let Some(writer) = unsafe { self.writer_if_open() } {
            // The thread may have left calls by `longjmp`, or by an exit that could not unwind them.
            for _ in 0..MAX_OPEN_CALLS {
                self.close_innermost_call(writer, CorrelationId::NONE, 0, |_, _| None);
            }
            self.move_ranges_to_board(writer);
        }
        self.leave_call(self.outermost_call(), CorrelationId::NONE);
        self.tracer.forget(Subject::Thread(self.id()));
        self.tracer.forget(Subject::OwnStream(self.id()));
        self.recent_streams.clear();
        self.external_ids.clear();
        self.injected_status.set(None);
        self.stacks.clear();
        self.producers.clear();
        self.shared.presence.clear();
        self.shared.set_id(0);
    }

    /// The ranges that an ending thread leaves open stay unfinished for ever.
    fn move_ranges_to_board(&self, writer: &mut LaneWriter) {
        let span = self.ranges.discard(writer);
        for range in writer.open_ranges(span).filter(|range| lane::is_stored(*range)) {
            writer.add(Count::InFlight, range.operation().domain_id(), 1);
            if let Some(mut slot) = self.tracer.in_flight_slot() {
                slot.show(&RecordBuilder::copy_of(range).cut_to(SLOT_RECORD_WORDS).to_words());
                std::mem::forget(slot);
            }
        }
    }
}

/// The state's parts.
impl Thread {
    #[inline(always)]
    pub(crate) fn tracer(&self) -> &'static Tracer {
        self.tracer
    }

    /// The thread's Linux id.
    #[inline(always)]
    pub(crate) fn id(&self) -> u32 {
        self.id.get()
    }

    #[inline(always)]
    pub(crate) fn errno(&self) -> Errno {
        self.errno.get()
    }

    #[inline(always)]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    #[inline(always)]
    pub(crate) fn is_hidden(&self) -> bool {
        self.shared.presence.is_hidden()
    }

    #[inline(always)]
    pub(crate) fn is_paused(&self) -> bool {
        self.shared.is_paused.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn permit(&'static self) -> Permit {
        // SAFETY: only one thread at a time can reach this state, and a permit cannot leave that thread.
        unsafe { self.participant.permit() }
    }

    pub(crate) fn extras_pool(&self) -> &ExtrasPool {
        &self.extras_pool
    }

    #[inline(always)]
    pub(crate) fn recent_streams(&self) -> &RecentStreams {
        &self.recent_streams
    }

    #[inline(always)]
    pub(crate) fn graphs(&self) -> &Graphs {
        &self.graphs
    }

    #[inline(always)]
    pub(crate) fn ranges(&self) -> &OpenRanges {
        &self.ranges
    }

    #[inline(always)]
    pub(crate) fn external_ids(&self) -> &ExternalIds {
        &self.external_ids
    }

    #[inline(always)]
    pub(crate) fn injected_status(&self) -> &Cell<Option<NonZeroU32>> {
        &self.injected_status
    }

    #[inline(always)]
    pub(crate) fn producers(&self) -> &Producers {
        &self.producers
    }

    pub(crate) fn stacks(&self) -> &ThreadStacks {
        &self.stacks
    }

    #[inline(always)]
    pub(crate) fn deferred(&self) -> &DeferredCallbacks {
        &self.deferred
    }
}

/// Ids, times, and the scope that the thread is in.
impl Thread {
    #[inline]
    pub(crate) fn next_correlation_id(&self) -> CorrelationId {
        self.try_next_correlation_id().unwrap_or_else(|| {
            // The very first block begins with 0, which is not an id.
            let id = self.tracer.take_id_block(ID_BLOCK).max(1);
            self.next_id.set(id + 1);
            CorrelationId(id)
        })
    }

    /// The next id, unless the thread has used up its block.
    #[inline(always)]
    pub(crate) fn try_next_correlation_id(&self) -> Option<CorrelationId> {
        let id = self.next_id.get();
        if id.is_multiple_of(ID_BLOCK) {
            return None;
        }
        self.next_id.set(id + 1);
        Some(CorrelationId(id))
    }

    /// The header of an event on this thread, with no times yet.
    #[inline(always)]
    pub(crate) fn header(&self, operation: Operation, id: CorrelationId) -> Header {
        Header::new(operation, self.id(), id)
    }

    pub(crate) fn to_ns(&self, tick: Ticks) -> u64 {
        let mut cached = self.interpolation.get();
        let time = cached.convert(tick, |tick| self.tracer.clock.interpolation(tick));
        self.interpolation.set(cached);
        time
    }

    /// The innermost open call.
    #[inline(always)]
    pub(crate) fn call(&self) -> CorrelationId {
        self.call.get()
    }

    #[inline(always)]
    pub(crate) fn outermost_call(&self) -> CorrelationId {
        self.outermost_call.get()
    }

    /// The innermost open range.
    #[inline(always)]
    pub(crate) fn range(&self) -> CorrelationId {
        self.ranges.innermost_id()
    }

    #[inline(always)]
    pub(crate) fn stream(&self) -> u64 {
        self.stream.get()
    }

    #[inline(always)]
    pub(crate) fn set_stream(&self, stream: u64) {
        self.stream.set(stream);
    }

    /// Whether a call of this kind would now be a plugin's, or the runtime's own. It is then not traced.
    #[inline(always)]
    pub(crate) fn ignores_call(&self, nesting: Nesting) -> bool {
        self.is_hidden() || nesting == Nesting::Outermost && self.outermost_call().is_some()
    }

    /// Makes this the innermost open call.
    #[inline(always)]
    pub(crate) fn enter_call(&self, id: CorrelationId, nesting: Nesting) {
        self.call.set(id);
        if nesting == Nesting::Outermost {
            self.outermost_call.set(id);
        }
    }

    /// Returns from the call with this id to its parent.
    #[inline(always)]
    pub(crate) fn leave_call(&self, id: CorrelationId, parent: CorrelationId) {
        let nesting = if self.outermost_call() == id { Nesting::Outermost } else { Nesting::Any };
        self.return_to(parent, nesting);
    }

    /// Like [`leave_call`](Self::leave_call), for a caller who knows how the call was entered.
    #[inline(always)]
    pub(crate) fn return_to(&self, parent: CorrelationId, nesting: Nesting) {
        self.call.set(parent);
        if nesting == Nesting::Outermost {
            self.outermost_call.set(CorrelationId::NONE);
            self.stream.set(0);
            self.graphs.end();
        }
    }
}

/// Call stacks.
impl Thread {
    /// The thread's stack, which is its outermost call's if that has one. The caller is in a guard.
    #[inline]
    pub(crate) fn stack(&self) -> Option<StackId> {
        self.stacks.of_call(self.outermost_call()).or_else(|| self.stacks.capture(self.tracer, 0))
    }

    /// The stack of a stored call that is ending, if it has taken long enough.
    #[inline(always)]
    pub(crate) fn stack_if_slow(&self, start: Ticks, end: Ticks) -> Option<StackId> {
        #[cold]
        fn capture(thread: &Thread, start: Ticks, end: Ticks) -> Option<StackId> {
            guarded(|| thread.tracer.stacks.is_slow(start, end).then(|| thread.stack())?)?
        }

        if stacks::may_be_slow(start, end) { capture(self, start, end) } else { None }
    }

    /// What the stored trace gets of a stack that may have been captured only for a plugin.
    #[inline]
    pub(crate) fn stack_to_store(&self, stack: Option<StackId>) -> Option<StackId> {
        stack.filter(|_| self.tracer.stacks.are_stored())
    }
}

/// The thread's lane to the sink.
impl Thread {
    /// Lends out the lane. Returns `None` if memory has run out, or if this would interrupt another
    /// change to the lane. The caller is in a guard.
    #[inline]
    pub(crate) fn with_writer<R>(&self, body: impl FnOnce(&mut LaneWriter) -> R) -> Option<R> {
        let lend = || {
            // SAFETY: only the owning thread can reach a `Thread`, and `writing` refuses re-entry.
            let writer = unsafe { &mut *self.writer.get() };
            if writer.is_none() {
                *writer = self.open_lane();
            }
            writer.as_mut().map(body)
        };
        guard::writing(lend).flatten()
    }

    /// The lane, if it has been opened.
    ///
    /// # Safety
    /// The lane is not lent out already. While the result is in use, the thread stays in a guard, and
    /// neither runs plugin code nor makes a traced call.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn writer_if_open(&self) -> Option<&mut LaneWriter> {
        // SAFETY: only the owning thread can reach a `Thread`, and the caller rules out re-entry.
        unsafe { &mut *self.writer.get() }.as_mut()
    }

    /// Writes a record, and only then changes one of the lane's counts. The ledger allows for a death
    /// in between.
    pub(crate) fn store(&self, record: &RecordBuilder<'_>, count: Count, change: i64) {
        let operation = record.operation();
        let outcome = self.with_writer(|writer| {
            if !writer.push(record) {
                self.count_dropped(operation);
            }
            writer.add(count, operation.domain_id(), change);
        });
        if outcome.is_none() && guard::is_writing() {
            self.tracer.board.note(operation.domain_id(), Reason::REENTERED, 1);
        } else if outcome.is_none() {
            self.count_dropped(operation);
        }
    }

    /// Closes the innermost open call with this record, or with none. A dropped record is counted.
    #[inline(always)]
    pub(crate) fn close_call(&self, writer: &mut LaneWriter, record: Option<&RecordBuilder<'_>>) {
        if writer.innermost_call().is_none() {
            return;
        }
        // SAFETY: a call is open, as was just checked.
        let is_written = unsafe { writer.close_call(record) };
        if !is_written && let Some(record) = record {
            self.count_dropped(record.operation());
        }
    }

    /// Ends the innermost open call now, and takes its header from the lane. `find_stack` is given the
    /// times of a call that is stored.
    #[inline(always)]
    pub(crate) fn close_innermost_call(
        &self,
        writer: &mut LaneWriter,
        parent: CorrelationId,
        status: u64,
        find_stack: impl FnOnce(Ticks, Ticks) -> Option<StackId>,
    ) {
        let Some(depth) = writer.innermost_call() else { return };
        let call = writer.call_at(depth);
        let record = || {
            let end = Ticks::now();
            let record = RecordBuilder::new(call.ending_at(end)).parent(parent).status(status);
            record.stack(find_stack(call.start(), end))
        };
        self.close_call(writer, call.is_stored().then(record).as_ref());
        self.leave_call(call.id(), parent);
    }

    /// The operation of the open call that has this id. The caller is in a guard.
    #[inline]
    pub(crate) fn operation_of_open_call(&self, id: CorrelationId) -> Option<Operation> {
        self.read_lane(|writer| writer.operation_of_open_call(id))
    }

    /// The text of the innermost open range. The caller is in a guard.
    pub(crate) fn range_text(&self) -> Option<Arc<[u8]>> {
        self.read_lane(|writer| self.ranges.innermost_text(writer))
    }

    #[inline(always)]
    fn read_lane<R>(&self, body: impl FnOnce(&LaneWriter) -> Option<R>) -> Option<R> {
        if guard::is_writing() {
            return None;
        }
        // SAFETY: the lane is lent out only while the thread is writing, and both callers only read.
        body(unsafe { self.writer_if_open() }?)
    }

    /// Counts a record that could not be written to the lane.
    #[cold]
    pub(crate) fn count_dropped(&self, operation: Operation) {
        let has_ring = self.shared.lane.get().is_some_and(|lane| lane.capacity() > 0);
        let reason = if has_ring { Reason::BUFFER_FULL } else { Reason::NO_BUFFER };
        self.tracer.board.note(operation.domain_id(), reason, 1);
    }

    /// A thread that gets no lane from the sink still needs one for its open calls and ranges.
    #[cold]
    fn open_lane(&self) -> Option<LaneWriter> {
        const NO_RING: Layout = Layout { ring_words: 0, ..Layout::THREAD };
        let open = || {
            let in_sink = self.tracer.sink.and_then(|sink| sink::open_lane(sink, LogKind::Events));
            let writer = in_sink.or_else(|| LaneWriter::in_memory(NO_RING, &NoDrain).ok())?;
            self.shared.lane.get_or_init(|| *writer.lane());
            self.shared.set_id(self.id());
            Some(writer)
        };
        guarded_cold(open).flatten()
    }
}

/// The consumer of a lane that has no ring.
struct NoDrain;

impl Drain for NoDrain {
    fn wake(&self) {}

    fn is_lossless(&self) -> bool {
        false
    }
}
