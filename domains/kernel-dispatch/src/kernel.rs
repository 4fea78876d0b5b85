//! One traced launch, from its packet to its records.

use rocscope_core::Origin;
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::timing::Span;
use rocscope_plugin::{Dispatch, GraphNode, QueueInfo};

use crate::blit::Copies;
use crate::packet::Geometry;
use crate::{COMPLETE, DOMAIN, ENQUEUE};

/// The launching thread writes this, so it holds only what cannot be worked out later.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) origin: Origin,
    pub(crate) dispatch_id: u64,
    pub(crate) kernel_id: u64,
    /// Counts the launches of its kernel.
    pub(crate) launch_number: u64,
    pub(crate) node: GraphNode,
    pub(crate) geometry: Geometry,
    /// The copies that it makes, if it is one of HIP's own kernels and someone wants copies.
    pub(crate) copies: Option<Box<Copies>>,
}

impl Kernel {
    /// Its record's payload, without the times.
    #[inline(always)]
    pub(crate) fn dispatch(&self, queue: &QueueInfo) -> Dispatch {
        let mut dispatch = Dispatch::default();
        dispatch.id = self.dispatch_id;
        dispatch.kernel_id = self.kernel_id;
        dispatch.queue_id = queue.id;
        dispatch.agent_id = queue.agent_id;
        dispatch.range_id = self.origin.range_id();
        dispatch.stream_id = self.origin.stream_id();
        dispatch.graph = self.node;
        self.geometry.write_to(&mut dispatch);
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
    pub(crate) fn finish(mut self, runtime: &Runtime, queue: &QueueInfo, span: &Span) {
        let verdict = span.conclude(runtime, DOMAIN);
        let [raw_start_ns, raw_end_ns] = verdict.raw_ns;
        let mut dispatch = self.dispatch(queue);
        dispatch.enqueue_ns = span.enqueue_ns();
        dispatch.timing = verdict.timing;
        dispatch.raw_start_ns = raw_start_ns;
        dispatch.raw_end_ns = raw_end_ns;
        self.origin.finish(COMPLETE, verdict.times_ns, &dispatch);
        if let Some(copies) = self.copies {
            copies.finish(runtime, &mut self.origin, &dispatch, verdict.times_ns);
        }
    }
}
