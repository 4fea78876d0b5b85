//! Pausing and resuming from outside, and what our threads do when nothing happens.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use rocscope_plugin::{KernelDispatchOp, SystemOp};
use rocscope_tests::{CommandExt, Running, Sandbox, Trace, eventually};

use crate::status::status_with;
use crate::{numbered_marks, on_queues, with_markers};

struct Echo {
    sandbox: Sandbox,
    running: Running,
    lines: usize,
}

impl Echo {
    fn start(flags: &str) -> Self {
        let sandbox = Sandbox::new();
        Self { running: sandbox.launch(flags, &with_markers("echoes")).start(), sandbox, lines: 0 }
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
        self.sandbox.rocscope(&format!("ctl rocscope-out {action}")).run().success();
    }

    fn finish(self) -> (Sandbox, Vec<Trace>) {
        self.running.wait().success();
        let traces = self.sandbox.traces();
        (self.sandbox, traces)
    }
}

#[test]
fn a_hundred_resumes_and_pauses_each_hold_by_the_time_that_ctl_returns() {
    let mut echo = Echo::start("--start-paused");
    echo.tell("before");
    status_with(&echo.sandbox, "", &["running, with its trace paused"]);
    for number in 1..=100 {
        echo.control("resume");
        echo.tell(&number.to_string());
        echo.control("pause");
        echo.tell("hidden");
    }
    let (sandbox, trace) = echo.finish();
    assert_eq!(numbered_marks(&trace[0]), Vec::from_iter(1..=100));
    let changes =
        [SystemOp::Pause, SystemOp::Resume].map(|change| trace[0].records_of(change).count());
    assert_eq!(changes, [101, 100]);

    let late = sandbox.rocscope("ctl rocscope-out resume").run().exit_code(1);
    assert!(late.stderr.contains("is alive") && late.stderr.contains("rocscope report"), "{late}");
}

#[test]
fn a_request_holds_for_processes_that_start_later() {
    let mut echo = Echo::start("--start-paused");
    status_with(&echo.sandbox, "", &["has called HSA, HIP or ROCTx yet"]);
    echo.control("resume");
    echo.tell("first");
    echo.control("pause");
    echo.tell("fork");
    echo.control("resume");
    echo.tell("fork");
    let mut marks = Vec::from_iter(echo.finish().1.iter().map(Trace::marks));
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
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("--simulate", &on_queues("serves", "5000")).start();
    running.wait_for_output("made");
    let trace = sandbox.trace();
    assert_eq!(trace.records_of(KernelDispatchOp::Complete).count(), 5);
    let pid = trace.info().pid;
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
