//! The door of the old library's callback, for calls that go round our exports.
//!
//! The library keeps one callback, and the last to register has it. So we register as it is loaded,
//! and a tool that registers later takes only this door from us.

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

use rocscope_core::library::LoadedLibrary;

use crate::functions;
use crate::local::local;

/// How the file name of the old library begins.
pub const OLD_LIBRARY: &str = "libroctx64.so";

type Callback = unsafe extern "C" fn(domain: u32, operation: u32, call: *const Call) -> i32;

/// What the library says of any of its five functions.
#[repr(C)]
struct Call {
    message: *const c_char,
    range_id: u64,
}

/// Has the old library tell us of its calls.
pub fn listen_to(library: &LoadedLibrary) {
    if let Some(register) = library.symbol(c"roctxRegisterTracerCallback") {
        // SAFETY: that is the function's type, and all that it does is to store the pointer.
        unsafe {
            std::mem::transmute::<NonNull<c_void>, extern "C" fn(Callback)>(register)(on_call)
        };
    }
}

/// The library numbers its functions as the new one's first table orders them.
unsafe extern "C" fn on_call(_domain: u32, operation: u32, call: *const Call) -> i32 {
    // SAFETY: the library passes the program's own arguments, for the length of this call.
    if local().is_passing_through() { 0 } else { unsafe { trace(operation, &*call) } }
}

/// It has the callback's own convention and result, so that one jumps here and needs no frame.
#[inline(never)]
unsafe extern "C" fn trace(operation: u32, &Call { message, range_id }: &Call) -> i32 {
    // SAFETY: the caller vouches for the message.
    unsafe {
        match operation {
            0 => functions::mark(message, || None),
            1 => _ = functions::push(message, || None),
            2 => _ = functions::pop(|| None),
            3 => _ = functions::start(message, || Some(range_id)),
            4 => functions::stop(range_id, || None),
            _ => {}
        }
    }
    std::hint::black_box(0)
}
