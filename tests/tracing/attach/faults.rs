//! The simulator's injected faults, under both queue methods.

use std::collections::HashMap;

use rocscope_plugin::{Reason, Timing};
use rocscope_tests::queue_method::Method;
use rocscope_tests::scenarios::hsa;
use rocscope_tests::{TOLERANCE_NS, Trace};

/// A thousand kernels with no signals of their own, traced by each method that can bear a full ring.
fn suffering(faults: &str) -> impl Iterator<Item = Trace> {
    let methods = [Method::InPlace, Method::Intercept]
        .into_iter()
        .filter(|method| method.bears_a_full_ring())
        .map(Method::flag);
    methods.map(move |method| {
        let (_, trace) = hsa("immediate_exit").faults(faults).flags(method).pass();
        assert_eq!(trace.widths(), Vec::from_iter(1..=1000), "{faults} {method}");
        trace
    })
}

/// Asserts that each kernel has possible times that follow the last one's, keeps those that the GPU
/// gave, and is flagged just if the two differ. Returns how many are.
fn repairs(trace: &Trace) -> u64 {
    let dispatches = trace.dispatches();
    let journal: HashMap<_, _> =
        trace.executed().into_iter().map(|row| (row.grid[0], row)).collect();
    for pair in trace.kernels().windows(2) {
        assert!(pair[0].end <= pair[1].start, "{pair:?}");
    }
    let mut repairs = 0;
    for kernel in trace.kernels() {
        let (dispatch, row) = (&dispatches[&kernel.dispatch], journal[&kernel.width]);
        let times = [kernel.start, kernel.end];
        let is_repaired = dispatch.timing == Timing::REPAIRED;
        let raw = if is_repaired { [dispatch.raw_start_ns, dispatch.raw_end_ns] } else { times };
        let reported = [row.reported_start, row.reported_end].map(Option::unwrap);
        assert!(
            dispatch.enqueue_ns <= kernel.start
                && kernel.start <= kernel.end
                && raw[0].abs_diff(reported[0]).max(raw[1].abs_diff(reported[1])) <= TOLERANCE_NS
                && is_repaired == (raw != times),
            "{kernel:?}\n{dispatch:?}\n{row:?}"
        );
        repairs += u64::from(is_repaired);
    }
    assert_eq!(trace.noted(Reason::TIME_REPAIRED), repairs);
    repairs
}

#[test]
fn remaps_change_nothing() {
    for trace in suffering("remap") {
        trace.assert_matches_journal();
    }
}

#[test]
fn reversed_times_are_turned_round() {
    for trace in suffering("reversed") {
        assert_eq!(repairs(&trace), 200);
    }
}

#[test]
fn overlaps_that_the_barrier_bit_rules_out_are_cut_and_flagged() {
    for trace in suffering("overlapping") {
        let falsified = trace.executed().iter().filter(|row| !row.falsified.is_empty()).count();
        assert!(falsified > 300 && repairs(&trace) == falsified as u64);
        for (kernel, row) in trace.kernels().iter().zip(trace.executed()) {
            assert!(kernel.end.abs_diff(row.end.unwrap()) <= TOLERANCE_NS, "{kernel:?}\n{row:?}");
        }
    }
}

#[test]
fn a_clock_that_lags_leaves_kernels_their_order_and_their_durations() {
    // Timestamps that count from another epoch are wrong for every kernel.
    let drifting = suffering("drift").map(|trace| (trace, 1));
    for (trace, least_repairs) in drifting.chain(suffering("offset").map(|trace| (trace, 1000))) {
        assert!(repairs(&trace) >= least_repairs);
        for (kernel, row) in trace.kernels().iter().zip(trace.executed()) {
            let error = (kernel.end - kernel.start).abs_diff(row.duration().unwrap());
            assert!(error <= 100, "{kernel:?}\n{row:?}");
        }
    }
}

#[test]
fn a_clock_that_lags_and_drifts_starts_no_kernel_before_its_launch() {
    for trace in suffering("drift") {
        let dispatches = trace.dispatches();
        let early = trace.kernels().iter().zip(trace.executed()).filter(|(kernel, row)| {
            row.reported_start.unwrap() + TOLERANCE_NS < dispatches[&kernel.dispatch].enqueue_ns
        });
        assert!(repairs(&trace) >= early.count() as u64);
    }
}

#[test]
fn all_faults_at_once_lose_no_kernel() {
    for trace in suffering("remap,reversed,overlapping,drift") {
        assert!(repairs(&trace) >= 100);
    }
}
