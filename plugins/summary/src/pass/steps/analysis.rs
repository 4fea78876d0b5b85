//! What one process's steps show: the warm-up, the typical step, the drift and the outliers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::series::{FIRST_STEPS, SLOWEST_STEPS, Series, Step};
use crate::pass::amount::{Amount, Kind, Part};
use crate::pass::durations::Durations;
use crate::pass::kernels::{KernelKind, Kernels};
use crate::pass::names::{Names, Subject};
use crate::ranks::Pace;
use crate::report::{Cause, StepSource, Times, sum};

/// A quartile of a normal distribution is this many standard deviations from its median.
const QUARTILE_DEVIATIONS: f64 = 0.675;
/// A step is slow if it exceeds the median by this share, and by so many standard deviations.
const MIN_EXCESS: f64 = 0.2;
const WARM_UP_DEVIATIONS: f64 = 3.0;
/// In so many first steps a program may set anything up.
const EARLY_STEPS: usize = 3;
const STALL_FACTOR: u64 = 4;
const OUTLIER_DEVIATIONS: f64 = 6.0;
/// A host's scheduler delays short steps by chance. An outlier exceeds the median by at least the
/// first of these, and by the second or half of the median.
const MIN_OUTLIER_NS: f64 = 200_000.0;
const CERTAIN_OUTLIER_NS: f64 = 5_000_000.0;
/// With fewer steps in each third of the run, a drift cannot be told from chance.
const MIN_DRIFT_STEPS: usize = 4;
const MIN_DRIFT: f64 = 0.05;
/// How many parts of each kind explain a difference.
const MAX_DIFFERENCES: usize = 3;

/// A part's amount in some steps, and in those that they are compared with.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::pass) struct Difference {
    pub(in crate::pass) part: Part,
    pub(in crate::pass) amount: Amount,
    pub(in crate::pass) usual: Amount,
}

impl Difference {
    pub(in crate::pass) fn extra_ns(&self) -> u64 {
        self.amount.ns.saturating_sub(self.usual.ns)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::pass) struct Outlier {
    pub(in crate::pass) number: u64,
    pub(in crate::pass) start: u64,
    pub(in crate::pass) ns: u64,
    pub(in crate::pass) median_ns: u64,
    /// The text of its range.
    pub(in crate::pass) label: Option<String>,
    /// Its excess, but for that in RCCL's kernels, where it waited for others.
    pub(in crate::pass) own_excess_ns: u64,
    pub(in crate::pass) differences: Vec<Difference>,
}

/// The first third of the steady steps against the last.
#[derive(Serialize, Deserialize)]
pub(in crate::pass) struct Drift {
    pub(in crate::pass) first_ns: u64,
    pub(in crate::pass) last_ns: u64,
    pub(in crate::pass) differences: Vec<Difference>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::pass) struct SampledStep {
    pub(in crate::pass) number: u64,
    pub(in crate::pass) start: u64,
    pub(in crate::pass) ns: u64,
    pub(in crate::pass) contents: Vec<(Part, Amount)>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::pass) struct StepsDigest {
    pub(in crate::pass) source: StepSource,
    /// That of the steps' ranges.
    pub(in crate::pass) name: Option<String>,
    pub(in crate::pass) first_number: u64,
    pub(in crate::pass) count: u64,
    pub(in crate::pass) warm_up: u64,
    pub(in crate::pass) warm_up_ns: u64,
    pub(in crate::pass) start: u64,
    pub(in crate::pass) end: u64,
    /// Of the steady steps, as is all the rest.
    pub(in crate::pass) times: Times,
    pub(in crate::pass) drift: Option<Drift>,
    pub(in crate::pass) outliers: Vec<Outlier>,
    /// How many outliers there are beyond those, and by how much they exceed the median together.
    pub(in crate::pass) more_outliers: (u64, u64),
    pub(in crate::pass) sample: Vec<SampledStep>,
}

type Amounts = BTreeMap<Part, Amount>;

pub(super) struct Analysis<'a> {
    pub(super) series: &'a Series,
    /// By id, each part under its final name.
    pub(super) parts: &'a [Part],
    pub(super) names: &'a Names,
    pub(super) kernels: &'a Kernels,
}

/// The lower quartile, the median and the upper quartile. There is at least one value.
fn quartiles(values: impl IntoIterator<Item = u64>) -> [u64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    [1, 2, 3].map(|quarters| values[(values.len() * quarters).div_ceil(4) - 1])
}

impl Analysis<'_> {
    fn amounts(&self, step: &Step) -> Amounts {
        let mut amounts = Amounts::new();
        for (id, amount) in step.amounts() {
            amounts.entry(self.parts[id as usize]).or_default().add(amount);
        }
        amounts
    }

    fn ns_in(&self, step: &Step, is_counted: impl Fn(&Part) -> bool) -> u64 {
        let counted = step.amounts().filter(|(id, _)| is_counted(&self.parts[*id as usize]));
        sum(counted.map(|(_, amount)| amount.ns))
    }

    fn kernel_ns(&self, step: &Step, kind: KernelKind) -> u64 {
        self.ns_in(step, |part| self.is_kernel_of(part, kind))
    }

    fn is_kernel_of(&self, part: &Part, kind: KernelKind) -> bool {
        matches!((part.kind, part.subject), (Kind::Kernel, Subject::Kernel(place)) if self.kernels.kind(place) == kind)
    }

    /// The durations of all steps but the first few.
    fn durations(&self, skipped: usize) -> Durations {
        let mut durations = self.series.later_durations.clone();
        self.series.first[skipped..].iter().for_each(|step| durations.add(step.ns));
        durations
    }

    /// How many of the first steps are warm-up: those that are slow, and early ones that set things up.
    pub(super) fn warm_up(&self) -> usize {
        let Series { first, count, source, sample, .. } = self.series;
        let all = self.durations(0);
        let median_ns = all.percentile(50) as f64;
        // The slow steps may be many, so only the fast side tells how steps vary.
        let deviation = (median_ns - all.percentile(25) as f64) / QUARTILE_DEVIATIONS;
        let slow_ns = median_ns + (WARM_UP_DEVIATIONS * deviation).max(MIN_EXCESS * median_ns);
        let is_slow = |step: &Step| step.ns as f64 > slow_ns;
        let sets_up = |step: &Step| self.ns_in(step, is_set_up) as f64 > median_ns / 10.0;
        let always_sets_up = 2 * sample.iter().filter(|step| sets_up(step)).count() > sample.len();

        let early = &first[..first.len().min((*count as usize / 10).max(EARLY_STEPS))];
        let last_set_up = early.iter().rposition(|step| sets_up(step)).filter(|_| !always_sets_up);
        let mut warm_up = last_set_up.map_or(0, |last| last + 1);
        // Without ranges the first step begins at its first launch, so it lacks what the host did before.
        if *source != StepSource::Ranges {
            let is_cut_short = |step: &Step| (step.ns as f64) < (1.0 - MIN_EXCESS) * median_ns;
            if first.get(1).is_some_and(|step| is_slow(step)) {
                warm_up = warm_up.max(2);
            } else if first.first().is_some_and(|step| is_cut_short(step)) {
                warm_up = warm_up.max(1);
            }
        }
        // A warm-up settles. Past its first steps, one that is far slower than the last is a stall.
        let is_stall = |index: usize| {
            index >= EARLY_STEPS && first[index].ns / STALL_FACTOR > first[index - 1].ns
        };
        while first.get(warm_up).is_some_and(|step| is_slow(step)) && !is_stall(warm_up) {
            warm_up += 1;
        }
        warm_up.min(*count as usize / 2).min(FIRST_STEPS)
    }

    /// The steady steps of the sample, of which there is at least one.
    fn steady_sample(&self, warm_up: usize) -> Vec<&Step> {
        let is_steady = |step: &&Arc<Step>| step.number >= warm_up as u64;
        let sample = Vec::from_iter(self.series.sample.iter().filter(is_steady).map(Arc::as_ref));
        if !sample.is_empty() {
            return sample;
        }
        self.kept(warm_up).collect()
    }

    fn kept(&self, warm_up: usize) -> impl Iterator<Item = &Step> {
        self.series.first[warm_up..].iter().chain(&self.series.slowest).map(Arc::as_ref)
    }

    pub(super) fn pace(&self, warm_up: usize) -> Pace {
        let sample = self.steady_sample(warm_up);
        let own_ns =
            |step: &&Step| step.ns.saturating_sub(self.kernel_ns(step, KernelKind::Collective));
        Pace {
            compute_ns: quartiles(
                sample.iter().map(|step| self.kernel_ns(step, KernelKind::Program)),
            ),
            own_ns: quartiles(sample.iter().map(own_ns)),
        }
    }

    pub(super) fn digest(
        &self,
        warm_up: usize,
        name: Option<String>,
        first_number: u64,
    ) -> StepsDigest {
        let series = self.series;
        let durations = self.durations(warm_up);
        let sample =
            Vec::from_iter(self.steady_sample(warm_up).into_iter().map(|step| SampledStep {
                number: first_number + step.number,
                start: step.start,
                ns: step.ns,
                contents: self.amounts(step).into_iter().collect(),
            }));
        let mut times = durations.times();
        if sample.len() as u64 == durations.count() {
            [times.p25_ns, times.median_ns, times.p75_ns] =
                quartiles(sample.iter().map(|it| it.ns));
        }

        let limit_ns = outlier_limit_ns(&times);
        let mut slow = Vec::from_iter(self.kept(warm_up).filter(|step| step.ns > limit_ns));
        let has_unkept = series.slowest.get(SLOWEST_STEPS - 1).is_some_and(|it| it.ns > limit_ns);
        let (count, total_ns) = if has_unkept {
            durations.beyond(limit_ns)
        } else {
            // What a pause of the recording hides is no fault of the program's.
            slow.retain(|step| self.ns_in(step, |part| part.cause() == Some(Cause::Paused)) == 0);
            (slow.len() as u64, sum(slow.iter().map(|step| step.ns)))
        };
        slow.sort_by_key(|step| Reverse(step.ns));
        slow.truncate(SLOWEST_STEPS);
        let more = count.saturating_sub(slow.len() as u64);
        let more_ns = total_ns.saturating_sub(sum(slow.iter().map(|step| step.ns)));

        let typical = medians(&sample);
        let outlier = |step: &Step| self.outlier(step, first_number, &typical, times.median_ns);
        StepsDigest {
            source: series.source,
            name,
            first_number,
            count: series.count,
            warm_up: warm_up as u64,
            warm_up_ns: sum(series.first[..warm_up].iter().map(|step| step.ns)),
            start: series.start.gpu,
            end: series.end.gpu,
            drift: drift(&sample),
            outliers: slow.into_iter().map(outlier).collect(),
            more_outliers: (more, more_ns.saturating_sub(more.saturating_mul(times.median_ns))),
            times,
            sample,
        }
    }

    fn outlier(
        &self,
        step: &Step,
        first_number: u64,
        typical: &Amounts,
        median_ns: u64,
    ) -> Outlier {
        let excess_ns = step.ns.saturating_sub(median_ns);
        let differences = differences(&self.amounts(step), typical, excess_ns);
        let is_collective =
            |each: &&Difference| self.is_kernel_of(&each.part, KernelKind::Collective);
        let waiting_ns = sum(differences.iter().filter(is_collective).map(Difference::extra_ns));
        Outlier {
            number: first_number + step.number,
            start: step.start,
            ns: step.ns,
            median_ns,
            label: step.label.map(|name| self.names.own_text(name)),
            own_excess_ns: excess_ns.saturating_sub(waiting_ns),
            differences,
        }
    }
}

/// Whether it is idle time for something that a program does once.
fn is_set_up(part: &Part) -> bool {
    match (part.cause(), part.subject) {
        (Some(Cause::CodeLoading | Cause::StartUp), _) => true,
        (Some(Cause::OtherCalls), Subject::Call(call)) => call.name().contains("GraphInstantiate"),
        _ => false,
    }
}

fn outlier_limit_ns(times: &Times) -> u64 {
    let median_ns = times.median_ns as f64;
    let deviation = (times.p75_ns - times.p25_ns) as f64 / (2.0 * QUARTILE_DEVIATIONS);
    let floors = [MIN_EXCESS * median_ns, MIN_OUTLIER_NS, CERTAIN_OUTLIER_NS.min(median_ns / 2.0)];
    (median_ns + floors.into_iter().fold(OUTLIER_DEVIATIONS * deviation, f64::max)) as u64
}

/// For each part, its median amount in a step.
fn medians(steps: &[SampledStep]) -> Amounts {
    let mut by_part = BTreeMap::<Part, Vec<&Amount>>::new();
    for (part, amount) in steps.iter().flat_map(|step| &step.contents) {
        by_part.entry(*part).or_default().push(amount);
    }
    let median = |amounts: &[&Amount], field: fn(&Amount) -> u64| {
        let absent = std::iter::repeat_n(0, steps.len() - amounts.len());
        quartiles(amounts.iter().map(|amount| field(amount)).chain(absent))[1]
    };
    let typical = |(part, amounts): (Part, Vec<&Amount>)| {
        let count = median(&amounts, |amount| amount.count);
        let ns = median(&amounts, |amount| amount.ns);
        let bytes = median(&amounts, |amount| amount.bytes);
        (part, Amount { count, ns, bytes, ..Amount::default() })
    };
    by_part.into_iter().map(typical).collect()
}

/// The parts that take longer than usual by a tenth of the excess or more, the largest first.
fn differences(amounts: &Amounts, usual: &Amounts, excess_ns: u64) -> Vec<Difference> {
    let difference = |(part, amount): (&Part, &Amount)| Difference {
        part: *part,
        amount: *amount,
        usual: usual.get(part).copied().unwrap_or_default(),
    };
    let mut all = Vec::from_iter(amounts.iter().map(difference));
    // The time of a wait is that of the work which it waits for.
    all.retain(|each| each.part.kind != Kind::Synchronize && each.extra_ns() > 0);
    all.sort_by_key(|each| Reverse(each.extra_ns()));
    let (mut ranges, mut of_gpus): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|each| each.part.kind == Kind::Range);
    // Of the nested ranges that hold most of the excess, the innermost says most.
    ranges.retain(|range| range.extra_ns() >= excess_ns / 2);
    let innermost = ranges.into_iter().min_by_key(|range| range.amount.ns);
    let large = of_gpus.iter().take_while(|each| each.extra_ns() >= excess_ns / 10).count();
    of_gpus.truncate(large.clamp(1, MAX_DIFFERENCES));
    of_gpus.extend(innermost);
    of_gpus
}

fn drift(sample: &[SampledStep]) -> Option<Drift> {
    let third = Some(sample.len() / 3).filter(|third| *third >= MIN_DRIFT_STEPS)?;
    let (first, last) = (&sample[..third], &sample[sample.len() - third..]);
    let [early, late] = [first, last].map(|steps| quartiles(steps.iter().map(|step| step.ns)));
    let change_ns = late[1].abs_diff(early[1]);
    let are_apart = late[0] > early[2] || late[2] < early[0];
    if !are_apart || (change_ns as f64) < MIN_DRIFT * early[1] as f64 {
        return None;
    }
    let (slower, faster) = if late[1] > early[1] { (last, first) } else { (first, last) };
    let differences = differences(&medians(slower), &medians(faster), change_ns);
    Some(Drift { first_ns: early[1], last_ns: late[1], differences })
}
