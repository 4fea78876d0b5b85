//! The queues that are traced, from their creation to their destruction.
//!
//! Each has a place in a fixed table. Places are used again and never freed, so a thread that races
//! with a queue's destruction finds an empty place and not freed memory.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, Once, OnceLock};

use rocscope_core::os::lock;
use rocscope_hsa_hooks::poller::{self, Unreported};
use rocscope_hsa_hooks::{Runtime, agents, copies};
use rocscope_hsa_sys::{hsa_agent_t, hsa_queue_t, hsa_signal_t};
use rocscope_plugin::{Address, AgentInfo, OwnedRecord, QueueInfo, Reason, SystemOp};

use crate::brief_lock::{BriefGuard, BriefLock};
use crate::harvest::{AllQueues, Harvest};
use crate::submit::{Method, Submission};
use crate::{DOMAIN, intercept, pool};

const MAX_QUEUES: usize = 1024;

/// With this set, HIP writes the doorbell in raw memory.
const DIRECT_DOORBELL_VARIABLE: &str = "DEBUG_CLR_DIRECT_DOORBELL";

/// A place for a queue. Launching threads and harvesting ones have a lock each, so that neither
/// waits for the other's work; whoever needs both takes `harvest` first.
#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) submission: BriefLock<Option<Submission>>,
    pub(crate) harvest: Mutex<Harvest>,
    /// How many packets have been published, and how many harvested. Each changes under its side's lock.
    pub(crate) published: AtomicU64,
    pub(crate) harvested: AtomicU64,
    pub(crate) unreported: Unreported,
}

/// The keys lie together, so that a search of all queues reads few cache lines.
struct Place {
    /// The address of the `hsa_queue_t`, or 0 if the place is free or closing.
    address: AtomicU64,
    doorbell: AtomicU64,
    queue: OnceLock<&'static Queue>,
}

static PLACES: [Place; MAX_QUEUES] = [const {
    Place { address: AtomicU64::new(0), doorbell: AtomicU64::new(0), queue: OnceLock::new() }
}; MAX_QUEUES];
static PLACES_USED: AtomicUsize = AtomicUsize::new(0);
/// The last id given. Its lock also orders the opening of queues.
static LAST_ID: Mutex<u32> = Mutex::new(0);

fn places() -> &'static [Place] {
    &PLACES[..PLACES_USED.load(Acquire)]
}

pub(crate) fn all() -> impl Iterator<Item = &'static Queue> {
    places().iter().filter_map(|place| place.queue.get().copied())
}

#[inline]
pub(crate) fn find(queue: *const hsa_queue_t) -> Option<&'static Queue> {
    places().iter().find(|place| place.address.load(Acquire) == queue as u64)?.queue.get().copied()
}

#[inline]
pub(crate) fn find_by_doorbell(doorbell: hsa_signal_t) -> Option<&'static Queue> {
    places()
        .iter()
        .find(|place| place.doorbell.load(Acquire) == doorbell.handle)?
        .queue
        .get()
        .copied()
}

/// Starts to trace a queue that the runtime has just given the program.
///
/// # Safety
/// The queue exists, and is destroyed only through HSA's table.
pub(crate) unsafe fn open(
    runtime: &'static Runtime,
    hsa: *mut hsa_queue_t,
    agent: hsa_agent_t,
    method: Method,
) -> Option<()> {
    static POLLED: Once = Once::new();
    let gpu = agents::info(agent).filter(AgentInfo::is_gpu)?;
    let mut last_id = lock(&LAST_ID);
    // Every request for a cooperative queue gets the agent's one.
    if let Some(shared) = find(hsa) {
        return shared.submission.lock().as_mut().map(|submission| submission.references += 1);
    }
    let is_free =
        |place: &Place| place.queue.get().is_none_or(|queue| queue.submission.lock().is_none());
    let Some(index) = PLACES.iter().position(is_free) else {
        runtime.tracer.note(DOMAIN, Reason::TOO_MANY_QUEUES, 1);
        return None;
    };
    *last_id += 1;
    // SAFETY: the caller vouches for the queue.
    let (ring, packets, doorbell) =
        unsafe { ((*hsa).base_address, (*hsa).size, (*hsa).doorbell_signal) };
    let mut info = QueueInfo::default();
    (info.id, info.address, info.agent_id, info.packets) =
        (*last_id, Address(hsa as u64), gpu.id, packets);

    let place = &PLACES[index];
    let queue = *place.queue.get_or_init(|| Box::leak(Box::default()));
    // SAFETY: the caller vouches for the queue.
    let method =
        if method == Method::Intercepted && unsafe { intercept::register(runtime, hsa, queue) } {
            method
        } else {
            Method::HeldIndex
        };
    // The host writes a ring in a GPU's memory across the bus, where reading it back is slow and need
    // not show the latest stores.
    let obstacle = if method == Method::Intercepted {
        None
    } else if copies::owner(runtime, ring as u64).is_some_and(|owner| owner.is_gpu()) {
        Some(Reason::QUEUE_IN_DEVICE_MEMORY)
    } else {
        hip_rings_in_raw_memory().then_some(Reason::QUEUE_UNTRACED)
    };
    match obstacle {
        Some(reason) => runtime.tracer.note(DOMAIN, reason, 1),
        None => {
            // The hardware latches this at the queue's first dispatch, so it cannot wait for a subscriber.
            // SAFETY: the caller vouches for the queue.
            runtime
                .amd
                .hsa_amd_profiling_set_profiler_enabled_fn
                .map(|enable| unsafe { enable(hsa, 1) });
            pool::open(runtime);
        }
    }

    let method = if obstacle.is_some() { Method::Untraced } else { method };
    // SAFETY: the caller vouches for the queue, and `close` empties the place when it is destroyed.
    *queue.submission.lock() = Some(unsafe { Submission::new(runtime, hsa, agent, info, method) });
    place.doorbell.store(doorbell.handle, Release);
    place.address.store(hsa as u64, Release);
    PLACES_USED.fetch_max(index + 1, Release);
    drop(last_id);

    POLLED.call_once(|| poller::add(&AllQueues));
    runtime.tracer.define(OwnedRecord::new(SystemOp::QueueCreate).with_payload(&info));
    Some(())
}

pub(crate) fn hip_rings_in_raw_memory() -> bool {
    std::env::var_os(DIRECT_DOORBELL_VARIABLE)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

/// Counts a queue that the program rings and that we never saw it make.
#[cold]
pub(crate) fn note_unknown(runtime: &Runtime, doorbell: hsa_signal_t) {
    static NOTED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    if lock(&NOTED).insert(doorbell.handle) {
        runtime.tracer.note(DOMAIN, Reason::UNKNOWN_QUEUE, 1);
    }
}

impl Queue {
    /// The launching side, if the place still holds a queue whose write index we keep.
    #[inline]
    pub(crate) fn held(&self) -> Option<BriefGuard<'_, Option<Submission>>> {
        Some(self.submission.lock())
            .filter(|submission| submission.as_ref().is_some_and(Submission::is_held))
    }

    /// Drops one of the program's references. Returns whether that was the last.
    pub(crate) fn release(&self) -> bool {
        self.submission.lock().as_mut().is_some_and(|submission| {
            submission.references = submission.references.saturating_sub(1);
            submission.references == 0
        })
    }

    /// Stops tracing the queue, around its destruction. What finished by then is recorded, and the
    /// rest stays unfinished for good.
    pub(crate) fn close(&'static self, runtime: &'static Runtime, destroy: impl FnOnce()) {
        let info = self.submission.lock().as_mut().map(Submission::stop_using_queue);
        for place in places()
            .iter()
            .filter(|place| place.queue.get().is_some_and(|queue| std::ptr::eq(*queue, self)))
        {
            // The runtime may give the same addresses to another queue at once.
            place.address.store(0, Relaxed);
            place.doorbell.store(0, Relaxed);
        }
        destroy();
        if let Some(info) = info {
            self.harvest_for_the_last_time(runtime);
            runtime.tracer.define(OwnedRecord::new(SystemOp::QueueDestroy).with_payload(&info));
        }
    }
}
