//! The store when its folder is far away, short of room, or used by very many threads.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use rocscope_plugin::Domain;
use rocscope_tests::{CommandExt, Sandbox, Trace, eventually, program};

fn steps(count: u64, kind: &str) -> Command {
    let mut command = Command::new(program("tracing/steps.c"));
    command.args([&count.to_string(), kind]);
    command
}

/// How many markers were seen, were recorded and are unfinished.
fn counts(process: &Path) -> [u64; 3] {
    let trace = Trace::read_unchecked(process);
    assert_eq!(trace.damage, []);
    let account = trace.ledger.account(Domain::Marker);
    account.map_or([0; 3], |account| [account.seen, account.recorded, account.unfinished])
}

#[test]
fn buffers_kept_elsewhere_read_the_same_from_near_and_far() {
    let sandbox = Sandbox::new();
    let local = Sandbox::new();
    let mut run = sandbox.rocscope("run");
    let mut running =
        run.env("ROCSCOPE_BUFFER_FOLDER", local.root()).launching(&steps(10_000, "same")).start();
    running.wait_for_output("ready");
    let process = sandbox.processes().remove(0);
    assert_eq!(local.root().read_dir().unwrap().count(), 1);
    assert_eq!(counts(&process), [10_001, 10_000, 1]);

    // On another machine the link leads nowhere.
    let (link, aside) = (process.join("buffers"), sandbox.path("aside"));
    std::fs::rename(&link, &aside).unwrap();
    eventually(|| match counts(&process) {
        [10_001, 10_000, 1] => Ok(()),
        other => Err(format!("{other:?}")),
    });
    std::fs::rename(&aside, &link).unwrap();

    running.wait().success();
    assert_eq!(counts(&process), [10_001, 10_001, 0]);
    assert_eq!(local.root().read_dir().unwrap().count(), 0);
}

#[test]
fn threads_that_come_and_go_share_a_lane() {
    let sandbox = Sandbox::new();
    sandbox.launch("-q", &steps(100_000, "threads")).run().success();
    let process = sandbox.processes().remove(0);
    assert_eq!(counts(&process), [100_001, 100_001, 0]);
    let is_lane =
        |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("lane-");
    // The clock's, the definitions', the main thread's, and one for all the rest.
    assert_eq!(process.read_dir().unwrap().flatten().filter(is_lane).count(), 4);
}

#[test]
fn a_quiet_thread_takes_at_most_64_kib_of_memory_and_of_disk() {
    let taken_by = |threads: u64| {
        let sandbox = Sandbox::new();
        let mut crowd = Command::new(program("survival/processes.c"));
        crowd.args(["crowd", &threads.to_string()]);
        let mut running = sandbox.launch("-q", &crowd).start();
        let said = running.wait_for_output("all marked");
        let kibibytes = said.split(' ').filter_map(|word| word.parse::<u64>().ok());
        let process = sandbox.processes().remove(0);
        let files = process.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap());
        let disk: u64 = files.map(|file| file.len().max(512 * file.blocks())).sum();
        running.wait().success();
        assert_eq!(counts(&process), [10 * threads, 10 * threads, 0]);
        [1024 * kibibytes.sum::<u64>(), disk]
    };
    // The memory includes each thread's own stack, and ten marks of a kilobyte.
    let (few, many) = (taken_by(100), taken_by(600));
    let each = [0, 1].map(|kind| (many[kind] - few[kind]) / 500);
    assert!(each.iter().all(|bytes| *bytes <= 64 << 10), "{each:?}");
}
