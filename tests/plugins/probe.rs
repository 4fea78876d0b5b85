//! Runs a program under scenarios of the probe plugin, and reads what the two printed.

use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rocscope_tests::{CommandExt, Finished, Program, program, rocscope, workspace_library};
use tempfile::TempDir;

/// One run of a little of everything, under all the scenarios that can share it.
pub(crate) static TOUR: LazyLock<Probed> = LazyLock::new(|| {
    let scenarios = [
        "subscriptions",
        "calls",
        "arguments",
        "external-ids",
        "retirement",
        "look-ups",
        "late",
        "own-events",
        "dump",
    ];
    Probed::run(workload("tour").env("RANK", "5"), &scenarios)
});

/// A scenario of `workload.hip`.
pub(crate) fn workload(scenario: &str) -> Command {
    let mut command = Command::new(Program::new("plugins/workload.hip").with_roctx().build());
    command.arg(scenario).arg(module());
    command
}

/// A scenario of `markers.c`.
pub(crate) fn markers(scenario: &str) -> Command {
    let mut command = Command::new(Program::new("plugins/markers.c").with_roctx().build());
    command.arg(scenario);
    command
}

pub(crate) fn module() -> PathBuf {
    program("plugins/module.cl")
}

/// `rocscope run` on two simulated GPUs.
pub(crate) fn launcher(trace: &Path) -> Command {
    let mut command = Command::new(rocscope());
    command.args(["run", "--quiet", "--simulate=2", "-d"]).arg(trace);
    command
}

/// The flags that load the probe once for each `SCENARIO[,KEY=VALUE...]`.
pub(crate) fn probes(scenarios: &[&str]) -> Vec<OsString> {
    let flag = |scenario: &&str| {
        let mut flag = OsString::from("--plugin=");
        flag.push(workspace_library("rocscope-probe"));
        flag.push(format!(":scenario={scenario}"));
        flag
    };
    scenarios.iter().map(flag).collect()
}

pub(crate) fn replayer(trace: &Path, scenarios: &[&str]) -> Command {
    let mut command = Command::new(rocscope());
    command.arg("replay").arg(trace).args(probes(scenarios));
    command
}

/// The values of the lines `KEY: VALUE` in some output.
pub(crate) fn values<'a>(output: &'a str, key: &str) -> Vec<&'a str> {
    output.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).collect()
}

/// A run that has ended, and its trace.
pub(crate) struct Probed {
    pub(crate) finished: Finished,
    pub(crate) trace: TempDir,
}

impl Probed {
    /// Runs a program that is to succeed, under scenarios that are to find nothing amiss.
    #[track_caller]
    pub(crate) fn run(program: &Command, scenarios: &[&str]) -> Self {
        Self::run_to(0, program, scenarios).with_no_plugin_off()
    }

    #[track_caller]
    pub(crate) fn run_to(exit_code: i32, program: &Command, scenarios: &[&str]) -> Self {
        // A shared run's folder is never dropped, so it goes where `cargo clean` finds it.
        let trace = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let finished = launcher(trace.path()).args(probes(scenarios)).launching(program).run();
        Self { finished: finished.exit_code(exit_code), trace }
    }

    #[track_caller]
    pub(crate) fn with_no_plugin_off(self) -> Self {
        let lines = self.finished.stderr.lines();
        let complaints: Vec<&str> = lines
            .filter(|line| line.contains("panicked") || line.contains("switched off"))
            .collect();
        assert!(complaints.is_empty(), "{complaints:#?}\n{self}");
        self
    }

    /// All that the plugins printed under a key.
    pub(crate) fn all(&self, key: &str) -> Vec<&str> {
        values(&self.finished.stderr, key)
    }

    /// What a plugin printed, once, under a key.
    #[track_caller]
    pub(crate) fn one(&self, key: &str) -> &str {
        let found = self.all(key);
        assert_eq!(found.len(), 1, "{key}: {found:?}\n{self}");
        found[0]
    }

    #[track_caller]
    pub(crate) fn number(&self, key: &str) -> u64 {
        self.one(key).parse().unwrap()
    }

    /// What the program printed under a key.
    #[track_caller]
    pub(crate) fn programs(&self, key: &str) -> &str {
        values(&self.finished.stdout, key).first().unwrap_or_else(|| panic!("no {key}\n{self}"))
    }

    /// The stored trace, as the scenario `dump` prints it.
    pub(crate) fn stored(&self) -> Vec<String> {
        let replay = replayer(self.trace.path(), &["dump"]).run().success();
        values(&replay.stdout, "record").into_iter().map(str::to_owned).collect()
    }
}

impl Display for Probed {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.finished.fmt(formatter)
    }
}
