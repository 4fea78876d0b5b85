//! What each family of libc functions answers for one of the simulator's files.
//!
//! Every function here returns `None` for a place that is not the simulator's. Its safety
//! conditions are those of the libc function of the same name.

use std::ffi::{c_char, c_int};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::ptr;

use libc::{DIR, FILE};

use super::{Place, mmap};
use crate::driver::Driver;
use crate::errno::Errno;
use crate::sysfs::{self, Entry, Node, listing};

pub(super) unsafe fn open(place: Place, flags: c_int) -> Option<c_int> {
    // SAFETY: the caller passes a C string.
    unsafe { place.answer(-1, |entry| open_entry(entry, flags).map(IntoRawFd::into_raw_fd)) }
}

fn open_entry(entry: Entry, flags: c_int) -> Result<OwnedFd, Errno> {
    if flags & libc::O_DIRECTORY != 0 && !matches!(entry.node, Node::Folder(_)) {
        return Err(Errno(libc::ENOTDIR));
    }
    if let Node::Device(device) = entry.node {
        let settings = crate::settings().ok_or(Errno(libc::ENODEV))??;
        mmap::redirect_runtime()?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        return Ok(unsafe { OwnedFd::from_raw_fd(Driver::open(*device, settings)?) });
    }
    if flags & libc::O_ACCMODE != libc::O_RDONLY {
        return Err(Errno(libc::EACCES));
    }
    let file = sysfs::open(entry)?;
    if flags & libc::O_CLOEXEC == 0 {
        // SAFETY: the descriptor is open, and this only clears its flags.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) };
    }
    Ok(file.into())
}

pub(super) unsafe fn fopen(path: *const c_char, mode: *const c_char) -> Option<*mut FILE> {
    let simulate = |entry| {
        // SAFETY: the caller passes a C string as the mode.
        let only_reads = unsafe { *mode } == b'r' as c_char;
        let access = if only_reads { libc::O_RDONLY } else { libc::O_RDWR };
        let file = open_entry(entry, access | libc::O_CLOEXEC)?;
        // SAFETY: the descriptor is open, and is given up below if the stream takes it.
        let stream = unsafe { libc::fdopen(file.as_raw_fd(), mode) };
        if stream.is_null() {
            return Err(Errno::last());
        }
        std::mem::forget(file);
        Ok(stream)
    };
    // SAFETY: the caller passes a C string as the path.
    unsafe { Place::of(path).answer(ptr::null_mut(), simulate) }
}

pub(super) unsafe fn opendir(path: *const c_char) -> Option<*mut DIR> {
    let simulate = |entry| {
        let folder = open_entry(entry, libc::O_DIRECTORY | libc::O_CLOEXEC)?;
        // SAFETY: the descriptor is open, and is given up below if the stream takes it.
        let stream = unsafe { listing::open(folder.as_raw_fd(), entry) }?;
        std::mem::forget(folder);
        Ok(stream)
    };
    // SAFETY: the caller passes a C string.
    unsafe { Place::of(path).answer(ptr::null_mut(), simulate) }
}

pub(super) unsafe fn fdopendir(fd: c_int) -> Option<*mut DIR> {
    let place = Place::at(fd, c"".as_ptr(), 0);
    // SAFETY: the path is a C string, and the caller gives up the descriptor.
    unsafe { place.answer(ptr::null_mut(), |entry| listing::open(fd, entry)) }
}

pub(super) unsafe fn access(place: Place, mode: c_int) -> Option<c_int> {
    // The bits that ask for access are those that grant it to others.
    let is_allowed = |entry: Entry| mode.cast_unsigned() & !(entry.node.mode() & 0o7) == 0;
    let simulate = |entry| if is_allowed(entry) { Ok(0) } else { Err(Errno(libc::EACCES)) };
    // SAFETY: the caller passes a C string.
    unsafe { place.answer(-1, simulate) }
}

pub(super) unsafe fn stat(place: Place, out: *mut libc::stat) -> Option<c_int> {
    let simulate = |entry: Entry| {
        // SAFETY: the caller lends a `stat`, and all zeroes is a valid one.
        let status = unsafe { cleared(out) }?;
        status.st_mode = entry.node.mode();
        status.st_ino = entry.inode();
        status.st_nlink = 1;
        status.st_size = entry.node.text().len() as i64;
        status.st_blksize = 4096;
        let (major, minor) = entry.node.device_numbers();
        status.st_rdev = libc::makedev(major, minor);
        Ok(0)
    };
    // SAFETY: the caller passes a C string.
    unsafe { place.answer(-1, simulate) }
}

pub(super) unsafe fn statx(place: Place, out: *mut libc::statx) -> Option<c_int> {
    let simulate = |entry: Entry| {
        // SAFETY: the caller lends a `statx`, and all zeroes is a valid one.
        let status = unsafe { cleared(out) }?;
        status.stx_mask = libc::STATX_BASIC_STATS;
        status.stx_mode = entry.node.mode() as u16;
        status.stx_ino = entry.inode();
        status.stx_nlink = 1;
        status.stx_size = entry.node.text().len() as u64;
        status.stx_blksize = 4096;
        (status.stx_rdev_major, status.stx_rdev_minor) = entry.node.device_numbers();
        Ok(0)
    };
    // SAFETY: the caller passes a C string.
    unsafe { place.answer(-1, simulate) }
}

/// # Safety
/// `out` is null or has room for a `T`, and all zeroes is a valid `T`.
unsafe fn cleared<'a, T>(out: *mut T) -> Result<&'a mut T, Errno> {
    if out.is_null() {
        return Err(Errno(libc::EFAULT));
    }
    // SAFETY: the caller's promise.
    unsafe {
        out.write_bytes(0, 1);
        Ok(&mut *out)
    }
}

/// The simulator's files have no extended attributes.
pub(super) unsafe fn getxattr(place: Place) -> Option<isize> {
    // SAFETY: the caller passes a C string.
    unsafe { place.answer(-1, |_| Err(Errno(libc::ENODATA))) }
}

pub(super) unsafe fn readlink(
    folder: c_int,
    path: *const c_char,
    out: *mut c_char,
    room: usize,
) -> Option<isize> {
    let simulate = |entry: Entry| {
        let Node::Link(target) = entry.node else { return Err(Errno::INVALID) };
        let bytes = target.len().min(room);
        // SAFETY: the caller lends `room` bytes.
        unsafe { ptr::copy_nonoverlapping(target.as_ptr().cast(), out, bytes) };
        Ok(bytes.cast_signed())
    };
    // SAFETY: the caller passes a C string.
    unsafe { Place::at(folder, path, libc::AT_SYMLINK_NOFOLLOW).answer(-1, simulate) }
}

pub(super) unsafe fn realpath(path: *const c_char, out: *mut c_char) -> Option<*mut c_char> {
    let simulate = |entry: Entry| {
        let bytes = entry.path.len();
        // SAFETY: `malloc` has no preconditions.
        let out = if out.is_null() { unsafe { libc::malloc(bytes + 1) }.cast() } else { out };
        if out.is_null() {
            return Err(Errno(libc::ENOMEM));
        }
        // SAFETY: the buffer was made to fit, or has `PATH_MAX` bytes, which no path here nears.
        unsafe {
            ptr::copy_nonoverlapping(entry.path.as_ptr().cast(), out, bytes);
            out.add(bytes).write(0);
        }
        Ok(out)
    };
    // SAFETY: the caller passes a C string.
    unsafe { Place::of(path).answer(ptr::null_mut(), simulate) }
}
