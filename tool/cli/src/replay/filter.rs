//! Which processes and times an export covers. The reader passes over the blocks outside them.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rocscope_export_kit::GpuWork;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Barrier, GraphSpan, ProcessInfo, RecordIter};
use rocscope_store::{Batch, EventFilter, Reader};
use rocscope_summary::{StepTimes, range_has_name};

use crate::error::Misuse;
use crate::replay::{Candidate, Part, Replay};

const MAX_OCCURRENCES: usize = 1_000_000;

/// How far beyond a range to look at first for work that was queued in it.
const FIRST_LOOK_NS: u64 = 250_000_000;

/// A moment, in nanoseconds since the run began or on a process's own clock.
#[derive(Clone, Copy)]
pub(crate) enum Time {
    SinceStart(u64),
    Stamp(u64),
}

/// A process, and what to export of it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) folder: PathBuf,
    info: ProcessInfo,
    start_ns: u64,
    pub(crate) filter: EventFilter,
    /// Under `--range` or `--step`, the host's time in those: in order, and apart from each other.
    spans: Option<Vec<Range<u64>>>,
    /// The thread of the first such range.
    thread: Option<u32>,
    steps: Option<StepTimes>,
    /// Whether GPU work is wanted that was launched outside the spans.
    keeps_all_work: bool,
}

/// The run's processes, in the order in which a replay takes them, each of them whole.
pub(crate) fn sources(replay: &Replay<'_>) -> Result<Vec<Source>> {
    let found = std::cell::RefCell::new(Vec::new());
    let note = |&Candidate { folder, info, start_ns }: &Candidate<'_>| {
        found.borrow_mut().push(Source {
            folder: folder.to_owned(),
            info,
            start_ns,
            filter: EventFilter::default(),
            spans: None,
            thread: None,
            steps: None,
            keeps_all_work: false,
        });
        None
    };
    replay.run_part(Vec::new(), &Part::chosen_by(&note))?;
    Ok(found.into_inner())
}

/// When the first of them began, in nanoseconds since 1970.
pub(crate) fn first_start(sources: &[Source]) -> u64 {
    let starts = sources.iter().map(|source| source.info.unix_time_ns);
    starts.filter(|start| *start != 0).min().unwrap_or(0)
}

impl Source {
    pub(crate) fn rank(&self) -> Option<u32> {
        self.info.rank_plus_one.checked_sub(1).map(|rank| rank as u32)
    }

    /// Whether only a part of its events is wanted.
    pub(crate) fn is_narrowed(&self) -> bool {
        self.spans.is_some() || self.filter.window != EventFilter::default().window
    }

    /// Whether it lacks the ranges that it was narrowed to.
    pub(crate) fn lacks_ranges(&self) -> bool {
        self.spans.as_ref().is_some_and(Vec::is_empty)
    }

    /// Whether an event within the filter is wanted. GPU work counts as of its launch.
    pub(crate) fn keeps(&self, record: Record<'_>) -> bool {
        let Some(spans) = &self.spans else { return true };
        let (start, end) = match (launch_ns(record), record.end_ns()) {
            (Some(_), _) if self.keeps_all_work => return true,
            (Some(launch_ns), _) => (launch_ns, launch_ns),
            (None, 0) => (record.start_ns(), u64::MAX),
            (None, end) => (record.start_ns(), end),
        };
        let next = spans.get(spans.partition_point(|span| span.end <= start));
        next.is_some_and(|span| span.start <= end)
    }

    /// Keeps only this share of its time, from its start on.
    pub(crate) fn narrow_to_beginning(&mut self, share: f64) -> Result<()> {
        let life_ns = self.read_headers()?.last_end().saturating_sub(self.start_ns);
        self.filter.window.end = self.start_ns.saturating_add((life_ns as f64 * share) as u64);
        Ok(())
    }

    /// Keeps only the ranges with this name, or the nth of them, and the work that was launched then.
    pub(crate) fn narrow_to_ranges(&mut self, name: &str, nth: Option<u64>) -> Result<()> {
        let found = self.find_ranges(name, nth)?;
        self.thread = found.first().map(|(_, thread)| *thread);
        let mut spans = found.into_iter().map(|(span, _)| span).collect();
        join_overlapping(&mut spans);
        if let Some((first, last)) = spans.first().zip(spans.last()) {
            let Range { start, end } = self.filter.window;
            let drained = if last.end < end { self.drained(last.end)? } else { end };
            self.filter.window = start.max(first.start)..drained.min(end);
        }
        self.spans = Some(spans);
        Ok(())
    }

    pub(crate) fn narrow_to_steps(&mut self, steps: StepTimes) -> Result<()> {
        let end = self.drained(steps.launches.end)?.max(steps.time.end);
        self.filter.window = steps.launches.start..end;
        self.spans = Some(vec![steps.launches.clone()]);
        self.steps = Some(steps);
        Ok(())
    }

    /// What a report on it is about. From now on it keeps all the GPU work in that time, since a GPU
    /// that runs earlier work is not idle.
    pub(crate) fn open_report_window(&mut self) -> Result<rocscope_summary::Window> {
        self.keeps_all_work = true;
        let mut times = match (&self.steps, &self.spans) {
            (Some(steps), _) => vec![steps.time.clone()],
            (None, Some(spans)) => self.until_drained(spans)?,
            (None, None) => vec![self.filter.window.clone()],
        };
        let life_end = self.read_headers()?.last_end().saturating_add(1);
        for time in &mut times {
            time.start = time.start.max(self.filter.window.start).max(self.start_ns);
            time.end = time.end.min(self.filter.window.end).min(life_end);
        }
        times.retain(|time| !time.is_empty());
        let Self { spans: launches, thread, steps, .. } = self.clone();
        Ok(rocscope_summary::Window { times, launches, thread, steps })
    }

    /// The spans, each until the work has ended that was launched in it.
    fn until_drained(&self, spans: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        let mut times = spans.to_vec();
        self.read_work(self.filter.window.clone(), |enqueued, end| {
            let index = spans.partition_point(|span| span.end <= enqueued);
            if spans.get(index).is_some_and(|span| span.start <= enqueued) {
                times[index].end = times[index].end.max(end);
            }
        })?;
        join_overlapping(&mut times);
        Ok(times)
    }

    /// Whether its events take at least this many bytes as records.
    pub(crate) fn has_data(&self, least: u64) -> Result<bool> {
        // They take less on disk, so only a small trace has to be read.
        let mut bytes = if self.filter.window == EventFilter::default().window {
            Reader::new(&self.folder).log_bytes()?
        } else {
            0
        };
        if bytes < least {
            bytes = 0;
            self.read(&self.filter, |record| bytes += size_of_val(record.words()) as u64)?;
        }
        Ok(bytes >= least)
    }

    /// A reader that has been through the blocks' headers, and has decoded no event.
    pub(super) fn read_headers(&self) -> Result<Reader> {
        self.read(&EventFilter { window: 0..0, domains: Vec::new() }, |_| ())
    }

    fn read(&self, filter: &EventFilter, mut take: impl FnMut(Record<'_>)) -> Result<Reader> {
        let mut reader = Reader::new(&self.folder);
        let take_events = |batch: Batch<'_>| {
            if let Batch::Events(words) = batch {
                RecordIter::new(words).for_each(&mut take);
            }
        };
        reader.read_part(filter, take_events)?;
        Ok(reader)
    }

    /// Gives `take` the time of the launch and of the end of each kernel and copy in a window.
    fn read_work(&self, window: Range<u64>, mut take: impl FnMut(u64, u64)) -> Result<Reader> {
        let domains = vec![Domain::KernelDispatch, Domain::Memory];
        self.read(&EventFilter { window, domains }, |record| {
            if let Some(work) = GpuWork::of(record) {
                take(work.enqueue_ns, record.end_ns());
            }
        })
    }

    pub(crate) fn own_time(&self, time: Time, run_start: u64) -> u64 {
        match time {
            Time::Stamp(ns) => ns,
            Time::SinceStart(ns) => {
                let late_ns = self.info.unix_time_ns.saturating_sub(run_start);
                self.start_ns.saturating_add(ns).saturating_sub(late_ns)
            }
        }
    }

    /// The times and threads of the ranges with this name that reach into the filter, by their starts.
    fn find_ranges(&self, name: &str, wanted: Option<u64>) -> Result<Vec<(Range<u64>, u32)>> {
        let most =
            wanted.map_or(MAX_OCCURRENCES + 1, |nth| nth.min(MAX_OCCURRENCES as u64) as usize);
        // The earliest, with the latest of them on top.
        let mut found = std::collections::BinaryHeap::new();
        let mut take = |record: Record<'_>, end_ns: u64| {
            let operation = record.operation();
            let is_range =
                operation == MarkerCoreOp::RangePushA || operation == MarkerCoreOp::RangeStartA;
            let is_in_time = record.start_ns() < self.filter.window.end;
            if is_range && is_in_time && range_has_name(record.text_bytes(), name) {
                found.push((record.start_ns(), end_ns.saturating_add(1), record.thread()));
                if found.len() > most {
                    found.pop();
                }
            }
        };
        let filter =
            EventFilter { window: self.filter.window.clone(), domains: vec![Domain::Marker] };
        let reader = self.read(&filter, |record| take(record, record.end_ns()))?;
        RecordIter::new(&reader.unfinished()).for_each(|open| take(open, u64::MAX));
        if found.len() > MAX_OCCURRENCES || wanted > Some(MAX_OCCURRENCES as u64) {
            bail!(Misuse(format!(
                "--range takes up to {MAX_OCCURRENCES} ranges of a process; narrow them down with --from and --to"
            )));
        }
        let skipped = wanted.map_or(0, |nth| nth as usize - 1);
        let wanted = found.into_sorted_vec().into_iter().skip(skipped);
        Ok(wanted.map(|(start, end, thread)| (start..end, thread)).collect())
    }

    /// When the GPU had finished all that was queued before this time.
    fn drained(&self, queued_ns: u64) -> Result<u64> {
        let mut until = queued_ns;
        let mut look_ns = FIRST_LOOK_NS;
        loop {
            let from = until;
            self.read_work(from..from.saturating_add(look_ns), |enqueued, end| {
                if enqueued < queued_ns {
                    until = until.max(end.saturating_add(1));
                }
            })?;
            if until == from {
                return Ok(until);
            }
            look_ns = look_ns.saturating_mul(2);
        }
    }
}

/// The spans are in the order of their starts.
fn join_overlapping(spans: &mut Vec<Range<u64>>) {
    spans.dedup_by(|next, span| {
        let is_joined = next.start <= span.end;
        if is_joined {
            span.end = span.end.max(next.end);
        }
        is_joined
    });
}

/// When a kernel, a copy, a barrier or a graph was launched.
fn launch_ns(record: Record<'_>) -> Option<u64> {
    if record.domain() != Domain::Dependency {
        return GpuWork::of(record).map(|work| work.enqueue_ns);
    }
    let of_barrier = record.payload::<Barrier>().map(|barrier| barrier.enqueue_ns);
    of_barrier.or_else(|| record.payload::<GraphSpan>().map(|graph| graph.enqueue_ns))
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::{DependencyOp, OwnedRecord};

    use super::*;

    #[test]
    fn barriers_and_graphs_count_as_of_their_launches_and_calls_do_not() {
        let mut barrier = Barrier::default();
        barrier.enqueue_ns = 5;
        let mut graph = GraphSpan::default();
        graph.enqueue_ns = 6;
        let records = [
            OwnedRecord::new(DependencyOp::StreamWait).with_payload(&barrier),
            OwnedRecord::new(DependencyOp::GraphLaunch).with_payload(&graph),
            OwnedRecord::new(HipOp::GraphLaunch),
        ];
        let launches = records.map(|record| launch_ns(record.with_times(70, 80).as_record()));
        assert_eq!(launches, [Some(5), Some(6), None]);
    }
}
