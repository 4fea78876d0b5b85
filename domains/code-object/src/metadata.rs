//! What the compiler says of each kernel, in its code object's MessagePack note.
//!
//! LLVM's guide to its AMDGPU back end defines the keys. A framework loads tens of thousands of kernels
//! and launches a few, so a note is parsed only when one of its kernels is asked for. The program may
//! have freed the code object by then, so we copy the note at the load if arguments are wanted.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock};

use object::LittleEndian;
use object::elf::{FileHeader64, NoteType};
use object::read::elf::{FileHeader, ProgramHeader};
use rocscope_core::os::lock;
use rocscope_plugin::abi::{PAYLOAD, metadata_record};
use rocscope_plugin::{KernelMetadata, KernelParameter, OwnedRecord, Record};
use serde::Deserialize;

use crate::contents::contents;

const NT_AMDGPU_METADATA: NoteType = NoteType(32);

/// The notes that were copied at the load, by the id of their code object.
static KEPT: Mutex<BTreeMap<u64, Arc<Notes>>> = Mutex::new(BTreeMap::new());
/// The last notes that were read on demand, with their code object's definition. Plugins tend to ask
/// for all kernels of one code object in a row.
static LAST_READ: Mutex<Option<(OwnedRecord, Arc<Notes>)>> = Mutex::new(None);

/// A code object's notes. One that was linked from several objects has a note for each.
struct Notes {
    packed: Vec<Vec<u8>>,
    by_symbol: OnceLock<Result<HashMap<String, KernelEntry>, String>>,
}

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelEntry>,
}

/// A compiler may leave out a count that is zero.
#[derive(Default, Deserialize)]
#[serde(default)]
struct KernelEntry {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args")]
    parameters: Vec<ParameterEntry>,
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".agpr_count")]
    accum_vgprs: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count")]
    sgpr_spills: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    private_segment_bytes: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    group_segment_bytes: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ParameterEntry {
    #[serde(rename = ".offset")]
    offset: usize,
    #[serde(rename = ".size")]
    bytes: usize,
    #[serde(rename = ".value_kind")]
    kind: String,
    #[serde(rename = ".name")]
    name: Option<String>,
    #[serde(rename = ".type_name")]
    type_name: Option<String>,
}

/// The record of a kernel's metadata, from the definitions of its code object and of itself.
pub fn kernel_metadata(
    code_object: Record<'_>,
    kernel: Record<'_>,
    is_own_process: bool,
) -> Result<OwnedRecord, String> {
    let notes = notes_of(code_object, is_own_process)?;
    let by_symbol = notes.by_symbol.get_or_init(|| parse(&notes.packed));
    let by_symbol = by_symbol.as_ref().map_err(|cause| unusable(code_object, cause))?;
    let symbol = kernel.text();
    let missing = || unusable(code_object, &format!("it has no entry for {symbol}"));
    Ok(by_symbol.get(&*symbol).ok_or_else(missing)?.to_record(kernel.field(PAYLOAD)))
}

/// Copies the notes of a code object that is being loaded. If that fails, the look-up will say why.
pub(crate) fn keep(code_object: Record<'_>) {
    if let Ok(notes) = read(code_object, true) {
        lock(&KEPT).insert(code_object.field(PAYLOAD), notes);
    }
}

pub(crate) fn forget(code_object_id: u64) {
    lock(&KEPT).remove(&code_object_id);
}

fn notes_of(code_object: Record<'_>, is_own_process: bool) -> Result<Arc<Notes>, String> {
    if is_own_process && let Some(kept) = lock(&KEPT).get(&code_object.field(PAYLOAD)) {
        return Ok(kept.clone());
    }
    if let Some((last, notes)) = &*lock(&LAST_READ)
        && last.as_record().words() == code_object.words()
    {
        return Ok(notes.clone());
    }
    let notes = read(code_object, is_own_process)?;
    *lock(&LAST_READ) = Some((code_object.to_owned(), notes.clone()));
    Ok(notes)
}

fn read(code_object: Record<'_>, is_own_process: bool) -> Result<Arc<Notes>, String> {
    let elf = contents(code_object, is_own_process)?;
    let packed = notes_in(&elf).map_err(|cause| unusable(code_object, &cause.to_string()))?;
    Ok(Arc::new(Notes { packed, by_symbol: OnceLock::new() }))
}

fn unusable(code_object: Record<'_>, cause: &str) -> String {
    format!("cannot use the metadata of {}: {cause}", code_object.text())
}

fn notes_in(elf: &[u8]) -> Result<Vec<Vec<u8>>, Box<dyn Error>> {
    let mut packed = Vec::new();
    for segment in FileHeader64::<LittleEndian>::parse(elf)?.program_headers(LittleEndian, elf)? {
        for note in segment.notes(LittleEndian, elf)?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                packed.push(note.desc().to_vec());
            }
        }
    }
    Ok(packed)
}

fn parse(packed: &[Vec<u8>]) -> Result<HashMap<String, KernelEntry>, String> {
    let mut by_symbol = HashMap::new();
    for bytes in packed {
        let note: Note = rmp_serde::from_slice(bytes).map_err(|error| error.to_string())?;
        for mut kernel in note.kernels {
            by_symbol.insert(std::mem::take(&mut kernel.symbol), kernel);
        }
    }
    Ok(by_symbol)
}

impl KernelEntry {
    fn to_record(&self, kernel_id: u64) -> OwnedRecord {
        let mut metadata = KernelMetadata::default();
        metadata.id = kernel_id;
        metadata.vgprs = self.vgprs;
        metadata.accum_vgprs = self.accum_vgprs;
        metadata.sgprs = self.sgprs;
        metadata.vgpr_spills = self.vgpr_spills;
        metadata.sgpr_spills = self.sgpr_spills;
        metadata.private_segment_bytes = self.private_segment_bytes;
        metadata.group_segment_bytes = self.group_segment_bytes;
        let parameters = Vec::from_iter(self.parameters.iter().map(ParameterEntry::to_parameter));
        metadata_record(&metadata, &parameters)
    }
}

impl ParameterEntry {
    fn to_parameter(&self) -> KernelParameter {
        let mut parameter = KernelParameter::by_value(self.offset, self.bytes);
        parameter.kind = self.kind.clone();
        parameter.name = self.name.clone();
        parameter.type_name = self.type_name.clone();
        parameter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An ELF file with nothing but a note, of one kernel that has only a symbol and its VGPR spills.
    fn code_object(symbol: &str, spills: u32) -> Vec<u8> {
        #[derive(serde::Serialize)]
        struct Entry<'a> {
            #[serde(rename = ".symbol")]
            symbol: &'a str,
            #[serde(rename = ".vgpr_spill_count")]
            spills: u32,
        }
        let metadata = BTreeMap::from([("amdhsa.kernels", vec![Entry { symbol, spills }])]);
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
        let by_symbol = parse(&notes_in(&code_object("wide.kd", 300)).unwrap()).unwrap();
        let mut expected = KernelMetadata::default();
        expected.id = 7;
        expected.vgpr_spills = 300;
        assert_eq!(by_symbol["wide.kd"].to_record(7).as_record().payload(), Some(expected));
    }

    #[test]
    fn a_cut_file_or_note_is_an_error() {
        let whole = code_object("wide.kd", 300);
        assert!((0..whole.len()).all(|length| notes_in(&whole[..length]).is_err()));
        let note = notes_in(&whole).unwrap().remove(0);
        assert!((0..note.len()).all(|length| parse(&[note[..length].to_vec()]).is_err()));
    }
}
