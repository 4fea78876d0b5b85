//! The launching side of a queue: the write index that the program sees, and the doorbell.
//!
//! Whoever rings the doorbell publishes other threads' packets too, and with a full queue may do so
//! long after they were launched. So a packet's origin is saved by its index, when that is taken.

mod hold;
mod prepare;
mod watchdog;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use rocscope_core::os::prefetch_for_write;
use rocscope_core::read_back;
use rocscope_core::{GraphLaunch, Origin};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_sys::{hsa_agent_t, hsa_queue_t};
use rocscope_plugin::{GraphNode, QueueInfo, Reason};

use self::hold::ReadBack;
use self::watchdog::Watchdog;
use crate::in_flight::{FIRST_ROOM, InFlight};
use crate::kernel::Kernel;
use crate::packet::{self, Kind, Packet};
use crate::post_mortem::LatestLaunches;
use crate::recent::RecentKernels;
use crate::{DOMAIN, blit, pool};

/// How a queue's packets reach us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    /// We keep the write index, and edit packets in the ring.
    HeldIndex,
    /// The runtime keeps it, and hands us copies.
    Intercepted,
    /// They do not, and every call passes through.
    Untraced,
}

/// Indices that one call took, and where it came from.
struct Launch {
    indices: Range<u64>,
    origin: Origin,
    graph: Option<Arc<GraphLaunch>>,
    read_back: ReadBack,
}

pub(crate) struct Submission {
    runtime: &'static Runtime,
    /// Null once the queue is being destroyed.
    hsa: *mut hsa_queue_t,
    agent: hsa_agent_t,
    info: QueueInfo,
    method: Method,
    /// The ring is in a GPU's memory, where each read crosses the bus and stores are combined.
    is_in_device_memory: bool,
    /// The write index as the program sees it.
    reserved: u64,
    /// The real one.
    published: u64,
    /// Doorbells have vouched for the packets below this index. A valid header alone does not: some
    /// releases of HIP copy a graph's packets header first.
    rung: u64,
    /// The indices of each recent call that took several.
    batches: VecDeque<Range<u64>>,
    /// From this index on, a slot may still hold the packet of the lap before, valid header and all.
    lap_end: u64,
    launches: VecDeque<Launch>,
    /// That of the last launch to be published, for the next to take.
    spare_graph: Option<Arc<GraphLaunch>>,
    /// By index, the graph nodes of packets that had to be numbered before they could be published.
    early_nodes: BTreeMap<u64, GraphNode>,
    /// Published packets that the harvesting side has not taken over yet.
    in_flight: Vec<InFlight>,
    /// How many of those it has not been told of.
    uncounted: u64,
    /// Kernels just published whose enqueue callbacks are to run once the lock is released.
    to_announce: Vec<Kernel>,
    signals: Vec<RawSignal>,
    kernels: RecentKernels,
    latest: LatestLaunches,
    watchdog: Watchdog,
    /// The ledger knows that some of this intercept queue's packets go untraced.
    has_raw_slots: bool,
}

// SAFETY: an HSA queue may be used from any thread.
unsafe impl Send for Submission {}

impl Submission {
    /// # Safety
    /// The queue exists until [`stop_using_queue`](Self::stop_using_queue).
    pub(crate) unsafe fn new(
        runtime: &'static Runtime,
        hsa: *mut hsa_queue_t,
        agent: hsa_agent_t,
        info: QueueInfo,
        method: Method,
        is_in_device_memory: bool,
    ) -> Self {
        let mut submission = Self {
            runtime,
            hsa,
            agent,
            info,
            method,
            is_in_device_memory,
            uncounted: 0,
            spare_graph: None,
            early_nodes: BTreeMap::new(),
            reserved: 0,
            published: 0,
            rung: 0,
            batches: VecDeque::new(),
            lap_end: 0,
            launches: VecDeque::new(),
            in_flight: Vec::with_capacity(FIRST_ROOM),
            to_announce: Vec::new(),
            signals: Vec::new(),
            kernels: RecentKernels::default(),
            latest: LatestLaunches::new(runtime),
            watchdog: Watchdog::default(),
            has_raw_slots: false,
        };
        // A cooperative queue may have been used before.
        submission.published = submission.real_write_index();
        submission.reserved = submission.published;
        submission
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    pub(crate) fn agent(&self) -> hsa_agent_t {
        self.agent
    }

    pub(crate) fn info(&self) -> QueueInfo {
        self.info
    }

    #[inline]
    pub(crate) fn method(&self) -> Method {
        self.method
    }

    /// How many packets have been published since the last call.
    #[inline]
    pub(crate) fn take_uncounted(&mut self) -> u64 {
        std::mem::take(&mut self.uncounted)
    }

    /// Exchanges the list of published packets for an empty one.
    pub(crate) fn swap_in_flight(&mut self, empty: &mut Vec<InFlight>) {
        std::mem::swap(&mut self.in_flight, empty);
    }

    #[inline]
    pub(crate) fn has_kernels_to_announce(&self) -> bool {
        !self.to_announce.is_empty()
    }

    pub(crate) fn take_kernels_to_announce(&mut self) -> Vec<Kernel> {
        std::mem::take(&mut self.to_announce)
    }

    /// The packets below this index have finished, so a post-mortem need not name them.
    pub(crate) fn forget_launches_below(&mut self, index: u64) {
        self.latest.forget_below(index);
    }

    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.method == Method::HeldIndex
    }

    /// Whether the program has taken slots that are not published.
    pub(crate) fn has_waiting_slots(&self) -> bool {
        self.is_held() && self.reserved > self.published
    }

    /// The write index as the program is to see it, unless the queue has just had to be let go.
    #[inline]
    pub(crate) fn write_index(&mut self) -> Option<u64> {
        if self.real_write_index() != self.published {
            self.let_go();
        }
        self.is_held().then_some(self.reserved)
    }

    /// Moves the program's write index. Returns false if the queue has had to be let go.
    #[inline(always)]
    pub(crate) fn move_to(&mut self, index: u64, origin: Option<Origin>) -> bool {
        if index <= self.reserved {
            // A compare-and-swap that fails leaves the index where it is.
            return index == self.reserved || self.move_back_to(index);
        }
        // For the next launch: the lock at its ring would wait for the stores to its packet.
        // SAFETY: the queue exists while it is held.
        prefetch_for_write(unsafe { packet::slot(self.hsa, index) });
        if index > self.reserved + 1 {
            self.note_batch(self.reserved..index);
        }
        self.note_taken(self.reserved..index, origin);
        true
    }

    #[inline(never)]
    fn note_batch(&mut self, indices: Range<u64>) {
        while self.batches.pop_front_if(|batch| batch.end <= self.published).is_some() {}
        self.batches.push_back(indices);
    }

    #[cold]
    fn move_back_to(&mut self, index: u64) -> bool {
        if index < self.published {
            self.let_go();
            return false;
        }
        self.launches.retain_mut(|launch| {
            launch.indices.end = launch.indices.end.min(index);
            !launch.indices.is_empty()
        });
        self.batches.iter_mut().for_each(|batch| batch.end = batch.end.min(index));
        self.reserved = index;
        self.rung = self.rung.min(index);
        true
    }

    /// The program has rung the doorbell with this value. Returns false if the queue has had to be
    /// let go.
    ///
    /// It may have written its packet with non-temporal stores. Taking our lock has drained those.
    #[inline]
    pub(crate) fn ring(&mut self, value: u64) -> bool {
        self.watchdog.hear_doorbell();
        let is_held = self.write_index().is_some();
        if is_held {
            let is_newest = value >= self.reserved.saturating_sub(1);
            self.rung = if is_newest { self.reserved } else { self.rung.max(self.reach_of(value)) };
            self.publish(self.rung);
            if self.published < self.reserved {
                self.number_waiting_nodes();
            }
        }
        is_held
    }

    /// A batch may be rung with its first index or its last.
    #[inline(never)]
    fn reach_of(&self, value: u64) -> u64 {
        let batch = self.batches.iter().find(|batch| batch.contains(&value));
        batch.map_or(value + 1, |batch| batch.end)
    }

    /// Saves the origin of indices that the calling thread has taken.
    #[inline(always)]
    pub(crate) fn note_taken(&mut self, indices: Range<u64>, origin: Option<Origin>) {
        self.reserved = self.reserved.max(indices.end);
        if let Some(origin) = origin.filter(|_| !indices.is_empty()) {
            let graph = rocscope_core::current_graph_launch(&mut self.spare_graph);
            // An intercept queue's packets are edited as copies, which the program never sees.
            let reader = read_back::reader().filter(|_| self.is_held());
            let read_back = reader.map_or(ReadBack::No, ReadBack::By);
            self.launches.push_back(Launch { indices, origin, graph, read_back });
        }
    }

    /// Takes a packet that an intercept queue is about to write.
    pub(crate) fn intercept(&mut self, index: u64, packet: Packet) {
        // The program took this slot in raw memory, so nothing is known of who wants its kernel.
        if index >= self.reserved && !std::mem::replace(&mut self.has_raw_slots, true) {
            self.runtime.tracer.note(DOMAIN, Reason::QUEUE_UNTRACED, 1);
        }
        // A tool that stands before us may have dropped some.
        while self.launches.pop_front_if(|launch| launch.indices.end <= index).is_some() {}
        self.prepare(index, packet);
    }

    /// The index of the next packet that the GPU will fetch, while the queue exists.
    pub(crate) fn read_index(&self) -> Option<u64> {
        let load = self
            .runtime
            .core
            .hsa_queue_load_read_index_scacquire_fn
            .filter(|_| !self.hsa.is_null())?;
        // SAFETY: the queue exists.
        Some(unsafe { load(self.hsa) })
    }

    pub(crate) fn stop_using_queue(&mut self) -> QueueInfo {
        self.hsa = std::ptr::null_mut();
        self.method = Method::Untraced;
        self.launches.clear();
        pool::give_back_unused(self.runtime, &mut self.signals);
        self.info
    }

    /// Lets the GPU see the packets below `end`, up to the first that is not finished, whose writer
    /// will ring.
    #[inline]
    fn publish(&mut self, end: u64) {
        let before = self.published;
        while let Some(packet) = self.next_packet(end).filter(|packet| !self.must_hold(*packet)) {
            if self.is_in_device_memory {
                self.prepare_in_device_memory(packet);
            } else {
                self.prepare(self.published, packet);
            }
            self.published += 1;
        }
        // A ring for a slot that is not published can hang the queue.
        if self.published > before {
            self.hand_over(self.published);
        }
    }

    #[inline(never)]
    fn prepare_in_device_memory(&mut self, packet: Packet) {
        packet.edit_as_a_whole(|copy| self.prepare(self.published, copy));
    }

    /// A packet that is unfinished or held is keeping some back. A graph may go on to launch on another
    /// queue before they are published, and its nodes have to be numbered in the order of launching.
    #[cold]
    fn number_waiting_nodes(&mut self) {
        let lap_end = self.read_index().unwrap_or(0) + u64::from(self.info.packets);
        for launch in &self.launches {
            let Some(graph) = &launch.graph else { continue };
            let waiting = launch.indices.start.max(self.published)..launch.indices.end.min(lap_end);
            // SAFETY: the queue exists while it is held, and the index is within a lap of the read index.
            let packets =
                waiting.map_while(|index| Some((index, unsafe { Packet::at(self.hsa, index) }?)));
            for (index, packet) in packets.filter(|(_, packet)| packet.kind() == Kind::Dispatch) {
                self.early_nodes.entry(index).or_insert_with(|| {
                    let known = self.kernels.find(self.runtime.tracer, packet.kernel_object());
                    graph.next_node(blit::graph_work(self.runtime, known, packet))
                });
            }
        }
    }

    #[inline]
    fn next_packet(&mut self, end: u64) -> Option<Packet> {
        if self.published >= end {
            return None;
        }
        if self.published >= self.lap_end {
            self.lap_end = self.read_index()? + u64::from(self.info.packets);
        }
        // SAFETY: the queue exists while it is held, and the index is within a lap of the read index.
        (self.published < self.lap_end)
            .then(|| unsafe { Packet::at(self.hsa, self.published) })
            .flatten()
    }

    /// Gives the program its write index back, for good.
    #[cold]
    fn let_go(&mut self) {
        self.method = Method::Untraced;
        self.launches.clear();
        self.runtime.tracer.note(DOMAIN, Reason::QUEUE_UNTRACED, 1);
        if self.reserved > self.real_write_index() {
            // The GPU waits at a packet that is not finished, as it would untraced.
            self.hand_over(self.reserved);
        }
    }

    /// Moves the real write index, and rings.
    #[inline]
    fn hand_over(&self, write_index: u64) {
        let core = &self.runtime.core;
        if let Some((store_index, store_signal)) =
            core.hsa_queue_store_write_index_screlease_fn.zip(core.hsa_signal_store_screlease_fn)
        {
            // SAFETY: the queue exists.
            unsafe {
                store_index(self.hsa, write_index);
                store_signal((*self.hsa).doorbell_signal, write_index as i64 - 1);
            }
        }
    }

    #[inline]
    fn real_write_index(&self) -> u64 {
        // SAFETY: the queue exists.
        self.runtime
            .core
            .hsa_queue_load_write_index_relaxed_fn
            .map_or(0, |load| unsafe { load(self.hsa) })
    }
}
