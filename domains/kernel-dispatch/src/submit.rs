//! The launching side of a queue: the write index that the program sees, and the doorbell.
//!
//! Whoever rings the doorbell publishes other threads' packets too, and with a full queue may do so
//! long after they were launched. So a packet's origin is saved by its index, when that is taken.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rocscope_code_object::RecentKernels;
use rocscope_core::Origin;
use rocscope_core::os::prepare_to_write;
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::signals::{self, RawSignal, Work};
use rocscope_hsa_sys::{hsa_agent_t, hsa_queue_t};
use rocscope_plugin::{GraphNode, QueueInfo, Reason, Record};

use crate::harvest::{Evidence, FIRST_ROOM, InFlight};
use crate::kernel::Kernel;
use crate::packet::{Kind, Packet};
use crate::{DOMAIN, ENQUEUE, pool};

/// A packet that waits this many rounds of the watchdog, whole but with no doorbell, is stranded.
const ROUNDS_TO_STRAND: u32 = 2;
/// A thread may be held up between writing a packet and ringing. Only this many rescues with no
/// ring in between show a program that writes the doorbell itself.
const RESCUES_TO_GIVE_UP: u32 = 32;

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
}

pub(crate) struct Submission {
    runtime: &'static Runtime,
    /// Null once the queue is being destroyed.
    hsa: *mut hsa_queue_t,
    pub(crate) agent: hsa_agent_t,
    pub(crate) info: QueueInfo,
    pub(crate) definition: Option<Record<'static>>,
    pub(crate) references: u32,
    pub(crate) method: Method,
    /// The write index as the program sees it.
    reserved: u64,
    /// The real one.
    published: u64,
    /// From this index on, a slot may still hold the packet of the lap before, valid header and all.
    lap_end: u64,
    launches: VecDeque<Launch>,
    /// By index, the graph nodes of packets that had to be numbered before they could be published.
    early_nodes: BTreeMap<u64, GraphNode>,
    /// Published packets that the harvesting side has not taken over yet.
    pub(crate) in_flight: Vec<InFlight>,
    /// How many of those it has not been told of.
    pub(crate) uncounted: u64,
    /// Kernels just published whose enqueue callbacks are to run once the lock is released.
    pub(crate) to_announce: Vec<Kernel>,
    signals: Vec<RawSignal>,
    kernels: RecentKernels,
    /// The watchdog's: the index that it last found waiting, for how many rounds, and its rescues.
    waiting: (u64, u32),
    rescues: u32,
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
    ) -> Self {
        let mut submission = Self {
            runtime,
            hsa,
            agent,
            info,
            definition: None,
            references: 1,
            method,
            uncounted: 0,
            early_nodes: BTreeMap::new(),
            reserved: 0,
            published: 0,
            lap_end: 0,
            launches: VecDeque::new(),
            in_flight: Vec::with_capacity(FIRST_ROOM),
            to_announce: Vec::new(),
            signals: Vec::new(),
            kernels: RecentKernels::default(),
            waiting: (0, 0),
            rescues: 0,
            has_raw_slots: false,
        };
        // A cooperative queue may have been used before.
        submission.published = submission.real_write_index();
        submission.reserved = submission.published;
        submission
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
    #[inline]
    pub(crate) fn move_to(&mut self, index: u64, origin: Option<Origin>) -> bool {
        if index < self.published {
            self.let_go();
            return false;
        }
        if index < self.reserved {
            self.launches.retain_mut(|launch| {
                launch.indices.end = launch.indices.end.min(index);
                !launch.indices.is_empty()
            });
        } else if let Some(origin) = origin.filter(|_| index > self.reserved) {
            self.launches.push_back(Launch { indices: self.reserved..index, origin });
        }
        self.reserved = index;
        true
    }

    /// The program has rung the doorbell. The value that it rang with is no guide: it may be the
    /// first index of a batch or the last. Returns false if the queue has had to be let go.
    #[inline]
    pub(crate) fn ring(&mut self) -> bool {
        self.rescues = 0;
        let is_held = self.write_index().is_some();
        if is_held {
            self.publish();
            if self.published < self.reserved {
                self.number_waiting_nodes();
            }
        }
        is_held
    }

    /// Saves the origin of indices that the program has taken on an intercept queue.
    pub(crate) fn note_taken(&mut self, indices: Range<u64>, origin: Option<Origin>) {
        self.reserved = self.reserved.max(indices.end);
        self.launches.extend(
            origin.filter(|_| !indices.is_empty()).map(|origin| Launch { indices, origin }),
        );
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

    /// One round of the watchdog, for programs that take slots by the API and ring in raw memory.
    pub(crate) fn rescue_stranded(&mut self) {
        if !self.has_waiting_slots() || self.write_index().is_none() {
            return;
        }
        // Hardware may take the doorbell's value for the write index, and run the packet unseen.
        if self.read_index().is_some_and(|read| read > self.published) {
            return self.let_go();
        }
        let rounds = if self.waiting.0 == self.published { self.waiting.1 + 1 } else { 0 };
        self.waiting = (self.published, if self.next_packet().is_some() { rounds } else { 0 });
        if self.waiting.1 >= ROUNDS_TO_STRAND {
            self.publish();
            self.rescues += 1;
            if self.rescues >= RESCUES_TO_GIVE_UP {
                self.let_go();
            }
        }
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
        (self.hsa, self.method) = (std::ptr::null_mut(), Method::Untraced);
        self.launches.clear();
        pool::give_back(&mut self.signals);
        self.info
    }

    /// Lets the GPU see every packet up to the first that is not finished, whose writer will ring.
    #[inline]
    fn publish(&mut self) {
        let before = self.published;
        while let Some(packet) = self.next_packet() {
            self.prepare(self.published, packet);
            self.published += 1;
        }
        // A ring for a slot that is not published can hang the queue.
        if self.published > before {
            self.hand_over(self.published);
        }
    }

    /// Another thread's unfinished packet is holding some back. A graph may go on to launch on another
    /// queue before they are published, and its nodes have to be numbered in the order of launching.
    #[cold]
    fn number_waiting_nodes(&mut self) {
        let lap_end = self.read_index().unwrap_or(0) + u64::from(self.info.packets);
        for launch in self.launches.iter().filter(|launch| launch.origin.is_in_graph()) {
            let waiting = launch.indices.start.max(self.published)..launch.indices.end.min(lap_end);
            // SAFETY: the queue exists while it is held, and the index is within a lap of the read index.
            let packets =
                waiting.map_while(|index| Some((index, unsafe { Packet::at(self.hsa, index) }?)));
            for (index, _) in packets.filter(|(_, packet)| packet.kind() == Kind::Dispatch) {
                self.early_nodes.entry(index).or_insert_with(|| launch.origin.next_graph_node());
            }
        }
    }

    #[inline]
    fn next_packet(&mut self) -> Option<Packet> {
        if self.published == self.reserved {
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

    #[inline]
    fn prepare(&mut self, index: u64, mut packet: Packet) {
        let kind = packet.kind();
        let origin = self.take_origin(index);
        if kind == Kind::Unknown {
            return self.runtime.tracer.note(DOMAIN, Reason::UNKNOWN_PACKET, 1);
        }
        let barrier = origin.as_ref().filter(|_| kind == Kind::Other).map(Origin::launcher);
        // Launches in a pause count too, or ranks that were resumed at different moments would differ.
        let loaded = (kind == Kind::Dispatch)
            .then(|| self.kernels.count_launch(packet.kernel_object()))
            .flatten();
        let kernel = origin.filter(|_| kind == Kind::Dispatch).and_then(|origin| {
            let early = origin.is_in_graph().then(|| self.early_nodes.remove(&index)).flatten();
            let graph = early.unwrap_or_else(|| origin.next_graph_node());
            Kernel::begin(self.runtime, &self.info, &packet, origin, graph, loaded)
        });
        let evidence = match (packet.signal(), &kernel) {
            // A barrier's signal is watched too: it may be a kernel's as well, and it shows that the
            // packets before it are done.
            // SAFETY: the program may not destroy a signal before its packet has finished.
            (Some(signal), _) => Evidence::Watched(unsafe { signals::watch(signal, Work::Packet) }),
            (None, Some(_)) => self.lend_signal(&mut packet),
            (None, None) => return,
        };
        let announced = kernel.as_ref().filter(|kernel| kernel.origin.has_callbacks(ENQUEUE));
        let is_announcing = announced.is_some();
        if let Some(announced) = announced {
            self.to_announce.push(announced.clone());
        }
        self.uncounted += 1;
        self.prepare_next_entry();
        self.in_flight.push(InFlight {
            index,
            waits_for_earlier: packet.waits_for_earlier(),
            is_announcing,
            evidence,
            kernel,
            barrier,
            is_running: false,
        });
    }

    /// A burst writes the list through from end to end, and each lock after a store would wait for it.
    #[inline]
    fn prepare_next_entry(&self) {
        let next = self.in_flight.as_ptr().wrapping_add(self.in_flight.len() + 1).cast::<u8>();
        (0..size_of::<InFlight>())
            .step_by(64)
            .for_each(|at| prepare_to_write(next.wrapping_add(at)));
    }

    #[inline]
    fn take_origin(&mut self, index: u64) -> Option<Origin> {
        let launch = self.launches.front().filter(|launch| launch.indices.contains(&index))?;
        if launch.indices.end == index + 1 {
            self.launches.pop_front().map(|launch| launch.origin)
        } else {
            Some(launch.origin.clone())
        }
    }

    #[inline]
    fn lend_signal(&mut self, packet: &mut Packet) -> Evidence {
        if self.signals.is_empty() {
            pool::take_handful(self.runtime, &mut self.signals);
        }
        let Some(signal) = self.signals.pop() else { return Evidence::None };
        packet.set_signal(signal.handle());
        Evidence::Lent(signal)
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
