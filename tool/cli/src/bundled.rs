//! The libraries that are bundled into this crate. They are unpacked to files, because the dynamic
//! linker cannot load them from memory.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::StatVfsMountFlags;
use rustix::process::geteuid;

const FOLDER_VARIABLE: &str = "ROCSCOPE_CACHE";
const FOLDER_PREFIX: &str = "libraries-";

/// A library inside the binary.
pub struct Bundled {
    name: &'static str,
    bytes: &'static [u8],
}

/// The library that is injected into programs.
pub static TRACER: Bundled = Bundled {
    name: "librocscope_preload.so",
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librocscope_preload.so")),
};

/// The simulated kernel driver.
pub static SIMULATOR: Bundled = Bundled {
    name: "librocscope_gpu_sim.so",
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librocscope_gpu_sim.so")),
};

/// The plugin `mem-check`.
pub static MEM_CHECK: Bundled = Bundled {
    name: "librocscope_mem_check.so",
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librocscope_mem_check.so")),
};

/// Our `librocprofiler-sdk`. The tracer keeps a library in child programs only if its name begins as this
/// one's does, so AMD's names are [links](SDK_NAMES).
pub static SDK: Bundled = Bundled {
    name: "librocscope_sdk.so",
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librocscope_sdk.so")),
};

/// The names by which programs look for AMD's library.
pub const SDK_NAMES: [&str; 2] = ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1"];

/// No folder would do for rocscope's libraries.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot unpack rocscope's libraries ({0}); set {FOLDER_VARIABLE} to a folder of yours from which programs may run"
)]
pub struct UnpackError(String);

/// Whether this is the path of a library that some release has unpacked.
pub fn is_unpacked(path: &Path) -> bool {
    path.to_string_lossy().rsplit_once("/librocscope_").is_some_and(|(folder, _)| {
        folder.rsplit('/').next().is_some_and(|name| name.starts_with(FOLDER_PREFIX))
    })
}

impl Bundled {
    /// The path of a copy that only this user can change.
    pub fn unpack(&self) -> Result<PathBuf, UnpackError> {
        let mut failures = Vec::new();
        for folder in candidate_folders() {
            match self.unpack_into(&folder) {
                Ok(path) => return Ok(path),
                Err(error) => failures.push(format!("{}: {error}", folder.display())),
            }
        }
        Err(UnpackError(failures.join("; ")))
    }

    fn unpack_into(&self, cache: &Path) -> io::Result<PathBuf> {
        // The name has a hash of the contents, so no release overwrites a library that another is
        // using.
        let name = [FOLDER_PREFIX, env!("ROCSCOPE_BUNDLED_HASH")].concat();
        let folder = std::path::absolute(cache)?.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let folder = folder.canonicalize()?;
        check(&folder)?;
        self.write_into(&folder)
    }

    /// Writes the library into a folder, unless it is there already, and returns its path.
    pub fn write_into(&self, folder: &Path) -> io::Result<PathBuf> {
        let path = folder.join(self.name);
        let is_stamped = |file: Metadata| {
            file.len() == self.bytes.len() as u64 && file.modified().ok() == Some(stamp())
        };
        // A copy of the folder, as in a container's image, may have lost its stamps.
        let is_intact = path.metadata().is_ok_and(is_stamped)
            || fs::read(&path).is_ok_and(|present| present == self.bytes);
        if !is_intact {
            // Many launchers may be here at once, and none may see half a file.
            let mut new = tempfile::NamedTempFile::new_in(folder)?;
            new.write_all(self.bytes)?;
            new.as_file().set_modified(stamp())?;
            // After a power cut, the stamp must not stand for bytes that never reached the disk.
            new.as_file().sync_all()?;
            new.persist(&path)?;
        }
        Ok(path)
    }
}

/// The modification time that marks a file as this release's, and as unchanged. Comparing the bytes instead
/// would add 25 ms to each run.
fn stamp() -> SystemTime {
    // Every file system has these years, and some have only even seconds.
    const YEAR_2000: u64 = 946_684_800;
    const SECONDS_MASK: u64 = (1 << 29) - 2;
    let hash = u64::from_str_radix(env!("ROCSCOPE_BUNDLED_HASH"), 16).unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::from_secs(YEAR_2000 + (hash & SECONDS_MASK))
}

/// The folders to try, in order. If the user has chosen one, no other is tried.
fn candidate_folders() -> Vec<PathBuf> {
    let variable =
        |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable(FOLDER_VARIABLE) {
        return vec![chosen];
    }
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let temporary = std::env::temp_dir().join(format!("rocscope-{}", geteuid().as_raw()));
    cache.map(|cache| cache.join("rocscope")).into_iter().chain([temporary]).collect()
}

/// Refuses a folder that another user could change, or that the dynamic linker could not load from.
/// The linker would skip the library, and the program would run untraced.
fn check(folder: &Path) -> io::Result<()> {
    if folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot name a path with a space, a colon or a dollar sign",
        ));
    }
    if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    for path in folder.ancestors() {
        let metadata = path.metadata()?;
        // A group with the user's own number is by convention the user's alone.
        let is_private_group = [0, geteuid().as_raw()].contains(&metadata.gid());
        let writers = metadata.mode() & if is_private_group { 0o002 } else { 0o022 };
        // In a sticky folder, only its owner can remove or rename an entry.
        let is_open_to_others = writers != 0 && (metadata.mode() & 0o1000 == 0 || path == folder);
        // Folders further up often belong to an administrator's account, and are trusted as the system is.
        let is_near = path == folder || Some(path) == folder.parent();
        if is_open_to_others || is_near && ![0, geteuid().as_raw()].contains(&metadata.uid()) {
            return Err(io::Error::other(format!("another user could change {}", path.display())));
        }
    }
    Ok(())
}
