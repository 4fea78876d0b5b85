//! The store when its folder is far away, short of room, or used by very many threads.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rocscope_plugin::{Account, Domain, Ledger, Reason};
use rocscope_store::{Reader, Run};
use rocscope_tests::{CommandExt, TIME_LIMIT, program};

use rocscope_tests::traced::rocscope_in;

fn steps(count: u64, kind: &str) -> Command {
    let mut command = Command::new(program("tracing/steps.c"));
    command.args([&count.to_string(), kind]);
    command
}

fn process_folder(folder: &Path) -> std::path::PathBuf {
    Run::find(&folder.join("rocscope-out")).unwrap()[0].processes().unwrap().remove(0)
}

fn markers(process: &Path) -> Option<Account> {
    let mut reader = Reader::new(process);
    reader.read(|_| ()).unwrap();
    assert_eq!(reader.damage(), []);
    Ledger::from_tallies(reader.ledger()).account(Domain::Marker).cloned()
}

fn counts(process: &Path) -> [u64; 3] {
    markers(process).map_or([0; 3], |account| [account.seen, account.recorded, account.unfinished])
}

#[test]
fn buffers_kept_elsewhere_read_the_same_from_near_and_far() {
    let (folder, local) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut run = rocscope_in(&folder, "run");
    let mut running =
        run.env("ROCSCOPE_BUFFER_FOLDER", local.path()).launching(&steps(10_000, "same")).start();
    running.wait_for_output("ready");
    let process = process_folder(folder.path());
    assert_eq!(local.path().read_dir().unwrap().count(), 1);
    assert_eq!(counts(&process), [10_001, 10_000, 1]);

    // On another machine the link leads nowhere.
    let (link, aside) = (process.join("buffers"), folder.path().join("aside"));
    std::fs::rename(&link, &aside).unwrap();
    let deadline = Instant::now() + TIME_LIMIT;
    while counts(&process) != [10_001, 10_000, 1] {
        assert!(Instant::now() < deadline, "{:?}", markers(&process));
        std::thread::sleep(Duration::from_millis(20));
    }
    std::fs::rename(&aside, &link).unwrap();

    running.wait().success();
    assert_eq!(counts(&process), [10_001, 10_001, 0]);
    assert_eq!(local.path().read_dir().unwrap().count(), 0);
}

#[test]
fn past_the_file_size_limit_the_program_goes_on_and_the_loss_is_counted() {
    // In blocks of 512 bytes: room for a full lane but not for the log, and for a small lane alone.
    let (board, reason) =
        (rocscope_core::buffer::board::BOARD_WORDS.div_ceil(64), Reason::WRITE_FAILED);
    for blocks in [4096, board] {
        let (folder, steps) = (tempfile::tempdir().unwrap(), steps(100_000, "distinct"));
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!("ulimit -f {blocks} && exec \"$@\""), "sh"]);
        limited.arg(steps.get_program()).args(steps.get_args());
        let run = rocscope_in(&folder, "run").launching(&limited).run().success();

        let account = markers(&process_folder(folder.path())).unwrap();
        assert_eq!(account.reasons, [(reason, 100_001 - account.recorded)], "{run}");
        assert_eq!(account.seen, 100_001);
        assert!(run.stderr.contains(&reason.to_string()), "{run}");
    }
}

#[test]
fn threads_that_come_and_go_share_a_lane() {
    let folder = tempfile::tempdir().unwrap();
    rocscope_in(&folder, "run -q").launching(&steps(100_000, "threads")).run().success();
    let process = process_folder(folder.path());
    assert_eq!(counts(&process), [100_001, 100_001, 0]);
    let is_lane =
        |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("lane-");
    // The clock's, the definitions', the main thread's, and one for all the rest.
    assert_eq!(process.read_dir().unwrap().flatten().filter(is_lane).count(), 4);
}

#[test]
fn a_quiet_thread_takes_at_most_64_kib_of_memory_and_of_disk() {
    let taken_by = |threads: u64| {
        let folder = tempfile::tempdir().unwrap();
        let mut crowd = Command::new(program("survival/processes.c"));
        crowd.args(["crowd", &threads.to_string()]);
        let mut running = rocscope_in(&folder, "run -q").launching(&crowd).start();
        let said = running.wait_for_output("all marked");
        let kibibytes = said.split(' ').filter_map(|word| word.parse::<u64>().ok());
        let process = process_folder(folder.path());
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
