//! `rocscope plugin`: the commands for those who write plugins or install them.

mod list;
mod new;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;

/// Start a new plugin, or list those that are installed
#[derive(Subcommand)]
pub(crate) enum PluginCommand {
    New(new::New),
    List(list::List),
}

impl PluginCommand {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let text = match self {
            Self::New(new) => new.run()?,
            Self::List(list) => list.run()?,
        };
        match std::io::stdout().write_all(text.as_bytes()) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            written => written.context("cannot print")?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
