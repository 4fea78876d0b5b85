//! Files in memory, which stand for device nodes, exported buffers and the files of sysfs.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

/// A file system and an inode. libdrm duplicates descriptors, so this is how one is known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity(u64, u64);

impl Identity {
    pub(crate) fn inode(self) -> u64 {
        self.1
    }

    pub(crate) fn of(fd: RawFd) -> Option<Self> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: `status` has room for the answer, and is read only once `fstat` has filled it.
        let status =
            unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
        Some(Self(status.st_dev, status.st_ino))
    }
}

pub(crate) struct MemoryFile {
    pub(crate) file: File,
    pub(crate) identity: Identity,
}

impl MemoryFile {
    pub(crate) fn new(name: &CStr, bytes: u64) -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let file = match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => unsafe { File::from_raw_fd(fd) },
        };
        file.set_len(bytes)?;
        Self::adopt(file)
    }

    /// Takes over a file that may be another process's.
    pub(crate) fn adopt(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { file, identity: Identity(metadata.dev(), metadata.ino()) })
    }

    /// One for the program to own.
    pub(crate) fn new_descriptor(&self) -> io::Result<RawFd> {
        Ok(self.file.try_clone()?.into_raw_fd())
    }
}
