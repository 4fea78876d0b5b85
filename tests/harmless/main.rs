//! A traced program runs as it does untraced, whatever it does to its threads, stacks and libraries.

#![forbid(unsafe_code)]

mod cancellation;
mod endings;
mod libraries;
mod reentry;
mod regions;

mod sanitizers;
mod stacks;
mod stress;

use std::process::Command;

use rocscope_tests::{Program, Scenario};

/// A program under `rocscope run -q`, with no simulator unless the test asks for GPUs.
fn quietly(program: Command) -> Scenario {
    Scenario::from(program).gpus(0).flag("-q")
}

/// A scenario of one of the suite's programs.
fn scenario(file: &str, words: &str) -> Scenario {
    quietly(Command::new(Program::new(&format!("harmless/{file}")).with_roctx().build()))
        .words(words)
}

/// A scenario as it is, and again under a plugin that has callbacks.
fn with_and_without_plugin(scenario: impl Fn() -> Scenario) -> [Scenario; 2] {
    [scenario(), scenario().probe("blocking")]
}
