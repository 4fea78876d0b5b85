//! The beginning that the paths of one process's files have in common.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The beginning of some files' paths.
#[derive(Clone, Debug)]
pub struct Prefix {
    start: PathBuf,
    /// The endings that [`file`](Self::file) has been called with, on any clone.
    endings: Arc<Mutex<Vec<String>>>,
}

impl Prefix {
    pub(crate) fn new(start: PathBuf) -> Self {
        Self { start, endings: Arc::default() }
    }

    /// The path of a file that is about to be written: the prefix, an underscore, and this ending.
    pub fn file(&self, ending: &str) -> PathBuf {
        self.endings().push(ending.to_owned());
        self.path(ending)
    }

    pub(crate) fn path(&self, ending: &str) -> PathBuf {
        let mut path = self.start.clone().into_os_string();
        path.extend(["_", ending].map(std::ffi::OsStr::new));
        path.into()
    }

    /// Whether this export has written the file with this ending.
    pub(crate) fn has_given(&self, ending: &str) -> bool {
        self.endings().iter().any(|given| given == ending)
    }

    fn endings(&self) -> MutexGuard<'_, Vec<String>> {
        self.endings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
