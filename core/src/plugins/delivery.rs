//! The thread that hands a context's records to its plugin.
//!
//! The plugin reads records in the rings that they were written to. Each round looks at its three
//! sources in one order and delivers them in the other, so that a definition comes before any event
//! that was written after it, and a retirement after every record that bears its id.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rocscope_plugin::abi::{ContextFlags, first_word};
use rocscope_plugin::{CorrelationOp, Record};

use crate::buffer::lane::{Drain, Lane, LaneWriter, Layout, SEEN};
use crate::buffer::record::RecordBuilder;
use crate::buffer::ring::Consumer;
use crate::clock::{ToNanoseconds, now_ns};
use crate::os::{self, lock};
use crate::plugins::context::Context;
use crate::tracer::thread::Thread;

/// The longest that a record waits for its segment to fill.
const PERIOD: Duration = Duration::from_millis(100);
/// This many retirements are worth a round of their own.
const RETIREMENTS_PER_BATCH: usize = 4096;
/// With this many waiting, the queue of retirements counts as a full buffer.
const MAX_RETIREMENTS: usize = 4 * RETIREMENTS_PER_BATCH;
/// How long a lossless context's producers wait for it to take them.
const RETIREMENTS_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Delivery {
    inbox: Mutex<Inbox>,
    round_ended: Condvar,
    thread: OnceLock<std::thread::Thread>,
    delivered: AtomicU64,
    /// How many records the batch has that the plugin was last given.
    in_hand: AtomicU64,
    are_retirements_full: AtomicBool,
    /// The wait for the plugin to take them has run out, and it has taken none since.
    has_given_up: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    lanes: Vec<Lane>,
    /// Records that go ahead of the rings': definitions, and the delivering thread's own.
    records: Vec<u64>,
    retired: Vec<u64>,
    /// How many records and retirements have ever been posted here.
    posted: u64,
    rounds_begun: u64,
    rounds_ended: u64,
}

/// A request for everything that had been written when it was made.
pub(crate) struct Flush {
    round: u64,
    written: u64,
}

impl Delivery {
    pub(crate) fn start(&self, context: &'static Context) -> io::Result<()> {
        let handle = crate::guard::spawn(&format!("rocscope-ctx{}", context.id), move || {
            deliver_for_ever(context)
        })?;
        self.thread.get_or_init(|| handle.thread().clone());
        Ok(())
    }

    pub(crate) fn new_lane(&self, context: &'static Context) -> Option<LaneWriter> {
        let lane = Lane::in_memory(Layout::ring(context.subscriptions.buffer_bytes)).ok()?;
        lock(&self.inbox).lanes.push(lane);
        // SAFETY: the lane is new.
        Some(unsafe { LaneWriter::new(lane, context) })
    }

    pub(crate) fn post(&self, record: &RecordBuilder<'_>) {
        let mut inbox = lock(&self.inbox);
        record.append_to(&mut inbox.records);
        inbox.posted += 1;
    }

    pub(crate) fn request_flush(&self) -> Flush {
        let inbox = lock(&self.inbox);
        let in_rings: u64 = inbox.lanes.iter().map(|lane| lane.header()[SEEN].load(Relaxed)).sum();
        self.wake();
        Flush { round: inbox.rounds_begun + 1, written: inbox.posted + in_rings }
    }

    /// Waits for a flush, and returns how many of its records were not delivered in time.
    pub(crate) fn await_flush(&self, flush: &Flush, deadline: Instant) -> u64 {
        let Some(thread) = self.thread.get() else { return 0 };
        let is_own_thread =
            crate::guard::is_own_thread() && thread.id() == std::thread::current().id();
        let patience = if is_own_thread {
            Duration::ZERO
        } else {
            deadline.saturating_duration_since(Instant::now())
        };
        let is_pending = |inbox: &mut Inbox| inbox.rounds_ended < flush.round;
        let waited = self.round_ended.wait_timeout_while(lock(&self.inbox), patience, is_pending);
        let timed_out = waited.unwrap_or_else(PoisonError::into_inner).1.timed_out();
        let left = flush.written.saturating_sub(self.delivered());
        match (timed_out, is_own_thread) {
            (false, _) => 0,
            (true, true) => left.saturating_sub(self.in_hand.load(Relaxed)),
            (true, false) => left,
        }
    }

    pub(crate) fn delivered(&self) -> u64 {
        self.delivered.load(Relaxed)
    }

    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

/// An id may retire under a domain's lock, where it cannot wait. So a thread waits for room before
/// it begins an event, and the queue exceeds its limit only by the events that are in progress.
impl Context {
    pub(crate) fn await_room_to_retire(&self) {
        let delivery = &self.delivery;
        let may_go_on =
            || !delivery.are_retirements_full.load(Relaxed) || delivery.has_given_up.load(Relaxed);
        if self.is_lossless() && !os::wait_until(RETIREMENTS_TIMEOUT, may_go_on) {
            delivery.has_given_up.store(true, Relaxed);
        }
    }

    pub(crate) fn retire(&self, id: u64) {
        let delivery = &self.delivery;
        let mut inbox = lock(&delivery.inbox);
        if inbox.retired.len() >= MAX_RETIREMENTS {
            delivery.are_retirements_full.store(true, Relaxed);
            if !self.is_lossless() || delivery.has_given_up.load(Relaxed) {
                self.dropped.fetch_add(1, Relaxed);
                return;
            }
        }
        inbox.retired.push(id);
        inbox.posted += 1;
        if inbox.retired.len() == RETIREMENTS_PER_BATCH {
            delivery.wake();
        }
    }
}

impl Drain for Context {
    fn wake(&self) {
        self.delivery.wake();
    }

    fn is_lossless(&self) -> bool {
        !self.subscriptions.flags.contains(ContextFlags::DROP_WHEN_FULL)
    }
}

fn deliver_for_ever(context: &'static Context) {
    let thread = Thread::of(context.plugin.tracer);
    thread.set_hidden(true);
    context.on_thread(thread, |local| local.is_delivering = true);
    let delivery = &context.delivery;
    let mut consumers: Vec<Consumer<Lane>> = Vec::new();
    let mut clock = thread.tracer.clock.converter();
    let mut hand_over = |words: &mut [u64]| {
        let (length, count) = convert_all(words, &mut clock);
        if count > 0 {
            delivery.in_hand.store(count, Relaxed);
            context
                .plugin
                .run(thread, |plugin| plugin.records(context.id, 0, words[..length].into()));
            delivery.delivered.fetch_add(count, Relaxed);
        }
    };
    loop {
        let mut inbox = lock(&delivery.inbox);
        inbox.rounds_begun += 1;
        let retired = std::mem::take(&mut inbox.retired);
        delivery.are_retirements_full.store(false, Relaxed);
        delivery.has_given_up.store(false, Relaxed);
        let new_lanes = inbox.lanes[consumers.len()..].iter();
        // SAFETY: each lane gets its consumer once, here.
        consumers.extend(new_lanes.map(|lane| unsafe { Consumer::new(*lane) }));
        let heads: Vec<u64> = consumers.iter().map(Consumer::head).collect();
        let mut posted = std::mem::take(&mut inbox.records);
        drop(inbox);

        hand_over(&mut posted);
        for (consumer, head) in consumers.iter_mut().zip(heads) {
            consumer.consume(head, |_, words| hand_over(words));
        }
        let (retirement, now) = (first_word(CorrelationOp::Retire.into(), 0), now_ns());
        hand_over(
            &mut retired
                .into_iter()
                .flat_map(|id| [retirement, now, now, id])
                .collect::<Vec<u64>>(),
        );

        lock(&delivery.inbox).rounds_ended += 1;
        delivery.round_ended.notify_all();
        std::thread::park_timeout(PERIOD);
    }
}

/// Puts the records' times into nanoseconds. Returns how many words they take, and how many they are.
fn convert_all(words: &mut [u64], clock: &mut impl ToNanoseconds) -> (usize, u64) {
    let (mut at, mut count) = (0, 0);
    while let Some(record) = Record::parse(&words[at..]).filter(|record| record.words()[0] != 0) {
        let length = record.words().len();
        clock.convert_record(&mut words[at..]);
        (at, count) = (at + length, count + 1);
    }
    (at, count)
}
