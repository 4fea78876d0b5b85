//! `rocscope ctl`: pausing, resuming and saving a run from outside.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::{Args, ValueEnum};
use rocscope_export_kit::ScratchFolder;
use rocscope_store::{Liveness, Request, Run};
use rocscope_summary::counted;

use crate::error::Misuse;
use crate::replay::open::newest_run;
use crate::replay::{self, interrupt};
use crate::terminal::{print_line, print_verbatim};

/// How long a process has to obey. One on another machine looks for requests only once a second.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Pause, resume or save a run's trace from outside
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope run --start-paused --keep-last 1G -- ./server &
  rocscope ctl rocscope-out resume
  rocscope ctl rocscope-out snapshot -d incident")]
pub(crate) struct Control {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// What to do
    action: Action,
    /// The folder for a snapshot [default: DIR/snapshot-1, and so on]
    #[arg(short = 'd', long = "output-directory", value_name = "OUT")]
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Action {
    /// Record nothing more, in any process of the run
    Pause,
    /// Undo a pause from outside, or --start-paused
    Resume,
    /// Save what the trace holds now as a trace of its own, and print its folder
    Snapshot,
}

impl Control {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let run = newest_run(&self.trace)?;
        match (self.action, self.folder) {
            (Action::Snapshot, folder) => snapshot(&run, folder),
            (action, None) => switch(&run, action == Action::Pause),
            (_, Some(_)) => Err(Misuse("only a snapshot has a folder; leave -d out".into()).into()),
        }
    }
}

/// Returns once every live process has obeyed.
fn switch(run: &Run, is_pause: bool) -> Result<ExitCode> {
    if live_processes(run)?.is_empty() && !run.is_launching() {
        bail!(
            "no process of {} is alive; give the folder of a run that is going on, or read this one with `rocscope report`",
            run.folder().display()
        );
    }
    let request = Request::make(run, is_pause)?;
    // A process that starts from here on reads the request before its first event.
    let mut waiting = live_processes(run)?;
    let count = waiting.len() as u64;
    // Only our sleeps count, so that a suspended job does not time out.
    let mut waited = Duration::ZERO;
    let mut interval = Duration::from_micros(200);
    loop {
        // A process whose files have gone meanwhile cannot answer.
        waiting.retain(|process| !request.is_acknowledged_by(process).unwrap_or(true));
        match waiting.first() {
            None => break,
            Some(first) if waited > ANSWER_TIMEOUT => bail!(
                "{} of {count} did not answer within {ANSWER_TIMEOUT:?}, such as {}; a stopped process will obey when it goes on",
                counted(waiting.len() as u64, "process"),
                first.display()
            ),
            Some(_) => std::thread::sleep(interval),
        }
        waited += interval;
        interval = (2 * interval).min(MAX_POLL_INTERVAL);
    }
    let done = if is_pause { "paused" } else { "resumed" };
    print_line(format_args!(
        "rocscope: {done} {}, and any that start later",
        counted(count, "process")
    ));
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn live_processes(run: &Run) -> Result<Vec<PathBuf>> {
    let mut live = Vec::new();
    for process in run.processes()? {
        if rocscope_store::liveness(&process)? == Liveness::Running {
            live.push(process);
        }
    }
    Ok(live)
}

fn snapshot(run: &Run, folder: Option<PathBuf>) -> Result<ExitCode> {
    if run.processes()?.is_empty() {
        bail!("no process of this run has called HSA, HIP or ROCTx, so there is nothing to save");
    }
    if let Some(folder) = folder.as_ref().filter(|folder| Run::find(folder).is_ok()) {
        let cause = format!("{} has a trace already; give a new folder with -d", folder.display());
        bail!(Misuse(cause));
    }
    let folder = interrupt::with_cleanup_on_signal(|| save_whole(run, folder))?;
    print_verbatim(format!("{}\n", folder.display()).as_bytes())
}

/// The copy has a hidden name until it is whole. Returns the trace folder that it is then in.
fn save_whole(run: &Run, folder: Option<PathBuf>) -> Result<PathBuf> {
    let source = run.folder().canonicalize()?;
    let name = source.file_name().unwrap_or_default();
    let parent = folder.as_deref().or(run.folder().parent()).unwrap_or(Path::new(".")).to_owned();
    let explain = |error: std::io::Error| {
        anyhow!("cannot write in {}: {error}; give another folder with -d", parent.display())
    };
    let copy = ScratchFolder::beside(&parent.join(name)).map_err(explain)?;
    replay::print_damage(&rocscope_store::snapshot(run, copy.path())?);
    let folder = folder.map_or_else(|| new_snapshot_folder(&parent), Ok).map_err(explain)?;
    std::fs::rename(copy.path(), folder.join(name)).map_err(explain)?;
    Ok(folder)
}

fn new_snapshot_folder(trace_folder: &Path) -> std::io::Result<PathBuf> {
    let mut number = 0_u64;
    loop {
        number += 1;
        let folder = trace_folder.join(format!("snapshot-{number}"));
        match std::fs::create_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
    }
}
