//! How many registers a kernel is given, from its descriptor.
//!
//! The descriptor holds counts in granules whose size depends on the architecture, as LLVM's guide
//! to its AMDGPU back end lays out. So they may be a little more than the compiler says that it used.

/// A kernel descriptor.
pub(crate) type Descriptor = [u8; 64];

const RESOURCE_3: usize = 44;
const RESOURCE_1: usize = 48;
const PROPERTIES: usize = 56;
const WAVEFRONT_OF_32: u32 = 1 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Registers {
    pub(crate) scalar: u32,
    pub(crate) vector: u32,
    pub(crate) accumulation: u32,
}

/// `architecture` is an agent's name, such as `gfx90a`.
pub(crate) fn count(descriptor: &Descriptor, architecture: &str) -> Registers {
    let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| descriptor[at + byte]));
    let vector_granules = (word(RESOURCE_1) & 0x3f) + 1;
    // The last two characters are the minor version and the stepping.
    let is_rdna = architecture.trim_start_matches("gfx").len() > 3;
    let scalar = if is_rdna { 128 } else { ((word(RESOURCE_1) >> 6 & 0xf) / 2 + 1) * 16 };
    let (vector, accumulation) =
        if ["gfx90a", "gfx94", "gfx95"].iter().any(|name| architecture.starts_with(name)) {
            // One file holds both kinds, and the descriptor says where the second begins.
            let vector = ((word(RESOURCE_3) & 0x3f) + 1) * 4;
            (vector, (vector_granules * 8).saturating_sub(vector))
        } else {
            let granule = if architecture.starts_with("gfx125") { 8 } else { 4 };
            let is_narrow = word(PROPERTIES) & WAVEFRONT_OF_32 != 0;
            let vector = vector_granules * if is_narrow { 2 * granule } else { granule };
            (vector, if architecture == "gfx908" { vector } else { 0 })
        };
    Registers { scalar, vector, accumulation }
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
