//! A code object's ELF file, read back from where the program loaded it.
//!
//! No copy is kept, as a framework loads hundreds of megabytes. The program may free or change the
//! original, so a checksum taken at the load says whether what is there now is still it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStringExt;

use rocscope_core::os::read_memory;
use rocscope_plugin::{CodeObjectInfo, Record};

/// No code object comes near this, so a damaged trace cannot ask for more.
const MAX_BYTES: u64 = 4 << 30;
/// Keeps a checksum apart from 0, which says that there is none.
const IS_KNOWN: u64 = 1 << 32;

/// The bytes that a load's record stands for. Memory can be read only by the process that loaded it.
pub fn contents(definition: Record<'_>, is_own_process: bool) -> Result<Vec<u8>, String> {
    let uri = definition.text();
    let bytes =
        read(&uri, is_own_process).map_err(|cause| format!("cannot read {uri}: {cause}"))?;
    match definition.payload::<CodeObjectInfo>().map_or(0, |info| info.checksum) {
        checksum if checksum == 0 || checksum == IS_KNOWN | u64::from(crc32fast::hash(&bytes)) => {
            Ok(bytes)
        }
        _ => Err(format!("{uri} has changed since it was loaded")),
    }
}

/// The checksum of some of this process's memory, or 0 if that cannot be read.
pub(crate) fn checksum_at(address: u64, bytes: u64) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    let mut buffer = vec![0; bytes.min(256 * 1024) as usize];
    for offset in (0..bytes).step_by(buffer.len().max(1)) {
        let length = buffer.len().min((bytes - offset) as usize);
        if !read_memory(address + offset, &mut buffer[..length]) {
            return 0;
        }
        hasher.update(&buffer[..length]);
    }
    if bytes == 0 { 0 } else { IS_KNOWN | u64::from(hasher.finalize()) }
}

/// A URI is `file://PATH` or `memory://PID`, and then perhaps `#offset=N&size=N`.
fn read(uri: &str, is_own_process: bool) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let (place, extent) = uri.split_once('#').unwrap_or((uri, ""));
    let number = |key: &str| {
        let value = extent.split('&').find_map(|pair| pair.strip_prefix(key))?;
        value
            .strip_prefix("0x")
            .map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
    };
    let (offset, size) =
        (number("offset=").unwrap_or(0), number("size=").unwrap_or(MAX_BYTES).min(MAX_BYTES));
    let mut bytes = Vec::new();
    match place.split_once("://") {
        Some(("file", path)) => {
            let mut file = File::open(OsString::from_vec(
                percent_encoding::percent_decode_str(path).collect(),
            ))?;
            file.seek(SeekFrom::Start(offset))?;
            file.take(size).read_to_end(&mut bytes)?;
        }
        Some(("memory", _)) if is_own_process => {
            bytes.resize(size as usize, 0);
            read_memory(offset, &mut bytes).then_some(()).ok_or("that memory has been freed")?;
        }
        Some(("memory", _)) => {
            return Err("it was in the program's memory; run the plugin live".into());
        }
        _ => return Err("that kind of URI is not known".into()),
    }
    Ok(bytes)
}
