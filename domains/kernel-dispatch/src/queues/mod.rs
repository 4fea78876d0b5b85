//! The table of traced queues.
//!
//! Each queue has a place in a fixed table. Places are used again and never freed, so a thread that races
//! with a queue's destruction finds an empty place and not freed memory.

pub(crate) mod opening;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use rocscope_core::os::lock;
use rocscope_hsa_hooks::poller::Polled;
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{ProcessLocal, Runtime};
use rocscope_hsa_sys::{hsa_queue_t, hsa_signal_t};
use rocscope_plugin::Reason;

use crate::active_set::{ActiveSet, MAX_QUEUES};
use crate::address_map::{self, AddressMap};
use crate::completion::Depth;
use crate::queue::Queue;
use crate::{DOMAIN, pool};

const _: () = assert!(MAX_QUEUES <= address_map::NUMBERS);

pub(crate) struct Queues {
    places: Box<[OnceLock<Box<Queue>>]>,
    /// The number of a queue's place, by the address of its doorbell or of any handle to it. Only
    /// [`opening`] changes this, under its lock.
    numbers: AddressMap,
    /// Whether any queue has had an ordinary signal for its doorbell, as an intercept queue has.
    has_ordinary_doorbells: AtomicBool,
    active: ActiveSet,
    /// The doorbells of the untraced queues that the ledger has been told of.
    untraced: Mutex<BTreeSet<u64>>,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            places: (0..MAX_QUEUES).map(|_| OnceLock::new()).collect(),
            // A queue has two addresses as a rule, so the map stays half empty.
            numbers: AddressMap::with_capacity(4 * MAX_QUEUES),
            has_ordinary_doorbells: AtomicBool::new(false),
            active: ActiveSet::default(),
            untraced: Mutex::default(),
        }
    }
}

impl Queues {
    #[inline(always)]
    pub(crate) fn of(runtime: &Runtime) -> &'static Self {
        static QUEUES: ProcessLocal<Queues> = ProcessLocal::new();
        QUEUES.of(runtime.tracer)
    }

    #[inline(always)]
    pub(crate) fn find(&self, handle: *const hsa_queue_t) -> Option<&Queue> {
        self.at(self.numbers.get(handle as u64)?)
    }

    /// HIP stores to many ordinary signals, and looking each one up would miss the cache.
    #[inline(always)]
    pub(crate) fn find_by_doorbell(&self, signal: RawSignal) -> Option<&Queue> {
        if signal.is_ordinary() && !self.has_ordinary_doorbells.load(Relaxed) {
            return None;
        }
        self.at(self.numbers.get(signal.handle().handle)?)
    }

    /// Counts a queue that is not traced, once however often it is rung.
    #[cold]
    pub(crate) fn note_untraced(&self, runtime: &Runtime, doorbell: hsa_signal_t, reason: Reason) {
        if lock(&self.untraced).insert(doorbell.handle) {
            runtime.tracer.note(DOMAIN, reason, 1);
        }
    }

    /// Such a queue is being destroyed, and the next may get the same doorbell.
    pub(crate) fn forget_untraced(&self, doorbell: hsa_signal_t) {
        lock(&self.untraced).remove(&doorbell.handle);
    }

    /// Reports every kernel that has finished, and waits for those that other threads are reporting.
    /// Returns how many are not reported yet.
    pub(crate) fn collect(&self, runtime: &Runtime, deadline: Instant) -> u64 {
        let collect = |queue: &Queue| {
            let in_flight = queue.collect(runtime, Depth::Whole).kernels_in_flight;
            in_flight + queue.wait_for_reports(deadline)
        };
        self.active().map(collect).sum()
    }

    /// Every place that has ever held a queue.
    fn all(&self) -> impl Iterator<Item = &Queue> {
        (0..MAX_QUEUES).map_while(|number| self.at(number))
    }

    fn vacant_place(&'static self, runtime: &Runtime) -> Option<&'static Queue> {
        let place = |number: usize| {
            let create = || Box::new(Queue::new(number, runtime.tracer, &self.active));
            self.places[number].get_or_init(create).as_ref()
        };
        (0..MAX_QUEUES).map(place).find(|queue| queue.is_vacant())
    }

    #[inline(always)]
    fn at(&self, number: usize) -> Option<&Queue> {
        self.places.get(number)?.get().map(Box::as_ref)
    }

    fn active(&self) -> impl Iterator<Item = &Queue> {
        self.active.iter().filter_map(|number| self.at(number))
    }
}

/// The collecting thread also keeps the stock of signals.
impl Polled for Queues {
    fn round(&self, runtime: &Runtime) -> u64 {
        let found = self.active().map(|queue| queue.round(runtime)).sum();
        runtime.while_up(|| pool::restock(runtime));
        found
    }

    fn has_work(&self) -> bool {
        self.active.iter().next().is_some()
    }

    fn release_spares(&self, runtime: &Runtime) {
        for queue in self.all() {
            queue.release_signals(runtime);
        }
        pool::destroy_stock(runtime);
    }
}
