//! Judging each row: what is compared, how much noise is allowed for, and what may fail the gate.
//!
//! A gate has hundreds of rows, and each is a chance of a false alarm. The program's kernels are timed
//! by a GPU and vary little, so each of them may fail by itself. What the host times varies much, and
//! a wait even grows when the host gets faster. Such a row fails only if it made the step slower.

use std::collections::{BTreeMap, BTreeSet};

use super::kind::Kind;
use super::measures::{self, Key, Measure, Side};
use super::noise::{
    Basis, EXACT_BASES, Estimate, FEW, HOST_ALLOWANCE, HOST_BASES, LEAST_CHANGE,
    OWN_CODE_ALLOWANCE, Sample, estimates, mean,
};
use super::row::{Row, Unit, View};
use super::runs::{Run, Runs, is_same_count};
use super::step::{self, FOLLOWING_SHARE, Step};
use crate::pass::KernelKind;
use crate::report::{PartKind, PhaseName, sum};

pub(super) const STEP: &str = "a step";
pub(super) const WHOLE_RUN: &str = "the whole run";
const ALL_KERNELS: &str = "all kernels";
const KERNELS_OF_STEP: &str = "a step's kernels";

/// By how much two single runs may differ in a kernel that ran once or twice.
const FEW_KERNELS_ALLOWANCE: f64 = 0.05;
/// A thread that shares its core with one of the runtime's loses up to this in every step of a run.
/// Anything on the host that is shorter has to double.
const HOST_ALLOWANCE_NS: f64 = 200_000.0;
/// One event on the host may have waited for a disk, and one copy for its pages.
const FEW_ON_HOST_ALLOWANCE_NS: f64 = 1e9;
const FEW_COPIES_ALLOWANCE: f64 = 3.0;
/// All of a name's events on the host together have to change by this, and by this share of the whole.
const LEAST_TOTAL_NS: f64 = 1e6;
const LEAST_SHARE: f64 = 0.005;
/// A row on the host counts only if it adds this share to the step.
const COUNTING_SHARE: f64 = 0.03;
/// This share of a range's occurrences may hold an outlier.
const OUTLIER_SHARE: f64 = 0.05;
/// A range's GPU time counts as exact if no more of it than this may depend on the host.
const EXACT_HOST_SHARE: f64 = 0.1;

/// One name's measures in the runs of each side that have it.
type Measures<'a> = [Vec<Measure<'a>>; 2];

/// A whole that rows are parts of: its time in A, and its change as a fraction.
#[derive(Clone, Copy, Default)]
struct Whole {
    ns: f64,
    change: f64,
}

impl Whole {
    fn share(&self, extra_ns: f64) -> f64 {
        extra_ns / self.ns.max(1.0)
    }

    fn follows(&self, extra_ns: f64) -> bool {
        self.change >= FOLLOWING_SHARE * self.share(extra_ns)
    }
}

struct Judge<'a> {
    runs: &'a Runs<'a>,
    /// Whether the user chose the kinds of row, and so wants each of them to count.
    has_chosen_kinds: bool,
    limit: Option<f64>,
    /// The time of all steps, or with none that of the run, summed over the processes.
    pace: Whole,
    kernels: Whole,
    /// By how much B's longest kernels and copies exceed A's, together.
    outliers_ns: f64,
}

/// The rows of these kinds, or of all if none is given.
pub(super) fn rows(runs: &Runs<'_>, kinds: &[Kind], limit: Option<f64>) -> Vec<Row> {
    let mut by_key = BTreeMap::<Key<'_>, Measures<'_>>::new();
    let with_steps = runs.steps_hold_all_work();
    for (side, of_side) in runs.sides.iter().enumerate() {
        for (key, measure) in of_side.iter().flat_map(|run| measures::of_run(run, with_steps)) {
            by_key.entry(key).or_default()[side].push(measure);
        }
    }
    let work = by_key
        .values()
        .filter(|[a, b]| !b.is_empty() && a.first().is_some_and(|it| it.kind <= Kind::Copy));
    let mut judge = Judge {
        runs,
        has_chosen_kinds: !kinds.is_empty(),
        limit,
        pace: Whole::default(),
        kernels: Whole::default(),
        outliers_ns: work.clone().map(extra_of_longest_ns).sum(),
    };
    let is_wanted = |kind: Kind| kinds.is_empty() || kinds.contains(&kind);

    let mut rows = judge.pace_rows();
    if !is_wanted(Kind::Total) {
        rows.clear();
    }
    let kernel_rows = judge.kernel_totals(work.map(chance_of_total_ns).fold(0.0, f64::hypot));
    // Only their total shows a kernel that has taken another's place.
    if is_wanted(Kind::Total) || is_wanted(Kind::Kernel) {
        rows.extend(kernel_rows);
    }
    rows.extend(
        by_key
            .values()
            .filter_map(|measures| judge.row(measures))
            .filter(|row| is_wanted(row.kind)),
    );
    rows
}

fn mean_of<T>(items: &[T], value: impl Fn(&T) -> f64) -> f64 {
    mean(&Vec::from_iter(items.iter().map(value)))
}

fn extra_of_longest_ns(measures: &Measures<'_>) -> f64 {
    let [a, b] =
        measures.each_ref().map(|side| mean_of(side, |it| it.max_ns as f64 - it.side.mean_ns));
    (b - a).max(0.0)
}

/// How much one kernel's variation adds to that of all kernels' total.
fn chance_of_total_ns(measures: &Measures<'_>) -> f64 {
    let [a, b] = measures.each_ref().map(|side| Vec::from_iter(side.iter().map(|it| it.whole)));
    let count = a[0].count().min(b[0].count()) as f64;
    let estimate = Estimate::new(Basis::All, [&a, &b]).filter(|_| measures[0][0].host_share == 0.0);
    estimate.map_or(0.0, |estimate| count * estimate.chance_ns)
}

impl Judge<'_> {
    fn total_row(
        &self,
        name: &str,
        side: impl Fn(&Run<'_>) -> Option<Side>,
        views: &[View],
    ) -> Option<Row> {
        let sides =
            self.runs.sides.each_ref().map(|runs| Side::mean_of(runs.iter().filter_map(&side)));
        sides
            .iter()
            .any(Option::is_some)
            .then(|| Row::new(Kind::Total, name, sides, views, self.limit))
    }

    /// The rows of a step and of the whole run. It sets `pace`.
    fn pace_rows(&mut self) -> Vec<Row> {
        let runs = self.runs;
        let step = Step::new(runs);

        let duration = |run: &Run<'_>| Some(Sample::of_figure(run.report.duration_ns as f64));
        let run_view = |estimate: Estimate| {
            let allowance_ns = FEW_ON_HOST_ALLOWANCE_NS.max(HOST_ALLOWANCE * estimate.a_ns);
            let estimate = estimate.on_host(estimate.a_ns, runs.host_slowness);
            // Where there are steps, the rest of a run is mostly its start-up.
            let may_fail = !runs.has_steps() || self.has_chosen_kinds && !runs.has_other_length;
            View {
                may_fail,
                least_ns: LEAST_TOTAL_NS,
                ..View::new(Unit::Run, estimate.allowing(allowance_ns))
            }
        };
        let run_views = Vec::from_iter(
            estimates(&runs.sides, &[Basis::All], duration).into_iter().map(run_view),
        );

        let run_pace = run_views.first().map(|view| (view.estimate.a_ns, view.estimate.change()));
        if let Some((ns, change)) = step.as_ref().map(|it| (it.ns, it.sure_change)).or(run_pace) {
            let count = mean_of(&runs.sides[0], |run| {
                run.steps.map_or(1, |steps| steps.count) as f64
                    * run.processes_with_work().max(1) as f64
            });
            self.pace = Whole { ns: count * ns, change };
        }
        let step_views = step.map(|step| step.views).unwrap_or_default();
        let of_run = |run: &Run<'_>| {
            (run.report.duration_ns > 0).then(|| Side::of_sum(1, run.report.duration_ns))
        };
        let rows = [
            self.total_row(STEP, step::side, &step_views),
            self.total_row(WHOLE_RUN, of_run, &run_views),
        ];
        rows.into_iter().flatten().collect()
    }

    /// The rows of the program's kernels in a step and in the run. It sets `kernels`.
    fn kernel_totals(&mut self, chance_ns: f64) -> Vec<Row> {
        let runs = self.runs;
        let has_steps = runs.steps_hold_all_work();
        let in_steps = |run: &Run<'_>| kernel_ns_in_steps(run).filter(|_| has_steps);
        let of_steps =
            |run: &Run<'_>| Some(Sample::of_values(in_steps(run)?.into_iter().map(|ns| ns as f64)));
        let step_views = estimates(&runs.sides, EXACT_BASES, of_steps);
        let step_views = Vec::from_iter(step_views.into_iter().map(|it| View::new(Unit::Step, it)));

        let total_ns =
            |run: &Run<'_>| Some(all_kernels_ns(run, runs.has_named_steps)).filter(|ns| *ns > 0);
        let of_run = |run: &Run<'_>| Some(Sample::of_figure(total_ns(run)? as f64));
        let run_view = |estimate: Estimate| {
            let estimate =
                estimate.allowing(FEW_KERNELS_ALLOWANCE * estimate.a_ns).at_least(chance_ns);
            View { may_fail: !runs.has_other_length, ..View::new(Unit::Run, estimate) }
        };
        let run_views =
            Vec::from_iter(estimates(&runs.sides, &[Basis::All], of_run).into_iter().map(run_view));

        if let Some(View { estimate, .. }) = run_views.first() {
            let of_step = step_views.last().filter(|_| runs.has_other_length);
            let change = of_step.map_or(estimate.change(), |view| view.estimate.change());
            self.kernels = Whole { ns: estimate.a_ns, change };
        }
        let step_side = |run: &Run<'_>| {
            let times_ns = in_steps(run)?;
            let count = run.steady_steps();
            Some(Side::of_sum(count, (mean_of(&times_ns, |ns| *ns as f64) * count as f64) as u64))
        };
        let run_side = |run: &Run<'_>| Some(Side::of_sum(1, total_ns(run)?));
        let rows = [
            self.total_row(KERNELS_OF_STEP, step_side, &step_views),
            self.total_row(ALL_KERNELS, run_side, &run_views),
        ];
        rows.into_iter().flatten().collect()
    }

    fn row(&self, measures: &Measures<'_>) -> Option<Row> {
        let latest = measures[1].first().or(measures[0].first())?;
        let sides = measures.each_ref().map(|side| Side::mean_of(side.iter().map(|it| it.side)));
        let views =
            if measures.iter().any(Vec::is_empty) { Vec::new() } else { self.views(measures) };
        Some(Row::new(latest.kind, latest.name, sides, &views, self.limit))
    }

    /// Both sides have the row.
    fn views(&self, measures: &Measures<'_>) -> Vec<View> {
        let kind = measures[0][0].kind;
        let host_share = mean_of(&measures[0], |it| it.host_share);
        let bases = if host_share <= EXACT_HOST_SHARE { EXACT_BASES } else { HOST_BASES };
        let means =
            |value: fn(&Measure<'_>) -> f64| measures.each_ref().map(|side| mean_of(side, value));
        let [count, later_count] = means(|it| it.side.count as f64);
        let steps =
            mean_of(&self.runs.sides[0], |run| run.steps.map_or(0, |steps| steps.count) as f64);
        let is_in_steps = measures.iter().flatten().all(|it| it.in_steps.is_some());
        let subject = Subject {
            kind,
            host_share,
            count,
            has_few_events: count.min(later_count) < FEW as f64,
            // Calls, and all rows of a job, are only known for the whole run.
            is_steady: is_in_steps || count >= steps / 2.0,
            is_in_steps,
        };

        let mut views = Vec::new();
        let mut add = |unit: Unit, units: f64, sample: fn(&Measure<'_>) -> Option<Sample>| {
            let estimates = estimates(measures, bases, sample).into_iter();
            views.extend(estimates.map(|estimate| self.view(&subject, unit, units, estimate)));
        };
        if is_in_steps {
            let [before, after] =
                means(|it| it.in_steps.as_ref().map_or(0.0, |it| it.count_per_step));
            // Fewer and larger launches are each slower, and may still be faster together.
            if is_same_count(before, after) {
                add(Unit::Each, count, |it| Some(it.in_steps.as_ref()?.each));
            } else {
                add(Unit::Step, steps, |it| Some(it.in_steps.as_ref()?.per_step));
            }
        } else {
            add(Unit::Each, count, |it| Some(it.whole));
        }
        let is_more_frequent = later_count > count && !is_same_count(count, later_count);
        if kind <= Kind::Copy && is_more_frequent && !self.runs.has_other_length {
            add(Unit::Run, 1.0, |it| Some(it.whole.times(it.side.count as f64)));
        }
        views
    }

    /// A's run has so many `units`.
    fn view(&self, subject: &Subject, unit: Unit, units: f64, mut estimate: Estimate) -> View {
        let &Subject { kind, host_share, has_few_events, .. } = subject;
        let is_exact = host_share <= EXACT_HOST_SHARE;
        let a_ns = estimate.a_ns;
        if kind == Kind::RangeGpu && !subject.is_in_steps && !has_few_events {
            // The report has no distribution of such a range's GPU time.
            estimate = estimate.at_least(self.outliers_ns * OUTLIER_SHARE.max(1.0 / subject.count));
        }
        let is_own_code = kind == Kind::Range && subject.is_in_steps;
        let of_host_ns = match (kind, has_few_events) {
            (Kind::RangeGpu, true) => FEW_COPIES_ALLOWANCE * a_ns,
            (_, true) => FEW_ON_HOST_ALLOWANCE_NS.max(HOST_ALLOWANCE * a_ns),
            (_, false) => {
                let allowance = if is_own_code { OWN_CODE_ALLOWANCE } else { HOST_ALLOWANCE };
                (allowance * a_ns).max(HOST_ALLOWANCE_NS.min(a_ns).min(estimate.b_ns))
            }
        };
        let of_gpu_ns = a_ns * if has_few_events { FEW_KERNELS_ALLOWANCE } else { LEAST_CHANGE };
        estimate = estimate.allowing(host_share * of_host_ns + (1.0 - host_share) * of_gpu_ns);

        let extra_ns = units * estimate.change_ns();
        let is_of_steps = subject.is_steady || !self.runs.has_named_steps;
        let counts_outside_steps = |whole: Whole| {
            !self.runs.has_other_length
                && self.limit.is_some_and(|limit| whole.share(extra_ns) > limit)
        };
        if is_exact {
            // More launches of one kernel may be fewer of another.
            let counts = unit == Unit::Each
                || self.kernels.share(extra_ns) >= LEAST_SHARE && self.kernels.follows(extra_ns);
            let may_fail = counts && (is_of_steps || counts_outside_steps(self.kernels));
            return View {
                may_fail,
                least_ns: estimate.noise_ns.min(of_gpu_ns),
                ..View::new(unit, estimate)
            };
        }
        let least_ns = LEAST_TOTAL_NS.max(LEAST_SHARE * self.pace.ns) / units.max(1.0);
        // Calls are what the host's speed is measured by.
        let by_speed_ns = if kind == Kind::Call { 0.0 } else { host_share * a_ns };
        estimate = estimate.on_host(by_speed_ns, self.runs.host_slowness);
        if !is_own_code {
            estimate = estimate.waiting();
        }
        let slows_the_step =
            self.pace.share(extra_ns) >= COUNTING_SHARE && self.pace.follows(extra_ns);
        let slows_the_kernels = kind == Kind::RangeGpu && self.kernels.follows(extra_ns);
        // The calls that the steps have by name are their synchronizes, which only wait for other rows.
        let is_wait = kind == Kind::Call && subject.is_in_steps;
        let may_fail = if self.has_chosen_kinds {
            subject.is_steady || !self.runs.has_other_length
        } else {
            subject.is_steady && !is_wait && (slows_the_step || slows_the_kernels)
        };
        let has_one_level = has_few_events || kind == Kind::RangeGpu && !subject.is_in_steps;
        View { may_fail, least_ns, ..View::new(unit, estimate.at_least(least_ns)) }
            .on_the_host(has_one_level)
    }
}

/// What all views of one row have in common.
struct Subject {
    kind: Kind,
    host_share: f64,
    /// Its events in A.
    count: f64,
    has_few_events: bool,
    /// Whether it belongs to the steady steps. With no steps, everything does.
    is_steady: bool,
    /// Whether its samples are of those steps.
    is_in_steps: bool,
}

/// For each sampled step, the time of the program's kernels. Nothing, if the steps have none.
fn kernel_ns_in_steps(run: &Run<'_>) -> Option<Vec<u64>> {
    let steps = run.steps?;
    let own = BTreeSet::from_iter(
        (0..run.kernels.len()).filter(|it| run.kernels[*it].1 == KernelKind::Program),
    );
    let parts = Vec::from_iter(steps.parts.iter().filter(|each| {
        each.part.kind == PartKind::Kernel
            && each.part.kernel.is_some_and(|index| own.contains(&index))
    }));
    let of_step = |index: usize| sum(parts.iter().map(|part| part.durations_ns[index]));
    (!parts.is_empty()).then(|| (0..steps.sample.len()).map(of_step).collect())
}

/// The time of the program's kernels. `without_tuning` leaves out what the warm-up's steps launch
/// beyond a typical step, which varies where a library tunes its kernels.
fn all_kernels_ns(run: &Run<'_>, without_tuning: bool) -> u64 {
    let kernels = run.report.kernels.iter().zip(&run.kernels);
    let own = kernels.filter(|(_, (_, kind))| *kind == KernelKind::Program);
    let total_ns = sum(own.map(|(kernel, _)| kernel.times.total_ns));
    let warm_up = run.steps.zip(run.report.phase(PhaseName::WarmUp)).filter(|_| without_tuning);
    let Some((steps, phase)) = warm_up else { return total_ns };
    let usual_ns =
        steps.warm_up.saturating_mul(steps.typical.kernel_ns).saturating_mul(phase.processes);
    let in_steps_ns = phase.kernel_ns.min(steps.warm_up_ns.saturating_mul(phase.processes));
    total_ns.saturating_sub(in_steps_ns.saturating_sub(usual_ns))
}
