//! The old library's callback, which brings us the calls that bypass our exports.
//!
//! The library keeps only the callback that was registered last. We register ours as the library is
//! loaded, and take the place of its function for registering. A tool that registers later is then
//! called from our callback, so both hear every call.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};
use rocscope_core::os::exports;

use crate::functions;
use crate::listeners::{COPIES, OldLibrary};
use crate::thread_state::thread_state;

type Callback = unsafe extern "C-unwind" fn(domain: u32, function: u32, call: *const Call) -> i32;

type Register = extern "C" fn(callback: Option<Callback>);

const REGISTER: &CStr = c"roctxRegisterTracerCallback";

/// A callback is not told which library calls it, so each copy of the library gets its own functions.
const REGISTERS: [Register; MAX_COPIES] =
    [register::<0>, register::<1>, register::<2>, register::<3>];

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
///
/// # Safety
/// The dynamic linker is relocating no library.
pub unsafe fn listen_to(library: &LoadedLibrary) {
    if COPIES.iter().any(|copy| copy.id.load(Relaxed) == library.id()) {
        return;
    }
    let Some(real) = library.symbol(REGISTER) else { return };
    let try_claim =
        |copy: &OldLibrary| copy.id.compare_exchange(0, library.id(), Relaxed, Relaxed).is_ok();
    let Some(copy) = COPIES.iter().position(try_claim) else {
        return crate::note_untraced_copy();
    };
    COPIES[copy].register.store(real.addr().get(), Relaxed);
    REGISTERS[copy](None);
    let name = REGISTER.to_string_lossy();
    // If this fails, a later tool's callback replaces ours, and we lose only this entry point.
    // SAFETY: our function has the export's type, and the caller guarantees the moment.
    let _ = unsafe { exports::redirect(library, &[(&name, REGISTERS[copy] as usize)]) };
}

/// Stands in for the library's function, and registers whichever callback of ours is now needed.
extern "C" fn register<const COPY: usize>(other: Option<Callback>) {
    let copy = &COPIES[COPY];
    copy.other_callback.store(other.map_or(0, |other| other as usize), Relaxed);
    // SAFETY: `listen_to` has stored the address of the library's function, which has this type.
    let real = unsafe { std::mem::transmute::<usize, Register>(copy.register.load(Relaxed)) };
    real(Some(if other.is_some() { on_shared_call::<COPY> } else { on_call::<COPY> }));
}

unsafe extern "C-unwind" fn on_shared_call<const COPY: usize>(
    domain: u32,
    function: u32,
    call: *const Call,
) -> i32 {
    let other = COPIES[COPY].other_callback.load(Relaxed);
    // SAFETY: `register` has stored 0 or a callback. Both callbacks get the library's own arguments.
    unsafe {
        on_call::<COPY>(domain, function, call);
        let other = std::mem::transmute::<usize, Option<Callback>>(other);
        other.map_or(0, |other| other(domain, function, call))
    }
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
    let library = || COPIES[copy].id.load(Relaxed);
    // SAFETY: the message is null or NUL-terminated, as this function requires.
    unsafe {
        match function {
            MARK => functions::mark(library, call.message, || None),
            RANGE_PUSH => _ = functions::push(library, call.message, || None),
            RANGE_POP => _ = functions::pop(library, || None),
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
