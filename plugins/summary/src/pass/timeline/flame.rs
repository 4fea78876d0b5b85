//! The GPU time of all processes, as a tree of call stacks whose leaves are kernels and copies.

use rocscope_export_kit::stacks::readable_frames;
use rocscope_plugin::{Process, StackId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::facts::frame_name;
use super::labels::LabelId;

/// Further frames are left out of their stacks.
const MAX_NODES: usize = 200_000;
/// The page has at most this many of the widest.
const MAX_DRAWN_NODES: usize = 5000;

/// One process's nanoseconds for each stack and name.
pub(super) type StackTimes = FxHashMap<(Option<StackId>, LabelId), u64>;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub(in crate::pass) enum Name {
    Frame(String),
    Work(LabelId),
}

/// The index of its parent, which comes earlier; its name; and its time with that of its children.
#[derive(Clone, Serialize)]
pub(in crate::pass) struct Node(Option<usize>, Name, u64);

#[derive(Default)]
pub(in crate::pass) struct Flame {
    nodes: Vec<Node>,
    places: FxHashMap<(Option<usize>, Name), usize>,
}

impl Flame {
    pub(super) fn add(&mut self, process: Process, times: StackTimes) {
        let mut times = Vec::from_iter(times);
        times.sort_by_key(|((_, label), ns)| (std::cmp::Reverse(*ns), *label));
        for ((stack, label), ns) in times {
            let frames = stack.map(|stack| readable_frames(process, stack)).unwrap_or_default();
            let names = frames.iter().rev().map(|frame| Name::Frame(frame_name(frame)));
            let mut parent = None;
            for name in names.chain([Name::Work(label)]) {
                parent = self.charge(parent, name, ns).or(parent);
            }
        }
    }

    fn charge(&mut self, parent: Option<usize>, name: Name, ns: u64) -> Option<usize> {
        let key = (parent, name);
        let place = match self.places.get(&key) {
            Some(place) => *place,
            None if self.nodes.len() == MAX_NODES => return None,
            None => {
                self.nodes.push(Node(parent, key.1.clone(), 0));
                self.places.insert(key, self.nodes.len() - 1);
                self.nodes.len() - 1
            }
        };
        self.nodes[place].2 = self.nodes[place].2.saturating_add(ns);
        Some(place)
    }

    /// The widest nodes. No node is wider than its parent, so those are among them.
    pub(in crate::pass) fn widest(&self) -> Vec<Node> {
        let mut kept = Vec::from_iter(0..self.nodes.len());
        kept.sort_by_key(|place| std::cmp::Reverse(self.nodes[*place].2));
        kept.truncate(MAX_DRAWN_NODES);
        kept.sort_unstable();
        let renumbered = |place: &usize| {
            let Node(parent, name, ns) = self.nodes[*place].clone();
            Node(parent.and_then(|parent| kept.binary_search(&parent).ok()), name, ns)
        };
        kept.iter().map(renumbered).collect()
    }
}
