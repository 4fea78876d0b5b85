//! `rocscope simulate`.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rocscope_gpu_sim_interface::GFX_VARIABLE;
use rocscope_tests::{CommandExt, rocminfo, rocscope};

fn simulate(arguments: &[&str]) -> Command {
    let mut command = Command::new(rocscope());
    command.arg("simulate").args(arguments);
    command
}

#[test]
fn the_program_finds_the_gpus_and_no_trace_is_left() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, gpus) in [(&[][..], 1), (&["--gpus", "3"], 3)] {
        let run = simulate(flags).launching(&rocminfo()).current_dir(&folder).run().success();
        let agents =
            run.stdout.lines().filter(|line| line.split_whitespace().eq(["Name:", "gfx90a"]));
        assert_eq!(agents.count(), gpus, "{run}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_program_has_the_commands_process_streams_and_status() {
    let mut running =
        simulate(&["--", "sh", "-c", "read word; echo $$; echo $word >&2; exit 7"]).start();
    let id = running.id();
    running.send("hello\n");
    let run = running.wait().exit_code(7);
    assert_eq!((run.stdout, run.stderr.as_str()), (format!("{id}\n"), "hello\n"));

    let killed = simulate(&["--", "sh", "-c", "kill -USR1 $$"]).run();
    assert_eq!(killed.status.signal(), Some(libc::SIGUSR1));
}

#[test]
fn the_program_inherits_ignored_signals_and_preloads() {
    let show = "sh -c 'grep -E \"Sig(Ign|Blk)\" /proc/self/status; echo ${LD_PRELOAD%%:*}'";
    for traps in ["", "trap '' PIPE HUP;"] {
        let output = |launcher: &str| {
            let script = format!("{traps} LD_PRELOAD=libm.so.6 {launcher} {show}");
            Command::new("sh").args(["-c", &script]).arg(rocscope()).run().success().stdout
        };
        assert_eq!(output("\"$0\" simulate --"), output(""));
    }
}

#[test]
fn a_mistake_is_explained_before_anything_runs() {
    let missing = simulate(&["--", "./absent"]).run().exit_code(127);
    assert!(missing.stderr.contains("does not exist"), "{missing}");
    let too_many = simulate(&["--gpus", "65", "--", "true"]).run().exit_code(2);
    assert!(too_many.stderr.contains("1..=64"), "{too_many}");
    let unknown = simulate(&["--", "true"]).env(GFX_VARIABLE, "gfx803").run().exit_code(2);
    assert!(unknown.stderr.contains("give one of gfx90a"), "{unknown}");
}
