//! What is wrong with a process's files. A reader notes the damage, and goes on with the rest.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, with_path};

/// The first fault that was found in one file. It prints as a sentence with no full stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {kind}", path.display())]
pub struct Damage {
    /// The file, or the process's folder if the file is not known.
    pub path: PathBuf,
    kind: DamageKind,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DamageKind {
    #[error("is damaged at byte {offset}")]
    Corrupt { offset: u64 },
    #[error("is cut short")]
    Truncated,
    #[error("is missing")]
    Missing,
    #[error("is empty, or begins with zeros")]
    Blank,
    #[error("is another process's file, and is left out")]
    Foreign,
    #[error("cannot be read ({0})")]
    Unreadable(String),
    #[error("has fewer events than its process counted")]
    Incomplete,
}

/// The damage that has been found so far, with at most one entry for each file.
#[derive(Clone, Default)]
pub(crate) struct DamageList(BTreeMap<PathBuf, DamageKind>);

impl DamageList {
    pub(crate) fn add(&mut self, path: &Path, kind: DamageKind) {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), kind);
        }
    }

    /// Notes a failed read as damage, and returns `None` for it. There are two exceptions. A file
    /// that is not found is no damage, since the flight recorder deletes files. A file that the user
    /// may not read is an error, since every other file would fail in the same way.
    pub(crate) fn tolerate<T>(
        &mut self,
        path: &Path,
        result: io::Result<T>,
    ) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(with_path(path)(error));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => self.add(path, DamageKind::Unreadable(error.to_string())),
        }
        Ok(None)
    }

    /// Whether a read has failed with an I/O error. Unlike corruption, such an error may pass.
    pub(crate) fn has_failed_reads(&self) -> bool {
        self.0.values().any(|kind| matches!(kind, DamageKind::Unreadable(_)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn to_vec(&self) -> Vec<Damage> {
        self.0.clone().into_iter().map(|(path, kind)| Damage { path, kind }).collect()
    }
}
