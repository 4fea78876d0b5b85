//! Programs that fork, spawn, become daemons, close our files and interrupt our calls.

use std::collections::BTreeMap;

use rocscope_plugin::{Domain, MarkerCoreOp};
use rocscope_store::Liveness;
use rocscope_tests::{CommandExt, Sandbox, Trace, eventually};

use crate::{number, numbered_marks, with_markers};

#[track_caller]
fn assert_has_marks(trace: &Trace, count: u64) {
    assert!(numbered_marks(trace).into_iter().eq(1..=count), "{:?}", trace.ledger);
    assert_eq!(trace.account(Domain::Marker).seen, count);
}

#[test]
fn children_that_exit_exec_or_are_killed_under_load_each_have_their_own_marks_once() {
    let sandbox = Sandbox::new();
    let run = sandbox.launch("-q", &with_markers("forks_under_load")).run().success();
    let mut found = Vec::new();
    for trace in sandbox.traces() {
        let pid = trace.info().pid;
        let mut counts = BTreeMap::<u32, u64>::new();
        for mark in trace.records_of(MarkerCoreOp::MarkA) {
            let count = counts.entry(mark.thread()).or_default();
            *count += 1;
            assert_eq!(number(mark), *count);
        }
        assert_eq!(trace.account(Domain::Marker).reasons, []);
        found.extend(counts.into_iter().map(|(thread, count)| [pid, thread.into(), count]));
    }
    let mut expected = run.numbers::<3>();
    expected.sort();
    found.sort();
    assert_eq!((expected.len(), found), (45, expected));
}

#[test]
fn a_child_forked_while_another_thread_starts_the_tracer_is_traced() {
    let sandbox = Sandbox::new();
    sandbox.launch("-q", &with_markers("forks_at_the_start 40")).run().success();
    assert_eq!(sandbox.processes().len(), 3 * 40);
    sandbox.processes().iter().for_each(|process| assert_has_marks(&Trace::read(process), 1));
}

#[test]
fn eight_workers_are_readable_while_they_run_and_after_their_parent_kills_them() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("-q", &with_markers("kills_its_workers")).start();
    running.wait_for_output("ready");
    let check = |liveness: Liveness| {
        assert_eq!(sandbox.processes().len(), 8);
        for process in sandbox.processes() {
            assert_eq!(rocscope_store::liveness(&process).unwrap(), liveness);
            assert_has_marks(&Trace::read(&process), 1500);
        }
    };
    check(Liveness::Running);
    running.wait().success();
    check(Liveness::Died);
}

#[test]
fn a_daemon_outlives_the_launcher_which_returns_at_once_and_its_trace_goes_on() {
    let sandbox = Sandbox::new();
    let mut daemon = with_markers("leaves_a_daemon");
    let go = sandbox.path("go");
    let run = sandbox.launch("", daemon.arg(&go)).run().success();
    assert!(run.stderr.contains("1 process is still running"), "{run}");
    let liveness = |process: &std::path::PathBuf| rocscope_store::liveness(process).unwrap();
    let mut both = sandbox.processes();
    both.sort_by_key(liveness);
    // The child has its parent's mappings, and must not keep the parent looking alive by them.
    assert_eq!(Vec::from_iter(both.iter().map(liveness)), [Liveness::Running, Liveness::Died]);
    assert_has_marks(&Trace::read(&both[0]), 10);

    std::fs::write(go, "").unwrap();
    eventually(|| (liveness(&both[0]) == Liveness::Exited).then_some(()).ok_or(String::new()));
    assert_has_marks(&Trace::read(&both[0]), 2000);
}

#[test]
fn a_program_that_keeps_closing_descriptors_loses_nothing_and_has_its_own_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.launch("-q", &with_markers("closes_everything")).run().success();
    assert_has_marks(&sandbox.trace(), 20_000);
}

#[test]
fn a_profiling_timer_that_interrupts_everything_loses_nothing_and_never_lands_on_our_threads() {
    let sandbox = Sandbox::new();
    let run = sandbox.launch("-q", &with_markers("interrupted")).run().success();
    assert_has_marks(&sandbox.trace(), run.numbers::<1>()[0][0]);
}
