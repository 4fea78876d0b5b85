//! Directory streams over folders that exist only in memory.
//!
//! The program gets a real stream, which every libc function accepts, and `readdir` on that stream
//! gives our entries. Streams are looked up without a lock, so that reading a real folder can never
//! wait, not even in a forked child.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::{DIR, dirent64};

use super::TREE;
use super::tree::{Entry, Node, Owner};
use crate::errno::Errno;

/// What a slot holds while its stream is being made.
const CLAIMED: *mut DIR = ptr::without_provenance_mut(1);

struct Slot {
    /// Null while the slot is free.
    stream: AtomicPtr<DIR>,
    /// The entries, and how many of them have been read.
    listing: Mutex<(Vec<dirent64>, usize)>,
}

static SLOTS: [Slot; 64] = [const {
    Slot { stream: AtomicPtr::new(ptr::null_mut()), listing: Mutex::new((Vec::new(), 0)) }
}; 64];

/// Makes a stream over a folder, which takes over the folder's descriptor.
///
/// # Safety
/// `fd` is open, and nothing else uses it if this succeeds.
pub(crate) unsafe fn open(fd: RawFd, folder: Entry) -> Result<*mut DIR, Errno> {
    let claim = |slot: &&Slot| {
        let free = ptr::null_mut();
        slot.stream.compare_exchange(free, CLAIMED, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    };
    let slot = SLOTS.iter().find(claim).ok_or(Errno(libc::EMFILE))?;
    *slot.listing.lock().unwrap() = (entries_of(folder), 0);
    // SAFETY: the caller's promise.
    let stream = unsafe { stream_over(fd) };
    slot.stream.store(stream.unwrap_or(ptr::null_mut()), Ordering::Release);
    stream
}

/// glibc makes a stream only over a real folder, so the descriptor stands for one meanwhile.
///
/// # Safety
/// As for [`open`].
unsafe fn stream_over(fd: RawFd) -> Result<*mut DIR, Errno> {
    // SAFETY: the caller promises that it is open.
    let ours = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?;
    let real = File::open("/")?;
    // SAFETY: all three descriptors are open, and the caller gives up `fd`.
    unsafe {
        libc::dup3(real.as_raw_fd(), fd, libc::O_CLOEXEC);
        let stream = libc::fdopendir(fd);
        let outcome = if stream.is_null() { Err(Errno::last()) } else { Ok(stream) };
        libc::dup3(ours.as_raw_fd(), fd, libc::O_CLOEXEC);
        outcome
    }
}

fn entries_of(folder: Entry) -> Vec<dirent64> {
    let mut modes = BTreeMap::new();
    if let Node::Folder(Owner::Both) = folder.node {
        // The simulator does not know the folder by this path, so the host answers.
        let hosts = fs::read_dir(format!("/.{}", folder.path)).into_iter().flatten().flatten();
        for entry in hosts {
            let mode = entry.metadata().map_or(0, |metadata| metadata.mode());
            modes.insert(entry.file_name().into_encoded_bytes(), mode);
        }
    }
    for (name, node) in TREE.get().into_iter().flat_map(|tree| tree.children(folder.path)) {
        modes.insert(name.into(), node.mode());
    }
    modes.iter().map(|(name, &mode)| dirent(name, mode)).collect()
}

/// What `readdir` returns, or `None` if the stream is not ours.
pub(crate) fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    let (entries, read) = &mut *slot_of(stream)?.listing.lock().unwrap();
    *read += 1;
    Some(entries.get_mut(*read - 1).map_or(ptr::null_mut(), ptr::from_mut))
}

/// `None` if the stream is not ours.
pub(crate) fn rewind(stream: *mut DIR) -> Option<()> {
    let (_, read) = &mut *slot_of(stream)?.listing.lock().unwrap();
    *read = 0;
    Some(())
}

pub(crate) fn forget(stream: *mut DIR) {
    if let Some(slot) = slot_of(stream) {
        slot.stream.store(ptr::null_mut(), Ordering::Release);
    }
}

fn slot_of(stream: *mut DIR) -> Option<&'static Slot> {
    SLOTS.iter().find(|slot| !stream.is_null() && slot.stream.load(Ordering::Acquire) == stream)
}

fn dirent(name: &[u8], mode: libc::mode_t) -> dirent64 {
    dirent64 {
        d_ino: 1,
        d_off: 0,
        d_reclen: size_of::<dirent64>() as u16,
        // An entry's type is the top four bits of its mode.
        d_type: (mode >> 12) as u8,
        d_name: std::array::from_fn(|at| name.get(at).map_or(0, |&byte| byte as c_char)),
    }
}
