//! A file that has its final name only once it is whole.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocscope_plugin::{Error, Result};

use crate::partial::{self, PartialPath};

static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn unfinished() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every [`ScratchFolder`] and unfinished [`WholeFile`], for a process that is about to die.
/// Whoever makes, opens or finishes one afterwards waits for that death.
pub fn abandon_unfinished_files() {
    let paths = unfinished();
    for path in paths.iter() {
        let _ = partial::remove(path);
    }
    partial::abandon_locks();
    std::mem::forget(paths);
}

/// It is written under a hidden name beside the final one, and leaves nothing if it is dropped. It
/// holds no descriptor, as a run may have more files than there are of those.
pub struct WholeFile {
    path: PathBuf,
    partial: PartialPath,
}

impl WholeFile {
    /// Makes the folders, and an empty file under the hidden name.
    pub fn create(path: PathBuf) -> Result<Self> {
        let partial = PartialPath::beside(&path).map_err(|error| explain(&path, error))?;
        let file = Self { path, partial };
        let made = {
            let mut unfinished = unfinished();
            unfinished.insert(file.partial_path().to_owned());
            File::create_new(file.partial_path())
        };
        made.map_err(|error| file.explain(error))?;
        Ok(file)
    }

    /// Writes a small file at one go.
    pub fn write(path: PathBuf, contents: &[u8]) -> Result<()> {
        let file = Self::create(path)?;
        file.open()?.write_all(contents).map_err(|error| file.explain(error))?;
        file.finish()
    }

    /// Where it is until it is finished, for a library that opens files itself.
    pub fn partial_path(&self) -> &Path {
        self.partial.path()
    }

    /// Opens it for appending.
    pub fn open(&self) -> Result<File> {
        let _unfinished = unfinished();
        File::options().append(true).open(self.partial_path()).map_err(|error| self.explain(error))
    }

    /// Gives it its final name, in place of any file that had that.
    pub fn finish(self) -> Result<()> {
        let _unfinished = unfinished();
        std::fs::rename(self.partial_path(), &self.path).map_err(|error| self.explain(error))
    }

    /// An error that names the file and this cause.
    pub fn explain(&self, cause: impl Display) -> Error {
        explain(&self.path, cause)
    }
}

fn explain(path: &Path, cause: impl Display) -> Error {
    format!("cannot write {}: {cause}", path.display()).into()
}

impl Drop for WholeFile {
    fn drop(&mut self) {
        // After the rename there is nothing to remove.
        let _ = std::fs::remove_file(self.partial_path());
        unfinished().remove(self.partial_path());
    }
}

/// A hidden folder in which a library can make files that are moved out once they are whole. It is
/// removed, with what is left in it, when it is dropped.
pub struct ScratchFolder(PartialPath);

impl ScratchFolder {
    /// Makes it beside the file that is to have this path.
    pub fn beside(path: &Path) -> std::io::Result<Self> {
        let folder = Self(PartialPath::beside(path)?);
        let made = {
            let mut unfinished = unfinished();
            unfinished.insert(folder.path().to_owned());
            std::fs::create_dir(folder.path())
        };
        made.map(|()| folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.path());
        unfinished().remove(self.path());
    }
}
