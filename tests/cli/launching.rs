//! The launcher refuses early what cannot work, and otherwise stays out of the program's way.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rocscope_tests::{CommandExt, Program, Sandbox, Scenario, program};

#[test]
fn a_program_that_cannot_run_is_refused_before_anything_is_made() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("notes"), "not a program").unwrap();
    let cases = [
        ("./absent", 127, "does not exist"),
        ("absent-from-the-path", 127, "does not exist on the PATH"),
        ("./notes", 126, "is not executable"),
    ];
    for (name, status, cause) in cases {
        let run = sandbox.rocscope("run --simulate --").arg(name).run().exit_code(status);
        assert!(run.stderr.contains(name) && run.stderr.contains(cause), "{run}");
        assert_eq!(sandbox.root().read_dir().unwrap().count(), 1, "{run}");
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_program_starts() {
    let sandbox = Sandbox::new();
    // Permissions would not stop root, but a file where a folder is needed does.
    fs::write(sandbox.path("a-file"), "kept").unwrap();
    for unwritable in ["a-file", "a-file/trace"] {
        let arguments = format!("run --simulate -d {unwritable} -- touch started");
        let run = sandbox.rocscope(&arguments).run().exit_code(2);
        for part in ["cannot write", unwritable, "-d"] {
            assert!(run.stderr.contains(part), "{run}");
        }
        assert!(!sandbox.path("started").exists(), "{run}");
    }
    assert_eq!(fs::read_to_string(sandbox.path("a-file")).unwrap(), "kept");
}

/// Runs `plain.c` with arguments and input, and expects this reason for its empty trace.
fn assert_runs_as_usual(plain: std::path::PathBuf, reason: &str) {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run --simulate -f csv --");
    let mut running = command.arg(plain).args(["-d", "two words", ""]).start();
    running.send("its input\n");
    let run = running.wait().exit_code(7);
    assert_eq!(run.stdout, "[-d][two words][]its input\n");
    let summary = run.stderr.strip_prefix("its own complaint\n").expect("the program comes first");
    assert!(summary.contains("nothing was traced") && summary.contains(reason), "{run}");

    assert!(sandbox.processes().is_empty());
    let report = sandbox.rocscope("report rocscope-out").run().success();
    assert!(report.stderr.contains("nothing was traced"), "{report}");
}

#[test]
fn a_program_that_never_touches_rocm_runs_as_usual_and_the_summary_says_why_it_is_empty() {
    assert_runs_as_usual(program("tracing/plain.c"), "called HSA, HIP or ROCTx");
}

#[test]
fn a_static_program_runs_as_usual_and_the_summary_says_that_it_is_static() {
    let plain = Program::new("tracing/plain.c").statically_linked().build();
    assert_runs_as_usual(plain, "statically linked");
}

/// A shell that runs a traced program and then a script.
fn after_tracing(script: &str) -> Scenario {
    let shell = Scenario::new("sh").args(["-c", &format!("\"$0\" one_mark && {script}")]);
    shell.args([program("tracing/markers.c")]).flags("-f csv -o it")
}

#[test]
fn the_exit_status_is_the_programs_and_the_trace_is_still_exported() {
    let ended = after_tracing("exit 42").finish();
    assert_eq!(ended.status.code(), Some(42), "{ended}");
    assert_eq!(ended.sandbox.marks("rocscope-out/it"), ["a mark"]);
}

#[test]
fn the_launcher_dies_by_the_programs_signal_and_the_trace_is_still_exported() {
    for signal in [libc::SIGSEGV, libc::SIGTERM] {
        let ended = after_tracing(&format!("ulimit -c 0 && kill -{signal} $$")).finish();
        assert_eq!(ended.status.signal(), Some(signal), "{ended}");
        assert_eq!(ended.sandbox.marks("rocscope-out/it"), ["a mark"]);
    }
}

#[test]
fn the_users_preloaded_library_is_kept_and_comes_first() {
    let library = Program::new("tracing/plain.c").shared_library().build();
    let script = "echo \"$LD_PRELOAD\" && cat /proc/$$/maps";
    let (run, trace) = after_tracing(script).env("LD_PRELOAD", &library).pass();
    let (preloads, mappings) = run.stdout.split_once('\n').unwrap();
    assert_eq!(std::env::split_paths(preloads).next(), Some(library), "{run}");
    assert!(mappings.contains("/libplain.so"), "{run}");
    assert_eq!(trace.marker_texts(), ["a mark"]);
}
