//! The stream and the graph that a call gives to the work that is launched during it.

use rocscope_plugin::{GraphNode, Operation};

use super::indirect::{self, BY_AGENT, FLAGS};
use super::origin::workers;
use super::subject;
use crate::buffer::board;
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

    /// Says that the work goes to the stream at this address. `look_up` is asked for its id only if the thread
    /// has not named that stream lately. `generation` has to change whenever an address changes its stream.
    #[inline(always)]
    pub fn set_stream_at(self, address: u64, generation: u64, look_up: fn(u64) -> u64) {
        #[cold]
        fn remember(
            thread: &Thread,
            address: u64,
            generation: u64,
            look_up: fn(u64) -> u64,
        ) -> u64 {
            let id = look_up(address);
            thread.recent_streams().insert(address, generation, id);
            id
        }

        let recent = self.0.recent_streams().get(address, generation);
        self.set_stream(recent.unwrap_or_else(|| remember(self.0, address, generation, look_up)));
    }

    /// Says that the call's barriers are about the event or the host function at this address.
    #[inline]
    pub fn set_subject(self, address: u64) {
        subject::set(self.0.outermost_call(), address);
    }

    /// Says that the work is the nodes of a launch of a graph. A launch that begins while no one listens is
    /// left out as a whole, even if the pause ends during it.
    pub fn set_graph(self, launch: impl FnOnce() -> GraphLaunch) {
        let tracer = self.0.tracer();
        let is_paused = self.0.is_paused() || tracer.board().is_set(board::IS_PAUSED);
        if is_paused && tracer.contexts().active().next().is_none() && workers().is_none() {
            self.0.graphs().begin_skipped();
        } else {
            self.0.graphs().begin(launch());
        }
    }
}

/// The correlation id that work would bear if the calling thread launched it now. It is 0 unless the
/// thread is in a call that is traced or followed.
pub fn current_call_id() -> u64 {
    let Some(thread) = Thread::existing() else { return 0 };
    let outermost = thread.outermost_call();
    if outermost.is_some() { outermost.0 } else { thread.call().0 }
}

/// The node of a copy that an engine is to make, if the calling thread is launching a graph. `signal` is
/// the handle of the copy's signal.
pub fn graph_node_of_copy(destination: u64, signal: u64) -> GraphNode {
    let Some(thread) = Thread::existing().filter(|thread| !thread.is_hidden()) else {
        return GraphNode::default();
    };
    let work = GraphWork { kind: NodeKind::Copy, signature: destination, part: Part::Row(signal) };
    thread
        .graphs()
        .with_current(|launch| launch.numbering(thread.permit()).next(work))
        .unwrap_or_default()
}
