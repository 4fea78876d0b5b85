//! A flush delivers all finished work, and counts what it cannot.

use crate::probe::{markers, probed, workload};

#[test]
fn launch_400_synchronize_and_flush_delivers_400_every_time() {
    let run = probed(workload("rounds"), &["flush-at-marks"]);
    assert_eq!(run.values("flush"), ["400 delivered, 0 undelivered, 0 in flight"; 100]);
}

#[test]
fn a_kernel_that_never_ends_is_pending_and_named_with_those_behind_it_counted() {
    let program = workload("stuck").kernel_times("endless=forever");
    let run = probed(program, &["flush-at-marks"]);
    assert_eq!(run.value("flush"), "5 delivered, 0 undelivered, 3 in flight");
    assert_eq!(run.values("unfinished"), ["waiting", "endless"]);
}

#[test]
fn from_a_completions_callback_it_accounts_for_every_kernel_and_does_not_nest() {
    let run = probed(workload("burst"), &["flush-in-completions"]);
    assert_eq!(run.number("completions delivered"), 400);
    let faults = (run.number("neither delivered nor pending"), run.number("deepest nesting"));
    assert_eq!(faults, (0, 1));
}

#[test]
fn from_on_records_it_serves_other_contexts_and_does_not_wait_for_its_own() {
    let run = probed(markers("few"), &["flush-in-records"]);
    assert_eq!(run.value("flush"), "1 to the other, 1 undelivered");
    assert_eq!(run.value("delivered in the end"), "plugin-instant=1, roctxMarkA=3");
}

#[test]
fn one_that_times_out_counts_the_batch_in_hand_and_all_behind_it() {
    let run = probed(markers("few"), &["flush-while-busy"]);
    assert_eq!(run.value("undelivered"), "1, 6, 0 of 6");
}

#[test]
fn it_keeps_to_its_timeout_when_the_buffers_are_full() {
    let program = workload("burst").kernel_times("tick=500us");
    let run = probed(program, &["flush-while-full"]);
    assert_eq!(run.value("kernels"), "400 delivered, 0 dropped");
}
