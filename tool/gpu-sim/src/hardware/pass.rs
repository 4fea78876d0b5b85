//! What the processors of both sorts of queue are given: their ring, their name, and the driver's state.

#![forbid(unsafe_code)]

use std::fmt;
use std::sync::RwLock;

use rocscope_gpu_sim_interface::Settings;
use rocscope_gpu_sim_interface::journal::{Kind, Row};

use super::kernels::Kernels;
use crate::events::Events;
use crate::gpu::Gpu;
use crate::journal::Journal;
use crate::memory::{Memory, PageFault};
use crate::model::Model;

/// The GPU addresses of a queue's parts, and the size of its ring.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    pub(crate) read_index: u64,
    pub(crate) write_index: u64,
    /// Where an AQL queue's waves are saved when it is taken off the hardware.
    pub(crate) save_area: u64,
}

/// Something that real hardware would not get past either.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fatal {
    #[error(transparent)]
    Page(#[from] PageFault),
    #[error("unknown copy-engine packet {0:#010x}")]
    SdmaPacket(u32),
}

/// The parts of the driver's state that the hardware works with.
#[derive(Clone, Copy)]
pub(crate) struct DriverParts {
    pub(crate) settings: &'static Settings,
    pub(crate) model: &'static Model,
    pub(crate) memory: &'static RwLock<Memory>,
    pub(crate) events: &'static Events,
    pub(crate) journal: &'static Journal,
}

/// What one look at every queue came to.
pub(super) struct Progress {
    pub(super) worked: bool,
    /// When the next running packet ends.
    pub(super) next_end: u64,
}

/// What the queues need during one look at them all.
pub(super) struct Pass<'a> {
    pub(super) driver: DriverParts,
    pub(super) memory: &'a Memory,
    pub(super) kernels: &'a mut Kernels,
    pub(super) progress: Progress,
}

/// How the journal and messages refer to a queue.
#[derive(Clone, Copy)]
pub(super) struct QueueName {
    pub(super) gpu: Gpu,
    pub(super) number: u64,
}

impl QueueName {
    pub(super) fn row(self, kind: Kind, time: u64) -> Row {
        Row { gpu: self.gpu.0, queue: self.number, ..Row::instant(kind, time) }
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {}, queue {}", self.gpu.0, self.number)
    }
}
