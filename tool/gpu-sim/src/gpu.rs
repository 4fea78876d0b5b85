//! The several numbers by which a simulated GPU is known.

pub(crate) const VRAM_BYTES: u64 = 16 << 30;

/// `/dev/kfd` can be mapped. It holds two windows for each GPU: doorbells, then registers.
pub(crate) const WINDOW_BYTES: u64 = 0x2000;

pub(crate) fn kfd_file_bytes(gpus: u32) -> u64 {
    Gpu(gpus).doorbell_window()
}

/// A GPU, by its index from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    pub(crate) fn unique_id(self) -> u32 {
        0x51300 + self.node()
    }

    /// Its PCI bus and function. The partitions of one package are functions of one device.
    pub(crate) fn pci_place(self, partitions: u32) -> (u32, u32) {
        (1 + self.0 / partitions, self.0 % partitions)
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
