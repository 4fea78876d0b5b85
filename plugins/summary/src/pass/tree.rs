//! Sums over ranges, by their path of names.

use rustc_hash::FxHashMap;

use super::names::{Name, Names};
use crate::report::RangeNode;

/// Beyond this many nodes, further ranges share one at the top.
const MAX_NODES: usize = 50_000;

/// Kernels and copies.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub(super) ns: u64,
    pub(super) launches: u64,
}

impl Work {
    #[inline]
    pub(super) fn add(&mut self, more: Self) {
        self.ns = self.ns.saturating_add(more.ns);
        self.launches += more.launches;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) count: u64,
    pub(super) open: u64,
    pub(super) host_ns: u64,
    /// Launched directly inside, which counts for the nodes above too.
    pub(super) own_work: Work,
    /// Launched during a started range, which the pushed ranges around it have as well.
    pub(super) concurrent_work: Work,
}

impl Totals {
    #[inline]
    pub(super) fn add(&mut self, more: &Self) {
        self.count += more.count;
        self.open += more.open;
        self.host_ns = self.host_ns.saturating_add(more.host_ns);
        self.own_work.add(more.own_work);
        self.concurrent_work.add(more.concurrent_work);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NodeId(u32);

impl NodeId {
    pub(super) const ROOT: Self = Self(u32::MAX);
}

#[derive(Clone)]
struct Node {
    parent: NodeId,
    name: Name,
    totals: Totals,
}

#[derive(Clone, Default)]
pub(super) struct Tree {
    /// Each comes after its parent.
    nodes: Vec<Node>,
    children: FxHashMap<(NodeId, Name), NodeId>,
}

impl Tree {
    #[inline]
    pub(super) fn child(&mut self, parent: NodeId, name: Name) -> NodeId {
        self.children.get(&(parent, name)).copied().unwrap_or_else(|| self.grow(parent, name))
    }

    #[cold]
    fn grow(&mut self, parent: NodeId, name: Name) -> NodeId {
        let has_room = self.nodes.len() < MAX_NODES;
        let (parent, name) = if has_room { (parent, name) } else { (NodeId::ROOT, Name::FURTHER) };
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node { parent, name, totals: Totals::default() });
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    #[inline]
    pub(super) fn totals(&mut self, node: NodeId) -> &mut Totals {
        &mut self.nodes[node.0 as usize].totals
    }

    /// Adds all of another tree below a node.
    pub(super) fn graft(&mut self, below: NodeId, other: &Self, rename: impl Fn(Name) -> Name) {
        let mut places: Vec<NodeId> = Vec::with_capacity(other.nodes.len());
        for node in &other.nodes {
            let parent = places.get(node.parent.0 as usize).copied().unwrap_or(below);
            let place = self.child(parent, rename(node.name));
            self.totals(place).add(&node.totals);
            places.push(place);
        }
    }

    /// The nodes from top to bottom, each before its children, and the longest of those first.
    pub(super) fn rows(&self, names: &Names) -> Vec<RangeNode> {
        let mut folded = Self::default();
        folded.graft(NodeId::ROOT, self, |name| names.current(name));
        let nodes = folded.nodes;
        let mut work = Vec::from_iter(nodes.iter().map(|node| node.totals.own_work));
        let mut children = FxHashMap::<NodeId, Vec<usize>>::default();
        for (index, node) in nodes.iter().enumerate().rev() {
            children.entry(node.parent).or_default().push(index);
            let own = work[index];
            if let Some(parent) = work.get_mut(node.parent.0 as usize) {
                parent.add(own);
            }
        }
        let mut below = |parent: NodeId, depth: usize| {
            let mut children = children.remove(&parent).unwrap_or_default();
            children.sort_by_key(|child| nodes[*child].totals.host_ns);
            children.into_iter().map(move |child| (child, depth))
        };
        let mut waiting = Vec::from_iter(below(NodeId::ROOT, 0));
        let mut rows = Vec::new();
        while let Some((index, depth)) = waiting.pop() {
            let Node { name, totals, .. } = nodes[index];
            work[index].add(totals.concurrent_work);
            rows.push(RangeNode {
                name: names.text(name),
                depth,
                count: totals.count,
                open: totals.open,
                host_ns: totals.host_ns,
                gpu_ns: work[index].ns,
                launches: work[index].launches,
            });
            waiting.extend(below(NodeId(index as u32), depth + 1));
        }
        rows
    }
}
