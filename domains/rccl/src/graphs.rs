//! The collectives that were captured into HIP graphs.
//!
//! RCCL is not called when a graph is launched, so we keep what it was asked at the capture, and
//! follow that into the graph's clones, parents and instances. All kernels of a launch bear one
//! correlation id, so a collective's kernel is known by its place among RCCL's. That place is certain
//! only if each of RCCL's kernels depends on the one before it.

use std::sync::Arc;

use rocscope_plugin::{Collective, CollectiveOp};
use rustc_hash::FxHashMap;

use crate::communicators::Communicator;

/// A collective as it was captured.
#[derive(Clone)]
pub(crate) struct Captured {
    pub(crate) operation: CollectiveOp,
    pub(crate) payload: Collective,
    pub(crate) communicator: Arc<Communicator>,
}

/// Says whether the first node of a graph can only run after the second.
pub(crate) type Follows<'a> = &'a dyn Fn(usize, usize) -> bool;

/// RCCL's part of one graph, or of one capture.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(crate) collectives: Vec<Captured>,
    /// Some of RCCL's kernels may run in either order.
    pub(crate) is_unordered: bool,
    kernels: u32,
    /// The nodes that hold the first and the last of those kernels.
    first_and_last_node: Option<(usize, usize)>,
}

impl Graph {
    /// Adds one of RCCL's kernels, and returns its index.
    pub(crate) fn add_kernel(&mut self, node: usize, follows: Follows<'_>) -> u32 {
        self.add_nodes((node, node), follows);
        self.kernels += 1;
        self.kernels - 1
    }

    /// Adds all of another graph, whose kernels lie here in these nodes.
    fn append(&mut self, other: &Self, nodes: Option<(usize, usize)>, follows: Follows<'_>) {
        if let Some(nodes) = nodes {
            self.add_nodes(nodes, follows);
        }
        for mut captured in other.collectives.iter().cloned() {
            captured.payload.first_kernel += self.kernels;
            self.collectives.push(captured);
        }
        self.kernels += other.kernels;
        self.is_unordered |= other.is_unordered;
    }

    fn add_nodes(&mut self, (first, last): (usize, usize), follows: Follows<'_>) {
        let (own_first, own_last) = self.first_and_last_node.get_or_insert((first, 0));
        if *own_first != first {
            self.is_unordered = self.is_unordered || !follows(first, *own_last);
        }
        *own_last = last;
    }
}

/// A process's graphs that have collectives.
#[derive(Default)]
pub(crate) struct Graphs {
    by_address: FxHashMap<usize, Arc<Graph>>,
    /// The captures that are under way, by their ids.
    captures: FxHashMap<u64, Graph>,
}

impl Graphs {
    pub(crate) fn find(&self, graph: usize) -> Option<Arc<Graph>> {
        self.by_address.get(&graph).cloned()
    }

    pub(crate) fn capture(&mut self, id: u64) -> &mut Graph {
        self.captures.entry(id).or_default()
    }

    /// A capture may add to a graph that already has nodes.
    pub(crate) fn end_capture(&mut self, id: u64, graph: Option<usize>, follows: Follows<'_>) {
        if let Some((captured, graph)) = self.captures.remove(&id).zip(graph) {
            self.graph_mut(graph).append(&captured, captured.first_and_last_node, follows);
        }
    }

    pub(crate) fn copy(&mut self, from: usize, to: usize) {
        match self.find(from) {
            Some(graph) => self.by_address.insert(to, graph),
            None => self.by_address.remove(&to),
        };
    }

    pub(crate) fn nest(&mut self, child: usize, parent: usize, node: usize, follows: Follows<'_>) {
        if let Some(child) = self.find(child) {
            let nodes = child.first_and_last_node.map(|_| (node, node));
            self.graph_mut(parent).append(&child, nodes, follows);
        }
    }

    pub(crate) fn forget(&mut self, graph: usize) {
        self.by_address.remove(&graph);
    }

    fn graph_mut(&mut self, graph: usize) -> &mut Graph {
        Arc::make_mut(self.by_address.entry(graph).or_default())
    }
}
