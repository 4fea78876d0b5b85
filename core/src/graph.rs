//! Launches of graphs, and the numbering of their nodes.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::GraphNode;

use crate::thread::Thread;

/// One launch of a graph, which all the work that it makes shares.
pub struct GraphLaunch {
    graph_id: u32,
    launch: u64,
    nodes: AtomicU32,
}

impl GraphLaunch {
    /// The launch with this number of the graph with this id.
    pub fn new(graph_id: u32, launch: u64) -> Self {
        Self { graph_id, launch, nodes: AtomicU32::new(0) }
    }

    /// Takes its next node. The caller does so in the order of launching.
    #[inline]
    pub fn next_node(&self) -> GraphNode {
        let node = self.nodes.fetch_add(1, Relaxed).wrapping_add(1);
        GraphNode { graph_id: self.graph_id, node, launch: self.launch }
    }

    /// The launch that the calling thread is making. If `spare` is that one it is taken, which is
    /// quicker than counting another reference.
    #[inline]
    pub fn current(spare: &mut Option<Arc<Self>>) -> Option<Arc<Self>> {
        Self::with_current(|launch| {
            spare.take_if(|spare| Arc::ptr_eq(spare, launch)).unwrap_or_else(|| launch.clone())
        })
    }

    /// Takes the next node of that launch, if there is one.
    pub fn next_node_of_current() -> GraphNode {
        Self::with_current(|launch| launch.next_node()).unwrap_or_default()
    }

    #[inline(always)]
    fn with_current<R>(body: impl FnOnce(&Arc<Self>) -> R) -> Option<R> {
        let thread = Thread::existing()?;
        let is_launching = thread.graphs.is_launching.get() && !thread.is_hidden();
        is_launching.then(|| thread.graphs.launches.borrow().first().map(body))?
    }
}

/// A thread's launches.
#[derive(Default)]
pub(crate) struct Graphs {
    /// It is inside the call that makes the first of them.
    pub(crate) is_launching: Cell<bool>,
    /// The others are kept for their memory, so that a launch allocates nothing.
    launches: RefCell<Vec<Arc<GraphLaunch>>>,
}

impl Graphs {
    pub(crate) fn begin(&self, launch: GraphLaunch) {
        let mut launches = self.launches.borrow_mut();
        let unshared =
            launches.iter_mut().enumerate().find_map(|(at, old)| Some((at, Arc::get_mut(old)?)));
        let at = match unshared {
            Some((at, old)) => {
                *old = launch;
                at
            }
            None => {
                launches.push(Arc::new(launch));
                launches.len() - 1
            }
        };
        launches.swap(0, at);
        self.is_launching.set(true);
    }
}
