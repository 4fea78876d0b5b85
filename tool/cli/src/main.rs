//! The `rocscope` command.

mod commands;
#[cfg(test)]
mod doc_tests;
mod error;
mod flags;
mod launch;
mod replay;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

use crate::commands::{
    ctl, diff, doctor, env, export, manuals, plugin, report, run, sdk, simulate, status, symbolize,
    view,
};
use crate::error::Misuse;
use crate::terminal::print_line;

/// A tracer for AMD's ROCm: HSA and HIP calls, kernels, code objects and ROCTx markers.
#[derive(Parser)]
#[command(
    name = "rocscope",
    version,
    disable_help_flag = true,
    after_help = "\
Examples:
  rocscope run -- ./program               trace it, and print where its time went
  rocscope run --simulate -- ./program    the same on a machine with no GPU
  rocscope report rocscope-out            read the trace again
  rocscope view rocscope-out              work in its timeline, in a browser"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print help; `rocscope help COMMAND` also explains each value
    #[arg(short, long, global = true, action = ArgAction::HelpShort)]
    help: (),
}

#[derive(Subcommand)]
enum Command {
    /// Trace a program, and print where its time went
    #[command(override_usage = "rocscope run [OPTIONS] -- PROGRAM [ARG]...", after_help = run::EXAMPLES)]
    Run(Box<flags::run::Arguments>),
    Report(report::Report),
    View(view::View),
    Diff(diff::Diff),
    Export(Box<export::Export>),
    Replay(commands::replay::Replay),
    Symbolize(symbolize::Symbolize),
    Status(status::Status),
    Ctl(ctl::Control),
    #[command(subcommand)]
    Plugin(plugin::PluginCommand),
    /// Print the variables that trace a program with no launcher, as in a container or a service
    #[command(after_help = env::EXAMPLES)]
    Env(Box<env::Env>),
    Sdk(sdk::Sdk),
    Simulate(simulate::Simulate),
    Doctor(doctor::Doctor),
    #[command(hide = true)]
    Workload(doctor::workload::Workload),
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

fn main() -> ExitCode {
    let words = flags::joined::split(&Cli::command(), std::env::args_os());
    let outcome = match Cli::parse_from(words).command {
        Command::Run(arguments) => run::run(*arguments),
        Command::Report(report) => report.run(),
        Command::View(view) => view.run(),
        Command::Diff(diff) => diff.run(),
        Command::Export(export) => export.run(),
        Command::Replay(replay) => replay.run(),
        Command::Symbolize(symbolize) => symbolize.run(),
        Command::Status(status) => status.run(),
        Command::Ctl(control) => control.run(),
        Command::Plugin(command) => command.run(),
        Command::Env(env) => env.run(),
        Command::Sdk(sdk) => sdk.run(),
        Command::Simulate(simulate) => simulate.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::Workload(workload) => workload.run(),
        Command::Manuals(manuals) => manuals.run(Cli::command()),
    };
    outcome.unwrap_or_else(|error| {
        print_line(format_args!("rocscope: {error:#}"));
        ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
    })
}
