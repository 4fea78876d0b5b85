//! The per-user folder of downloaded runtimes, shared by every checkout.
//!
//! A conda environment has its own path written into its files, so it cannot be made elsewhere and
//! then renamed. Instead an entry counts only once it has a stamp, which is written last.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell::say;

const STAMP: &str = ".rocscope-complete";

/// Returns the cache's entry `name`. If it is not complete, `install` first creates its folder.
pub(crate) fn entry(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry_in(&folder()?, name, install)
}

/// Whether [`entry`] would return the entry `name` without installing it.
pub(crate) fn has(name: &str) -> Result<bool> {
    Ok(folder()?.join(name).join(STAMP).exists())
}

/// Waits until no other task works on `name` in the cache, and keeps others out until it is dropped.
pub(crate) fn lock(name: &str) -> Result<File> {
    lock_in(&folder()?, name)
}

pub(crate) fn folder() -> Result<PathBuf> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = setting("ROCSCOPE_CACHE")
        .or_else(|| Some(setting("XDG_CACHE_HOME")?.join("rocscope")))
        .or_else(|| Some(env::home_dir()?.join(".cache/rocscope")))
        .context("there is no home folder to download into: set ROCSCOPE_CACHE to a folder")?;
    Ok(path::absolute(folder)?)
}

fn entry_in(
    cache: &Path,
    name: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let entry = cache.join(name);
    let stamp = entry.join(STAMP);
    if stamp.exists() {
        return Ok(entry);
    }

    let _lock = lock_in(cache, name)?;
    if !stamp.exists() {
        if entry.exists() {
            say(format_args!("removing the unfinished {}", entry.display()));
            fs::remove_dir_all(&entry)?;
        }
        install(&entry).with_context(|| format!("cannot install {}", entry.display()))?;
        File::create(stamp)?;
    }
    Ok(entry)
}

fn lock_in(cache: &Path, name: &str) -> Result<File> {
    let path = cache.join(format!("{name}.lock"));
    let lock = fs::create_dir_all(path.parent().unwrap_or(cache))
        .and_then(|()| File::create(&path))
        .with_context(|| {
            format!("cannot write to {}: set ROCSCOPE_CACHE to another folder", cache.display())
        })?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        say(format_args!("waiting for another task that is installing {name}"));
    }
    lock.lock()?;
    Ok(lock)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_interrupted_install_starts_over_and_a_finished_one_is_kept() -> Result<()> {
        let cache = tempfile::tempdir()?;
        let interrupted = entry_in(cache.path(), "rocm", |folder| {
            fs::create_dir(folder)?;
            fs::write(folder.join("half"), "")?;
            bail!("the network went away")
        });
        assert!(interrupted.is_err());

        let entry = entry_in(cache.path(), "rocm", |folder| Ok(fs::create_dir(folder)?))?;
        assert!(!entry.join("half").exists());
        assert_eq!(entry_in(cache.path(), "rocm", |_| bail!("installed twice"))?, entry);
        Ok(())
    }
}
