//! Signals and the terminal are the program's, as if there were no launcher.

use std::process::Command;

use rocscope_tests::{CommandExt, Running, Sandbox, eventually, in_shell, rocscope};

use crate::with_markers;

/// What the program prints when `send` has signalled its job. It is given the launcher's children.
fn received(scenario: &str, send: impl FnOnce(&Running, &str)) -> String {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("-q", &with_markers(scenario)).start();
    running.wait_for_output("ready");
    let children = eventually(|| {
        let id = running.id();
        let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
        if children.split_whitespace().count() == 2 { Ok(children) } else { Err(children) }
    });
    send(&running, &children);
    running.wait_for_output("signal");
    // It is passed on after any other that the launcher has had.
    running.signal(libc::SIGRTMIN());
    running.wait().success().stdout
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_the_launcher_the_group_or_each_process() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let once = format!("ready\nsignal {signal}\n");
        assert_eq!(received("counts_signals", |job, _| job.signal(signal)), once);
        assert_eq!(received("counts_signals", |job, _| job.signal_group(signal)), once);
        let each = |job: &Running, children: &str| {
            let script = format!("kill -{signal} {children} {}", job.id());
            Command::new("sh").args(["-c", &script]).run().success();
        };
        assert_eq!(received("counts_signals", each), once);
        // Untraced it would lead the group, and so have stayed in it.
        assert_eq!(received("counts_signals apart", |job, _| job.signal_group(signal)), once);
    }
}

#[test]
fn the_terminal_is_the_programs_and_ctrl_c_arrives_once() {
    let sandbox = Sandbox::new();
    let mut terminal = Command::new("python3");
    terminal.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/programs/survival/terminal.py"));
    terminal.arg(rocscope()).arg("run").launching(&with_markers("counts_signals"));
    let run = terminal.current_dir(&sandbox).run().success();
    assert!(run.stdout.contains("foreground 1, typed x"), "{run}");
    assert_eq!(run.stdout.matches("signal 2").count(), 1, "{run}");
}

#[test]
fn the_program_has_the_masks_and_actions_that_it_has_untraced() {
    let sandbox = Sandbox::new();
    let program = with_markers("shows_its_signals");
    let mut launcher = sandbox.rocscope("run -q");
    launcher.launching(&program);
    let outputs = ["", "trap '' PIPE HUP XFSZ;"].map(|traps| {
        let script = format!("{traps} exec \"$@\"");
        let output =
            |command| in_shell(&script, command).current_dir(&sandbox).run().success().stdout;
        assert_eq!(output(&launcher), output(&program));
        output(&program)
    });
    assert_ne!(outputs[0], outputs[1]);
}
