//! How a run ended. A process's files do not have its exit status, so the launcher notes a failure.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use rocscope_store::{Liveness, Run, liveness};
use rocscope_summary::Ending;

/// How the notes' names begin. The number follows.
const STATUS_NOTE: &str = "status-";
const SIGNAL_NOTE: &str = "signal-";

/// Leaves a note in the run's folder, if the launched program failed.
pub(super) fn note_failure(run: &Run, status: ExitStatus) {
    let name = match (status.signal(), status.code()) {
        (Some(signal), _) => format!("{SIGNAL_NOTE}{signal}"),
        (None, Some(code @ 1..)) => format!("{STATUS_NOTE}{code}"),
        (None, _) => return,
    };
    // If the folder is gone or full, the steps that follow say so.
    _ = run.note(&name);
}

pub(super) fn of_run(run: &Run) -> Result<Ending> {
    let notes = run.notes()?;
    let lowest = |prefix: &str| {
        notes.iter().filter_map(|note| note.strip_prefix(prefix)?.parse::<i32>().ok()).min()
    };
    let mut ending =
        Ending { status: lowest(STATUS_NOTE), signal: lowest(SIGNAL_NOTE), ..Ending::default() };
    for process in run.processes()? {
        match liveness(&process)? {
            Liveness::Exited => ending.exited += 1,
            Liveness::Died | Liveness::Silent => ending.died += 1,
            Liveness::Running => ending.running += 1,
            // A snapshot is meant to be of a program that goes on.
            Liveness::Snapshot => {}
        }
    }
    Ok(ending)
}
