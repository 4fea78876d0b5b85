//! `rocscope replay`: a stored or growing trace through the plugins that the user names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_store::Run;

use crate::error::Misuse;
use crate::flags::plugins;
use crate::replay::open::{NOTHING_TRACED, newest_run};
use crate::replay::{self, Results};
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
    /// Run this plugin, with these options
    #[arg(long = "plugin", value_name = "FILE[:KEY=VALUE,...]", required = true)]
    plugins: Vec<OsString>,
    /// Go on reading until the traced program has ended
    #[arg(long)]
    follow: bool,
    /// The folder for the plugins' files [default: the trace's]
    #[arg(short = 'd', long = "output-directory", value_name = "OUT")]
    folder: Option<PathBuf>,
}

impl Replay {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let plugins = self.plugins.iter().map(|named| Ok(plugins::load_named(named)?.1));
        replay_newest(
            &self.trace,
            self.folder.as_deref(),
            self.follow,
            plugins.collect::<Result<_, Misuse>>()?,
        )
    }
}

fn replay_newest(
    trace: &Path,
    output_folder: Option<&Path>,
    follow: bool,
    plugins: Vec<LoadedPlugin>,
) -> Result<ExitCode> {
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
        return Ok(ExitCode::SUCCESS);
    }
    let replay = replay::Replay {
        run,
        output_folder: output_folder.unwrap_or(trace),
        results: Results::StandardOutput,
        follow,
    };
    Ok(if replay.run(plugins)? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
