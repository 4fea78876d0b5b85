//! Runs the simulator's code as the kernel's would run: out of the program's sight.
//!
//! A real driver is no cancellation point, leaves `errno` alone when it succeeds, and is invisible
//! to sanitizers. The thread sanitizer would see our calls of `memcpy` and `free` but not the
//! atomics that order them. The leak sanitizer would report the driver that a forked child forgets.

use std::ffi::{c_char, c_int, c_void};
use std::mem::transmute;

use crate::errno;
use crate::symbol::Symbol;

/// A sanitizer's functions that switch it off and on again for the calling thread.
struct Switch {
    off: Symbol,
    on: Symbol,
}

static SANITIZERS: [Switch; 2] = [
    // The thread sanitizer has one switch for reads and writes.
    Switch {
        off: Symbol::first(c"AnnotateIgnoreWritesBegin"),
        on: Symbol::first(c"AnnotateIgnoreWritesEnd"),
    },
    Switch { off: Symbol::first(c"__lsan_disable"), on: Symbol::first(c"__lsan_enable") },
];

const CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

pub(crate) fn run<T>(work: impl FnOnce() -> T) -> T {
    errno::preserved(|| {
        let cancellation = set_cancellation(CANCEL_DISABLE);
        SANITIZERS.iter().for_each(|switch| flip(&switch.off));
        let result = work();
        SANITIZERS.iter().for_each(|switch| flip(&switch.on));
        set_cancellation(cancellation);
        result
    })
}

/// Returns the state as it was.
fn set_cancellation(state: c_int) -> c_int {
    let mut before = 0;
    // SAFETY: `before` is a live integer.
    unsafe { pthread_setcancelstate(state, &mut before) };
    before
}

fn flip(switch: &Symbol) {
    let Some(address) = switch.find() else { return };
    // SAFETY: each of these functions takes either a file name and a line, or nothing. On x86-64 a
    // function may be passed arguments that it does not read.
    unsafe {
        transmute::<*mut c_void, extern "C" fn(*const c_char, c_int)>(address)(c"".as_ptr(), 0)
    };
}

/// The address sanitizer refuses to start behind any preloaded library, for fear that it replaces
/// `malloc`. This one does not, and it passes every call that is not about a GPU on.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
