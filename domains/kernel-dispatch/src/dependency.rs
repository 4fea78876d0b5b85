//! What a look at a queue finds beside kernels: barriers that have ended, and the progress of graphs.

use rocscope_core::graph_span::{self, FinishedNodes};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::timing::Span;
use rocscope_plugin::QueueInfo;
use smallvec::SmallVec;

use crate::barrier::Barrier;
use crate::kernel::Kernel;

/// Something that is reported after the kernels of the same look.
pub(crate) enum Dependency {
    Barrier(Barrier, Span),
    Nodes(FinishedNodes),
}

pub(crate) type Dependencies = SmallVec<[Dependency; 4]>;

impl Dependency {
    /// The caller holds no lock.
    pub(crate) fn finish(self, runtime: &Runtime, queue: &QueueInfo) {
        match self {
            Self::Barrier(barrier, span) => barrier.finish(runtime, queue, &span),
            Self::Nodes(nodes) => nodes.report(),
        }
    }
}

/// Sums up the kernels that are nodes of graphs, whose times have been placed.
#[inline]
pub(crate) fn add_nodes(kernels: &[(Kernel, Span)], queue: &QueueInfo, to: &mut Dependencies) {
    if !graph_span::is_any_open() {
        return;
    }
    let launch_of = |kernel: &Kernel| (kernel.node.graph_id, kernel.node.launch);
    for run in kernels.chunk_by(|(one, _), (next, _)| launch_of(one) == launch_of(next)) {
        let node = run[0].0.node;
        if node.graph_id == 0 {
            continue;
        }
        let times = run.iter().filter_map(|(_, span)| span.times_ns());
        let times_ns =
            times.reduce(|[first, last], [start, end]| [first.min(start), last.max(end)]);
        let (queue_id, agent_id, count) = (queue.id, queue.agent_id, run.len() as u32);
        to.push(Dependency::Nodes(FinishedNodes { node, count, queue_id, agent_id, times_ns }));
    }
}
