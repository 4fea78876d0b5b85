//! Patching the slots of a runtime's table of function pointers.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::domain::RuntimeTable;

/// The function that a slot held before it was wrapped.
#[repr(transparent)]
pub struct Next(AtomicPtr<()>);

impl Next {
    /// Creates one that holds no function yet.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Saves the slot's function and puts `wrapper` in its place. An empty slot stays empty.
    pub fn wrap(&self, slot: &AtomicPtr<()>, wrapper: *const ()) {
        let original = slot.load(Relaxed);
        // The slot already holds the wrapper if the runtime has not reset its table since the last time.
        if !original.is_null() && original.cast_const() != wrapper {
            self.0.store(original, Relaxed);
            slot.store(wrapper.cast_mut(), Release);
        }
    }

    /// Like [`wrap`](Self::wrap), for a slot that is meant for a tool to fill, and so may be empty.
    pub fn fill(&self, slot: &AtomicPtr<()>, wrapper: *const ()) {
        let original = slot.swap(wrapper.cast_mut(), Release);
        if original.cast_const() != wrapper {
            self.0.store(original, Relaxed);
        }
    }

    /// Puts `hook` between another wrapper and the function that it has saved.
    pub fn wrap_inside(&self, outer: &Self, hook: *const ()) {
        self.wrap(&outer.0, hook);
    }

    /// Returns the saved function.
    ///
    /// # Safety
    /// A function has been saved, and `F` is its type.
    #[inline]
    pub unsafe fn get<F: Copy>(&self) -> F {
        const { assert!(size_of::<F>() == size_of::<*mut ()>()) };
        // SAFETY: the caller guarantees that the pointer is a function of type `F`.
        unsafe { std::mem::transmute_copy(&self.0.load(Relaxed)) }
    }
}

/// The address of a wrapper.
pub struct Function(pub *const ());

// SAFETY: the pointer is to code, which never changes.
unsafe impl Sync for Function {}

/// The wrappers of one table, as [`wrappers!`](crate::wrappers) generates them.
pub struct Wrappers {
    /// The original function of each slot.
    pub next: &'static [Next],
    /// Each wrapper, after its slot's index and its name.
    pub functions: &'static [(usize, &'static str, Function)],
}

impl Wrappers {
    /// Wraps each function that the table has, except in the slots that `doubtful` lists.
    pub fn install(&self, slots: &[AtomicPtr<()>], doubtful: &[usize]) {
        for (index, _, wrapper) in self.functions {
            if let Some(slot) = slots.get(*index).filter(|_| !doubtful.contains(index)) {
                self.next[*index].wrap(slot, wrapper.0);
            }
        }
    }

    /// The functions that the wrappers call, as the slots of a table. A hook that is put there runs
    /// inside its wrapper, although it was installed later.
    pub fn inner_slots(&self) -> &'static [AtomicPtr<()>] {
        // SAFETY: a `Next` is a transparent `AtomicPtr<()>`, and the slice is static.
        unsafe { std::slice::from_raw_parts(self.next.as_ptr().cast(), self.next.len()) }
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
    // SAFETY: the caller guarantees the table's size and lifetime, and C aligns its pointers.
    unsafe {
        std::slice::from_raw_parts(
            table.byte_add(header_bytes).cast(),
            bytes.saturating_sub(header_bytes) / 8,
        )
    }
}

/// The slots of a table that begins with its size in bytes, as those of HIP, ROCTx and RCCL do.
///
/// # Safety
/// The table is of that kind, is writable, and lives as long as `'a`.
pub unsafe fn slots_after_size<'a>(table: RuntimeTable) -> &'a [AtomicPtr<()>] {
    let size = table.address.cast::<usize>();
    // SAFETY: the caller guarantees that the first word is the table's size.
    unsafe { slots(size.as_ptr(), size_of::<usize>(), size.read()) }
}
