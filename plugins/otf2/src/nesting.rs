//! Turning slices into enters and leaves that nest, with no sorting.
//!
//! Slices come in the order of their ends. Taken from the last to the first, each comes before those
//! inside it, so one stack gives their steps in the reverse order of time. A slice that would not nest
//! goes into a further lane, and no time is changed. Any other order is as correct, with more lanes.

use std::collections::BinaryHeap;
use std::io;

use bytemuck::{Pod, Zeroable};

use crate::spool::{List, Spool};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slice {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) correlation: u64,
    /// Its bytes, or a counter's value as bits, if the flags say so.
    pub(crate) amount: u64,
    pub(crate) region: u32,
    pub(crate) category: u16,
    pub(crate) flags: u16,
}

impl Slice {
    pub(crate) const HAS_BYTES: u16 = 1;
    pub(crate) const HAS_VALUE: u16 = 2;
    pub(crate) const IS_UNFINISHED: u16 = 4;
    /// In a lane, this is the slice's end and not its start.
    pub(crate) const IS_LEAVE: u16 = 8;

    pub(crate) fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}

/// One location's steps, the latest first.
#[derive(Default)]
struct Lane {
    steps: List<Slice>,
    /// The slices that have their leave among the steps, and not yet their enter.
    open: Vec<Slice>,
    /// The time of the last step that was added.
    earliest: Option<u64>,
}

impl Lane {
    /// Adds the slice's leave, if it fits.
    fn admit(&mut self, spool: &mut Spool, slice: Slice, nests: bool) -> io::Result<bool> {
        // The copies of a batch have one span, and may share a lane.
        let is_twin = |open: &Slice| (open.start, open.end) == (slice.start, slice.end);
        while let Some(later) = self.open.pop_if(|open| open.start >= slice.end) {
            self.enter(spool, later)?;
        }
        let fits = self.earliest.is_none_or(|earliest| slice.end <= earliest)
            && self
                .open
                .last()
                .is_none_or(|open| nests && open.start <= slice.start || is_twin(open));
        if fits {
            self.steps.push(spool, Slice { flags: slice.flags | Slice::IS_LEAVE, ..slice })?;
            self.earliest = Some(slice.end);
            self.open.push(slice);
        }
        Ok(fits)
    }

    fn enter(&mut self, spool: &mut Spool, slice: Slice) -> io::Result<()> {
        self.earliest = Some(slice.start);
        self.steps.push(spool, slice)
    }

    fn close(mut self, spool: &mut Spool) -> io::Result<List<Slice>> {
        while let Some(slice) = self.open.pop() {
            self.enter(spool, slice)?;
        }
        Ok(self.steps)
    }
}

/// The steps of each lane that these slices need, which pop in the order of time. `nests` says that
/// one slice may lie inside another, as calls do.
pub(crate) fn lay_out(
    spool: &mut Spool,
    mut slices: List<Slice>,
    nests: bool,
) -> io::Result<Vec<List<Slice>>> {
    let mut lanes = vec![Lane::default()];
    // The further lanes, by the start of their last slice. If the top one has no room, none has.
    let mut further: BinaryHeap<(u64, usize)> = BinaryHeap::new();
    while let Some(slice) = slices.pop(spool)? {
        if lanes[0].admit(spool, slice, nests)? {
            continue;
        }
        if let Some(mut top) = further.peek_mut()
            && lanes[top.1].admit(spool, slice, false)?
        {
            top.0 = slice.start;
            continue;
        }
        let mut lane = Lane::default();
        lane.admit(spool, slice, false)?;
        further.push((slice.start, lanes.len()));
        lanes.push(lane);
    }
    lanes.into_iter().map(|lane| lane.close(spool)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lays the spans out, checks that each lane nests in time, and returns how many lanes there are.
    fn lanes_for(spans: &[(u64, u64)], nests: bool) -> usize {
        let mut spool = Spool::new(tempfile::tempfile().unwrap());
        let (mut list, mut given) = (List::default(), Vec::new());
        for (region, &(start, end)) in (0..).zip(spans) {
            given.push(Slice { start, end, region, ..Slice::default() });
            list.push(&mut spool, given[region as usize]).unwrap();
        }
        let mut lanes = lay_out(&mut spool, list, nests).unwrap();
        let mut found = Vec::new();
        for lane in &mut lanes {
            let (mut now, mut open) = (0, Vec::<Slice>::new());
            while let Some(step) = lane.pop(&spool).unwrap() {
                let time = if step.has(Slice::IS_LEAVE) { step.end } else { step.start };
                assert!(now <= time);
                now = time;
                if step.has(Slice::IS_LEAVE) {
                    found.extend(open.pop().filter(|entered| entered.region == step.region));
                } else {
                    open.push(step);
                }
            }
            assert_eq!(open, []);
        }
        given.sort();
        found.sort();
        assert_eq!(found, given);
        lanes.len()
    }

    #[test]
    fn any_slices_in_any_order_keep_their_times_and_nest() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..40 {
            let span = |_| {
                let start = random.u64(..20_000);
                (start, start + random.u64(..1 + round * 5))
            };
            let mut spans: Vec<(u64, u64)> = (0..3000).map(span).collect();
            if round % 4 != 0 {
                spans.sort_by_key(|(_, end)| *end);
            }
            lanes_for(&spans, round % 3 == 0);
        }
    }

    #[test]
    fn lanes_are_as_few_as_the_overlap_allows() {
        let calls = [(2, 3), (3, 3), (4, 6), (1, 6), (6, 8), (0, 9)];
        assert_eq!(lanes_for(&calls, true), 1);
        assert_eq!(lanes_for(&[(2, 3), (1, 4)], false), 2);
        assert_eq!(lanes_for(&[(1, 4); 2000], false), 1);
        assert_eq!(lanes_for(&Vec::from_iter((0..5000).map(|at| (at, at + 3))), true), 3);
    }
}
