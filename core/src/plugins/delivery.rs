//! The buffers of a context, and the thread that hands their records to its plugin.
//!
//! Each producing thread has a lane for the context, and the plugin reads the records in place. Two
//! queues hold the rest: definitions and retirements. Each round of the delivery thread samples the
//! retirements, the lanes and the definitions in that order, and delivers them in the opposite order.
//! So a definition arrives before any event that was written after it, and a retirement arrives after
//! every record that bears its id. A context's tick follows a round.

use std::cell::{Cell, RefCell};
use std::io;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rocscope_plugin::CorrelationOp;
use rocscope_plugin::abi::ContextFlags;

use super::instance::Instance;
use super::subscriptions::Subscriptions;
use super::ticks::TickSchedule;
use crate::buffer::lane::{Count, Drain, Lane, LaneWriter, Layout, ring_records};
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::buffer::ring::Consumer;
use crate::clock::{ToNanoseconds, now_ns};
use crate::guard;
use crate::os::{self, lock};
use crate::tracer::thread::Thread;

/// The longest that a record waits for its segment to fill.
const PERIOD: Duration = Duration::from_millis(100);
/// This many retirements are worth a round of their own.
const RETIREMENTS_PER_BATCH: usize = 4096;
/// With this many waiting, the queue of retirements counts as a full buffer.
const MAX_RETIREMENTS: usize = 4 * RETIREMENTS_PER_BATCH;
/// How long the producers of a lossless context wait for room in that queue.
const RETIREMENTS_TIMEOUT: Duration = Duration::from_secs(10);
/// A context's lane counts the records of all domains together, under this domain's id.
const ALL_DOMAINS: u8 = 0;

pub(super) struct Delivery {
    plugin: &'static Instance,
    context_id: u32,
    layout: Layout,
    is_lossless: bool,
    inbox: Mutex<Inbox>,
    round_ended: Condvar,
    thread: OnceLock<std::thread::Thread>,
    /// The period of the context's tick, or 0 if it has none.
    tick_period_ns: AtomicU64,
    delivered: AtomicU64,
    dropped: AtomicU64,
    /// The number of records in the batch that the plugin was last given.
    last_batch: AtomicU64,
    are_retirements_full: AtomicBool,
    /// A wait for room for retirements has timed out, and the plugin has taken none since.
    has_given_up: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    lanes: Vec<Lane>,
    /// Records that go ahead of those in the lanes: definitions, and those of a thread that must not wait.
    records: Vec<u64>,
    retired: Vec<CorrelationId>,
    /// How many records and retirements have ever been put into these two queues.
    posted: u64,
    rounds_begun: u64,
    rounds_ended: u64,
}

/// A request for the delivery of everything that had been written when it was made.
pub(super) struct Flush {
    round: u64,
    written: u64,
}

/// One thread's ends of the contexts' buffers.
#[derive(Default)]
pub(crate) struct Producers {
    /// By the id of their context.
    writers: RefCell<Vec<Option<LaneWriter>>>,
    /// The id of the context whose delivery thread this is. With a full lane it would wait for itself.
    delivers_for: Cell<Option<u32>>,
    /// The thread is flushing. With a full lane it would miss its deadline.
    is_flushing: Cell<bool>,
}

impl Producers {
    /// Forgets a thread that has ended. Its lanes stay, for the next thread.
    pub(crate) fn clear(&self) {
        self.delivers_for.set(None);
    }

    /// Runs code whose records bypass the lanes, so that it never waits for a plugin.
    pub(super) fn without_waiting<R>(&self, body: impl FnOnce() -> R) -> R {
        let was_flushing = self.is_flushing.replace(true);
        let result = body();
        self.is_flushing.set(was_flushing);
        result
    }

    /// Writes a record that fits into the present segment of its lane, as nearly all do. Returns false if
    /// it has done nothing.
    #[inline(always)]
    fn push_if_it_fits(&self, context_id: u32, record: &RecordBuilder<'_>) -> bool {
        if self.must_not_wait(context_id) {
            return false;
        }
        let Ok(mut writers) = self.writers.try_borrow_mut() else { return false };
        let Some(Some(writer)) = writers.get_mut(context_id as usize) else { return false };
        let is_written = writer.push_if_it_fits(record);
        writer.add(Count::Seen, ALL_DOMAINS, is_written.into());
        is_written
    }

    #[inline(always)]
    fn must_not_wait(&self, context_id: u32) -> bool {
        self.is_flushing.get() || self.delivers_for.get() == Some(context_id)
    }

    /// Returns false if the record had to be dropped.
    fn push(&self, delivery: &'static Delivery, record: &RecordBuilder<'_>) -> bool {
        let Ok(mut writers) = self.writers.try_borrow_mut() else { return false };
        if self.must_not_wait(delivery.context_id) {
            delivery.post(record);
            return true;
        }
        let index = delivery.context_id as usize;
        if writers.len() <= index {
            writers.resize_with(index + 1, || None);
        }
        if writers[index].is_none() {
            writers[index] = delivery.new_lane();
        }
        let Some(writer) = &mut writers[index] else { return false };
        let is_written = writer.push(&record.cut_to(writer.max_record_words()));
        writer.add(Count::Seen, ALL_DOMAINS, is_written.into());
        is_written
    }
}

impl Delivery {
    pub(super) fn new(
        plugin: &'static Instance,
        context_id: u32,
        subscriptions: &Subscriptions,
    ) -> Self {
        Self {
            plugin,
            context_id,
            layout: Layout::ring(subscriptions.buffer_bytes),
            is_lossless: !subscriptions.flags.contains(ContextFlags::DROP_WHEN_FULL),
            inbox: Mutex::default(),
            round_ended: Condvar::new(),
            thread: OnceLock::new(),
            tick_period_ns: AtomicU64::new(0),
            delivered: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            last_batch: AtomicU64::new(0),
            are_retirements_full: AtomicBool::new(false),
            has_given_up: AtomicBool::new(false),
        }
    }

    /// Starts the delivery thread, unless there is one. Only the thread that makes the context calls this.
    pub(super) fn start(&'static self) -> io::Result<()> {
        if self.thread.get().is_some() {
            return Ok(());
        }
        let spawned =
            guard::spawn(&format!("rocscope-ctx{}", self.context_id), move || self.run())?;
        self.thread.get_or_init(|| spawned.thread().clone());
        Ok(())
    }

    pub(super) fn set_tick(&self, period_ns: u64) {
        self.tick_period_ns.store(period_ns, Relaxed);
        self.wake();
    }

    pub(super) fn delivered(&self) -> u64 {
        self.delivered.load(Relaxed)
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Writes a record into the calling thread's lane for this context, or counts it as dropped.
    #[inline(always)]
    pub(super) fn push(&'static self, thread: &Thread, record: RecordBuilder<'_>) {
        if !thread.producers().push_if_it_fits(self.context_id, &record) {
            self.push_or_drop(thread, record);
        }
    }

    #[cold]
    #[inline(never)]
    fn push_or_drop(&'static self, thread: &Thread, record: RecordBuilder<'_>) {
        if !thread.producers().push(self, &record) {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Queues a record that goes ahead of those in the lanes. This never waits for the plugin.
    pub(super) fn post(&self, record: &RecordBuilder<'_>) {
        let mut inbox = lock(&self.inbox);
        inbox.records.extend(record.to_words());
        inbox.posted += 1;
    }

    /// An id may retire under a domain's lock, where it cannot wait. So a thread waits for room before
    /// it begins an event, and the queue exceeds its limit only by the events that are in progress.
    pub(super) fn await_room_to_retire(&self) {
        let may_go_on =
            || !self.are_retirements_full.load(Relaxed) || self.has_given_up.load(Relaxed);
        if self.is_lossless && !os::wait_until(RETIREMENTS_TIMEOUT, may_go_on) {
            self.has_given_up.store(true, Relaxed);
        }
    }

    pub(super) fn retire(&self, id: CorrelationId) {
        let mut inbox = lock(&self.inbox);
        if inbox.retired.len() >= MAX_RETIREMENTS {
            self.are_retirements_full.store(true, Relaxed);
            if !self.is_lossless || self.has_given_up.load(Relaxed) {
                self.dropped.fetch_add(1, Relaxed);
                return;
            }
        }
        inbox.retired.push(id);
        inbox.posted += 1;
        if inbox.retired.len() == RETIREMENTS_PER_BATCH {
            self.wake();
        }
    }

    pub(super) fn request_flush(&self) -> Flush {
        let inbox = lock(&self.inbox);
        let written_to = |lane: &Lane| lane.count(Count::Seen, ALL_DOMAINS).load(Relaxed);
        let in_lanes: u64 = inbox.lanes.iter().map(written_to).sum();
        self.wake();
        Flush { round: inbox.rounds_begun + 1, written: inbox.posted + in_lanes }
    }

    /// Waits for a flush, and returns how many of its records were not delivered in time.
    pub(super) fn await_flush(&self, flush: &Flush, deadline: Instant) -> u64 {
        let Some(thread) = self.thread.get() else { return 0 };
        let undelivered = || flush.written.saturating_sub(self.delivered());
        // A plugin that flushes from `on_records` cannot wait for itself, and has its batch already.
        if guard::is_own_thread() && thread.id() == std::thread::current().id() {
            return undelivered().saturating_sub(self.last_batch.load(Relaxed));
        }
        let timeout = deadline.saturating_duration_since(Instant::now());
        let is_pending = |inbox: &mut Inbox| inbox.rounds_ended < flush.round;
        let waited = self.round_ended.wait_timeout_while(lock(&self.inbox), timeout, is_pending);
        let (_inbox, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        if outcome.timed_out() { undelivered() } else { 0 }
    }

    fn new_lane(&'static self) -> Option<LaneWriter> {
        let writer = LaneWriter::in_memory(self.layout, self).ok()?;
        lock(&self.inbox).lanes.push(*writer.lane());
        Some(writer)
    }

    /// The body of the delivery thread.
    fn run(&self) {
        let tracer = self.plugin.tracer();
        let thread = tracer.this_thread();
        thread.shared().presence().set_hidden(true);
        thread.producers().delivers_for.set(Some(self.context_id));
        let mut clock = tracer.clock().converter();
        let mut consumers = Vec::new();
        let mut ticks = None;
        loop {
            let began_ns = now_ns();
            self.run_round(&mut consumers, |words| self.hand_over(thread, &mut clock, words));
            let mut pause = PERIOD;
            if let Some(period_ns) = NonZeroU64::new(self.tick_period_ns.load(Relaxed)) {
                let ticks = ticks.get_or_insert_with(|| TickSchedule::new(period_ns, began_ns));
                if ticks.take_due(began_ns).is_some() {
                    self.tick(thread, began_ns);
                }
                pause = pause.min(Duration::from_nanos(ticks.next_ns().saturating_sub(now_ns())));
            }
            std::thread::park_timeout(pause);
        }
    }

    fn tick(&self, thread: &Thread, time_ns: u64) {
        if thread.tracer().contexts().active().any(|context| context.id() == self.context_id) {
            self.plugin.run(thread, |object| object.tick(self.context_id, time_ns));
        }
    }

    fn run_round(
        &self,
        consumers: &mut Vec<Consumer<Lane>>,
        mut hand_over: impl FnMut(&mut [u64]),
    ) {
        let mut inbox = lock(&self.inbox);
        inbox.rounds_begun += 1;
        let retired = std::mem::take(&mut inbox.retired);
        self.are_retirements_full.store(false, Relaxed);
        self.has_given_up.store(false, Relaxed);
        for lane in &inbox.lanes[consumers.len()..] {
            // SAFETY: lanes are only ever appended to the list, so each gets one consumer here.
            consumers.push(unsafe { Consumer::new(*lane) });
        }
        let heads: Vec<u64> = consumers.iter().map(Consumer::head).collect();
        let mut posted = std::mem::take(&mut inbox.records);
        drop(inbox);

        hand_over(&mut posted);
        for (consumer, head) in consumers.iter_mut().zip(heads) {
            consumer.consume(head, |_, words| hand_over(words));
        }
        let now = now_ns();
        let record_of =
            |id| Header::new(CorrelationOp::Retire.into(), 0, id).in_ns(now, now).to_words();
        hand_over(&mut Vec::from_iter(retired.into_iter().flat_map(record_of)));

        lock(&self.inbox).rounds_ended += 1;
        self.round_ended.notify_all();
    }

    /// Converts the times of some records to nanoseconds, and gives the records to the plugin.
    fn hand_over(&self, thread: &Thread, clock: &mut impl ToNanoseconds, words: &mut [u64]) {
        let length_at =
            |words: &[u64]| ring_records(words).next().map(|record| record.words().len());
        let mut end = 0;
        let mut count = 0;
        while let Some(length) = length_at(&words[end..]) {
            clock.convert_record(&mut words[end..]);
            end += length;
            count += 1;
        }
        if count > 0 {
            self.last_batch.store(count, Relaxed);
            self.plugin
                .run(thread, |object| object.records(self.context_id, 0, words[..end].into()));
            self.delivered.fetch_add(count, Relaxed);
        }
    }
}

impl Drain for Delivery {
    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn is_lossless(&self) -> bool {
        self.is_lossless
    }
}
