//! A process's allocations by address: those that are live, and the latest that were freed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rocscope_plugin::{MemoryKind, Operation, StackId};

/// How many freed blocks are remembered. A block is also forgotten when its address is used again.
const MAX_FREED: usize = 1 << 16;

/// A call: which, when and where.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) function: Operation,
    pub(crate) time_ns: u64,
    pub(crate) stack: Option<StackId>,
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    pub(crate) memory: MemoryKind,
    pub(crate) allocated: Origin,
    pub(crate) freed: Option<Origin>,
    /// The address of the stream of a stream-ordered free.
    pub(crate) freed_in_stream: Option<u64>,
}

impl Block {
    pub(crate) fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }
}

/// No two of the blocks overlap.
#[derive(Default)]
pub(crate) struct Blocks {
    by_address: BTreeMap<u64, Block>,
    /// The address and the time of each free, oldest first.
    frees: VecDeque<(u64, u64)>,
}

impl Blocks {
    pub(crate) fn add(&mut self, block: Block) {
        self.forget(block.address..block.end(), |_| true);
        self.by_address.insert(block.address, block);
    }

    /// The last block that begins at or before the address. It may end before it.
    pub(crate) fn at_or_before(&self, address: u64) -> Option<Block> {
        self.by_address.range(..=address).next_back().map(|(_, block)| *block)
    }

    pub(crate) fn holding(&self, address: u64) -> Option<Block> {
        self.at_or_before(address).filter(|block| address < block.end())
    }

    /// Marks the block that begins at the address as freed, or as live again.
    pub(crate) fn set_freed(&mut self, address: u64, freed: Option<Origin>, stream: Option<u64>) {
        let Some(block) = self.by_address.get_mut(&address) else { return };
        block.freed = freed;
        block.freed_in_stream = stream;
        self.frees.extend(freed.map(|freed| (address, freed.time_ns)));
        if self.frees.len() > MAX_FREED
            && let Some((oldest, time_ns)) = self.frees.pop_front()
        {
            let is_same_free = |block: &Block| block.freed.is_some_and(|it| it.time_ns == time_ns);
            self.forget(oldest..oldest + 1, is_same_free);
        }
    }

    /// Forgets those of the blocks that overlap the range for which `is_meant` holds.
    pub(crate) fn forget(&mut self, range: Range<u64>, is_meant: impl Fn(&Block) -> bool) {
        let below_end = self.by_address.range(..range.end).rev().map(|(_, block)| block);
        let overlapping = below_end.take_while(|block| block.end() > range.start);
        let addresses: Vec<u64> =
            overlapping.filter(|block| is_meant(block)).map(|block| block.address).collect();
        for address in addresses {
            self.by_address.remove(&address);
        }
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = &Block> {
        self.by_address.values().filter(|block| block.freed.is_none())
    }
}
