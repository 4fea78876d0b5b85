//! Files that a process writes by storing to memory, made so that no store can raise a signal.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use memmap2::{Advice, MmapOptions};
use rocscope_core::os::disk::reserve;

/// A file that is mapped for the life of the process.
pub(crate) struct MappedFile {
    path: PathBuf,
    /// Its device and its inode.
    identity: (u64, u64),
    /// Its length. The mapping may go further, but a store there would raise SIGBUS.
    pub(crate) bytes: usize,
}

impl MappedFile {
    /// Makes a new file of zeros, and maps as much as it may grow to.
    pub(crate) fn create(
        path: &Path,
        bytes: usize,
        most_bytes: usize,
    ) -> io::Result<(*mut u64, Self)> {
        // A file that someone else could be using might be truncated, and a store would raise SIGBUS.
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        let map = || -> io::Result<_> {
            reserve(&file, 0..bytes)?;
            Ok((identity(&file)?, MmapOptions::new().len(most_bytes).map_raw(&file)?))
        };
        let (identity, mapping) = map().inspect_err(|_| drop(std::fs::remove_file(path)))?;
        let memory = std::mem::ManuallyDrop::new(mapping).as_mut_ptr().cast();
        Ok((memory, Self { path: path.to_owned(), identity, bytes }))
    }

    /// Lengthens it. It is opened anew, since the program may close any descriptor that is kept.
    pub(crate) fn extend(&mut self, bytes: usize) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(&self.path)?;
        if identity(&file)? != self.identity {
            return Err(io::ErrorKind::NotFound.into());
        }
        // Whatever part of the new bytes the disk had room for is of no use.
        reserve(&file, self.bytes..bytes).inspect_err(|_| drop(file.set_len(self.bytes as u64)))?;
        self.bytes = bytes;
        Ok(())
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|file| (file.dev(), file.ino()))
}

/// Locks a file for the life of the process. A mapping holds the lock, since the program may close
/// any descriptor; and a forked child does not get that, or it would make a dead parent look alive.
pub(crate) fn lock_for_life(path: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    file.lock()?;
    let mapping = MmapOptions::new().len(1).map_raw_read_only(&file)?;
    std::mem::ManuallyDrop::new(mapping).advise(Advice::DontFork)
}

/// Sleeps until the time is up, or another process [nudges](nudge) this word of a mapping. It is 0.
pub(crate) fn wait_for_nudge(word: &AtomicU64, time: Duration) {
    let limit = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: both pointers are live, and the call only reads through them.
    let status =
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, 0, &limit) };
    if status != 0 && io::Error::last_os_error().kind() != io::ErrorKind::TimedOut {
        std::thread::sleep(time);
    }
}

/// Wakes the process that waits on this word of a file, if it is on this machine.
pub(crate) fn nudge(path: &Path, word: usize) -> io::Result<()> {
    let mapping = MmapOptions::new().len(8 * (word + 1)).map_raw_read_only(&File::open(path)?)?;
    let address = mapping.as_ptr().wrapping_add(8 * word);
    // SAFETY: the kernel checks the address, and touches no memory.
    unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAKE, 1) };
    Ok(())
}
