//! Copies and fills, whether a copy engine or one of the runtimes' kernels was asked for them.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rocscope_gpu_sim_interface::journal::{Kind, Row};

use super::pass::QueueName;
use crate::memory::{Memory, PageFault};

/// Where the rows of a box lie. All three are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) address: u64,
    pub(super) row_pitch: u64,
    pub(super) slice_pitch: u64,
}

impl Layout {
    fn flat(address: u64) -> Self {
        Self { address, row_pitch: 0, slice_pitch: 0 }
    }

    fn row(self, y: u64, z: u64) -> u64 {
        self.address + y * self.row_pitch + z * self.slice_pitch
    }
}

pub(super) enum Source {
    Memory(Layout),
    Pattern(Vec<u8>),
    /// One word, which the program may be polling.
    Word(u64),
}

pub(super) struct Transfer {
    pub(super) to: Layout,
    pub(super) from: Source,
    /// Bytes in a row, rows in a slice, and slices.
    pub(super) extent: [u64; 3],
}

impl Transfer {
    pub(super) fn linear(to: u64, from: Source, bytes: u64) -> Self {
        Self { to: Layout::flat(to), from, extent: [bytes, 1, 1] }
    }

    pub(super) fn copy(to: u64, from: u64, bytes: u64) -> Self {
        Self::linear(to, Source::Memory(Layout::flat(from)), bytes)
    }

    pub(super) fn fill(to: u64, pattern: Vec<u8>, bytes: u64) -> Self {
        Self::linear(to, Source::Pattern(pattern), bytes)
    }

    pub(super) fn perform(&self, memory: &Memory) -> Result<(), PageFault> {
        let [bytes, rows, slices] = self.extent;
        for (y, z) in (0..slices).flat_map(|z| (0..rows).map(move |y| (y, z))) {
            let to = self.to.row(y, z);
            match self.from {
                Source::Memory(from) => memory.copy(to, from.row(y, z), bytes)?,
                Source::Pattern(ref pattern) => memory.fill(to, bytes, pattern)?,
                Source::Word(word) if bytes == 4 => {
                    memory.word::<AtomicU32>(to)?.store(word as u32, Ordering::Release);
                }
                Source::Word(word) => memory.word::<AtomicU64>(to)?.store(word, Ordering::Release),
            }
        }
        Ok(())
    }

    pub(super) fn row(&self, queue: QueueName, start: u64, end: u64) -> Row {
        let kind = if matches!(self.from, Source::Memory(_)) { Kind::Copy } else { Kind::Fill };
        Row { end: Some(end), bytes: self.extent.iter().product(), ..queue.row(kind, start) }
    }
}
