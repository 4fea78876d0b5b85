//! The stream and the graph that a call gives to the work that is launched during it.

use std::sync::Arc;

use rocscope_plugin::{GraphNode, Operation};

use super::indirect::{self, BY_AGENT, FLAGS};
use crate::graph::{GraphLaunch, GraphWork, NodeKind, Part};
use crate::tracer::interest::Interest;
use crate::tracer::thread::Thread;

/// A handle by which an [outermost](crate::Nesting::Outermost) call describes the work that it launches.
#[derive(Clone, Copy)]
pub struct Scope(&'static Thread);

impl Scope {
    #[inline]
    pub(crate) fn of(thread: &'static Thread, operation: Operation) -> Option<Self> {
        Interest::of(operation).contains(Interest::SCOPE).then_some(Self(thread))
    }

    /// The scope of the call that the calling thread is in, if that call is being followed.
    pub fn current() -> Option<Self> {
        let thread = Thread::existing().filter(|thread| !thread.is_hidden())?;
        thread.outermost_call().is_some().then_some(Self(thread))
    }

    /// The id of the stream that the work goes to, or 0.
    pub fn stream_id(self) -> u64 {
        self.0.stream() & !FLAGS
    }

    /// Says that the work goes to several agents. Each pair is an agent's id and its stream's id.
    pub fn set_streams(self, streams: Vec<(u32, u64)>) {
        indirect::keep_streams(self.0.tracer(), self.0.outermost_call(), streams);
        self.0.set_stream(BY_AGENT);
    }

    /// Says that the work goes to the stream with this id.
    #[inline]
    pub fn set_stream(self, id: u64) {
        self.0.set_stream(id);
    }

    /// Says that the work is the nodes of this launch of a graph.
    pub fn set_graph(self, launch: GraphLaunch) {
        self.0.graphs().begin(launch);
    }
}

/// The graph launch that the calling thread is making. If `spare` is that launch it is taken, which
/// saves an atomic increment.
#[inline]
pub fn current_graph_launch(spare: &mut Option<Arc<GraphLaunch>>) -> Option<Arc<GraphLaunch>> {
    with_graph_launch(|launch| {
        spare.take_if(|spare| Arc::ptr_eq(spare, launch)).unwrap_or_else(|| launch.clone())
    })
}

/// The node of a copy that an engine is to make, if the calling thread is launching a graph.
/// `signal` is the handle of the copy's signal.
pub fn graph_node_of_copy(destination: u64, signal: u64) -> GraphNode {
    let work = GraphWork { kind: NodeKind::Copy, signature: destination, part: Part::Row(signal) };
    with_graph_launch(|launch| launch.next_node(work)).unwrap_or_default()
}

#[inline(always)]
fn with_graph_launch<R>(body: impl FnOnce(&Arc<GraphLaunch>) -> R) -> Option<R> {
    Thread::existing().filter(|thread| !thread.is_hidden())?.graphs().with_current(body)
}
