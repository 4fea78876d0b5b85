//! Making `hipGetLastError` tell of the failures that plugins inject.
//!
//! HIP never sees such a call, so we keep its status for the thread. A launch by `<<<...>>>` has no
//! other way to fail. The hooks go in at the first injected failure, so no other run pays for them.
//! They run inside the wrappers of the first copy of HIP, so the trace has what the program got.

use std::cell::Cell;
use std::mem::offset_of;
use std::sync::Once;

use rocscope_core::hooks::Next;
use rocscope_hip_sys::{HipDispatchTable, hipError_t, hipSuccess};

use crate::runtime_table::WRAPPERS;
use crate::table::HEADER_BYTES;

type Function = unsafe extern "C-unwind" fn() -> hipError_t;

/// The indices of the hooks.
const GET: usize = 0;
const EXT_GET: usize = 1;
const PEEK: usize = 2;

static NEXT: [Next; 3] = [const { Next::new() }; 3];

thread_local! {
    /// The thread's last injected failure, until the program gets it.
    static INJECTED: Cell<hipError_t> = const { Cell::new(hipSuccess) };
}

pub(crate) fn set(status: hipError_t) {
    static INSTALLED: Once = Once::new();
    INJECTED.set(status);
    INSTALLED.call_once(|| {
        install::<GET>(offset_of!(HipDispatchTable, hipGetLastError_fn));
        install::<EXT_GET>(offset_of!(HipDispatchTable, hipExtGetLastError_fn));
        install::<PEEK>(offset_of!(HipDispatchTable, hipPeekAtLastError_fn));
    });
}

fn install<const HOOK: usize>(offset: usize) {
    let wrapped = &WRAPPERS.next[(offset - HEADER_BYTES) / 8];
    NEXT[HOOK].wrap_inside(wrapped, hook::<HOOK> as *const ());
}

unsafe extern "C-unwind" fn hook<const HOOK: usize>() -> hipError_t {
    // SAFETY: `install` has saved one of the three functions before it put this hook in its place.
    // They all have this type, and no preconditions.
    let real = unsafe { NEXT[HOOK].get::<Function>()() };
    let injected = if HOOK == PEEK { INJECTED.get() } else { INJECTED.replace(hipSuccess) };
    if real == hipSuccess { injected } else { real }
}
