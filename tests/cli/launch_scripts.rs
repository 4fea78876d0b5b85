//! Scripts and launchers that change `LD_PRELOAD`, or the whole environment.

use std::process::Command;

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Finished, Sandbox, program};

const WAYS: &str = "execl execle execlp execv execve execveat execvp execvpe fexecve popen posix_spawn posix_spawnp system";

fn names_in(sandbox: &Sandbox, table: &str) -> String {
    let report = sandbox.report_json();
    let rows = report[table].as_array().unwrap().iter();
    let mut names = Vec::from_iter(rows.map(|row| row["name"].as_str().unwrap()));
    names.sort_unstable();
    names.join(" ")
}

/// Runs a shell's text, in which `$0` is the test program.
fn run_in_shell(sandbox: &Sandbox, flags: &str, shell: &str, text: &str) -> Finished {
    let mut command = Command::new(shell);
    command.args(["-c", text]).wrapping(&script(""));
    sandbox.launch(flags, &command).run()
}

#[test]
fn every_way_to_start_a_program_keeps_it_traced_and_shows_it_the_launchers_value() {
    for (value, extra_variables) in [("libm.so.6", 0), ("", 1000), ("unset", 5000)] {
        let mut launcher = Command::new(program("cli/starts.c"));
        launcher.arg(value).arg(extra_variables.to_string());
        let sandbox = Sandbox::new();
        let run = sandbox.launch("-q", &launcher).run().success();
        assert_eq!(
            (names_in(&sandbox, "marks").as_str(), run.stderr.as_str()),
            (WAYS, ""),
            "{value}"
        );
    }
}

#[test]
fn a_script_that_starts_itself_until_it_has_its_library_ends_and_keeps_the_simulator() {
    let text = r#"export AGAIN='[ "$LD_PRELOAD" = libm.so.6 ] && exec "$0" gpu=$KERNELS launch=quick sync
        [ -z "$TRIED" ] && TRIED=1 LD_PRELOAD=libm.so.6 exec sh -c "$AGAIN" "$0"'; eval "$AGAIN""#;
    for shell in ["sh", "bash"] {
        let sandbox = Sandbox::new();
        run_in_shell(&sandbox, "--simulate", shell, text).success();
        assert_eq!(names_in(&sandbox, "kernels"), "quick");
    }
}

#[test]
fn a_jobs_launcher_is_left_our_library_to_pass_on() {
    let text = "ln -s $(command -v bash) srun; LD_PRELOAD=libm.so.6 ./srun -c 'echo $LD_PRELOAD'";
    let run = run_in_shell(&Sandbox::new(), "", "sh", text).success();
    assert!(run.stdout.starts_with("libm.so.6:"), "{run}");
    assert!(run.stdout.contains("/librocscope_preload.so"), "{run}");
}

#[test]
fn a_program_that_leaves_the_run_is_left_alone_and_the_message_names_the_possible_causes() {
    for way in ["env -i", "env -u LD_PRELOAD -u ROCSCOPE_RUN_FOLDER"] {
        let sandbox = Sandbox::new();
        let run = run_in_shell(&sandbox, "", "sh", &format!("{way} cat /proc/self/maps")).success();
        assert!(run.stdout.contains("libc") && !run.stdout.contains("librocscope"), "{run}");
        let report = sandbox.rocscope("report rocscope-out").run().success();
        for message in [run.stderr, report.stderr] {
            assert!(message.contains("emptied") && message.contains("another user"), "{message}");
        }
    }
}
