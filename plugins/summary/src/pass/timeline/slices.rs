//! Lists of slices, in bounded memory.
//!
//! All lists share a budget. When it is spent the *grain* grows, and neighbours that together fit
//! within the grain become one slice that knows their number and their time. An event that is longer
//! than the grain always stays as it is.

use std::ops::Range;

use super::facts::Detail;
use super::labels::LabelId;
use crate::pass::part_of;

const FINEST_GRAIN_NS: u64 = 1000;

pub(in crate::pass) struct Slice {
    pub(in crate::pass) start: u64,
    pub(in crate::pass) end: u64,
    pub(in crate::pass) count: u64,
    /// The sum of its events' durations.
    pub(in crate::pass) inside_ns: u64,
    /// That of its longest event.
    pub(in crate::pass) label: LabelId,
    longest_ns: u64,
    /// Only a slice of one event has it.
    pub(in crate::pass) detail: Option<Box<Detail>>,
}

impl Slice {
    #[inline]
    pub(super) fn of(time: Range<u64>, label: LabelId) -> Self {
        let Range { start, end } = time;
        let ns = end - start;
        Self { start, end, count: 1, inside_ns: ns, label, longest_ns: ns, detail: None }
    }

    /// Takes another slice in if both fit within the grain, and returns whether it did.
    #[inline]
    fn absorb(&mut self, other: &Self, grain_ns: u64) -> bool {
        let start = self.start.min(other.start);
        let end = self.end.max(other.end);
        if end - start >= grain_ns {
            return false;
        }
        self.start = start;
        self.end = end;
        self.count += other.count;
        self.inside_ns = self.inside_ns.saturating_add(other.inside_ns);
        if other.longest_ns > self.longest_ns {
            self.label = other.label;
            self.longest_ns = other.longest_ns;
        }
        if self.detail.is_some() {
            self.detail = None;
        }
        true
    }
}

pub(in crate::pass) struct Slices {
    pub(in crate::pass) lists: Vec<Vec<Slice>>,
    /// It is 0 until the budget has been spent.
    pub(in crate::pass) grain_ns: u64,
    /// Each list's first slice is not counted, since no grain can remove it.
    spent: usize,
    budget: usize,
}

impl Slices {
    pub(super) fn new(budget: usize) -> Self {
        Self { lists: Vec::new(), grain_ns: 0, spent: 0, budget }
    }

    /// `detail` is called only if the slice stays apart from the last one.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        list: usize,
        slice: Slice,
        detail: impl FnOnce() -> Option<Box<Detail>>,
    ) {
        let grain_ns = self.grain_ns;
        if !self.lists[list].last_mut().is_some_and(|last| last.absorb(&slice, grain_ns)) {
            self.push(list, Slice { detail: detail(), ..slice });
        }
    }

    #[inline(never)]
    fn push(&mut self, list: usize, slice: Slice) {
        self.spent += usize::from(!self.lists[list].is_empty());
        self.lists[list].push(slice);
        if self.spent > self.budget {
            self.coarsen();
        }
    }

    /// Removes from a list of gaps what lies in a time that has proved to be no gap.
    pub(super) fn erase(&mut self, list: usize, time: Range<u64>) {
        let list = &mut self.lists[list];
        self.spent -= list.len().saturating_sub(1);
        let first = list.partition_point(|slice| slice.end <= time.start);
        let mut later = list.split_off(first);
        later.retain_mut(|slice| {
            slice.inside_ns -= part_of(slice.inside_ns, slice.start..slice.end, time.clone());
            if slice.end <= time.end {
                slice.end = time.start.max(slice.start);
            }
            slice.inside_ns > 0
        });
        list.append(&mut later);
        self.spent += list.len().saturating_sub(1);
    }

    /// Widens the grain until a quarter of the slices are gone, or no more can go.
    #[cold]
    pub(super) fn coarsen(&mut self) {
        let wanted = self.spent * 3 / 4;
        while self.spent > wanted && self.grain_ns < u64::MAX {
            let grain_ns = self.grain_ns.saturating_add(self.grain_ns / 2).max(FINEST_GRAIN_NS);
            self.grain_ns = grain_ns;
            for list in &mut self.lists {
                let before = list.len();
                list.dedup_by(|next, last| last.absorb(next, grain_ns));
                self.spent -= before - list.len();
                list.shrink_to(2 * list.len());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_holds_and_no_event_or_time_is_lost() {
        let mut random = fastrand::Rng::with_seed(21);
        let mut slices = Slices::new(500);
        slices.lists.resize_with(3, Vec::new);
        let mut events = Vec::new();
        let mut time = 0;
        for _ in 0..50_000 {
            let ns = if random.u32(..2000) == 0 { 50_000_000 } else { random.u64(..3000) };
            events.push(time..time + ns);
            slices.add(random.usize(..3), Slice::of(time..time + ns, 0), || None);
            time += ns + random.u64(..500);
        }
        let all = Vec::from_iter(slices.lists.iter().flatten());
        assert!(all.len() <= 503);
        assert_eq!(all.iter().map(|slice| slice.count).sum::<u64>(), 50_000);
        assert_eq!(
            all.iter().map(|slice| slice.inside_ns).sum::<u64>(),
            events.iter().map(|event| event.end - event.start).sum::<u64>()
        );
        events.retain(|event| event.end - event.start >= slices.grain_ns);
        assert!(!events.is_empty());
        for event in events {
            assert!(all.iter().any(|slice| (slice.start..slice.end) == event && slice.count == 1));
        }
    }
}
