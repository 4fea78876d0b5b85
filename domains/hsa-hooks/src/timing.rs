//! Deciding what to make of the times that the GPU gave.
//!
//! Firmware gives times that overlap, tie, run backwards or drift against the host's clock. Those
//! that are impossible are moved as little as will do, flagged, and kept as they came.

use rocscope_plugin::{Domain, Reason, Timing};

use crate::Runtime;

/// A copy that the GPU did not time has the times of its signal's last use. They are known by ending
/// this long before it was asked for. A kernel's are known to be new, however far off its clock is.
const STALE_NS: u64 = 100_000_000;

/// The times for a record.
pub struct Judged {
    /// Its start and end.
    pub times_ns: [u64; 2],
    /// What is amiss with them.
    pub timing: Timing,
    /// The GPU's, if they were moved or not believed.
    pub raw_ns: [u64; 2],
}

/// Judges the times of some work, or the reason why it has none, and tells the ledger.
#[inline]
pub fn judge(
    runtime: &Runtime,
    domain: Domain,
    raw_ns: Result<[u64; 2], Reason>,
    enqueue_ns: u64,
    seen_ns: u64,
) -> Judged {
    let is_fresh = |raw: &[u64; 2]| {
        let is_recent = raw[0].max(raw[1]).saturating_add(STALE_NS) > enqueue_ns;
        (is_recent || domain == Domain::KernelDispatch) && !raw.contains(&0)
    };
    match raw_ns.and_then(|raw| Some(raw).filter(is_fresh).ok_or(Reason::NO_TIMES)) {
        Ok(raw_ns) => match repair(raw_ns, enqueue_ns, seen_ns) {
            times_ns if times_ns == raw_ns => {
                Judged { times_ns, timing: Timing::empty(), raw_ns: [0; 2] }
            }
            times_ns => {
                runtime.tracer.note(domain, Reason::TIME_REPAIRED, 1);
                Judged { times_ns, timing: Timing::REPAIRED, raw_ns }
            }
        },
        Err(reason) => {
            runtime.tracer.note(domain, reason, 1);
            Judged {
                times_ns: [enqueue_ns; 2],
                timing: Timing::UNKNOWN,
                raw_ns: raw_ns.unwrap_or_default(),
            }
        }
    }
}

/// Times such that enqueue <= start <= end <= seen, with the duration kept if it fits.
fn repair([start, end]: [u64; 2], enqueue_ns: u64, seen_ns: u64) -> [u64; 2] {
    let seen_ns = seen_ns.max(enqueue_ns);
    let duration = end.abs_diff(start).min(seen_ns - enqueue_ns);
    let start = start.min(end).clamp(enqueue_ns, seen_ns - duration);
    [start, start + duration]
}

#[cfg(test)]
mod tests {
    use super::repair;

    #[test]
    fn only_impossible_times_are_moved() {
        let cases = [
            ([120, 150], [120, 150]),
            ([100, 200], [100, 200]),
            ([130, 130], [130, 130]),
            ([90, 120], [100, 130]),
            ([180, 230], [150, 200]),
            ([150, 120], [120, 150]),
            ([1, u64::MAX], [100, 200]),
        ];
        for (raw, expected) in cases {
            assert_eq!(repair(raw, 100, 200), expected, "{raw:?}");
        }
    }
}
