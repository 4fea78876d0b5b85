//! What is done to each packet before the GPU may see it: it is matched with its launch, and is lent a
//! signal or has its own watched.

use rocscope_core::os::prefetch_for_write;
use rocscope_core::{LaunchSite, NodeKind, Origin};
use rocscope_hsa_hooks::signals::{self, Work};
use rocscope_plugin::{GraphNode, Reason};

use super::hold::ReadBack;
use super::{Launch, Submission};
use crate::in_flight::{Evidence, InFlight, Task};
use crate::kernel::Kernel;
use crate::packet::{Kind, Packet};
use crate::recent::KnownKernel;
use crate::{DOMAIN, ENQUEUE, blit, pool};

impl Submission {
    #[inline(always)]
    pub(super) fn prepare(&mut self, index: u64, packet: Packet) {
        match packet.kind() {
            Kind::Dispatch => self.prepare_kernel(index, packet),
            kind => self.prepare_other(index, packet, kind),
        }
    }

    #[inline(always)]
    fn prepare_kernel(&mut self, index: u64, mut packet: Packet) {
        let known = self.kernels.find(self.runtime.tracer, packet.kernel_object());
        // Launches in a pause count too, or ranks that were resumed at different moments would differ.
        let number = known.map_or(0, |kernel| kernel.loaded.count_launch());
        let node = self.number_node(index, known, packet);
        let may_lend = self.read_back_of(index) == ReadBack::No;
        let mut origin = self.take_origin(index);
        if let Some(origin) = &mut origin {
            origin.resolve(self.info.agent_id, known.is_none_or(|it| it.kind == NodeKind::Kernel));
        }
        let admitted =
            origin.as_mut().and_then(|it| Kernel::admit(self.runtime, packet, it, known));
        let (Some(origin), Some(admitted)) = (origin, admitted) else {
            return self.watch_own_signal(index, packet, None);
        };
        let evidence = match own_signal(packet) {
            Some(watched) => {
                packet.allow_timestamps();
                watched
            }
            None if may_lend => self.lend_signal(&mut packet),
            None => Evidence::None,
        };
        let is_announcing = origin.has_callbacks(ENQUEUE);
        let kernel = || Task::Kernel(Kernel::new(admitted, packet, origin, node, number));
        self.add_in_flight(index, packet, evidence, kernel);
        if let Some(kernel) = self.in_flight.last().and_then(InFlight::kernel) {
            self.latest.show(index, kernel, &self.info);
        }
        if is_announcing {
            self.hold_for_announcing();
        }
    }

    /// The newest kernel has enqueue callbacks, which its completion must not overtake.
    #[inline(never)]
    fn hold_for_announcing(&mut self) {
        let Some(newest) = self.in_flight.last_mut() else { return };
        newest.is_announcing = true;
        self.to_announce.extend(newest.kernel().cloned());
    }

    #[inline(never)]
    fn prepare_other(&mut self, index: u64, packet: Packet, kind: Kind) {
        let launcher = self.take_origin(index).map(|origin| origin.launch_site());
        match kind {
            Kind::Unknown => self.runtime.tracer.note(DOMAIN, Reason::UNKNOWN_PACKET, 1),
            _ => self.watch_own_signal(index, packet, launcher),
        }
    }

    /// The signal of a barrier or an untraced kernel is watched too: it may be a traced kernel's as
    /// well, and it shows that the packets before it are done.
    #[inline(never)]
    fn watch_own_signal(&mut self, index: u64, packet: Packet, barrier: Option<LaunchSite>) {
        if let Some(evidence) = own_signal(packet) {
            self.add_in_flight(index, packet, evidence, || {
                barrier.map_or(Task::Untraced, Task::Barrier)
            });
        }
    }

    #[inline(always)]
    fn add_in_flight(
        &mut self,
        index: u64,
        packet: Packet,
        evidence: Evidence,
        task: impl FnOnce() -> Task,
    ) {
        self.in_flight.reserve(1);
        self.prepare_next_entry();
        let length = self.in_flight.len();
        // SAFETY: there is room for one more. `push` would build the entry on the stack and copy it.
        unsafe {
            self.in_flight.as_mut_ptr().add(length).write(InFlight {
                index,
                waits_for_earlier: packet.waits_for_earlier(),
                is_announcing: false,
                evidence,
                task: task(),
                is_running: false,
            });
            self.in_flight.set_len(length + 1);
        }
        self.uncounted += 1;
    }

    /// A burst writes the list through from end to end, and each lock after a store would wait for it.
    #[inline]
    fn prepare_next_entry(&self) {
        let next = self.in_flight.as_ptr().wrapping_add(self.in_flight.len() + 1).cast::<u8>();
        (0..size_of::<InFlight>())
            .step_by(64)
            .for_each(|at| prefetch_for_write(next.wrapping_add(at)));
    }

    /// The place in its graph of the kernel with this index, whose origin has not been taken yet.
    #[inline(always)]
    fn number_node(&mut self, index: u64, known: Option<KnownKernel>, packet: Packet) -> GraphNode {
        let launch = self.launches.front().filter(|launch| launch.indices.contains(&index));
        launch.and_then(|launch| launch.graph.as_ref()).map_or_else(GraphNode::default, |graph| {
            let early = (!self.early_nodes.is_empty()).then(|| self.early_nodes.remove(&index));
            early
                .flatten()
                .unwrap_or_else(|| graph.next_node(blit::graph_work(self.runtime, known, packet)))
        })
    }

    #[inline(always)]
    fn take_origin(&mut self, index: u64) -> Option<Origin> {
        let launch = self.launches.front().filter(|launch| launch.indices.contains(&index))?;
        if launch.indices.end > index + 1 {
            return Some(launch.origin.clone());
        }
        let Launch { origin, graph, .. } = self.launches.pop_front()?;
        self.spare_graph = graph;
        Some(origin)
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
}

/// Watches the signal that a packet brings, if it brings one.
#[inline(always)]
fn own_signal(packet: Packet) -> Option<Evidence> {
    // SAFETY: the program may not destroy a signal before its packet has finished.
    packet.signal().map(|signal| Evidence::Watched(unsafe { signals::watch(signal, Work::Packet) }))
}
