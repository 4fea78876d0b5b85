//! A process ends when and how it would untraced, whatever our threads and the plugins are doing.

use rocscope_plugin::ProcessInfo;
use rocscope_store::Life;

use crate::run::{Run, probe, scenario};

#[test]
fn after_main_calls_pthread_exit_the_process_ends_with_its_last_thread() {
    for (name, marks) in [("main_exits_first", 2), ("main_marks_and_exits", 3)] {
        let run = Run::passing(&[&probe("life-cycle")], &scenario("threads.c", name));
        assert_eq!(run.finished.stdout, "the last thread ends\ngoodbye\n");
        assert!(run.finished.stderr.contains("finished with"), "{}", run.finished);
        let trace = run.trace();
        assert_eq!(trace.markers().len(), marks);
        let process = trace.records().find(|record| record.payload::<ProcessInfo>().is_some());
        assert!(process.unwrap().text().ends_with(name));
    }
}

#[test]
fn a_forked_child_ends_when_its_only_thread_returns() {
    let run = Run::passing(&[], &scenario("threads.c", "forked_thread_returns"));
    assert_eq!(run.traces().len(), 2);
}

#[test]
fn a_signal_handler_may_call_exit_in_the_middle_of_an_event() {
    for _ in 0..10 {
        let run = Run::to_its_end(&[], &scenario("threads.c", "exits_in_a_handler"));
        assert_eq!(run.finished.status.code(), Some(7), "{}", run.finished);
        assert_eq!(rocscope_store::life(&run.process_folders()[0]).unwrap(), Life::Exited);
        assert_eq!(run.trace().markers()["starts the tracer"], 1);
    }
}

#[test]
fn a_plugin_that_is_stuck_in_a_callback_is_not_finished_and_the_others_are() {
    let flags = [&probe("blocking")[..], &probe("life-cycle")];
    let run = Run::passing(&flags, &scenario("threads.c", "exits_beside_a_callback"));
    let stderr = &run.finished.stderr;
    assert!(stderr.contains("was not finished") && !stderr.contains("entered"), "{stderr}");
    assert!(stderr.contains("finished with"), "{stderr}");
}

#[test]
fn the_queue_of_retired_ids_is_bounded_and_loses_ids_only_where_the_plugin_chose_that() {
    const BOUND: u64 = 16_384 + 1;
    let program = scenario("threads.c", "many_marks");
    let waiting = Run::passing(&[&probe("slow-to-retire")], &program);
    assert_eq!(waiting.number("retired"), 100_000);
    assert!(waiting.number("largest batch") <= BOUND, "{}", waiting.finished);

    let dropping = Run::passing(&[&probe("slow-to-retire,drop")], &program);
    let message = format!("{} records were dropped", 100_000 - dropping.number("retired"));
    assert!(dropping.finished.stderr.contains(&message), "{}", dropping.finished);
    assert!(dropping.number("largest batch") <= BOUND, "{}", dropping.finished);
}
