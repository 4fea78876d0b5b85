//! Giving a queue its place in the table, and taking that away again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use rocscope_core::os::lock;
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{Runtime, agents, copies, poller};
use rocscope_hsa_sys::{hsa_agent_t, hsa_queue_t};
use rocscope_plugin::{Address, AgentInfo, OwnedRecord, QueueInfo, Reason, SystemOp};
use rustc_hash::FxHashMap;

use super::Queues;
use crate::completion::Completion;
use crate::queue::Queue;
use crate::ring::{ReadIndex, Ring};
use crate::submit::{Access, Preparer, Submission};
use crate::{DOMAIN, handover, intercept, pool};

/// With this set, HIP writes the doorbell in raw memory.
const DIRECT_DOORBELL_VARIABLE: &str = "DEBUG_CLR_DIRECT_DOORBELL";

pub(crate) fn hip_rings_in_raw_memory() -> bool {
    std::env::var_os(DIRECT_DOORBELL_VARIABLE)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

/// How we mean to reach a new queue's packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    HeldIndex,
    Intercepted,
}

/// What is known of the open queues, and is not needed on the launch path.
#[derive(Default)]
struct Registry {
    /// The last id that was given to a queue.
    last_id: u32,
    /// By the number of its place.
    open: FxHashMap<usize, OpenQueue>,
}

struct OpenQueue {
    address: u64,
    doorbell: u64,
    /// The further handles that the runtime has given out for a counted queue.
    aliases: Vec<u64>,
    /// Every request for a cooperative queue gets the agent's one, and has to destroy it.
    references: u32,
}

fn registry(runtime: &Runtime) -> MutexGuard<'static, Registry> {
    lock(runtime.tracer.local::<Mutex<Registry>>())
}

/// A queue that has been taken out of the map, and that the runtime is about to destroy.
#[must_use]
pub(crate) struct Closing<'a> {
    queue: &'a Queue,
    info: QueueInfo,
}

impl Closing<'_> {
    /// Records what finished before the destruction. The rest stays unfinished for good.
    pub(crate) fn finish(self, runtime: &Runtime) {
        self.queue.vacate(runtime);
        runtime.tracer.define(OwnedRecord::new(SystemOp::QueueDestroy).with_payload(&self.info));
    }
}

/// Starts to trace a queue that the runtime has just given the program.
///
/// # Safety
/// The queue exists, and is destroyed only through HSA's table or at the runtime's end.
pub(crate) unsafe fn open(
    runtime: &'static Runtime,
    hsa: *mut hsa_queue_t,
    agent: hsa_agent_t,
    method: Method,
) {
    let Some(gpu) = agents::info(agent).filter(AgentInfo::is_gpu) else { return };
    // SAFETY: this function requires the queue to exist.
    let hsa_queue_t { doorbell_signal, size, .. } = unsafe { *hsa };
    let queues = Queues::of(runtime);
    let mut registry = registry(runtime);
    if let Some(shared) = queues.find(hsa).and_then(|queue| registry.open.get_mut(&queue.number()))
    {
        shared.references += 1;
        return;
    }
    let Some(queue) = queues.vacant_place(runtime) else {
        return queues.note_untraced(runtime, doorbell_signal, Reason::TOO_MANY_QUEUES);
    };
    registry.last_id += 1;
    let mut info = QueueInfo::default();
    info.id = registry.last_id;
    info.address = Address(hsa as u64);
    info.agent_id = gpu.id;
    info.packets = size;
    // SAFETY: the queue exists, and `close` stops its use before it is destroyed.
    unsafe { occupy(runtime, queue, hsa, agent, info, method) };

    let open = OpenQueue {
        address: hsa as u64,
        doorbell: doorbell_signal.handle,
        aliases: Vec::new(),
        references: 1,
    };
    // SAFETY: a doorbell exists as long as its queue.
    if unsafe { RawSignal::new(doorbell_signal) }.is_ordinary() {
        queues.has_ordinary_doorbells.store(true, Relaxed);
    }
    // The doorbell goes in first. If the handle then finds no room, we do not hold the write index back.
    let mut addresses = [open.doorbell, open.address].into_iter();
    if !addresses.all(|address| queues.numbers.insert(address, queue.number())) {
        runtime.tracer.note(DOMAIN, Reason::TOO_MANY_QUEUES, 1);
    }
    registry.open.insert(queue.number(), open);
    drop(registry);

    if info.id == 1 {
        poller::add(runtime, queues);
    }
    runtime.tracer.define(OwnedRecord::new(SystemOp::QueueCreate).with_payload(&info));
}

/// Starts to trace a counted queue. Each request gets a handle of its own, which shares its ring and
/// doorbell with others. The hardware queue behind them lives until the runtime ends.
///
/// # Safety
/// The runtime has just given the program this handle.
pub(crate) unsafe fn open_counted(
    runtime: &'static Runtime,
    handle: *mut hsa_queue_t,
    agent: hsa_agent_t,
) {
    // SAFETY: the handle exists, and so do its doorbell and the hardware queue that the doorbell names.
    let doorbell = unsafe {
        let doorbell = (*handle).doorbell_signal;
        let Some(hardware) = RawSignal::new(doorbell).queue() else { return };
        open(runtime, hardware, agent, Method::HeldIndex);
        doorbell
    };
    let queues = Queues::of(runtime);
    let mut registry = registry(runtime);
    if let Some(number) = queues.numbers.get(doorbell.handle)
        && let Some(open) = registry.open.get_mut(&number)
        && queues.find(handle).is_none()
        && queues.numbers.insert(handle as u64, number)
    {
        open.aliases.push(handle as u64);
    }
}

/// Forgets a counted queue's handle. Returns whether it was one.
pub(crate) fn drop_alias(runtime: &Runtime, handle: *const hsa_queue_t) -> bool {
    let queues = Queues::of(runtime);
    let mut registry = registry(runtime);
    let Some(open) = queues.find(handle).and_then(|queue| registry.open.get_mut(&queue.number()))
    else {
        return false;
    };
    let Some(place) = open.aliases.iter().position(|alias| *alias == handle as u64) else {
        return false;
    };
    open.aliases.swap_remove(place);
    queues.numbers.remove(handle as u64);
    true
}

/// Drops one of the program's references to a queue, and begins to close it if that was the last.
pub(crate) fn release<'a>(runtime: &Runtime, queue: &'a Queue) -> Option<Closing<'a>> {
    let mut registry = registry(runtime);
    let open = registry.open.get_mut(&queue.number())?;
    open.references -= 1;
    if open.references > 0 {
        return None;
    }
    close(runtime, &mut registry, queue)
}

/// The runtime is shutting down, and takes all its queues with it.
pub(crate) fn close_all(runtime: &Runtime) {
    let queues = Queues::of(runtime);
    for queue in queues.all() {
        let closing = close(runtime, &mut registry(runtime), queue);
        if let Some(closing) = closing {
            closing.finish(runtime);
        }
    }
    lock(&queues.untraced).clear();
}

fn close<'a>(runtime: &Runtime, registry: &mut Registry, queue: &'a Queue) -> Option<Closing<'a>> {
    let open = registry.open.remove(&queue.number())?;
    let info = queue.stop_using_queue()?;
    // The runtime may give the same addresses to another queue as soon as this one is destroyed.
    for address in open.aliases.into_iter().chain([open.address, open.doorbell]) {
        Queues::of(runtime).numbers.remove(address);
    }
    Some(Closing { queue, info })
}

/// Readies the runtime's queue for tracing, and puts its two sides into a vacant place.
///
/// # Safety
/// The queue is a GPU's, and exists until [`Queue::stop_using_queue`].
unsafe fn occupy(
    runtime: &'static Runtime,
    queue: &'static Queue,
    hsa: *mut hsa_queue_t,
    agent: hsa_agent_t,
    info: QueueInfo,
    method: Method,
) {
    // SAFETY: the queue exists, and both sides drop what refers to it in `stop_using_queue`.
    unsafe {
        let access = if method == Method::Intercepted && intercept::register(runtime, hsa, queue) {
            Access::Intercepted
        } else if let Some(ring) = Ring::new(runtime, hsa).filter(|_| !hip_rings_in_raw_memory()) {
            Access::HeldIndex(ring)
        } else {
            runtime.tracer.note(DOMAIN, Reason::QUEUE_UNTRACED, 1);
            Access::Untraced
        };
        if !matches!(access, Access::Untraced) {
            // The hardware latches this at the queue's first dispatch, so it cannot wait for a subscriber.
            if let Some(set_profiling) = runtime.amd.hsa_amd_profiling_set_profiler_enabled_fn {
                set_profiling(hsa, 1);
            }
            pool::open(runtime);
        }
        let write_index =
            runtime.core.hsa_queue_load_write_index_relaxed_fn.map_or(0, |load| load(hsa));
        let ring_owner = copies::owner(runtime, (*hsa).base_address as u64);
        let is_in_device_memory = ring_owner.is_some_and(|owner| owner.is_gpu());

        let (sender, receiver) = handover::channel();
        let completion =
            Completion::new(runtime, agent, info, ReadIndex::new(runtime, hsa), receiver);
        let counters = queue.counters();
        let preparer =
            Preparer::new(runtime, info, counters, sender, completion.has_finished_mark());
        let submission =
            Submission::new(runtime, counters, access, write_index, is_in_device_memory, preparer);
        queue.occupy(submission, completion);
    }
}
