//! What a trace of `kokkos_steps.cpp` must hold, on any release of Kokkos.

use rocscope_plugin::{MarkerCoreOp, Record};

use crate::Trace;

/// Asserts that each of the program's annotations is in the trace once, and nests as it was made.
#[track_caller]
pub fn assert_has_annotations(trace: &Trace) {
    let counts = trace.marker_counts();
    for (text, count) in [("step", 2), ("fill", 2), ("sum", 2), ("prefix", 2), ("done", 1)] {
        assert_eq!(counts.get(text), Some(&count), "{text} in {counts:?}");
    }
    for range in trace.records_of(MarkerCoreOp::RangePushA) {
        let parent = trace.range(range.parent_id().unwrap_or(0));
        let is_kernel = ["fill", "sum", "prefix"].contains(&&*range.text());
        assert_eq!(parent == "step", is_kernel, "{} is inside {parent:?}", range.text());
    }

    let sections: Vec<Record<'_>> = trace.records_of(MarkerCoreOp::RangeStartA).collect();
    let [first, second] = sections[..] else { panic!("two sections are expected: {sections:?}") };
    assert_eq!([first.text(), second.text()], ["first section", "second section"]);
    assert!(first.start_ns() < second.start_ns() && second.start_ns() < first.end_ns());
    assert!(first.end_ns() < second.end_ns());
    assert!(trace.unfinished.is_empty(), "{:?}", trace.unfinished);
}
