//! `rocscope replay`: a stored or growing trace through the plugins that the user names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_store::Run;

use crate::error::Misuse;
use crate::flags::plugins::{PluginFolders, warn_of_copies};
use crate::replay::open::{NOTHING_TRACED, newest_run};
use crate::replay::{self, Ending, Results};
use crate::terminal::print_line;

/// Give plugins the records of a saved or growing trace
#[derive(Args)]
#[command(
    after_help = "Example:\n  rocscope replay rocscope-out --plugin ./libmine.so:top=5 --follow"
)]
pub(crate) struct Replay {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// Run this plugin, with these options: a file, an installed plugin's name, or mem-check
    #[arg(long = "plugin", value_name = "PLUGIN[:KEY=VALUE,...]", required = true)]
    plugins: Vec<OsString>,
    /// Go on reading until the traced program has ended
    #[arg(long)]
    follow: bool,
    /// The folder for the plugins' files [default: the trace's]
    #[arg(short = 'd', long = "output-directory", value_name = "OUT")]
    folder: Option<PathBuf>,
    /// End with this status if a plugin reports a finding or fails
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
}

impl Replay {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let folders = PluginFolders::default();
        let named = self.plugins.iter().map(|named| folders.load_named(named));
        let named = named.collect::<Result<Vec<_>, Misuse>>()?;
        warn_of_copies(&named);
        let plugins = named.into_iter().map(|(_, plugin)| plugin).collect();
        let ending = replay_newest(&self.trace, self.folder.as_deref(), self.follow, plugins)?;
        Ok(match self.error_exitcode.filter(|exit_code| *exit_code != 0) {
            Some(exit_code) if ending.has_findings || ending.has_failures => exit_code.into(),
            _ if ending.has_failures => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        })
    }
}

fn replay_newest(
    trace: &Path,
    output_folder: Option<&Path>,
    follow: bool,
    plugins: Vec<LoadedPlugin>,
) -> Result<Ending> {
    let has_no_run =
        || !trace.exists() || matches!(Run::find(trace), Err(rocscope_store::Error::NoTrace(_)));
    if follow && has_no_run() {
        print_line(format_args!("rocscope: waiting for a run to begin in {trace:?}"));
        while has_no_run() {
            std::thread::sleep(replay::FOLLOW_PERIOD);
        }
    }
    let run = &newest_run(trace)?;
    if !follow && run.processes()?.is_empty() {
        print_line(format_args!("rocscope: {NOTHING_TRACED}."));
        return Ok(Ending::default());
    }
    let replay = replay::Replay {
        run,
        output_folder: output_folder.unwrap_or(trace),
        results: Results::StandardOutput,
        follow,
    };
    replay.run(plugins)
}
