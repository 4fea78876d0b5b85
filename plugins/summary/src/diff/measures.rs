//! What one run says of each kernel, copy, range and call.

use std::collections::BTreeMap;

use serde::Serialize;

use super::kind::Kind;
use super::noise::{FEW, Sample, mean};
use super::runs::{KernelKey, Run};
use crate::pass::KernelKind;
use crate::range_names::range_has_name;
use crate::report::{PartKind, Row, StepPart, Times, sum};

/// What a row goes by in all runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key<'a> {
    Kernel(KernelKey<'a>),
    Named(Kind, &'a str),
}

/// The events of one name over a whole run. With several runs, these are their means.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Side {
    pub(super) count: u64,
    pub(super) total_ns: u64,
    pub(super) mean_ns: f64,
    median_ns: Option<u64>,
    bytes: u64,
}

impl Side {
    pub(super) fn of_sum(count: u64, total_ns: u64) -> Self {
        Self { count, total_ns, mean_ns: total_ns as f64 / count as f64, median_ns: None, bytes: 0 }
    }

    pub(super) fn with_median(self, median_ns: u64) -> Self {
        Self { median_ns: Some(median_ns), ..self }
    }

    pub(super) fn mean_of(sides: impl Iterator<Item = Self>) -> Option<Self> {
        let sides = Vec::from_iter(sides);
        let first = sides.first()?;
        let mean_of = |field: fn(&Self) -> f64| mean(&Vec::from_iter(sides.iter().map(field)));
        let median_ns = mean_of(|side| side.median_ns.unwrap_or(0) as f64).round() as u64;
        Some(Self {
            count: mean_of(|side| side.count as f64).round() as u64,
            total_ns: mean_of(|side| side.total_ns as f64).round() as u64,
            mean_ns: mean_of(|side| side.mean_ns),
            median_ns: first.median_ns.map(|_| median_ns),
            bytes: mean_of(|side| side.bytes as f64).round() as u64,
        })
    }
}

/// The events of one name in the steady steps.
pub(super) struct InSteps {
    /// For each step that has any, the mean time of one.
    pub(super) each: Sample,
    /// For each step, the time of all.
    pub(super) per_step: Sample,
    pub(super) count_per_step: f64,
}

pub(super) struct Measure<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
    /// The share of its time that may depend on the host, on its memory or on other ranks. The rest is
    /// that of the program's kernels, which a GPU times exactly.
    pub(super) host_share: f64,
    pub(super) side: Side,
    pub(super) max_ns: u64,
    /// The sample of all its events.
    pub(super) whole: Sample,
    pub(super) in_steps: Option<InSteps>,
}

/// `with_steps` says that the run's steps hold all its work.
pub(super) fn of_run<'a>(run: &Run<'a>, with_steps: bool) -> BTreeMap<Key<'a>, Measure<'a>> {
    let report = run.report;
    let mut all = BTreeMap::new();
    for (kernel, &(key, kind)) in report.kernels.iter().zip(&run.kernels) {
        if let Some(measure) =
            timed(Kind::Kernel, kernel.shown_name(), &kernel.times, kernel.untimed)
        {
            // The runtime's own kernels move memory, and RCCL's wait for other ranks.
            let host_share = if kind == KernelKind::Program { 0.0 } else { 1.0 };
            all.insert(Key::Kernel(key), Measure { host_share, ..measure });
        }
    }
    let tables =
        [(Kind::Copy, &report.copies), (Kind::Range, &report.ranges), (Kind::Call, &report.calls)];
    for (kind, rows) in tables {
        for Row { name, times, untimed, bytes, .. } in rows {
            if let Some(mut measure) = timed(kind, name, times, *untimed) {
                measure.side.bytes = *bytes;
                all.insert(Key::Named(kind, name), measure);
            }
        }
    }

    let numbered = numbered_steps(run);
    for range in &numbered {
        all.remove(&Key::Named(Kind::Range, &range.name));
    }

    // The report does not say which work is in which range, so any may hold all that is not exact.
    let is_inexact_work = |it: &&Measure<'_>| it.kind <= Kind::Copy && it.host_share > 0.0;
    let inexact_ns = sum(all.values().filter(is_inexact_work).map(|it| it.side.total_ns));
    let mut add_sum = |kind: Kind, name: &'a str, count: u64, total_ns: u64| {
        let side = Side::of_sum(count.max(1), total_ns);
        let inexact_ns = if kind == Kind::RangeGpu { inexact_ns.min(total_ns) } else { total_ns };
        let host_share = inexact_ns as f64 / total_ns as f64;
        let whole = Sample::of_figure(side.mean_ns);
        if total_ns > 0 {
            let measure =
                Measure { kind, name, host_share, side, max_ns: 0, whole, in_steps: None };
            all.insert(Key::Named(kind, name), measure);
        }
    };
    for range in
        report.ranges.iter().filter(|range| !numbered.iter().any(|it| it.name == range.name))
    {
        add_sum(Kind::RangeGpu, &range.name, range.times.count, range.gpu_ns);
    }
    if let Some(name) = report.steps.as_ref().and_then(|steps| steps.name.as_deref()) {
        let total = |field: fn(&Row) -> u64| sum(numbered.iter().map(|range| field(range)));
        let count = total(|range| range.times.count);
        add_sum(Kind::Range, name, count, total(|range| range.times.total_ns));
        add_sum(Kind::RangeGpu, name, count, total(|range| range.gpu_ns));
    }

    for each in run.steps.iter().filter(|_| with_steps).flat_map(|steps| &steps.parts) {
        let named = |kind: Kind| each.part.name.as_deref().map(|name| Key::Named(kind, name));
        let (key, gpu_key) = match each.part.kind {
            PartKind::Kernel => {
                (each.part.kernel.map(|index| Key::Kernel(run.kernels[index].0)), None)
            }
            PartKind::Copy => (named(Kind::Copy), None),
            PartKind::Synchronize => (named(Kind::Call), None),
            PartKind::Range => (named(Kind::Range), named(Kind::RangeGpu)),
            PartKind::Idle => continue,
        };
        for (key, times_ns) in [(key, &each.durations_ns), (gpu_key, &each.gpu_ns)] {
            if let Some(measure) = key.and_then(|key| all.get_mut(&key)) {
                measure.in_steps = in_steps(each, times_ns);
            }
        }
    }
    all
}

/// The steps' own ranges, where they are so few that the report has a row for each. They are compared
/// as one, as those of a longer run are.
fn numbered_steps<'a>(run: &Run<'a>) -> Vec<&'a Row> {
    let Some(name) = run.report.steps.as_ref().and_then(|steps| steps.name.as_deref()) else {
        return Vec::new();
    };
    let is_step = |range: &&Row| range.name != name && range_has_name(range.name.as_bytes(), name);
    run.report.ranges.iter().filter(is_step).collect()
}

fn timed<'a>(kind: Kind, name: &'a str, times: &Times, untimed: u64) -> Option<Measure<'a>> {
    let count = times.count.saturating_sub(untimed);
    (count > 0 && times.total_ns > 0).then(|| Measure {
        kind,
        name,
        host_share: 1.0,
        side: Side::of_sum(count, times.total_ns).with_median(times.median_ns),
        max_ns: times.max_ns,
        whole: Sample::of_times(times, count),
        in_steps: None,
    })
}

/// Nothing, if too few steps have the part.
fn in_steps(part: &StepPart, times_ns: &[u64]) -> Option<InSteps> {
    let with_events = times_ns.iter().zip(&part.counts).filter(|(_, count)| **count > 0);
    let each = Vec::from_iter(with_events.map(|(ns, count)| *ns as f64 / *count as f64));
    (each.len() as u64 >= FEW).then(|| InSteps {
        each: Sample::of_values(each),
        per_step: Sample::of_values(times_ns.iter().map(|ns| *ns as f64)),
        count_per_step: sum(part.counts.iter().copied()) as f64 / part.counts.len() as f64,
    })
}
