//! The one pass over the records, in memory that grows with names and threads but not with events.
//!
//! Each process is analysed on its own (`process`), and comes to a `digest`. The digests are merged
//! (`merged`), and the report is drawn from that (`conclude`).
//!
//! The pass is exact for records that come in the order of their ends, as a replay gives those of a
//! finished process. In another order all sums by name stay exact, and the steps and the causes of
//! idle time get approximate.

mod amount;
mod calls;
mod conclude;
mod cover;
mod digest;
mod drawing;
mod durations;
mod excerpt;
mod idle;
mod kernels;
mod late_work;
mod memory;
mod merged;
mod names;
mod overview;
mod process;
mod ranges;
mod sites;
mod steps;
mod sum;
mod threads;
mod timeline;
mod totals;
mod tree;
mod waits;

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};

use rocscope_plugin::{Host, Process, Record, Records};

pub(crate) use self::conclude::Conclusion;
pub(crate) use self::digest::Digest;
pub use self::excerpt::{Excerpt, Query};
pub(crate) use self::kernels::KernelKind;
pub(crate) use self::merged::Merged;
pub use self::overview::Legend;
pub(crate) use self::overview::Overview;
use self::process::ProcessState;
pub(crate) use self::timeline::Timeline;
use crate::window::Window;

#[derive(Default)]
pub(crate) struct Pass {
    /// Whether a process is over once a later one's records come.
    pub(crate) is_in_turn: bool,
    /// By process. With none, each process is wanted whole.
    pub(crate) windows: Vec<Window>,
    /// The steps whose times are wanted.
    pub(crate) wanted_steps: Option<RangeInclusive<u64>>,
    pub(crate) timeline: Option<Timeline>,
    /// By their indices, those that have had records and are not finished.
    open: BTreeMap<usize, ProcessState>,
    finished: usize,
}

impl Pass {
    /// `take` gets the digests of the processes that are over, in their order.
    pub(crate) fn add(&mut self, records: &Records, take: impl FnMut(Digest)) {
        let process = records.process();
        if self.is_in_turn {
            self.finish_before(process.index(), &process.host(), take);
        }
        if !self.open.contains_key(&process.index()) {
            let state = self.begin(process);
            self.open.insert(process.index(), state);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.add(process, records.iter());
        }
        if let Some(state) = self.open.get_mut(&process.index()) {
            state.add(records.iter(), &mut self.timeline);
        }
    }

    pub(crate) fn finish(&mut self, host: &Host, take: impl FnMut(Digest)) {
        self.finish_before(usize::MAX, host, take);
    }

    fn begin(&mut self, process: Process) -> ProcessState {
        let window = self.windows.get_mut(process.index()).map(std::mem::take);
        ProcessState::new(process, window, self.wanted_steps.clone())
    }

    fn finish_before(&mut self, limit: usize, host: &Host, mut take: impl FnMut(Digest)) {
        if self.finished >= limit {
            return;
        }
        for process in host.processes().take(limit).skip(self.finished) {
            let state = self.open.remove(&process.index()).unwrap_or_else(|| self.begin(process));
            let digest = state.finish(&mut self.timeline);
            if let Some(timeline) = &mut self.timeline {
                timeline.finish_process(process);
            }
            take(digest);
            self.finished += 1;
        }
    }
}

/// `value * numerator / denominator`, where that fraction is at most 1.
#[inline]
fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    match numerator {
        _ if numerator >= denominator => value,
        _ if value == denominator => numerator,
        _ => (u128::from(value) * u128::from(numerator) / u128::from(denominator)) as u64,
    }
}

/// The time that a record took. An end that lies before the start counts as the start.
#[inline]
fn time_of(record: Record<'_>) -> Range<u64> {
    record.start_ns()..record.end_ns().max(record.start_ns())
}

#[inline]
fn overlap(one: &Range<u64>, other: &Range<u64>) -> u64 {
    one.end.min(other.end).saturating_sub(one.start.max(other.start))
}

/// The part that falls in a window, of an amount that is spread evenly over a time.
#[inline]
fn part_of(amount: u64, time: Range<u64>, window: Range<u64>) -> u64 {
    scale(amount, overlap(&time, &window), time.end.saturating_sub(time.start))
}

/// If a list has reached its limit, joins its older half in pairs. Its entries thus grow with age.
fn halve_older<T: Default>(list: &mut Vec<T>, limit: usize, mut join: impl FnMut(&mut T, T)) {
    if list.len() < limit {
        return;
    }
    for pair in 0..limit / 4 {
        let [mut first, second] = [0, 1].map(|at| std::mem::take(&mut list[2 * pair + at]));
        join(&mut first, second);
        list[pair] = first;
    }
    list.drain(limit / 4..limit / 4 * 2);
}

/// A finger search: it finds a place in a long list by starting from its last answer, which is usually near.
#[derive(Default)]
struct Finger(Cell<usize>);

impl Finger {
    /// As [`VecDeque::partition_point`].
    #[inline]
    fn partition_point<T>(&self, list: &VecDeque<T>, is_before: impl Fn(&T) -> bool) -> usize {
        let last = self.0.get().min(list.len());
        let (mut low, mut high, mut step) = (last, last, 1);
        while list.get(high).is_some_and(&is_before) {
            (low, high, step) = (high + 1, list.len().min(high + step), 2 * step);
        }
        while step == 1 && low > 0 && !is_before(&list[low - 1]) {
            (low, high) = (low.saturating_sub(1 + last - low), low - 1);
        }
        while low < high {
            let middle = low.midpoint(high);
            if is_before(&list[middle]) { low = middle + 1 } else { high = middle }
        }
        self.0.set(low);
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finger_finds_the_same_place_from_anywhere() {
        for length in 0..40 {
            let list = VecDeque::from_iter(0..length);
            for (from, place) in (0..45).flat_map(|from| (0..=length).map(move |to| (from, to))) {
                assert_eq!(Finger(from.into()).partition_point(&list, |it| *it < place), place);
            }
        }
    }
}
