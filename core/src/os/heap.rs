//! The injected library's own heap.
//!
//! The program's `malloc` is not safe for us to call. An event may come from a signal handler that
//! has interrupted `malloc`, or from the program's own wrapper around it. A sanitizer's `malloc`
//! would also report our memory as the program's leaks and races.
//!
//! Each process has an arena of its own, because a forked child may find its parent's locked or half
//! changed. Each block ends with the address of its arena, and a block of another arena is never freed.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use dlmalloc::Dlmalloc;

use super::per_process::PerProcess;
use super::{leak_pages, lock};

const OWNER_BYTES: usize = size_of::<*const Arena>();

/// An arena is never unmapped, so no two arenas in a line of forks have the same address.
pub(crate) struct Arena(Mutex<Dlmalloc>);

// SAFETY: the type is an atomic.
pub(crate) static ARENA: PerProcess<AtomicPtr<Arena>> = unsafe { PerProcess::zeroed() };

crate::thread_word! { fn allocations() -> &Cell<u64> = "rocscope_allocation_count" }

/// The global allocator of the injected library.
pub struct Heap;

impl Heap {
    /// How often the calling thread has allocated.
    pub fn allocations_of_thread() -> u64 {
        allocations().get()
    }
}

/// Makes later allocations use a new arena. Call it if the present one may never be unlocked.
pub(crate) fn abandon_arena() {
    ARENA.store(null_mut(), Release);
}

fn current_arena() -> Option<&'static Arena> {
    let mut arena = ARENA.load(Acquire);
    if arena.is_null() {
        let new = leak_pages(size_of::<Arena>()).ok()?.cast::<Arena>();
        // SAFETY: the pages are new, and large enough.
        unsafe { new.write(Arena(Mutex::new(Dlmalloc::new()))) };
        let earlier = ARENA.compare_exchange(null_mut(), new, AcqRel, Acquire);
        arena = earlier.err().unwrap_or(new);
    }
    // SAFETY: the arena was written before its address was stored, and is never unmapped.
    Some(unsafe { &*arena })
}

/// Returns the current arena if the block came from it.
///
/// # Safety
/// The block is live, and was allocated here with this size.
unsafe fn own_arena(block: *mut u8, size: usize) -> Option<&'static Arena> {
    // SAFETY: `with_owner` wrote the address of an arena behind the block.
    let owner = unsafe { block.add(size).cast::<&'static Arena>().read_unaligned() };
    std::ptr::eq(owner, ARENA.load(Acquire)).then_some(owner)
}

/// Writes the arena's address behind a new block, and counts the allocation.
///
/// # Safety
/// The block is null, or has `size + OWNER_BYTES` bytes.
unsafe fn with_owner(block: *mut u8, size: usize, arena: &'static Arena) -> *mut u8 {
    allocations().set(allocations().get() + 1);
    if !block.is_null() {
        // SAFETY: the caller guarantees the room.
        unsafe { block.add(size).cast::<&'static Arena>().write_unaligned(arena) };
    }
    block
}

// SAFETY: each block is one of dlmalloc's, with the layout's alignment and more than its size. It is
// resized and freed only by the arena that made it, under that arena's lock.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(arena) = current_arena() else { return null_mut() };
        // SAFETY: the alignment is a layout's, and the block is asked to have room for the owner.
        unsafe {
            let block = lock(&arena.0).malloc(layout.size() + OWNER_BYTES, layout.align());
            with_owner(block, layout.size(), arena)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `GlobalAlloc` requires that the block was allocated here with this layout.
        unsafe {
            if let Some(arena) = own_arena(block, layout.size()) {
                lock(&arena.0).free(block, layout.size() + OWNER_BYTES, layout.align());
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let size = layout.size();
        let align = layout.align();
        // SAFETY: `GlobalAlloc` requires that the block was allocated here with this layout, and that
        // the new size makes a valid layout.
        unsafe {
            if let Some(arena) = own_arena(block, size) {
                let moved = lock(&arena.0).realloc(
                    block,
                    size + OWNER_BYTES,
                    align,
                    new_size + OWNER_BYTES,
                );
                return with_owner(moved, new_size, arena);
            }
            let copy = self.alloc(Layout::from_size_align_unchecked(new_size, align));
            if !copy.is_null() {
                copy.copy_from_nonoverlapping(block, size.min(new_size));
            }
            copy
        }
    }
}
