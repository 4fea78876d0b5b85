//! Walks of native stacks without frame pointers, from the places where an unwinder can go wrong.

use std::collections::BTreeSet;

use rocscope_plugin::{Domain, KernelDispatchOp, MemoryOp, Reason, StackOp};
use rocscope_tests::{Scenario, program, site_line};

use super::{allocations_of, assert_passes_through, library};

fn native(words: &str) -> Scenario {
    Scenario::new(program("stacks/native.c")).words(words)
}

#[test]
fn a_walk_crosses_handlers_realigned_frames_fibers_and_threads_and_takes_no_lock_of_the_loader() {
    let (_, trace) = native("places").pass();
    let expected: [(u64, &[&str]); 5] = [
        (101, &["handler", "interrupted", "places", "main"]),
        (102, &["realigned", "places", "main"]),
        (103, &["on_fiber"]),
        (104, &["under_loader_lock", "places", "main"]),
        (105, &["on_thread"]),
    ];
    for (pages, functions) in expected {
        let frames = &allocations_of(&trace, pages)[0];
        assert_passes_through(frames, functions);
        assert!(frames.iter().all(|frame| !frame.location().contains("rocscope_preload")));
    }
    let on_threads = allocations_of(&trace, 105);
    assert_eq!((on_threads.len(), BTreeSet::from_iter(&on_threads).len()), (3, 1));
    let texts = Vec::from_iter(trace.records_of(StackOp::Stack).map(|stack| stack.text_bytes()));
    assert_eq!(BTreeSet::from_iter(&texts).len(), texts.len(), "a stack is stored twice");
}

#[test]
fn a_library_that_takes_the_addresses_of_a_closed_one_has_its_own_names() {
    let names = ["first", "other", "first"];
    let libraries = names.map(|name| library().flag(format!("-DINNER={name}")).build());
    let (run, trace) = native("libraries").args(libraries).pass();
    assert_eq!(BTreeSet::from_iter(run.values("address")).len(), 1, "{run}");
    for (pages, name) in (101..).zip(names) {
        assert_passes_through(&allocations_of(&trace, pages)[0], &[name, "allocate", "main"]);
    }
}

#[test]
fn a_forked_child_stores_the_stacks_that_its_parent_had_already() {
    let traces = native("forks").succeed().traces();
    assert_eq!(traces.len(), 2);
    for trace in traces {
        let frames = &allocations_of(&trace, 101)[0];
        let own = frames.iter().find(|it| it.function.as_deref() == Some("in_either_process"));
        assert_eq!(own.unwrap().line, Some(site_line("stacks/native.c", "fork")));
    }
}

#[test]
fn plain_hsa_has_a_stack_for_each_kernels_first_launch_or_for_all() {
    for (flags, expected) in [("", [true, true, false, false]), ("--stacks", [true; 4])] {
        let scenario = native("launches").args([program("simulator/kernels.cl")]);
        let (_, trace) = scenario.flags(flags).pass();
        let kernels = Vec::from_iter(trace.records_of(KernelDispatchOp::Complete));
        assert_eq!(Vec::from_iter(kernels.iter().map(|it| it.stack().is_some())), expected);
        assert_passes_through(&trace.frames(kernels[1]), &["submit_all", "launches", "main"]);
    }
}

#[test]
fn the_flight_recorder_keeps_the_stacks_of_its_events_and_drops_the_others() {
    const PATHS: u64 = 40_000;
    let outcome = native(&format!("many {PATHS}")).flags("--keep-last 8M").succeed();
    let trace = outcome.sandbox.trace();
    assert!(trace.noted_in(Domain::Stack, Reason::OVERWRITTEN) > PATHS / 4, "{:?}", trace.ledger);

    let defined = BTreeSet::from_iter(trace.records_of(StackOp::Stack).map(|it| it.field(4)));
    let allocations = Vec::from_iter(trace.records_of(MemoryOp::Allocate));
    assert!(allocations.len() > 1000);
    for allocation in &allocations {
        assert!(defined.contains(&allocation.stack().unwrap().get().into()), "{:?}", trace.ledger);
    }
    // The frames of the last long path spell its number, from the highest bit to the lowest.
    let odd = site_line("stacks/native.c", "odd");
    let frames = trace.frames(allocations[allocations.len() - 2]);
    let bits = frames.iter().filter(|it| it.function.as_deref() == Some("by_path")).skip(1);
    let path = bits.fold(0, |path, frame| path << 1 | u64::from(frame.line == Some(odd)));
    assert_eq!(path, PATHS - 1);
}
