//! A run: the processes of one launch, in a folder of their own. A trace folder may hold many runs.
//!
//! The ranks of a parallel job each have their own `rocscope run`, called a *launcher* here. The
//! launchers have no channel but the file system, so they agree on a run by creating files in it
//! exclusively. Each launcher holds a shared lock on the run's file until its program ends.

pub(crate) mod control;
pub(crate) mod job;
pub(crate) mod leftovers;
pub(crate) mod members;

use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocscope_core::LogKind;
use rocscope_core::clock::unix_ns;

use self::members::FolderWarning;
use crate::format::files::{self, OwnerId, PREAMBLE_WORDS, Preamble};
use crate::{Error, with_path};

const EXTENSION: &str = "rocscope";
/// This file holds a preamble and one word: when the run began, in nanoseconds since 1970.
pub(crate) const RUN_FILE: &str = "run";

/// The variable that tells a process which launcher started it, where several share a run. The name
/// of the process's folder ends in `@` and the variable's value.
pub const LAUNCHER_VARIABLE: &str = "ROCSCOPE_LAUNCHER";

/// A run is closed once its launchers have all ended and nobody has joined it for this long.
const JOIN_TIMEOUT: Duration = Duration::from_secs(600);

/// How many milliseconds a launcher waits for another one to fill in a server's file.
const SERVER_FILE_TIMEOUT_MS: u32 = 100;

/// A launcher's claim to one rank of a job. The job's id may have been used before: by a restart, by
/// a script that launches twice, or because the job has no id of its own.
pub struct RankClaim<'a> {
    /// The id that all of the job's ranks have.
    pub job: &'a str,
    /// The rank.
    pub rank: u32,
    /// The name of the rank's machine, and the id of the process that serves the job there, if known.
    /// Two ranks on one machine with different servers are of different jobs.
    pub server: Option<(&'a str, u32)>,
}

/// One run's folder.
#[derive(Debug)]
pub struct Run {
    folder: PathBuf,
    /// A launcher's lock on the run's file, which tells readers that more processes may come.
    _launcher_lock: Option<File>,
    /// Only the process folders whose names end in this are listed.
    folder_suffix: String,
}

impl Run {
    /// Makes the run with this id in a trace folder, or joins it. That proves the folder writable.
    pub fn create(trace_folder: &Path, id: &str) -> Result<Self, Error> {
        let run = Self::with_id(trace_folder, id)?;
        let lock = run.write_run_file(id).map_err(with_path(trace_folder))?;
        Ok(Self { _launcher_lock: Some(lock), ..run })
    }

    fn write_run_file(&self, id: &str) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = files::open_or_create(&self.folder.join(RUN_FILE))?;
        // Where locks do not work, a reader that follows the run may stop early. That is all.
        let _ = file.lock_shared();
        let words =
            [&Preamble::words(LogKind::Events, OwnerId::new(id))[..], &[unix_ns()]].concat();
        file.write_all_at(bytemuck::cast_slice(&words), 0)?;
        Ok(file)
    }

    fn with_id(trace_folder: &Path, id: &str) -> Result<Self, Error> {
        let trace_folder = std::path::absolute(trace_folder).map_err(with_path(trace_folder))?;
        Ok(Self::in_folder(trace_folder.join(format!("{id}.{EXTENSION}"))))
    }

    fn in_folder(folder: PathBuf) -> Self {
        Self { folder, _launcher_lock: None, folder_suffix: String::new() }
    }

    /// Claims a rank in its job's run, and returns that run's id. The id is the job's, or `JOB-2` and
    /// so on if earlier jobs have used that. A rank that is not traced must make its claim too, or the
    /// same rank of the next job would join this run.
    pub fn claim(trace_folder: &Path, claim: &RankClaim<'_>) -> Result<String, Error> {
        let mut id = claim.job.to_owned();
        let mut number = 1_u64;
        loop {
            number += 1;
            let next_id = format!("{}-{number}", claim.job);
            let run = Self::with_id(trace_folder, &id)?;
            fs::create_dir_all(&run.folder).map_err(with_path(trace_folder))?;
            // A rank that a job left unclaimed stays so once a later job has begun.
            let is_superseded =
                Self::with_id(trace_folder, &next_id)?.folder.exists() && !run.is_launching();
            if !run.is_closed()
                && run.try_claim(claim, is_superseded).map_err(with_path(trace_folder))?
            {
                return Ok(id);
            }
            id = next_id;
        }
    }

    /// Claims the rank if it is free, and if this run can be of the rank's job.
    fn try_claim(&self, claim: &RankClaim<'_>, is_superseded: bool) -> io::Result<bool> {
        let rank_note = format!("rank-{}", claim.rank);
        let Some((host, server)) = claim.server else {
            return Ok(!is_superseded && self.note(&rank_note)?);
        };
        let server_note = format!("server-{}", host.replace('/', "_"));
        let server_file = self.folder.join(&server_note);
        if is_superseded && !server_file.exists() {
            return Ok(false);
        }
        if !self.note(&server_note)? {
            let is_same_job = read_server(&server_file).is_none_or(|known| known == server);
            return Ok(is_same_job && self.note(&rank_note)?);
        }
        fs::write(&server_file, server.to_string())?;
        let is_claimed = self.note(&rank_note)?;
        if !is_claimed {
            fs::remove_file(&server_file)?;
        }
        Ok(is_claimed)
    }

    fn is_closed(&self) -> bool {
        let changed = self.folder.metadata().and_then(|folder| folder.modified());
        let age = changed.ok().and_then(|changed| changed.elapsed().ok());
        age.is_some_and(|age| age > JOIN_TIMEOUT) && !self.is_launching()
    }

    /// Leaves an empty file for the run's other launchers. Returns false if it was there already.
    pub fn note(&self, name: &str) -> io::Result<bool> {
        match File::create_new(self.folder.join(name)) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Whether any launcher has left this [`note`](Self::note).
    pub fn has_note(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// The names in the run's folder, among which are those of all notes.
    pub fn notes(&self) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for entry in self.folder.read_dir().map_err(with_path(&self.folder))? {
            names.extend(entry.map_err(with_path(&self.folder))?.file_name().into_string());
        }
        Ok(names)
    }

    /// Narrows the run to the processes that had this value in their [`LAUNCHER_VARIABLE`].
    #[must_use]
    pub fn only_of(self, launcher: &str) -> Self {
        Self { folder_suffix: format!("@{launcher}"), ..self }
    }

    /// The run's id.
    pub fn id(&self) -> String {
        let folder = self.folder.canonicalize().unwrap_or_else(|_| self.folder.clone());
        folder.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// When the run's last launcher began, in nanoseconds since 1970, or 0 if that is lost.
    pub fn began_ns(&self) -> u64 {
        read_start_time(&self.folder).unwrap_or(0)
    }

    /// Whether a launcher is still waiting for its program.
    pub fn is_launching(&self) -> bool {
        File::open(self.folder.join(RUN_FILE))
            .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Lists the runs in a trace folder, newest first. Given a run's own folder, it returns that run.
    pub fn find(folder: &Path) -> Result<Vec<Self>, Error> {
        let mut runs = Vec::new();
        for run in subfolders(folder)?.into_iter().filter(|path| has_run_extension(path)) {
            // A run that has no start time and no process is still being made.
            if read_start_time(&run)? != 0 || subfolders(&run).is_ok_and(|list| !list.is_empty()) {
                runs.push(Self::in_folder(run));
            }
        }
        if runs.is_empty() {
            let is_run = folder.join(RUN_FILE).is_file()
                && has_run_extension(&folder.canonicalize().map_err(with_path(folder))?);
            if !is_run {
                return Err(Error::NoTrace(folder.to_owned()));
            }
            // This refuses a run of a later format.
            read_start_time(folder)?;
            runs.push(Self::in_folder(folder.to_owned()));
        }
        runs.sort_by_cached_key(|run| Reverse(run.began_ns()));
        Ok(runs)
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folders of the run's processes so far.
    pub fn processes(&self) -> Result<Vec<PathBuf>, Error> {
        let mut folders = self.member_folders()?;
        folders.retain(|folder| members::is_process(folder));
        Ok(folders)
    }

    /// A warning for each folder in the run that is not a process, or does not belong there.
    pub fn folder_warnings(&self) -> Result<Vec<FolderWarning>, Error> {
        let run_id = read_owner_id(&self.folder);
        Ok(members::warnings(self.member_folders()?, run_id, self.is_launching()))
    }

    fn member_folders(&self) -> Result<Vec<PathBuf>, Error> {
        let suffix = self.folder_suffix.as_bytes();
        let mut folders = subfolders(&self.folder)?;
        folders.retain(|path| path.as_os_str().as_encoded_bytes().ends_with(suffix));
        Ok(folders)
    }
}

fn has_run_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

/// Another launcher has made the file, but may not have written the server's id into it yet.
fn read_server(server_file: &Path) -> Option<u32> {
    for _ in 0..SERVER_FILE_TIMEOUT_MS {
        let text = fs::read_to_string(server_file).ok()?;
        if !text.is_empty() {
            return text.parse().ok();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

/// The owner id of the run with this folder, or [`OwnerId::NONE`] if that is lost.
pub(crate) fn read_owner_id(run_folder: &Path) -> OwnerId {
    let words = files::read_first_words(&run_folder.join(RUN_FILE), PREAMBLE_WORDS);
    OwnerId::of(&words.unwrap_or_default()).unwrap_or(OwnerId::NONE)
}

/// When the run with this folder began, or 0 if that is lost.
fn read_start_time(run_folder: &Path) -> Result<u64, Error> {
    let path = run_folder.join(RUN_FILE);
    let words = files::read_first_words(&path, PREAMBLE_WORDS + 1).unwrap_or_default();
    let start_time = Preamble::parse(&path, &words)?.and(words.get(PREAMBLE_WORDS));
    Ok(start_time.copied().unwrap_or(0))
}

/// Lists the folders in a folder. Shorter names come first, so that process ids are in order.
fn subfolders(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().map_err(with_path(folder))? {
        paths.push(entry.map_err(with_path(folder))?.path());
    }
    paths.retain(|path| path.is_dir());
    paths.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}

/// Makes a new folder for the calling process. Its id may have a folder already: from before an
/// `exec`, or from a process in another container.
pub(crate) fn create_process_folder(run_folder: &Path, host_name: &str) -> io::Result<PathBuf> {
    let name = format!("{host_name}-{}", std::process::id());
    let launcher = std::env::var(LAUNCHER_VARIABLE).unwrap_or_default();
    let suffix = if launcher.is_empty() { launcher } else { format!("@{launcher}") };
    let mut attempt = 1_u64;
    loop {
        let number = if attempt == 1 { String::new() } else { format!("-{attempt}") };
        let folder = run_folder.join(format!("{name}{number}{suffix}").replace('/', "_"));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            Err(error) => return Err(error),
        }
    }
}
