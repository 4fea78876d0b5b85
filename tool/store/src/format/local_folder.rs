//! Keeping a process's mappings off a network file system, where a store to one can stall the
//! program for as long as the server takes.
//!
//! The board and the lanes then lie in a folder on local tmpfs, to which the process's folder has a
//! link. Readers on the same machine follow it, and lose nothing. For all others the writer saves
//! what the lanes hold several times a second.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::format::files;

/// Names a local folder to use whatever the trace's file system is.
const FOLDER_VARIABLE: &str = "ROCSCOPE_BUFFER_FOLDER";
const TMPFS: &str = "/dev/shm";
const LINK: &str = "buffers";

/// As `statfs` numbers them: NFS, Lustre, GPFS, BeeGFS, Ceph, CIFS, SMB2, PanFS, Weka and FUSE.
const NETWORK_FILE_SYSTEMS: [u32; 10] = [
    0x6969,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0x00c3_6400,
    0xff53_4d42,
    0xfe53_4d42,
    0xaad7_aaea,
    0x1803_1977,
    0x6573_5546,
];

/// Makes a local folder for the mappings, if the process's own will not do for them.
pub(crate) fn create(folder: &Path) -> io::Result<Option<PathBuf>> {
    let parent = match std::env::var_os(FOLDER_VARIABLE).filter(|chosen| !chosen.is_empty()) {
        Some(chosen) => std::path::absolute(chosen)?,
        None if NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::statfs(folder)?.f_type as u32)) => {
            TMPFS.into()
        }
        None => return Ok(None),
    };
    // No other machine will have a folder of this name.
    let now = rocscope_core::clock::unix_ns();
    let local = parent.join(format!("rocscope-{}-{now}", std::process::id()));
    DirBuilder::new().mode(0o700).create(&local)?;
    // Some of those file systems have no links, and readers then make do with what is saved.
    let _ = std::os::unix::fs::symlink(&local, folder.join(LINK));
    Ok(Some(local))
}

/// Where the freshest board and lanes of the process with this folder are.
pub(crate) fn mappings(folder: &Path) -> PathBuf {
    let local = folder.join(LINK);
    if files::board_path(&local).exists() { local } else { folder.to_owned() }
}

/// Removes the local folder, if there is one, once the process's own has all that was in it.
pub(crate) fn remove(folder: &Path, lanes: &[u32]) -> io::Result<()> {
    let Ok(local) = folder.join(LINK).canonicalize() else { return Ok(()) };
    std::fs::remove_file(folder.join(LINK))?;
    lanes.iter().try_for_each(|number| std::fs::remove_file(files::lane_path(&local, *number)))?;
    std::fs::remove_file(files::board_path(&local))?;
    std::fs::remove_dir(local)
}
