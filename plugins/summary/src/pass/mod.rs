//! The one pass over the records, in memory that grows with names and threads but not with events.
//!
//! It is exact for records that come in the order of their ends, as a replay gives those of a
//! finished process. In another order all sums by name stay exact, and the causes of idle time get
//! approximate.

mod calls;
mod conclude;
mod cover;
mod drawing;
mod durations;
mod idle;
mod memory;
mod names;
mod process;
mod ranges;
mod timeline;
mod totals;
mod tree;

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use rocscope_plugin::Records;

pub(crate) use self::conclude::Conclusion;
pub(crate) use self::drawing::Drawing;
use self::process::ProcessState;
use self::timeline::Timeline;
use self::totals::Totals;

#[derive(Default)]
pub(crate) struct Pass {
    totals: Totals,
    processes: Vec<ProcessState>,
    /// The process whose records came last.
    current: usize,
    /// Whether one has come back after another's records, as when a growing trace is followed.
    is_interleaved: bool,
}

impl Pass {
    pub(crate) fn new(with_timeline: bool) -> Self {
        let mut pass = Self::default();
        pass.totals.timeline = with_timeline.then(Timeline::default);
        pass
    }

    pub(crate) fn add(&mut self, records: &Records) {
        let index = records.process().index();
        self.know_processes(index + 1);
        let previous = std::mem::replace(&mut self.current, index);
        if index != previous {
            self.is_interleaved |= self.processes[index].first_start.is_some();
            // Otherwise a thousand ranks would take a thousand times the memory of one.
            if !self.is_interleaved {
                self.processes[previous].rest(&mut self.totals);
            }
        }
        self.processes[index].add(records, &mut self.totals);
    }

    fn know_processes(&mut self, count: usize) {
        self.processes.extend((self.processes.len()..count).map(ProcessState::new));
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

/// Searches a long list in which each answer is mostly close to the last.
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
