//! The defaults that a sanitizer's runtime needs in a traced program. It asks for them as it starts,
//! and the user's own options override them.

use std::ffi::c_char;

/// AddressSanitizer refuses to start behind a preloaded library, which might define `malloc`. This
/// one does not.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// ThreadSanitizer ends a child that starts a thread if its parent had several threads. With ours, every
/// traced parent has several.
#[unsafe(no_mangle)]
extern "C" fn __tsan_default_options() -> *const c_char {
    c"die_after_fork=0".as_ptr()
}
