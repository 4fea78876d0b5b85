//! Threads that are cancelled, and calls that are unwound.

use rocscope_plugin::{HipOp, MarkerCoreOp};
use rocscope_tests::probe_flag;

use crate::{scenario, with_and_without_plugin};

#[test]
fn a_pending_cancellation_waits_for_the_programs_own_cancellation_point() {
    let run = scenario("threads.c", "pending_cancellation").succeed();
    assert_eq!((run.number("marks"), run.trace().count(MarkerCoreOp::MarkA)), (3, 3));
}

#[test]
fn a_cancellation_at_any_moment_loses_no_event_and_never_acts_in_a_plugin() {
    for scenario in with_and_without_plugin(|| scenario("threads.c", "cancels_at_any_moment")) {
        let run = scenario.succeed();
        assert_eq!(run.trace().count(MarkerCoreOp::MarkA), run.number("marks"));
    }
}

#[test]
fn a_cancellation_never_acts_in_a_plugin_on_the_path_of_plain_callbacks() {
    let queries = scenario("calls.hip", "cancels_queries").gpus(1);
    let run = queries.flag("--no-record").probe("blocking").succeed();
    assert_eq!(run.number("entered"), run.number("queries"));
}

#[test]
fn cancelling_a_thread_that_is_in_a_callback_does_not_wait_and_takes_effect_after_it() {
    let run = scenario("threads.c", "cancels_inside_a_callback").probe("blocking").succeed();
    assert_eq!((run.number("marks"), run.number("entered")), (2, 2));
}

#[test]
fn an_exception_a_cancellation_and_pthread_exit_each_unwind_through_a_call_and_end_it() {
    let unwinding = || scenario("calls.hip", "unwinds").gpus(1);
    // These go by the quick path, the general one, and the general one with callbacks.
    for flag in ["--hip-trace".into(), "--args".into(), probe_flag("blocking")] {
        let (_, trace) = unwinding().flag(flag).pass();
        assert_eq!((trace.count(HipOp::GraphCreate), trace.count(HipOp::GetDevice)), (3, 6));
        assert!(trace.records_of(HipOp::GetDevice).all(|query| query.parent_id().is_none()));
        assert_eq!(trace.unfinished.len(), 0);
    }
    let run = unwinding().flag("--no-record").probe("blocking").succeed();
    assert_eq!(run.number("entered"), 3 + 6);
}
