//! What becomes of an event that interrupts the tracer, as a signal handler's may.
//!
//! The interrupted code may hold any of our locks, so all that is done here is done with atomics. An
//! event is counted as lost. A pause or a resume changes what is recorded from then on, so it is put
//! off until the next event.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use rocscope_plugin::abi::MAX_DOMAINS;
use rocscope_plugin::{Domain, Operation, Reason};

use crate::os::per_process::THIS_PROCESS;
use crate::tracer::interest::{self, Interest};
use crate::tracer::thread::Thread;
use crate::{Tracer, guard, guarded_entry};

const MAX_DEFERRED_REQUESTS: usize = 64;
/// A deferred request is one of these, with the thread's id or 0 in its lower half.
const PAUSE: u64 = 1 << 32;
const RESUME: u64 = 2 << 32;

/// What interrupting events have left for the tracer to do.
pub(crate) struct Backlog {
    /// By domain, the events that were lost before there was a ledger.
    early_losses: [AtomicU64; MAX_DOMAINS],
    /// Pauses and resumes in the order in which they came, and then zeros.
    requests: [AtomicU64; MAX_DEFERRED_REQUESTS],
    has_requests: AtomicBool,
}

/// Counts an event that could not be traced because it interrupted the tracer, if anyone wanted it.
#[cold]
pub fn count_reentry(operation: Operation) {
    // On our own threads it comes from a function that the program wraps, and that we called.
    if guard::is_own_thread() {
        return;
    }
    let domain = operation.domain_id();
    match Tracer::started() {
        Some(tracer) if is_wanted_here(operation) => {
            tracer.board.note(domain, Reason::REENTERED, 1);
        }
        Some(_) => {}
        None => {
            THIS_PROCESS.backlog.early_losses[usize::from(domain) % MAX_DOMAINS]
                .fetch_add(1, SeqCst);
            // Another thread may have finished the start since the first look.
            if let Some(tracer) = Tracer::started() {
                tracer.note_early_losses();
            }
        }
    }
}

/// Whether an event of this operation on the calling thread would reach the store or a plugin.
pub(crate) fn is_wanted_here(operation: Operation) -> bool {
    let interest = Interest::of(operation);
    let is_paused = Thread::existing().is_some_and(|thread| thread.shared.is_paused.load(Relaxed));
    interest.contains(Interest::CONTEXTS) || interest.contains(Interest::STORE) && !is_paused
}

/// The program pauses or resumes the stored trace, for the whole process or for one thread.
pub fn set_paused(thread_id: Option<u32>, is_paused: bool) {
    let obey = || {
        let tracer = Tracer::get()?;
        tracer.obey_deferred_requests();
        tracer.set_paused(thread_id, is_paused);
        Some(())
    };
    if guarded_entry(obey).flatten().is_none() {
        let kind = if is_paused { PAUSE } else { RESUME };
        defer(kind | u64::from(thread_id.unwrap_or(0)));
    }
}

fn defer(request: u64) {
    let backlog = &THIS_PROCESS.backlog;
    let mut slots = backlog.requests.iter();
    if !slots.any(|slot| slot.compare_exchange(0, request, SeqCst, SeqCst).is_ok()) {
        // The last request is the one that decides what is recorded.
        backlog.requests[MAX_DEFERRED_REQUESTS - 1].store(request, SeqCst);
    }
    backlog.has_requests.store(true, SeqCst);
    interest::close_quick_paths();
}

pub(crate) fn has_early_losses() -> bool {
    THIS_PROCESS.backlog.early_losses.iter().any(|count| count.load(SeqCst) > 0)
}

#[inline(always)]
pub(crate) fn has_deferred_requests() -> bool {
    THIS_PROCESS.backlog.has_requests.load(SeqCst)
}

impl Tracer {
    /// Carries out the pauses and resumes that were put off. The caller holds no lock.
    #[inline(always)]
    pub(crate) fn obey_deferred_requests(&'static self) {
        #[cold]
        fn obey(tracer: &'static Tracer) {
            let backlog = &THIS_PROCESS.backlog;
            if !backlog.has_requests.swap(false, SeqCst) {
                return;
            }
            let requests = backlog.requests.iter().map(|slot| slot.swap(0, SeqCst));
            for request in requests.filter(|request| *request != 0) {
                let thread_id = Some(request as u32).filter(|id| *id != 0);
                tracer.set_paused(thread_id, request & PAUSE != 0);
            }
            tracer.refresh_interest();
        }

        if has_deferred_requests() {
            obey(self);
        }
    }

    /// Moves the count of the events that were lost during the start into the ledger.
    pub(crate) fn note_early_losses(&self) {
        for domain in Domain::ALL {
            let losses = &THIS_PROCESS.backlog.early_losses[usize::from(domain.id()) % MAX_DOMAINS];
            let count = losses.swap(0, SeqCst);
            if count > 0 && domain.operations().any(is_wanted_here) {
                self.board.note(domain.id(), Reason::REENTERED, count);
            }
        }
    }
}
