//! Marks and ranges for a library that has its own way to annotate a program, such as Kokkos.
//!
//! They are recorded as ROCTx's are, and nest with those. No ROCTx library is told of them.
//!
//! # Safety
//! Each text is null or NUL-terminated until the call returns.

#![allow(clippy::missing_safety_doc)]

use std::ffi::c_char;

use crate::functions;

/// No loaded library has this id, so these ranges' numbers cannot collide with a ROCTx library's.
const LIBRARY: usize = usize::MAX;

/// Records an instant.
pub unsafe fn mark(text: *const c_char) {
    // SAFETY: the text is null or NUL-terminated, as this module requires.
    unsafe { functions::mark(|| LIBRARY, text, || None) }
}

/// Opens a range on the calling thread.
pub unsafe fn push(text: *const c_char) {
    // SAFETY: the text is null or NUL-terminated, as this module requires.
    unsafe { functions::push(|| LIBRARY, text, || None) };
}

/// Closes the calling thread's innermost range.
pub fn pop() {
    // SAFETY: the function has no pointer to follow.
    unsafe { functions::pop(|| LIBRARY, || None) };
}

/// Opens a range that need not nest, under a number that the caller chooses.
pub unsafe fn start(text: *const c_char, number: u64) {
    // SAFETY: the text is null or NUL-terminated, as this module requires.
    unsafe { functions::start(LIBRARY, text, || Some(number)) };
}

/// Closes the range with this number.
pub fn stop(number: u64) {
    // SAFETY: the function has no pointer to follow.
    unsafe { functions::stop(LIBRARY, number, || None) }
}
