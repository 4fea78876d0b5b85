//! Directory streams over folders that exist only in memory.
//!
//! The program gets a real stream on some other folder, which every libc function accepts, and
//! `readdir` on that stream gives our entries. Streams are looked up without a lock, so that
//! reading a real folder can never wait, not even in a forked child.

use std::ffi::c_char;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::{DIR, dirent64};

use crate::errno::Errno;

#[derive(PartialEq)]
pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) is_folder: bool,
}

struct Slot {
    /// Null while the slot is free.
    stream: AtomicPtr<DIR>,
    /// The entries, and how many of them have been read.
    listing: Mutex<(Vec<dirent64>, usize)>,
}

static SLOTS: [Slot; 16] = [const {
    Slot { stream: AtomicPtr::new(ptr::null_mut()), listing: Mutex::new((Vec::new(), 0)) }
}; 16];

pub(crate) fn open(
    entries: Vec<Entry>,
    real: impl FnOnce() -> *mut DIR,
) -> Result<*mut DIR, Errno> {
    let stream = real();
    if stream.is_null() {
        return Err(Errno::last());
    }
    let claim = |slot: &&Slot| {
        let free = ptr::null_mut();
        slot.stream.compare_exchange(free, stream, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    };
    let Some(slot) = SLOTS.iter().find(claim) else {
        // SAFETY: the stream is open, and nobody else has seen it.
        unsafe { libc::closedir(stream) };
        return Err(Errno(libc::EMFILE));
    };
    *slot.listing.lock().unwrap() = (entries.iter().map(dirent).collect(), 0);
    Ok(stream)
}

/// What `readdir` returns, or `None` if the stream is not ours.
pub(crate) fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    let (entries, read) = &mut *slot_of(stream)?.listing.lock().unwrap();
    *read += 1;
    Some(entries.get_mut(*read - 1).map_or(ptr::null_mut(), ptr::from_mut))
}

pub(crate) fn forget(stream: *mut DIR) {
    if let Some(slot) = slot_of(stream) {
        slot.stream.store(ptr::null_mut(), Ordering::Release);
    }
}

fn slot_of(stream: *mut DIR) -> Option<&'static Slot> {
    SLOTS.iter().find(|slot| !stream.is_null() && slot.stream.load(Ordering::Acquire) == stream)
}

fn dirent(entry: &Entry) -> dirent64 {
    let name = entry.name.as_bytes();
    dirent64 {
        d_ino: 1,
        d_off: 0,
        d_reclen: size_of::<dirent64>() as u16,
        d_type: if entry.is_folder { libc::DT_DIR } else { libc::DT_REG },
        d_name: std::array::from_fn(|at| name.get(at).map_or(0, |&byte| byte as c_char)),
    }
}
