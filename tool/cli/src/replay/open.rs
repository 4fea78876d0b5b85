//! Choosing the run to read in a trace folder.

use std::path::Path;

use anyhow::{Result, bail};
use rocscope_store::Run;

use crate::error::Misuse;
use crate::terminal::print_line;

pub(crate) const NOTHING_TRACED: &str = "\
nothing was traced in this run, because no process called HSA, HIP or ROCTx. If one did, its \
environment may have been emptied, or it ran as another user";

const MAX_SHOWN_WARNINGS: usize = 20;

/// The run to read in a trace folder. It tells the user if there are others, or odd folders in it.
pub(crate) fn newest_run(trace: &Path) -> Result<Run> {
    if !trace.is_dir() {
        bail!(Misuse(format!(
            "{trace:?} is not a folder; give the one that was given to `rocscope run -d`"
        )));
    }
    let mut runs = Run::find(trace)?;
    let run = runs.remove(0);
    let older = runs.len();
    if older > 0 {
        let folder = run.folder().display();
        print_line(format_args!(
            "rocscope: reading the newest of {} runs, {folder}; name another's folder to read that",
            older + 1
        ));
    }
    rocscope_store::recover_buffers(&run.processes()?);
    let folder_warnings = run.folder_warnings()?;
    for warning in folder_warnings.iter().take(MAX_SHOWN_WARNINGS) {
        print_line(format_args!("rocscope: {warning}"));
    }
    if folder_warnings.len() > MAX_SHOWN_WARNINGS {
        let more = folder_warnings.len() - MAX_SHOWN_WARNINGS;
        print_line(format_args!("rocscope: {more} more of the run's folders have such faults"));
    }
    Ok(run)
}
