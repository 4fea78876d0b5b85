//! `errno` changes only when a simulated call fails, whatever the simulator called on the way.

use std::ffi::c_int;
use std::io;

/// Why a simulated call failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Errno(pub(crate) c_int);

impl Errno {
    pub(crate) const INVALID: Self = Self(libc::EINVAL);

    pub(crate) fn last() -> Self {
        io::Error::last_os_error().into()
    }

    pub(crate) fn set(self) {
        // SAFETY: libc gives the address of this thread's own `errno`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

pub(crate) fn preserved<T>(work: impl FnOnce() -> T) -> T {
    let before = Errno::last();
    let result = work();
    before.set();
    result
}
