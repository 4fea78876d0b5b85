//! What becomes of an event that interrupts the tracer, as one from a signal handler may.
//!
//! The interrupted code may hold any of our locks, so this module uses only atomics. An ordinary event
//! is counted as lost. A pause or a resume decides what is recorded from then on, so it is deferred
//! until the next event.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rocscope_plugin::abi::MAX_DOMAINS;
use rocscope_plugin::{Operation, Reason};

use super::Tracer;
use super::interest::{self, Interest};
use super::thread::Thread;
use crate::guard::{self, guarded_entry};
use crate::os::per_process::PerProcess;

const MAX_DEFERRED_REQUESTS: usize = 64;
/// A deferred request is one of these bits, with a thread's id or 0 in the lower half of its word.
const PAUSE: u64 = 1 << 32;
const RESUME: u64 = 2 << 32;

// SAFETY: every field consists of atomics.
pub(super) static PENDING: PerProcess<Pending> = unsafe { PerProcess::zeroed() };

/// What interrupting events have left for the tracer to do.
pub(super) struct Pending {
    /// For each domain, the events that were lost before there was a ledger.
    early_losses: [AtomicU64; MAX_DOMAINS],
    /// Pauses and resumes in the order of their arrival, followed by zeros.
    requests: [AtomicU64; MAX_DEFERRED_REQUESTS],
    has_requests: AtomicBool,
}

/// Counts an event that could not be traced because it interrupted the tracer, if anyone wanted it.
#[cold]
pub fn count_reentry(operation: Operation) {
    // On our own threads, the event comes from a function that we called and that the program wraps.
    if guard::is_own_thread() {
        return;
    }
    if let Some(tracer) = Tracer::started() {
        if is_wanted_here(operation) {
            tracer.board.note(operation.domain_id(), Reason::REENTERED, 1);
        }
        return;
    }
    early_losses_of(operation.domain_id()).fetch_add(1, SeqCst);
    // Another thread may have published the tracer since the first look.
    if let Some(tracer) = Tracer::started() {
        note_early_losses(tracer);
    }
}

/// Whether an event of this operation on the calling thread would reach the store or a plugin.
pub(crate) fn is_wanted_here(operation: Operation) -> bool {
    let interest = Interest::of(operation);
    let is_paused = Thread::existing().is_some_and(Thread::is_paused);
    interest.contains(Interest::CONTEXTS) || interest.contains(Interest::STORE) && !is_paused
}

fn early_losses_of(domain: u8) -> &'static AtomicU64 {
    &PENDING.early_losses[usize::from(domain) % MAX_DOMAINS]
}

pub(super) fn has_early_losses() -> bool {
    PENDING.early_losses.iter().any(|count| count.load(SeqCst) > 0)
}

/// Moves the counts of the events that were lost during start-up into the ledger. It may run in a
/// signal handler, and so does not allocate.
pub(super) fn note_early_losses(tracer: &Tracer) {
    for domain in tracer.domains.iter().map(|domain| domain.id()) {
        let count = early_losses_of(domain.id()).swap(0, SeqCst);
        if count > 0 && domain.operations().any(is_wanted_here) {
            tracer.note(domain, Reason::REENTERED, count);
        }
    }
}

/// Pauses or resumes the stored trace on the program's behalf, for one thread or for the process.
pub fn set_paused(thread_id: Option<u32>, is_paused: bool) {
    let is_done = guarded_entry(|| {
        let Some(tracer) = Tracer::get() else { return false };
        obey_deferred_requests(tracer);
        tracer.set_paused(thread_id, is_paused);
        true
    });
    if is_done != Some(true) {
        let kind = if is_paused { PAUSE } else { RESUME };
        defer(kind | u64::from(thread_id.unwrap_or(0)));
    }
}

fn defer(request: u64) {
    let mut slots = PENDING.requests.iter();
    let has_slot = slots.any(|slot| slot.compare_exchange(0, request, SeqCst, SeqCst).is_ok());
    if !has_slot {
        // The latest request is the one that decides what is recorded, so it replaces the last.
        PENDING.requests[MAX_DEFERRED_REQUESTS - 1].store(request, SeqCst);
    }
    PENDING.has_requests.store(true, SeqCst);
    interest::force_general_path();
}

#[inline(always)]
pub(super) fn has_deferred_requests() -> bool {
    PENDING.has_requests.load(SeqCst)
}

/// Carries out the pauses and resumes that were deferred. The caller holds no lock.
#[inline(always)]
pub(crate) fn obey_deferred_requests(tracer: &'static Tracer) {
    #[cold]
    fn obey(tracer: &'static Tracer) {
        if !PENDING.has_requests.swap(false, SeqCst) {
            return;
        }
        for slot in &PENDING.requests {
            let request = slot.swap(0, SeqCst);
            if request != 0 {
                let thread_id = Some(request as u32).filter(|id| *id != 0);
                tracer.set_paused(thread_id, request & PAUSE != 0);
            }
        }
        tracer.refresh_interest();
    }

    if has_deferred_requests() {
        obey(tracer);
    }
}
