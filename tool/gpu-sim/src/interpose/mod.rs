//! The libc functions that the simulator stands in front of.
//!
//! Each answers for the driver's own paths and descriptors, and hands anything else to the next
//! definition. Telling the two apart takes no lock and no allocation, because allocators and signal
//! handlers call these functions too.
//!
//! A thread may be cancelled in the next definition, and glibc then unwinds through ours. So they
//! are `C-unwind`, and hold nothing that has to be dropped when they call on.

mod files;
mod library_calls;
mod mmap;
mod system_calls;

use std::ffi::{CStr, c_char, c_int};

use crate::errno::Errno;
use crate::guest;
use crate::sysfs::{self, Entry, LastLink};

/// Turns the simulator's answer into C's: a value, or `failure` and `errno`.
fn in_c<T>(answer: Result<T, Errno>, failure: T) -> T {
    answer.unwrap_or_else(|errno| {
        errno.set();
        failure
    })
}

/// A path as the `*at` functions take it.
#[derive(Clone, Copy)]
struct Place {
    folder: c_int,
    path: *const c_char,
    last_link: LastLink,
}

impl Place {
    fn at(folder: c_int, path: *const c_char, flags: c_int) -> Self {
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        Self { folder, path, last_link: if follows { LastLink::Follow } else { LastLink::Keep } }
    }

    fn of(path: *const c_char) -> Self {
        Self::at(libc::AT_FDCWD, path, 0)
    }

    fn of_link(path: *const c_char) -> Self {
        Self::at(libc::AT_FDCWD, path, libc::AT_SYMLINK_NOFOLLOW)
    }

    /// Answers a call about this place, if the simulator is on and the place is its own.
    ///
    /// # Safety
    /// The path is null or a C string.
    #[inline(never)]
    unsafe fn answer<T>(
        self,
        failure: T,
        simulate: impl FnOnce(Entry) -> Result<T, Errno>,
    ) -> Option<T> {
        if self.path.is_null() {
            return None;
        }
        // SAFETY: it is not null, so by the caller's promise it is a C string.
        let path = unsafe { CStr::from_ptr(self.path) }.to_str().ok()?;
        let start = if path.starts_with('/') {
            sysfs::may_own(path).then_some("")?
        } else {
            sysfs::folder_behind(self.folder)?
        };
        let answer =
            guest::run(|| Some(sysfs::find(start, path, self.last_link)?.and_then(simulate)));
        Some(in_c(answer?, failure))
    }
}
