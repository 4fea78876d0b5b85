//! One traced launch, from its packet to its records.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::{NodeKind, Origin};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::timing::Span;
use rocscope_plugin::{Dispatch, GraphNode, QueueInfo, Reason};

use crate::blit::Copies;
use crate::packet::{Packet, Sizes};
use crate::recent::KnownKernel;
use crate::{COMPLETE, COPY, DOMAIN, ENQUEUE};

static LAST_DISPATCH_ID: AtomicU64 = AtomicU64::new(0);

/// The launching thread writes it, so it has only what cannot be worked out later.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) origin: Origin,
    pub(crate) dispatch_id: u64,
    pub(crate) kernel_id: u64,
    /// Counts the launches of its kernel.
    pub(crate) launch_number: u64,
    graph: GraphNode,
    sizes: Sizes,
    /// The copies that it makes, if it is one of HIP's own and someone wants copies.
    copy: Option<Box<Copies>>,
}

/// A launch that is in the ledger.
pub(crate) struct Admitted {
    dispatch_id: u64,
    kernel_id: u64,
    copy: Option<Box<Copies>>,
}

impl Kernel {
    /// Enters the launch in the ledger, unless it turns out that no one wants it.
    #[inline(always)]
    pub(crate) fn admit(
        runtime: &Runtime,
        packet: Packet,
        origin: &mut Origin,
        known: Option<KnownKernel>,
    ) -> Option<Admitted> {
        if known.is_some_and(|kernel| kernel.is_left_out) {
            origin.leave_unstored(COMPLETE);
        }
        let blit =
            known.filter(|kernel| kernel.kind == NodeKind::Copy && origin.is_wanted_as(COPY));
        let copy = blit.and_then(|kernel| {
            Copies::of(runtime, kernel.loaded.definition()?.as_record(), packet)
        });
        if !origin.is_wanted_as(COMPLETE) && !origin.is_wanted_as(ENQUEUE) && copy.is_none() {
            return None;
        }
        if known.is_none() {
            runtime.tracer.note(DOMAIN, Reason::UNKNOWN_KERNEL, 1);
        }
        let dispatch_id = LAST_DISPATCH_ID.fetch_add(1, Relaxed) + 1;
        origin.begin(COMPLETE);
        if let Some(copies) = &copy {
            copies.begin(origin);
        }
        Some(Admitted { dispatch_id, kernel_id: known.map_or(0, |kernel| kernel.id), copy })
    }

    /// It calls nothing, so that a kernel can be built where it is to stay.
    #[inline(always)]
    pub(crate) fn new(
        Admitted { dispatch_id, kernel_id, copy }: Admitted,
        packet: Packet,
        origin: Origin,
        graph: GraphNode,
        launch_number: u64,
    ) -> Self {
        Self { origin, dispatch_id, kernel_id, launch_number, graph, sizes: packet.sizes(), copy }
    }

    /// Its record's payload, but for the times.
    #[inline]
    pub(crate) fn dispatch(&self, queue: &QueueInfo) -> Dispatch {
        let mut dispatch = Dispatch::default();
        (dispatch.id, dispatch.kernel_id) = (self.dispatch_id, self.kernel_id);
        (dispatch.queue_id, dispatch.agent_id) = (queue.id, queue.agent_id);
        (dispatch.range_id, dispatch.stream_id, dispatch.graph) =
            (self.origin.range_id(), self.origin.stream_id(), self.graph);
        self.sizes.write_to(&mut dispatch);
        dispatch
    }

    /// Runs the enqueue callbacks. The caller holds no lock.
    pub(crate) fn announce(&mut self, queue: &QueueInfo) {
        let mut dispatch = self.dispatch(queue);
        dispatch.enqueue_ns = self.origin.time_ns();
        self.origin.announce(ENQUEUE, [dispatch.enqueue_ns; 2], &dispatch);
    }

    /// Runs the completion callbacks and writes the records. The caller holds no lock.
    #[inline]
    pub(crate) fn finish(self, runtime: &Runtime, queue: &QueueInfo, span: &Span) {
        let mut dispatch = self.dispatch(queue);
        let Self { mut origin, copy, .. } = self;
        let judged = span.conclude(runtime, DOMAIN);
        dispatch.enqueue_ns = span.enqueue_ns();
        dispatch.timing = judged.timing;
        [dispatch.raw_start_ns, dispatch.raw_end_ns] = judged.raw_ns;
        origin.finish(COMPLETE, judged.times_ns, &dispatch);
        if let Some(copies) = copy {
            copies.finish(runtime, &mut origin, &dispatch, judged.times_ns);
        }
    }
}
