//! Telling a change from noise.
//!
//! A run gives a [`Sample`] of each quantity, such as a step's duration. Three things make two runs
//! differ by chance, and the noise is the largest of them:
//!
//! - The events within a run vary. That gives a standard error.
//! - Whole runs vary, with clocks, placement and load. Several runs on a side show by how much.
//! - One run on each side cannot show that, so each sample has an *allowance* for it. The allowance
//!   shrinks as more runs are given.
//!
//! Other programs on a machine only ever add time. They preempt some events and not others, so the
//! quickest events of a run say most about the program itself. Those can be trusted as far as they
//! agree with each other, and as far as the host had the same speed on both sides.

use serde::Serialize;

use crate::report::Times;

/// With fewer events than this, their variation says nothing.
pub(super) const FEW: u64 = 3;
const FEW_FOR_SHAPE: u64 = 8;
/// No change below both of these counts, however exact the runs are.
pub(super) const LEAST_CHANGE: f64 = 0.02;
const LEAST_CHANGE_NS: f64 = 500.0;
/// The runs show how whole runs vary once there are this many beyond one on each side.
const TELLING_RUNS: usize = 4;
/// By how much two single runs may differ in a step's own code, and in all else that depends on the host.
pub(super) const OWN_CODE_ALLOWANCE: f64 = 0.1;
pub(super) const HOST_ALLOWANCE: f64 = 0.25;
/// A slower host may slow the program's code by so many times as much as it slows the runtime's calls.
const SLOWNESS_MARGIN: f64 = 1.5;
/// A run counts as loaded if its median event is this much slower than its quickest ones.
const LOADED_DELAY: f64 = 0.1;
/// The quickest events may have been slowed by so many times their own spread.
const QUIET_SPREADS: f64 = 1.5;
const LOADED_SPREADS: f64 = 5.0;
/// The quickest events are at least so many, unless that is more than half of all.
const LEAST_QUICKEST: usize = 5;

pub(super) const EXACT_BASES: &[Basis] = &[Basis::MiddleHalf, Basis::All];
pub(super) const HOST_BASES: &[Basis] = &[Basis::Quickest, Basis::MiddleHalf, Basis::All];

/// Which of a run's events a figure is the mean of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Basis {
    /// The quickest tenth.
    Quickest,
    MiddleHalf,
    All,
}

impl Basis {
    /// The places of its events, among so many that are in order. There is at least one.
    pub(super) fn places(self, count: usize) -> std::ops::Range<usize> {
        match self {
            Self::Quickest => 0..count.div_ceil(10).max(LEAST_QUICKEST).min(count.div_ceil(2)),
            Self::MiddleHalf => count / 4..count - count / 4,
            Self::All => 0..count,
        }
    }
}

#[derive(Clone, Copy)]
struct Level {
    ns: f64,
    /// The square of its standard error.
    variance: f64,
}

/// What one run says of one quantity.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    count: u64,
    /// By [`Basis`]. A level that the report does not have is `None`.
    levels: [Option<Level>; 3],
    /// The minimum and the quartiles, if there are enough events for them to say something.
    shape: Option<[f64; 4]>,
    load: Load,
}

/// What the spread of a run's events says of the load on its machine.
#[derive(Clone, Copy, Default)]
struct Load {
    /// By how much it may have slowed even the quickest events.
    disturbance_ns: f64,
    /// By how much the median event is slower than those.
    delay_ns: f64,
}

impl Load {
    /// The `count` quickest events have this mean, and lie this far apart. Where load left them alone
    /// they lie close together, however wide the rest spread.
    fn new(count: usize, quickest_ns: f64, spread_ns: f64, median_ns: f64) -> Self {
        let delay_ns = (median_ns - quickest_ns).max(0.0);
        let is_loaded = delay_ns > LOADED_DELAY * quickest_ns;
        let spreads = if is_loaded { LOADED_SPREADS } else { QUIET_SPREADS };
        // More events lie further apart, and are no less sure for it.
        let weight = (LEAST_QUICKEST as f64 / count.max(LEAST_QUICKEST) as f64).sqrt();
        Self { disturbance_ns: spreads * weight * spread_ns, delay_ns }
    }
}

impl Sample {
    /// The sample of these values, of which there is at least one.
    pub(super) fn of_values(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let count = values.len();
        let level = |basis: Basis| {
            let chosen = &values[basis.places(count)];
            // The error of a trimmed mean follows from the variance of the winsorized values.
            let (least, most) = (chosen[0], chosen[chosen.len() - 1]);
            let winsorized = Vec::from_iter(values.iter().map(|value| value.clamp(least, most)));
            let variance = squared_deviations(&winsorized) / (chosen.len() as f64).powi(2);
            Some(Level { ns: mean(chosen), variance })
        };
        let shape = [0, 1, 2, 3].map(|quarters| values[(count * quarters).div_ceil(4).max(1) - 1]);
        let quickest = &values[Basis::Quickest.places(count)];
        let spread_ns = quickest[quickest.len() - 1] - quickest[0];
        Self {
            count: count as u64,
            load: Load::new(quickest.len(), mean(quickest), spread_ns, shape[2]),
            levels: [Basis::Quickest, Basis::MiddleHalf, Basis::All].map(level),
            shape: (count as u64 >= FEW_FOR_SHAPE).then_some(shape),
        }
    }

    /// The sample of `count` timed events. The lower quartile stands for the quickest.
    pub(super) fn of_times(times: &Times, count: u64) -> Self {
        let shape = [times.min_ns, times.p25_ns, times.median_ns, times.p75_ns].map(|ns| ns as f64);
        let [min_ns, p25_ns, median_ns, _] = shape;
        let quickest = Level { ns: p25_ns, variance: (median_ns - min_ns).powi(2) / count as f64 };
        let all = Level {
            ns: times.total_ns as f64 / count as f64,
            variance: (times.deviation_ns as f64).powi(2) / count as f64,
        };
        Self {
            count,
            load: Load::new(count as usize / 4, p25_ns, p25_ns - min_ns, median_ns),
            levels: [(count >= FEW).then_some(quickest), None, Some(all)],
            shape: (count >= FEW_FOR_SHAPE).then_some(shape),
        }
    }

    /// A figure that has no events behind it, such as a total.
    pub(super) fn of_figure(ns: f64) -> Self {
        let levels = [None, None, Some(Level { ns, variance: 0.0 })];
        Self { count: 1, levels, shape: None, load: Load::default() }
    }

    /// The sample of the sum of so many of its events.
    pub(super) fn times(&self, count: f64) -> Self {
        let scaled =
            |level: Level| Level { ns: level.ns * count, variance: level.variance * count * count };
        let levels = self.levels.map(|level| level.map(scaled));
        Self { levels, shape: None, load: Load::default(), ..*self }
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }
}

/// A quantity on both sides.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) basis: Basis,
    pub(super) a_ns: f64,
    pub(super) b_ns: f64,
    /// How far apart the two may be, as far as the runs themselves show.
    pub(super) chance_ns: f64,
    /// The same, with the floors.
    pub(super) noise_ns: f64,
    /// That of the slower side.
    load: Load,
    extra_runs: usize,
}

impl Estimate {
    /// Nothing, if a run lacks that level or A's is 0. Each side has at least one sample.
    pub(super) fn new(basis: Basis, [a, b]: [&[Sample]; 2]) -> Option<Self> {
        let levels = |samples: &[Sample]| -> Option<Vec<Level>> {
            samples.iter().map(|sample| sample.levels[basis as usize]).collect()
        };
        let sides = [levels(a)?, levels(b)?];
        let values = sides.each_ref().map(|side| Vec::from_iter(side.iter().map(|it| it.ns)));
        let [a_ns, b_ns] = values.each_ref().map(|values| mean(values));
        if a_ns <= 0.0 {
            return None;
        }

        let variance_of_mean = |side: &Vec<Level>| {
            side.iter().map(|level| level.variance).sum::<f64>() / (side.len() as f64).powi(2)
        };
        let count = a.iter().chain(b).map(Sample::count).min()?;
        // Three standard errors, widened for small samples about as Student's t is.
        let errors = if count < FEW { 3.0 } else { 3.0 + 16.0 / (count - 1) as f64 };
        let by_variance = errors * sides.iter().map(variance_of_mean).sum::<f64>().sqrt();
        let within_ns =
            by_shape([a, b], [a_ns, b_ns]).map_or(by_variance, |it| it.min(by_variance));

        let extra_runs = a.len() + b.len() - 2;
        let mut chance_ns = within_ns;
        if extra_runs > 0 {
            let squares: f64 = values.iter().map(|values| squared_deviations(values)).sum();
            let variance = squares / extra_runs as f64;
            let error_ns = (variance / a.len() as f64 + variance / b.len() as f64).sqrt();
            chance_ns = chance_ns.max((3.0 + 4.0 / extra_runs as f64) * error_ns);
        }
        let noise_ns = chance_ns.max(LEAST_CHANGE * a_ns).max(LEAST_CHANGE_NS);
        let slower = if b_ns > a_ns { b } else { a };
        let mean_of = |field: fn(&Load) -> f64| {
            mean(&Vec::from_iter(slower.iter().map(|sample| field(&sample.load))))
        };
        let load = Load {
            disturbance_ns: mean_of(|load| load.disturbance_ns),
            delay_ns: mean_of(|load| load.delay_ns),
        };
        Some(Self { basis, a_ns, b_ns, chance_ns, noise_ns, load, extra_runs })
    }

    /// Allows for load on the host, and for `host_ns` of A's time to follow the host's speed.
    /// `slowness` is the time that the same work takes in B, as a multiple of that in A.
    pub(super) fn on_host(self, host_ns: f64, slowness: f64) -> Self {
        let by_speed_ns = SLOWNESS_MARGIN * (slowness - 1.0) * host_ns;
        // A slower host explains no change for the better.
        self.allowing(self.load.disturbance_ns).at_least(by_speed_ns * self.change_ns().signum())
    }

    /// Allows for load to have delayed every event, as it does those that wait for a thread to wake.
    pub(super) fn waiting(self) -> Self {
        self.allowing(2.0 * self.load.delay_ns)
    }

    /// Allows for two single runs to differ by this much. More runs need less of that.
    pub(super) fn allowing(self, allowance_ns: f64) -> Self {
        self.at_least(allowance_ns * 2.0 / (2 + self.extra_runs) as f64)
    }

    pub(super) fn at_least(self, noise_ns: f64) -> Self {
        Self { noise_ns: self.noise_ns.max(noise_ns), ..self }
    }

    /// Whether the runs show by themselves how much whole runs vary.
    pub(super) fn has_telling_runs(&self) -> bool {
        self.extra_runs >= TELLING_RUNS
    }

    pub(super) fn change_ns(&self) -> f64 {
        self.b_ns - self.a_ns
    }

    /// The change as a fraction of A.
    pub(super) fn change(&self) -> f64 {
        self.change_ns() / self.a_ns
    }

    pub(super) fn is_beyond_noise(&self) -> bool {
        self.change_ns().abs() > self.noise_ns
    }

    /// The change, or 0 if it is within the noise.
    pub(super) fn sure_change_ns(&self) -> f64 {
        if self.is_beyond_noise() { self.change_ns() } else { 0.0 }
    }
}

/// The estimates on these bases, from a sample of each run or measure.
pub(super) fn estimates<T>(
    sides: &[Vec<T>; 2],
    bases: &[Basis],
    sample: impl Fn(&T) -> Option<Sample>,
) -> Vec<Estimate> {
    let samples = sides.each_ref().map(|side| side.iter().map(&sample).collect::<Option<Vec<_>>>());
    let [Some(a), Some(b)] = samples else { return Vec::new() };
    bases.iter().filter_map(|basis| Estimate::new(*basis, [&a, &b])).collect()
}

/// One kernel on problems of several sizes varies much, but not by chance. If it ran equally often,
/// the two sides' distributions then have one shape, and the noise is how far they depart from that.
fn by_shape([a, b]: [&[Sample]; 2], [a_ns, b_ns]: [f64; 2]) -> Option<f64> {
    if a.iter().chain(b).any(|sample| sample.count != a[0].count) {
        return None;
    }
    let mean_at = |samples: &[Sample], place: usize| {
        let values = samples.iter().map(|sample| Some(sample.shape?[place]));
        Some(mean(&values.collect::<Option<Vec<f64>>>()?))
    };
    let mut departure_ns = 0.0_f64;
    for place in 0..4 {
        let ratio = mean_at(b, place)? / mean_at(a, place)?.max(1.0);
        departure_ns = departure_ns.max((ratio * a_ns - b_ns).abs());
    }
    Some(3.0 * departure_ns)
}

/// The mean of no values is 0.
pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn squared_deviations(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}
