//! Programs that drive HSA queues by hand, in every way that the runtime allows and two that go
//! round it.

use std::collections::HashMap;

use rocscope_plugin::{Dispatch, Domain, QueueInfo, Reason, SystemOp, Timing};

use crate::trace::{TOLERANCE_NS, Trace, assert_same_queues};
use crate::traced::{hsa, numbers};

/// Expects kernels 1 to `count`, in order and with the journal's times.
#[track_caller]
fn assert_all_timed(trace: &Trace, count: u32) {
    assert_eq!(trace.widths(), Vec::from_iter(1..=count));
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 0);
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 0);
    assert_same_queues(&trace.assert_matches_journal());
}

#[test]
fn packets_with_their_own_signals_are_timed_for_the_trace_and_for_the_program() {
    let (run, trace) = hsa("own_signals").pass();
    assert_all_timed(&trace, 100);
    let seen_by_program = numbers(&run.stdout);
    assert_eq!(seen_by_program.len(), 100);
    for ([start, end], executed) in seen_by_program.into_iter().zip(&trace.executed) {
        let error = start.abs_diff(executed.start).max(end.abs_diff(executed.end.unwrap()));
        assert!(error <= TOLERANCE_NS, "{start} {end}\n{executed:?}");
    }
}

#[test]
fn a_signal_that_is_reset_at_once_by_a_silent_store_still_times_its_kernel() {
    assert_all_timed(&hsa("silent_reset").pass().1, 200);
}

#[test]
fn a_signal_that_is_destroyed_at_once_still_times_its_kernel() {
    assert_all_timed(&hsa("destroyed_signal").pass().1, 200);
}

#[test]
fn kernels_that_share_a_signal_are_recorded_and_counted_as_untimed() {
    let (run, trace) = hsa("shared_signal").pass();
    assert_eq!(trace.widths(), Vec::from_iter(1..=51));
    let dispatches = trace.dispatches();
    for kernel in &trace.kernels[..50] {
        let dispatch = &dispatches[&kernel.dispatch];
        assert_eq!(dispatch.timing, Timing::UNKNOWN, "{kernel:?}");
        assert_eq!([kernel.start, kernel.end], [dispatch.enqueue_ns; 2]);
    }
    assert_eq!(trace.noted(Reason::SHARED_SIGNAL), 50);
    assert!(run.stderr.contains(&format!("{}: 50", Reason::SHARED_SIGNAL)), "{run}");
    trace.assert_matches_journal_where(|width| width == 51);
}

#[test]
fn kernels_that_overtake_one_that_never_ends_are_recorded_and_it_shows_as_open() {
    let (run, trace) = hsa("out_of_order").pass();
    assert_eq!(trace.executed.last().unwrap().symbol, "slow", "nothing overtook it");
    assert_eq!(trace.widths(), Vec::from_iter(2..=22));
    trace.assert_matches_journal();
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 1);
    assert!(run.stderr.contains("kernel endless, the oldest on queue 1"), "{run}");
}

#[test]
fn every_way_to_take_a_slot_ties_the_kernel_to_that_call() {
    let (_, trace) = hsa("index_calls").flags("--kernel-trace --hsa-trace").pass();
    assert_all_timed(&trace, 10);

    let orders = ["relaxed", "scacquire", "screlease", "scacq_screl"];
    let name = |verb: &str, order: &str| format!("hsa_queue_{verb}_write_index_{order}");
    let adds = orders.map(|order| name("add", order));
    let stores = ["relaxed", "screlease"].map(|order| name("store", order));
    let swaps = orders.map(|order| name("cas", order));
    // Of two swaps of one name, it is the last that succeeded.
    let last_calls: HashMap<_, _> =
        trace.hsa.iter().map(|call| (&call.function, call.correlation)).collect();
    for (kernel, function) in trace.kernels.iter().zip(adds.iter().chain(&stores).chain(&swaps)) {
        assert_eq!(kernel.correlation, last_calls[function], "{function}");
    }
}

#[test]
fn thousands_of_packets_under_one_doorbell_may_cross_the_rings_end() {
    assert_all_timed(&hsa("big_batches").pass().1, 6000);
}

#[test]
fn a_doorbell_rung_with_a_batchs_first_index_launches_the_whole_batch() {
    assert_all_timed(&hsa("first_index_doorbell").pass().1, 100);
}

#[test]
fn a_queue_whose_index_is_moved_in_raw_memory_runs_untraced_and_the_ledger_says_so() {
    let (run, trace) = hsa("raw_index").pass();
    assert_eq!((trace.executed.len(), trace.widths()), (102, vec![1, 102]));
    trace.assert_matches_journal_where(|width| [1, 102].contains(&width));
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 1);
    assert!(run.stderr.contains(&format!("{}: 1", Reason::QUEUE_UNTRACED)), "{run}");
}

#[test]
fn a_queue_that_is_rung_in_raw_memory_does_not_hang_and_the_ledger_says_so() {
    let (_, trace) = hsa("raw_doorbell").pass();
    assert_eq!((trace.executed.len(), trace.noted(Reason::QUEUE_UNTRACED)), (101, 1));
    let traced = trace.widths();
    assert_eq!(traced.last(), Some(&101), "the other queue is still traced");
    trace.assert_matches_journal_where(|width| traced.contains(&width));
}

#[test]
fn no_queue_is_held_back_when_hip_is_told_to_ring_in_raw_memory() {
    let (_, trace) = hsa("raw_doorbell").env("DEBUG_CLR_DIRECT_DOORBELL", "1").pass();
    assert_eq!((trace.executed.len(), trace.kernels.len()), (101, 0));
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 2);
}

#[test]
fn a_cooperative_queue_made_twice_and_destroyed_once_is_still_traced() {
    let (_, trace) = hsa("cooperative").pass();
    assert_all_timed(&trace, 2);
    assert_eq!(trace.records_of(SystemOp::QueueCreate).count(), 1);
    assert_eq!(trace.records_of(SystemOp::QueueDestroy).count(), 0);
}

#[test]
fn a_queue_destroyed_with_work_in_flight_leaves_that_work_unfinished() {
    let (_, trace) = hsa("destroyed_queue").pass();
    assert_eq!(trace.widths(), [1, 4]);
    assert_eq!(assert_same_queues(&trace.assert_matches_journal()), 2);
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 2);
    let open = trace.unfinished.iter().filter_map(|open| open.as_record().payload::<Dispatch>());
    assert_eq!(Vec::from_iter(open.map(|dispatch| dispatch.grid_work_items.x)), [2]);
    let destroyed = trace.payloads::<QueueInfo>(SystemOp::QueueDestroy);
    assert_eq!(Vec::from_iter(destroyed.iter().map(|queue| queue.id)), [trace.kernels[0].queue]);
}

#[test]
fn a_program_that_disables_profiling_is_still_timed() {
    assert_all_timed(&hsa("profiling_disabled").pass().1, 4);
}

#[test]
fn tracing_goes_on_when_hsa_starts_again_after_a_shut_down() {
    let (_, trace) = hsa("restart").flags("--sys-trace").pass();
    assert_all_timed(&trace, 6);
    let count = |name: &str| trace.hsa.iter().filter(|call| call.function == name).count();
    assert_eq!((count("hsa_queue_create"), count("hsa_shut_down")), (3, 6));
    // The call that starts the runtime is over before there is a table to wrap.
    assert_eq!(count("hsa_init"), 3);
}

#[test]
fn a_packet_of_an_unknown_type_is_passed_on_and_counted() {
    let (_, trace) = hsa("unknown_packet").pass();
    assert_all_timed(&trace, 1);
    assert_eq!(trace.noted(Reason::UNKNOWN_PACKET), 1);
}
