//! The copies of the old library, and the other tool that listens to each.
//!
//! A plugin that passes calls on to other tools has to know which of them hear a call anyway.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::has_subscribers;
use rocscope_core::os::dl::MAX_COPIES;
use rocscope_plugin::{MarkerCoreOp, Operation};

use crate::thread_state::thread_state;

/// What is known of one copy. Each field is 0 while there is no such thing.
pub(crate) struct OldLibrary {
    pub(crate) id: AtomicUsize,
    /// The address of its own `roctxRegisterTracerCallback`.
    pub(crate) register: AtomicUsize,
    /// The address of the callback that another tool has registered.
    pub(crate) other_callback: AtomicUsize,
}

pub(crate) static COPIES: [OldLibrary; MAX_COPIES] = [const {
    OldLibrary {
        id: AtomicUsize::new(0),
        register: AtomicUsize::new(0),
        other_callback: AtomicUsize::new(0),
    }
}; MAX_COPIES];

/// Notes the id of the library that the thread's call goes through, if a plugin may ask.
#[inline]
pub(crate) fn note_call(operation: MarkerCoreOp, library: impl FnOnce() -> usize) {
    if has_subscribers(operation.into()) {
        let library = library();
        let copy = COPIES.iter().position(|copy| library != 0 && copy.id.load(Relaxed) == library);
        thread_state().set_old_copy(copy);
    }
}

/// The other tool's callback that gets the thread's present call, or 0.
pub(crate) fn of_call(operation: Operation) -> u64 {
    // The old library has only the functions up to this one.
    let copy = thread_state().old_copy().filter(|_| operation.id() <= MarkerCoreOp::RangeStop.id());
    copy.map_or(0, |copy| COPIES[copy].other_callback.load(Relaxed) as u64)
}
