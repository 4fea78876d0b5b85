//! The programs that several suites run.

use std::process::Command;

use crate::{Program, Scenario, program};

/// A scenario of `tracing/hip_scenarios.hip`, with its arguments.
pub fn hip(scenario: &str) -> Scenario {
    Scenario::new(program("tracing/hip_scenarios.hip")).words(scenario)
}

/// A scenario of `tracing/hsa_scenarios.c`, on the simulator's own test kernels.
pub fn hsa(scenario: &str) -> Scenario {
    hsa_scenario(Program::new("tracing/hsa_scenarios.c"), scenario)
}

/// The same on AMD's current ROCr, whichever ROCm was chosen.
pub fn hsa_on_current_rocr(scenario: &str) -> Scenario {
    hsa_scenario(Program::new("tracing/hsa_scenarios.c").on_current_rocr(), scenario)
}

fn hsa_scenario(scenarios: Program, scenario: &str) -> Scenario {
    Scenario::new(scenarios.build())
        .args([scenario])
        .args(["simulator/kernels.cl", "simulator/other_kernels.cl"].map(program))
        .kernel_times("endless=forever,slow=20ms,*=2us")
}

/// A scenario of `tracing/markers.c`, with no ROCTx library at all.
pub fn markers(scenario: &str) -> Scenario {
    Scenario::new(program("tracing/markers.c")).args([scenario])
}

/// `cli/script.c`, which does what its words say, such as `mark=a gpu=$KERNELS launch=quick sync`.
pub fn script(words: &str) -> Command {
    Scenario::new(program("cli/script.c"))
        .words(words)
        .env("KERNELS", program("simulator/kernels.cl"))
        .kernel_times("endless=forever,slow=400ms,*=2us")
        .command
}

/// The source of [`sites`], for [`site_line`](crate::site_line).
pub const SITES_SOURCE: &str = "stacks/sites.hip";

/// A HIP program that does each kind of GPU work from a marked line.
pub fn sites() -> Scenario {
    Scenario::new(Program::new(SITES_SOURCE).flag("-g").build())
        .kernel_times("endless=forever,slow=50ms,*=2us")
}
