//! Preserving the program's `errno` across our code.

use std::cell::Cell;

crate::thread_word! { fn cached_location() -> &Cell<*mut i32> = "rocscope_errno" }

/// The calling thread's `errno`. The raw pointer keeps the value from moving to another thread.
#[derive(Clone, Copy)]
pub(crate) struct Errno(*mut i32);

impl Errno {
    /// The location is cached, because asking the C library is a call through the linker's table.
    #[inline(always)]
    pub(crate) fn of_this_thread() -> Self {
        if cached_location().get().is_null() {
            std::hint::cold_path();
            // SAFETY: the call has no arguments and cannot fail.
            cached_location().set(unsafe { libc::__errno_location() });
        }
        Self(cached_location().get())
    }

    /// Returns a guard that restores the present value when it is dropped.
    #[inline(always)]
    pub(crate) fn save(self) -> SavedErrno {
        // SAFETY: the location lives as long as the thread, which `self` cannot leave.
        SavedErrno { errno: self, value: unsafe { *self.0 } }
    }
}

pub(crate) struct SavedErrno {
    errno: Errno,
    value: i32,
}

impl Drop for SavedErrno {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the location lives as long as the thread, which `self` cannot leave.
        unsafe {
            // The value has seldom changed, and a load is cheaper than a store.
            if *self.errno.0 != self.value {
                std::hint::cold_path();
                self.errno.0.write_volatile(self.value);
            }
        }
    }
}
