//! Call stacks: which events have one, and what its frames are. `tests/report` has the sites in the
//! report, and `tests/formats` those in the exports.

mod chosen;
mod names;
mod native;
mod python;

use rocscope_plugin::{Allocation, Frame, MemoryOp};
use rocscope_tests::{Program, Trace};

const PAGE_BYTES: u64 = 4096;

fn library() -> Program {
    Program::new("stacks/library.c").shared_library()
}

/// The frames of each allocation that `allocate.h` has made with this many pages.
fn allocations_of(trace: &Trace, pages: u64) -> Vec<Vec<Frame>> {
    let allocations = trace.records_of(MemoryOp::Allocate);
    allocations
        .filter(|record| record.payload::<Allocation>().unwrap().bytes == pages * PAGE_BYTES)
        .map(|record| trace.frames(record))
        .collect()
}

/// Asserts that these functions are among the frames, in this order.
#[track_caller]
fn assert_passes_through(frames: &[Frame], functions: &[&str]) {
    let mut found = frames.iter().filter_map(|frame| frame.function.as_deref());
    let has_all = functions.iter().all(|function| found.any(|name| name == *function));
    let shown = Vec::from_iter(frames.iter().map(Frame::to_string));
    assert!(has_all, "{functions:?} are not all in {shown:#?}");
}
