//! Programs that drive HSA queues by hand, in every way that the runtime allows and two that go
//! round it.

use std::collections::HashMap;

use rocscope_plugin::{Dispatch, Domain, QueueInfo, Reason, SystemOp, Timing};
use rocscope_tests::queue_method::Method;
use rocscope_tests::scenarios::hsa;
use rocscope_tests::{TOLERANCE_NS, Trace, assert_same_queues, by_both_methods};

by_both_methods![
    packets_with_their_own_signals_are_timed_for_the_trace_and_for_the_program,
    a_signal_that_is_reset_at_once_by_a_silent_store_still_times_its_kernel,
    a_signal_that_is_destroyed_at_once_still_times_its_kernel,
    kernels_that_share_a_signal_are_recorded_and_counted_as_untimed,
    kernels_that_overtake_one_that_never_ends_are_recorded_and_it_shows_as_open,
    every_way_to_take_a_slot_ties_the_kernel_to_that_call,
    thousands_of_packets_under_one_doorbell_may_cross_the_rings_end,
    a_doorbell_rung_with_a_batchs_first_index_launches_the_whole_batch,
    a_queue_whose_index_is_moved_in_raw_memory_runs_untraced_and_the_ledger_says_so,
    no_queue_is_held_back_when_hip_is_told_to_ring_in_raw_memory,
    a_cooperative_queue_made_twice_and_destroyed_once_is_still_traced,
    a_queue_destroyed_with_work_in_flight_leaves_that_work_unfinished,
    a_program_that_disables_profiling_is_still_timed,
    tracing_goes_on_when_hsa_starts_again_after_a_shut_down,
    a_packet_of_an_unknown_type_is_passed_on_and_counted,
];

/// Expects kernels 1 to `count`, in order and with the journal's times.
#[track_caller]
fn assert_all_timed(trace: &Trace, count: u32) {
    assert_eq!(trace.widths(), Vec::from_iter(1..=count));
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 0);
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 0);
    assert_same_queues(&trace.assert_matches_journal());
}

fn packets_with_their_own_signals_are_timed_for_the_trace_and_for_the_program(method: Method) {
    let (run, trace) = method.pass(hsa("own_signals"));
    assert_all_timed(&trace, 100);
    let seen_by_program = run.numbers();
    assert_eq!(seen_by_program.len(), 100);
    for ([start, end], executed) in seen_by_program.into_iter().zip(trace.executed()) {
        let error = start.abs_diff(executed.start).max(end.abs_diff(executed.end.unwrap()));
        assert!(error <= TOLERANCE_NS, "{start} {end}\n{executed:?}");
    }
}

fn a_signal_that_is_reset_at_once_by_a_silent_store_still_times_its_kernel(method: Method) {
    assert_all_timed(&method.pass(hsa("silent_reset")).1, 200);
}

fn a_signal_that_is_destroyed_at_once_still_times_its_kernel(method: Method) {
    assert_all_timed(&method.pass(hsa("destroyed_signal")).1, 200);
}

fn kernels_that_share_a_signal_are_recorded_and_counted_as_untimed(method: Method) {
    let (run, trace) = method.pass(hsa("shared_signal"));
    assert_eq!(trace.widths(), Vec::from_iter(1..=51));
    let dispatches = trace.dispatches();
    for kernel in &trace.kernels()[..50] {
        let dispatch = &dispatches[&kernel.dispatch];
        assert_eq!(dispatch.timing, Timing::UNKNOWN, "{kernel:?}");
        assert_eq!([kernel.start, kernel.end], [dispatch.enqueue_ns; 2]);
    }
    assert_eq!(trace.noted(Reason::SHARED_SIGNAL), 50);
    assert!(run.stderr.contains(&format!("{}: 50", Reason::SHARED_SIGNAL)), "{run}");
    trace.assert_matches_journal_where(|width| width == 51);
}

fn kernels_that_overtake_one_that_never_ends_are_recorded_and_it_shows_as_open(method: Method) {
    let (run, trace) = method.pass(hsa("out_of_order"));
    assert_eq!(trace.executed().last().unwrap().symbol, "slow", "nothing overtook it");
    assert_eq!(trace.widths(), Vec::from_iter(2..=22));
    trace.assert_matches_journal();
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 1);
    assert!(run.stderr.contains("kernel endless, the oldest on queue 1"), "{run}");
}

fn every_way_to_take_a_slot_ties_the_kernel_to_that_call(method: Method) {
    let (_, trace) = method.pass(hsa("index_calls").flags("--kernel-trace --hsa-trace"));
    assert_all_timed(&trace, 10);

    let orders = ["relaxed", "scacquire", "screlease", "scacq_screl"];
    let name = |verb: &str, order: &str| format!("hsa_queue_{verb}_write_index_{order}");
    let adds = orders.map(|order| name("add", order));
    let stores = ["relaxed", "screlease"].map(|order| name("store", order));
    let swaps = orders.map(|order| name("cas", order));
    // Of two swaps of one name, it is the last that succeeded.
    let last_calls: HashMap<_, _> =
        trace.hsa().iter().map(|call| (&call.function, call.correlation)).collect();
    for (kernel, function) in trace.kernels().iter().zip(adds.iter().chain(&stores).chain(&swaps)) {
        assert_eq!(kernel.correlation, last_calls[function], "{function}");
    }
}

fn thousands_of_packets_under_one_doorbell_may_cross_the_rings_end(method: Method) {
    // Where ROCr's own queue would corrupt the heap, all that can be checked is the warning.
    let (scenario, count) =
        if method.is_faulty() { ("first_index_doorbell", 100) } else { ("big_batches", 6000) };
    assert_all_timed(&method.pass(hsa(scenario)).1, count);
}

fn a_doorbell_rung_with_a_batchs_first_index_launches_the_whole_batch(method: Method) {
    assert_all_timed(&method.pass(hsa("first_index_doorbell")).1, 100);
}

fn a_queue_whose_index_is_moved_in_raw_memory_runs_untraced_and_the_ledger_says_so(method: Method) {
    let (run, trace) = method.pass(hsa("raw_index"));
    assert_eq!((trace.executed().len(), trace.widths()), (102, vec![1, 102]));
    trace.assert_matches_journal_where(|width| [1, 102].contains(&width));
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 1);
    assert!(run.stderr.contains(&format!("{}: 1", Reason::QUEUE_UNTRACED)), "{run}");
}

/// An intercept queue has no doorbell in memory to ring.
#[test]
fn a_queue_that_is_rung_in_raw_memory_does_not_hang_and_the_ledger_says_so() {
    let (_, trace) = hsa("raw_doorbell").pass();
    assert_eq!((trace.executed().len(), trace.noted(Reason::QUEUE_UNTRACED)), (101, 1));
    let traced = trace.widths();
    assert_eq!(traced.last(), Some(&101), "the other queue is still traced");
    trace.assert_matches_journal_where(|width| traced.contains(&width));
}

fn no_queue_is_held_back_when_hip_is_told_to_ring_in_raw_memory(method: Method) {
    let (_, trace) = method.pass(hsa("raw_doorbell").env("DEBUG_CLR_DIRECT_DOORBELL", "1"));
    assert_eq!((trace.executed().len(), trace.kernels().len()), (101, 0));
    assert_eq!(trace.noted(Reason::QUEUE_UNTRACED), 2);
}

fn a_cooperative_queue_made_twice_and_destroyed_once_is_still_traced(method: Method) {
    let (_, trace) = method.pass(hsa("cooperative"));
    assert_all_timed(&trace, 2);
    assert_eq!(trace.records_of(SystemOp::QueueCreate).count(), 1);
    assert_eq!(trace.records_of(SystemOp::QueueDestroy).count(), 0);
}

fn a_queue_destroyed_with_work_in_flight_leaves_that_work_unfinished(method: Method) {
    let (_, trace) = method.pass(hsa("destroyed_queue"));
    assert_eq!(trace.widths(), [1, 4]);
    assert_eq!(assert_same_queues(&trace.assert_matches_journal()), 2);
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 2);
    let open = trace.unfinished.iter().filter_map(|open| open.as_record().payload::<Dispatch>());
    assert_eq!(Vec::from_iter(open.map(|dispatch| dispatch.grid_work_items.x)), [2]);
    let destroyed = trace.payloads::<QueueInfo>(SystemOp::QueueDestroy);
    assert_eq!(
        Vec::from_iter(destroyed.iter().map(|queue| u64::from(queue.id))),
        [trace.kernels()[0].queue]
    );
}

fn a_program_that_disables_profiling_is_still_timed(method: Method) {
    assert_all_timed(&method.pass(hsa("profiling_disabled")).1, 4);
}

fn tracing_goes_on_when_hsa_starts_again_after_a_shut_down(method: Method) {
    let (_, trace) = method.pass(hsa("restart").flags("--sys-trace"));
    assert_all_timed(&trace, 6);
    let count = |name: &str| trace.hsa().iter().filter(|call| call.function == name).count();
    assert_eq!((count("hsa_queue_create"), count("hsa_shut_down")), (3, 6));
    // The call that starts the runtime is over before there is a table to wrap.
    assert_eq!(count("hsa_init"), 3);
}

fn a_packet_of_an_unknown_type_is_passed_on_and_counted(method: Method) {
    let (_, trace) = method.pass(hsa("unknown_packet"));
    assert_all_timed(&trace, 1);
    assert_eq!(trace.noted(Reason::UNKNOWN_PACKET), 1);
}
