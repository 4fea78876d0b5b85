//! Disks that are full, read-only, gone or slow. The program goes on, and the loss is counted.

use std::process::Command;
use std::time::Duration;

use rocscope_plugin::Reason;
use rocscope_tests::{CommandExt, Finished, Program, Sandbox, Trace, in_shell};

use crate::{assert_lost_only_by, numbered_marks, with_markers};

/// Runs a script with mounts of its own, in which `"$@"` is a command.
fn with_own_mounts(script: &str, inner: &Command) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount"]).wrapping(&in_shell(script, inner));
    unshare
}

fn on_disk_of(kibibytes: u32) -> (Sandbox, Finished) {
    let sandbox = Sandbox::new();
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size={kibibytes}k none disk && \"$@\" && cp -r disk/rocscope-out ."
    );
    let mut launcher = sandbox.rocscope("run -d disk/rocscope-out");
    launcher.launching(&with_markers("two_halves 4000"));
    let run = with_own_mounts(&script, &launcher).current_dir(&sandbox).run().success();
    assert_eq!(run.stdout, "half\nwhole\n");
    (sandbox, run)
}

#[test]
fn a_disk_that_fills_or_has_no_room_for_a_buffer_gives_no_sigbus() {
    // The second has no room for a buffer to grow. The third has room only for the process's own files.
    let own = (8 * rocscope_core::buffer::board::BOARD_WORDS / 1024) as u32 + 100;
    let failed = Reason::WRITE_FAILED;
    for (kibibytes, reason) in [(5000, failed), (own + 100, failed), (own, Reason::NO_BUFFER)] {
        let (sandbox, run) = on_disk_of(kibibytes);
        assert_lost_only_by(&sandbox.trace(), reason, 8000);
        assert!(run.stderr.contains(&reason.to_string()), "{run}");
    }
}

#[test]
fn a_process_that_can_make_no_file_at_all_says_why_and_counts_its_loss() {
    let (_, full) = on_disk_of(100);
    let sandbox = Sandbox::new();
    let script = "mount --bind -o ro rocscope-out rocscope-out && \"$@\"";
    let container = with_own_mounts(script, &with_markers("two_halves 4000"));
    let read_only = sandbox.launch("", &container).run().success();
    for (run, cause) in [(full, "No space left"), (read_only, "Read-only file system")] {
        assert!(
            run.stderr.contains(cause) && run.stderr.contains("its 8000 events are lost"),
            "{run}"
        );
    }
}

#[test]
fn past_a_file_size_limit_the_program_and_the_launcher_go_on_and_the_loss_is_counted() {
    let limited = |blocks: usize, inner: &Command| {
        in_shell(&format!("ulimit -f {blocks} && exec \"$@\""), inner)
    };
    let check = |sandbox: &Sandbox, mut launcher: Command| {
        let run = launcher.current_dir(sandbox).run().success();
        assert_lost_only_by(&sandbox.trace(), Reason::WRITE_FAILED, 8000);
        assert!(run.stderr.contains(&Reason::WRITE_FAILED.to_string()), "{run}");
    };
    let program = with_markers("marks 8000");
    // In blocks of 512 bytes: room for a full lane but not for the log, and for a small lane alone.
    for blocks in [4096, rocscope_core::buffer::board::BOARD_WORDS.div_ceil(64)] {
        let sandbox = Sandbox::new();
        check(&sandbox, sandbox.launch("", &limited(blocks, &program)));
    }
    // The runs above have unpacked the libraries, which are larger than the limit.
    let sandbox = Sandbox::new();
    check(&sandbox, limited(4096, &sandbox.launch("", &program)));
}

#[test]
fn a_folder_that_is_deleted_in_mid_run_stays_deleted_and_the_loss_is_told() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("", &with_markers("two_halves 4000")).start();
    running.wait_for_output("half");
    std::fs::remove_dir_all(sandbox.path("rocscope-out")).unwrap();
    let run = running.wait().success();
    assert_eq!(run.stdout, "half\nwhole\n");
    // The process's own definition is an event too.
    assert!(run.stderr.contains("its 8001 events are lost"), "{run}");
    assert!(run.stderr.contains("was deleted while the program ran"), "{run}");
    assert_eq!(sandbox.root().read_dir().unwrap().count(), 0);
}

fn slow_disk(speed: &str) -> Command {
    let mut program = Command::new(Program::new("survival/slow_disk.c").flag("-rdynamic").build());
    program.arg(speed);
    program
}

/// The trace, and how often the program was put to sleep.
fn on_slow_disk(flags: &str, speed: &str) -> (Trace, u64) {
    let sandbox = Sandbox::new();
    let run = sandbox.launch(&format!("-q {flags}"), &slow_disk(speed)).run().success();
    (sandbox.trace(), run.numbers::<1>()[0][0])
}

#[test]
fn a_slow_disk_makes_the_program_wait_and_loses_nothing() {
    let (trace, naps) = on_slow_disk("", "slow");
    assert!(numbered_marks(&trace).into_iter().eq(1..=5000) && naps > 0, "{naps} naps");
}

#[test]
fn told_to_drop_the_program_never_waits_and_each_drop_is_counted() {
    let (trace, naps) = on_slow_disk("--on-full drop", "stuck");
    assert_lost_only_by(&trace, Reason::BUFFER_FULL, 5000);
    // A page fault may sleep too, but a wait for room would do so for each of thousands of marks.
    assert!(naps < 100, "{naps} naps");
}

#[test]
fn nothing_is_lost_to_a_disk_that_stalls_for_a_minute_nor_to_a_suspension_in_that_wait() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("-q", &slow_disk("stalls")).start();
    running.wait_for_output("marking");
    // By then the disk has stalled, and the program has filled its buffer.
    std::thread::sleep(Duration::from_secs(2));
    running.signal_group(libc::SIGSTOP);
    std::thread::sleep(Duration::from_secs(11));
    running.signal_group(libc::SIGCONT);
    running.wait().success();
    assert!(numbered_marks(&sandbox.trace()).into_iter().eq(1..=5000));
}
