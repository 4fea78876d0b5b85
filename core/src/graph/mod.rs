//! Launches of graphs, and the numbering of their nodes.
//!
//! A node is numbered when its work is first seen, and has that number in every later launch. Each
//! kind of work is followed in a [`sequence`] of its own, so a kernel that HIP adds to one launch, or
//! a copy that it makes in several parts, moves no kernel's number.

mod sequence;
mod stacks;

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::{GraphNode, StackId};

use self::sequence::{Cursor, Sequence};
use self::stacks::NodeStacks;
pub use self::stacks::{NodeStack, SymbolHash};
use crate::bias::{BiasedGuard, BiasedLock, Permit};

/// How many launches of one graph may be numbering their work at the same time.
const WALKS: usize = 4;
const KINDS: usize = 4;

/// What a node does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    /// It runs a kernel of the program's.
    Kernel,
    /// It fills memory.
    Fill,
    /// It copies memory, by a kernel or by an engine.
    Copy,
    /// It runs another of the runtime's own kernels.
    Other,
}

/// Which part of its node's work a kernel or a copy is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    /// All of it.
    #[default]
    Whole,
    /// The unaligned bytes of a fill, up to this address.
    Head(u64),
    /// The aligned bytes of a fill, from the first address up to the second.
    Body(u64, u64),
    /// The last few bytes of a fill, from this address.
    Tail(u64),
    /// One of the rows of a copy, which all have the signal with this handle.
    Row(u64),
}

/// A kernel or a copy that a graph has launched.
#[derive(Clone, Copy, Debug)]
pub struct GraphWork {
    /// The kind of its node.
    pub kind: NodeKind,
    /// A hash that is the same in each launch until the program changes the node.
    pub signature: u64,
    /// Whether it may be of the same node as the work before it.
    pub part: Part,
}

/// The numbers of an executable graph's nodes.
#[derive(Default)]
pub struct GraphNumbers {
    /// Where its fills begin, in order. These tell a short fill from the tail of its neighbour.
    fill_starts: Vec<u64>,
    has_host_nodes: bool,
    state: BiasedLock<State>,
}

#[derive(Default)]
struct State {
    sequences: [Sequence; KINDS],
    last_number: u32,
    walks: [Walk; WALKS],
    stacks: NodeStacks,
}

/// How far one launch has come.
#[derive(Default)]
struct Walk {
    /// The number of the launch, or 0.
    launch: u64,
    cursors: [Cursor; KINDS],
    last_part: Part,
    last_number: u32,
    /// How many kernels it has launched.
    kernels: u32,
}

impl GraphNumbers {
    /// For a graph whose fill nodes begin at these addresses. `stacks` are as for
    /// [`set_stacks`](Self::set_stacks).
    pub fn new(mut fill_starts: Vec<u64>, stacks: Vec<NodeStack>) -> Self {
        fill_starts.sort_unstable();
        let mut state = State::default();
        state.stacks.set(stacks);
        Self { fill_starts, has_host_nodes: false, state: BiasedLock::new(state) }
    }

    /// Says whether any of the graph's nodes runs a function on the host.
    pub fn with_host_nodes(self, has_host_nodes: bool) -> Self {
        Self { has_host_nodes, ..self }
    }

    /// The program has enabled or disabled the node with this handle. `window` gives how many nodes
    /// of its kind are launched before it, at the least and at the most.
    pub fn set_enabled(
        &self,
        permit: Permit,
        kind: NodeKind,
        node: u64,
        is_enabled: bool,
        window: impl FnOnce() -> RangeInclusive<usize>,
    ) {
        let mut state = self.state.lock(permit);
        state.sequences[kind as usize].set_enabled(node, is_enabled, window);
        state.stacks.set_enabled(node, is_enabled);
    }

    /// Sets the stacks of the kernel nodes. No node in the list comes before one that it depends on.
    pub fn set_stacks(&self, permit: Permit, nodes: Vec<NodeStack>) {
        self.state.lock(permit).stacks.set(nodes);
    }

    #[inline(always)]
    fn is_one_node(&self, first: Part, second: Part) -> bool {
        match (first, second) {
            (Part::Head(end), Part::Body(start, _) | Part::Tail(start))
            | (Part::Body(_, end), Part::Tail(start)) => {
                end == start && self.fill_starts.binary_search(&start).is_err()
            }
            (Part::Row(signal), Part::Row(other)) => signal == other,
            _ => false,
        }
    }
}

/// One launch of a graph, which all the work that it makes shares.
pub struct GraphLaunch {
    numbers: Arc<GraphNumbers>,
    graph_id: u32,
    launch: u64,
    is_spanned: AtomicBool,
}

impl GraphLaunch {
    /// The launch with this number of the graph with this id.
    pub fn new(numbers: Arc<GraphNumbers>, graph_id: u32, launch: u64) -> Self {
        Self { numbers, graph_id, launch, is_spanned: AtomicBool::new(false) }
    }

    /// The graph and the launch, with no node.
    pub fn id(&self) -> GraphNode {
        GraphNode { graph_id: self.graph_id, node: 0, launch: self.launch }
    }

    /// Whether any of the graph's nodes runs a function on the host.
    pub fn has_host_nodes(&self) -> bool {
        self.numbers.has_host_nodes
    }

    /// Whether the launch gets a [record](crate::graph_span). All its kernels then have to be timed, even
    /// those that get none.
    pub fn is_spanned(&self) -> bool {
        self.is_spanned.load(Relaxed)
    }

    /// This comes before any of the launch's work is reserved.
    pub(crate) fn begin_span(&self) -> GraphNode {
        self.is_spanned.store(true, Relaxed);
        self.id()
    }

    /// Locks the graph's numbers, for the next pieces of this launch's work.
    #[inline(always)]
    pub fn numbering(&self, permit: Permit) -> Numbering<'_> {
        let mut state = self.numbers.state.lock(permit);
        let walk = &mut state.walks[self.launch as usize % WALKS];
        if walk.launch != self.launch {
            std::hint::cold_path();
            *walk = Walk {
                launch: self.launch,
                cursors: [Cursor::new(self.launch); KINDS],
                ..Walk::default()
            };
        }
        Numbering { launch: self, state }
    }
}

/// A launch that holds its graph's lock.
pub struct Numbering<'a> {
    launch: &'a GraphLaunch,
    state: BiasedGuard<'a, State>,
}

impl Numbering<'_> {
    /// The node of the launch's next work. The caller asks in the order of launching, whether or not the
    /// work is traced.
    #[inline(always)]
    pub fn next(&mut self, work: GraphWork) -> GraphNode {
        let GraphLaunch { numbers, graph_id, launch, .. } = self.launch;
        let state = &mut *self.state;
        let walk = &mut state.walks[*launch as usize % WALKS];
        if work.part == Part::Whole || !numbers.is_one_node(walk.last_part, work.part) {
            let kind = work.kind as usize;
            let number = state.sequences[kind].next(&mut walk.cursors[kind], work.signature);
            if *number == 0 {
                std::hint::cold_path();
                state.last_number += 1;
                *number = state.last_number;
            }
            walk.last_number = *number;
        }
        walk.last_part = work.part;
        walk.kernels += u32::from(!matches!(work.part, Part::Row(_)));
        GraphNode { graph_id: *graph_id, node: walk.last_number, launch: *launch }
    }

    /// How many kernels the launch has had numbered.
    pub(crate) fn kernels(&self) -> u32 {
        self.state.walks[self.launch.launch as usize % WALKS].kernels
    }

    /// The stack of a node that [`next`](Self::next) has just given. `symbol` is asked for its kernel's
    /// symbol only when the node first runs.
    #[inline(always)]
    pub fn stack_of(
        &mut self,
        node: GraphNode,
        symbol: impl FnOnce() -> Option<SymbolHash>,
    ) -> Option<StackId> {
        self.state.stacks.get(node.node, symbol)
    }
}

/// Whether a thread is inside a call that launches a graph.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Outside,
    /// It is, and the launch's work is numbered.
    Launching,
    /// It is, but the call began in a pause. None of its work is traced, so none has to be numbered.
    Skipped,
}

/// A thread's launches of graphs.
#[derive(Default)]
pub(crate) struct Graphs {
    phase: Cell<Phase>,
    /// The first is the latest. The others are kept for their memory, so that a launch allocates nothing.
    launches: RefCell<Vec<Arc<GraphLaunch>>>,
}

impl Graphs {
    #[inline(always)]
    pub(crate) fn is_launching(&self) -> bool {
        self.phase.get() != Phase::Outside
    }

    #[inline(always)]
    pub(crate) fn is_skipped(&self) -> bool {
        self.phase.get() == Phase::Skipped
    }

    /// Runs `body` on the launch that the thread is making, if its work is to be numbered.
    #[inline(always)]
    pub(crate) fn with_current<R>(&self, body: impl FnOnce(&Arc<GraphLaunch>) -> R) -> Option<R> {
        if self.phase.get() == Phase::Launching {
            self.launches.borrow().first().map(body)
        } else {
            None
        }
    }

    pub(crate) fn begin(&self, launch: GraphLaunch) {
        let mut launches = self.launches.borrow_mut();
        let mut unshared = launches.iter_mut().map(Arc::get_mut).enumerate();
        if let Some((place, Some(old))) = unshared.find(|(_, old)| old.is_some()) {
            *old = launch;
            launches.swap(0, place);
        } else {
            launches.insert(0, Arc::new(launch));
        }
        self.phase.set(Phase::Launching);
    }

    pub(crate) fn begin_skipped(&self) {
        self.phase.set(Phase::Skipped);
    }

    #[inline(always)]
    pub(crate) fn end(&self) {
        self.phase.set(Phase::Outside);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bias::tests::permit;

    /// The nodes of the work of one launch.
    fn nodes(
        numbers: &Arc<GraphNumbers>,
        launch: u64,
        work: impl Iterator<Item = GraphWork>,
    ) -> Vec<u32> {
        let launch = GraphLaunch::new(numbers.clone(), 1, launch);
        let mut numbering = launch.numbering(permit());
        work.map(|work| numbering.next(work).node).collect()
    }

    fn numbers_of_fills(fill_starts: &[u64], parts: &[Part]) -> Vec<u32> {
        let fills =
            parts.iter().map(|&part| GraphWork { kind: NodeKind::Fill, signature: 0, part });
        nodes(&Arc::new(GraphNumbers::new(fill_starts.to_vec(), Vec::new())), 1, fills)
    }

    #[test]
    fn the_parts_of_a_fill_are_one_node_and_its_neighbours_are_others() {
        let parts = [Part::Head(16), Part::Body(16, 64), Part::Tail(64)];
        assert_eq!(numbers_of_fills(&[3], &parts), [1, 1, 1]);
        assert_eq!(numbers_of_fills(&[64, 3], &parts), [1, 1, 2]);
        assert_eq!(numbers_of_fills(&[], &[Part::Body(0, 16), Part::Body(16, 32)]), [1, 2]);
    }

    #[test]
    fn a_kernel_that_the_runtime_adds_to_one_launch_moves_no_number() {
        let numbers = Arc::default();
        let launch = |launch, kinds: &[NodeKind]| {
            let work =
                kinds.iter().map(|&kind| GraphWork { kind, signature: 1, part: Part::Whole });
            nodes(&numbers, launch, work)
        };
        assert_eq!(launch(1, &[NodeKind::Other, NodeKind::Kernel]), [1, 2]);
        assert_eq!(launch(2, &[NodeKind::Kernel]), [2]);
    }
}
