//! The C functions. Each checks its arguments, and leaves the work to another module.
//!
//! A tool's function pointers are trusted to have the types that AMD's headers give them. The functions
//! that call a tool back at once let its exception pass on to its own caller, as AMD's do.

mod contexts;
mod general;
mod names;
mod unserved;

use std::mem::MaybeUninit;

use crate::status::{Result, Status};

/// A pointer through which a function gives a result.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Status::INVALID_ARGUMENT)
}

/// Gives a result that the caller need not ask for.
fn give<T>(out: Out<'_, T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// # Safety
/// `items` is null, or points to `count` items that outlive the result.
unsafe fn list<'a, T>(items: *const T, count: usize) -> Result<&'a [T]> {
    /// No list that makes sense is this long.
    const MAX_COUNT: usize = 1 << 20;
    match count {
        0 => Ok(&[]),
        _ if items.is_null() || count > MAX_COUNT => Err(Status::INVALID_ARGUMENT),
        // SAFETY: the caller guarantees the items.
        _ => Ok(unsafe { std::slice::from_raw_parts(items, count) }),
    }
}
