//! The commands that build, install and try the product. The suite `from_git` uses them too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rocscope_tests::{CommandExt, Finished, Program, set_up};

pub(crate) const BUILD_LIMIT: Duration = Duration::from_secs(1800);

pub(crate) fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn cargo(words: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(checkout()).args(words.split_whitespace());
    // They describe the tests' own package, and would make build scripts that watch them run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub(crate) fn target_folder() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

pub(crate) fn shell(folder: &Path, script: &str) -> Command {
    let mut shell = Command::new("bash");
    shell.current_dir(folder).args(["-euo", "pipefail", "-c", script]);
    shell
}

/// Traces a HIP program with nothing but this binary and an empty home, and reads the trace.
pub(crate) fn do_main_job(binary: &Path, home: &Path, plugin: Option<&Path>) -> Finished {
    let command = |words: &str| {
        let mut command = Command::new(binary);
        command.current_dir(home).env_clear().env("HOME", home).args(words.split(' '));
        command
    };
    let mut workload = Command::new(Program::new("authoring/workload.hip").with_roctx().build());
    let mut run = command("run --simulate -f csv -o it");
    run.args(plugin.into_iter().flat_map(|plugin| [Path::new("--plugin"), plugin]));
    let run = run.launching(workload.arg("calls")).run().success();
    let kernels = fs::read_to_string(home.join("rocscope-out/it_kernel_trace.csv")).unwrap();
    assert_eq!(kernels.lines().count(), 1 + 3, "{kernels}");
    let report = command("report rocscope-out").run().success();
    assert!(report.stdout.contains("hipLaunchKernel"), "{report}");
    run
}

/// Makes a fresh Python environment, and returns it with the command that installs into it.
pub(crate) fn python_environment(folder: &Path) -> (PathBuf, Command) {
    let environment = folder.join("my env");
    let mut venv = Command::new(set_up("python"));
    venv.args(["-m", "venv", "--without-pip"]).arg(&environment).run().success();
    let mut pip = Command::new(set_up("python"));
    pip.args(["-m", "pip", "--isolated", "--python"]).arg(environment.join("bin/python"));
    pip.args(["install", "--no-index", "--no-cache-dir"]);
    (environment, pip)
}
