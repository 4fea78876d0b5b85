//! The `--simulate` that `run`, `env` and `doctor` share.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use clap::Args;
use rocscope::bundled::SIMULATOR;
use rocscope_gpu_sim_interface::{GPUS_VARIABLE, MAX_GPUS, Settings};

use crate::error::Misuse;

#[derive(Args)]
pub(crate) struct Simulation {
    /// Run on simulated GPUs, one unless given: kernels take time but do not execute
    #[arg(long, value_name = "GPUS", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_GPUS as i64))]
    pub(crate) simulate: Option<u32>,
}

impl Simulation {
    /// Refuses a bad setting of the simulator, with which the program would find no GPU at all.
    pub(crate) fn check(&self) -> Result<(), Misuse> {
        if self.simulate.is_some() {
            Settings::from_env().map_err(|error| Misuse(error.to_string()))?;
        }
        Ok(())
    }

    /// Has a command preload `libraries`, and after them the simulator if that is asked for.
    pub(crate) fn preload(
        &self,
        command: &mut Command,
        mut libraries: Vec<OsString>,
    ) -> Result<()> {
        self.check()?;
        if let Some(gpus) = self.simulate {
            libraries.push(SIMULATOR.unpack()?.into());
            command.env(GPUS_VARIABLE, gpus.to_string());
        }
        libraries.retain(|list| !list.is_empty());
        command.env("LD_PRELOAD", libraries.join(":".as_ref()));
        Ok(())
    }
}
