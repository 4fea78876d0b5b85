//! A graph's nodes and edges, as far as they bound the order in which HIP launches its work.

use std::ops::RangeInclusive;
use std::ptr::null_mut;

use rocscope_core::NodeKind;
use rocscope_hip_sys::*;

use crate::table::{Queries, check};

/// A count of nodes for each of the kinds that can be disabled: kernels, fills and copies.
type Counts = [u32; 3];

struct Node {
    handle: u64,
    /// `None` unless it can be disabled.
    kind: Option<NodeKind>,
    /// Itself, or for a child graph all that is in it.
    work: Counts,
}

#[derive(Default)]
pub(crate) struct Shape {
    /// Sorted by handle.
    nodes: Vec<Node>,
    /// The indices of each edge's start and end, sorted.
    forward: Vec<(u32, u32)>,
    /// The same edges reversed, and sorted.
    backward: Vec<(u32, u32)>,
}

impl Shape {
    /// Also returns the addresses at which the graph's fills begin.
    ///
    /// # Safety
    /// The graph exists.
    pub(crate) unsafe fn read(queries: &Queries, graph: hipGraph_t) -> Option<(Self, Vec<u64>)> {
        let mut fill_starts = Vec::new();
        // SAFETY: the caller vouches for the graph.
        let (mut nodes, edges) =
            unsafe { (read_nodes(queries, graph, &mut fill_starts)?, read_edges(queries, graph)?) };
        nodes.sort_unstable_by_key(|node| node.handle);
        let index = |handle| nodes.binary_search_by_key(&handle, |node| node.handle).ok();
        let indices = |(from, to)| Some((index(from)? as u32, index(to)? as u32));
        let edges = edges.into_iter().filter_map(indices).collect();
        Some((Self::new(nodes, edges), fill_starts))
    }

    fn new(nodes: Vec<Node>, mut forward: Vec<(u32, u32)>) -> Self {
        let mut backward = Vec::from_iter(forward.iter().map(|&(from, to)| (to, from)));
        forward.sort_unstable();
        backward.sort_unstable();
        Self { nodes, forward, backward }
    }

    /// The index and the kind of the node with this handle, if it can be disabled.
    pub(crate) fn find(&self, handle: u64) -> Option<(usize, NodeKind)> {
        let index = self.nodes.binary_search_by_key(&handle, |node| node.handle).ok()?;
        Some((index, self.nodes[index].kind?))
    }

    /// How many nodes of its kind are launched before a node: at least those that it depends on, and
    /// at most all but those that depend on it.
    pub(crate) fn window(&self, index: usize, kind: NodeKind) -> RangeInclusive<usize> {
        let others =
            self.nodes.iter().map(|node| node.work[kind as usize] as usize).sum::<usize>() - 1;
        let earlier = self.count_reachable(index, &self.backward, kind);
        let later = self.count_reachable(index, &self.forward, kind);
        earlier..=others - later
    }

    fn count_reachable(&self, start: usize, edges: &[(u32, u32)], kind: NodeKind) -> usize {
        let mut is_seen = vec![false; self.nodes.len()];
        let mut to_visit = vec![start as u32];
        let mut count = 0;
        while let Some(node) = to_visit.pop() {
            let first = edges.partition_point(|(from, _)| *from < node);
            for &(_, next) in edges[first..].iter().take_while(|(from, _)| *from == node) {
                if !std::mem::replace(&mut is_seen[next as usize], true) {
                    count += self.nodes[next as usize].work[kind as usize] as usize;
                    to_visit.push(next);
                }
            }
        }
        count
    }
}

/// # Safety
/// The graph exists.
unsafe fn read_nodes(
    queries: &Queries,
    graph: hipGraph_t,
    fill_starts: &mut Vec<u64>,
) -> Option<Vec<Node>> {
    let get_nodes = queries.get_nodes?;
    let mut count = 0;
    // SAFETY: with no list, the function only counts.
    check(unsafe { get_nodes(graph, null_mut(), &mut count) })?;
    let mut handles = vec![null_mut(); count];
    if count > 0 {
        // SAFETY: the list has room for that many.
        check(unsafe { get_nodes(graph, handles.as_mut_ptr(), &mut count) })?;
    }
    // SAFETY: each node is in the graph.
    handles.into_iter().map(|node| unsafe { read_node(queries, node, fill_starts) }).collect()
}

/// # Safety
/// The node exists.
#[allow(non_upper_case_globals)]
unsafe fn read_node(
    queries: &Queries,
    handle: hipGraphNode_t,
    fill_starts: &mut Vec<u64>,
) -> Option<Node> {
    let mut node_type = 0;
    // SAFETY: the function writes one integer.
    check(unsafe { queries.get_node_type?(handle, &mut node_type) })?;
    let mut node = Node { handle: handle as u64, kind: None, work: Counts::default() };
    match node_type {
        hipGraphNodeTypeKernel => node.kind = Some(NodeKind::Kernel),
        hipGraphNodeTypeMemcpy
        | hipGraphNodeTypeMemcpyFromSymbol
        | hipGraphNodeTypeMemcpyToSymbol => {
            node.kind = Some(NodeKind::Copy);
        }
        hipGraphNodeTypeMemset => {
            let mut fill = hipMemsetParams::default();
            // SAFETY: the node is a fill, and the function writes one such struct.
            check(unsafe { queries.get_fill?(handle, &mut fill) })?;
            fill_starts.push(fill.dst as u64);
            node.kind = Some(NodeKind::Fill);
        }
        hipGraphNodeTypeGraph => {
            let mut child = null_mut();
            // SAFETY: the node holds a graph, which the first function gives.
            let inner = unsafe {
                check(queries.get_child_graph?(handle, &mut child))?;
                read_nodes(queries, child, fill_starts)?
            };
            node.work = std::array::from_fn(|kind| inner.iter().map(|node| node.work[kind]).sum());
        }
        _ => {}
    }
    if let Some(kind) = node.kind {
        node.work[kind as usize] = 1;
    }
    Some(node)
}

/// # Safety
/// The graph exists.
unsafe fn read_edges(queries: &Queries, graph: hipGraph_t) -> Option<Vec<(u64, u64)>> {
    let get_edges = queries.get_edges?;
    let mut count = 0;
    // SAFETY: with no lists, the function only counts.
    check(unsafe { get_edges(graph, null_mut(), null_mut(), &mut count) })?;
    let mut starts = vec![null_mut(); count];
    let mut ends = vec![null_mut(); count];
    if count > 0 {
        // SAFETY: each list has room for that many.
        check(unsafe { get_edges(graph, starts.as_mut_ptr(), ends.as_mut_ptr(), &mut count) })?;
    }
    Some(starts.into_iter().zip(ends).map(|(from, to)| (from as u64, to as u64)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_counts_nodes_of_one_kind_and_those_in_child_graphs() {
        // A child graph of two kernels leads to a kernel and to a fill. A last kernel follows the fill.
        let works = [[2, 0, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0]];
        let nodes = (1..).zip(works).map(|(handle, work)| Node { handle, kind: None, work });
        let shape = Shape::new(nodes.collect(), vec![(2, 3), (0, 1), (0, 2)]);
        assert_eq!(shape.window(1, NodeKind::Kernel), 2..=3);
        assert_eq!(shape.window(2, NodeKind::Fill), 0..=0);
    }
}
