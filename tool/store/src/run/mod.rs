//! Runs: the processes of one launch. A trace folder may hold many.

pub(crate) mod control;
pub(crate) mod job;
pub(crate) mod members;

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocscope_core::LogKind;

use crate::format::files::{self, Mark, PREAMBLE_WORDS};
use crate::run::members::{self, FolderWarning};
use crate::{Error, at};

const EXTENSION: &str = "rocscope";
/// After the preamble, it has one word: when the run began, in nanoseconds since 1970.
pub(crate) const RUN_FILE: &str = "run";

/// In a run that several launchers share, what tells a process's own from the others. Its folder's
/// name ends in `@` and this.
pub const LAUNCHER_VARIABLE: &str = "ROCSCOPE_LAUNCHER";

/// A run that nobody has joined for this long, and whose launchers have all ended, is over.
const JOINING_TIME: Duration = Duration::from_secs(600);

/// How often the note of another launcher is read, a millisecond apart, until it has been written.
const NOTE_READS: u32 = 100;

/// A launcher's place in a job whose id may be used again: by a restart, by a script that launches
/// twice, or because the job has none of its own.
pub struct RankClaim<'a> {
    /// The id that all of the job's ranks arrive at.
    pub job: &'a str,
    /// Its rank.
    pub rank: u32,
    /// If it is known: the name of its machine, and the id of the process that serves the job there.
    pub server: Option<(&'a str, u32)>,
}

/// One run's folder.
#[derive(Debug)]
pub struct Run {
    folder: PathBuf,
    /// A launcher's lock on the run's file, which says that more processes may come.
    _launching: Option<File>,
    /// The launcher whose processes alone are wanted.
    only_of: Option<String>,
}

impl Run {
    /// Makes the run with this id in a trace folder, or joins it. That proves that it is writable.
    pub fn create(trace_folder: &Path, id: &str) -> Result<Self, Error> {
        let folder = run_folder(trace_folder, id)?;

        let now = rocscope_core::clock::unix_ns();
        let words = [files::preamble(LogKind::Events, Mark::new(id.as_bytes())).as_slice(), &[now]]
            .concat();
        let begin = || {
            std::fs::create_dir_all(&folder)?;
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(folder.join(RUN_FILE))?;
            // Where there are no locks, a follower may stop early; nothing else depends on it.
            let _ = file.lock_shared();
            file.write_all_at(bytemuck::cast_slice(&words), 0).map(|()| file)
        };
        Ok(Self { _launching: Some(begin().map_err(at(trace_folder))?), folder, only_of: None })
    }

    /// Takes a rank's place in its job's run, and returns that run's id: the job's, or `ID-2` and so on
    /// if earlier jobs have had that. A rank that is not traced does so too, or the same rank of the
    /// next job would find the place free.
    pub fn claim(trace_folder: &Path, rank: &RankClaim<'_>) -> Result<String, Error> {
        let (mut id, mut number) = (rank.job.to_owned(), 1_u64);
        loop {
            number += 1;
            let next = format!("{}-{number}", rank.job);
            let run = Self::at(run_folder(trace_folder, &id)?);
            std::fs::create_dir_all(&run.folder).map_err(at(trace_folder))?;
            // A place that a job left free stays so once a later job has begun.
            let is_superseded = run_folder(trace_folder, &next)?.exists() && !run.is_launching();
            if !run.is_over() && run.admits(rank, is_superseded).map_err(at(trace_folder))? {
                return Ok(id);
            }
            id = next;
        }
    }

    /// Takes the rank's place, if it is free and the run can be of the rank's job.
    fn admits(&self, rank: &RankClaim<'_>, is_superseded: bool) -> io::Result<bool> {
        let take_place = || self.note(&format!("rank-{}", rank.rank));
        let Some((host, server)) = rank.server else { return Ok(!is_superseded && take_place()?) };
        let path = self.folder.join(format!("server-{}", host.replace('/', "_")));
        if is_superseded && !path.exists() {
            return Ok(false);
        }
        match File::create_new(&path) {
            Ok(mut note) => {
                note.write_all(server.to_string().as_bytes())?;
                let is_taken = take_place()?;
                if !is_taken {
                    std::fs::remove_file(&path)?;
                }
                Ok(is_taken)
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Ok(read_server(&path).is_none_or(|known| known == server) && take_place()?)
            }
            Err(error) => Err(error),
        }
    }

    fn at(folder: PathBuf) -> Self {
        Self { folder, _launching: None, only_of: None }
    }

    fn is_over(&self) -> bool {
        let age = self.folder.metadata().and_then(|folder| folder.modified());
        age.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > JOINING_TIME))
            && !self.is_launching()
    }

    /// Leaves an empty file for the run's other launchers, and returns whether it was the first to.
    pub fn note(&self, name: &str) -> io::Result<bool> {
        match File::create_new(self.folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            made => made.map(|_| true),
        }
    }

    /// Whether any launcher has left this [`note`](Self::note).
    pub fn has_note(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// The run as one launcher sees it: with only the processes that had this in their
    /// [`LAUNCHER_VARIABLE`].
    #[must_use]
    pub fn only_of(self, launcher: &str) -> Self {
        Self { only_of: Some(format!("@{launcher}")), ..self }
    }

    /// Its id.
    pub fn id(&self) -> String {
        let folder = self.folder.canonicalize().unwrap_or_else(|_| self.folder.clone());
        folder.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// When its last launcher began, in nanoseconds since 1970, or 0 if that is lost.
    pub fn began_ns(&self) -> u64 {
        began(&self.folder).unwrap_or(0)
    }

    /// Whether a launcher is still waiting for its program.
    pub fn is_launching(&self) -> bool {
        File::open(self.folder.join(RUN_FILE))
            .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// The runs in a trace folder, newest first; or the one run whose own folder this is.
    pub fn find(folder: &Path) -> Result<Vec<Self>, Error> {
        let is_run = |path: &PathBuf| {
            path.extension().is_some_and(|extension| extension == EXTENSION) && path.is_dir()
        };
        let mut folders: Vec<PathBuf> = list(folder)?.into_iter().filter(is_run).collect();
        // One that has no date and no process yet is still being made.
        folders.retain(|run| {
            began(run).map_or(true, |date| date != 0)
                || list(run).is_ok_and(|entries| entries.iter().any(|entry| entry.is_dir()))
        });
        if folders.is_empty()
            && folder.join(RUN_FILE).is_file()
            && is_run(&folder.canonicalize().map_err(at(folder))?)
        {
            folders.push(folder.to_owned());
        }
        let dated = |folder: PathBuf| Ok((began(&folder)?, Self::at(folder)));
        let mut runs: Vec<(u64, Self)> =
            folders.into_iter().map(dated).collect::<Result<_, Error>>()?;
        runs.sort_by_key(|(began, _)| std::cmp::Reverse(*began));
        if runs.is_empty() {
            return Err(Error::NoTrace(folder.to_owned()));
        }
        Ok(runs.into_iter().map(|(_, run)| run).collect())
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folders of its processes so far.
    pub fn processes(&self) -> Result<Vec<PathBuf>, Error> {
        let mut folders = self.folders()?;
        folders.retain(|folder| members::is_process(folder));
        Ok(folders)
    }

    /// The folders in it that are not processes, or that do not belong, for the user to be told of.
    pub fn folder_warnings(&self) -> Result<Vec<FolderWarning>, Error> {
        Ok(members::folder_warnings(self.folders()?, mark_of(&self.folder), self.is_launching()))
    }

    fn folders(&self) -> Result<Vec<PathBuf>, Error> {
        let ending = self.only_of.as_deref().unwrap_or_default().as_bytes();
        let mut entries = list(&self.folder)?;
        entries
            .retain(|path| path.as_os_str().as_encoded_bytes().ends_with(ending) && path.is_dir());
        Ok(entries)
    }
}

fn read_server(note: &Path) -> Option<u32> {
    for _ in 0..NOTE_READS {
        let text = std::fs::read_to_string(note).ok()?;
        if !text.is_empty() {
            return text.parse().ok();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

/// The mark of the run with this folder, if that is not lost.
pub(crate) fn mark_of(folder: &Path) -> Mark {
    let file = files::open(&folder.join(RUN_FILE));
    let words = file.and_then(|file| files::read_words(&file, 0, PREAMBLE_WORDS));
    Mark::of(&words.unwrap_or_default()).unwrap_or(Mark::NONE)
}

fn run_folder(trace_folder: &Path, id: &str) -> Result<PathBuf, Error> {
    let trace_folder = std::path::absolute(trace_folder).map_err(at(trace_folder))?;
    Ok(trace_folder.join(format!("{id}.{EXTENSION}")))
}

/// When a run began, or 0 if that is lost.
fn began(folder: &Path) -> Result<u64, Error> {
    let path = folder.join(RUN_FILE);
    let words = File::open(&path).and_then(|file| files::read_words(&file, 0, PREAMBLE_WORDS + 1));
    let words = words.unwrap_or_default();
    Ok(files::check_preamble(&path, &words)?.and(words.get(PREAMBLE_WORDS).copied()).unwrap_or(0))
}

/// A folder's entries, with shorter names first so that process ids are in order.
fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(at(folder))?;
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}

/// Makes a folder that is the calling process's alone. Its id may have been used before: by itself
/// before an `exec`, or in another container.
pub(crate) fn create_process_folder(run_folder: &Path, host_name: &str) -> io::Result<PathBuf> {
    let name = format!("{}-{}", host_name.replace('/', "_"), std::process::id());
    let launcher = std::env::var(LAUNCHER_VARIABLE).ok().filter(|launcher| !launcher.is_empty());
    let ending = launcher.map(|name| format!("@{}", name.replace('/', "_"))).unwrap_or_default();
    let mut folder = run_folder.join(format!("{name}{ending}"));
    for attempt in 2_u64.. {
        match std::fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder.set_file_name(format!("{name}-{attempt}{ending}"))
            }
            made => return made.map(|()| folder),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
