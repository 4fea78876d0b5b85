//! Launches of graphs, and the numbering of their nodes.
//!
//! A node is numbered when its work is first seen, and has that number in every later launch. Each
//! kind of work is followed in a [`sequence`] of its own, so a kernel that HIP adds to one launch, or
//! a copy that it makes in several parts, moves no kernel's number.

mod sequence;

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use rocscope_plugin::GraphNode;

use self::sequence::{Cursor, Sequence};
use crate::os::lock;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// All of it.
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
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sequences: [Sequence; KINDS],
    last_number: u32,
    walks: [Option<Walk>; WALKS],
}

/// How far one launch has come.
struct Walk {
    launch: u64,
    cursors: [Cursor; KINDS],
    last_part: Part,
    last_number: u32,
}

impl GraphNumbers {
    /// For a graph whose fill nodes begin at these addresses.
    pub fn new(mut fill_starts: Vec<u64>) -> Self {
        fill_starts.sort_unstable();
        Self { fill_starts, state: Mutex::default() }
    }

    /// The program has enabled or disabled the node with this handle. `window` gives how many nodes
    /// of its kind are launched before it, at the least and at the most.
    pub fn set_enabled(
        &self,
        kind: NodeKind,
        node: u64,
        is_enabled: bool,
        window: impl FnOnce() -> RangeInclusive<usize>,
    ) {
        lock(&self.state).sequences[kind as usize].set_enabled(node, is_enabled, window);
    }

    #[inline]
    fn number(&self, launch: u64, work: GraphWork) -> u32 {
        let state = &mut *lock(&self.state);
        let walk = &mut state.walks[launch as usize % WALKS];
        walk.take_if(|walk| walk.launch != launch);
        let walk = walk.get_or_insert_with(|| Walk {
            launch,
            cursors: [Cursor::new(launch); KINDS],
            last_part: Part::Whole,
            last_number: 0,
        });
        if !self.is_one_node(walk.last_part, work.part) {
            let kind = work.kind as usize;
            let number = state.sequences[kind].next(&mut walk.cursors[kind], work.signature);
            if *number == 0 {
                state.last_number += 1;
                *number = state.last_number;
            }
            walk.last_number = *number;
        }
        walk.last_part = work.part;
        walk.last_number
    }

    #[inline]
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
}

impl GraphLaunch {
    /// The launch with this number of the graph with this id.
    pub fn new(numbers: Arc<GraphNumbers>, graph_id: u32, launch: u64) -> Self {
        Self { numbers, graph_id, launch }
    }

    /// The node of its next work. The caller asks in the order of launching, whether or not the
    /// work is traced.
    #[inline]
    pub fn next_node(&self, work: GraphWork) -> GraphNode {
        let node = self.numbers.number(self.launch, work);
        GraphNode { graph_id: self.graph_id, node, launch: self.launch }
    }
}

/// A thread's launches.
#[derive(Default)]
pub(crate) struct Graphs {
    /// It is inside the call that makes the first of them.
    is_launching: Cell<bool>,
    /// The others are kept for their memory, so that a launch allocates nothing.
    launches: RefCell<Vec<Arc<GraphLaunch>>>,
}

impl Graphs {
    #[inline(always)]
    pub(crate) fn is_launching(&self) -> bool {
        self.is_launching.get()
    }

    /// Lends out the launch that the thread is making, if it is making one.
    #[inline(always)]
    pub(crate) fn with_current<R>(&self, body: impl FnOnce(&Arc<GraphLaunch>) -> R) -> Option<R> {
        if self.is_launching() { self.launches.borrow().first().map(body) } else { None }
    }

    #[inline(always)]
    pub(crate) fn end(&self) {
        self.is_launching.set(false);
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers_of_fills(fill_starts: &[u64], parts: &[Part]) -> Vec<u32> {
        let numbers = GraphNumbers::new(fill_starts.to_vec());
        let number =
            |&part| numbers.number(1, GraphWork { kind: NodeKind::Fill, signature: 0, part });
        parts.iter().map(number).collect()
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
        let numbers = GraphNumbers::default();
        let number = |launch, kind| {
            numbers.number(launch, GraphWork { kind, signature: 1, part: Part::Whole })
        };
        assert_eq!([number(1, NodeKind::Other), number(1, NodeKind::Kernel)], [1, 2]);
        assert_eq!(number(2, NodeKind::Kernel), 2);
    }
}
