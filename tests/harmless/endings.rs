//! A process ends when and how it would untraced, whatever our threads and the plugins are doing.

use rocscope_plugin::ProcessInfo;
use rocscope_store::Liveness;

use crate::scenario;

#[test]
fn after_main_calls_pthread_exit_the_process_ends_with_its_last_thread() {
    for (name, marks) in [("main_exits_first", 2), ("main_marks_and_exits", 3)] {
        let run = scenario("threads.c", name).probe("life-cycle").succeed();
        assert_eq!(run.stdout, "the last thread ends\ngoodbye\n");
        assert!(run.stderr.contains("finished with"), "{run}");
        let trace = run.trace();
        assert_eq!(trace.marker_counts().len(), marks);
        let process = trace.records().find(|record| record.payload::<ProcessInfo>().is_some());
        assert!(process.unwrap().text().ends_with(name));
    }
}

#[test]
fn a_forked_child_ends_when_its_only_thread_returns() {
    let run = scenario("threads.c", "forked_thread_returns").succeed();
    assert_eq!(run.traces().len(), 2);
}

#[test]
fn a_signal_handler_may_call_exit_in_the_middle_of_an_event() {
    for _ in 0..10 {
        let run = scenario("threads.c", "exits_in_a_handler").finish();
        assert_eq!(run.status.code(), Some(7), "{run}");
        assert_eq!(
            rocscope_store::liveness(&run.sandbox.processes()[0]).unwrap(),
            Liveness::Exited
        );
        assert_eq!(run.trace().marker_counts()["starts the tracer"], 1);
    }
}

#[test]
fn a_plugin_that_is_stuck_in_a_callback_is_not_finished_and_the_others_are() {
    let exiting = scenario("threads.c", "exits_beside_a_callback");
    let run = exiting.probe("blocking").probe("life-cycle").succeed();
    let stderr = &run.stderr;
    assert!(stderr.contains("was not finished") && !stderr.contains("entered"), "{stderr}");
    assert!(stderr.contains("finished with"), "{stderr}");
}

#[test]
fn the_queue_of_retired_ids_is_bounded_and_loses_ids_only_where_the_plugin_chose_that() {
    const BOUND: u64 = 16_384 + 1;

    let waiting = scenario("threads.c", "many_marks").probe("slow-to-retire").succeed();
    assert_eq!(waiting.number("retired"), 100_000);
    assert!(waiting.number("largest batch") <= BOUND, "{waiting}");

    let dropping = scenario("threads.c", "many_marks").probe("slow-to-retire,drop").succeed();
    let message = format!("{} records were dropped", 100_000 - dropping.number("retired"));
    assert!(dropping.stderr.contains(&message), "{dropping}");
    assert!(dropping.number("largest batch") <= BOUND, "{dropping}");
}
