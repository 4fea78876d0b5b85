//! The runtime's starts and shut-downs, on several threads and across a fork.

use std::process::Command;
use std::time::{Duration, Instant};

use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::{Domain, Ledger, SystemOp};
use rocscope_store::{Reader, Run};
use rocscope_tests::{CommandExt, Program, TIME_LIMIT, program};

use crate::register::sdk_tool;
use rocscope_tests::traced::{Traced, rocscope_in};

fn lives(build: Program, scenario: &str) -> Traced {
    let traced =
        Traced::new(build.build()).args([scenario]).args([program("simulator/kernels.cl")]);
    traced.env(KERNEL_TIMES_VARIABLE, "*=2us")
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

#[test]
fn a_child_that_is_forked_after_a_shut_down_has_its_kernels_collected_without_a_wait() {
    let folder = tempfile::tempdir().unwrap();
    let forking: Command = lives(Program::new("tracing/lives.c"), "fork_after_shut_down").program;
    let mut running = rocscope_in(&folder, "run --simulate").launching(&forking).start();
    running.wait_for_output("launched");

    let recorded_kernels = || {
        let processes = Run::find(&folder.path().join("rocscope-out")).unwrap()[0].processes();
        Vec::from_iter(processes.unwrap().iter().map(|process| {
            let mut reader = Reader::new(process);
            reader.read(|_| ()).unwrap();
            let ledger = Ledger::from_tallies(reader.ledger());
            ledger.account(Domain::KernelDispatch).map_or(0, |account| account.recorded)
        }))
    };
    let deadline = Instant::now() + TIME_LIMIT;
    while recorded_kernels() != [10, 10] {
        assert!(Instant::now() < deadline, "{:?}", recorded_kernels());
        std::thread::sleep(Duration::from_millis(10));
    }
    running.wait().success();
}
