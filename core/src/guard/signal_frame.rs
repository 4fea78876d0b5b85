//! Finds out whether a signal handler is running, and what it has interrupted.
//!
//! A plugin's calls are not traced, nor are those that HIP makes to itself. A handler that interrupts
//! the plugin or HIP looks the same to a wrapper, but its call is the program's, and has to be
//! counted. And in a handler that has interrupted `malloc`, nothing may run that calls `malloc`: neither
//! a plugin, nor the start of the tracer.
//!
//! The kernel leaves two signs of a running handler. It blocks the signal, unless the handler has
//! `SA_NODEFER`, and it pushes a `ucontext_t` that holds the mask from before. Looking for those takes a
//! system call, which is too slow for each callback. But the kernel also gives a handler a fresh
//! floating-point state. So a thread that has looked and found nothing sets two condition codes of the
//! x87 unit, which no code expects to survive a call. While they are set, no handler has begun.

use std::arch::asm;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::OnceLock;

use libc::{mcontext_t, ucontext_t};

use super::state;
use crate::os::dl::LoadedLibrary;
use crate::os::{self, signals};

const PAGE_BYTES: usize = 4096;
/// How much stack a handler may have used before it calls us.
const SEARCHED_PAGES: usize = 4;

const REGISTERS: usize = offset_of!(ucontext_t, uc_mcontext);
const SEGMENTS: usize = REGISTERS + 8 * libc::REG_CSGSFS as usize;
const INSTRUCTION: usize = REGISTERS + 8 * libc::REG_RIP as usize;
const ACCUMULATOR: usize = REGISTERS + 8 * libc::REG_RAX as usize;
const FLOAT_STATE: usize = REGISTERS + offset_of!(mcontext_t, fpregs);
const MASK: usize = offset_of!(ucontext_t, uc_sigmask);
/// The selector of every 64-bit program's code segment.
const USER_CODE_SEGMENT: u16 = 0x33;
/// The kernel puts the floating-point state within this distance above the context.
const MAX_CONTEXT_BYTES: u64 = 1024;

/// The condition codes C3 and C0, by which `fxam` says that the register stack is empty.
const EMPTY_STACK_CODES: u16 = 1 << 14 | 1 << 8;

/// The code of the C library, the dynamic linker and the program's allocator.
static NON_REENTRANT_CODE: OnceLock<Vec<Range<usize>>> = OnceLock::new();

/// Finds the code that a handler must not re-enter. A handler could not safely search for it.
pub(crate) fn find_c_library() {
    // SAFETY: the call takes no pointers.
    let linker = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let c_library = libc::gnu_get_libc_version as *const () as usize;
    let allocator = libc::calloc as *const () as usize;
    let libraries =
        [linker, c_library, allocator].into_iter().filter_map(LoadedLibrary::containing);
    NON_REENTRANT_CODE
        .get_or_init(|| libraries.flat_map(|library| library.code().to_vec()).collect());
}

/// Whether no handler has begun on this thread since it last looked for one.
#[inline(always)]
pub(crate) fn is_surely_outside_handlers() -> bool {
    let status: u16;
    // SAFETY: the instruction only copies the x87 status word.
    unsafe { asm!("fnstsw ax", out("ax") status, options(nomem, nostack, preserves_flags)) };
    status & EMPTY_STACK_CODES == EMPTY_STACK_CODES
}

/// Whether a signal handler is running on the calling thread, not far up the stack.
#[inline(always)]
pub(crate) fn is_in_signal_handler() -> bool {
    !is_surely_outside_handlers() && has_interruption(|_| true)
}

/// Whether a signal handler has interrupted the C library, the dynamic linker or the program's
/// allocator at a point where it may hold a lock. The caller is in a guard.
#[inline(always)]
pub(crate) fn has_interrupted_c_library() -> bool {
    !is_surely_outside_handlers() && has_interruption(Interruption::is_in_c_library)
}

/// Two registers of the code that a signal has interrupted.
struct Interruption {
    instruction: usize,
    accumulator: i64,
}

impl Interruption {
    fn is_in_c_library(&self) -> bool {
        let mut segments = NON_REENTRANT_CODE.get().into_iter().flatten();
        let is_inside = segments.any(|segment| segment.contains(&self.instruction));
        // A `fork` holds all of the allocator's locks, across its system calls too.
        state().is_forking.get() || is_inside && !self.is_at_harmless_call()
    }

    /// Whether the thread was at a system call, as it is when it waits or signals itself. The calls
    /// by which an allocator manages memory do not count.
    fn is_at_harmless_call(&self) -> bool {
        const MEMORY_CALLS: [i64; 6] = [
            libc::SYS_mmap,
            libc::SYS_mprotect,
            libc::SYS_munmap,
            libc::SYS_brk,
            libc::SYS_mremap,
            libc::SYS_madvise,
        ];
        let mut code = [0; 9];
        os::read_memory(self.instruction.wrapping_sub(7) as u64, &mut code);
        match code {
            // `syscall` is next, or is to be restarted, and the accumulator has its number.
            [.., 0x0f, 0x05] => !MEMORY_CALLS.contains(&self.accumulator),
            // `mov eax, NUMBER` and `syscall` have just run.
            [0xb8, number, 0, 0, 0, 0x0f, 0x05, ..] => !MEMORY_CALLS.contains(&number.into()),
            // Some call has just returned, and not with an address.
            [.., 0x0f, 0x05, _, _] => self.accumulator < PAGE_BYTES as i64,
            _ => false,
        }
    }
}

/// Whether any of the running handlers has made such an interruption.
///
/// The nearest context is not enough. Handlers may nest, and while one runs, the context of an earlier
/// one may show through the unused parts of its frames.
#[cold]
#[inline(never)]
fn has_interruption(is_such: fn(&Interruption) -> bool) -> bool {
    let mask = signals::mask();
    let mut is_in_handler = false;
    if mask != 0 {
        for interruption in interruptions_above(&mask) {
            if is_such(&interruption) {
                return true;
            }
            is_in_handler = true;
        }
    }
    if !is_in_handler {
        // SAFETY: the instruction raises no exception, and changes only the condition codes.
        unsafe { asm!("fxam", options(nomem, nostack)) };
    }
    false
}

/// Searches the stack above the thread's current signal mask for the contexts of running handlers.
fn interruptions_above(mask: &u64) -> impl Iterator<Item = Interruption> {
    let start = std::ptr::from_ref(mask).expose_provenance().next_multiple_of(16);
    let mask = *mask;
    let first_page = start.next_multiple_of(PAGE_BYTES);
    let readable_pages = (0..SEARCHED_PAGES)
        .take_while(|page| os::read_memory((first_page + page * PAGE_BYTES) as u64, &mut [0]))
        .count();
    let end = first_page + readable_pages * PAGE_BYTES;
    (start..end.saturating_sub(MASK + 8)).step_by(16).filter_map(move |context| {
        // SAFETY: the word is aligned, and lies between `start` and `end`, which can all be read.
        let word = |offset: usize| unsafe {
            std::ptr::with_exposed_provenance::<u64>(context + offset).read_volatile()
        };
        let is_context = word(SEGMENTS) as u16 == USER_CODE_SEGMENT
            && word(FLOAT_STATE).wrapping_sub(context as u64) < MAX_CONTEXT_BYTES;
        // A handler that has returned leaves its context behind, with the mask that holds now.
        let is_live = is_context && word(MASK) != mask && word(MASK) & !mask == 0;
        is_live.then(|| Interruption {
            instruction: word(INSTRUCTION) as usize,
            accumulator: word(ACCUMULATOR).cast_signed(),
        })
    })
}
