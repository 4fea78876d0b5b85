//! The time that some intervals cover, with overlap counted once, kept as the gaps between them.
//!
//! Intervals come in the order of their ends, so a long one may cover any number of gaps that are
//! already known. The latest gaps are therefore kept one by one. Older ones are *settled* into spans
//! that only know their sum; an interval that begins inside such a span takes its share by length,
//! and what that may be off by is counted.

use std::collections::VecDeque;
use std::ops::Range;

use super::{halve_older, part_of};

const OPEN_GAPS: usize = 1 << 14;
const SETTLED_AT_ONCE: usize = 256;
const MAX_SPANS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Gap<E> {
    pub(super) start: u64,
    pub(super) end: u64,
    /// What came with the interval that ended it.
    pub(super) ender: E,
}

/// What is kept of settled gaps beside their sum.
pub(super) trait Account: Default {
    fn merge(&mut self, _later: Self) {}

    /// Some of the gaps have been covered after all, and this much of their time is left.
    fn shrink(&mut self, _from_ns: u64, _to_ns: u64, _covered: Range<u64>) {}
}

impl Account for () {}

#[derive(Default)]
pub(super) struct Span<A> {
    pub(super) start: u64,
    pub(super) end: u64,
    gap_ns: u64,
    pub(super) account: A,
}

#[derive(Default)]
pub(super) struct Cover<E = (), A = ()> {
    /// From the first start to the last end, and what came with that first interval.
    extent: Option<Gap<E>>,
    open: VecDeque<Gap<E>>,
    pub(super) settled: Vec<Span<A>>,
    pub(super) uncertain_ns: u64,
    /// Whether an interval has covered any settled gap.
    pub(super) has_retracted: bool,
}

impl<E: Copy, A: Account> Cover<E, A> {
    #[inline]
    pub(super) fn add(&mut self, start: u64, end: u64, ender: E) {
        let Some(extent) = &mut self.extent else {
            self.extent = Some(Gap { start, end, ender });
            return;
        };
        let before = *extent;
        extent.end = before.end.max(end);
        if start > before.end {
            self.open.push_back(Gap { start: before.end, end: start, ender });
        } else if start < before.end {
            if start < before.start {
                (extent.start, extent.ender) = (start, ender);
            }
            if end < before.start {
                self.open.push_front(Gap { start: end, end: before.start, ender: before.ender });
            } else {
                self.cover_open(start, end, ender);
                self.cover_settled(start, end);
            }
        }
    }

    fn cover_open(&mut self, start: u64, end: u64, ender: E) {
        if self.open.back().is_none_or(|last| last.end <= start) {
            return;
        }
        let first = self.open.partition_point(|gap| gap.end <= start);
        let touched = self.open.range(first..).take_while(|gap| gap.start < end).count();
        if touched > 0 {
            let head = Gap { end: start, ender, ..self.open[first] };
            let tail = Gap { start: end, ..self.open[first + touched - 1] };
            self.open.drain(first..first + touched);
            for left in [tail, head].into_iter().filter(|left| left.start < left.end) {
                self.open.insert(first, left);
            }
        }
    }

    fn cover_settled(&mut self, start: u64, end: u64) {
        for span in self.settled.iter_mut().rev().take_while(|span| span.end > start) {
            let covered_ns = part_of(span.gap_ns, span.start..span.end, start..end);
            if covered_ns == 0 {
                continue;
            }
            let left_ns = span.gap_ns - covered_ns;
            if left_ns > 0 && span.gap_ns < span.end - span.start {
                self.uncertain_ns = self.uncertain_ns.saturating_add(left_ns.max(covered_ns));
            }
            self.has_retracted = true;
            span.account.shrink(span.gap_ns, left_ns, start..end);
            span.gap_ns = left_ns;
            if end >= span.end {
                span.end = start.max(span.start);
            }
        }
        while self.settled.pop_if(|span| span.gap_ns == 0).is_some() {}
    }

    /// If there are too many open gaps, a time before which they should be settled.
    #[inline]
    pub(super) fn due_to_settle(&self) -> Option<u64> {
        (self.open.len() >= OPEN_GAPS).then(|| self.open[SETTLED_AT_ONCE].start)
    }

    /// Settles the gaps that begin before a time.
    pub(super) fn settle(&mut self, before: u64, mut enter: impl FnMut(&Gap<E>, &mut A)) {
        while let Some(first) = self.open.front().filter(|first| first.start < before) {
            let mut span = Span { start: first.start, ..Span::default() };
            for _ in 0..SETTLED_AT_ONCE {
                let Some(gap) = self.open.pop_front_if(|gap| gap.start < before) else { break };
                enter(&gap, &mut span.account);
                (span.end, span.gap_ns) = (gap.end, span.gap_ns + (gap.end - gap.start));
            }
            self.settled.push(span);
            halve_older(&mut self.settled, MAX_SPANS, Span::absorb);
        }
    }

    /// From the first start to the last end.
    pub(super) fn extent(&self) -> Range<u64> {
        self.extent.as_ref().map_or(0..0, |extent| extent.start..extent.end)
    }

    /// What came with the interval that began first.
    pub(super) fn first_ender(&self) -> Option<E> {
        self.extent.map(|extent| extent.ender)
    }

    pub(super) fn covered_ns(&self) -> u64 {
        let open = self.open.iter().map(|gap| gap.end - gap.start);
        let gap_ns = crate::report::sum(open.chain(self.settled.iter().map(|span| span.gap_ns)));
        (self.extent().end - self.extent().start).saturating_sub(gap_ns)
    }
}

impl<A: Account> Span<A> {
    fn absorb(&mut self, later: Self) {
        (self.start, self.end) = (self.start.min(later.start), self.end.max(later.end));
        self.gap_ns += later.gap_ns;
        self.account.merge(later.account);
    }
}

impl Cover {
    /// Adds an interval to a cover that keeps no account.
    #[inline]
    pub(super) fn add_plain(&mut self, start: u64, end: u64) {
        self.add(start, end, ());
        if let Some(before) = self.due_to_settle() {
            self.settle(before, |_, _| ());
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn overlap_counts_once_in_any_order() {
        let mut random = Rng::with_seed(3);
        for round in 0..400 {
            let mut intervals = Vec::from_iter((0..1 + random.u64(..30)).map(|_| {
                let (start, bits) = (random.u64(..500), random.u64(..8));
                start..start + random.u64(..1 << bits)
            }));
            if round % 2 == 0 {
                intervals.sort_by_key(|interval| interval.end);
            }
            let mut cover = Cover::default();
            intervals.iter().for_each(|interval| cover.add_plain(interval.start, interval.end));
            let is_covered = |time: &u64| intervals.iter().any(|interval| interval.contains(time));
            assert_eq!(cover.covered_ns(), (0..700).filter(is_covered).count() as u64);
        }
    }

    #[test]
    fn an_interval_over_settled_gaps_is_right_within_the_stated_error() {
        for start in [0, 1_234_567, 9_000_001] {
            let mut cover = Cover::default();
            let intervals = (0..100_000).map(|index| index * 100..index * 100 + 1 + index % 90);
            intervals.clone().for_each(|interval| cover.add_plain(interval.start, interval.end));
            assert!(cover.open.len() <= OPEN_GAPS && cover.settled.len() <= MAX_SPANS);
            cover.add_plain(start, 10_000_000);
            let before = intervals.map(|each| each.end.min(start).saturating_sub(each.start));
            let truth = before.sum::<u64>() + 10_000_000 - start;
            assert!(cover.covered_ns().abs_diff(truth) <= cover.uncertain_ns, "{start}");
            assert!(cover.uncertain_ns < truth / 100);
        }
    }
}
