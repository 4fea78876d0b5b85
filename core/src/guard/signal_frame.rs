//! Tells a signal handler's call from the calls that are left out on purpose.
//!
//! A plugin's calls are not traced, nor are those that HIP makes to itself. A handler that interrupts
//! the plugin or HIP looks the same to a wrapper, but its call is the program's, and has to be
//! counted. The kernel leaves two signs of a running handler: it blocks the signal, and it pushes a
//! `ucontext_t` that holds the mask from before. This finds a handler that does not have `SA_NODEFER`.

use std::mem::offset_of;

use libc::{mcontext_t, ucontext_t};

use crate::os;

const PAGE_BYTES: usize = 4096;
/// How much stack a handler may have used before it calls us.
const SEARCHED_PAGES: usize = 4;

const REGISTERS: usize = offset_of!(ucontext_t, uc_mcontext);
const SEGMENTS: usize = REGISTERS + 8 * libc::REG_CSGSFS as usize;
const FLOAT_STATE: usize = REGISTERS + offset_of!(mcontext_t, fpregs);
const MASK: usize = offset_of!(ucontext_t, uc_sigmask);
/// The selector of every 64-bit program's code segment.
const USER_CODE_SEGMENT: u16 = 0x33;
/// The kernel puts the floating-point state within this distance above the context.
const MAX_CONTEXT_BYTES: u64 = 1024;

/// Whether a signal handler is running on the calling thread, not far up the stack.
#[cold]
#[inline(never)]
pub(crate) fn is_in_signal_handler() -> bool {
    let mask = os::block_signals(0);
    if mask == 0 {
        return false;
    }
    let start = std::ptr::from_ref(&mask).expose_provenance().next_multiple_of(16);
    let first_page = start.next_multiple_of(PAGE_BYTES);
    let readable_pages = (0..SEARCHED_PAGES)
        .take_while(|page| os::read_memory((first_page + page * PAGE_BYTES) as u64, &mut [0]))
        .count();
    let end = first_page + readable_pages * PAGE_BYTES;
    (start..end.saturating_sub(MASK + 8)).step_by(16).any(|context| {
        // SAFETY: the word is aligned, and lies between `start` and `end`, which can all be read.
        let word = |offset: usize| unsafe {
            std::ptr::with_exposed_provenance::<u64>(context + offset).read_volatile()
        };
        let is_context = word(SEGMENTS) as u16 == USER_CODE_SEGMENT
            && word(FLOAT_STATE).wrapping_sub(context as u64) < MAX_CONTEXT_BYTES;
        // A handler that has returned leaves its context behind, with the mask that holds now.
        is_context && word(MASK) != mask && word(MASK) & !mask == 0
    })
}
