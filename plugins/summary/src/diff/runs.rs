//! The runs on both sides, and what has to be settled before any of their figures are compared:
//! which kernel is which, and whether their steps are the same thing.

use std::collections::{BTreeMap, BTreeSet};

use super::machine;
use crate::pass::KernelKind;
use crate::report::{KernelRow, Report, StepSource, Steps};

/// Counts that differ by less than this are taken to be those of the same work.
const SAME_COUNT: f64 = 0.05;

/// A kernel's symbol without a compiler's suffix, and what tells it from others of that symbol.
pub(super) type KernelKey<'a> = (&'a str, Option<(&'a str, &'a str)>, usize);

pub(super) struct Run<'a> {
    pub(super) report: &'a Report,
    /// Its steps, if they can be compared with those of every other run.
    pub(super) steps: Option<&'a Steps>,
    /// By a kernel's index in the report, what it goes by in all runs, and its kind.
    pub(super) kernels: Vec<(KernelKey<'a>, KernelKind)>,
}

pub(super) struct Runs<'a> {
    /// A's and B's. Neither is empty.
    pub(super) sides: [Vec<Run<'a>>; 2],
    /// Whether the program itself calls its steps that. Other steps are only the report's guess.
    pub(super) has_named_steps: bool,
    /// Whether B ran another number of such steps, so that its totals say nothing.
    pub(super) has_other_length: bool,
    /// The time that the same work takes on B's host, as a multiple of that on A's.
    pub(super) host_slowness: f64,
}

impl<'a> Runs<'a> {
    pub(super) fn new(sides: [Vec<&'a Report>; 2]) -> Self {
        let all = sides.concat();
        let steps: Option<Vec<&Steps>> = all.iter().map(|report| usable_steps(report)).collect();
        let steps = steps.filter(|steps| steps.iter().all(|other| are_alike(steps[0], other)));
        let has_named_steps = steps.as_ref().is_some_and(|all| all.iter().all(|it| is_named(it)));
        let has_one_count = |all: &Vec<&Steps>| all.iter().all(|it| it.count == all[0].count);
        let has_other_length = has_named_steps && !steps.as_ref().is_some_and(has_one_count);

        let codes_of =
            |report: &&'a Report| BTreeSet::from_iter(report.kernels.iter().filter_map(code));
        let unchanged = all.iter().map(codes_of).reduce(|common, more| &common & &more);
        let unchanged = unchanged.unwrap_or_default();
        let run = |report: &'a Report| Run {
            report,
            steps: report.steps.as_ref().filter(|_| steps.is_some()),
            kernels: kernel_keys(report, &unchanged),
        };
        let host_slowness = machine::slowness(&sides);
        let sides = sides.map(|side| side.into_iter().map(run).collect());
        Self { sides, has_named_steps, has_other_length, host_slowness }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Run<'a>> {
        self.sides.iter().flatten()
    }

    pub(super) fn has_steps(&self) -> bool {
        self.all().all(|run| run.steps.is_some())
    }

    /// Whether the steps' parts cover all the work. In a job they are those of one rank.
    pub(super) fn steps_hold_all_work(&self) -> bool {
        self.has_steps() && self.all().all(|run| run.processes_with_work() <= 1)
    }
}

impl Run<'_> {
    /// How many steps follow the warm-up. It is at least 1.
    pub(super) fn steady_steps(&self) -> u64 {
        self.steps.map_or(0, |steps| steps.count.saturating_sub(steps.warm_up)).max(1)
    }

    pub(super) fn processes_with_work(&self) -> usize {
        BTreeSet::from_iter(self.report.gpus.iter().map(|gpu| gpu.process)).len()
    }
}

pub(super) fn is_same_count(one: f64, other: f64) -> bool {
    (one - other).abs() <= SAME_COUNT * one.max(other)
}

/// A saved report may have been edited, so its lists are checked before they are indexed.
fn usable_steps(report: &Report) -> Option<&Steps> {
    let steps = report.steps.as_ref()?;
    let count = steps.sample.len();
    let is_whole = steps.parts.iter().all(|each| {
        [&each.counts, &each.durations_ns].iter().all(|list| list.len() == count)
            && [&each.bytes, &each.gpu_ns].iter().all(|list| [0, count].contains(&list.len()))
            && each.part.kernel.is_none_or(|index| index < report.kernels.len())
    });
    (is_whole && count > 0).then_some(steps)
}

/// A loop of kernels may be cut at another level in a changed program. Its count then differs.
fn are_alike(one: &Steps, other: &Steps) -> bool {
    is_same_count(one.count as f64, other.count as f64)
        || one.name == other.name
            && (one.name.is_some() || one.typical.kernels == other.typical.kernels)
}

fn is_named(steps: &Steps) -> bool {
    let name = steps.name.as_deref().unwrap_or_default().to_lowercase();
    steps.source == StepSource::Ranges && ["#", "step", "iter"].iter().any(|it| name.contains(it))
}

fn code(kernel: &KernelRow) -> Option<(&str, &str)> {
    Some((&kernel.symbol, kernel.code.as_deref()?))
}

/// A kernel whose code is in every run is known by that. The others of one symbol are matched in the
/// order of their first launches.
fn kernel_keys<'a>(
    report: &'a Report,
    unchanged: &BTreeSet<(&str, &str)>,
) -> Vec<(KernelKey<'a>, KernelKind)> {
    let kernels = &report.kernels;
    let mut order = Vec::from_iter(0..kernels.len());
    order.sort_by_key(|index| {
        let KernelRow { symbol, label, .. } = &kernels[*index];
        (symbol, label.len(), label)
    });
    let mut keys = vec![Default::default(); kernels.len()];
    let mut uses = BTreeMap::new();
    for index in order {
        let kernel = &kernels[index];
        let stem =
            if kernel.symbol.is_empty() { &kernel.name } else { without_suffixes(&kernel.symbol) };
        let code = code(kernel).filter(|code| unchanged.contains(code));
        let number: &mut usize = uses.entry((stem, code)).or_default();
        *number += 1;
        keys[index] = ((stem, code, *number), KernelKind::of(&kernel.symbol));
    }
    keys
}

/// A compiler's suffix, such as `.intern.HASH`, changes from one build of a kernel to the next.
fn without_suffixes(symbol: &str) -> &str {
    match symbol.split_once('.') {
        Some((mangled, _)) if symbol.starts_with("_Z") => mangled,
        _ => symbol,
    }
}
