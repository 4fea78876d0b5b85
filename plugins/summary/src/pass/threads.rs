//! A process's threads, and the memory that they hold.
//!
//! A thread's calls and ranges are kept in detail, as any later gap may be charged to them. Nothing
//! says when a thread ends. So when all threads together hold too much, those give their detail up
//! that are least likely to need it.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::calls::Calls;
use super::names::Names;
use super::ranges::Ranges;
use super::sites::CallStacks;
use super::tree::Tree;

/// The memory is counted whenever this many more threads have appeared.
const THREADS_BETWEEN_COUNTS: usize = 64;
const MAX_HELD_BYTES: usize = 32 << 20;
/// The least that a thread counts for, which bounds the time that a count takes.
const LEAST_HELD_BYTES: usize = 4096;

/// A moment at which code was loaded, or the runtime started.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) time: u64,
    /// Whether the runtime did that for itself.
    pub(super) is_by_runtime: bool,
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) calls: Calls,
    pub(super) stacks: CallStacks,
    pub(super) ranges: Ranges,
    /// Whether any of its calls was traced.
    pub(super) has_calls: bool,
    pub(super) has_launched: bool,
    pub(super) last_end: u64,
    /// Those that no call has been found for yet, in order.
    pub(super) loads: VecDeque<Load>,
    /// The id of the call in which it last allocated.
    pub(super) allocating_call: u64,
    is_resting: bool,
}

impl Thread {
    fn held_bytes(&self) -> usize {
        (self.calls.held_bytes() + self.stacks.held_bytes() + self.ranges.held_bytes())
            .max(LEAST_HELD_BYTES)
    }
}

#[derive(Default)]
pub(super) struct Threads {
    all: Vec<Thread>,
    places: FxHashMap<u32, usize>,
    last: Option<(u32, usize)>,
    /// The places of those that are not resting.
    active: Vec<usize>,
    is_due_for_count: bool,
}

impl Threads {
    #[inline]
    pub(super) fn place(&mut self, id: u32) -> usize {
        match self.last {
            Some((last, place)) if last == id => place,
            _ => self.switch_to(id),
        }
    }

    fn switch_to(&mut self, id: u32) -> usize {
        let place = *self.places.entry(id).or_insert(self.all.len());
        if place == self.all.len() {
            self.all.push(Thread { is_resting: true, ..Thread::default() });
        }
        if std::mem::take(&mut self.all[place].is_resting) {
            self.active.push(place);
            self.is_due_for_count |= self.active.len().is_multiple_of(THREADS_BETWEEN_COUNTS);
        }
        self.last = Some((id, place));
        place
    }

    pub(super) fn get(&self, id: u32) -> Option<&Thread> {
        self.places.get(&id).map(|place| &self.all[*place])
    }

    /// The id of the one that was active last.
    pub(super) fn latest(&self) -> Option<u32> {
        let ends = self.places.iter().map(|(id, place)| (self.all[*place].last_end, *id));
        ends.max().map(|(_, id)| id)
    }

    #[inline]
    pub(super) fn is_due_for_count(&self) -> bool {
        self.is_due_for_count
    }

    /// The places of the threads that should [`rest`](Self::rest) now. What a thread that feeds a GPU
    /// did after `known_until` may yet explain a gap, so such a thread is the last to be chosen.
    pub(super) fn choose_for_rest(&mut self, known_until: u64) -> Vec<usize> {
        self.is_due_for_count = false;
        let mut held: usize = self.active.iter().map(|place| self.all[*place].held_bytes()).sum();
        if held <= MAX_HELD_BYTES {
            return Vec::new();
        }
        self.active.sort_by_key(|place| {
            let thread = &self.all[*place];
            (thread.has_launched && thread.last_end > known_until, thread.last_end)
        });
        let spared = self.active.len().min(THREADS_BETWEEN_COUNTS / 2);
        let mut count = 0;
        while held > MAX_HELD_BYTES / 2 && count < self.active.len() - spared {
            held -= self.all[self.active[count]].held_bytes();
            count += 1;
        }
        self.last = None;
        self.active.drain(..count).collect()
    }

    pub(super) fn rest(&mut self, place: usize, names: &Names, tree: &mut Tree) {
        let thread = &mut self.all[place];
        thread.is_resting = true;
        thread.calls = Calls::default();
        thread.stacks = CallStacks::default();
        thread.ranges.rest(!thread.has_calls, names, tree);
    }

    /// Puts all ranges into the tree. Returns how many launches have no place there.
    pub(super) fn finish(self, names: &Names, tree: &mut Tree) -> u64 {
        self.all.into_iter().map(|thread| thread.ranges.finish(names, tree)).sum()
    }
}

impl Index<usize> for Threads {
    type Output = Thread;

    #[inline]
    fn index(&self, place: usize) -> &Thread {
        &self.all[place]
    }
}

impl IndexMut<usize> for Threads {
    #[inline]
    fn index_mut(&mut self, place: usize) -> &mut Thread {
        &mut self.all[place]
    }
}
