//! Where in the program things were done.
//!
//! The pass counts stacks by their ids. Only when a process is over does each distinct one become a
//! site, which reads debug information. Different stacks often have one site, and are then added up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rocscope_plugin::{Operation, Process, Record, StackId};
use rustc_hash::FxHashMap;

use super::names::Subject;
use super::{overlap, scale, time_of};
use crate::report::{Between, Site};

/// A row keeps this many of its most frequent sites.
const MAX_SITES: usize = 64;
/// A thread remembers this many of its latest calls that have stacks.
const MAX_CALLS: usize = 1 << 16;

/// The stacks on both sides of some idle time. A cause that is one call has only the first.
pub(super) type Sides = [Option<StackId>; 2];

/// How many gaps have had some sides, and how long those were.
#[derive(Clone, Default)]
pub(super) struct GapStacks(FxHashMap<Sides, (u64, u64)>);

impl GapStacks {
    pub(super) fn add(&mut self, sides: Sides, count: u64, ns: u64) {
        let (all_count, all_ns) = self.0.entry(sides).or_default();
        *all_count += count;
        *all_ns = all_ns.saturating_add(ns);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (sides, (count, ns)) in &other.0 {
            self.add(*sides, *count, *ns);
        }
    }

    /// Long work has covered a part of these gaps, so that `from_ns` of them have become `to_ns`.
    pub(super) fn shrink(&mut self, from_ns: u64, to_ns: u64) {
        for (count, ns) in self.0.values_mut() {
            *count = scale(*count, to_ns, from_ns).max(1);
            *ns = scale(*ns, to_ns, from_ns);
        }
        self.0.retain(|_, (_, ns)| *ns > 0);
    }
}

#[derive(Clone, Copy)]
struct CallWithStack {
    start: u64,
    end: u64,
    operation: Operation,
    stack: StackId,
}

/// One thread's latest outermost calls that have stacks, in order.
#[derive(Default)]
pub(super) struct CallStacks(VecDeque<CallWithStack>);

impl CallStacks {
    /// Adds a call that has just ended. It takes the place of those that were made inside it.
    pub(super) fn add(&mut self, call: Record<'_>, stack: StackId) {
        let Range { start, end } = time_of(call);
        while self.0.pop_back_if(|last| last.end > start).is_some() {}
        if self.0.len() == MAX_CALLS {
            self.0.pop_front();
        }
        self.0.push_back(CallWithStack { start, end, operation: call.operation(), stack });
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.0.capacity() * size_of::<CallWithStack>()
    }

    pub(super) fn has_any_in(&self, time: Range<u64>) -> bool {
        self.overlapping(time).next().is_some()
    }

    /// The stack of the call to this function that has most of a time.
    pub(super) fn of_call(&self, operation: Operation, time: Range<u64>) -> Option<StackId> {
        let calls = self.overlapping(time.clone()).filter(|call| call.operation == operation);
        Some(calls.max_by_key(|call| overlap(&(call.start..call.end), &time))?.stack)
    }

    /// The stacks of the calls on both sides of the longest part of `own_time` that is between
    /// calls. Only calls within `gap` count, and `outer` stands in for a side that has none.
    pub(super) fn around(&self, own_time: Range<u64>, gap: Range<u64>, outer: Sides) -> Sides {
        let calls = self.overlapping(gap.clone());
        let calls = calls.map(|call| (call.start..call.end, Some(call.stack)));
        let mut before = (gap.start, outer[0]);
        let mut longest = (0, [None; 2]);
        for (call, stack) in calls.chain([(gap.end..gap.end, outer[1])]) {
            let ns = overlap(&(before.0..call.start), &own_time);
            if ns > longest.0 {
                longest = (ns, [before.1, stack]);
            }
            before = (call.end, stack);
        }
        longest.1
    }

    fn overlapping(&self, time: Range<u64>) -> impl Iterator<Item = &CallWithStack> {
        let first = self.0.partition_point(|call| call.end <= time.start);
        self.0.range(first..).take_while(move |call| call.start < time.end)
    }
}

/// How often each kernel, direction of copies and function had each stack, in one process.
#[derive(Default)]
pub(super) struct StackCounts(FxHashMap<(Subject, StackId), u64>);

impl StackCounts {
    #[inline]
    pub(super) fn add(&mut self, subject: Subject, record: Record<'_>) {
        if let Some(stack) = record.stack() {
            *self.0.entry((subject, stack)).or_default() += 1;
        }
    }
}

/// Turns one process's stacks into sites.
pub(super) struct Locator {
    process: Process,
    known: FxHashMap<StackId, Option<Site>>,
}

impl Locator {
    pub(super) fn new(process: Process) -> Self {
        Self { process, known: FxHashMap::default() }
    }

    pub(super) fn site(&mut self, stack: Option<StackId>, count: u64) -> Option<Site> {
        let stack = stack?;
        let site = self.known.entry(stack).or_insert_with(|| {
            let frame = self.process.site(stack)?;
            let location = frame.location();
            Some(Site {
                function: frame.function,
                file: frame.file,
                line: frame.line,
                location,
                count,
            })
        });
        Some(Site { count, ..site.clone()? })
    }

    pub(super) fn by_subject(&mut self, counts: &StackCounts) -> Vec<(Subject, Vec<Site>)> {
        let mut sites = BTreeMap::<Subject, Vec<Site>>::new();
        for (&(subject, stack), count) in &counts.0 {
            sites.entry(subject).or_default().extend(self.site(Some(stack), *count));
        }
        sites.into_iter().map(|(subject, sites)| (subject, added_up(sites))).collect()
    }

    pub(super) fn of_gaps(&mut self, gaps: &GapStacks) -> Vec<Between> {
        gaps_added_up(gaps.0.iter().map(|(sides, &(count, total_ns))| {
            let [before, after] = sides.map(|stack| self.site(stack, count));
            Between { before, after, count, total_ns }
        }))
    }
}

/// One entry for each place, the most frequent first.
pub(super) fn added_up(sites: impl IntoIterator<Item = Site>) -> Vec<Site> {
    let mut counts = BTreeMap::<Site, u64>::new();
    for site in sites {
        let count = site.count;
        *counts.entry(Site { count: 0, ..site }).or_default() += count;
    }
    let mut sites = Vec::from_iter(counts.into_iter().map(|(site, count)| Site { count, ..site }));
    sites.sort_by_key(|site| Reverse(site.count));
    sites.truncate(MAX_SITES);
    sites
}

/// One entry for each pair of places, the longest in all first.
pub(super) fn gaps_added_up(gaps: impl IntoIterator<Item = Between>) -> Vec<Between> {
    let with_count = |site: Option<Site>, count| site.map(|site| Site { count, ..site });
    let mut sums = BTreeMap::<[Option<Site>; 2], (u64, u64)>::new();
    for gap in gaps.into_iter().filter(|gap| gap.before.is_some() || gap.after.is_some()) {
        let (count, ns) =
            sums.entry([gap.before, gap.after].map(|it| with_count(it, 0))).or_default();
        *count += gap.count;
        *ns = ns.saturating_add(gap.total_ns);
    }
    let mut gaps = Vec::from_iter(sums.into_iter().map(|(sides, (count, total_ns))| {
        let [before, after] = sides.map(|site| with_count(site, count));
        Between { before, after, count, total_ns }
    }));
    gaps.sort_by_key(|gap| Reverse(gap.total_ns));
    gaps.truncate(MAX_SITES);
    gaps
}
