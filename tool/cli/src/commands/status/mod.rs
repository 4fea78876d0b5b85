//! `rocscope status`: what a run has open and in flight, now or at its death.

mod blocked;
mod collectives;
mod examined;
mod faults;
mod groups;
mod text;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use rocscope_store::{Liveness, Run};

use self::examined::Examined;
use self::groups::Overview;
use crate::commands::ctl::live_processes;
use crate::replay::open::newest_run;
use crate::replay::stacks;
use crate::terminal::{print_line, print_result};

/// Show where each thread and queue stands, in a live, hung or dead run
#[derive(Args)]
#[command(after_help = "Example:\n  rocscope status rocscope-out")]
pub(crate) struct Status {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// Show every process, and not one for each state
    #[arg(long)]
    all: bool,
}

impl Status {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let run = newest_run(&self.trace)?;
        let processes = examine(&run)?;
        if processes.is_empty() {
            let yet = if run.is_launching() { " yet" } else { "" };
            return print_result(format!(
                "No process of this run has called HSA, HIP or ROCTx{yet}.\n"
            ));
        }
        print_result(text::render(&Overview::of(&processes, true), self.all))
    }
}

/// Prints what `run` has to say after the program has ended. If the program failed and any process
/// did not exit or had a GPU fault, that is where each one stood. It also counts those that are still running.
pub(crate) fn print_final_state(run: &Run, has_failed: bool) -> Result<()> {
    if has_failed {
        let processes = examine(run)?;
        // Other launchers may have the other ranks, so none is called missing.
        let overview = Overview::of(&processes, false);
        if overview.groups.iter().flatten().any(|process| {
            process.status.liveness != Liveness::Exited || !process.faults.is_empty()
        }) {
            let status = text::render(&overview, false);
            print_line(format_args!("\nWhere the program stood at its end:\n{status}"));
        }
    }
    let running = match live_processes(run)?.len() {
        0 => return Ok(()),
        1 => "1 process is".to_owned(),
        count => format!("{count} processes are"),
    };
    print_line(format_args!("rocscope: {running} still running, and the trace goes on growing."));
    Ok(())
}

fn examine(run: &Run) -> Result<Vec<Examined>> {
    stacks::load_names(run);
    run.processes()?.iter().filter_map(|folder| Examined::read(folder).transpose()).collect()
}
