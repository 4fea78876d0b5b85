//! Finds a stream's worker thread.
//!
//! HIP does not say which it is. But a `hipStream_t` points to an object that holds its worker's
//! `pthread_t`, at an offset that differs between releases. On x86-64 a `pthread_t` is the address
//! of a control block whose first and third words are that same address, so it can be recognised.

use rocscope_core::os::read_memory;

/// How far into a stream's object its worker's `pthread_t` may be.
const REACH: u64 = 2048;

/// The calling thread's `pthread_t`.
pub(super) fn current() -> u64 {
    let address;
    // SAFETY: the ABI has the first word of a thread's control block hold that block's address.
    unsafe {
        std::arch::asm!("mov {}, fs:[0]", out(reg) address, options(nostack, readonly, preserves_flags));
    }
    address
}

/// The `pthread_t` of the worker of the stream at this address.
pub(super) fn worker_of(stream: u64) -> Option<u64> {
    let mut words = (stream..stream + REACH).step_by(8).map_while(word_at);
    words.find(|&word| word != current() && is_thread(word))
}

fn is_thread(address: u64) -> bool {
    address != 0 && word_at(address) == Some(address) && word_at(address + 16) == Some(address)
}

fn word_at(address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    read_memory(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
}
