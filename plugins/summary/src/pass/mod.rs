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
fn halve_older<T>(list: &mut Vec<T>, limit: usize, mut join: impl FnMut(&mut T, T)) {
    if list.len() < limit {
        return;
    }
    let mut all = std::mem::replace(list, Vec::with_capacity(limit)).into_iter();
    for _ in 0..limit / 4 {
        let Some((mut first, second)) = all.next().zip(all.next()) else { break };
        join(&mut first, second);
        list.push(first);
    }
    list.extend(all);
}
