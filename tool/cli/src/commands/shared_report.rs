//! One report from the tasks of a job, which know of each other only through the run's folder.
//!
//! Each task analyses its share of the ranks, and leaves their digests in a file there. Task 0 merges
//! them all. It does itself the share of any task that does not show up or stops, so the report never
//! depends on the others, nor on a folder that can be written to.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rocscope_store::{JobRank, Run};
use tempfile::NamedTempFile;

use super::window::temporary_file;
use crate::launch::cluster::invocation_id;
use crate::replay::FOLLOW_PERIOD;
use crate::terminal::print_line;

/// Task 0 waits this long for a task to begin, once it has done its own share.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// A task at work touches its file this often. A network file system may show that a minute late.
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(2);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(90);

/// The names of some processes' folders, in their order.
pub(super) type Processes = Vec<String>;
/// Writes the digests of a task's share to a file, and says which processes they are of.
pub(super) type Digester<'a> = dyn Fn(u32, &Path) -> Result<Processes> + 'a;

pub(super) struct Job {
    pub(super) task: u32,
    pub(super) tasks: u32,
    /// How the names of its files begin.
    prefix: PathBuf,
}

/// The files with all digests, which are removed with it.
pub(super) struct Gathered<'a> {
    job: &'a Job,
    /// By the name of a process's folder, the file that has its digest.
    pub(super) files: BTreeMap<String, PathBuf>,
    own_files: Vec<NamedTempFile>,
}

impl Job {
    /// The job that this command is a task of, if it has others.
    pub(super) fn of_this_process(run: &Run) -> Option<Self> {
        let place = JobRank::of_this_process()?;
        let tasks = place.size.filter(|tasks| *tasks > 1)?;
        let prefix = run.folder().join(format!("report-{:016x}", invocation_id(place)));
        Some(Self { task: place.rank, tasks, prefix })
    }

    fn file(&self, task: u32, ending: &str) -> PathBuf {
        self.prefix.with_extension(format!("{task}.{ending}"))
    }

    /// What every task but 0 does.
    pub(super) fn contribute(&self, digest: &Digester<'_>) -> Result<()> {
        let (digests, done) = (self.file(self.task, "digests"), self.file(self.task, "done"));
        _ = std::fs::remove_file(&done);
        let file = match File::create(&digests) {
            Ok(file) => file,
            Err(cause) => {
                print_line(format_args!(
                    "rocscope: task 0 will do this task's share, as it cannot write {digests:?}: {cause}"
                ));
                return Ok(());
            }
        };
        let publish = |processes: Processes| {
            let unfinished = self.file(self.task, "ending");
            std::fs::write(&unfinished, serde_json::to_vec(&processes)?)
                .and_then(|()| std::fs::rename(&unfinished, &done))
                .with_context(|| format!("cannot write {done:?}"))
        };
        let outcome = with_heartbeat(&file, || digest(self.task, &digests)).and_then(publish);
        if outcome.is_err() {
            _ = std::fs::remove_file(&digests);
        }
        outcome
    }

    /// What task 0 does. Only the `busy_tasks` have any ranks.
    pub(super) fn gather(
        &self,
        busy_tasks: impl Iterator<Item = u32>,
        digest: &Digester<'_>,
    ) -> Result<Gathered<'_>> {
        let mut gathered = Gathered { job: self, files: BTreeMap::new(), own_files: Vec::new() };
        let mut start_deadline = None;
        let mut absent = 0;
        for task in busy_tasks {
            let deadline = || *start_deadline.get_or_insert_with(|| Instant::now() + START_TIMEOUT);
            let delivered =
                (task != self.task).then(deadline).and_then(|it| self.wait_for(task, it));
            let (processes, path) = match delivered {
                Some(processes) => (processes, self.file(task, "digests")),
                None => {
                    absent += u64::from(task != self.task);
                    if task != self.task && absent == 1 {
                        print_line(format_args!(
                            "rocscope: task {task} of {} has not done its share, so task 0 does",
                            self.tasks
                        ));
                    }
                    let path = gathered.own_files.push_mut(temporary_file()?).path().to_owned();
                    (digest(task, &path)?, path)
                }
            };
            gathered.files.extend(processes.into_iter().map(|process| (process, path.clone())));
        }
        if absent > 1 {
            print_line(format_args!("rocscope: task 0 has done the shares of {absent} such tasks"));
        }
        Ok(gathered)
    }

    /// Nothing, if the task has not begun by the deadline, or has stopped.
    fn wait_for(&self, task: u32, start_deadline: Instant) -> Option<Processes> {
        let (mut last_beat, mut deadline) = (None, start_deadline);
        loop {
            if let Ok(bytes) = std::fs::read(self.file(task, "done")) {
                return serde_json::from_slice(&bytes).ok();
            }
            // Opening it makes a network file system ask its server.
            let file = File::open(self.file(task, "digests"));
            let beat = file.and_then(|file| file.metadata()?.modified()).ok();
            if beat != last_beat {
                last_beat = Some(beat?);
                deadline = Instant::now() + HEARTBEAT_TIMEOUT;
            }
            if Instant::now() > deadline {
                return None;
            }
            std::thread::sleep(FOLLOW_PERIOD);
        }
    }
}

impl Drop for Gathered<'_> {
    fn drop(&mut self) {
        for task in 1..self.job.tasks {
            // Most tasks may have had no ranks, and have left no file.
            _ = std::fs::remove_file(self.job.file(task, "done"));
            _ = std::fs::remove_file(self.job.file(task, "digests"));
        }
    }
}

fn with_heartbeat<R>(file: &File, work: impl FnOnce() -> R) -> R {
    std::thread::scope(|scope| {
        let (_at_work, ended) = channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(HEARTBEAT_PERIOD) == Err(RecvTimeoutError::Timeout) {
                // Without it, task 0 only does this share again.
                _ = file.set_modified(SystemTime::now());
            }
        });
        work()
    })
}
