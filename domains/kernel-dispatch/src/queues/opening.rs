//! Giving a queue its place, and taking it away again.

use rocscope_core::os::lock;
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{Runtime, agents, copies, poller};
use rocscope_hsa_sys::{hsa_agent_t, hsa_queue_t};
use rocscope_plugin::{Address, AgentInfo, OwnedRecord, QueueInfo, Reason, SystemOp};
use rustc_hash::FxHashMap;

use super::Queues;
use crate::active_set::MAX_QUEUES;
use crate::queue::Queue;
use crate::submit::{Method, Submission};
use crate::{DOMAIN, intercept, pool};

/// With this set, HIP writes the doorbell in raw memory.
const DIRECT_DOORBELL_VARIABLE: &str = "DEBUG_CLR_DIRECT_DOORBELL";

pub(crate) fn hip_rings_in_raw_memory() -> bool {
    std::env::var_os(DIRECT_DOORBELL_VARIABLE)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

/// What is known of the open queues, and is not needed on the launch path.
#[derive(Default)]
pub(super) struct Register {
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

impl Queues {
    /// Starts to trace a queue that the runtime has just given the program.
    ///
    /// # Safety
    /// The queue exists, and is destroyed only through HSA's table or at the runtime's end.
    pub(crate) unsafe fn open(
        &'static self,
        runtime: &'static Runtime,
        hsa: *mut hsa_queue_t,
        agent: hsa_agent_t,
        method: Method,
    ) {
        let Some(gpu) = agents::info(agent).filter(AgentInfo::is_gpu) else { return };
        // SAFETY: the caller vouches for the queue.
        let hsa_queue_t { doorbell_signal, size, .. } = unsafe { *hsa };
        let mut register = lock(&self.register);
        if let Some(shared) =
            self.find(hsa).and_then(|queue| register.open.get_mut(&queue.number()))
        {
            shared.references += 1;
            return;
        }
        let Some(queue) = self.free_place() else {
            return self.note_untraced(runtime, doorbell_signal, Reason::TOO_MANY_QUEUES);
        };
        register.last_id += 1;
        let mut info = QueueInfo::default();
        info.id = register.last_id;
        info.address = Address(hsa as u64);
        info.agent_id = gpu.id;
        info.packets = size;

        // SAFETY: the caller vouches for the queue, and `close` stops its use before it is destroyed.
        *queue.lock() = Some(unsafe { start(runtime, queue, hsa, agent, info, method) });
        let (address, doorbell) = (hsa as u64, doorbell_signal.handle);
        // The doorbell goes first. Should the handle find no room, the index is then not held back.
        if !(self.numbers.insert(doorbell, queue.number())
            && self.numbers.insert(address, queue.number()))
        {
            runtime.tracer.note(DOMAIN, Reason::TOO_MANY_QUEUES, 1);
        }
        let open = OpenQueue { address, doorbell, aliases: Vec::new(), references: 1 };
        register.open.insert(queue.number(), open);
        drop(register);

        self.polling.call_once(|| poller::add(runtime, self));
        runtime.tracer.define(OwnedRecord::new(SystemOp::QueueCreate).with_payload(&info));
    }

    /// Starts to trace a counted queue. Each request gets a handle of its own, which shares its ring
    /// and doorbell with others. The hardware queue behind them lives until the runtime ends.
    ///
    /// # Safety
    /// The runtime has just given the program this handle.
    pub(crate) unsafe fn open_counted(
        &'static self,
        runtime: &'static Runtime,
        handle: *mut hsa_queue_t,
        agent: hsa_agent_t,
    ) {
        // SAFETY: the caller vouches for the handle, and so for its doorbell and its hardware queue.
        let doorbell = unsafe {
            let doorbell = (*handle).doorbell_signal;
            let Some(hardware) = RawSignal::new(doorbell).queue() else { return };
            self.open(runtime, hardware, agent, Method::HeldIndex);
            doorbell
        };
        let mut register = lock(&self.register);
        if let Some(number) = self.numbers.get(doorbell.handle)
            && let Some(open) = register.open.get_mut(&number)
            && self.find(handle).is_none()
            && self.numbers.insert(handle as u64, number)
        {
            open.aliases.push(handle as u64);
        }
    }

    /// Forgets a counted queue's handle. Returns whether it was one.
    pub(crate) fn drop_alias(&self, handle: *const hsa_queue_t) -> bool {
        let mut register = lock(&self.register);
        let open = self.find(handle).and_then(|queue| register.open.get_mut(&queue.number()));
        let Some(aliases) = open.map(|open| &mut open.aliases) else { return false };
        let Some(at) = aliases.iter().position(|alias| *alias == handle as u64) else {
            return false;
        };
        aliases.swap_remove(at);
        self.numbers.remove(handle as u64);
        true
    }

    /// Drops one of the program's references to a queue, and begins to close it if that was the last.
    pub(crate) fn release<'a>(&self, queue: &'a Queue) -> Option<Closing<'a>> {
        let mut register = lock(&self.register);
        let open = register.open.get_mut(&queue.number())?;
        open.references -= 1;
        (open.references == 0).then(|| self.close(&mut register, queue))?
    }

    /// The runtime is shutting down, and takes all its queues with it.
    pub(crate) fn close_all(&self, runtime: &Runtime) {
        for queue in self.all() {
            let closing = self.close(&mut lock(&self.register), queue);
            if let Some(closing) = closing {
                closing.finish(runtime);
            }
        }
        lock(&self.untraced).clear();
    }

    fn close<'a>(&self, register: &mut Register, queue: &'a Queue) -> Option<Closing<'a>> {
        let open = register.open.remove(&queue.number())?;
        let info = queue.lock().as_mut()?.stop_using_queue();
        // The runtime may give the same addresses to another queue as soon as this one is destroyed.
        for address in open.aliases.into_iter().chain([open.address, open.doorbell]) {
            self.numbers.remove(address);
        }
        Some(Closing { queue, info })
    }

    fn free_place(&'static self) -> Option<&'static Queue> {
        let place = |number: usize| {
            &**self.places[number].get_or_init(|| Box::new(Queue::new(number, &self.active)))
        };
        (0..MAX_QUEUES).map(place).find(|queue| queue.lock().is_none())
    }
}

/// Readies the runtime's queue for tracing, and makes its launching side.
///
/// # Safety
/// As for [`Submission::new`].
unsafe fn start(
    runtime: &'static Runtime,
    queue: &'static Queue,
    hsa: *mut hsa_queue_t,
    agent: hsa_agent_t,
    info: QueueInfo,
    wanted: Method,
) -> Submission {
    // SAFETY: the caller vouches for the queue.
    unsafe {
        let method = if wanted == Method::Intercepted && intercept::register(runtime, hsa, queue) {
            Method::Intercepted
        } else if hip_rings_in_raw_memory() {
            runtime.tracer.note(DOMAIN, Reason::QUEUE_UNTRACED, 1);
            Method::Untraced
        } else {
            Method::HeldIndex
        };
        if method != Method::Untraced {
            // The hardware latches this at the queue's first dispatch, so it cannot wait for a subscriber.
            if let Some(set_profiling) = runtime.amd.hsa_amd_profiling_set_profiler_enabled_fn {
                set_profiling(hsa, 1);
            }
            pool::open(runtime);
        }
        let ring_owner = copies::owner(runtime, (*hsa).base_address as u64);
        let is_in_device_memory = ring_owner.is_some_and(|owner| owner.is_gpu());
        Submission::new(runtime, hsa, agent, info, method, is_in_device_memory)
    }
}
