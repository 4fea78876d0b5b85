//! What is wrong with a process's files. A reader notes it, and goes on with all that it can save.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, at};

/// The first thing that was found wrong with one file. It prints as a sentence with no full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The file, or the process's folder if it is not known which.
    pub path: PathBuf,
    harm: Harm,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    Corrupt { offset: u64 },
    CutShort,
    Gone,
    Blank,
    Foreign,
    Unreadable(String),
    Incomplete,
}

impl Display for Damage {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.path.display())?;
        match &self.harm {
            Harm::Corrupt { offset } => write!(formatter, "is damaged at byte {offset}"),
            Harm::CutShort => formatter.write_str("is cut short"),
            Harm::Gone => formatter.write_str("is missing"),
            Harm::Blank => formatter.write_str("is empty, or begins with zeros"),
            Harm::Foreign => formatter.write_str("is another process's file, and is left out"),
            Harm::Unreadable(cause) => write!(formatter, "cannot be read ({cause})"),
            Harm::Incomplete => formatter.write_str("has fewer events than its process counted"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Damages(BTreeMap<PathBuf, Harm>);

impl Damages {
    pub(crate) fn add(&mut self, path: &Path, harm: Harm) {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), harm);
        }
    }

    /// Takes a failure to read as damage. A file that is not there may rightly have gone, and one
    /// that the user may not read is an error, since all the others will be the same.
    pub(crate) fn excuse<T>(
        &mut self,
        path: &Path,
        outcome: io::Result<T>,
    ) -> Result<Option<T>, Error> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(at(path)(error));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => self.add(path, Harm::Unreadable(error.to_string())),
        }
        Ok(None)
    }

    /// Whether the system has failed to read a file, which it may do better another time.
    pub(crate) fn has_failed_reads(&self) -> bool {
        self.0.values().any(|harm| matches!(harm, Harm::Unreadable(_)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn to_vec(&self) -> Vec<Damage> {
        let all = self.0.iter();
        all.map(|(path, harm)| Damage { path: path.clone(), harm: harm.clone() }).collect()
    }
}
