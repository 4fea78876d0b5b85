//! The runtime's starts and shut-downs, on several threads and across a fork.

use rocscope_plugin::{KernelDispatchOp, SystemOp};
use rocscope_tests::{CommandExt, Program, Sandbox, Scenario, Trace, eventually, program};

use crate::register::sdk_tool;

fn lives(build: Program, scenario: &str) -> Scenario {
    let traced =
        Scenario::new(build.build()).args([scenario]).args([program("simulator/kernels.cl")]);
    traced.kernel_times("*=2us")
}

#[test]
fn only_the_last_shut_down_ends_the_tracing_though_some_starts_were_never_seen() {
    let source = || Program::new("tracing/lives.c");
    // With an SDK tool present, ROCr gives no notice of its end.
    let unannounced =
        lives(source().on_current_rocr(), "concurrent_starts").env("LD_PRELOAD", sdk_tool());
    for traced in [lives(source(), "concurrent_starts"), unannounced] {
        let (_, trace) = traced.pass();
        assert_eq!(trace.widths(), Vec::from_iter(1..=50));
        trace.assert_matches_journal();
        assert_eq!(trace.records_of(SystemOp::QueueDestroy).count(), 1);
    }
}

/// Debian's ROCr 7.2 prints how many signals were never destroyed.
#[test]
fn no_signal_of_ours_is_left_at_the_shut_down() {
    let scenario = || lives(Program::new("tracing/lives.c"), "shut_down");
    let (traced, trace) = scenario().pass();
    let (untraced, _) = scenario().pass_untraced();
    assert_eq!(trace.count(KernelDispatchOp::Complete), 10);
    let warnings = |stderr: &str| {
        Vec::from_iter(stderr.lines().filter(|line| line.contains("leak")).map(str::to_owned))
    };
    assert_eq!(warnings(&traced.stderr), warnings(&untraced.stderr));
}

#[test]
fn a_child_that_is_forked_after_a_shut_down_has_its_kernels_collected_without_a_wait() {
    let sandbox = Sandbox::new();
    let forking = lives(Program::new("tracing/lives.c"), "fork_after_shut_down").command;
    let mut running = sandbox.launch("--simulate", &forking).start();
    running.wait_for_output("launched");
    eventually(|| {
        let traces = sandbox.processes().into_iter().map(|process| Trace::read_unchecked(&process));
        let kernels = Vec::from_iter(traces.map(|trace| trace.count(KernelDispatchOp::Complete)));
        if kernels == [10, 10] { Ok(()) } else { Err(format!("{kernels:?}")) }
    });
    running.wait().success();
}
