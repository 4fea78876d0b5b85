//! What the compiler says of each kernel, in the code object's MessagePack note.
//!
//! The runtime knows how many registers a kernel is given, but only this note tells how many it
//! uses and spills. LLVM's guide to its AMDGPU back end defines the keys.

use object::Endianness;
use object::elf::NoteType;
use object::read::elf::{ElfFile64, ProgramHeader};
use rocscope_plugin::Result;
use serde::Deserialize;

const NT_AMDGPU_METADATA: NoteType = NoteType(32);

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Usage>,
}

/// What one kernel uses. A compiler may leave out a count that is zero.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(crate) struct Usage {
    #[serde(rename = ".symbol")]
    pub(crate) symbol: String,
    #[serde(rename = ".vgpr_count")]
    pub(crate) vgprs: u32,
    #[serde(rename = ".agpr_count")]
    pub(crate) agprs: u32,
    #[serde(rename = ".sgpr_count")]
    pub(crate) sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    pub(crate) vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count")]
    pub(crate) sgpr_spills: u32,
    /// Bytes for each work-item.
    #[serde(rename = ".private_segment_fixed_size")]
    pub(crate) scratch: u32,
    /// Bytes for each workgroup.
    #[serde(rename = ".group_segment_fixed_size")]
    pub(crate) lds: u32,
}

impl Usage {
    pub(crate) fn spills(&self) -> bool {
        self.vgpr_spills > 0 || self.sgpr_spills > 0
    }
}

/// The kernels of an ELF file. One that was linked from several objects has a note for each.
pub(crate) fn kernels(bytes: &[u8]) -> Result<Vec<Usage>> {
    let elf = ElfFile64::<Endianness>::parse(bytes)?;
    let mut kernels = Vec::new();
    for segment in elf.elf_program_headers() {
        for note in segment.notes(elf.endian(), bytes)?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(elf.endian()) == NT_AMDGPU_METADATA {
                kernels.extend(rmp_serde::from_slice::<Metadata>(note.desc())?.kernels);
            }
        }
    }
    Ok(kernels)
}

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// An ELF file with nothing but a note, of kernels with these symbols and VGPR spills.
    pub(crate) fn code_object(kernels: &[(&str, u32)]) -> Vec<u8> {
        #[derive(serde::Serialize)]
        struct Entry<'a> {
            #[serde(rename = ".symbol")]
            symbol: &'a str,
            #[serde(rename = ".vgpr_spill_count")]
            spills: u32,
        }
        let entries = kernels.iter().map(|&(symbol, spills)| Entry { symbol, spills });
        let metadata = BTreeMap::from([("amdhsa.kernels", Vec::from_iter(entries))]);
        let packed = rmp_serde::to_vec_named(&metadata).unwrap();
        let note_header = [7, packed.len() as u32, NT_AMDGPU_METADATA.0].map(u32::to_le_bytes);
        let note = [note_header.as_flattened(), b"AMDGPU\0\0", &packed].concat();

        // Past the identification: the program headers' offset, size and number.
        let header = [0, 0, 0, 64, 0, 56 << 48, 1].map(u64::to_le_bytes);
        // PT_NOTE, with its offset, size and alignment.
        let segment = [4, 64 + 56, 0, 0, note.len() as u64, 0, 4].map(u64::to_le_bytes);
        [b"\x7fELF\x02\x01\x01\0", header.as_flattened(), segment.as_flattened(), &note].concat()
    }

    #[test]
    fn counts_come_from_the_note_and_missing_ones_are_zero() {
        let expected = Usage { symbol: "wide.kd".into(), vgpr_spills: 300, ..Default::default() };
        assert_eq!(kernels(&code_object(&[("wide.kd", 300)])).unwrap(), [expected]);
    }

    #[test]
    fn a_cut_file_is_an_error() {
        let whole = code_object(&[("wide.kd", 300)]);
        assert!((0..whole.len()).all(|length| kernels(&whole[..length]).is_err()));
    }
}
