//! An archive's three parts, which get their names only when all are whole.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rocscope_export_kit::{Prefix, ScratchFolder};
use rocscope_plugin::{Error, Result};

/// The folder of the locations, the definitions, and the anchor file that readers open.
pub(crate) const ENDINGS: [&str; 3] = [NAME, "results.def", "results.otf2"];
/// The archive's name inside the scratch folder. It is in none of its files.
pub(crate) const NAME: &str = "results";

pub(crate) struct Files {
    paths: [PathBuf; 3],
    scratch: ScratchFolder,
}

impl Files {
    pub(crate) fn new(prefix: &Prefix) -> Result<Self> {
        let paths = ENDINGS.map(|ending| prefix.file(ending));
        let [_, _, anchor] = &paths;
        let scratch = ScratchFolder::beside(anchor).map_err(|error| explain(anchor, error))?;
        Ok(Self { paths, scratch })
    }

    pub(crate) fn scratch_folder(&self) -> &Path {
        self.scratch.path()
    }

    /// A file to write and read back, which goes with the scratch folder.
    pub(crate) fn temporary(&self, name: &str) -> Result<File> {
        File::create_new(self.scratch.path().join(name)).map_err(|error| self.explain(error))
    }

    /// Puts the archive in the place of any earlier one. The anchor goes first and comes last.
    pub(crate) fn finish(&self) -> io::Result<()> {
        let [folder, _, anchor] = &self.paths;
        if folder.exists() {
            if !holds_only_locations(folder)? {
                let advice = "has files that are not an archive's; move them, or give another -o";
                return Err(io::Error::other(format!("{} {advice}", folder.display())));
            }
            if anchor.exists() {
                fs::remove_file(anchor)?;
            }
            fs::remove_dir_all(folder)?;
        }
        let mut parts = ENDINGS.iter().zip(&self.paths);
        parts.try_for_each(|(name, path)| fs::rename(self.scratch.path().join(name), path))
    }

    /// An error that names the archive and this cause.
    pub(crate) fn explain(&self, cause: impl Display) -> Error {
        let [_, _, anchor] = &self.paths;
        explain(anchor, cause)
    }
}

fn explain(anchor: &Path, cause: impl Display) -> Error {
    format!("cannot write {}: {cause}", anchor.display()).into()
}

/// Whether each of a folder's entries is named as `7.evt` or `7.def` is.
fn holds_only_locations(folder: &Path) -> io::Result<bool> {
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        let parts = name.to_str().and_then(|name| name.split_once('.'));
        if !matches!(parts, Some((number, "evt" | "def")) if number.parse::<u64>().is_ok()) {
            return Ok(false);
        }
    }
    Ok(true)
}
