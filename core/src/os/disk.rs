//! Reserving disk space for a file that is written through a mapping, so that no store raises a signal.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Allocates disk space for these bytes of a file, and lengthens the file to their end. A store into
/// a hole would raise SIGBUS if the disk were full.
pub fn reserve(file: &File, bytes: Range<usize>) -> io::Result<()> {
    refuse_beyond_size_limit(bytes.end)?;
    let start = bytes.start as libc::off_t;
    let length = bytes.len() as libc::off_t;
    loop {
        // SAFETY: the descriptor is open, and the call takes no pointers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), start, length) } {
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
