//! The suite's programs, and the probe plugin's scenarios around them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rocscope_tests::{CommandExt, Outcome, Program, Sandbox, Scenario, probe_flag, program};

/// One run of a little of everything, under all the scenarios that can share it.
pub(crate) static TOUR: LazyLock<Outcome> = LazyLock::new(|| {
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
    probed(workload("tour").env("RANK", "5"), &scenarios)
});

/// A scenario of `workload.hip`.
pub(crate) fn workload(scenario: &str) -> Scenario {
    let program = Program::new("plugins/workload.hip").with_roctx().build();
    Scenario::new(program).words(scenario).args([module()])
}

/// A scenario of `markers.c`.
pub(crate) fn markers(scenario: &str) -> Scenario {
    Scenario::new(Program::new("plugins/markers.c").with_roctx().build()).words(scenario)
}

/// A scenario of `misuse.hip`.
pub(crate) fn misuse(scenario: &str) -> Scenario {
    Scenario::new(Program::new("plugins/misuse.hip").flag("-g").build()).words(scenario)
}

/// `raw_arguments.c`, which uses plain HSA.
pub(crate) fn raw_launches() -> Scenario {
    Scenario::new(program("plugins/raw_arguments.c")).args([module()])
}

pub(crate) fn module() -> PathBuf {
    program("plugins/module.cl")
}

/// `rocscope run` on two simulated GPUs, with the probe loaded once for each `SCENARIO[,KEY=VALUE...]`.
pub(crate) fn with_probes(program: Scenario, scenarios: &[&str]) -> Scenario {
    scenarios.iter().copied().fold(program.gpus(2).flag("--quiet"), Scenario::probe)
}

/// Runs a program that must succeed, under scenarios that must find nothing amiss.
#[track_caller]
pub(crate) fn probed(program: Scenario, scenarios: &[&str]) -> Outcome {
    probed_to_exit_code(0, program, scenarios)
}

#[track_caller]
pub(crate) fn probed_to_exit_code(code: i32, program: Scenario, scenarios: &[&str]) -> Outcome {
    let outcome = with_probes(program, scenarios).finish();
    assert_eq!(outcome.status.code(), Some(code), "{outcome}");
    let is_complaint = |line: &&str| line.contains("panicked") || line.contains("switched off");
    let complaints = Vec::from_iter(outcome.stderr.lines().filter(is_complaint));
    assert!(complaints.is_empty(), "{complaints:#?}\n{outcome}");
    outcome
}

/// `rocscope replay` of a sandbox's trace through scenarios of the probe.
pub(crate) fn replayer(sandbox: &Sandbox, scenarios: &[&str]) -> Command {
    let mut command = sandbox.rocscope("replay rocscope-out");
    command.args(scenarios.iter().copied().map(probe_flag));
    command
}

/// The stored trace, as the scenario `dump` prints it.
pub(crate) fn stored(outcome: &Outcome) -> Vec<String> {
    let replay = replayer(&outcome.sandbox, &["dump"]).run().success();
    replay.values("record").into_iter().map(str::to_owned).collect()
}
