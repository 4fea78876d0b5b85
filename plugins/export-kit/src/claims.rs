//! Reserving a name against exporters in other processes, which may be on other machines.
//!
//! A claim is a symbolic link in the run's folder, named after a hash of the prefix and pointing at
//! its owner's name: making one is atomic on network file systems too. Runs beside this one count
//! only with the claims that they have made since it began, so a later run replaces an earlier one's
//! files, and two at once do not.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rocscope_plugin::{Host, Result};

pub(crate) struct Claims {
    folder: PathBuf,
    pub(crate) since: Option<SystemTime>,
}

impl Claims {
    pub(crate) fn read(host: &Host) -> Result<Option<Self>> {
        let since = host.option("claims-since")?.map(|ns| UNIX_EPOCH + Duration::from_nanos(ns));
        Ok(host.option("claims")?.map(|folder| Self { folder, since }))
    }

    /// Whether this owner may have the prefix. Where no claim can be made, it may.
    pub(crate) fn take(&self, prefix: &Path, owner: &str) -> bool {
        let prefix = std::path::absolute(prefix).unwrap_or_else(|_| prefix.to_owned());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(prefix);
        let name = format!("claim-{hash:016x}");
        let claim = self.folder.join(&name);
        match std::os::unix::fs::symlink(owner, &claim) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                claim.read_link().is_ok_and(|first| first == Path::new(owner))
            }
            // Each makes its own before it looks, so of two at once at least one sees the other.
            Ok(()) if self.is_claimed_beside(&name) => {
                let _ = std::fs::remove_file(claim);
                false
            }
            _ => true,
        }
    }

    fn is_claimed_beside(&self, name: &str) -> bool {
        let Some((since, parent)) = self.since.zip(self.folder.parent()) else { return false };
        let runs = parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        runs.filter(|run| run.extension() == self.folder.extension() && *run != self.folder)
            .filter_map(|run| run.join(name).symlink_metadata().ok()?.modified().ok())
            .any(|made| made >= since)
    }
}
