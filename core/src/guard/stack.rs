//! A deep stack for rare work, such as starting the tracer or loading a plugin.
//!
//! The first event may come on a fiber or on an alternate signal stack, with a few KiB to spare.
//! The work cannot move to another thread, because this one may hold the dynamic linker's lock.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::cancellation::Shield;
use super::state;
use crate::os::signals;

/// This is as much as a main thread usually has. Only the pages that are touched take memory.
const STACK_BYTES: usize = 8 << 20;
const GUARD_BYTES: usize = 64 << 10;

/// These signals stay unblocked. A fault cannot wait, and a user has to be able to stop a
/// program whose start-up hangs.
const URGENT_SIGNALS: u64 = signals::set_of(&[
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
]);

/// Runs `body` on a deep stack, or in place if there is no memory for one. The caller is in a guard.
///
/// Signals are blocked meanwhile, because a handler may rely on its thread's stack, as a garbage
/// collector's does.
pub(crate) fn on_own_stack<R>(body: impl FnOnce() -> R) -> R {
    let mut body = Some(body);
    let mut result = None;
    run_on_own_stack(&mut || {
        if let Some(body) = body.take() {
            result = Some(catch_unwind(AssertUnwindSafe(body)));
        }
    });
    result.expect("the body has run").unwrap_or_else(|panic| resume_unwind(panic))
}

/// `body` must not unwind.
fn run_on_own_stack(mut body: &mut dyn FnMut()) {
    extern "C" fn call(body: &mut &mut dyn FnMut()) {
        body();
    }

    if state().has_deep_stack.get() {
        return body();
    }
    // This work is full of cancellation points, and a program can reach the C library's own
    // `pthread_cancel` by `dlsym`. The cost of disabling it does not matter here.
    let shield = Shield::raise();
    let mask = signals::block(!URGENT_SIGNALS);
    state().has_deep_stack.set(true);
    match Stack::new() {
        // SAFETY: the stack is new, and stays mapped until the call has returned.
        Some(stack) => unsafe { call_on(&mut body, call, stack.0.byte_add(STACK_BYTES)) },
        None => body(),
    }
    state().has_deep_stack.set(false);
    signals::set_mask(mask);
    shield.lower();
}

/// The lowest address of a mapping of [`STACK_BYTES`].
struct Stack(*mut c_void);

impl Stack {
    fn new() -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping, at an address of the kernel's choice, overlaps nothing.
        let bottom = unsafe { libc::mmap(std::ptr::null_mut(), STACK_BYTES, access, kind, -1, 0) };
        if bottom == libc::MAP_FAILED {
            return None;
        }
        // SAFETY: these pages are the lowest of the mapping that was just made.
        unsafe { libc::mprotect(bottom, GUARD_BYTES, libc::PROT_NONE) };
        Some(Self(bottom))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and the call that ran on it has returned.
        unsafe { libc::munmap(self.0, STACK_BYTES) };
    }
}

/// Calls `function(argument)` with the stack pointer at `top`. The unwind information lets a
/// debugger's backtrace go on into the caller's stack.
///
/// # Safety
/// `top` is the aligned end of a stack that nothing else uses.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    argument: &mut &mut dyn FnMut(),
    function: extern "C" fn(&mut &mut dyn FnMut()),
    top: *mut c_void,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
