//! How fast the host ran in B, against A.
//!
//! A host's speed changes for whole runs, as when a virtual machine's core is shared, and nothing in
//! the spread of a run's steps shows that. But the runtime's short calls do the same work on both
//! sides, whatever has changed in the program. So they are a yardstick.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::noise::mean;
use crate::report::Report;

/// A shorter call is timed too coarsely, and a longer one may wait for something.
const SHORT_CALL_NS: RangeInclusive<u64> = 100..=20_000;
const LEAST_CALLS: u64 = 100;

/// The time of B's short calls as a multiple of A's, or 1 if the runs have none in common. It is the
/// geometric mean of the ratios of their lower quartiles, in which a call weighs as often as it is made.
pub(super) fn slowness(sides: &[Vec<&Report>; 2]) -> f64 {
    let mut by_name = BTreeMap::<&str, (u64, [Vec<f64>; 2])>::new();
    for (side, reports) in sides.iter().enumerate() {
        for call in reports.iter().flat_map(|report| &report.calls) {
            if call.times.count >= LEAST_CALLS && SHORT_CALL_NS.contains(&call.times.p25_ns) {
                let (count, times_ns) = by_name.entry(&call.name).or_default();
                *count = count.saturating_add(call.times.count);
                times_ns[side].push(call.times.p25_ns as f64);
            }
        }
    }
    let (mut logarithms, mut calls) = (0.0, 0.0);
    for (count, [a, b]) in by_name.into_values() {
        if a.len() == sides[0].len() && b.len() == sides[1].len() {
            logarithms += count as f64 * (mean(&b) / mean(&a)).ln();
            calls += count as f64;
        }
    }
    (logarithms / calls.max(1.0)).exp()
}
