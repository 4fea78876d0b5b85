//! Runs: the processes of one launch. A trace folder may hold many.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rocscope_core::Stream;

use crate::files::{self, PREAMBLE_WORDS};
use crate::{Error, at};

const EXTENSION: &str = "rocscope";
/// After the preamble, it has one word: when the run began, in nanoseconds since 1970.
const RUN_FILE: &str = "run";

/// One run's folder.
#[derive(Debug)]
pub struct Run {
    folder: PathBuf,
    /// A launcher's lock on the run's file, which says that more processes may come.
    _launching: Option<File>,
}

impl Run {
    /// Makes the run with this id in a trace folder, or joins it. That proves that it is writable.
    pub fn create(trace_folder: &Path, id: &str) -> Result<Self, Error> {
        let folder = std::path::absolute(trace_folder)
            .map_err(at(trace_folder))?
            .join(format!("{id}.{EXTENSION}"));
        let now =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let words = [files::preamble(Stream::Events).as_slice(), &[now]].concat();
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
        Ok(Self { _launching: Some(begin().map_err(at(trace_folder))?), folder })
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
        let dated = |folder: PathBuf| Ok((began(&folder)?, Self { folder, _launching: None }));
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
        Ok(list(&self.folder)?.into_iter().filter(|path| path.is_dir()).collect())
    }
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
    let mut folder = run_folder.join(&name);
    for attempt in 2_u64.. {
        match std::fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder.set_file_name(format!("{name}-{attempt}"))
            }
            made => return made.map(|()| folder),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
