//! Why a step, or a run, takes longer: the parts of the change, which add up to it.
//!
//! A GPU's time is that of its kernels, its copies and its idle time, less their overlap. So the mean
//! of some steps is the sum of the means of those parts, and so is the change between two such means.
//! With several GPUs, a part counts as its mean over them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::noise::Basis;
use super::runs::{KernelKey, Run, Runs};
use crate::pass::KernelKind;
use crate::report::{Cause, PartKind, Steps, sum};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key<'a> {
    Kernel(KernelKey<'a>),
    Copy(&'a str),
    Idle(Cause, Option<&'a str>),
    /// The part of a run before its GPUs' first work and after their last.
    Outside,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Share<'a> {
    pub(super) ns: f64,
    count: f64,
    bytes: f64,
    name: Option<&'a str>,
    pub(super) kernel_kind: Option<KernelKind>,
}

/// What some time consists of, as a mean over the runs of one side.
#[derive(Default)]
pub(super) struct Breakdown<'a> {
    pub(super) ns: f64,
    pub(super) parts: BTreeMap<Key<'a>, Share<'a>>,
}

impl<'a> Breakdown<'a> {
    /// The breakdown of a step, over the chosen steps of each run. The runs have steps.
    pub(super) fn of_steps(runs: &[Run<'a>], basis: Basis) -> Self {
        let mut breakdown = Self::default();
        for (run, steps) in runs.iter().filter_map(|run| Some((run, run.steps?))) {
            breakdown.add_steps(run, steps, basis, runs.len());
        }
        breakdown
    }

    fn add_steps(&mut self, run: &Run<'a>, steps: &'a Steps, basis: Basis, runs: usize) {
        let mut order = Vec::from_iter(0..steps.sample.len());
        order.sort_by_key(|index| steps.sample[*index].duration_ns);
        let chosen = &order[basis.places(order.len())];
        let weight = 1.0 / (chosen.len() * runs) as f64;
        let mean = |values: &[u64]| {
            weight * sum(chosen.iter().filter_map(|index| values.get(*index).copied())) as f64
        };
        self.ns += mean(&Vec::from_iter(steps.sample.iter().map(|step| step.duration_ns)));

        let gpus = run.report.gpus_of(steps.process).count();
        for each in &steps.parts {
            let name = each.part.name.as_deref();
            let kernel = each.part.kernel.map(|index| run.kernels[index]);
            let (key, kernel_kind) = match (each.part.kind, kernel) {
                (PartKind::Kernel, Some((key, kind))) => (Key::Kernel(key), Some(kind)),
                (PartKind::Copy, _) => (Key::Copy(name.unwrap_or_default()), None),
                (PartKind::Idle, _) => (Key::Idle(each.part.cause.unwrap_or_default(), name), None),
                // A wait and a range only hold time that other parts have.
                (PartKind::Kernel | PartKind::Synchronize | PartKind::Range, _) => continue,
            };
            let ns = mean(&each.durations_ns) / gpus.max(1) as f64;
            let (count, bytes) = (mean(&each.counts), mean(&each.bytes));
            self.add(key, Share { ns, count, bytes, name, kernel_kind });
        }
    }

    fn of_whole_runs(runs: &[Run<'a>]) -> Self {
        let mut breakdown = Self::default();
        let weight = 1.0 / runs.len() as f64;
        for run in runs {
            let report = run.report;
            let gpus = report.gpus.len().max(1) as f64;
            let share = |name: Option<&'a str>, ns: u64, count: u64| Share {
                ns: weight * ns as f64 / gpus,
                count: weight * count as f64,
                name,
                ..Share::default()
            };
            for (kernel, (key, kind)) in report.kernels.iter().zip(&run.kernels) {
                // Such a kernel's time is also that of a copy.
                if *kind != KernelKind::Copy || report.copies.is_empty() {
                    let name = Some(kernel.shown_name());
                    breakdown.add(
                        Key::Kernel(*key),
                        share(name, kernel.times.total_ns, kernel.times.count),
                    );
                }
            }
            for copy in &report.copies {
                let share = share(Some(&copy.name), copy.times.total_ns, copy.times.count);
                breakdown.add(
                    Key::Copy(&copy.name),
                    Share { bytes: weight * copy.bytes as f64, ..share },
                );
            }
            for idle in &report.idle {
                for part in &idle.parts {
                    let name = part.name.as_deref();
                    breakdown
                        .add(Key::Idle(idle.cause, name), share(name, part.total_ns, part.gaps));
                }
            }
            let outside =
                report.gpus.iter().map(|gpu| report.duration_ns.saturating_sub(gpu.elapsed_ns()));
            breakdown.add(Key::Outside, share(None, sum(outside), 0));
            breakdown.ns += weight * report.duration_ns as f64;
        }
        breakdown
    }

    fn add(&mut self, key: Key<'a>, more: Share<'a>) {
        let known = self.parts.get(&key).copied().unwrap_or_default();
        let (ns, count, bytes) =
            (known.ns + more.ns, known.count + more.count, known.bytes + more.bytes);
        self.parts.insert(key, Share { ns, count, bytes, ..more });
    }
}

/// The change of a step or of the run, in parts.
#[derive(Serialize)]
pub(super) struct Why {
    /// `step` or `run`.
    pub(super) of: &'static str,
    pub(super) change_ns: i64,
    /// The largest change first. They add up to `change_ns`.
    pub(super) parts: Vec<Reason>,
}

#[derive(Serialize)]
pub(super) struct Reason {
    pub(super) kind: ReasonKind,
    pub(super) cause: Option<Cause>,
    pub(super) name: Option<String>,
    pub(super) change_ns: i64,
    /// A's and B's, as are the next two.
    pub(super) times_ns: [i64; 2],
    pub(super) counts: [f64; 2],
    pub(super) bytes: [u64; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ReasonKind {
    Kernel,
    Copy,
    Idle,
    Outside,
    /// What the other parts leave: their overlap, and time that is charged to none of them.
    Rest,
}

impl Why {
    /// Explains these steps, or with `None` the whole runs. A program with no GPU work has no parts.
    pub(super) fn new(runs: &Runs<'_>, steps: Option<Basis>) -> Option<Self> {
        if runs.all().any(|run| run.report.gpus.is_empty()) {
            return None;
        }
        let sides = runs.sides.each_ref().map(|side| match steps {
            Some(basis) => Breakdown::of_steps(side, basis),
            None => Breakdown::of_whole_runs(side),
        });
        let names = BTreeMap::from_iter(
            sides.iter().flat_map(|side| &side.parts).map(|(key, share)| (*key, share.name)),
        );
        let mut parts = Vec::from_iter(names.into_iter().map(|(key, name)| {
            let shares =
                sides.each_ref().map(|side| side.parts.get(&key).copied().unwrap_or_default());
            let (kind, cause) = match key {
                Key::Kernel(_) => (ReasonKind::Kernel, None),
                Key::Copy(_) => (ReasonKind::Copy, None),
                Key::Idle(cause, _) => (ReasonKind::Idle, Some(cause)),
                Key::Outside => (ReasonKind::Outside, None),
            };
            Reason {
                cause,
                name: name.map(str::to_owned),
                counts: shares.map(|share| (share.count * 100.0).round() / 100.0),
                bytes: shares.map(|share| share.bytes.round() as u64),
                ..Reason::new(kind, shares.map(|share| share.ns.round() as i64))
            }
        }));

        let whole_ns = sides.each_ref().map(|side| side.ns.round() as i64);
        let rest_ns = [0, 1].map(|side| {
            parts.iter().fold(whole_ns[side], |rest, part| rest.saturating_sub(part.times_ns[side]))
        });
        parts.push(Reason::new(ReasonKind::Rest, rest_ns));
        parts.retain(|part| part.change_ns != 0);
        parts.sort_by_key(|part| std::cmp::Reverse(part.change_ns.unsigned_abs()));
        let of = if steps.is_some() { "step" } else { "run" };
        Some(Self { of, change_ns: whole_ns[1].saturating_sub(whole_ns[0]), parts })
    }
}

impl Reason {
    fn new(kind: ReasonKind, times_ns: [i64; 2]) -> Self {
        let change_ns = times_ns[1].saturating_sub(times_ns[0]);
        Self { kind, cause: None, name: None, change_ns, times_ns, counts: [0.0; 2], bytes: [0; 2] }
    }
}
