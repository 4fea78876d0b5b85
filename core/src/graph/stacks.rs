//! Tells which call stack each kernel node of a graph has.
//!
//! A packet does not say which node it is, but it does name its kernel. So the nodes wait in one line
//! for each kernel's symbol, in an order that the graph's edges allow. When a node first runs, it takes
//! the first stack of its kernel's line, and then keeps that under its number.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rocscope_plugin::StackId;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// Stands for a kernel's symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolHash(u64);

impl SymbolHash {
    /// HSA's symbols end in `.kd`, and HIP's do not.
    pub fn of(symbol: &[u8]) -> Self {
        Self(FxBuildHasher.hash_one(symbol.strip_suffix(b".kd").unwrap_or(symbol)))
    }
}

/// Where a kernel node was captured or added.
#[derive(Clone, Copy, Debug)]
pub struct NodeStack {
    /// The program's handle for the node.
    pub node: u64,
    /// Its kernel's symbol.
    pub symbol: SymbolHash,
    /// The stack of the call that made it.
    pub stack: StackId,
}

#[derive(Clone, Copy)]
enum Assignment {
    NotRunYet,
    Made(Option<StackId>),
}

#[derive(Default)]
pub(super) struct NodeStacks {
    by_number: Vec<Assignment>,
    waiting: FxHashMap<SymbolHash, VecDeque<NodeStack>>,
    disabled: FxHashSet<u64>,
}

impl NodeStacks {
    /// Replaces all stacks. No node in the list comes before one that it depends on.
    pub(super) fn set(&mut self, nodes: Vec<NodeStack>) {
        self.by_number.clear();
        self.waiting.clear();
        for node in nodes {
            self.waiting.entry(node.symbol).or_default().push_back(node);
        }
    }

    pub(super) fn set_enabled(&mut self, node: u64, is_enabled: bool) {
        if is_enabled {
            self.disabled.remove(&node);
        } else {
            self.disabled.insert(node);
        }
    }

    /// The stack of the node with this number. `symbol` is asked only when the node first runs.
    #[inline(always)]
    pub(super) fn get(
        &mut self,
        number: u32,
        symbol: impl FnOnce() -> Option<SymbolHash>,
    ) -> Option<StackId> {
        if let Some(Assignment::Made(stack)) = self.by_number.get(number as usize) {
            return *stack;
        }
        std::hint::cold_path();
        self.assign(number as usize, symbol())
    }

    #[cold]
    fn assign(&mut self, number: usize, symbol: Option<SymbolHash>) -> Option<StackId> {
        let stack = symbol.and_then(|symbol| self.take(symbol));
        self.by_number.resize(self.by_number.len().max(number + 1), Assignment::NotRunYet);
        self.by_number[number] = Assignment::Made(stack);
        stack
    }

    fn take(&mut self, symbol: SymbolHash) -> Option<StackId> {
        let line = self.waiting.get_mut(&symbol)?;
        let first = line.iter().position(|waiting| !self.disabled.contains(&waiting.node))?;
        Some(line.remove(first)?.stack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_is_disabled_before_it_first_runs_keeps_its_stack_for_later() {
        let node = |(node, symbol): (u32, &str)| NodeStack {
            node: node.into(),
            symbol: SymbolHash::of(symbol.as_bytes()),
            stack: StackId::new(node).unwrap(),
        };
        let mut stacks = NodeStacks::default();
        stacks.set([(1, "a"), (2, "b"), (3, "a")].map(node).to_vec());
        let run = |stacks: &mut NodeStacks, number, symbol: &str| {
            stacks.get(number, || Some(SymbolHash::of(symbol.as_bytes()))).map_or(0, StackId::get)
        };
        stacks.set_enabled(1, false);
        assert_eq!([run(&mut stacks, 1, "b.kd"), run(&mut stacks, 2, "a.kd")], [2, 3]);
        stacks.set_enabled(1, true);
        assert_eq!([run(&mut stacks, 3, "a.kd"), run(&mut stacks, 2, "a.kd")], [1, 3]);
        assert_eq!(run(&mut stacks, 4, "a.kd"), 0);
    }
}
