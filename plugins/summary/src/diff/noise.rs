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
//! Other programs on a machine only ever add time, and not to every event. So the quickest quarter
//! of a run's events is the part that says most about the program itself.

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

/// Which of a run's events a figure is the mean of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Basis {
    QuickestQuarter,
    MiddleHalf,
    All,
}

impl Basis {
    /// The places of its events, among so many that are in order. There is at least one.
    pub(super) fn places(self, count: usize) -> std::ops::Range<usize> {
        match self {
            Self::QuickestQuarter => 0..count.div_ceil(4),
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
        Self {
            count: count as u64,
            levels: [Basis::QuickestQuarter, Basis::MiddleHalf, Basis::All].map(level),
            shape: (count as u64 >= FEW_FOR_SHAPE).then_some(shape),
        }
    }

    /// The sample of `count` timed events. The lower quartile stands for their quickest quarter.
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
            levels: [(count >= FEW).then_some(quickest), None, Some(all)],
            shape: (count >= FEW_FOR_SHAPE).then_some(shape),
        }
    }

    /// A figure that has no events behind it, such as a total.
    pub(super) fn of_figure(ns: f64) -> Self {
        Self { count: 1, levels: [None, None, Some(Level { ns, variance: 0.0 })], shape: None }
    }

    /// The sample of the sum of so many of its events.
    pub(super) fn times(&self, count: f64) -> Self {
        let scaled =
            |level: Level| Level { ns: level.ns * count, variance: level.variance * count * count };
        Self { levels: self.levels.map(|level| level.map(scaled)), shape: None, ..*self }
    }

    /// By how much load may have slowed even its quickest quarter. Under light load those events lie
    /// close together, however wide the rest spread. Under heavy load they spread too.
    fn disturbance_ns(&self) -> f64 {
        let Some([min_ns, p25_ns, _, p75_ns]) = self.shape else { return 0.0 };
        (2.0 * (p25_ns - min_ns)).min(1.5 * (p75_ns - p25_ns))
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
    /// By how much load may have slowed the slower side.
    pub(super) disturbance_ns: f64,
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
        let disturbance_ns = mean(&Vec::from_iter(slower.iter().map(Sample::disturbance_ns)));
        Some(Self { basis, a_ns, b_ns, chance_ns, noise_ns, disturbance_ns, extra_runs })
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
