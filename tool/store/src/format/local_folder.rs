//! Keeping a process's mappings off a network file system.
//!
//! A store to a mapped file there can stall the program for as long as the server takes. So the
//! board and the lanes go into a folder on local tmpfs, and the process's folder gets a link to it.
//! A reader on the same machine follows the link, and loses nothing. For readers on other machines,
//! the writer saves the lanes' contents to the process's folder several times a second.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::files::{self, LaneId};

/// Names a local folder to use, whatever the trace's file system is.
const FOLDER_VARIABLE: &str = "ROCSCOPE_BUFFER_FOLDER";
const TMPFS: &str = "/dev/shm";
const LINK: &str = "buffers";

/// The values of `f_type` that `statfs` gives for network file systems.
const NETWORK_FILE_SYSTEMS: [u32; 10] = [
    0x6969,      // NFS
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x00c3_6400, // Ceph
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
    0xaad7_aaea, // PanFS
    0x1803_1977, // Weka
    0x6573_5546, // FUSE
];

/// Makes a local folder for the mappings, unless they can stay in the process's folder.
pub(crate) fn create(process_folder: &Path) -> io::Result<Option<PathBuf>> {
    let parent = match std::env::var_os(FOLDER_VARIABLE).filter(|chosen| !chosen.is_empty()) {
        Some(chosen) => std::path::absolute(chosen)?,
        None if is_on_network(process_folder)? => TMPFS.into(),
        None => return Ok(None),
    };
    // The time makes the name unique, so that the link leads nowhere on other machines.
    let now = rocscope_core::clock::unix_ns();
    let local = parent.join(format!("rocscope-{}-{now}", std::process::id()));
    DirBuilder::new().mode(0o700).create(&local)?;
    // Some network file systems have no links. All readers then use the saved copies.
    let _ = std::os::unix::fs::symlink(&local, process_folder.join(LINK));
    Ok(Some(local))
}

fn is_on_network(folder: &Path) -> io::Result<bool> {
    Ok(NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::statfs(folder)?.f_type as u32)))
}

/// The folder that holds the freshest board and lanes of a process.
pub(crate) fn find_mappings(process_folder: &Path) -> PathBuf {
    let local = process_folder.join(LINK);
    if files::board_path(&local).exists() { local } else { process_folder.to_owned() }
}

/// Removes the local folder, if there is one. The caller has saved its contents.
pub(crate) fn remove(process_folder: &Path, lanes: &[LaneId]) -> io::Result<()> {
    let link = process_folder.join(LINK);
    let Ok(local) = link.canonicalize() else { return Ok(()) };
    fs::remove_file(link)?;
    for lane in lanes {
        fs::remove_file(files::lane_path(&local, *lane))?;
    }
    fs::remove_file(files::board_path(&local))?;
    fs::remove_dir(local)
}
