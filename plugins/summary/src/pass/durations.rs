//! The distribution of some durations, in memory that grows with their range and not their number.
//!
//! Each doubling is cut into 64 bins, and a percentile is the middle of the bin that holds it. So it
//! is off by at most 1/128 of the true value, and exact below 128 ns.

use serde::{Deserialize, Serialize};

use crate::report::Times;

const BIN_BITS: u32 = 6;
/// The most by which a percentile can be off, as a fraction of the true one.
pub(crate) const PERCENTILE_ERROR: f64 = 1.0 / (2 << BIN_BITS) as f64;
/// The most bins that a reported histogram has.
const SHOWN_BINS: usize = 48;
const BRIEF_NS: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Durations {
    count: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    squares: f64,
    first_bin: usize,
    bins: Vec<u64>,
}

#[inline]
fn bin_of(ns: u64) -> usize {
    let shift = (ns | 1 << BIN_BITS).ilog2() - BIN_BITS;
    ((shift as usize) << BIN_BITS) + (ns >> shift) as usize
}

fn lowest_in(bin: usize) -> u64 {
    let shift = (bin >> BIN_BITS).saturating_sub(1);
    u64::try_from(((bin - (shift << BIN_BITS)) as u128) << shift).unwrap_or(u64::MAX)
}

impl Durations {
    #[inline]
    pub(super) fn add(&mut self, ns: u64) {
        let bin = bin_of(ns);
        match self.bins.get_mut(bin.wrapping_sub(self.first_bin)) {
            Some(count) => *count += 1,
            None => *self.widen(bin) += 1,
        }
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
        (self.min_ns, self.max_ns) = (self.min_ns.min(ns), self.max_ns.max(ns));
        // The signed conversion is one instruction, and no real duration has the top bit.
        self.squares += (ns as i64 as f64).powi(2);
    }

    /// Adds one duration so many times.
    fn add_each(&mut self, ns: u64, count: u64) {
        *self.widen(bin_of(ns)) += count;
        self.count += count;
        self.total_ns = self.total_ns.saturating_add(ns * count);
        (self.min_ns, self.max_ns) = (self.min_ns.min(ns), self.max_ns.max(ns));
        self.squares += (ns * ns) as f64 * count as f64;
    }

    #[cold]
    fn widen(&mut self, bin: usize) -> &mut u64 {
        if self.bins.is_empty() {
            (self.first_bin, self.min_ns) = (bin, u64::MAX);
        }
        let lower = self.first_bin.saturating_sub(bin);
        self.bins.splice(..0, std::iter::repeat_n(0, lower));
        self.first_bin -= lower;
        self.bins.resize(self.bins.len().max(bin - self.first_bin + 1), 0);
        &mut self.bins[bin - self.first_bin]
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (bin, count) in other.filled_bins() {
            *self.widen(bin) += count;
            self.min_ns = self.min_ns.min(other.min_ns);
        }
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.squares += other.squares;
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn total_ns(&self) -> u64 {
        self.total_ns
    }

    /// About how many are longer than a limit, and their sum.
    pub(super) fn beyond(&self, limit_ns: u64) -> (u64, u64) {
        let longer = self.filled_bins().filter(|(bin, _)| *bin > bin_of(limit_ns));
        longer.fold((0, 0), |(all, total_ns): (u64, u64), (bin, count)| {
            (all + count, total_ns.saturating_add(lowest_in(bin).saturating_mul(count)))
        })
    }

    /// The least duration that this many in a hundred do not exceed.
    pub(super) fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.count * percent).div_ceil(100);
        if rank == self.count {
            return self.max_ns;
        }
        let mut below = 0;
        let holder = self.filled_bins().find(|(_, count)| {
            below += count;
            below >= rank
        });
        let middle = |(bin, _)| lowest_in(bin).midpoint(lowest_in(bin + 1));
        holder.map_or(0, middle).clamp(self.min_ns, self.max_ns)
    }

    pub(super) fn times(&self) -> Times {
        let count = self.count as f64;
        let variance = (self.squares - (self.total_ns as f64).powi(2) / count) / (count - 1.0);
        let step = self.bins.len().div_ceil(SHOWN_BINS).max(1);
        let shown = |(index, bins): (usize, &[u64])| {
            let first = self.first_bin + index * step;
            [lowest_in(first), lowest_in(first + step), bins.iter().sum()]
        };
        let histogram = self.bins.chunks(step).enumerate().map(shown);
        Times {
            count: self.count,
            total_ns: self.total_ns,
            min_ns: self.min_ns,
            p25_ns: self.percentile(25),
            median_ns: self.percentile(50),
            p75_ns: self.percentile(75),
            p99_ns: self.percentile(99),
            max_ns: self.max_ns,
            deviation_ns: if self.count > 1 { variance.max(0.0).sqrt().round() as u64 } else { 0 },
            histogram: histogram.filter(|[.., count]| *count > 0).collect(),
        }
    }

    fn filled_bins(&self) -> impl Iterator<Item = (usize, u64)> {
        (self.first_bin..).zip(self.bins.iter().copied()).filter(|(_, count)| *count > 0)
    }
}

/// [`Durations`] for calls, most of which are so brief that each nanosecond can have a count. That
/// is a tenth of the work.
pub(super) struct BriefDurations {
    brief: [u64; BRIEF_NS],
    longer: Durations,
}

impl BriefDurations {
    pub(super) fn new() -> Self {
        Self { brief: [0; BRIEF_NS], longer: Durations::default() }
    }

    #[inline]
    pub(super) fn add(&mut self, ns: u64) {
        match self.brief.get_mut(ns as usize) {
            Some(count) => *count += 1,
            None => self.longer.add(ns),
        }
    }

    pub(super) fn all(&self) -> Durations {
        let mut all = self.longer.clone();
        let counted = (0..).zip(self.brief).filter(|(_, count)| *count > 0);
        counted.for_each(|(ns, count)| all.add_each(ns, count));
        all
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn percentiles_keep_within_their_stated_error_after_a_merge() {
        let mut random = Rng::with_seed(7);
        for count in [1_u64, 2, 3, 10, 1000, 20_000] {
            let mut exact = Vec::from_iter((0..count).map(|_| {
                let bits = 1 + random.u64(..40);
                random.u64(..1 << bits)
            }));
            let mut halves = [Durations::default(), Durations::default()];
            exact.iter().enumerate().for_each(|(index, ns)| halves[index % 2].add(*ns));
            let [mut all, other] = halves;
            all.merge(&other);
            exact.sort_unstable();
            for percent in [25, 50, 75, 99] {
                let truth = exact[(count * percent).div_ceil(100) as usize - 1];
                let error = all.percentile(percent).abs_diff(truth) as f64;
                assert!(error <= truth as f64 * PERCENTILE_ERROR, "{percent} of {count}: {truth}");
            }
            let times = all.times();
            assert_eq!((times.min_ns, times.max_ns), (exact[0], exact[exact.len() - 1]));
            assert_eq!(times.histogram.iter().map(|[.., count]| count).sum::<u64>(), count);
        }
    }

    #[test]
    fn brief_durations_come_to_the_same() {
        let mut random = Rng::with_seed(5);
        let (mut plain, mut brief) = (Durations::default(), BriefDurations::new());
        for ns in (0..5000).map(|_| random.u64(3..2 * BRIEF_NS as u64)) {
            plain.add(ns);
            brief.add(ns);
            assert!(plain.count() % 499 != 1 || brief.all().times() == plain.times());
        }
    }

    #[test]
    fn the_longest_duration_has_a_bin() {
        let mut durations = Durations::default();
        [0, u64::MAX, u64::MAX].into_iter().for_each(|ns| durations.add(ns));
        assert!(durations.percentile(50) > u64::MAX / 128 * 127);
        assert_eq!(durations.times().total_ns, u64::MAX);
    }
}
