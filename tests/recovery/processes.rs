//! Programs that fork, spawn, become daemons, close our files and interrupt our calls.

use std::collections::BTreeMap;

use rocscope_plugin::{MarkerCoreOp, ProcessInfo};
use rocscope_store::Life;
use rocscope_tests::CommandExt;

use crate::{Stored, eventually, number, processes, with_markers};
use rocscope_tests::traced::{numbers, rocscope_in};

#[track_caller]
fn assert_has_marks(stored: &Stored, count: u64) {
    assert!(stored.numbered_marks().into_iter().eq(1..=count), "{:?}", stored.ledger);
    assert_eq!(stored.markers().seen, count);
}

#[test]
fn children_that_exit_exec_or_are_killed_under_load_each_have_their_own_marks_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut launcher = rocscope_in(&folder, "run -q");
    let run = launcher.launching(&with_markers("forks_under_load")).run().success();
    let mut found = Vec::new();
    for stored in processes(&folder).iter().map(|process| Stored::read(process)) {
        let pid = stored.records().find_map(|record| record.payload::<ProcessInfo>()).unwrap().pid;
        let mut counts = BTreeMap::<u32, u64>::new();
        for mark in stored.of(MarkerCoreOp::MarkA) {
            let count = counts.entry(mark.thread()).or_default();
            *count += 1;
            assert_eq!(number(mark), *count);
        }
        assert_eq!(stored.markers().reasons, []);
        found.extend(counts.into_iter().map(|(thread, count)| [pid, thread.into(), count]));
    }
    let mut expected = numbers::<3>(&run.stdout);
    expected.sort();
    found.sort();
    assert_eq!((expected.len(), found), (45, expected));
}

#[test]
fn a_child_forked_while_another_thread_starts_the_tracer_is_traced() {
    let folder = tempfile::tempdir().unwrap();
    rocscope_in(&folder, "run -q")
        .launching(&with_markers("forks_at_the_start 40"))
        .run()
        .success();
    assert_eq!(processes(&folder).len(), 3 * 40);
    processes(&folder).iter().for_each(|process| assert_has_marks(&Stored::read(process), 1));
}

#[test]
fn eight_workers_are_readable_while_they_run_and_after_their_parent_kills_them() {
    let folder = tempfile::tempdir().unwrap();
    let mut launcher = rocscope_in(&folder, "run -q");
    let mut running = launcher.launching(&with_markers("kills_its_workers")).start();
    running.wait_for_output("ready");
    let check = |life: Life| {
        assert_eq!(processes(&folder).len(), 8);
        for process in processes(&folder) {
            assert_eq!(rocscope_store::life(&process).unwrap(), life);
            assert_has_marks(&Stored::read(&process), 1500);
        }
    };
    check(Life::Running);
    running.wait().success();
    check(Life::Died);
}

#[test]
fn a_daemon_outlives_the_launcher_which_returns_at_once_and_its_trace_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let (mut daemon, go) = (with_markers("leaves_a_daemon"), folder.path().join("go"));
    let run = rocscope_in(&folder, "run").launching(daemon.arg(&go)).run().success();
    assert!(run.stderr.contains("1 process is still running"), "{run}");
    let life = |process: &std::path::PathBuf| rocscope_store::life(process).unwrap();
    let mut both = processes(&folder);
    both.sort_by_key(life);
    // The child has its parent's mappings, and must not keep the parent looking alive by them.
    assert_eq!(Vec::from_iter(both.iter().map(life)), [Life::Running, Life::Died]);
    assert_has_marks(&Stored::read(&both[0]), 10);

    std::fs::write(go, "").unwrap();
    eventually(|| (life(&both[0]) == Life::Exited).then_some(()).ok_or(String::new()));
    assert_has_marks(&Stored::read(&both[0]), 2000);
}

#[test]
fn a_program_that_keeps_closing_descriptors_loses_nothing_and_has_its_own_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    rocscope_in(&folder, "run -q").launching(&with_markers("closes_everything")).run().success();
    assert_has_marks(&Stored::only(&folder), 20_000);
}

#[test]
fn a_profiling_timer_that_interrupts_everything_loses_nothing_and_never_lands_on_our_threads() {
    let folder = tempfile::tempdir().unwrap();
    let run =
        rocscope_in(&folder, "run -q").launching(&with_markers("interrupted")).run().success();
    assert_has_marks(&Stored::only(&folder), numbers::<1>(&run.stdout)[0][0]);
}
