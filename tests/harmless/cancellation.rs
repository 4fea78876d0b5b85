//! Threads that are cancelled, and calls that are unwound.

use rocscope_plugin::{HipOp, MarkerCoreOp};

use crate::run::{Run, probe, scenario};

#[test]
fn a_pending_cancellation_waits_for_the_programs_own_cancellation_point() {
    let run = Run::passing(&[], &scenario("threads.c", "pending_cancellation"));
    assert_eq!((run.number("marks"), run.trace().count(MarkerCoreOp::MarkA)), (3, 3));
}

#[test]
fn a_cancellation_at_any_moment_loses_no_event_and_never_acts_in_a_plugin() {
    for flags in [&[][..], &[&probe("blocking")[..]]] {
        let run = Run::passing(flags, &scenario("threads.c", "cancels_at_any_moment"));
        assert_eq!(run.trace().count(MarkerCoreOp::MarkA), run.number("marks"));
    }
}

#[test]
fn a_cancellation_never_acts_in_a_plugin_on_the_path_of_plain_callbacks() {
    let flags = ["--simulate", "--no-record", &probe("blocking")];
    let run = Run::passing(&flags, &scenario("calls.hip", "cancels_queries"));
    assert_eq!(run.number("entered"), run.number("queries"));
}

#[test]
fn cancelling_a_thread_that_is_in_a_callback_does_not_wait_and_takes_effect_after_it() {
    let program = scenario("threads.c", "cancels_inside_a_callback");
    let run = Run::passing(&[&probe("blocking")], &program);
    assert_eq!((run.number("marks"), run.number("entered")), (2, 2));
}

#[test]
fn an_exception_a_cancellation_and_pthread_exit_each_unwind_through_a_call_and_end_it() {
    let program = scenario("calls.hip", "unwinds");
    // These go by the quick path, the general one, and the general one with callbacks.
    for flag in ["--hip-trace", "--args", &probe("blocking")] {
        let trace = Run::passing(&["--simulate", flag], &program).trace();
        assert_eq!((trace.count(HipOp::GraphCreate), trace.count(HipOp::GetDevice)), (3, 6));
        assert!(trace.of(HipOp::GetDevice).all(|query| query.parent_id().is_none()));
        assert_eq!(trace.unfinished.len(), 0);
    }
    let run = Run::passing(&["--simulate", "--no-record", &probe("blocking")], &program);
    assert_eq!(run.number("entered"), 3 + 6);
}
