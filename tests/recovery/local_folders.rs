//! The local folders of processes whose trace is on a network file system, where no launcher tidies up.

use std::fs;
use std::process::Command;

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Program, Running, Sandbox, Trace, eventually, rocscope};

const VARIABLE: &str = "ROCSCOPE_BUFFER_FOLDER";

/// A program that is traced into a folder with no launcher. It also loads the library `$LAST`.
fn unlaunched(sandbox: &Sandbox, folder: &str, words: &str) -> Command {
    let text = r#"eval "$("$0" env -d "$OUT")" && LD_PRELOAD="$LD_PRELOAD $LAST" exec "$@""#;
    fs::create_dir_all(sandbox.path("local")).unwrap();
    let mut shell = sandbox.command("sh", "-c");
    shell.arg(text).arg(rocscope()).wrapping(&script(words));
    shell.env("OUT", folder).env(VARIABLE, sandbox.path("local"));
    shell
}

fn started(sandbox: &Sandbox, folder: &str) -> Running {
    let mut running = unlaunched(sandbox, folder, "mark=a push=open mark=b say=ready wait").start();
    running.wait_for_output("ready");
    running
}

fn kill(running: Running) {
    running.signal(libc::SIGKILL);
    running.wait();
}

fn local_folders(sandbox: &Sandbox) -> usize {
    sandbox.path("local").read_dir().unwrap().count()
}

fn report(sandbox: &Sandbox, folder: &str) {
    sandbox.rocscope("report").arg(folder).env(VARIABLE, sandbox.path("local")).run().success();
}

#[track_caller]
fn assert_marks(sandbox: &Sandbox, folder: &str, expected: &[&str]) {
    let trace = Trace::read(&sandbox.processes_in(folder)[0]);
    assert_eq!(trace.marks(), expected);
}

#[test]
fn a_process_that_exits_removes_its_own_after_its_very_last_event() {
    let sandbox = Sandbox::new();
    let last = Program::new("survival/last_mark.c").shared_library().build();
    unlaunched(&sandbox, "out", "mark=a").env("LAST", last).run().success();
    assert_eq!(local_folders(&sandbox), 0);
    assert_marks(&sandbox, "out", &["a", "last"]);
}

#[test]
fn any_reader_moves_what_the_dead_have_left_and_spares_the_living() {
    let sandbox = Sandbox::new();
    let [alive, dead, deleted] = ["alive", "dead", "deleted"].map(|it| started(&sandbox, it));
    kill(dead);
    kill(deleted);
    fs::remove_dir_all(sandbox.path("deleted")).unwrap();
    assert_eq!(local_folders(&sandbox), 3);

    report(&sandbox, "alive");
    assert_eq!(local_folders(&sandbox), 1);
    assert_marks(&sandbox, "dead", &["a", "b"]);
    let status = sandbox.rocscope("status dead").run().success();
    assert!(status.stdout.contains("died") && status.stdout.contains("\"open\""), "{status}");
    kill(alive);
    assert_marks(&sandbox, "alive", &["a", "b"]);
}

#[test]
fn the_next_traced_process_moves_it_too() {
    let sandbox = Sandbox::new();
    kill(started(&sandbox, "first"));
    let second = started(&sandbox, "second");
    eventually(|| match local_folders(&sandbox) {
        1 => Ok(()),
        count => Err(format!("{count} local folders")),
    });
    assert_marks(&sandbox, "first", &["a", "b"]);
    kill(second);
}

#[test]
fn it_follows_a_trace_that_was_moved_and_stays_while_it_cannot_be_saved() {
    let sandbox = Sandbox::new();
    kill(started(&sandbox, "before"));
    fs::rename(sandbox.path("before"), sandbox.path("after")).unwrap();
    let obstacle = sandbox.processes_in("after")[0].join("lane-0.new");
    let _ = fs::remove_file(&obstacle);
    fs::create_dir(&obstacle).unwrap();
    report(&sandbox, "after");
    assert_eq!(local_folders(&sandbox), 1);

    fs::remove_dir(obstacle).unwrap();
    report(&sandbox, "after");
    assert_eq!(local_folders(&sandbox), 0);
    assert_marks(&sandbox, "after", &["a", "b"]);
}
