//! The simulated GPU's shape, and the several numbers by which one is known.

use rocscope_gpu_sim_interface::{Gfx, MAX_GPUS};

pub(crate) const COMPUTE_UNITS: u32 = 8;
pub(crate) const VRAM_BYTES: u64 = 16 << 30;

/// `/dev/kfd` can be mapped. It holds two windows for each GPU: doorbells, then registers.
pub(crate) const WINDOW_BYTES: u64 = 0x2000;
pub(crate) const KFD_FILE_BYTES: u64 = MAX_GPUS as u64 * 2 * WINDOW_BYTES;

/// A GPU, by its index from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gpu(pub(crate) u32);

impl Gpu {
    pub(crate) fn all(count: u32) -> impl Iterator<Item = Self> {
        (0..count).map(Self)
    }

    /// What ioctls call it.
    pub(crate) fn kfd_id(self) -> u32 {
        0x1000 + self.0
    }

    /// Its place in the topology, where node 0 is the CPU.
    pub(crate) fn node(self) -> u32 {
        1 + self.0
    }

    /// The number in `/dev/dri/renderD128`.
    pub(crate) fn render_minor(self) -> u32 {
        128 + self.0
    }

    pub(crate) fn doorbell_window(self) -> u64 {
        u64::from(self.0) * 2 * WINDOW_BYTES
    }

    pub(crate) fn register_window(self) -> u64 {
        self.doorbell_window() + WINDOW_BYTES
    }
}

pub(crate) fn pci_device_id(gfx: Gfx) -> u32 {
    match gfx {
        Gfx::Gfx90a => 0x740f,
        Gfx::Gfx942 => 0x74a1,
    }
}

/// Major, minor and stepping, as two decimal digits each.
pub(crate) fn target_version(gfx: Gfx) -> u32 {
    match gfx {
        Gfx::Gfx90a => 90010,
        Gfx::Gfx942 => 90402,
    }
}
