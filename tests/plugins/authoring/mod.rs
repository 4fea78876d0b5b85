//! What a plugin's author meets: a new crate, loading, and the example plugins.

mod examples;
mod loading;
mod new_crate;

use std::process::Command;

use rocscope_tests::{Program, Scenario};

/// A program that makes one ROCTx call.
fn mark() -> Command {
    Command::new(Program::new("authoring/mark.c").with_roctx().build())
}

/// One scenario of a HIP program.
fn workload(scenario: &str) -> Command {
    Scenario::new(Program::new("authoring/workload.hip").with_roctx().build())
        .words(scenario)
        .command
}
