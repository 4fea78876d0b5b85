//! Interposes `dlclose`. Another library may take a closed one's addresses, so the unwinder has to
//! check what it has cached.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::guarded;
use rocscope_core::os::dl::next_symbol;

type CloseFunction = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;

fn real_close() -> Option<CloseFunction> {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let real = NonNull::new(REAL.load(Relaxed)).or_else(|| guarded(|| next_symbol(c"dlclose"))?)?;
    REAL.store(real.as_ptr(), Relaxed);
    // SAFETY: a symbol of that name has that type.
    Some(unsafe { std::mem::transmute::<NonNull<c_void>, CloseFunction>(real) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the handle is the program's own.
    let status = real_close().map_or(-1, |real| unsafe { real(handle) });
    rocscope_core::note_unload();
    status
}
