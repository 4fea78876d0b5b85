//! A code object's metadata, from its ELF file to the values of a kernel's arguments.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_code_object::kernel_metadata;
use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::{CodeObjectOp, OwnedRecord};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::host;

const SYMBOL: &str = "k.kd";

pub(crate) fn notes() -> Vec<Vec<u8>> {
    let parameters = json!([
        {".offset": 0, ".size": 8, ".value_kind": "global_buffer", ".name": "x", ".type_name": "int*"},
        {".offset": 8, ".size": 4, ".value_kind": "by_value"},
        {".offset": u64::MAX, ".size": 2, ".value_kind": "hidden_group_size_x"},
    ]);
    let kernel = json!({".symbol": SYMBOL, ".vgpr_count": 300, ".args": parameters});
    let note = rmp_serde::to_vec(&json!({"amdhsa.kernels": [kernel]})).unwrap();
    vec![elf_with(&note), note]
}

fn elf_with(note: &[u8]) -> Vec<u8> {
    let note_header = [7, note.len() as u32, 32].map(u32::to_le_bytes);
    let note = [note_header.as_flattened(), b"AMDGPU\0\0", note].concat();
    // The rest of the file's header, and one `PT_NOTE` segment.
    let headers = [0, 0, 0, 64, 0, 56 << 48, 1, 4, 120, 0, 0, note.len() as u64, 0, 4];
    [b"\x7fELF\x02\x01\x01\0", headers.map(u64::to_le_bytes).as_flattened(), &note].concat()
}

/// The input is an ELF file, or else its note. The parameters are those that a reader of plain
/// MessagePack finds, and an argument has a value only if it lies within the dispatch's bytes.
pub(crate) fn check(bytes: &[u8]) {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    // The notes of the last code object are cached, so each input is another one.
    static LAST_ID: AtomicU64 = AtomicU64::new(0);

    let elf = if bytes.starts_with(b"\x7fELF") { bytes.to_vec() } else { elf_with(bytes) };
    std::fs::write(FILE.path(), elf).unwrap();
    let code_object = OwnedRecord::new(CodeObjectOp::Load)
        .with_field(PAYLOAD, LAST_ID.fetch_add(1, Relaxed))
        .with_text(format!("file://{}", FILE.path().display()));
    let kernel = OwnedRecord::new(CodeObjectOp::KernelRegister).with_field(PAYLOAD, 1);
    let kernel = kernel.with_text(SYMBOL);
    let Ok(record) = kernel_metadata(code_object.as_record(), kernel.as_record(), false) else {
        return assert!(!notes().iter().any(|seed| seed == bytes));
    };
    let (process, _) = host::record(|harness| {
        harness.code_object("", &[], &[SYMBOL]);
        harness.event(record);
    });
    let parameters = process.kernel(1).unwrap().parameters().unwrap();
    if let Some(places) = places_in(bytes) {
        assert_eq!(Vec::from_iter(parameters.iter().map(|it| [it.offset, it.bytes])), places);
    }
    for parameter in parameters {
        let is_within = parameter.offset.saturating_add(parameter.bytes) <= 64;
        assert_eq!(parameter.value_in(&[0; 64]).is_some(), is_within);
    }
}

/// The offsets and sizes of the parameters, if the note has one kernel and is all maps and lists.
fn places_in(note: &[u8]) -> Option<Vec<[usize; 2]>> {
    let note: Value = rmp_serde::from_slice(note).ok()?;
    let [kernel] = &note["amdhsa.kernels"].as_array()?[..] else { return None };
    let place = |it: &Value| Some([it[".offset"].as_u64()?, it[".size"].as_u64()?]);
    let places = kernel[".args"].as_array()?.iter().map(place);
    places.map(|place| Some(place?.map(|number| number as usize))).collect()
}
