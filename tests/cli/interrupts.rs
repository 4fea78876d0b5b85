//! Exports and snapshots that are cut short, and an export that is watched.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rocscope_tests::{CommandExt, Sandbox, TIME_LIMIT, rocscope, set_up};

const EXPORT: &str = "export . -d out -o x -f csv json pftrace rocpd parquet";

fn traced(marks: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_script("-q -d .", &format!("many={marks}"));
    sandbox
}

#[test]
fn a_signal_leaves_no_half_file_and_if_it_can_be_caught_no_file_at_all() {
    let sandbox = traced(2_000_000);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let (running, began) = (sandbox.rocscope(EXPORT).start(), Instant::now());
        while sandbox.files("out").is_empty() {
            assert!(began.elapsed() < TIME_LIMIT);
            std::thread::sleep(Duration::from_millis(1));
        }
        running.signal(signal);
        assert_eq!(running.wait().status.signal(), Some(signal));
        let mut files = sandbox.files("out");
        files.retain(|name| signal != libc::SIGKILL || !name.ends_with(".partial"));
        assert_eq!(files, [""; 0]);
    }
}

#[test]
fn the_next_export_removes_a_killed_ones_files_and_spares_those_of_one_that_lives() {
    let sandbox = traced(2_000_000);
    let small = traced(1);
    let export_small = || {
        let mut export = sandbox.rocscope("export -f csv -d out -o small");
        export.arg(small.root()).run().success();
    };
    let partial_files = || {
        let mut files = sandbox.files("out");
        files.retain(|name| name.ends_with(".partial"));
        files
    };
    let running = sandbox.rocscope("export . -d out -o x -f json pftrace rocpd").start();
    let is_database = |name: &String| name.starts_with(".x_results.db");
    while !partial_files().iter().any(is_database) {
        assert!(!sandbox.path("out/x_results.db").exists(), "the export is over");
        std::thread::sleep(Duration::from_millis(1));
    }
    running.signal(libc::SIGSTOP);
    export_small();
    assert!(partial_files().iter().any(is_database));

    running.signal(libc::SIGKILL);
    running.wait();
    sandbox.write("out/.notes.partial", "a user's");
    export_small();
    assert_eq!(partial_files(), [".notes.partial"]);
}

#[test]
fn the_next_snapshot_removes_the_half_copy_of_one_that_was_killed() {
    let sandbox = traced(2_000_000);
    let entries = |ending: &str| {
        let names = sandbox.root().read_dir().unwrap().map(|entry| entry.unwrap().path());
        names.filter(|path| path.is_dir() && path.to_str().unwrap().ends_with(ending)).count()
    };
    // A snapshot is so quick that it may be over before it is killed.
    let began = Instant::now();
    while entries(".partial") == 0 {
        assert!(began.elapsed() < TIME_LIMIT, "no snapshot was caught half made");
        let _ = std::fs::remove_dir_all(sandbox.path("snapshot-1"));
        let running = sandbox.rocscope("ctl . snapshot").start();
        while entries(".partial") + entries("snapshot-1") == 0 {
            assert!(began.elapsed() < TIME_LIMIT);
        }
        running.signal(libc::SIGKILL);
        running.wait();
    }

    let saved = sandbox.rocscope("ctl . snapshot").run().success().stdout;
    assert_eq!(entries(".partial"), 0);
    assert_eq!(sandbox.processes_in(saved.trim()).len(), 1);
}

#[test]
fn a_file_that_cannot_be_finished_leaves_the_earlier_one_as_it_was() {
    let sandbox = traced(20_000);
    sandbox.rocscope("export . -d out -o x -f csv").run().success();
    let whole = sandbox.text("out/x_marker_api_trace.csv");
    let mut limited = sandbox.command("sh", "-c");
    limited.arg("ulimit -f 64; exec \"$0\" export . -d out -o x -f csv").arg(rocscope());
    let run = limited.run().exit_code(1);
    assert!(run.stderr.contains("cannot write") && run.stderr.contains("too large"), "{run}");
    assert_eq!(sandbox.files("out"), ["x_marker_api_trace.csv"]);
    assert!(sandbox.text("out/x_marker_api_trace.csv") == whole);
}

#[test]
fn only_a_terminal_gets_a_progress_bar() {
    let sandbox = traced(50_000);
    assert_eq!(sandbox.rocscope("export . -f csv").run().success().stderr, "");
    let mut python = Command::new(set_up("python"));
    python.current_dir(sandbox.path("")).env("TERM", "xterm");
    python.args(["-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)"]).arg(rocscope());
    let run = python.args(["export", ".", "-f", "csv"]).run().success();
    assert!(run.stdout.contains("reading") && run.stdout.contains('%'), "{run}");
}
