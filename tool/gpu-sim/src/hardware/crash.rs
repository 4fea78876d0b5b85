//! The crash that the settings inject into a kernel: a memory fault, or a trap.
//!
//! The driver reports a memory fault to the whole process, by the address of its page. It reports a
//! trap to the one queue: the header of the queue's save area names a word for the exception's
//! bit, and an event to set.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};

use rocscope_gpu_sim_interface::CrashKind;

use super::kernels::Kernel;
use super::packet::Dispatch;
use super::pass::{Pass, Ring};
use crate::memory::PageFault;

const PAGE_BYTES: u64 = 4096;
const ERROR_WORD_OFFSET: u64 = 24;
const ERROR_EVENT_OFFSET: u64 = 32;
const WAVE_TRAP: u64 = 1 << 1;

/// Crashes the kernel if it is the chosen one. Returns whether it has trapped, and so never ends.
pub(super) fn inject(
    pass: &Pass,
    ring: Ring,
    kernel: Option<&Kernel>,
    dispatch: &Dispatch,
) -> Result<bool, PageFault> {
    let (Some(crash), Some(kernel)) = (&pass.driver.settings.crash, kernel) else {
        return Ok(false);
    };
    if !kernel.symbol.contains(&crash.pattern) {
        return Ok(false);
    }
    if let CrashKind::Fault { offset } = crash.kind {
        let address = pass.memory.read::<u64>(dispatch.arguments)?.wrapping_add(offset);
        return Err(PageFault { address: address - address % PAGE_BYTES, bytes: 1 });
    }
    let error_word: u64 = pass.memory.read(ring.save_area + ERROR_WORD_OFFSET)?;
    let event: u32 = pass.memory.read(ring.save_area + ERROR_EVENT_OFFSET)?;
    pass.memory.word::<AtomicU64>(error_word)?.fetch_or(WAVE_TRAP, Ordering::SeqCst);
    // A runtime that polls has made no event.
    let _ = pass.driver.events.set(event);
    Ok(true)
}
