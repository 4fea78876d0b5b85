//! Keeping a process's mappings off a network file system.
//!
//! A store to a mapped file there can stall the program for as long as the server takes. So the
//! board and the lanes go into a folder on local tmpfs, and the process's folder gets a link to it.
//! A reader on the same machine follows the link, and loses nothing. For readers on other machines,
//! the writer saves the lanes' contents to the process's folder several times a second.
//!
//! A process that exits removes the local folder itself. For one that dies, the folder has a note of
//! its [`Destination`], so that another process can move the files there.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::damage::DamageList;
use super::files;

/// Names a local folder to use, whatever the trace's file system is.
const FOLDER_VARIABLE: &str = "ROCSCOPE_BUFFER_FOLDER";
const TMPFS: &str = "/dev/shm";
const LINK: &str = "buffers";
const PREFIX: &str = "rocscope-";
const DESTINATION: &str = "destination";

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
    let parent = match chosen_parent() {
        Some(chosen) => std::path::absolute(chosen)?,
        None if is_on_network(process_folder)? => TMPFS.into(),
        None => return Ok(None),
    };
    // The time makes the name unique, so that the link leads nowhere on other machines.
    let now = rocscope_core::clock::unix_ns();
    let local = parent.join(format!("{PREFIX}{}-{now}", std::process::id()));
    DirBuilder::new().mode(0o700).create(&local)?;
    // Some network file systems have no links. All readers then use the saved copies.
    let _ = std::os::unix::fs::symlink(&local, process_folder.join(LINK));
    Ok(Some(local))
}

fn chosen_parent() -> Option<PathBuf> {
    std::env::var_os(FOLDER_VARIABLE).filter(|chosen| !chosen.is_empty()).map(PathBuf::from)
}

fn is_on_network(folder: &Path) -> io::Result<bool> {
    Ok(NETWORK_FILE_SYSTEMS.contains(&file_system_of(folder)?))
}

fn file_system_of(folder: &Path) -> io::Result<u32> {
    Ok(rustix::fs::statfs(folder)?.f_type as u32)
}

/// Where a local folder's files belong. Its file has the file system's type in 4 bytes, and then the path.
pub(crate) struct Destination {
    pub(crate) process_folder: PathBuf,
    file_system: u32,
}

impl Destination {
    pub(crate) fn write(local: &Path, process_folder: &Path) -> io::Result<()> {
        let file_system = file_system_of(process_folder)?.to_le_bytes();
        let bytes = [&file_system[..], process_folder.as_os_str().as_bytes()].concat();
        fs::write(local.join(DESTINATION), bytes)
    }

    pub(crate) fn read(local: &Path) -> io::Result<Self> {
        let bytes = fs::read(local.join(DESTINATION))?;
        let (file_system, path) = bytes.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
        let process_folder = OsStr::from_bytes(path).into();
        Ok(Self { process_folder, file_system: u32::from_le_bytes(*file_system) })
    }

    /// Whether as much of the path as exists leads to the kind of file system that it once did.
    pub(crate) fn is_in_sight(&self) -> bool {
        let mut existing = self.process_folder.ancestors().flat_map(file_system_of);
        existing.next() == Some(self.file_system)
    }
}

/// The paths on this machine that may be local folders.
pub(crate) fn all() -> impl Iterator<Item = PathBuf> {
    let chosen = chosen_parent().and_then(|chosen| std::path::absolute(chosen).ok());
    let parents = chosen.into_iter().chain([PathBuf::from(TMPFS)]);
    parents.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path())
}

/// Whether this is a local folder that the calling user has made.
pub(crate) fn is_ours(local: &Path) -> bool {
    let has_name = local.file_name().is_some_and(|it| it.as_bytes().starts_with(PREFIX.as_bytes()));
    let is_private = |folder: fs::Metadata| {
        let is_own = folder.uid() == rustix::process::geteuid().as_raw();
        folder.is_dir() && is_own && folder.mode() & 0o022 == 0
    };
    has_name && local.symlink_metadata().is_ok_and(is_private)
}

/// The local folder that a process's folder has a link to. It may not exist on this machine.
pub(crate) fn linked_from(process_folder: &Path) -> Option<PathBuf> {
    process_folder.join(LINK).read_link().ok()
}

/// Waits until no other process is saving a dead process's local folder, and keeps the others out.
pub(crate) fn lock(local: &Path) -> io::Result<File> {
    let folder = File::open(local)?;
    folder.lock()?;
    Ok(folder)
}

/// The folder that holds the freshest board and lanes of a process.
pub(crate) fn find_mappings(process_folder: &Path) -> PathBuf {
    let local = process_folder.join(LINK);
    if files::board_path(&local).exists() { local } else { process_folder.to_owned() }
}

/// Reads a process's mappings, and does so again if its local folder has been removed meanwhile.
pub(crate) fn read_steadily<T>(
    process_folder: &Path,
    damage: &mut DamageList,
    mut read: impl FnMut(&mut DamageList) -> T,
) -> T {
    let is_local = || find_mappings(process_folder) != process_folder;
    if is_local() {
        let mut with_new_damage = damage.clone();
        let result = read(&mut with_new_damage);
        if is_local() {
            *damage = with_new_damage;
            return result;
        }
    }
    read(damage)
}

/// Removes a local folder, whose contents the caller has saved. The link goes first, for the sake of
/// [`read_steadily`]. The destination goes last, so that another process can finish the removal.
pub(crate) fn remove(local: &Path, process_folder: Option<&Path>) -> io::Result<()> {
    let link = process_folder.map(|folder| folder.join(LINK));
    let lanes = files::lane_ids(local).map_err(io::Error::other)?;
    let lanes = lanes.into_iter().map(|lane| files::lane_path(local, lane));
    let last = [files::board_path(local), local.join(DESTINATION)];
    for path in link.into_iter().chain(lanes).chain(last) {
        match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed?,
        }
    }
    fs::remove_dir(local)
}
