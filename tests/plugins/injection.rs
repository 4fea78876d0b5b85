//! Calls that fail on purpose, by the example `fail-call`.

use rocscope_plugin::{HipOp, HsaOp, KernelDispatchOp, MemoryOp, Reason};
use rocscope_tests::{Scenario, workspace_library};

use crate::probe::{misuse, raw_launches};

fn failing(program: Scenario, options: &str) -> Scenario {
    let plugin = workspace_library("fail-call");
    program.flag("-q").flag(format!("--plugin={}:{options}", plugin.display()))
}

#[test]
fn the_third_malloc_fails_as_a_real_one_would_on_every_path() {
    // With no trace the call takes the shortcut for one context's callbacks.
    for flags in ["--no-record", "--args", ""] {
        let run = failing(misuse("copes"), "call=hipMalloc,nth=3").flags(flags).succeed();
        let expected = ["0 0 0 0 set", "0 0 0 0 set", "2 2 2 0 unset", "0 0 0 0 set"];
        assert_eq!(run.values("malloc"), expected, "{run}");
        if flags == "--no-record" {
            continue;
        }
        let trace = run.trace();
        let mallocs = Vec::from_iter(trace.records_of(HipOp::Malloc));
        let marks = Vec::from_iter(mallocs.iter().map(|call| call.is_injected_failure()));
        assert_eq!(marks, [false, false, true, false]);
        assert_eq!(mallocs[2].error().unwrap().to_string(), "hipErrorOutOfMemory");
        assert_eq!(mallocs[2].arguments().is_some(), flags == "--args");
        assert_eq!(trace.noted(Reason::INJECTED_FAILURE), 1);
        let mut allocations = trace.records_of(MemoryOp::Allocate);
        assert!(allocations.all(|it| it.correlation_id() != mallocs[2].correlation_id()));
    }
}

#[test]
fn a_failed_launch_runs_no_kernel_and_is_the_last_error() {
    let (run, trace) = failing(misuse("copes"), "call=hipLaunchKernel,status=719").pass();
    assert_eq!(run.value("launch"), "719");
    assert_eq!(trace.count(KernelDispatchOp::Complete), 0);
}

#[test]
fn an_hsa_call_can_fail_too() {
    let run = failing(raw_launches(), "call=hsa_queue_create").flag("--hsa-trace").finish();
    assert_eq!(run.status.code(), Some(1), "{run}");
    run.line_with("hsa_queue_create(gpu");
    assert!(run.trace().records_of(HsaOp::QueueCreate).all(|call| call.is_injected_failure()));
    assert_eq!(run.trace().count(HsaOp::QueueCreate), 1);
}
