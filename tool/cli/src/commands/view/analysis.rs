//! The newest analysis of a run, which is made again for as long as the run goes on.
//!
//! Each analysis is a process of its own. A replay keeps what its plugins have looked up until the
//! command ends, and a viewer may follow a job for days.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rocscope_core::os::lock;
use rocscope_store::{Liveness, Reader, Run, liveness};
use rocscope_summary::Legend;

use crate::terminal::print_line;

/// A trace of several times this size is first shown by about this much of its beginning.
const PREVIEW_BYTES: f64 = 16e6;
const LARGEST_PREVIEW_SHARE: f64 = 0.2;
const LEAST_REST: Duration = Duration::from_secs(1);
/// The job may run on this machine, so the viewer rests this many times as long as it has worked.
const RESTS_FOR_WORK: u32 = 3;

pub(super) struct Analysis {
    /// It counts from 1.
    pub(super) version: u64,
    /// Pages of the versions from this one on have the same index for each of their processes.
    pub(super) serves_since: u64,
    /// Whether another will follow.
    pub(super) is_growing: bool,
    /// Whether it is only of the run's beginning.
    pub(super) is_preview: bool,
    /// Those of the report's processes, in its order.
    pub(super) folders: Vec<PathBuf>,
    pub(super) legend: Legend,
    /// The page's data, as JSON.
    pub(super) data: Vec<u8>,
}

impl Analysis {
    fn is_like(&self, other: &Self) -> bool {
        (self.is_growing, self.is_preview) == (other.is_growing, other.is_preview)
            && self.data == other.data
    }
}

/// It has nothing until the first analysis is done.
#[derive(Default)]
pub(super) struct Analyses(Mutex<Option<Arc<Analysis>>>);

impl Analyses {
    pub(super) fn newest(&self) -> Option<Arc<Analysis>> {
        lock(&self.0).clone()
    }

    /// Returns once it has an analysis of the run as that ended. Only the first whole one has to
    /// succeed.
    pub(super) fn follow(&self, run: &Run) -> Result<()> {
        let sizes = run.processes()?.into_iter().map(|folder| Reader::new(&folder).log_bytes());
        let share = PREVIEW_BYTES / sizes.sum::<Result<u64, _>>()? as f64;
        if share <= LARGEST_PREVIEW_SHARE {
            *lock(&self.0) = Some(Arc::new(analyse(run, None, true, share)?));
        }
        loop {
            let began = Instant::now();
            let last = self.newest();
            // This is asked first, so that the last analysis begins after the run's end.
            let is_growing = is_growing(run);
            match analyse(run, last.as_deref(), is_growing, 1.0) {
                // A hung job's page has nothing to draw anew.
                Ok(analysis) if last.as_ref().is_some_and(|last| last.is_like(&analysis)) => {}
                Ok(analysis) => *lock(&self.0) = Some(Arc::new(analysis)),
                Err(cause) if last.as_ref().is_none_or(|last| last.is_preview) => {
                    return Err(cause);
                }
                Err(cause) => {
                    print_line(format_args!("rocscope: the page stays as it was: {cause:#}"));
                }
            }
            if !is_growing {
                return Ok(());
            }
            drop(last);
            std::thread::sleep(LEAST_REST.max(began.elapsed() * RESTS_FOR_WORK));
        }
    }
}

/// A run whose folder cannot be read does not grow, and its analysis says what is wrong.
fn is_growing(run: &Run) -> bool {
    let is_running = |process: &PathBuf| matches!(liveness(process), Ok(Liveness::Running));
    run.is_launching() || run.processes().is_ok_and(|all| all.iter().any(is_running))
}

fn analyse(run: &Run, last: Option<&Analysis>, is_growing: bool, share: f64) -> Result<Analysis> {
    let version = last.map_or(1, |last| last.version + 1);
    // That name still works after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.args(["view", "--analyse", &share.to_string(), "--"]).arg(run.folder());
    // The progress and the warnings are shown once.
    let is_preview = share < 1.0;
    let is_first_whole = !is_preview && last.is_none_or(|last| last.is_preview);
    command.stderr(if is_first_whole { Stdio::inherit() } else { Stdio::null() });
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start the analysis of the trace")?;

    let mut output = BufReader::new(child.stdout.take().context("the analysis has no output")?);
    let (mut folders, mut legend, mut data) = (String::new(), String::new(), Vec::new());
    output.read_line(&mut folders)?;
    output.read_line(&mut legend)?;
    output.read_to_end(&mut data)?;
    let status = child.wait()?;
    ensure!(status.success(), "the analysis of the trace ended with {status}");

    let folders: Vec<OsString> = serde_json::from_str(&folders)?;
    let folders = Vec::from_iter(folders.into_iter().map(PathBuf::from));
    let alike = last.filter(|last| folders.starts_with(&last.folders));
    let serves_since = alike.map_or(version, |last| last.serves_since);
    let legend = serde_json::from_str(&legend)?;
    Ok(Analysis { version, serves_since, is_growing, is_preview, folders, legend, data })
}
