//! `rocscope simulate`: a program on the simulated driver, with no tracer.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use rocscope_gpu_sim_interface::MAX_GPUS;

use crate::flags::simulation::Simulation;
use crate::launch;

const EXAMPLES: &str = "\
Examples:
  rocscope simulate -- ./program          run it on a machine with no GPU
  rocscope simulate --gpus 8 -- ctest     run a test suite on eight GPUs";

/// Run a program on simulated GPUs, untraced: kernels take time but do not execute
#[derive(Args)]
#[command(override_usage = "rocscope simulate [--gpus N] -- PROGRAM [ARG]...", after_help = EXAMPLES)]
pub(crate) struct Simulate {
    /// How many GPUs the program finds
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_GPUS as i64))]
    gpus: u32,
    /// The program, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Simulate {
    /// Becomes the program, so its process id, streams, signals and status are its own.
    pub(crate) fn run(self) -> Result<ExitCode> {
        let program = match launch::find(&self.command[0]) {
            Ok(program) => program,
            Err(status) => return Ok(status),
        };
        let mut command = Command::new(&program);
        command.arg0(&self.command[0]).args(&self.command[1..]);
        let inherited = std::env::var_os("LD_PRELOAD").into_iter().collect();
        Simulation { simulate: Some(self.gpus) }.preload(&mut command, inherited)?;
        Err(launch::become_program(&mut command))
            .with_context(|| format!("cannot run {}", program.display()))
    }
}
