//! The part of a process's run that a report is about, and the times of its steps.
//!
//! The command finds these first, and hands them to the plugin as a file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::report::{StepSource, sum};

/// A part of one process's run, on that process's clock. Both lists are in order, and their entries
/// are apart from each other.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    /// The times for which its GPUs' busy and idle time is wanted.
    pub times: Vec<Range<u64>>,
    /// If only the work that was launched in certain times counts, those times. Other work still
    /// keeps a GPU from being idle.
    pub launches: Option<Vec<Range<u64>>>,
    /// The thread whose ranges these are, if they are ranges.
    pub thread: Option<u32>,
    /// The steps that it consists of, if it does.
    pub steps: Option<StepTimes>,
}

/// When some consecutive steps of a process were, on its clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepTimes {
    /// How many steps the whole process has.
    pub count: u64,
    /// When their work was launched. It is empty if the process has none of the wanted steps.
    pub launches: Range<u64>,
    /// From the end of the step before them to the end of the last.
    pub time: Range<u64>,
    pub(crate) source: StepSource,
    pub(crate) name: Option<String>,
    pub(crate) first_number: u64,
    /// How many of them are warm-up.
    pub(crate) warm_up: u64,
    /// When the host was done with each.
    pub(crate) cuts: Vec<u64>,
}

impl Window {
    pub(crate) fn duration_ns(&self) -> u64 {
        sum(self.times.iter().map(|time| time.end - time.start))
    }

    pub(crate) fn has_launch(&self, time: u64) -> bool {
        let Some(spans) = &self.launches else { return true };
        let next = spans.get(spans.partition_point(|span| span.end <= time));
        next.is_some_and(|span| span.start <= time)
    }

    /// The pieces of a time that lie in the window.
    pub(crate) fn clip(&self, time: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Range { start, end } = time;
        let later = &self.times[self.times.partition_point(|span| span.end <= start)..];
        let touched = later.iter().take_while(move |span| span.start < end);
        touched.map(move |span| span.start.max(start)..span.end.min(end))
    }
}
