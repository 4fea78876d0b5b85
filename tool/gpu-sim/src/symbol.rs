//! Functions of other libraries, looked up by name without a lock.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::errno;

/// What the cache holds once a search has found nothing.
const ABSENT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

pub(crate) struct Symbol {
    name: &'static CStr,
    /// Whether the search starts behind this library rather than at the program.
    is_next: bool,
    /// Null until the first search.
    cache: AtomicPtr<c_void>,
}

impl Symbol {
    /// The definition that the program would use.
    pub(crate) const fn first(name: &'static CStr) -> Self {
        Self { name, is_next: false, cache: AtomicPtr::new(ptr::null_mut()) }
    }

    /// The definition that the simulator's own stands in front of.
    pub(crate) const fn next(name_with_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else {
            panic!("the name must end with a NUL")
        };
        Self { name, is_next: true, cache: AtomicPtr::new(ptr::null_mut()) }
    }

    /// The address, if an earlier search found one. This never enters the dynamic linker.
    pub(crate) fn known(&self) -> Option<*mut c_void> {
        Some(self.cache.load(Ordering::Relaxed)).filter(|&at| !at.is_null() && at != ABSENT)
    }

    /// The address. The first call searches for it, which may allocate.
    pub(crate) fn find(&self) -> Option<*mut c_void> {
        if self.cache.load(Ordering::Relaxed).is_null() {
            self.cache.store(errno::preserved(|| self.search()), Ordering::Relaxed);
        }
        self.known()
    }

    fn search(&self) -> *mut c_void {
        let scope = if self.is_next { libc::RTLD_NEXT } else { libc::RTLD_DEFAULT };
        // SAFETY: the name is a C string.
        let address = unsafe { libc::dlsym(scope, self.name.as_ptr()) };
        if !address.is_null() {
            return address;
        }
        // The program must not find this failure when it next calls `dlerror`.
        // SAFETY: the call has no preconditions.
        unsafe { libc::dlerror() };
        ABSENT
    }
}
