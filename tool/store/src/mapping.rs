//! Files that a process writes by storing to memory, made so that no store can raise a signal.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use memmap2::{Advice, MmapOptions};

/// Makes a new file of zeros, and maps it for the life of the process.
pub(crate) fn create(path: &Path, bytes: usize) -> io::Result<*mut u64> {
    refuse_beyond_size_limit(bytes)?;
    // A file that someone else could be using might be truncated, and a store would raise SIGBUS.
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    let mapped = reserve(&file, bytes).and_then(|()| MmapOptions::new().len(bytes).map_raw(&file));
    let mapping = mapped.inspect_err(|_| drop(std::fs::remove_file(path)))?;
    Ok(std::mem::ManuallyDrop::new(mapping).as_mut_ptr().cast())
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
