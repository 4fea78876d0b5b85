//! Reading a code object's ELF file back from where the program loaded it.
//!
//! We keep no copy, because a framework loads hundreds of megabytes. The program may free or change the
//! original, so we take a checksum at the load, and compare it when a plugin asks for the bytes.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStringExt;

use rocscope_core::os::read_memory;
use rocscope_plugin::{CodeObjectInfo, Record};

/// No code object comes near this size, so a damaged trace cannot make us allocate more.
const MAX_BYTES: u64 = 4 << 30;
/// This bit is set in every checksum, because 0 means that there is none.
const IS_KNOWN: u64 = 1 << 32;
const CHECKSUM_BUFFER_BYTES: u64 = 256 * 1024;

/// The bytes of the code object with this definition. A code object that was loaded from memory can be
/// read only by the process that loaded it.
pub fn contents(definition: Record<'_>, is_own_process: bool) -> Result<Vec<u8>, String> {
    let uri = definition.text();
    let bytes =
        read(&uri, is_own_process).map_err(|cause| format!("cannot read {uri}: {cause}"))?;
    let expected = definition.payload::<CodeObjectInfo>().map_or(0, |info| info.checksum);
    if expected != 0 && expected != IS_KNOWN | u64::from(crc32fast::hash(&bytes)) {
        return Err(format!("{uri} has changed since it was loaded"));
    }
    Ok(bytes)
}

/// The checksum of some of this process's memory, if it is readable and not empty.
pub(crate) fn checksum_at(address: u64, bytes: u64) -> Option<u64> {
    let mut hasher = crc32fast::Hasher::new();
    let mut buffer = vec![0; bytes.min(CHECKSUM_BUFFER_BYTES) as usize];
    for offset in (0..bytes).step_by(CHECKSUM_BUFFER_BYTES as usize) {
        let part = &mut buffer[..(bytes - offset).min(CHECKSUM_BUFFER_BYTES) as usize];
        if !read_memory(address + offset, part) {
            return None;
        }
        hasher.update(part);
    }
    (bytes > 0).then(|| IS_KNOWN | u64::from(hasher.finalize()))
}

/// A URI is `file://PATH` or `memory://PID`, optionally followed by `#offset=N&size=N`.
fn read(uri: &str, is_own_process: bool) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let (location, parameters) = uri.split_once('#').unwrap_or((uri, ""));
    let offset = parameter(parameters, "offset=").unwrap_or(0);
    let size = parameter(parameters, "size=").unwrap_or(MAX_BYTES).min(MAX_BYTES);
    let mut bytes = Vec::new();
    match location.split_once("://") {
        Some(("file", path)) => {
            let path = OsString::from_vec(percent_encoding::percent_decode_str(path).collect());
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(offset))?;
            file.take(size).read_to_end(&mut bytes)?;
        }
        Some(("memory", _)) if is_own_process => {
            bytes.resize(size as usize, 0);
            if !read_memory(offset, &mut bytes) {
                return Err("that memory has been freed".into());
            }
        }
        Some(("memory", _)) => {
            return Err("it was in the program's memory; run the plugin live".into());
        }
        _ => return Err("that kind of URI is not known".into()),
    }
    Ok(bytes)
}

/// The value of one of a URI's parameters, which is decimal or hexadecimal.
fn parameter(parameters: &str, prefix: &str) -> Option<u64> {
    let value = parameters.split('&').find_map(|pair| pair.strip_prefix(prefix))?;
    match value.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => value.parse().ok(),
    }
}
