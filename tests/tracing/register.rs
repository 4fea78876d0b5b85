//! Tables that are overheard on their way to rocprofiler-register, as with AMD's own builds.
//!
//! The tables of HSA and HIP are the real ones. Stand-ins play rocprofiler-register, the new ROCTx
//! library, and the few lines by which each runtime hands its tables over.

use std::path::PathBuf;

use rocscope_plugin::HsaOp;
use rocscope_tests::{Program, program};

use crate::calls::assert_opened_hip_is_traced;
use crate::markers::{assert_every_function_is_recorded, markers};
use crate::traced::{Traced, hsa};

/// A library that is linked to the stand-in for rocprofiler-register.
pub(crate) fn registering(source: &str) -> PathBuf {
    let register = Program::new("tracing/rocprofiler-register.c").shared_library().build();
    let library = Program::new(source).shared_library().flag("-Wl,--no-as-needed");
    library.flag(register.to_str().unwrap()).build()
}

#[test]
fn hsas_table_is_wrapped_once_though_it_comes_by_two_doors() {
    let tool = registering("tracing/hand_over.c");
    let (run, trace) = hsa("restart").flags("--sys-trace").env("HSA_TOOLS_LIB", tool).pass();
    assert_eq!(run.stdout, "registered hsa 60303 1\n".repeat(3));
    assert_eq!(trace.records_of(HsaOp::StatusString).count(), 3, "the tool's call in each life");
    assert_eq!(trace.records_of(HsaOp::QueueCreate).count(), 3);
    assert_eq!(trace.assert_matches_journal().len(), 6);
}

#[test]
fn hips_tables_are_wrapped_once_and_from_the_first_call() {
    let traced = Traced::new(program("tracing/open_hip.c"));
    let (run, trace) = traced.env("LD_PRELOAD", registering("tracing/hand_over.c")).pass();
    assert_eq!(run.stdout, "registered hip_compiler 60303 1\nregistered hip 60303 1\n");
    assert_opened_hip_is_traced(&trace);
}

#[test]
fn the_new_roctx_librarys_calls_are_recorded_once_by_either_door() {
    let library = registering("tracing/rocprofiler-sdk-roctx.c");
    for door in [None, Some("direct")] {
        let (run, trace) = markers("every_function").args([&library]).args(door).pass();
        assert_eq!(
            run.stdout,
            "registered roctx 500 3\nmarked mark\nmarked after the unknown ids\nmarked nothing\n"
        );
        assert_every_function_is_recorded(&trace);
    }
}
