//! Interposes `pthread_cancel`, so that the guard can keep a cancellation out of our code at
//! no cost to the threads that are never cancelled.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::guard::{self, CancelFunction};
use rocscope_core::guarded;
use rocscope_core::os::dl::{global_symbol, next_symbol};

const NAME: &CStr = c"pthread_cancel";

/// Tells the guard whether the program's calls come here. They do not if `dlopen` loaded this library.
pub(crate) fn check_precedence() {
    let ours = library_at(check_precedence as *const c_void);
    if global_symbol(NAME).is_some_and(|first| library_at(first.as_ptr()) == ours) {
        guard::expect_all_cancellations();
    }
    real_cancel();
}

/// The base address of the library that holds this address, or null.
fn library_at(address: *const c_void) -> *mut c_void {
    // SAFETY: the structure is all pointers, which may be null, and `dladdr` takes any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info.dli_fbase
    }
}

fn real_cancel() -> Option<CancelFunction> {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let real = NonNull::new(REAL.load(Relaxed)).or_else(|| guarded(|| next_symbol(NAME))?)?;
    REAL.store(real.as_ptr(), Relaxed);
    // SAFETY: a symbol of that name has that type.
    Some(unsafe { std::mem::transmute::<NonNull<c_void>, CancelFunction>(real) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_cancel(thread: libc::pthread_t) -> c_int {
    // SAFETY: `pthread_cancel` requires of its caller that the thread exists.
    real_cancel().map_or(libc::ENOSYS, |real| unsafe { guard::cancel(thread, real) })
}
