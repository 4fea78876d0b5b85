//! Sums over ranges, by their path of names.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::durations::Durations;
use super::names::{Name, Names};
use crate::report::RangeNode;

/// Beyond this many nodes, further ranges share one at the top.
const MAX_NODES: usize = 50_000;

/// Kernels and copies.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct NodeSum {
    pub(super) durations: Durations,
    /// How many of those ranges had not ended, and the time that they have in `durations`.
    pub(super) open: u64,
    pub(super) open_ns: u64,
    /// Launched directly inside, which counts for the nodes above too.
    pub(super) own_work: Work,
    /// Launched during a started range, which the pushed ranges around it have as well.
    pub(super) concurrent_work: Work,
}

impl NodeSum {
    fn merge(&mut self, more: &Self) {
        self.durations.merge(&more.durations);
        self.open += more.open;
        self.open_ns = self.open_ns.saturating_add(more.open_ns);
        self.own_work.add(more.own_work);
        self.concurrent_work.add(more.concurrent_work);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct NodeId(u32);

impl NodeId {
    pub(super) const ROOT: Self = Self(u32::MAX);
}

#[derive(Clone, Serialize, Deserialize)]
struct Node {
    parent: NodeId,
    name: Name,
    sum: NodeSum,
}

/// What the tree knows of one name, wherever it stands.
#[derive(Clone, Copy, Default)]
pub(super) struct NameSum {
    /// The time of the ended ranges that lie inside another of this name.
    pub(super) recursive_ns: u64,
    /// The work in the others.
    pub(super) gpu_ns: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tree {
    /// Each comes after its parent.
    nodes: Vec<Node>,
    /// A saved tree is only grafted onto others, which needs no index.
    #[serde(skip)]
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
            self.nodes.push(Node { parent, name, sum: NodeSum::default() });
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    #[inline]
    pub(super) fn sum(&mut self, node: NodeId) -> &mut NodeSum {
        &mut self.nodes[node.0 as usize].sum
    }

    /// Adds all of another tree below a node.
    pub(super) fn graft(&mut self, below: NodeId, other: &Self, rename: impl Fn(Name) -> Name) {
        let mut places: Vec<NodeId> = Vec::with_capacity(other.nodes.len());
        for node in &other.nodes {
            let parent = places.get(node.parent.0 as usize).copied().unwrap_or(below);
            let place = self.child(parent, rename(node.name));
            self.sum(place).merge(&node.sum);
            places.push(place);
        }
    }

    /// The same, with the nodes of each folded family as one.
    pub(super) fn folded(&self, names: &Names) -> Self {
        let mut folded = Self::default();
        folded.graft(NodeId::ROOT, self, |name| names.current(name));
        folded
    }

    /// For each node, the work in it and below it.
    fn work(&self) -> Vec<Work> {
        let mut work = Vec::from_iter(self.nodes.iter().map(|node| node.sum.own_work));
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let own = work[index];
            if let Some(parent) = work.get_mut(node.parent.0 as usize) {
                parent.add(own);
            }
            work[index].add(node.sum.concurrent_work);
        }
        work
    }

    /// The sums in which recursion counts once.
    pub(super) fn by_name(&self) -> FxHashMap<Name, NameSum> {
        let parent_of = |node: &&Node| self.nodes.get(node.parent.0 as usize);
        let mut sums = FxHashMap::<Name, NameSum>::default();
        for (node, work) in self.nodes.iter().zip(self.work()) {
            let sum = sums.entry(node.name).or_default();
            let mut ancestors = std::iter::successors(parent_of(&node), parent_of);
            if ancestors.any(|ancestor| ancestor.name == node.name) {
                let ended_ns = node.sum.durations.total_ns().saturating_sub(node.sum.open_ns);
                sum.recursive_ns = sum.recursive_ns.saturating_add(ended_ns);
            } else {
                sum.gpu_ns = sum.gpu_ns.saturating_add(work.ns);
            }
        }
        sums
    }

    /// The nodes from top to bottom, each before its children, and the heaviest of those first.
    pub(super) fn rows(&self, names: &Names) -> Vec<RangeNode> {
        let row = |(node, work): (&Node, Work)| RangeNode {
            name: names.text(node.name),
            depth: 0,
            count: node.sum.durations.count(),
            open: node.sum.open,
            host_ns: node.sum.durations.total_ns(),
            median_ns: node.sum.durations.percentile(50),
            max_ns: node.sum.durations.percentile(100),
            gpu_ns: work.ns,
            launches: work.launches,
        };
        let mut unplaced = Vec::from_iter(self.nodes.iter().zip(self.work()).map(row));
        let weights = RangeNode::weights(&unplaced);
        let mut children = FxHashMap::<NodeId, Vec<usize>>::default();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            children.entry(node.parent).or_default().push(index);
        }
        let mut below = |parent: NodeId, depth: usize| {
            let mut children = children.remove(&parent).unwrap_or_default();
            children.sort_by_key(|child| weights[*child]);
            children.into_iter().map(move |child| (child, depth))
        };
        let mut waiting = Vec::from_iter(below(NodeId::ROOT, 0));
        let mut rows = Vec::new();
        while let Some((index, depth)) = waiting.pop() {
            rows.push(RangeNode { depth, ..std::mem::take(&mut unplaced[index]) });
            waiting.extend(below(NodeId(index as u32), depth + 1));
        }
        rows
    }
}
