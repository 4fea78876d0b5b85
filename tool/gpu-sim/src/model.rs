//! The shape of each product that can be simulated, as its driver reports it.

use rocscope_gpu_sim_interface::{Gfx, Settings};

/// A node has at most this many packages. More GPUs than that are partitions, where the product
/// can be partitioned.
const PACKAGES_PER_NODE: u32 = 8;

/// How a GPU reaches its peers and its host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attachment {
    Xgmi,
    Pcie,
    /// It is part of an APU.
    Integrated,
}

/// One GPU as the runtime sees it: a whole package, or a partition of one.
#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub(crate) pci_device: u32,
    /// Major, minor and stepping, as two decimal digits each.
    pub(crate) target_version: u32,
    pub(crate) revision: u32,
    /// The graphics driver's number for its generation.
    pub(crate) family: u32,
    pub(crate) attachment: Attachment,
    /// How many GPUs share its package.
    pub(crate) partitions: u32,
    /// Compute dies, each with a command processor of its own.
    pub(crate) xccs: u32,
    pub(crate) engines_per_xcc: u32,
    pub(crate) arrays_per_engine: u32,
    /// The compute units that a shader array has room for. Some may be disabled.
    pub(crate) units_per_array: u32,
    pub(crate) compute_units: u32,
    pub(crate) simds_per_unit: u32,
    pub(crate) waves_per_simd: u32,
    pub(crate) wavefront_size: u32,
    pub(crate) lds_kib: u32,
    pub(crate) l1_kib: u32,
    pub(crate) l2_kib: u32,
    pub(crate) megahertz: u32,
    /// It is older than any firmware that reclaims scratch asynchronously, which is not simulated.
    pub(crate) firmware: u32,
}

const MI210: Model = Model {
    pci_device: 0x740f,
    target_version: 90010,
    revision: 0,
    family: 141,
    attachment: Attachment::Xgmi,
    partitions: 1,
    xccs: 1,
    engines_per_xcc: 8,
    arrays_per_engine: 1,
    units_per_array: 14,
    compute_units: 104,
    simds_per_unit: 4,
    waves_per_simd: 8,
    wavefront_size: 64,
    lds_kib: 64,
    l1_kib: 16,
    l2_kib: 8192,
    megahertz: 1700,
    firmware: 80,
};

const MI300X: Model = Model {
    pci_device: 0x74a1,
    target_version: 90402,
    xccs: 8,
    engines_per_xcc: 4,
    units_per_array: 10,
    compute_units: 304,
    l1_kib: 32,
    l2_kib: 4096,
    megahertz: 2100,
    ..MI210
};

const MI355X: Model = Model {
    pci_device: 0x75a3,
    target_version: 90500,
    units_per_array: 9,
    compute_units: 256,
    lds_kib: 160,
    megahertz: 2400,
    firmware: 20,
    ..MI300X
};

const RX_7900_XTX: Model = Model {
    pci_device: 0x744c,
    target_version: 110000,
    family: 145,
    attachment: Attachment::Pcie,
    engines_per_xcc: 6,
    arrays_per_engine: 2,
    units_per_array: 8,
    compute_units: 96,
    simds_per_unit: 2,
    waves_per_simd: 16,
    wavefront_size: 32,
    l1_kib: 32,
    l2_kib: 6144,
    megahertz: 2500,
    ..MI210
};

const RADEON_8060S: Model = Model {
    pci_device: 0x1586,
    target_version: 110501,
    family: 150,
    attachment: Attachment::Integrated,
    engines_per_xcc: 2,
    units_per_array: 10,
    compute_units: 40,
    l2_kib: 2048,
    megahertz: 2900,
    ..RX_7900_XTX
};

const RX_9070_XT: Model = Model {
    pci_device: 0x7550,
    target_version: 120001,
    family: 152,
    engines_per_xcc: 4,
    compute_units: 64,
    l2_kib: 8192,
    megahertz: 2970,
    ..RX_7900_XTX
};

const MI455X: Model = Model {
    pci_device: 0x75c1,
    target_version: 120500,
    // On revision 0, ROCr needs a library that rewrites code objects.
    revision: 1,
    attachment: Attachment::Xgmi,
    xccs: 8,
    engines_per_xcc: 2,
    compute_units: 256,
    simds_per_unit: 4,
    lds_kib: 320,
    l1_kib: 64,
    l2_kib: 196_608,
    megahertz: 2700,
    ..RX_9070_XT
};

impl Model {
    pub(crate) fn of(settings: &Settings) -> Self {
        let package = match settings.gfx {
            Gfx::Gfx90a => MI210,
            Gfx::Gfx942 => MI300X,
            Gfx::Gfx950 => MI355X,
            Gfx::Gfx1100 => RX_7900_XTX,
            Gfx::Gfx1151 => RADEON_8060S,
            Gfx::Gfx1201 => RX_9070_XT,
            Gfx::Gfx1250 => MI455X,
        };
        let needed = settings.gpus.div_ceil(PACKAGES_PER_NODE).next_power_of_two();
        let partitions = needed.min(package.xccs);
        Self {
            partitions,
            xccs: package.xccs / partitions,
            compute_units: package.compute_units / partitions,
            ..package
        }
    }

    pub(crate) fn simds(&self) -> u32 {
        self.compute_units * self.simds_per_unit
    }
}
