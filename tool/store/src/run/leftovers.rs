//! Recovering the [local folders](local_folder) of processes that died with no launcher beside them.
//!
//! Such a folder takes memory, and holds the last events of its process. Its files are moved into the
//! process's folder, which then looks as if they had always been there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::format::files::{self, OwnerId, PREAMBLE_WORDS};
use crate::format::local_folder::{self, Destination};

/// Moves what this user's dead processes have left in local folders into their traces, and removes
/// those folders. A folder that cannot be moved now stays for the next call.
///
/// The folders of these processes are found even if their trace has been moved.
pub fn recover_buffers(process_folders: &[PathBuf]) {
    let mut tried = BTreeSet::new();
    for process_folder in process_folders {
        if let Some(local) = local_folder::linked_from(process_folder) {
            let _ = recover(&local, Some(process_folder));
            tried.extend(local.file_name().map(OsStr::to_owned));
        }
    }
    let is_new = |local: &PathBuf| local.file_name().is_some_and(|name| !tried.contains(name));
    for local in local_folder::all().filter(is_new) {
        let _ = recover(&local, None);
    }
}

/// `linking` is a process's folder that has a link to the local one.
fn recover(local: &Path, linking: Option<&Path>) -> io::Result<()> {
    if !local_folder::is_ours(local) || is_alive(local)? {
        return Ok(());
    }
    let _lock = local_folder::lock(local)?;
    // This fails if another process has been first.
    let destination = Destination::read(local)?;
    for process_folder in [destination.process_folder.as_path()].into_iter().chain(linking) {
        if belongs_in(local, process_folder)? {
            copy_files(local, process_folder)?;
            return local_folder::remove(local, Some(process_folder));
        }
    }
    // In a container, or with its file system unmounted, a trace is out of sight and is not gone.
    if destination.is_in_sight() { local_folder::remove(local, None) } else { Ok(()) }
}

fn is_alive(local: &Path) -> io::Result<bool> {
    // A process writes its destination only once it has locked its board.
    Destination::read(local)?;
    let board = if_found(files::open(&files::board_path(local)))?;
    Ok(board.is_some_and(|board| board.try_lock_shared().is_err()))
}

/// A later process may have made a folder of the same name, after the trace was deleted.
fn belongs_in(local: &Path, process_folder: &Path) -> io::Result<bool> {
    let owner_in = |folder: &Path| {
        let words = if_found(files::read_first_words(&files::board_path(folder), PREAMBLE_WORDS))?;
        io::Result::Ok(words.and_then(|words| OwnerId::of(&words)))
    };
    if let Some(linked) = local_folder::linked_from(process_folder) {
        return Ok(linked.file_name() == local.file_name());
    }
    let saved_owner = owner_in(process_folder)?;
    Ok(process_folder.try_exists()? && (saved_owner.is_none() || saved_owner == owner_in(local)?))
}

/// The board comes last, since it tells readers elsewhere that the process is over.
fn copy_files(local: &Path, process_folder: &Path) -> io::Result<()> {
    let lanes = files::lane_ids(local).map_err(io::Error::other)?;
    let lanes = lanes.into_iter().map(|lane| files::lane_path(local, lane));
    for path in lanes.chain([files::board_path(local)]) {
        let Some(mut original) = if_found(files::open(&path))? else { continue };
        let target = process_folder.join(path.file_name().unwrap_or_default());
        let new = target.with_extension("new");
        let copied = File::create(&new).and_then(|mut copy| {
            io::copy(&mut original, &mut copy)?;
            // A network file system may report a full disk only now.
            copy.sync_all()?;
            fs::rename(&new, &target)
        });
        copied.inspect_err(|_| drop(fs::remove_file(&new)))?;
    }
    Ok(())
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
