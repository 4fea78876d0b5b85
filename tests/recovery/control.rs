//! Pausing and resuming from outside, and what our threads do when nothing happens.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use rocscope_plugin::{KernelDispatchOp, ProcessInfo, SystemOp};
use rocscope_tests::{CommandExt, Running};
use tempfile::TempDir;

use crate::status::status_with;
use crate::{Stored, eventually, on_queues, processes, with_markers};
use rocscope_tests::traced::rocscope_in;

struct Echo {
    folder: TempDir,
    running: Running,
    lines: usize,
}

impl Echo {
    fn start(flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut launcher = rocscope_in(&folder, &format!("run {flags}"));
        Self { running: launcher.launching(&with_markers("echoes")).start(), folder, lines: 0 }
    }

    fn tell(&mut self, lines: &str) {
        self.running.send(&format!("{lines}\n"));
        self.lines += lines.split(' ').count();
        eventually(|| {
            let output = self.running.wait_for_output("");
            (output.lines().count() == self.lines).then_some(()).ok_or(output)
        });
    }

    fn control(&self, action: &str) {
        rocscope_in(&self.folder, &format!("ctl rocscope-out {action}")).run().success();
    }

    fn finish(self) -> (TempDir, Vec<Stored>) {
        self.running.wait().success();
        let stored = processes(&self.folder).iter().map(|process| Stored::read(process)).collect();
        (self.folder, stored)
    }
}

#[test]
fn a_hundred_resumes_and_pauses_each_hold_by_the_time_that_ctl_returns() {
    let mut echo = Echo::start("--start-paused");
    echo.tell("before");
    status_with(&echo.folder, "", &["running, with its trace paused"]);
    for number in 1..=100 {
        echo.control("resume");
        echo.tell(&number.to_string());
        echo.control("pause");
        echo.tell("hidden");
    }
    let (folder, stored) = echo.finish();
    assert_eq!(stored[0].numbered_marks(), Vec::from_iter(1..=100));
    let changes = [SystemOp::Pause, SystemOp::Resume].map(|change| stored[0].of(change).count());
    assert_eq!(changes, [101, 100]);

    let late = rocscope_in(&folder, "ctl rocscope-out resume").run().exit_code(1);
    assert!(late.stderr.contains("is alive") && late.stderr.contains("rocscope report"), "{late}");
}

#[test]
fn a_request_holds_for_processes_that_start_later() {
    let mut echo = Echo::start("--start-paused");
    status_with(&echo.folder, "", &["has called HSA, HIP or ROCTx yet"]);
    echo.control("resume");
    echo.tell("first");
    echo.control("pause");
    echo.tell("fork");
    echo.control("resume");
    echo.tell("fork");
    let mut marks = Vec::from_iter(echo.finish().1.iter().map(Stored::marks));
    marks.sort();
    assert_eq!(marks, [vec![], vec!["first"], vec!["fork"]]);
}

#[test]
fn neither_the_program_nor_the_outside_undoes_the_others_pause() {
    let mut echo = Echo::start("");
    echo.tell("1");
    echo.control("pause");
    echo.tell("resume hidden pause");
    echo.control("resume");
    echo.tell("hidden resume 2");
    assert_eq!(echo.finish().1[0].marks(), ["1", "2"]);
}

#[test]
fn counted_regions_end_only_at_the_outermost_pause() {
    for (flag, kept) in [("", &["1", "2", "4"][..]), ("-ref-count", &["1", "2", "3", "4"])] {
        let mut echo = Echo::start(&format!("--selected-regions{flag}"));
        echo.tell("hidden resume 1 resume 2 pause 3 pause hidden pause resume 4");
        assert_eq!(echo.finish().1[0].marks(), kept);
    }
}

/// How often each of our threads in a process has been put on a processor.
fn turns(pid: u64) -> BTreeMap<String, u64> {
    let turns = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
        let name = field("Name:")?.trim().strip_prefix("rocscope-")?.to_owned();
        Some((name, field("voluntary_ctxt_switches:")?.trim().parse().ok()?))
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(turns).collect()
}

#[test]
fn with_nothing_in_flight_our_threads_sleep_but_for_one_look_a_second() {
    let folder = tempfile::tempdir().unwrap();
    let mut launcher = rocscope_in(&folder, "run --simulate");
    let mut running = launcher.launching(&on_queues("serves", "5000")).start();
    running.wait_for_output("made");
    let stored = Stored::only(&folder);
    assert_eq!(stored.of(KernelDispatchOp::Complete).count(), 5);
    let pid = stored.records().find_map(|record| record.payload::<ProcessInfo>()).unwrap().pid;
    eventually(|| {
        let (began, before) = (Instant::now(), turns(pid));
        std::thread::sleep(Duration::from_secs(1));
        let after = turns(pid);
        let more = ["gpu", "writer", "watch"].map(|name| after[name] - before[name]);
        let is_asleep = more[..2] == [0, 0] && more[2] <= began.elapsed().as_secs() + 1;
        is_asleep.then_some(()).ok_or(format!("{before:?} and then {after:?}"))
    });
    running.wait().success();
}
