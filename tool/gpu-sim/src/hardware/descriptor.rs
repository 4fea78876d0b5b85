//! The `amd_queue_t` that the runtime and the firmware share for each AQL queue.
//!
//! ```text
//! 32 id | 128 read index | 176 scratch bytes per work-item | 180 properties | 192 inactive signal
//! ```

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering};

use super::pass::Ring;
use super::signal::Signal;
use crate::memory::{Memory, PageFault};

#[derive(Clone, Copy)]
pub(super) enum Property {
    Profiling = 1 << 3,
    UseScratchOnce = 1 << 4,
}

#[derive(Clone, Copy)]
pub(super) struct QueueDescriptor(u64);

impl QueueDescriptor {
    /// The driver is told only where the read index is.
    pub(super) fn of(ring: Ring) -> Self {
        Self(ring.read_index.wrapping_sub(128))
    }

    pub(super) fn id(self, memory: &Memory) -> Result<u64, PageFault> {
        memory.read(self.field(32))
    }

    pub(super) fn scratch_per_work_item(self, memory: &Memory) -> Result<u32, PageFault> {
        Ok(memory.word::<AtomicU32>(self.field(176))?.load(Ordering::Acquire))
    }

    pub(super) fn has(self, property: Property, memory: &Memory) -> Result<bool, PageFault> {
        let properties = memory.word::<AtomicU32>(self.field(180))?.load(Ordering::Acquire);
        Ok(properties & property as u32 != 0)
    }

    /// The signal by which the firmware says why it has stopped the queue.
    pub(super) fn inactive_signal(self, memory: &Memory) -> Result<Option<Signal>, PageFault> {
        memory.read(self.field(192)).map(Signal::new)
    }

    fn field(self, offset: u64) -> u64 {
        self.0.wrapping_add(offset)
    }
}
