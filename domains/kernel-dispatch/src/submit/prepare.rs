//! What is done to each packet before the GPU may see it. A kernel gets its ids, its place in its graph
//! and a signal, is shown on the board, and is handed to the completion side.
//!
//! There are two paths. [`Preparer::prepare`] takes any packet. [`Preparer::prepare_plain`] takes only
//! what nearly all launches are, in a fraction of the instructions, and pays for a graph's lock and for
//! the ledger once for a whole reservation. The benchmark's rows of launches and nodes miss without it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rocscope_core::bias::BiasedCounter;
use rocscope_core::{GraphLaunch, GraphWork, LaunchSite, LaunchThread, NodeKind, Origin, Part};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::signals::{self, Producer, RawSignal};
use rocscope_plugin::{AwaitedKind, GraphNode, QueueInfo, Reason, StackId};
use smallvec::SmallVec;

use super::reservations::{ReadBack, Reservation};
use crate::arguments::CapturedArguments;
use crate::barrier::Recognizer;
use crate::blit::{self, Copies};
use crate::counters::Counters;
use crate::handover::Sender;
use crate::in_flight::{CompletionSource, InFlight, Task};
use crate::kernel::Kernel;
use crate::kernel_cache::KernelCache;
use crate::known_kernel::KnownKernel;
use crate::packet::{Kind, Packet};
use crate::ring::Ring;
use crate::{ARGUMENTS, COMPLETE, COPY, DOMAIN, ENQUEUE, pool};

/// A kernel's node in its graph, and the stack of the call that made that node.
type Node = (GraphNode, Option<StackId>);

#[derive(Default)]
struct LastDispatchId(BiasedCounter);

pub(crate) struct Preparer {
    runtime: &'static Runtime,
    info: QueueInfo,
    counters: &'static Counters,
    last_dispatch_id: &'static BiasedCounter,
    kernels: KernelCache,
    barriers: Recognizer,
    /// Whether the latest launches go on the board.
    shows_launches: bool,
    /// The signals that this queue has taken from the pool and not lent yet.
    signals: Vec<RawSignal>,
    sender: Sender<InFlight>,
    /// By index, the graph nodes of packets that had to be numbered before they could be published.
    early_nodes: BTreeMap<u64, Node>,
    /// Kernels whose enqueue callbacks are to run once the launching side's lock is released.
    to_announce: SmallVec<[Kernel; 1]>,
    /// The arguments of some of those kernels, in the same order.
    arguments: VecDeque<CapturedArguments>,
}

impl Preparer {
    pub(crate) fn new(
        runtime: &'static Runtime,
        info: QueueInfo,
        counters: &'static Counters,
        sender: Sender<InFlight>,
        shows_launches: bool,
    ) -> Self {
        Self {
            runtime,
            info,
            counters,
            last_dispatch_id: &runtime.tracer.local::<LastDispatchId>().0,
            kernels: KernelCache::new(runtime.tracer),
            barriers: Recognizer::new(runtime.tracer, info),
            shows_launches,
            signals: Vec::new(),
            sender,
            early_nodes: BTreeMap::new(),
            to_announce: SmallVec::new(),
            arguments: VecDeque::new(),
        }
    }

    pub(super) fn info(&self) -> QueueInfo {
        self.info
    }

    /// Lets the completion side see the packets that have been prepared.
    #[inline(always)]
    pub(super) fn flush(&mut self) {
        self.counters.set_sent(self.sender.flush());
    }

    #[inline(always)]
    pub(super) fn has_kernels_to_announce(&self) -> bool {
        !self.to_announce.is_empty()
    }

    pub(super) fn take_kernels_to_announce(&mut self) -> SmallVec<[Kernel; 1]> {
        std::mem::take(&mut self.to_announce)
    }

    pub(super) fn take_arguments(&mut self) -> VecDeque<CapturedArguments> {
        std::mem::take(&mut self.arguments)
    }

    /// Gives an idle queue's slots back to the board.
    pub(super) fn release_slots(&mut self) {
        self.kernels.release_slots();
    }

    pub(super) fn release_signals(&mut self) {
        pool::give_back_unused(self.runtime, &mut self.signals);
    }

    /// Counts the launches of plain kernels that no one wants, and returns the index of the first packet
    /// that is not such a kernel.
    ///
    /// # Safety
    /// The indices have been reserved, and have not been published.
    #[inline(always)]
    pub(super) unsafe fn pass_plain(
        &mut self,
        thread: LaunchThread,
        ring: &mut Ring,
        indices: Range<u64>,
    ) -> u64 {
        for index in indices.clone() {
            // SAFETY: this function requires the same of the index.
            let packet = unsafe { ring.packet(index) }.filter(Packet::is_plain_dispatch);
            let found = packet.and_then(|packet| self.kernels.find_plain(packet.kernel_object()));
            let Some((known, _)) = found else { return index };
            known.loaded.count_launch(thread.permit());
        }
        indices.end
    }

    /// Prepares plain kernels of one reservation that only the stored trace wants. Returns the index of the
    /// first packet that it has left for [`prepare`](Self::prepare).
    ///
    /// # Safety
    /// The indices have been reserved, and have not been published.
    #[inline(always)]
    pub(super) unsafe fn prepare_plain(
        &mut self,
        thread: LaunchThread,
        ring: &mut Ring,
        indices: Range<u64>,
        reservation: &Reservation,
    ) -> u64 {
        let Some(origin) = reservation.origin.if_only_stored(COMPLETE) else {
            return indices.start;
        };
        if !self.early_nodes.is_empty() {
            return indices.start;
        }
        let mut numbering =
            reservation.graph.as_ref().map(|graph| graph.numbering(thread.permit()));
        let mut index = indices.start;
        while index < indices.end
            // SAFETY: this function requires the same of the index.
            && let Some(mut packet) = unsafe { ring.packet(index) }.filter(Packet::is_plain_dispatch)
            && let Some((known, Some(latest))) = self.kernels.find_plain(packet.kernel_object())
            && !known.loaded.awaits_stack()
            && let Some(signal) = self.signals.pop()
        {
            let work = GraphWork {
                kind: NodeKind::Kernel,
                signature: packet.signature(),
                part: Part::Whole,
            };
            let (node, stack) = numbering.as_mut().map_or_else(Node::default, |numbering| {
                let node = numbering.next(work);
                (node, numbering.stack_of(node, || known.symbol()))
            });
            let launch_number = known.loaded.count_launch(thread.permit());
            let dispatch_id = self.last_dispatch_id.next_and_claim(thread.permit());
            let kernel = Kernel {
                origin: origin.to_origin().with_node_stack(stack),
                dispatch_id,
                kernel_id: known.id,
                launch_number,
                node,
                geometry: packet.geometry(),
                copies: None,
            };
            packet.set_signal(signal.handle());
            latest.show(&kernel, &self.info);
            self.sender.push(InFlight::new(
                index,
                packet,
                CompletionSource::Lent(signal),
                Task::Kernel(kernel),
            ));
            index += 1;
        }
        thread.begin_work(COMPLETE, index - indices.start);
        index
    }

    /// Prepares any packet. `reservation` is that of its index, if anyone wanted it.
    pub(super) fn prepare(
        &mut self,
        thread: LaunchThread,
        index: u64,
        packet: Packet<'_>,
        reservation: Option<&mut Reservation>,
    ) {
        match packet.kind() {
            Kind::Dispatch => self.prepare_kernel(thread, index, packet, reservation),
            Kind::Other => self.prepare_barrier(index, packet, reservation.as_deref()),
            Kind::Unknown => self.runtime.tracer.note(DOMAIN, Reason::UNKNOWN_PACKET, 1),
        }
    }

    /// Gives a graph's kernel its node now, although the packet cannot be published yet.
    pub(super) fn number_early(
        &mut self,
        thread: LaunchThread,
        index: u64,
        packet: Packet<'_>,
        graph: &GraphLaunch,
    ) {
        if packet.kind() == Kind::Dispatch && !self.early_nodes.contains_key(&index) {
            let known = self.kernels.find(packet.kernel_object());
            let node = self.next_node(thread, known, packet, graph);
            self.early_nodes.insert(index, node);
        }
    }

    /// The program has moved its write index back to here.
    pub(super) fn forget_early_nodes_from(&mut self, index: u64) {
        self.early_nodes.split_off(&index);
    }

    fn prepare_barrier(
        &mut self,
        index: u64,
        mut packet: Packet<'_>,
        reservation: Option<&Reservation>,
    ) {
        let site = reservation.map(|reservation| reservation.origin.launch_site());
        let producer = self.producer(AwaitedKind::BARRIER, site);
        if let Some(reservation) = reservation
            && let Some(barrier) =
                self.barriers.admit(packet, &reservation.origin, reservation.graph.as_deref())
        {
            let source = self.time(&mut packet, reservation.read_back_of(index), producer);
            self.sender.push(InFlight::new(index, packet, source, Task::Barrier(barrier)));
        } else {
            self.watch_own_signal(
                index,
                packet,
                producer,
                site.map_or(Task::Untraced, Task::Marker),
            );
        }
    }

    fn prepare_kernel(
        &mut self,
        thread: LaunchThread,
        index: u64,
        mut packet: Packet<'_>,
        reservation: Option<&mut Reservation>,
    ) {
        let known = self.kernels.find(packet.kernel_object());
        // Launches in a pause count too. Otherwise ranks that were resumed at different moments would
        // give one launch different numbers.
        let launch_number = known.map_or(0, |known| known.loaded.count_launch(thread.permit()));
        let site = reservation.as_ref().map(|reservation| reservation.origin.launch_site());
        let producer = self.producer(AwaitedKind::KERNEL, site);
        let Some(reservation) = reservation else {
            return self.watch_own_signal(index, packet, producer, Task::Untraced);
        };
        let (node, stack) = reservation.graph.as_ref().map_or_else(Node::default, |graph| {
            let early = self.early_nodes.remove(&index);
            early.unwrap_or_else(|| self.next_node(thread, known, packet, graph))
        });
        let mut origin = reservation.origin_of(index).with_node_stack(stack);
        origin
            .resolve(self.info.agent_id, known.is_none_or(|known| known.kind == NodeKind::Kernel));
        if known.is_some_and(|known| known.is_left_out) {
            origin.leave_unstored(COMPLETE);
            origin.leave_unstored(ARGUMENTS);
        }
        let copies = known.and_then(|known| self.copies_of(known, packet, &origin));
        let wants_arguments = origin.is_wanted_as(ARGUMENTS);
        let is_wanted = origin.is_wanted_as(COMPLETE)
            || origin.is_wanted_as(ENQUEUE)
            || wants_arguments
            || copies.is_some();
        if !is_wanted && !reservation.graph.as_ref().is_some_and(|graph| graph.is_spanned()) {
            return self.watch_own_signal(index, packet, producer, Task::Untraced);
        }

        if known.is_none() && is_wanted {
            self.runtime.tracer.note(DOMAIN, Reason::UNKNOWN_KERNEL, 1);
        }
        if let Some(known) = known.filter(|known| known.loaded.awaits_stack())
            && origin.is_stored_as(COMPLETE)
        {
            known.loaded.note_stack_attempt(thread.add_stack(&mut origin));
        }
        origin.begin(COMPLETE);
        if let Some(copies) = &copies {
            copies.begin(&origin);
        }
        let kernel = Kernel {
            origin,
            dispatch_id: self.last_dispatch_id.next_and_claim(thread.permit()),
            kernel_id: known.map_or(0, |known| known.id),
            launch_number,
            node,
            geometry: packet.geometry(),
            copies,
        };
        if self.shows_launches {
            self.kernels.show(
                packet.kernel_object(),
                &kernel,
                &self.info,
                self.counters.finished_id(),
            );
        }
        if wants_arguments {
            self.arguments.extend(CapturedArguments::read(
                self.runtime.tracer,
                known,
                packet,
                &kernel.origin,
                kernel.dispatch_id,
            ));
        }
        let is_announcing = wants_arguments || kernel.origin.has_callbacks(ENQUEUE);
        if is_announcing {
            self.to_announce.push(kernel.clone());
        }
        let source = self.time(&mut packet, reservation.read_back_of(index), producer);
        self.sender.push(InFlight {
            is_announcing,
            ..InFlight::new(index, packet, source, Task::Kernel(kernel))
        });
    }

    fn next_node(
        &self,
        thread: LaunchThread,
        known: Option<KnownKernel>,
        packet: Packet<'_>,
        graph: &GraphLaunch,
    ) -> Node {
        let work = blit::graph_work(self.runtime, known, packet);
        let mut numbering = graph.numbering(thread.permit());
        let node = numbering.next(work);
        (node, numbering.stack_of(node, || known?.symbol()))
    }

    /// The copies that one of HIP's own kernels makes, if anyone wants copies.
    fn copies_of(
        &self,
        known: KnownKernel,
        packet: Packet<'_>,
        origin: &Origin,
    ) -> Option<Box<Copies>> {
        if known.kind != NodeKind::Copy || !origin.is_wanted_as(COPY) {
            return None;
        }
        Copies::of(self.runtime, known.loaded.definition()?.as_record(), packet)
    }

    fn producer(&self, kind: AwaitedKind, site: Option<LaunchSite>) -> Producer {
        Producer { kind, queue_id: self.info.id, agent_id: self.info.agent_id, site }
    }

    /// Arranges for a packet's times to be taken: from its own signal, or from one that it is lent.
    fn time(
        &mut self,
        packet: &mut Packet<'_>,
        read_back: ReadBack,
        producer: Producer,
    ) -> CompletionSource {
        if let Some(watched) = watch(*packet, producer) {
            packet.allow_timestamps();
            return watched;
        }
        if self.signals.is_empty() {
            pool::take_handful(self.runtime, &mut self.signals);
        }
        let Some(signal) = self.signals.pop_if(|_| read_back == ReadBack::No) else {
            return CompletionSource::ReadIndex;
        };
        packet.set_signal(signal.handle());
        CompletionSource::Lent(signal)
    }

    /// The signal of a barrier or of an untraced kernel is watched too. It may be a traced kernel's as
    /// well, and it shows that the packets before it have finished.
    fn watch_own_signal(&mut self, index: u64, packet: Packet<'_>, producer: Producer, task: Task) {
        if let Some(source) = watch(packet, producer) {
            self.sender.push(InFlight::new(index, packet, source, task));
        }
    }
}

/// Watches the signal that a packet brings, if it brings one.
fn watch(packet: Packet<'_>, producer: Producer) -> Option<CompletionSource> {
    // SAFETY: HSA does not let a program destroy a signal before its packet has finished.
    let ticket = unsafe { signals::watch(packet.signal()?, producer) };
    Some(CompletionSource::Watched(ticket))
}
