//! From the GPU's ticks to a kernel's record.
//!
//! Firmware gives times that overlap, tie, run backwards or drift against the host's clock. Those
//! that are impossible are moved as little as will do, flagged, and kept as they came.

use rocscope_core::clock::now_ns;
use rocscope_hsa_hooks::{Runtime, attribute};
use rocscope_hsa_sys::hsa_agent_t;
use rocscope_plugin::{Reason, Timing};

use crate::harvest::Kernel;
use crate::{COMPLETE, DOMAIN};

/// Runs the completion callbacks and writes the records of kernels that have just been found done.
pub(crate) fn report(
    runtime: &Runtime,
    agent: hsa_agent_t,
    finished: impl Iterator<Item = (Kernel, Result<[u64; 2], Reason>)>,
) {
    let mut now = None;
    for (Kernel { mut origin, mut dispatch }, ticks) in finished {
        let seen_ns = *now.get_or_insert_with(now_ns);
        dispatch.enqueue_ns = origin.time_ns();
        let times =
            match ticks.and_then(|ticks| to_ns(runtime, agent, ticks).ok_or(Reason::NO_TIMES)) {
                Ok(raw) => {
                    let times = repair(raw, dispatch.enqueue_ns, seen_ns);
                    if times != raw {
                        (dispatch.timing, [dispatch.raw_start_ns, dispatch.raw_end_ns]) =
                            (Timing::REPAIRED, raw);
                        runtime.tracer.note(DOMAIN, Reason::TIME_REPAIRED, 1);
                    }
                    times
                }
                Err(reason) => {
                    dispatch.timing = Timing::UNKNOWN;
                    runtime.tracer.note(DOMAIN, reason, 1);
                    [dispatch.enqueue_ns; 2]
                }
            };
        origin.finish(COMPLETE, times, &dispatch);
    }
}

/// The runtime converts to the driver's system clock, which is `CLOCK_BOOTTIME` in nanoseconds.
fn to_ns(runtime: &Runtime, agent: hsa_agent_t, [start, end]: [u64; 2]) -> Option<[u64; 2]> {
    let convert = runtime.amd.hsa_amd_profiling_convert_tick_to_system_domain_fn?;
    // SAFETY: the function writes one word.
    let convert = |tick: u64| {
        attribute::<u64>(|into| (tick != 0).then(|| unsafe { convert(agent, tick, into.cast()) }))
    };
    // The end goes first: it may make the runtime measure its clocks anew, and both must use one measure.
    let end = convert(end)?;
    Some([convert(start)?, end])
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
