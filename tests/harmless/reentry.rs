//! Events from signal handlers, and from functions of the C library that the program wraps.

use rocscope_plugin::{Domain, HipOp};

use crate::run::{Run, probe, scenario};

#[test]
fn a_handlers_markers_are_recorded_or_counted_and_the_interrupted_ones_are_all_recorded() {
    for flags in [&[][..], &[&probe("blocking")[..]]] {
        let run = Run::passing(flags, &scenario("threads.c", "ticks_in_ranges"));
        let (trace, rounds) = (run.trace(), run.number("rounds"));
        let markers = trace.markers();
        assert_eq!((markers["loop"], markers["started"]), (rounds, rounds.div_ceil(16)));
        assert_eq!(markers["tick"], markers["tick's range"]);
        let reentered = trace.reentered(Domain::Marker);
        assert!(reentered > 0, "no tick interrupted the tracer");
        assert_eq!(2 * markers["tick"] + reentered, 2 * run.number("ticks"), "{flags:?}");
        assert_eq!((markers.len(), trace.unfinished.len()), (4, 0));
    }
}

#[test]
fn a_handlers_hip_calls_are_recorded_or_counted_even_inside_another_hip_call() {
    let run = Run::passing(&["--simulate"], &scenario("calls.hip", "ticks_in_queries"));
    let trace = run.trace();
    assert_eq!(trace.count(HipOp::GetDevice) + trace.reentered(Domain::Hip), run.number("queries"));
}

#[test]
fn a_threads_first_event_may_interrupt_malloc() {
    let run = Run::passing(&[], &scenario("threads.c", "ticks_in_malloc"));
    assert_eq!(run.trace().markers()["tick"], 40);
}

#[test]
fn a_plugin_that_allocates_is_not_called_by_a_handler_that_interrupted_malloc() {
    let run = Run::passing(&[&probe("blocking")], &scenario("threads.c", "ticks_in_malloc"));
    let trace = run.trace();
    let recorded: u64 = trace.markers().values().sum();
    assert!(trace.reentered(Domain::Marker) > 0);
    assert_eq!(recorded + trace.reentered(Domain::Marker), 1 + 2 * 40);
}

#[test]
fn the_first_events_of_a_process_may_interrupt_malloc_and_are_recorded_or_counted() {
    for _ in 0..20 {
        let run = Run::passing(&[], &scenario("threads.c", "first_ticks_in_malloc"));
        let trace = run.trace();
        let recorded: u64 = trace.markers().values().sum();
        assert_eq!(recorded + trace.reentered(Domain::Marker), 2 * run.number("ticks"));
    }
}

#[test]
fn a_handlers_pause_or_resume_holds_for_the_next_event_whatever_it_interrupted() {
    let trace = Run::passing(&[], &scenario("threads.c", "pauses_in_a_handler")).trace();
    let markers = trace.markers();
    assert_eq!((markers.get("paused"), markers["resumed"]), (None, 200));
}

#[test]
fn a_program_may_make_marks_in_its_own_malloc_and_open() {
    for flags in [&[][..], &[&probe("blocking")[..]]] {
        let run = Run::passing(flags, &scenario("wraps_libc.c", ""));
        assert_eq!(run.trace().markers()["the program's"], run.number("marks"));
        // A thread's last `free` comes after its destructors, and its buffer is still used again.
        let files = std::fs::read_dir(&run.process_folders()[0]).unwrap().count();
        assert!(files < 25, "50 threads in turn left {files} files");
    }
}
