//! Putting wrappers into a runtime's table of function pointers.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// The function that a slot held before it was wrapped.
pub struct Next(AtomicPtr<()>);

impl Next {
    /// None yet.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Keeps what a slot holds and puts `wrapper` there. An empty slot stays empty.
    pub fn wrap(&self, slot: &AtomicPtr<()>, wrapper: *const ()) {
        let original = slot.load(Relaxed);
        // A table that the runtime has not reset since the last time is already wrapped.
        if !original.is_null() && original.cast_const() != wrapper {
            self.0.store(original, Relaxed);
            slot.store(wrapper.cast_mut(), Release);
        }
    }

    /// As [`wrap`](Self::wrap), for a slot that is there to be filled. What it held may be nothing.
    pub fn fill(&self, slot: &AtomicPtr<()>, wrapper: *const ()) {
        let original = slot.swap(wrapper.cast_mut(), Release);
        if original.cast_const() != wrapper {
            self.0.store(original, Relaxed);
        }
    }

    /// The function.
    ///
    /// # Safety
    /// It has been kept, and `F` is its type.
    #[inline]
    pub unsafe fn get<F: Copy>(&self) -> F {
        const { assert!(size_of::<F>() == size_of::<*mut ()>()) };
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&self.0.load(Relaxed)) }
    }
}

/// The address of a wrapper.
pub struct Function(pub *const ());

// SAFETY: code is immutable.
unsafe impl Sync for Function {}

/// The wrappers of one table, as [`wrappers!`](crate::wrappers) generates them.
pub struct Wrappers {
    /// By slot.
    pub next: &'static [Next],
    /// Each with its slot and its name.
    pub functions: &'static [(usize, &'static str, Function)],
}

impl Wrappers {
    /// Wraps as many functions as the table has, but for those in the slots in `doubtful`.
    pub fn install(&self, slots: &[AtomicPtr<()>], doubtful: &[usize]) {
        for (index, _, wrapper) in self.functions {
            if let Some(slot) = slots.get(*index).filter(|_| !doubtful.contains(index)) {
                self.next[*index].wrap(slot, wrapper.0);
            }
        }
    }

    /// How many functions the table has beyond those that we know.
    pub fn unknown(&self, slots: &[AtomicPtr<()>]) -> usize {
        slots.iter().skip(self.next.len()).filter(|slot| !slot.load(Relaxed).is_null()).count()
    }
}

/// The slots of a table of `bytes` bytes, which follow a header of `header_bytes`.
///
/// # Safety
/// The table is that large, writable, and lives as long as `'a`.
pub unsafe fn slots<'a, T>(
    table: *mut T,
    header_bytes: usize,
    bytes: usize,
) -> &'a [AtomicPtr<()>] {
    // SAFETY: the caller vouches for the memory, in which pointers are aligned.
    unsafe {
        std::slice::from_raw_parts(
            table.byte_add(header_bytes).cast(),
            bytes.saturating_sub(header_bytes) / 8,
        )
    }
}
