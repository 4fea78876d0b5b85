//! Where each file goes, and making room for a run in a folder that another has used.
//!
//! ```text
//! NAME_results.parquet/.run-TAG                          an empty file for each run that has files here
//! NAME_results.parquet/TABLE/rank=N/PROCESS-TAG-PART.parquet
//! ```

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rocscope_export_kit::{Naming, describe};
use rocscope_plugin::{Process, Result};

const MARKER_PREFIX: &str = ".run-";

/// What each of a process's tables is made with.
#[derive(Clone)]
pub(crate) struct Owner {
    pub(crate) folder: Folder,
    rank: u32,
    /// Unique in the run. It is every table's first column, and begins its files' names.
    pub(crate) key: String,
}

impl Owner {
    pub(crate) fn new(naming: &Naming, process: Process) -> Self {
        // The host's name comes from a trace, so only what is harmless in a file's name is kept of it.
        // Spark passes over a file that begins with a dot or an underscore.
        let host = process.host_name().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        Self {
            folder: Folder::new(naming),
            rank: process.rank().unwrap_or(0),
            // The start tells apart a program and the one that it became by `exec`.
            key: format!("{host:.64}-{}-{}", process.pid(), process.start_ns()),
        }
    }

    pub(crate) fn path(&self, table: &str, part: usize) -> PathBuf {
        let Self { folder: Folder { path, tag }, rank, key } = self;
        path.join(format!("{table}/rank={rank}/{key}-{tag}-{part}.parquet"))
    }
}

/// The folder, as one run uses it.
#[derive(Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    /// A hash of the run's id.
    tag: String,
}

impl Folder {
    pub(crate) fn new(naming: &Naming) -> Self {
        Self {
            path: naming.dataset_prefix().file("results.parquet"),
            tag: format!("{:016x}", describe::stable_hash(naming.run_id())),
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.is_dir()
    }

    /// Removes other runs' files, whose rows a query would add to this one's. Any number of this
    /// run's exporters may do so at once.
    pub(crate) fn replace_other_runs(&self) -> Result<()> {
        let replace = || {
            std::fs::write(self.path.join(format!("{MARKER_PREFIX}{}", self.tag)), "")?;
            for (marker, name) in entries(&self.path)? {
                if let Some(tag) = name.strip_prefix(MARKER_PREFIX).filter(|tag| *tag != self.tag) {
                    self.remove_run(tag, &BTreeSet::new())?;
                    remove(&marker)?;
                }
            }
            io::Result::Ok(())
        };
        let folder = self.path.display();
        Ok(replace()
            .map_err(|error| format!("cannot replace the earlier run in {folder}: {error}"))?)
    }

    /// Removes what an earlier export of this run wrote for processes other than these.
    pub(crate) fn remove_other_processes(&self, keys: &BTreeSet<String>) -> Result<()> {
        let folder = self.path.display();
        let removed = self.remove_run(&self.tag, keys);
        Ok(removed
            .map_err(|error| format!("cannot replace the earlier export in {folder}: {error}"))?)
    }

    fn remove_run(&self, tag: &str, kept_keys: &BTreeSet<String>) -> io::Result<()> {
        let is_its = |name: &str| match Vec::from_iter(name.rsplitn(3, '-'))[..] {
            [part, its_tag, key] => {
                part.ends_with(".parquet") && its_tag == tag && !kept_keys.contains(key)
            }
            _ => false,
        };
        for (table, _) in entries(&self.path)? {
            for (rank, _) in entries(&table)?.iter().filter(|(_, name)| name.starts_with("rank=")) {
                let mut files = entries(rank)?.into_iter().filter(|(_, name)| is_its(name));
                files.try_for_each(|(file, _)| remove(&file))?;
            }
        }
        Ok(())
    }
}

/// Each with its name. A file has none.
fn entries(folder: &Path) -> io::Result<Vec<(PathBuf, String)>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let named =
        |entry: std::fs::DirEntry| (entry.path(), entry.file_name().to_string_lossy().into());
    folder.read_dir()?.map(|entry| entry.map(named)).collect()
}

/// Another exporter may have been first.
fn remove(file: &Path) -> io::Result<()> {
    match std::fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
