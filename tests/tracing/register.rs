//! Tables that are overheard on their way to AMD's own rocprofiler-register.
//!
//! AMD's current ROCr hands its table over by itself. A few lines do so for the real HIP, and stand-ins
//! play the SDK and the new ROCTx library, which no registry has.

use std::path::PathBuf;

use rocscope_plugin::HsaOp;
use rocscope_tests::scenarios::{hsa_on_current_rocr, markers};
use rocscope_tests::{Program, Scenario};

use crate::calls::assert_opened_hip_is_traced;
use crate::markers::assert_every_function_is_recorded;

/// A library that is linked to rocprofiler-register.
pub(crate) fn registering(source: &str) -> PathBuf {
    Program::new(source).shared_library().with_register().build()
}

/// A program that opens HIP by name. rocprofiler-register would bring in the system's C++ library,
/// which may be too old for that HIP, so the program links the right one.
pub(crate) fn opening_hip() -> Scenario {
    let flags = ["-Wl,--no-as-needed", "-l:libstdc++.so.6", "-Wl,--as-needed"];
    Scenario::new(flags.into_iter().fold(Program::new("tracing/open_hip.c"), Program::flag).build())
}

/// With this preloaded, rocprofiler-register finds a tool, and ROCr then calls no `OnLoad`.
pub(crate) fn sdk_tool() -> PathBuf {
    Program::new("tracing/sdk_tool.c").shared_library().build()
}

#[test]
fn hsas_table_is_wrapped_once_in_each_life_whichever_ways_it_comes_by() {
    let settings = [
        ("LD_PRELOAD", sdk_tool(), 3),
        ("ROCPROFILER_REGISTER_ENABLED", "1".into(), 0),
        ("ROCPROFILER_REGISTER_ENABLED", "0".into(), 0),
        ("HSA_TOOLS_DISABLE_REGISTER", "1".into(), 0),
    ];
    for (variable, value, served) in settings {
        let traced = hsa_on_current_rocr("restart").flags("--sys-trace");
        let (run, trace) = traced.env(variable, value).pass();
        assert_eq!(run.stdout, "registered hsa 1\n".repeat(served));
        assert_eq!(trace.records_of(HsaOp::QueueCreate).count(), 3, "{variable}");
        assert_eq!(trace.assert_matches_journal().len(), 6);
    }
}

#[test]
fn hips_tables_are_wrapped_once_and_from_the_first_call() {
    let traced = opening_hip().preload(&sdk_tool()).preload(&registering("tracing/hand_over.c"));
    let (run, trace) = traced.pass();
    assert!(run.stdout.starts_with("registered hip_compiler 1\nregistered hip 1\n"), "{run}");
    assert_opened_hip_is_traced(&trace);
}

#[test]
fn the_new_roctx_librarys_calls_are_recorded_once_by_either_entry_point() {
    let library = registering("tracing/rocprofiler-sdk-roctx.c");
    for entry_point in [None, Some("direct")] {
        let traced = markers("every_function").args([&library]).args(entry_point);
        let (run, trace) = traced.env("LD_PRELOAD", sdk_tool()).pass();
        assert_eq!(
            run.stdout,
            "registered roctx 3\nmarked mark\nmarked after the unknown ids\nmarked nothing\n"
        );
        assert_every_function_is_recorded(&trace);
    }
}
