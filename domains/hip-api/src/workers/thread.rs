//! Finding a stream's worker thread.
//!
//! HIP does not say which thread that is. But a `hipStream_t` points to an object that holds the
//! worker's `pthread_t`, at an offset that differs between releases. On x86-64 a `pthread_t` can be
//! recognised: it is the address of a control block whose first and third words hold that address.

use rocscope_core::os::read_memory;
use rocscope_hip_sys::hipStream_t;

/// How far into a stream's object we look for its worker.
const MAX_OFFSET: u64 = 2048;

/// A `pthread_t`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ThreadHandle(u64);

pub(super) fn current() -> ThreadHandle {
    let address;
    // SAFETY: the x86-64 ABI requires `fs:0` to be readable, and to hold the control block's address.
    unsafe {
        std::arch::asm!("mov {}, fs:[0]", out(reg) address, options(nostack, readonly, preserves_flags));
    }
    ThreadHandle(address)
}

pub(super) fn worker_of(stream: hipStream_t) -> Option<ThreadHandle> {
    let start = stream as u64;
    let words = (start..start + MAX_OFFSET).step_by(8).map_while(read_word);
    words.filter(|word| is_control_block(*word)).map(ThreadHandle).find(|found| *found != current())
}

fn is_control_block(address: u64) -> bool {
    address != 0 && read_word(address) == Some(address) && read_word(address + 16) == Some(address)
}

fn read_word(address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    read_memory(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
}
