//! Events from signal handlers, and from functions of the C library that the program wraps.

use rocscope_plugin::{Domain, HipOp, Reason};

use crate::{scenario, with_and_without_plugin};

#[test]
fn a_handlers_markers_are_recorded_or_counted_and_the_interrupted_ones_are_all_recorded() {
    for scenario in with_and_without_plugin(|| scenario("threads.c", "ticks_in_ranges")) {
        let run = scenario.succeed();
        let (trace, rounds) = (run.trace(), run.number("rounds"));
        let markers = trace.marker_counts();
        assert_eq!((markers["loop"], markers["started"]), (rounds, rounds.div_ceil(16)));
        let reentered = trace.noted_in(Domain::Marker, Reason::REENTERED);
        assert!(reentered > 0, "no tick interrupted the tracer");
        // On a busy machine, all the ticks may fall into the tracer's start.
        let recorded = ["tick", "tick's range"].map(|text| markers.get(text).copied());
        let recorded = Vec::from_iter(recorded.into_iter().flatten());
        assert_eq!(recorded.iter().sum::<u64>() + reentered, 2 * run.number("ticks"), "{run}");
        assert_eq!((markers.len(), trace.unfinished.len()), (2 + recorded.len(), 0));
    }
}

#[test]
fn a_handlers_hip_calls_are_recorded_or_counted_even_inside_another_hip_call() {
    let run = scenario("calls.hip", "ticks_in_queries").gpus(1).succeed();
    let trace = run.trace();
    assert_eq!(
        trace.count(HipOp::GetDevice) + trace.noted_in(Domain::Hip, Reason::REENTERED),
        run.number("queries")
    );
}

#[test]
fn a_threads_first_event_may_interrupt_malloc() {
    let run = scenario("threads.c", "ticks_in_malloc").succeed();
    assert_eq!(run.trace().marker_counts()["tick"], 40);
}

#[test]
fn a_plugin_that_allocates_is_not_called_by_a_handler_that_interrupted_malloc() {
    let run = scenario("threads.c", "ticks_in_malloc").probe("blocking").succeed();
    let trace = run.trace();
    let recorded: u64 = trace.marker_counts().values().sum();
    assert!(trace.noted_in(Domain::Marker, Reason::REENTERED) > 0);
    assert_eq!(recorded + trace.noted_in(Domain::Marker, Reason::REENTERED), 1 + 2 * 40);
}

#[test]
fn nor_is_it_called_by_a_handler_that_interrupted_such_a_handler() {
    let run = scenario("threads.c", "nested_ticks_in_malloc").probe("blocking").succeed();
    let trace = run.trace();
    let recorded: u64 = trace.marker_counts().values().sum();
    assert!(trace.noted_in(Domain::Marker, Reason::REENTERED) > 0);
    assert_eq!(recorded + trace.noted_in(Domain::Marker, Reason::REENTERED), 1 + 2 * 40);
}

#[test]
fn the_first_events_of_a_process_may_interrupt_malloc_and_are_recorded_or_counted() {
    for _ in 0..20 {
        let run = scenario("threads.c", "first_ticks_in_malloc").succeed();
        let trace = run.trace();
        let recorded: u64 = trace.marker_counts().values().sum();
        assert_eq!(
            recorded + trace.noted_in(Domain::Marker, Reason::REENTERED),
            2 * run.number("ticks")
        );
    }
}

#[test]
fn a_handlers_pause_or_resume_holds_for_the_next_event_whatever_it_interrupted() {
    let (_, trace) = scenario("threads.c", "pauses_in_a_handler").pass();
    let markers = trace.marker_counts();
    assert_eq!((markers.get("paused"), markers["resumed"]), (None, 200));
}

#[test]
fn a_program_may_make_marks_in_its_own_malloc_and_open() {
    for scenario in with_and_without_plugin(|| scenario("wraps_libc.c", "")) {
        let run = scenario.succeed();
        assert_eq!(run.trace().marker_counts()["the program's"], run.number("marks"));
        // A thread's last `free` comes after its destructors, and its buffer is still used again.
        let files = std::fs::read_dir(&run.sandbox.processes()[0]).unwrap().count();
        assert!(files < 25, "50 threads in turn left {files} files");
    }
}
