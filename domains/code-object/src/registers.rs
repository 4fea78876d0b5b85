//! How many registers a kernel is given, from its descriptor.
//!
//! The descriptor counts registers in *granules*, whose size depends on the architecture. LLVM's guide
//! to its AMDGPU back end has the rules. A count may be a little above what the compiler reports.

/// A kernel descriptor.
pub(crate) type Descriptor = [u8; 64];

/// The offset of `KERNEL_CODE_ENTRY_BYTE_OFFSET`.
const ENTRY_OFFSET: usize = 16;
/// The offsets of `COMPUTE_PGM_RSRC3`, `COMPUTE_PGM_RSRC1` and `KERNEL_CODE_PROPERTIES`.
const RESOURCE_3: usize = 44;
const RESOURCE_1: usize = 48;
const PROPERTIES: usize = 56;
const WAVEFRONT_OF_32: u32 = 1 << 10;
/// Before RDNA this bit is reserved, and 0.
const WGP_MODE: u32 = 1 << 29;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Registers {
    pub(crate) scalar: u32,
    pub(crate) vector: u32,
    pub(crate) accumulation: u32,
}

/// How many bytes the kernel's first instruction lies beyond its descriptor.
pub(crate) fn entry_offset(descriptor: &Descriptor) -> i64 {
    i64::from_le_bytes(std::array::from_fn(|index| descriptor[ENTRY_OFFSET + index]))
}

/// `architecture` is an agent's name, such as `gfx90a`.
pub(crate) fn count(descriptor: &Descriptor, architecture: &str) -> Registers {
    let field = |offset: usize| field(descriptor, offset);
    let vector_granules = (field(RESOURCE_1) & 0x3f) + 1;
    let scalar_granules = field(RESOURCE_1) >> 6 & 0xf;
    // The major version is all but the last two digits. From 10 on, a kernel gets all 128 SGPRs.
    let is_rdna = architecture.trim_start_matches("gfx").len() > 3;
    let scalar = if is_rdna { 128 } else { (scalar_granules / 2 + 1) * 16 };

    if ["gfx90a", "gfx94", "gfx95"].iter().any(|name| architecture.starts_with(name)) {
        // One register file holds both kinds, and the descriptor says where the second kind begins.
        let vector = ((field(RESOURCE_3) & 0x3f) + 1) * 4;
        return Registers {
            scalar,
            vector,
            accumulation: (vector_granules * 8).saturating_sub(vector),
        };
    }
    let mut granule = if architecture.starts_with("gfx125") { 8 } else { 4 };
    if wavefront_size(descriptor) == 32 {
        granule *= 2;
    }
    let vector = vector_granules * granule;
    Registers { scalar, vector, accumulation: if architecture == "gfx908" { vector } else { 0 } }
}

pub(crate) fn wavefront_size(descriptor: &Descriptor) -> u32 {
    if field(descriptor, PROPERTIES) & WAVEFRONT_OF_32 != 0 { 32 } else { 64 }
}

/// How many compute units a workgroup may spread over.
pub(crate) fn workgroup_compute_units(descriptor: &Descriptor) -> u32 {
    if field(descriptor, RESOURCE_1) & WGP_MODE != 0 { 2 } else { 1 }
}

fn field(descriptor: &Descriptor, offset: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|at| descriptor[offset + at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn granules_follow_the_architecture() {
        let mut descriptor = [0; 64];
        descriptor[RESOURCE_1..][..2].copy_from_slice(&(2_u16 | 3 << 6).to_le_bytes());
        descriptor[RESOURCE_3] = 4;
        let counts = |descriptor: &Descriptor, architecture| {
            let counts = count(descriptor, architecture);
            [counts.scalar, counts.vector, counts.accumulation]
        };
        assert_eq!(counts(&descriptor, "gfx906"), [32, 12, 0]);
        assert_eq!(counts(&descriptor, "gfx908"), [32, 12, 12]);
        assert_eq!(counts(&descriptor, "gfx90a"), [32, 20, 4]);
        assert_eq!(counts(&descriptor, "gfx950"), [32, 20, 4]);
        descriptor[PROPERTIES + 1] = 4;
        assert_eq!(counts(&descriptor, "gfx1100"), [128, 24, 0]);
        assert_eq!(counts(&descriptor, "gfx1250"), [128, 48, 0]);
    }
}
