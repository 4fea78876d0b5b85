//! The program that `doctor` traces: this same binary, under a hidden command. It opens ROCm at run
//! time, as Python does, and writes down what it has seen for itself.

#[macro_use]
mod library;
mod exercise;
mod probe;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};

pub(super) use self::exercise::{
    BURST, COPY_BYTES, Exercised, GRAPH_LAUNCHES, GRAPH_NODES, SPIN_KERNEL, SPIN_TIME, Span,
    THREAD_LAUNCHES, THREADS,
};
pub(super) use self::probe::{Found, Probed};

#[derive(Args)]
pub(crate) struct Workload {
    /// The file for what it has seen, as JSON
    answer: PathBuf,
    /// The GPU to exercise; with none, the libraries are probed
    gpu: Option<i32>,
    #[arg(default_value = "use")]
    compiler: Compiler,
}

/// Whether the exercise tries to compile kernels of its own.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Compiler {
    Use,
    Avoid,
}

impl Workload {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let write = |json: String| Ok(std::fs::write(&self.answer, json)?);
        match self.gpu {
            Some(gpu) => {
                exercise::run(gpu, self.compiler, |so_far| write(serde_json::to_string(so_far)?))?
            }
            None => probe::run(|so_far| write(serde_json::to_string(so_far)?))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
