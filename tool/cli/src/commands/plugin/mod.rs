//! `rocscope plugin`: the commands for those who write plugins or install them.

mod list;
mod new;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::terminal::print_result;

/// Start a new plugin, or list those that are installed
#[derive(Subcommand)]
#[command(after_help = "Examples:\n  rocscope plugin new my-plugin\n  rocscope plugin list")]
pub(crate) enum PluginCommand {
    New(new::New),
    List(list::List),
}

impl PluginCommand {
    pub(crate) fn run(self) -> Result<ExitCode> {
        print_result(match self {
            Self::New(new) => new.run()?,
            Self::List(list) => list.run()?,
        })
    }
}
