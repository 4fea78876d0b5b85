//! The door of the old library's callback, for calls that go round our exports.
//!
//! The library keeps one callback, and the last to register has it. So we register as it is loaded,
//! and a tool that registers later takes only this door from us.

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};

use crate::functions;
use crate::thread_state::local;

type Callback = unsafe extern "C-unwind" fn(domain: u32, operation: u32, call: *const Call) -> i32;

/// A callback is not told who calls it, so each copy of the library gets its own.
const CALLBACKS: [Callback; MAX_COPIES] = [on_call::<0>, on_call::<1>, on_call::<2>, on_call::<3>];

/// The id of the library that has each callback, or 0.
static LIBRARIES: [AtomicUsize; MAX_COPIES] = [const { AtomicUsize::new(0) }; MAX_COPIES];

/// What the library says of any of its five functions.
#[repr(C)]
struct Call {
    message: *const c_char,
    range_id: u64,
}

/// Has a copy of the old library tell us of its calls. It then stays loaded.
pub fn listen_to(library: &LoadedLibrary) {
    let Some(register) = library.symbol(c"roctxRegisterTracerCallback") else { return };
    let take = |owner: &AtomicUsize| match owner.compare_exchange(0, library.id(), Relaxed, Relaxed)
    {
        Ok(_) => true,
        Err(owner) => owner == library.id(),
    };
    let Some(copy) = LIBRARIES.iter().position(take) else { return crate::note_untraced_copy() };
    // SAFETY: that is the function's type, and all that it does is to store the pointer.
    unsafe {
        std::mem::transmute::<NonNull<c_void>, extern "C" fn(Callback)>(register)(CALLBACKS[copy]);
    }
}

unsafe extern "C-unwind" fn on_call<const COPY: usize>(
    _domain: u32,
    operation: u32,
    call: *const Call,
) -> i32 {
    // SAFETY: the library passes the program's own arguments, for the length of this call.
    if local().is_passing_through() { 0 } else { unsafe { trace(COPY, operation, &*call) } }
}

/// The library numbers its functions as the new one's first table orders them.
///
/// This has the callback's own convention and result, so that one jumps here and needs no frame.
#[inline(never)]
unsafe extern "C-unwind" fn trace(copy: usize, operation: u32, call: &Call) -> i32 {
    let &Call { message, range_id } = call;
    let library = || LIBRARIES[copy].load(Relaxed);
    // SAFETY: the caller vouches for the message.
    unsafe {
        match operation {
            0 => functions::mark(message, || None),
            1 => _ = functions::push(message, || None),
            2 => _ = functions::pop(|| None),
            3 => _ = functions::start(library(), message, || Some(range_id)),
            4 => functions::stop(library(), range_id, || None),
            _ => {}
        }
    }
    std::hint::black_box(0)
}
