//! The timeline of a part of a run, which `rocscope view` makes for each request of its page.
//!
//! The part goes through the report's own pass, which finds its gaps and their causes. That pass also
//! gets a margin of one grain of the page's overview. So each gap is either whole in the excerpt, or is
//! long enough to be whole in the overview.

use std::ops::Range;

use rocscope_plugin::{Process, RecordIter, Result};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::drawing::{Drawing, Placement};
use super::overview::Legend;
use super::process::ProcessState;
use super::timeline::{Filter, Timeline};
use crate::window::Window;

/// What the page asks for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// By their indices in the report.
    pub processes: Vec<usize>,
    from: u64,
    to: u64,
    /// With none, all events are wanted, and the gaps between them too.
    filter: Option<Filter>,
}

/// Takes the records of the query's processes, one process after another.
pub struct Excerpt<'a> {
    legend: &'a Legend,
    query: &'a Query,
    timeline: Option<Timeline>,
    /// By the index that a process has in its host.
    placements: FxHashMap<usize, Placement>,
    current: Option<(Process, Option<ProcessState>)>,
}

impl<'a> Excerpt<'a> {
    /// An excerpt that has no events yet.
    pub fn new(legend: &'a Legend, query: &'a Query) -> Self {
        let filter = query.filter.clone().unwrap_or_default();
        let timeline = Some(Timeline::for_excerpt(filter, legend.kernel_names.clone()));
        Self { legend, query, timeline, placements: FxHashMap::default(), current: None }
    }

    /// Begins the process that has this index in the report. Returns the time, on its own clock, whose
    /// events are needed.
    pub fn begin(&mut self, index: usize, process: Process) -> Range<u64> {
        self.finish_process();
        let offset_ns = self.legend.offsets_ns.get(index).copied().unwrap_or(0);
        self.placements.insert(process.index(), Placement { process: index, offset_ns });
        let [from, to] =
            [self.query.from, self.query.to].map(|time| time.saturating_sub_signed(offset_ns));
        self.timeline.iter_mut().for_each(|timeline| timeline.set_window(from..to));

        let has_gaps = self.query.filter.is_none();
        let margin_ns = if has_gaps { self.legend.grain_ns } else { 0 };
        let needed = from.saturating_sub(margin_ns)..to.saturating_add(margin_ns).saturating_add(1);
        let window = Window { times: vec![needed.clone()], ..Window::default() };
        let state = has_gaps.then(|| ProcessState::for_gaps(process, window));
        self.current = Some((process, state));
        needed
    }

    /// Adds the current process's definitions, and then its events in the order of their ends.
    pub fn add(&mut self, words: &[u64]) {
        let Some((process, state)) = &mut self.current else { return };
        if let Some(timeline) = &mut self.timeline {
            timeline.add(*process, RecordIter::new(words));
        }
        if let Some(state) = state {
            state.add(RecordIter::new(words), &mut self.timeline);
        }
    }

    fn finish_process(&mut self) {
        let Some((process, state)) = self.current.take() else { return };
        if let Some(state) = state {
            state.finish_gaps(&mut self.timeline);
        }
        self.timeline.iter_mut().for_each(|timeline| timeline.finish_process(process));
    }

    /// The answer for the page, as JSON.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.finish_process();
        let timeline = self.timeline.unwrap_or_default();
        let placement = |process: usize| self.placements[&process];
        Ok(serde_json::to_vec(&Drawing::of(&timeline, &FxHashMap::default(), &placement))?)
    }
}
