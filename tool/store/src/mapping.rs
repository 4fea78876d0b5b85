//! Files that a process writes by storing to memory, made so that no store can raise a signal.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Makes a new file of zeros, locks it and maps it for the life of the process. The lock lasts as
/// long as the mapping, though the descriptor is closed.
pub(crate) fn create(path: &Path, bytes: usize) -> io::Result<*mut u64> {
    refuse_beyond_size_limit(bytes)?;
    // A file that someone else could be using might be truncated, and a store would raise SIGBUS.
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    let mapped = reserve(&file, bytes).and_then(|()| {
        // Where there are no locks, readers take the process for dead; they can still read it.
        let _ = file.lock();
        memmap2::MmapOptions::new().len(bytes).map_raw(&file)
    });
    let mapping = mapped.inspect_err(|_| drop(std::fs::remove_file(path)))?;
    Ok(std::mem::ManuallyDrop::new(mapping).as_mut_ptr().cast())
}

/// A store to a hole raises SIGBUS when the disk is full, so the file is to have none.
fn reserve(file: &File, bytes: usize) -> io::Result<()> {
    loop {
        // SAFETY: the descriptor is open, and the call takes no pointers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes as libc::off_t) } {
            0 => return Ok(()),
            libc::EINTR => {}
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    }
}

/// This runs on the program's threads, where growing a file past the limit raises SIGXFSZ.
fn refuse_beyond_size_limit(bytes: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a live `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes as u64 > limit.rlim_cur { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}
