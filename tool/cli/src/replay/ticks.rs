//! A context's ticks in a replay, where time is that of the records.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use rocscope_core::plugins::TickSchedule;
use rocscope_plugin::RecordIter;

pub(super) struct Ticks {
    period_ns: NonZeroU64,
    /// By the index of the process. Each has its own clock, and counts from its first event.
    schedules: BTreeMap<usize, TickSchedule>,
}

impl Ticks {
    pub(super) fn new(period_ns: NonZeroU64) -> Self {
        Self { period_ns, schedules: BTreeMap::new() }
    }

    /// The ticks among a process's next events. Each has the number of words before it, and its time.
    pub(super) fn among(&mut self, process: usize, events: &[u64]) -> Vec<(usize, u64)> {
        let mut ticks = Vec::new();
        let mut position = 0;
        for event in RecordIter::new(events) {
            let first = TickSchedule::new(self.period_ns, event.end_ns());
            let schedule = self.schedules.entry(process).or_insert(first);
            ticks.extend(schedule.take_due(event.end_ns()).map(|time_ns| (position, time_ns)));
            position += event.words().len();
        }
        ticks
    }
}
