//! A kernel's theoretical occupancy: how many of its wavefronts one SIMD can hold at once.
//!
//! Registers limit that directly. LDS and barriers limit the workgroups on a compute unit, whose
//! wavefronts are spread over its SIMDs. The sizes are those of AMD's instruction set manuals, and the
//! rounding is the compiler's, so the figure is the one that it prints.

use rocscope_plugin::KernelInfo;
use serde::{Deserialize, Serialize};

use crate::report::{Limit, Occupancy};

/// What a kernel's code needs, and the architecture that it is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Resources {
    /// The digits after `gfx`, read as hexadecimal; 0 if not known.
    pub(crate) gfx: u32,
    pub(crate) vgprs: u32,
    pub(crate) accum_vgprs: u32,
    pub(crate) sgprs: u32,
    pub(crate) static_lds_bytes: u32,
    pub(crate) static_scratch_bytes: u32,
    /// 0 if not known.
    pub(crate) wavefront_size: u32,
    /// On RDNA, whether a workgroup keeps to one of the two compute units that share their LDS.
    pub(crate) is_in_cu_mode: bool,
}

/// What the workgroups of a kernel share: a compute unit, or on RDNA a pair of them.
struct Unit {
    wavefront_size: u32,
    max_waves: u32,
    vector_registers: u32,
    vector_granule: u32,
    /// RDNA gives each wavefront all that it can address.
    scalar_registers: Option<u32>,
    simds: u32,
    lds_bytes: u32,
    barriers: u32,
}

impl Resources {
    pub(crate) fn of(kernel: &KernelInfo, architecture: &str) -> Self {
        let digits = architecture.strip_prefix("gfx").unwrap_or_default();
        Self {
            gfx: u32::from_str_radix(digits, 16).unwrap_or(0),
            vgprs: kernel.vgprs,
            accum_vgprs: kernel.accum_vgprs,
            sgprs: kernel.sgprs,
            static_lds_bytes: kernel.group_segment_bytes,
            static_scratch_bytes: kernel.private_segment_bytes,
            wavefront_size: kernel.wavefront_size,
            is_in_cu_mode: kernel.workgroup_compute_units == 1,
        }
    }

    /// Keeps the most registers of the two.
    pub(crate) fn widen(&mut self, other: &Self) {
        *self = Self {
            vgprs: self.vgprs.max(other.vgprs),
            accum_vgprs: self.accum_vgprs.max(other.accum_vgprs),
            sgprs: self.sgprs.max(other.sgprs),
            ..*other
        };
    }

    fn unit(&self) -> Option<Unit> {
        let gcn = Unit {
            wavefront_size: 64,
            max_waves: 10,
            vector_registers: 256,
            vector_granule: 4,
            scalar_registers: Some(800),
            simds: 4,
            lds_bytes: 64 << 10,
            barriers: 16,
        };
        let cdna = Unit { max_waves: 8, vector_registers: 512, vector_granule: 8, ..gcn };
        // The registers and their granule are for wavefronts of 32.
        let rdna = |max_waves, registers: u32, granule: u32| {
            let width = if self.wavefront_size == 64 { 2 } else { 1 };
            let units = if self.is_in_cu_mode { 1 } else { 2 };
            Unit {
                wavefront_size: 32 * width,
                max_waves,
                vector_registers: registers / width,
                vector_granule: granule / width,
                scalar_registers: None,
                simds: 2 * units,
                lds_bytes: (64 << 10) * units,
                barriers: 16 * units,
            }
        };
        Some(match self.gfx {
            0x90a | 0x940..=0x942 => cdna,
            0x950 => Unit { lds_bytes: 160 << 10, ..cdna },
            0x900..=0x90c => gcn,
            0x1010..=0x1013 => rdna(20, 1024, 8),
            0x1100 | 0x1101 | 0x1151 | 0x1200 | 0x1201 => rdna(16, 1536, 24),
            0x1030..=0x1036 | 0x1102 | 0x1103 | 0x1150..=0x1153 => rdna(16, 1024, 16),
            0x1250 | 0x1251 => {
                Unit { simds: 4, lds_bytes: 320 << 10, barriers: 16, ..rdna(16, 1024, 16) }
            }
            _ => return None,
        })
    }

    /// For workgroups of this size with this much LDS. Nothing, if the architecture is not known.
    pub(crate) fn occupancy(&self, workgroup: [u32; 3], lds_bytes: u32) -> Option<Occupancy> {
        let unit = self.unit().filter(|_| self.vgprs > 0)?;
        // gfx908 has its accumulation registers in a file of their own, of the same size.
        let accumulation = if self.gfx == 0x908 { 0 } else { self.accum_vgprs };
        let vgprs = self.vgprs.saturating_add(accumulation);
        let by_vgprs =
            unit.vector_registers / unit.vector_granule / vgprs.div_ceil(unit.vector_granule);
        let by_sgprs = unit.scalar_registers.map_or(u32::MAX, |all| all / self.sgprs.max(1));

        let work_items = workgroup.into_iter().fold(1, u32::saturating_mul).max(1);
        let group_waves = work_items.div_ceil(unit.wavefront_size);
        let waves_of = |groups: u32| groups.saturating_mul(group_waves).div_ceil(unit.simds);
        // A workgroup of one wavefront needs no barrier.
        let barriers = if group_waves == 1 { u32::MAX } else { unit.barriers };
        let by_workgroup = waves_of(barriers.min(unit.max_waves * unit.simds / group_waves));
        let by_lds = waves_of(unit.lds_bytes.checked_div(lds_bytes).unwrap_or(u32::MAX));

        let limits = [
            (by_vgprs, Limit::Vgprs),
            (by_workgroup, Limit::WorkgroupSize),
            (by_lds, Limit::Lds),
            (by_sgprs, Limit::Sgprs),
        ];
        let binding = limits.into_iter().filter(|(waves, _)| *waves < unit.max_waves);
        let tightest = binding.min_by_key(|(waves, _)| *waves);
        Some(Occupancy {
            waves_per_simd: tightest.map_or(unit.max_waves, |(waves, _)| waves.max(1)),
            max_waves_per_simd: unit.max_waves,
            limited_by: tightest.map(|(_, limit)| limit),
        })
    }
}
