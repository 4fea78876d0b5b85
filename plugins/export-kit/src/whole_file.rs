//! A file that has its final name only once it is whole.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocscope_plugin::{Error, Result};

/// How much of the final name is in the partial one, which has to fit wherever that does.
const KEPT_NAME_BYTES: usize = 100;

static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn unfinished() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every [`ScratchFolder`] and unfinished [`WholeFile`], for a process that is about to die.
/// Whoever makes, opens or finishes one afterwards waits for that death.
pub fn abandon_unfinished_files() {
    let paths = unfinished();
    for path in paths.iter() {
        let _ = remove(path);
    }
    std::mem::forget(paths);
}

/// Removes a file, or a folder with all that is in it.
pub(crate) fn remove(path: &Path) -> std::io::Result<()> {
    if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
}

/// A hidden name beside this one, which no other file has.
pub(crate) fn partial_path_for(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = &name[..name.floor_char_boundary(KEPT_NAME_BYTES)];
    // A process id would not do: exporters on other machines write here too.
    let random = RandomState::new().hash_one(path);
    path.with_file_name(format!(".{name}.{random:x}.partial"))
}

/// It is written under a hidden name beside the final one, and leaves nothing if it is dropped. It
/// holds no descriptor, as a run may have more files than there are of those.
pub struct WholeFile {
    path: PathBuf,
    partial: PathBuf,
}

impl WholeFile {
    /// Makes the folders, and an empty file under the hidden name.
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = Self { partial: partial_path_for(&path), path };
        let made = {
            let mut unfinished = unfinished();
            unfinished.insert(file.partial.clone());
            let folders = file.path.parent().map_or(Ok(()), std::fs::create_dir_all);
            folders.and_then(|()| File::create_new(&file.partial))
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
        &self.partial
    }

    /// Opens it for appending.
    pub fn open(&self) -> Result<File> {
        let _unfinished = unfinished();
        File::options().append(true).open(&self.partial).map_err(|error| self.explain(error))
    }

    /// Gives it its final name, in place of any file that had that.
    pub fn finish(self) -> Result<()> {
        let _unfinished = unfinished();
        std::fs::rename(&self.partial, &self.path).map_err(|error| self.explain(error))
    }

    /// An error that names the file and this cause.
    pub fn explain(&self, cause: impl Display) -> Error {
        format!("cannot write {}: {cause}", self.path.display()).into()
    }
}

impl Drop for WholeFile {
    fn drop(&mut self) {
        // After the rename there is nothing to remove.
        let _ = std::fs::remove_file(&self.partial);
        unfinished().remove(&self.partial);
    }
}

/// A hidden folder in which a library can make files that are moved out once they are whole. It is
/// removed, with what is left in it, when it is dropped.
pub struct ScratchFolder(PathBuf);

impl ScratchFolder {
    /// Makes it beside the file that is to have this path.
    pub fn beside(path: &Path) -> std::io::Result<Self> {
        let folder = Self(partial_path_for(path));
        let made = {
            let mut unfinished = unfinished();
            unfinished.insert(folder.0.clone());
            std::fs::create_dir_all(&folder.0)
        };
        made.map(|()| folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
        unfinished().remove(&self.0);
    }
}
