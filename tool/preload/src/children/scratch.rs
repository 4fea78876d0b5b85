//! Memory for one call, where the heap cannot be used.
//!
//! It comes from the stack. A child of `vfork` shares its parent's memory, so a mapping that it
//! makes stays in the parent once its `exec` succeeds. Only a need beyond 32 KiB is mapped.

use std::ffi::c_char;

/// This is enough for some 400 variables, and little enough for a thread with a small stack.
const USUAL_WORDS: usize = 512;
const MOST_STACK_WORDS: usize = 4096;

type Body<'a, R> = &'a dyn Fn(&mut [usize]) -> R;

/// Runs `body` on at least `count` words. Returns `None` if there is no memory for them.
pub(super) fn with_zeroed_words<R: Copy>(count: usize, body: Body<'_, R>) -> Option<R> {
    if count <= USUAL_WORDS {
        Some(on_stack::<USUAL_WORDS, R>(body))
    } else if count <= MOST_STACK_WORDS {
        Some(on_stack::<MOST_STACK_WORDS, R>(body))
    } else {
        in_mapping(count, body)
    }
}

/// This is not inlined, so that the caller's frame does not have room for the largest size.
#[inline(never)]
fn on_stack<const WORDS: usize, R>(body: Body<'_, R>) -> R {
    body(&mut [0; WORDS])
}

fn in_mapping<R: Copy>(count: usize, body: Body<'_, R>) -> Option<R> {
    let bytes = count * size_of::<usize>();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping, at an address of the kernel's choice, overlaps nothing.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
    if address == libc::MAP_FAILED {
        return None;
    }
    // SAFETY: the mapping has that many zeroed words, and nothing else refers to it.
    let result = body(unsafe { std::slice::from_raw_parts_mut(address.cast(), count) });
    // SAFETY: the slice is gone. The call succeeds, and so leaves `errno` as `body` set it.
    unsafe { libc::munmap(address, bytes) };
    Some(result)
}

/// Writes a string into zeroed words that have room for more than its bytes.
pub(super) fn write_text(words: &mut [usize], text: impl Iterator<Item = u8>) -> *const c_char {
    let bytes: &mut [u8] = rocscope_plugin::bytemuck::cast_slice_mut(words);
    for (slot, byte) in bytes.iter_mut().zip(text) {
        *slot = byte;
    }
    bytes.as_ptr().cast()
}
