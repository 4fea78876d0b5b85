//! A user with an empty home, so that the plugins of whoever runs the tests take no part.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use rocscope_tests::{Finished, Program, rocscope};
use tempfile::TempDir;

pub(crate) struct User {
    pub(crate) home: PathBuf,
    _folder: TempDir,
}

impl User {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        chmod(folder.path(), 0o700);
        Self { home: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    /// `rocscope` with these words, in the home folder.
    pub(crate) fn rocscope(&self, words: &str) -> Command {
        let mut command = Command::new(rocscope());
        command.args(words.split_whitespace()).current_dir(&self.home).env("HOME", &self.home);
        for variable in ["XDG_DATA_HOME", "XDG_CACHE_HOME", "ROCSCOPE_PLUGIN_PATH"] {
            command.env_remove(variable);
        }
        command
    }

    /// Writes a file under the home folder, with safe modes whatever the umask is.
    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(path);
        DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        chmod(&path, 0o644);
        path
    }

    /// Copies a library there.
    pub(crate) fn install(&self, library: &Path, path: &str) -> PathBuf {
        self.write(path, fs::read(library).unwrap())
    }
}

pub(crate) fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A program that makes one ROCTx call.
pub(crate) fn mark() -> Command {
    Command::new(Program::new("authoring/mark.c").with_roctx().build())
}

/// One scenario of a HIP program.
pub(crate) fn workload(scenario: &str) -> Command {
    let mut command = Command::new(Program::new("authoring/workload.hip").with_roctx().build());
    command.arg(scenario);
    command
}

/// The one line of standard error that holds `text`.
#[track_caller]
pub(crate) fn line_with<'a>(run: &'a Finished, text: &str) -> &'a str {
    let lines: Vec<&str> = run.stderr.lines().filter(|line| line.contains(text)).collect();
    assert!(lines.len() == 1, "expected one line with {text:?}\n{run}");
    lines[0]
}
