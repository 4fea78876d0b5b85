//! The commands that analyse a trace, through the summary plugin.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use rocscope_core::plugins::LoadedPlugin;

use crate::outputs::linked;
use crate::read::replay_newest;

/// Print where a traced program's time went, and the ledger
#[derive(Args)]
#[command(after_help = "Example:\n  rocscope report rocscope-out --top 0")]
pub(crate) struct Report {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// Rows in each table; 0 shows all
    #[arg(long, value_name = "ROWS", default_value_t = 10)]
    top: usize,
}

impl Report {
    pub(crate) fn run(self) -> Result<ExitCode> {
        replay_newest(&self.trace, None, false, vec![summary(self.top)])
    }
}

/// The summary, with this many rows in each table; 0 is all.
pub(crate) fn summary(rows: usize) -> LoadedPlugin {
    linked::<rocscope_summary::Summary>("summary", &[("top", rows.to_string())])
}
