//! Which processes and times an export covers. The reader passes over the blocks outside them.

use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{ProcessInfo, RecordIter};
use rocscope_store::{Batch, EventFilter, Reader};
use rocscope_summary::{StepTimes, range_has_name};

use crate::error::Misuse;
use crate::replay::{Candidate, Part, Replay};

const MAX_OCCURRENCES: usize = 1_000_000;

/// How far beyond a range to look at first for work that was queued in it.
const FIRST_LOOK_NS: u64 = 250_000_000;

const UNITS: [(&str, f64); 6] =
    [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0)];

#[derive(Args)]
#[command(next_help_heading = "What to export")]
pub(crate) struct Window {
    /// Leave out what ended before this time since the run began, such as 1.5s or 200ms; or before
    /// @NS, a timestamp as the CSV files have them
    #[arg(long, value_name = "TIME", value_parser = read_time)]
    from: Option<Time>,
    /// Leave out what began after this time
    #[arg(long, value_name = "TIME", value_parser = read_time)]
    to: Option<Time>,
    /// Only what happened during the ROCTx ranges with this text, and the GPU work launched then.
    /// It may be any name that the report prints, such as 'step #'
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    range: Option<String>,
    /// Only each process's Nth such range, from 1
    #[arg(long, value_name = "N", requires = "range", value_parser = clap::value_parser!(u64).range(1..))]
    occurrence: Option<u64>,
    /// Only this step or these steps, by the report's numbers, which begin at 0
    #[arg(long, value_name = "N|A-B", conflicts_with_all = ["from", "to", "range"])]
    step: Option<StepSpan>,
}

/// Some consecutive steps.
#[derive(Clone, Copy)]
pub(crate) struct StepSpan {
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl FromStr for StepSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let numbers = first.trim().parse().ok().zip(last.trim().parse().ok());
        let span = numbers.map(|(first, last)| Self { first, last });
        span.filter(|span| span.first <= span.last)
            .ok_or("give a step's number, or the first and the last as in 10-19")
    }
}

#[derive(Clone, Copy)]
enum Time {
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
    replay.run_part(Vec::new(), &Part { filter: &note, keep: None, progress: &|_, _| () })?;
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

    pub(crate) fn has_spans(&self) -> bool {
        self.spans.is_some()
    }

    /// Whether an event within the filter is wanted. GPU work counts as of its launch.
    pub(crate) fn keeps(&self, record: Record<'_>) -> bool {
        let Some(spans) = &self.spans else { return true };
        let (start, end) = match (enqueue_ns(record), record.end_ns()) {
            (Some(_), _) if self.keeps_all_work => return true,
            (Some(enqueued), _) => (enqueued, enqueued),
            (None, 0) => (record.start_ns(), u64::MAX),
            (None, end) => (record.start_ns(), end),
        };
        let next = spans.get(spans.partition_point(|span| span.end <= start));
        next.is_some_and(|span| span.start <= end)
    }

    /// Keeps only this share of its time, from its start on.
    pub(crate) fn narrow_to_beginning(&mut self, share: f64) -> Result<()> {
        let nothing = EventFilter { window: 0..0, domains: Vec::new() };
        let life_ns = self.read(&nothing, |_| ())?.last_end().saturating_sub(self.start_ns);
        self.filter.window.end = self.start_ns.saturating_add((life_ns as f64 * share) as u64);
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
        let nothing = EventFilter { window: 0..0, domains: Vec::new() };
        let life_end = self.read(&nothing, |_| ())?.last_end().saturating_add(1);
        for time in &mut times {
            time.start = time.start.max(self.filter.window.start).max(self.start_ns);
            time.end = time.end.min(self.filter.window.end).min(life_end);
        }
        times.retain(|time| !time.is_empty());
        let steps = self.steps.clone();
        Ok(rocscope_summary::Window {
            times,
            launches: self.spans.clone(),
            thread: self.thread,
            steps,
        })
    }

    /// The spans, each until the work has ended that was launched in it.
    fn until_drained(&self, spans: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        let mut times = spans.to_vec();
        let domains = vec![Domain::KernelDispatch, Domain::Memory];
        self.read(&EventFilter { window: self.filter.window.clone(), domains }, |record| {
            let Some(enqueued) = enqueue_ns(record) else { return };
            let index = spans.partition_point(|span| span.end <= enqueued);
            if spans.get(index).is_some_and(|span| span.start <= enqueued) {
                times[index].end = times[index].end.max(record.end_ns());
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

    fn own_time(&self, time: Time, run_start: u64) -> u64 {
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
            let is_range = [MarkerCoreOp::RangePushA, MarkerCoreOp::RangeStartA]
                .into_iter()
                .any(|begin| record.operation() == begin);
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
        Ok(found
            .into_sorted_vec()
            .into_iter()
            .skip(skipped)
            .map(|(start, end, thread)| (start..end, thread))
            .collect())
    }

    /// When the GPU had finished all that was queued before this time.
    fn drained(&self, queued_ns: u64) -> Result<u64> {
        let mut until = queued_ns;
        let mut look_ns = FIRST_LOOK_NS;
        loop {
            let from = until;
            let domains = vec![Domain::KernelDispatch, Domain::Memory];
            self.read(
                &EventFilter { window: from..from.saturating_add(look_ns), domains },
                |record| {
                    if enqueue_ns(record).is_some_and(|enqueued| enqueued < queued_ns) {
                        until = until.max(record.end_ns().saturating_add(1));
                    }
                },
            )?;
            if until == from {
                return Ok(until);
            }
            look_ns = look_ns.saturating_mul(2);
        }
    }
}

impl Window {
    pub(crate) fn is_given(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.range.is_some() || self.step.is_some()
    }

    pub(crate) fn steps(&self) -> Option<StepSpan> {
        self.step
    }

    /// Narrows the sources to the times and the range. Those that do not have the range are left out.
    pub(crate) fn apply(&self, sources: &mut Vec<Source>, run_start: u64) -> Result<()> {
        if let (Some(Time::SinceStart(from)), Some(Time::SinceStart(to)))
        | (Some(Time::Stamp(from)), Some(Time::Stamp(to))) = (self.from, self.to)
            && from > to
        {
            bail!(Misuse("--from is later than --to; swap them".to_owned()));
        }
        for source in sources.iter_mut() {
            let from = self.from.map_or(0, |time| source.own_time(time, run_start));
            let to = self.to.map_or(u64::MAX, |time| source.own_time(time, run_start));
            source.filter.window = from..to.saturating_add(1);
            let Some(text) = &self.range else { continue };
            let found = source.find_ranges(text, self.occurrence)?;
            source.thread = found.first().map(|(_, thread)| *thread);
            let mut spans = found.into_iter().map(|(span, _)| span).collect();
            join_overlapping(&mut spans);
            if let Some((first, last)) = spans.first().zip(spans.last()) {
                let end = source.filter.window.end;
                let drained = if last.end < end { source.drained(last.end)? } else { end };
                source.filter.window = from.max(first.start)..drained.min(end);
            }
            source.spans = Some(spans);
        }
        sources.retain(|source| source.spans.as_ref().is_none_or(|spans| !spans.is_empty()));
        Ok(())
    }

    /// Why [`apply`](Self::apply) left no source.
    pub(crate) fn missing_range(&self) -> String {
        let count = self.occurrence.map_or("a range".to_owned(), |nth| format!("{nth} ranges"));
        let when = if self.from.is_some() || self.to.is_some() { " in that time" } else { "" };
        format!(
            "no process has {count} with the text {:?}{when}; `rocscope report --top 0` lists the texts",
            self.range.as_deref().unwrap_or_default()
        )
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

fn enqueue_ns(record: Record<'_>) -> Option<u64> {
    let of_kernel = record.payload::<Dispatch>().map(|dispatch| dispatch.enqueue_ns);
    of_kernel.or_else(|| record.payload::<MemoryCopy>().map(|copy| copy.enqueue_ns))
}

/// A time since the run began, in nanoseconds.
pub(crate) fn read_moment(text: &str) -> Result<u64, &'static str> {
    match read_time(text) {
        Ok(Time::SinceStart(ns)) => Ok(ns),
        _ => Err("give a time since the run began in ns, us, ms, s, min or h"),
    }
}

fn read_time(text: &str) -> Result<Time, &'static str> {
    let text = text.trim();
    let since_start = || {
        let with_unit =
            UNITS.iter().find_map(|(unit, size)| Some((text.strip_suffix(unit)?, *size)));
        let (number, seconds) = with_unit.unwrap_or((text, 1.0));
        let length = Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds);
        u64::try_from(length.ok()?.as_nanos()).ok().map(Time::SinceStart)
    };
    let time =
        text.strip_prefix('@').map_or_else(since_start, |ns| ns.parse().ok().map(Time::Stamp));
    time.ok_or("give a time since the run began in ns, us, ms, s, min or h, or @ and a timestamp")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_units_or_are_stamps() {
        let read = |text| match read_time(text) {
            Ok(Time::SinceStart(ns)) => Some(ns.to_string()),
            Ok(Time::Stamp(ns)) => Some(format!("@{ns}")),
            Err(_) => None,
        };
        let times = ["1.5", "200ms", "3 us", "2min", "@77"].map(|text| read(text).unwrap());
        assert_eq!(times, ["1500000000", "200000000", "3000", "120000000000", "@77"]);
        assert!(
            ["", "-1", "nan", "1e30", "@1.5", "5 days"].iter().all(|text| read(text).is_none())
        );
    }
}
