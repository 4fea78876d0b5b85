//! The old library's callback, which brings us the calls that bypass our exports.
//!
//! The library keeps only the callback that was registered last. We register ours as the library is
//! loaded. So a tool that registers later wins, and we lose only this entry point.

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};

use crate::functions;
use crate::thread_state::thread_state;

type Callback = unsafe extern "C-unwind" fn(domain: u32, function: u32, call: *const Call) -> i32;

/// A callback is not told which library calls it, so each copy of the library gets its own.
const CALLBACKS: [Callback; MAX_COPIES] = [on_call::<0>, on_call::<1>, on_call::<2>, on_call::<3>];

/// The id of the library that has each callback, or 0 while the callback is free.
static LIBRARIES: [AtomicUsize; MAX_COPIES] = [const { AtomicUsize::new(0) }; MAX_COPIES];

/// The library's numbers for its five functions.
const MARK: u32 = 0;
const RANGE_PUSH: u32 = 1;
const RANGE_POP: u32 = 2;
const RANGE_START: u32 = 3;
const RANGE_STOP: u32 = 4;

/// The arguments that the library passes for any of its functions.
#[repr(C)]
struct Call {
    message: *const c_char,
    range_id: u64,
}

/// Registers our callback with a copy of the old library, which then stays loaded.
pub fn listen_to(library: &LoadedLibrary) {
    let Some(register) = library.symbol(c"roctxRegisterTracerCallback") else { return };
    let try_claim = |owner: &AtomicUsize| {
        let claimed = owner.compare_exchange(0, library.id(), Relaxed, Relaxed);
        claimed.is_ok() || claimed == Err(library.id())
    };
    let Some(copy) = LIBRARIES.iter().position(try_claim) else {
        return crate::note_untraced_copy();
    };
    // SAFETY: the library defines this symbol as a function that takes a callback and only stores it.
    let register =
        unsafe { std::mem::transmute::<NonNull<c_void>, extern "C" fn(Callback)>(register) };
    register(CALLBACKS[copy]);
}

unsafe extern "C-unwind" fn on_call<const COPY: usize>(
    _domain: u32,
    function: u32,
    call: *const Call,
) -> i32 {
    if thread_state().is_in_real_function() {
        return 0;
    }
    // SAFETY: the library passes a valid `Call` with the program's own message, until we return.
    unsafe { trace(COPY, function, &*call) }
}

/// This has the callback's calling convention, and a result that the compiler cannot foresee. So
/// `on_call` ends in a jump to it, and needs no stack frame on its common path.
///
/// # Safety
/// For the functions that have a message, it is null or NUL-terminated.
#[inline(never)]
unsafe extern "C-unwind" fn trace(copy: usize, function: u32, call: &Call) -> i32 {
    let library = || LIBRARIES[copy].load(Relaxed);
    // SAFETY: the message is null or NUL-terminated, as this function requires.
    unsafe {
        match function {
            MARK => functions::mark(call.message, || None),
            RANGE_PUSH => _ = functions::push(call.message, || None),
            RANGE_POP => _ = functions::pop(|| None),
            RANGE_START => _ = functions::start(library(), call.message, || Some(call.range_id)),
            RANGE_STOP => functions::stop(library(), call.range_id, || None),
            _ => note_unknown_function(),
        }
    }
    std::hint::black_box(0)
}

#[cold]
fn note_unknown_function() {
    if let Some(tracer) = rocscope_core::Tracer::started() {
        tracer.note(rocscope_plugin::Domain::Marker, rocscope_plugin::Reason::UNKNOWN_FUNCTION, 1);
    }
}
