//! Statics that a forked child does not inherit.
//!
//! Each one fills a page, which the kernel zeroes in a child however the fork was made. So a child
//! finds no tracer, no heap and no threads of ours.

use std::ops::Deref;

#[repr(C, align(4096))]
pub(crate) struct PerProcess<T>(T);

impl<T> PerProcess<T> {
    /// # Safety
    /// `T` consists only of atomics.
    pub(crate) const unsafe fn zeroed() -> Self {
        // SAFETY: zero is a valid value of every atomic.
        unsafe { std::mem::zeroed() }
    }

    pub(crate) fn page(&'static self) -> Page {
        Page { address: std::ptr::from_ref(self).cast_mut().cast(), used_bytes: size_of::<T>() }
    }
}

impl<T> Deref for PerProcess<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// The memory of a [`PerProcess`].
pub(crate) struct Page {
    address: *mut u8,
    used_bytes: usize,
}

impl Page {
    /// Asks the kernel to zero the page in each child.
    pub(crate) fn wipe_on_fork(&self) {
        // SAFETY: the static has the page to itself, and zero is its initial value.
        unsafe { libc::madvise(self.address.cast(), self.used_bytes, libc::MADV_WIPEONFORK) };
    }

    /// Zeroes the page, for kernels and sandboxes that do not.
    ///
    /// # Safety
    /// The calling thread is the only one in a child that has just been forked.
    pub(crate) unsafe fn wipe(&self) {
        // SAFETY: the static consists of atomics, which no other thread is using.
        unsafe { self.address.write_bytes(0, self.used_bytes) };
    }
}
