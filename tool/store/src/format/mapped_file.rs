//! Files that a process writes through a shared mapping.
//!
//! A store to a mapped page raises SIGBUS if the page lies past the end of its file, or if the disk
//! has no room for it. That would kill the traced program. So a file gets its disk space before any
//! of it is used, and is never made shorter than what is in use.

use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use memmap2::{Advice, MmapOptions};
use rocscope_core::os::disk::reserve;

/// A file that stays mapped for the life of the process.
pub(crate) struct MappedFile {
    path: PathBuf,
    device_and_inode: (u64, u64),
    /// The file's length. The mapping may be longer, so that the file can grow in place.
    bytes: usize,
}

impl MappedFile {
    /// Makes a new file of `bytes` zeros, and maps `max_bytes` of it. Also returns the mapping's start.
    pub(crate) fn create(
        path: &Path,
        bytes: usize,
        max_bytes: usize,
    ) -> io::Result<(Self, *mut u64)> {
        // The file must be new. Whoever made an existing one could truncate it.
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        let mapping = reserve(&file, 0..bytes)
            .and_then(|()| MmapOptions::new().len(max_bytes).map_raw(&file));
        if mapping.is_err() {
            let _ = fs::remove_file(path);
        }
        let memory = ManuallyDrop::new(mapping?).as_mut_ptr().cast();
        Ok((Self { path: path.to_owned(), device_and_inode: identify(&file)?, bytes }, memory))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes the file longer. We open it again, because the program may close any descriptor of ours.
    pub(crate) fn extend(&mut self, bytes: usize) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(&self.path)?;
        if identify(&file)? != self.device_and_inode {
            return Err(io::ErrorKind::NotFound.into());
        }
        if let Err(error) = reserve(&file, self.bytes..bytes) {
            // The disk may have had room for a part, which is of no use.
            let _ = file.set_len(self.bytes as u64);
            return Err(error);
        }
        self.bytes = bytes;
        Ok(())
    }
}

fn identify(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Locks a file until the process ends.
///
/// The program may close any descriptor, so a mapping keeps the file open and with it the lock. A
/// forked child must not inherit that mapping, or it would make its dead parent look alive.
pub(crate) fn lock_until_exit(path: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    file.lock()?;
    let mapping = MmapOptions::new().len(1).map_raw_read_only(&file)?;
    ManuallyDrop::new(mapping).advise(Advice::DontFork)
}

/// Sleeps until the timeout, or until another process calls [`futex_wake`] on this word, which is 0.
pub(crate) fn futex_wait(word: &AtomicU64, timeout: Duration) {
    let limit =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: both pointers come from live references, and FUTEX_WAIT only reads through them.
    let status =
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, 0, &limit) };
    if status != 0 && io::Error::last_os_error().kind() != io::ErrorKind::TimedOut {
        // The caller's loop would spin if the futex kept failing at once.
        std::thread::sleep(timeout);
    }
}

/// Wakes the process that waits on the word with this index in a file, if it is on this machine.
pub(crate) fn futex_wake(path: &Path, index: usize) -> io::Result<()> {
    let mapping = MmapOptions::new().len(8 * (index + 1)).map_raw_read_only(&File::open(path)?)?;
    let address = mapping.as_ptr().wrapping_add(8 * index);
    // SAFETY: FUTEX_WAKE uses the address only as a key, and fails if it is not mapped.
    unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAKE, 1) };
    Ok(())
}
