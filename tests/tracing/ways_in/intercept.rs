//! The scenarios of `queues`, with `--queue-method intercept`.

use rocscope_plugin::{Domain, Reason, Timing};
use rocscope_tests::{Finished, rocm};

use super::INTERCEPT;
use crate::trace::{TOLERANCE_NS, Trace, assert_same_queues};
use crate::traced::{hip, hsa, numbers};

pub(super) const WARNING: &str = "intercept queue corrupts the heap";

/// The step version of AMD's table in the ROCr under test. 6.1 has no header for it.
fn table_step() -> u32 {
    let versions = std::fs::read_to_string(rocm().include.join("hsa/hsa_api_trace_version.h"));
    let versions = versions.unwrap_or_default();
    let name = "#define HSA_AMD_EXT_API_TABLE_STEP_VERSION";
    let step = versions.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_prefix("0x"));
    step.map_or(0, |step| u32::from_str_radix(step, 16).unwrap())
}

/// From 7.2 on, ROCr's intercept queue fails on a batch that is large or that fills the ring.
pub(super) fn is_faulty() -> bool {
    table_step() >= 8
}

fn intercepted(scenario: &str) -> (Finished, Trace) {
    let (run, trace) = hsa(scenario).flags(INTERCEPT).pass();
    assert_eq!(run.stderr.matches(WARNING).count(), usize::from(is_faulty()), "{run}");
    assert!(!run.stderr.contains("traced in place"), "{run}");
    (run, trace)
}

#[test]
fn every_kernel_is_timed_however_the_program_uses_its_queue() {
    let scenarios = [
        ("silent_reset", 200),
        ("destroyed_signal", 200),
        ("index_calls", 10),
        ("first_index_doorbell", 100),
        ("cooperative", 2),
        ("profiling_disabled", 4),
        ("unknown_packet", 1),
        ("restart", 6),
    ];
    let batches =
        [("big_batches", 6000), ("hasty_exit", 1000)].into_iter().filter(|_| !is_faulty());

    for (scenario, count) in scenarios.into_iter().chain(batches) {
        let (run, trace) = intercepted(scenario);
        assert_eq!(trace.widths(), Vec::from_iter(1..=count), "{run}");
        assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 0, "{run}");
        assert_eq!(trace.noted(Reason::UNKNOWN_PACKET), u64::from(scenario == "unknown_packet"));
        assert_same_queues(&trace.assert_matches_journal());
    }
}

#[test]
fn the_program_still_reads_its_own_times() {
    let (run, trace) = intercepted("own_signals");
    assert_eq!(trace.assert_matches_journal().len(), 100);
    let seen_by_program = numbers(&run.stdout);
    assert_eq!(seen_by_program.len(), 100);
    for ([start, end], kernel) in seen_by_program.into_iter().zip(&trace.kernels) {
        assert!(start.abs_diff(kernel.start).max(end.abs_diff(kernel.end)) <= TOLERANCE_NS);
    }
}

#[test]
fn kernels_that_share_a_signal_are_untimed() {
    let (_, trace) = intercepted("shared_signal");
    let untimed = trace.dispatches().values().filter(|one| one.timing == Timing::UNKNOWN).count();
    assert_eq!((untimed, trace.noted(Reason::SHARED_SIGNAL)), (50, 50));
    trace.assert_matches_journal_where(|width| width == 51);
}

#[test]
fn work_that_never_ends_stays_unfinished_and_hides_no_other() {
    let scenarios =
        [("out_of_order", Vec::from_iter(2..=22), 1), ("destroyed_queue", vec![1, 4], 2)];
    for (scenario, finished, unfinished) in scenarios {
        let (_, trace) = intercepted(scenario);
        assert_eq!(trace.widths(), finished);
        assert_eq!(trace.unfinished_in(Domain::KernelDispatch), unfinished);
        trace.assert_matches_journal();
    }
}

#[test]
fn kernels_whose_slots_were_taken_in_raw_memory_are_not_lost_in_silence() {
    let (run, trace) = intercepted("raw_index");
    assert_eq!((trace.executed.len(), trace.widths()), (102, vec![1, 102]));
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 1, "{run}");
}

#[test]
fn no_queue_is_intercepted_when_hip_is_told_to_ring_in_raw_memory() {
    let told = hsa("raw_doorbell").env("DEBUG_CLR_DIRECT_DOORBELL", "1");
    let (_, trace) = told.flags(INTERCEPT).pass();
    assert_eq!((trace.executed.len(), trace.noted(Reason::QUEUE_UNTRACED)), (101, 2));
}

#[test]
fn threads_that_overfill_one_queue_each_get_their_own_kernels() {
    const EACH: usize = 500;
    let overfill = hip(&format!("overfill 4 {EACH}")).env("GPU_MAX_HW_QUEUES", "1");
    let (_, trace) = overfill.env("ROC_AQL_QUEUE_SIZE", "64").flags(INTERCEPT).pass();
    trace.assert_matches_journal();

    let launches = trace.hip.iter().filter(|call| call.function == "hipLaunchKernel");
    let launches = Vec::from_iter(launches);
    let kernels = Vec::from_iter(trace.kernels.iter().filter(|row| row.symbol() == "numbered"));
    assert_eq!(kernels.len(), 4 * EACH);
    for kernel in kernels {
        let mut of_thread = launches.iter().filter(|call| call.thread == kernel.thread);
        let launch = of_thread.nth((kernel.width as usize - 1) % EACH).unwrap();
        assert_eq!(kernel.correlation, launch.correlation, "{kernel:?}");
    }
}
