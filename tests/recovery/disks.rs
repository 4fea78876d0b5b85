//! Disks that are full, read-only, gone or slow. The program goes on, and the loss is counted.

use std::process::Command;
use std::time::Duration;

use rocscope_plugin::Reason;
use rocscope_tests::{CommandExt, Finished, Program};
use tempfile::TempDir;

use crate::{Stored, around, with_markers};
use rocscope_tests::traced::{numbers, rocscope_in};

/// Runs a script with mounts of its own, in which `"$@"` is a command.
fn with_own_mounts(script: &str, inner: &Command) -> Command {
    let (shell, mut unshare) = (around(script, inner), Command::new("unshare"));
    unshare.args(["--map-root-user", "--mount"]).arg(shell.get_program()).args(shell.get_args());
    unshare
}

fn on_disk_of(kibibytes: u32) -> (TempDir, Finished) {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size={kibibytes}k none disk && \"$@\" && cp -r disk/rocscope-out ."
    );
    let mut launcher = rocscope_in(&folder, "run -d disk/rocscope-out");
    launcher.launching(&with_markers("two_halves 4000"));
    let run = with_own_mounts(&script, &launcher).current_dir(&folder).run().success();
    assert_eq!(run.stdout, "half\nwhole\n");
    (folder, run)
}

#[test]
fn a_disk_that_fills_or_has_no_room_for_a_buffer_gives_no_sigbus() {
    // The second has no room for a buffer to grow. The third has room only for the process's own files.
    let own = (8 * rocscope_core::buffer::board::BOARD_WORDS / 1024) as u32 + 100;
    let failed = Reason::WRITE_FAILED;
    for (kibibytes, reason) in [(5000, failed), (own + 100, failed), (own, Reason::NO_BUFFER)] {
        let (folder, run) = on_disk_of(kibibytes);
        Stored::only(&folder).assert_lost_only_by(reason, 8000);
        assert!(run.stderr.contains(&reason.to_string()), "{run}");
    }
}

#[test]
fn a_process_that_can_make_no_file_at_all_says_why_and_counts_its_loss() {
    let (_, full) = on_disk_of(100);
    let folder = tempfile::tempdir().unwrap();
    let script = "mount --bind -o ro rocscope-out rocscope-out && \"$@\"";
    let container = with_own_mounts(script, &with_markers("two_halves 4000"));
    let read_only = rocscope_in(&folder, "run").launching(&container).run().success();
    for (run, cause) in [(full, "No space left"), (read_only, "Read-only file system")] {
        assert!(
            run.stderr.contains(cause) && run.stderr.contains("its 8000 events are lost"),
            "{run}"
        );
    }
}

#[test]
fn a_file_size_limit_on_the_launcher_too_kills_neither() {
    let folder = tempfile::tempdir().unwrap();
    // The first run unpacks the libraries, which are larger than the limit.
    rocscope_in(&folder, "run -d first -- true").run().success();
    let mut launcher = rocscope_in(&folder, "run");
    launcher.launching(&with_markers("marks 8000"));
    around("ulimit -f 4096 && exec \"$@\"", &launcher).current_dir(&folder).run().success();
    Stored::only(&folder).assert_lost_only_by(Reason::WRITE_FAILED, 8000);
}

#[test]
fn a_folder_that_is_deleted_in_mid_run_stays_deleted_and_the_loss_is_told() {
    let folder = tempfile::tempdir().unwrap();
    let mut running =
        rocscope_in(&folder, "run").launching(&with_markers("two_halves 4000")).start();
    running.wait_for_output("half");
    std::fs::remove_dir_all(folder.path().join("rocscope-out")).unwrap();
    let run = running.wait().success();
    assert_eq!(run.stdout, "half\nwhole\n");
    // The process's own definition is an event too.
    assert!(run.stderr.contains("its 8001 events are lost"), "{run}");
    assert!(run.stderr.contains("was deleted while the program ran"), "{run}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

fn slow_disk(speed: &str) -> Command {
    let mut program = Command::new(Program::new("survival/slow_disk.c").flag("-rdynamic").build());
    program.arg(speed);
    program
}

/// The trace, and how often the program was put to sleep.
fn on_slow_disk(flags: &str, speed: &str) -> (Stored, u64) {
    let folder = tempfile::tempdir().unwrap();
    let mut launcher = rocscope_in(&folder, &format!("run -q {flags}"));
    let run = launcher.launching(&slow_disk(speed)).run().success();
    (Stored::only(&folder), numbers::<1>(&run.stdout)[0][0])
}

#[test]
fn a_slow_disk_makes_the_program_wait_and_loses_nothing() {
    let (stored, naps) = on_slow_disk("", "slow");
    assert!(stored.numbered_marks().into_iter().eq(1..=5000) && naps > 0, "{naps} naps");
}

#[test]
fn told_to_drop_the_program_never_waits_and_each_drop_is_counted() {
    let (stored, naps) = on_slow_disk("--on-full drop", "stuck");
    stored.assert_lost_only_by(Reason::BUFFER_FULL, 5000);
    // A page fault may sleep too, but a wait for room would do so for each of thousands of marks.
    assert!(naps < 100, "{naps} naps");
}

#[test]
fn nothing_is_lost_to_a_disk_that_stalls_for_a_minute_nor_to_a_suspension_in_that_wait() {
    let folder = tempfile::tempdir().unwrap();
    let mut running = rocscope_in(&folder, "run -q").launching(&slow_disk("stalls")).start();
    running.wait_for_output("marking");
    // By then the disk has stalled, and the program has filled its buffer.
    std::thread::sleep(Duration::from_secs(2));
    running.signal_group(libc::SIGSTOP);
    std::thread::sleep(Duration::from_secs(11));
    running.signal_group(libc::SIGCONT);
    running.wait().success();
    assert!(Stored::only(&folder).numbered_marks().into_iter().eq(1..=5000));
}
