//! A test's own working folder, the commands that run in it, and the files that they leave.
//!
//! No two sandboxes share a path, so tests may run as threads or as processes. All of a process's
//! sandboxes are below one root that is removed at exit, because one in a `static` is never dropped.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use rocscope_store::Run;
use serde_json::Value;
use tempfile::TempDir;

use crate::scenarios::script;
use crate::{CommandExt, CsvRow, Finished, Trace, rocscope, tables};

/// Where `rocscope run` puts its trace unless it is given `-d`.
const TRACE_FOLDER: &str = "rocscope-out";

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    extern "C" fn remove_root() {
        let _ = fs::remove_dir_all(&*ROOT);
    }
    // SAFETY: the handler is a function of this executable, so it is still mapped at exit.
    unsafe { libc::atexit(remove_root) };
    let root = tempfile::tempdir().expect("the temporary folder is writable").keep();
    chmod(&root, 0o700);
    root.canonicalize().unwrap()
});

/// An empty working folder. It is removed when its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Sandbox {
    folder: Arc<TempDir>,
    is_home: bool,
}

impl Sandbox {
    /// Makes the folder.
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in(&*ROOT).expect("the temporary folder is writable");
        chmod(folder.path(), 0o700);
        Self { folder: Arc::new(folder), is_home: false }
    }

    /// Makes a folder that is also its commands' home folder, with no plugins and no cache.
    pub fn as_home() -> Self {
        Self { is_home: true, ..Self::new() }
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// A path below the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Moves the files to where they outlast the test, and returns that place.
    pub fn keep(self) -> PathBuf {
        let place = tempfile::tempdir().unwrap().keep();
        fs::rename(self.root(), &place).unwrap();
        place
    }

    /// A command that runs in the folder. `words` is split at white space.
    pub fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self).args(words.split_whitespace());
        if self.is_home {
            command.env("HOME", self.root());
            command.env_remove("XDG_DATA_HOME").env_remove("XDG_CACHE_HOME");
        }
        command
    }

    /// `rocscope WORDS`.
    pub fn rocscope(&self, words: &str) -> Command {
        self.command(rocscope(), words)
    }

    /// `rocscope run FLAGS -- PROGRAM`, with no other flag.
    pub fn launch(&self, flags: &str, program: &Command) -> Command {
        let mut command = self.rocscope(&format!("run {flags}"));
        command.launching(program);
        command
    }

    /// `NAME=VALUE... rocscope run FLAGS -- SCRIPT WORDS`, for the program of [`script`].
    pub fn launch_script(&self, variables: &str, flags: &str, words: &str) -> Command {
        let mut command = self.launch(flags, &script(words));
        command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        command
    }

    /// Traces the program of [`script`], which must succeed.
    #[track_caller]
    pub fn run_script(&self, flags: &str, words: &str) -> Finished {
        self.launch_script("", flags, words).run().success()
    }

    /// Writes a file and makes its folders, with modes that do not depend on the umask.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(file);
        DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        chmod(&path, 0o644);
        path
    }

    /// Copies a file in, as [`write`](Self::write) does.
    pub fn install(&self, original: &Path, file: &str) -> PathBuf {
        self.write(file, fs::read(original).unwrap())
    }

    /// Every file below a folder, sorted. Hidden files are listed, and those of traces are not.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let root = self.path(folder);
        let mut files = Vec::new();
        let mut unread = vec![root.clone()];
        while let Some(folder) = unread.pop() {
            for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
                if !path.is_dir() {
                    files.push(path.strip_prefix(&root).unwrap().display().to_string());
                } else if path.extension().is_none_or(|ending| ending != "rocscope") {
                    unread.push(path);
                }
            }
        }
        files.sort();
        files
    }

    /// The text of a file, which must exist.
    #[track_caller]
    pub fn text(&self, file: &str) -> String {
        let read = fs::read_to_string(self.path(file));
        read.unwrap_or_else(|error| panic!("{file}: {error}; there are {:#?}", self.files("")))
    }

    /// The rows of a CSV file, which must exist.
    #[track_caller]
    pub fn rows(&self, file: &str) -> Vec<CsvRow> {
        tables::parse(&self.text(file))
    }

    /// One column of a CSV file.
    #[track_caller]
    pub fn column(&self, file: &str, name: &str) -> Vec<String> {
        self.rows(file).into_iter().map(|mut row| row.remove(name).unwrap()).collect()
    }

    /// The texts of the marks and ranges in the CSV export with this prefix, in the order of their ends.
    #[track_caller]
    pub fn marks(&self, prefix: &str) -> Vec<String> {
        self.column(&format!("{prefix}_marker_api_trace.csv"), "Function")
    }

    /// How many processes each run in a trace folder has, oldest run first.
    pub fn runs(&self, trace_folder: &str) -> Vec<usize> {
        let runs = Run::find(&self.path(trace_folder)).unwrap();
        runs.iter().rev().map(|run| run.processes().unwrap().len()).collect()
    }

    /// The process folders of the newest run in a trace folder.
    pub fn processes_in(&self, trace_folder: impl AsRef<Path>) -> Vec<PathBuf> {
        Run::find(&self.path(trace_folder)).unwrap()[0].processes().unwrap()
    }

    /// The process folders of the newest run in `rocscope-out`.
    pub fn processes(&self) -> Vec<PathBuf> {
        self.processes_in(TRACE_FOLDER)
    }

    /// The trace of each of those processes, checked as [`Trace::read`] says.
    #[track_caller]
    pub fn traces(&self) -> Vec<Trace> {
        self.processes().iter().map(|process| Trace::read(process).in_sandbox(self)).collect()
    }

    /// The trace of the one process that there must be.
    #[track_caller]
    pub fn trace(&self) -> Trace {
        let mut traces = self.traces();
        assert_eq!(traces.len(), 1, "processes in the trace");
        traces.remove(0)
    }

    /// What `rocscope report` prints of `rocscope-out`.
    #[track_caller]
    pub fn report(&self) -> String {
        self.rocscope("report").arg(TRACE_FOLDER).run().success().stdout
    }

    /// What `rocscope report --json` prints of it.
    #[track_caller]
    pub fn report_json(&self) -> Value {
        self.rocscope("report --json").arg(TRACE_FOLDER).run().success().json()
    }
}

impl AsRef<Path> for Sandbox {
    fn as_ref(&self) -> &Path {
        self.root()
    }
}

/// Sets a file's mode.
pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}
