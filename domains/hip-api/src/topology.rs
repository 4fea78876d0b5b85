//! A graph's nodes and edges.
//!
//! HIP launches a graph's nodes in some topological order, and does not say which. The edges bound a
//! node's position in that order: it follows all of its ancestors, and precedes all of its descendants.

use std::ops::RangeInclusive;
use std::ptr::null_mut;

use rocscope_core::NodeKind;
use rocscope_hip_sys::*;
use rustc_hash::FxHashMap;

use crate::queries::{Queries, check};

/// A number of nodes for each kind that can be disabled: kernels, fills and copies.
type KindCounts = [u32; 3];

struct Node {
    address: usize,
    /// It is `None` unless the node can be disabled.
    kind: Option<NodeKind>,
    /// This counts the node itself or, for a child graph, all the nodes in that.
    work: KindCounts,
    /// Whether it is a host node, or a child graph that has one.
    calls_host: bool,
}

/// An edge, as the indices of its two nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    from: u32,
    to: u32,
}

#[derive(Default)]
pub(crate) struct Topology {
    /// Sorted by address.
    nodes: Vec<Node>,
    /// Sorted, so that a node's outgoing edges are adjacent.
    edges: Vec<Edge>,
    /// The same edges, each reversed, and sorted.
    reversed_edges: Vec<Edge>,
}

impl Topology {
    /// Reads a graph. It also returns the addresses at which the graph's fills begin.
    ///
    /// # Safety
    /// `graph` is a live graph of the copy of HIP that `queries` is from.
    pub(crate) unsafe fn read(queries: &Queries, graph: hipGraph_t) -> Option<(Self, Vec<u64>)> {
        let mut fill_starts = Vec::new();
        // SAFETY: the graph is live, as this function requires.
        let mut nodes = unsafe { read_nodes(queries, graph, &mut fill_starts) }?;
        nodes.sort_unstable_by_key(|node| node.address);
        // SAFETY: the graph is live, as this function requires.
        let edges = unsafe { read_edges(queries, graph, &nodes) }?;
        Some((Self::new(nodes, edges), fill_starts))
    }

    fn new(nodes: Vec<Node>, mut edges: Vec<Edge>) -> Self {
        let reverse = |edge: &Edge| Edge { from: edge.to, to: edge.from };
        let mut reversed_edges: Vec<Edge> = edges.iter().map(reverse).collect();
        edges.sort_unstable();
        reversed_edges.sort_unstable();
        Self { nodes, edges, reversed_edges }
    }

    pub(crate) fn has_host_nodes(&self) -> bool {
        self.nodes.iter().any(|node| node.calls_host)
    }

    /// The index and the kind of a node, if it is one that can be disabled.
    pub(crate) fn find(&self, node: hipGraphNode_t) -> Option<(u32, NodeKind)> {
        let index = index_of(&self.nodes, node)?;
        Some((index, self.nodes[index as usize].kind?))
    }

    /// How many nodes of its kind may be launched before the node with this index.
    pub(crate) fn possible_positions(&self, index: u32, kind: NodeKind) -> RangeInclusive<usize> {
        let total: usize = self.nodes.iter().map(|node| node.work[kind as usize] as usize).sum();
        let ancestors = self.count_reachable(index, &self.reversed_edges, kind);
        let descendants = self.count_reachable(index, &self.edges, kind);
        ancestors..=total - 1 - descendants
    }

    /// By each node's handle, the length of the longest path that leads to it.
    pub(crate) fn depths(&self) -> FxHashMap<u64, u32> {
        let mut unmet = vec![0_u32; self.nodes.len()];
        for edge in &self.edges {
            unmet[edge.to as usize] += 1;
        }
        let mut depths = vec![0; self.nodes.len()];
        let mut ready = Vec::from_iter((0..self.nodes.len()).filter(|node| unmet[*node] == 0));
        while let Some(node) = ready.pop() {
            for edge in edges_from(&self.edges, node as u32) {
                let next = edge.to as usize;
                depths[next] = depths[next].max(depths[node] + 1);
                unmet[next] -= 1;
                if unmet[next] == 0 {
                    ready.push(next);
                }
            }
        }
        self.nodes.iter().map(|node| node.address as u64).zip(depths).collect()
    }

    fn count_reachable(&self, start: u32, edges: &[Edge], kind: NodeKind) -> usize {
        let mut is_visited = vec![false; self.nodes.len()];
        let mut to_visit = vec![start];
        let mut count = 0;
        while let Some(node) = to_visit.pop() {
            for edge in edges_from(edges, node) {
                if !is_visited[edge.to as usize] {
                    is_visited[edge.to as usize] = true;
                    count += self.nodes[edge.to as usize].work[kind as usize] as usize;
                    to_visit.push(edge.to);
                }
            }
        }
        count
    }
}

fn edges_from(sorted: &[Edge], node: u32) -> impl Iterator<Item = &Edge> {
    let first = sorted.partition_point(|edge| edge.from < node);
    sorted[first..].iter().take_while(move |edge| edge.from == node)
}

fn index_of(sorted: &[Node], node: hipGraphNode_t) -> Option<u32> {
    Some(sorted.binary_search_by_key(&node.addr(), |node| node.address).ok()? as u32)
}

/// # Safety
/// `graph` is a live graph.
unsafe fn read_nodes(
    queries: &Queries,
    graph: hipGraph_t,
    fill_starts: &mut Vec<u64>,
) -> Option<Vec<Node>> {
    let get_nodes = queries.get_nodes?;
    let mut count = 0;
    // SAFETY: the graph is live. Given a null list, the function writes only the count.
    check(unsafe { get_nodes(graph, null_mut(), &mut count) })?;
    let mut handles = vec![null_mut(); count];
    if count > 0 {
        // SAFETY: the graph is live, and the list has room for `count` handles.
        check(unsafe { get_nodes(graph, handles.as_mut_ptr(), &mut count) })?;
    }
    // SAFETY: HIP has just listed each handle as a node of a live graph.
    handles.into_iter().map(|node| unsafe { read_node(queries, node, fill_starts) }).collect()
}

/// # Safety
/// `handle` is a node of a live graph.
#[allow(non_upper_case_globals)]
unsafe fn read_node(
    queries: &Queries,
    handle: hipGraphNode_t,
    fill_starts: &mut Vec<u64>,
) -> Option<Node> {
    let mut node_type = 0;
    // SAFETY: the node is live, and the function writes one integer to our local.
    check(unsafe { queries.get_node_type?(handle, &mut node_type) })?;
    let mut work = KindCounts::default();
    let mut calls_host = node_type == hipGraphNodeTypeHost;
    let kind = match node_type {
        hipGraphNodeTypeKernel => Some(NodeKind::Kernel),
        hipGraphNodeTypeMemcpy
        | hipGraphNodeTypeMemcpyFromSymbol
        | hipGraphNodeTypeMemcpyToSymbol => Some(NodeKind::Copy),
        hipGraphNodeTypeMemset => {
            let mut fill = hipMemsetParams::default();
            // SAFETY: the node is a live memset node, and the function writes one struct to our local.
            check(unsafe { queries.get_memset?(handle, &mut fill) })?;
            fill_starts.push(fill.dst as u64);
            Some(NodeKind::Fill)
        }
        hipGraphNodeTypeGraph => {
            let mut child = null_mut();
            // SAFETY: the node is a live child-graph node, and the function writes one handle.
            check(unsafe { queries.get_child_graph?(handle, &mut child) })?;
            // SAFETY: a child graph lives as long as its node.
            let nodes = unsafe { read_nodes(queries, child, fill_starts) }?;
            work = std::array::from_fn(|kind| nodes.iter().map(|node| node.work[kind]).sum());
            calls_host = nodes.iter().any(|node| node.calls_host);
            None
        }
        // HIP lets a program disable no other type of node, and none launches a kernel or a copy.
        _ => None,
    };
    if let Some(kind) = kind {
        work[kind as usize] = 1;
    }
    Some(Node { address: handle.addr(), kind, work, calls_host })
}

/// # Safety
/// `graph` is a live graph.
unsafe fn read_edges(queries: &Queries, graph: hipGraph_t, nodes: &[Node]) -> Option<Vec<Edge>> {
    let get_edges = queries.get_edges?;
    let mut count = 0;
    // SAFETY: the graph is live. Given null lists, the function writes only the count.
    check(unsafe { get_edges(graph, null_mut(), null_mut(), &mut count) })?;
    let mut starts = vec![null_mut(); count];
    let mut ends = vec![null_mut(); count];
    if count > 0 {
        // SAFETY: the graph is live, and each list has room for `count` handles.
        check(unsafe { get_edges(graph, starts.as_mut_ptr(), ends.as_mut_ptr(), &mut count) })?;
    }
    let edge = |(from, to)| Some(Edge { from: index_of(nodes, from)?, to: index_of(nodes, to)? });
    Some(starts.into_iter().zip(ends).filter_map(edge).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_nodes_of_one_kind_and_those_in_child_graphs() {
        // A child graph of two kernels leads to a kernel and to a fill. A last kernel follows the fill.
        let works = [[2, 0, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0]];
        let nodes = (1..).zip(works).map(|(address, work)| Node {
            address,
            kind: None,
            work,
            calls_host: false,
        });
        let edges = [(2, 3), (0, 1), (0, 2)].map(|(from, to)| Edge { from, to });
        let topology = Topology::new(nodes.collect(), edges.to_vec());
        assert_eq!(topology.possible_positions(1, NodeKind::Kernel), 2..=3);
        assert_eq!(topology.possible_positions(2, NodeKind::Fill), 0..=0);
    }
}
