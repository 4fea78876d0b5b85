//! The commands that read a trace. Each is a replay of it through some plugins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_store::Run;

use crate::replay::{self, Results};
use crate::terminal::print_line;
use crate::{Misuse, plugin_search};

pub(crate) const NOTHING_TRACED: &str = "\
nothing was traced in this run, because no process called HSA, HIP or ROCTx. If one did, its \
environment may have been emptied, or it ran as another user";

const MAX_SHOWN_ODDITIES: usize = 20;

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
        let plugins = self.plugins.iter().map(|named| Ok(plugin_search::load_named(named)?.1));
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

/// The run to read in a trace folder. It tells the user if there are others, or odd folders in it.
pub(crate) fn newest_run(trace: &Path) -> Result<Run> {
    if !trace.is_dir() {
        return Err(Misuse(format!(
            "{trace:?} is not a folder; give the one that was given to `rocscope run -d`"
        ))
        .into());
    }
    let mut runs = Run::find(trace)?;
    let (run, older) = (runs.remove(0), runs.len());
    if older > 0 {
        let folder = run.folder().display();
        print_line(format_args!(
            "rocscope: reading the newest of {} runs, {folder}; name another's folder to read that",
            older + 1
        ));
    }
    let oddities = run.oddities()?;
    for oddity in oddities.iter().take(MAX_SHOWN_ODDITIES) {
        print_line(format_args!("rocscope: {oddity}"));
    }
    if oddities.len() > MAX_SHOWN_ODDITIES {
        let more = oddities.len() - MAX_SHOWN_ODDITIES;
        print_line(format_args!("rocscope: {more} more of the run's folders have such faults"));
    }
    Ok(run)
}
