//! Watching signals that belong to the program, without taking them from it.
//!
//! The GPU writes a packet's times into its completion signal and then subtracts 1. The program
//! may do anything with the signal at any moment: HIP finishes some at 1 and not 0, resets them by
//! a silent store, and shares one among several packets. So every function that changes or
//! destroys a signal first lets its watcher take what it needs.
//!
//! A signal that was made in a batch is destroyed by `hsa_signal_destroy` like any other. Its memory
//! outlives the batch's handle, so the function that destroys a batch needs no hook.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use std::sync::{LazyLock, Mutex};

use rocscope_core::os::lock;
use rocscope_core::{LaunchSite, guarded_entry};
use rocscope_hsa_sys::{
    AMD_SIGNAL_KIND_USER, amd_signal_t, hsa_queue_t, hsa_signal_t, hsa_signal_value_t, hsa_status_t,
};
use rocscope_plugin::AwaitedKind;
use rustc_hash::FxHashMap;
use slab::Slab;

/// A signal's memory, which is laid out for the GPU's firmware and so does not change.
#[derive(Clone, Copy)]
pub struct RawSignal(*mut amd_signal_t);

// SAFETY: all access is atomic.
unsafe impl Send for RawSignal {}

impl RawSignal {
    /// # Safety
    /// The signal exists for as long as the result is used.
    #[inline]
    pub unsafe fn new(signal: hsa_signal_t) -> Self {
        Self(signal.handle as *mut amd_signal_t)
    }

    /// Its handle.
    #[inline]
    pub fn handle(self) -> hsa_signal_t {
        hsa_signal_t { handle: self.0 as u64 }
    }

    /// Whether it is anything but a hardware queue's doorbell. An intercept queue's is ordinary.
    #[inline]
    pub fn is_ordinary(self) -> bool {
        // SAFETY: the signal exists, and its kind never changes.
        unsafe { (*self.0).kind == i64::from(AMD_SIGNAL_KIND_USER) }
    }

    /// The queue whose doorbell it is, if it is a hardware queue's.
    pub fn queue(self) -> Option<*mut hsa_queue_t> {
        // SAFETY: the signal exists, and a doorbell has its queue's address in this field.
        let queue = unsafe { (*self.0).__bindgen_anon_2.queue_ptr };
        (!self.is_ordinary() && !queue.is_null()).then_some(queue.cast())
    }

    /// Its value. Once that has fallen, the times are there to read.
    #[inline]
    pub fn value(self) -> i64 {
        self.parts().0.load(Acquire)
    }

    /// The start and end of the last packet that it completed, in the GPU's ticks.
    #[inline]
    pub fn ticks(self) -> [u64; 2] {
        let (_, start, end) = self.parts();
        let end = end.load(Acquire);
        [start.load(Relaxed), end]
    }

    /// Readies a signal of our own for another packet, so that stale times cannot pass for new ones.
    #[inline]
    pub fn rearm(self) {
        let (value, start, end) = self.parts();
        start.store(0, Relaxed);
        end.store(0, Relaxed);
        value.store(1, Release);
    }

    #[inline]
    fn parts(&self) -> (&AtomicI64, &AtomicU64, &AtomicU64) {
        // SAFETY: the signal exists, and its fields are aligned words that others also access whole.
        unsafe {
            let value = AtomicI64::from_ptr(&raw mut (*self.0).__bindgen_anon_1.value);
            (
                value,
                AtomicU64::from_ptr(&raw mut (*self.0).start_ts),
                AtomicU64::from_ptr(&raw mut (*self.0).end_ts),
            )
        }
    }
}

/// What completes a signal.
#[derive(Clone, Copy)]
pub struct Producer {
    /// A packet's times are in the signal. Only the runtime can find those of a copy.
    pub kind: AwaitedKind,
    /// The queue of a packet, or 0.
    pub queue_id: u32,
    /// The GPU, or 0.
    pub agent_id: u32,
    /// Who launched it, unless no one wanted work at that time.
    pub site: Option<LaunchSite>,
}

impl Producer {
    /// Something that is not on a GPU.
    pub fn outside(kind: AwaitedKind) -> Self {
        Self { kind, queue_id: 0, agent_id: 0, site: None }
    }
}

/// The work that is in flight on a signal.
#[derive(Clone, Copy)]
pub struct Pending {
    /// The last of it to be launched.
    pub producer: Producer,
    /// The signal's value once all of it has finished.
    pub final_value: i64,
}

/// What is known of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has not finished.
    Running,
    /// Its signal cannot tell, but a later packet may.
    Unclear,
    /// It finished, with this start and end: a packet's in the GPU's ticks, a copy's in nanoseconds.
    Timed([u64; 2]),
    /// It finished, and its times cannot be known.
    Untimed,
}

impl Progress {
    fn is_finished(self) -> bool {
        matches!(self, Self::Timed(_) | Self::Untimed)
    }
}

/// One packet's interest in its signal. It is given up by the poll that finds the packet finished.
#[derive(Clone, Copy)]
pub struct Ticket {
    shard: u32,
    index: u32,
}

/// The packets that are in flight on one signal.
struct Watch {
    signal: RawSignal,
    producer: Producer,
    value_at_submit: i64,
    end_at_submit: u64,
    packets: u32,
    tickets: u32,
    /// The host has changed the value since, so a fall no longer says that the GPU is done.
    is_touched: bool,
    /// The end that the last look found in the signal.
    last_end: u64,
    /// Once there is one, the signal is never read again.
    outcome: Option<Progress>,
}

impl Watch {
    /// A GPU or a store to raw memory can reset a signal where no hook sees it. So new times are believed
    /// whatever the value, if the packet `is_known_done` or if two looks have found the same end.
    fn progress(&mut self, is_known_done: bool) -> Progress {
        let value = self.signal.value();
        let has_fallen =
            !self.is_touched && value <= self.value_at_submit.saturating_sub(self.packets.into());
        if self.producer.kind == AwaitedKind::COPY {
            return self.progress_of_copy(has_fallen || self.is_touched && value <= 0);
        }
        let ticks = self.signal.ticks();
        let has_new_times = ticks[1] != self.end_at_submit;
        let is_steady =
            std::mem::replace(&mut self.last_end, ticks[1]) == ticks[1] && ticks[1] != 0;
        let is_done = has_fallen || self.is_touched || is_known_done || is_steady;
        match (self.packets, self.is_touched) {
            (1, _) if has_new_times && is_done => Progress::Timed(ticks),
            (1, false) if !has_fallen && !has_new_times => Progress::Running,
            // The times are those of whichever packet finished last.
            (2.., true) if has_new_times && value <= 0 => Progress::Untimed,
            _ if has_fallen => Progress::Untimed,
            _ => Progress::Unclear,
        }
    }

    fn progress_of_copy(&self, is_done: bool) -> Progress {
        let get_times = crate::runtime()
            .and_then(|runtime| runtime.amd.hsa_amd_profiling_get_async_copy_time_fn);
        match (is_done, self.packets) {
            (false, _) => Progress::Unclear,
            (true, 1) => {
                let times = crate::attribute(|into| {
                    // SAFETY: the signal exists while it is watched, and the function writes one pair of times.
                    Some(unsafe { get_times?(self.signal.handle(), into.cast()) })
                });
                Progress::Timed(times.unwrap_or_default())
            }
            (true, _) => Progress::Untimed,
        }
    }
}

#[derive(Default)]
struct Watches {
    all: Slab<Watch>,
    /// Those that have no outcome yet, by their signal's handle.
    open: FxHashMap<u64, usize>,
}

/// The watches are spread over this many locks by their signal, so that threads seldom meet at one. HIP goes
/// round many signals, so more shards would be out of the cache when their turn came.
const SHARDS: usize = 8;

static WATCHES: [LazyLock<Mutex<Watches>>; SHARDS] =
    [const { LazyLock::new(Mutex::default) }; SHARDS];

/// The runtime lays signals out 128 bytes apart, so this tells neighbours from each other.
#[inline]
fn hash(signal: hsa_signal_t) -> usize {
    (signal.handle >> 7) as usize
}

/// Counts the open watches by a hash of their signal, so that most changes take no lock.
static FILTER: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

#[inline]
fn filter(signal: hsa_signal_t) -> &'static AtomicU32 {
    &FILTER[hash(signal) % FILTER.len()]
}

impl Watches {
    /// Looks at the signal, and closes the watch if its packets are done.
    fn update(&mut self, index: usize, is_known_done: bool) -> Progress {
        let watch = &mut self.all[index];
        let progress = watch.outcome.unwrap_or_else(|| watch.progress(is_known_done));
        if progress.is_finished() {
            self.close(index, progress);
        }
        progress
    }

    /// The signal's watch, if its packets are still not done. The program is about to use the signal
    /// again, which could wipe out new times, so those are believed at once.
    fn still_open(&mut self, signal: hsa_signal_t) -> Option<usize> {
        let index = *self.open.get(&signal.handle)?;
        self.update(index, true);
        self.all[index].outcome.is_none().then_some(index)
    }

    fn close(&mut self, index: usize, outcome: Progress) {
        let watch = &mut self.all[index];
        if watch.outcome.is_none() {
            watch.outcome = Some(outcome);
            self.open.remove(&watch.signal.handle().handle);
            filter(watch.signal.handle()).fetch_sub(1, Relaxed);
        }
    }

    fn give_up(&mut self, index: usize) {
        self.all[index].tickets -= 1;
        if self.all[index].tickets == 0 {
            self.close(index, Progress::Untimed);
            self.all.remove(index);
        }
    }
}

/// Watches the signal of a packet or copy that the GPU cannot have seen yet.
///
/// # Safety
/// The signal exists, and is destroyed only through HSA's table.
pub unsafe fn watch(signal: hsa_signal_t, producer: Producer) -> Ticket {
    let shard = hash(signal) % SHARDS;
    let ticket = |index: usize| Ticket { shard: shard as u32, index: index as u32 };
    let mut watches = lock(&WATCHES[shard]);
    if let Some(index) = watches.still_open(signal) {
        let shared = &mut watches.all[index];
        shared.packets = shared.packets.saturating_add(1);
        shared.tickets += 1;
        shared.producer = producer;
        return ticket(index);
    }
    // SAFETY: it exists now, and the hook on its destruction closes the watch.
    let raw = unsafe { RawSignal::new(signal) };
    let index = watches.all.insert(Watch {
        signal: raw,
        producer,
        value_at_submit: raw.value(),
        end_at_submit: raw.ticks()[1],
        packets: 1,
        tickets: 1,
        is_touched: false,
        last_end: 0,
        outcome: None,
    });
    watches.open.insert(signal.handle, index);
    filter(signal).fetch_add(1, Relaxed);
    ticket(index)
}

/// The work that will complete a signal, unless it has been seen to finish. This does not read the signal.
pub fn producer_of(signal: hsa_signal_t) -> Option<Pending> {
    let watches = lock(&WATCHES[hash(signal) % SHARDS]);
    let watch = &watches.all[*watches.open.get(&signal.handle)?];
    let final_value = watch.value_at_submit.saturating_sub(watch.packets.into());
    Some(Pending { producer: watch.producer, final_value })
}

/// How far a packet is. With `is_known_done`, it has finished whatever its signal says.
pub fn poll(ticket: Ticket, is_known_done: bool) -> Progress {
    let mut watches = lock(&WATCHES[ticket.shard as usize]);
    let progress = match watches.update(ticket.index as usize, is_known_done) {
        Progress::Running | Progress::Unclear if is_known_done => Progress::Untimed,
        progress => progress,
    };
    if progress.is_finished() {
        watches.give_up(ticket.index as usize);
    }
    progress
}

thread_local! {
    /// The handle of the signal that this thread has last waited for.
    static LAST_AWAITED: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn note_awaited(signal: hsa_signal_t) {
    LAST_AWAITED.set(signal.handle);
}

/// Whether the calling thread's last wait was for a copy that has finished, and that no poll has found.
pub fn is_awaited_copy_unclaimed() -> bool {
    let signal = hsa_signal_t { handle: LAST_AWAITED.get() };
    let mut watches = lock(&WATCHES[hash(signal) % SHARDS]);
    let Some(&index) = watches.open.get(&signal.handle) else { return false };
    watches.all[index].producer.kind == AwaitedKind::COPY
        && watches.update(index, false).is_finished()
}

/// Gives up on a packet that will never finish.
pub fn forget(ticket: Ticket) {
    lock(&WATCHES[ticket.shard as usize]).give_up(ticket.index as usize);
}

#[inline]
fn before_change(signal: hsa_signal_t, is_destroyed: bool) {
    #[cold]
    fn settle(signal: hsa_signal_t, is_destroyed: bool) {
        let mut watches = lock(&WATCHES[hash(signal) % SHARDS]);
        match watches.still_open(signal) {
            Some(index) if is_destroyed => watches.close(index, Progress::Untimed),
            Some(index) => watches.all[index].is_touched = true,
            None => {}
        }
    }

    if filter(signal).load(Relaxed) != 0 && crate::runtime().is_some() {
        guarded_entry(|| settle(signal, is_destroyed));
    }
}

crate::hooks! { fn install;
    core[hsa_signal_destroy_fn] (next; signal: hsa_signal_t) -> hsa_status_t {
        before_change(signal, true);
        // SAFETY: the arguments are the program's own.
        unsafe { next(signal) }
    }

    core[hsa_signal_store_relaxed_fn, hsa_signal_store_screlease_fn,
        hsa_signal_silent_store_relaxed_fn, hsa_signal_silent_store_screlease_fn,
        hsa_signal_add_relaxed_fn, hsa_signal_add_scacquire_fn,
        hsa_signal_add_screlease_fn, hsa_signal_add_scacq_screl_fn,
        hsa_signal_subtract_relaxed_fn, hsa_signal_subtract_scacquire_fn,
        hsa_signal_subtract_screlease_fn, hsa_signal_subtract_scacq_screl_fn,
        hsa_signal_and_relaxed_fn, hsa_signal_and_scacquire_fn,
        hsa_signal_and_screlease_fn, hsa_signal_and_scacq_screl_fn,
        hsa_signal_or_relaxed_fn, hsa_signal_or_scacquire_fn,
        hsa_signal_or_screlease_fn, hsa_signal_or_scacq_screl_fn,
        hsa_signal_xor_relaxed_fn, hsa_signal_xor_scacquire_fn,
        hsa_signal_xor_screlease_fn, hsa_signal_xor_scacq_screl_fn]
        (next; signal: hsa_signal_t, value: hsa_signal_value_t) -> ()
    {
        before_change(signal, false);
        // SAFETY: the arguments are the program's own.
        unsafe { next(signal, value) }
    }

    core[hsa_signal_exchange_relaxed_fn, hsa_signal_exchange_scacquire_fn,
        hsa_signal_exchange_screlease_fn, hsa_signal_exchange_scacq_screl_fn]
        (next; signal: hsa_signal_t, value: hsa_signal_value_t) -> hsa_signal_value_t
    {
        before_change(signal, false);
        // SAFETY: the arguments are the program's own.
        unsafe { next(signal, value) }
    }

    core[hsa_signal_cas_relaxed_fn, hsa_signal_cas_scacquire_fn,
        hsa_signal_cas_screlease_fn, hsa_signal_cas_scacq_screl_fn]
        (next; signal: hsa_signal_t, expected: hsa_signal_value_t, value: hsa_signal_value_t)
        -> hsa_signal_value_t
    {
        before_change(signal, false);
        // SAFETY: the arguments are the program's own.
        unsafe { next(signal, expected, value) }
    }
}
