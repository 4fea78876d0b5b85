//! The new ways to make a queue, to take its slots and to fill them.

use rocscope_gpu_sim_interface::journal::{RING_IN_DEVICE_MEMORY, RING_IN_HOST_MEMORY, Row};
use rocscope_plugin::{Reason, SystemOp};
use rocscope_tests::scenarios::hsa_on_current_rocr;
use rocscope_tests::{Trace, assert_same_queues};

use super::current;

/// Expects kernels 1 to `count` with the journal's times, and these reasons alone in the ledger.
/// Returns how many queues they ran on.
#[track_caller]
fn assert_exact(trace: &Trace, count: u32, reasons: &[(Reason, u64)]) -> usize {
    let mut widths = trace.widths();
    widths.sort_unstable();
    assert_eq!(widths, Vec::from_iter(1..=count));
    assert_eq!(trace.reasons(), reasons);
    assert_eq!(trace.unfinished.len(), 0);
    assert_same_queues(&trace.assert_matches_journal())
}

/// Where the ring of the queue that ran the kernels was.
fn ring(trace: &Trace) -> &str {
    let is_its_creation = |row: &&Row| {
        row.queue == trace.executed()[0].queue
            && [RING_IN_DEVICE_MEMORY, RING_IN_HOST_MEMORY].contains(&row.symbol.as_str())
    };
    &trace.journal().rows.iter().find(is_its_creation).unwrap().symbol
}

#[test]
fn the_queues_that_a_failing_call_has_made_are_traced_in_place_by_either_method() {
    for method in ["in-place", "intercept"] {
        let (_, trace) = current("partly_made").flags(&format!("--queue-method {method}")).pass();
        assert_eq!(assert_exact(&trace, 20, &[]), 2);
        assert_eq!(trace.records_of(SystemOp::QueueDestroy).count(), 1);
    }
}

#[test]
fn a_ring_is_moved_to_the_host_and_both_the_program_and_the_ledger_are_told() {
    let (run, trace) = current("device_ring").pass();
    assert_exact(&trace, 2001, &[(Reason::RING_MOVED_TO_HOST, 1)]);
    assert_eq!((run.stdout.as_str(), ring(&trace)), ("0\n", RING_IN_HOST_MEMORY));
}

#[test]
fn a_ring_stays_in_device_memory_and_is_traced_there_if_the_user_asks() {
    let (run, trace) = current("device_ring").flags("--queue-method in-device-memory").pass();
    assert_exact(&trace, 2001, &[]);
    assert_eq!((run.stdout.as_str(), ring(&trace)), ("1\n", RING_IN_DEVICE_MEMORY));
}

#[test]
fn a_ring_that_cannot_be_moved_is_traced_in_device_memory() {
    let traced = hsa_on_current_rocr("immediate_exit");
    let (_, trace) = traced.env("HSA_ALLOCATE_QUEUE_DEV_MEM", "1").pass();
    assert_exact(&trace, 1000, &[]);
    assert_eq!(ring(&trace), RING_IN_DEVICE_MEMORY);
}

#[test]
fn threads_that_swap_for_single_slots_and_for_growing_chunks_lose_no_kernel() {
    assert_exact(&current("contending_threads").pass().1, 4000, &[]);
}

#[test]
fn an_extended_dispatch_is_a_kernel_with_the_grid_of_its_clusters() {
    let (_, trace) = current("extended_dispatch").pass();
    let grids = trace.assert_matches_journal().into_iter().map(|(kernel, _)| kernel.grid());
    assert_eq!(Vec::from_iter(grids), [[3 * 2 * 8, 4 * 3 * 4, 5 * 7 * 2]; 2]);
    assert_eq!(trace.reasons(), []);
}

#[test]
fn hints_in_a_signals_handle_cost_no_kernel_its_times() {
    assert_exact(&current("hints").pass().1, 4, &[]);
}

#[test]
fn signals_that_are_armed_again_in_raw_memory_still_time_their_kernels() {
    assert_exact(&current("raw_rearming").pass().1, 101, &[]);
}

#[test]
fn counted_queues_are_traced_through_every_handle_and_across_releases() {
    let (_, trace) = current("counted_queues").pass();
    let queues = assert_exact(&trace, 61, &[]);
    assert!((2..10).contains(&queues), "ten handles had {queues} queues");
}

#[test]
fn a_copy_engine_queue_is_left_alone_and_has_a_reason_of_its_own() {
    assert_exact(&current("copy_engine_queue").pass().1, 1, &[(Reason::COPY_ENGINE_QUEUE, 1)]);
}
