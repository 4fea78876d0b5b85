//! The calling thread's signal mask. A set of signals is one word, as it is in the kernel.

use std::ffi::c_int;

pub(crate) const fn set_of(mut signals: &[c_int]) -> u64 {
    let mut set = 0;
    while let [signal, rest @ ..] = signals {
        set |= 1 << (*signal - 1);
        signals = rest;
    }
    set
}

pub(crate) fn mask() -> u64 {
    block(0)
}

pub(crate) fn set_mask(mask: u64) {
    change_mask(libc::SIG_SETMASK, mask);
}

/// Adds these signals to the mask, and returns the previous mask.
pub(crate) fn block(signals: u64) -> u64 {
    /// The C library uses these to cancel a thread, and to change the user id of all threads.
    const RESERVED: u64 = set_of(&[32, 33]);
    change_mask(libc::SIG_BLOCK, signals & !RESERVED)
}

fn change_mask(how: c_int, signals: u64) -> u64 {
    let mut before = 0_u64;
    // SAFETY: both pointers are to live sets of the size that is passed.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &signals, &mut before, size_of::<u64>())
    };
    before
}
