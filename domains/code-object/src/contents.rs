//! Reading a code object's ELF file back from where the program loaded it.
//!
//! We keep no copy, because a framework loads hundreds of megabytes. The program may free or change the
//! original, so we take a checksum at the load, and compare it when a plugin asks for the bytes.
//! The traced process first tries the memory that the runtime read them from, since a file may have
//! been deleted or replaced.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rocscope_core::os::{lock, read_memory};
use rocscope_plugin::{CodeObjectInfo, Record};

/// No code object comes near this size, so a damaged trace cannot make us allocate more.
const MAX_BYTES: u64 = 4 << 30;
/// This bit is set in every checksum, because 0 means that there is none.
const IS_KNOWN: u64 = 1 << 32;
const CHECKSUM_BUFFER_BYTES: u64 = 256 * 1024;
/// The bytes that a path in a URI has escaped.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Where the runtime read each loaded code object from, by its id.
static SOURCES: Mutex<BTreeMap<u64, Range<u64>>> = Mutex::new(BTreeMap::new());

/// The bytes of the code object with this definition. A code object that was loaded from memory can be
/// read only by the process that loaded it.
pub fn contents(definition: Record<'_>, is_own_process: bool) -> Result<Vec<u8>, String> {
    let info: CodeObjectInfo = definition.payload().unwrap_or_default();
    let is_intact = |bytes: &Vec<u8>| info.checksum == IS_KNOWN | u64::from(crc32fast::hash(bytes));
    if is_own_process && let Some(bytes) = read_source(info.id).filter(is_intact) {
        return Ok(bytes);
    }
    let uri = definition.text();
    let bytes =
        read(&uri, is_own_process).map_err(|cause| format!("cannot read {uri}: {cause}"))?;
    if info.checksum != 0 && !is_intact(&bytes) {
        return Err(format!("{uri} has changed since it was loaded"));
    }
    Ok(bytes)
}

/// Notes where the runtime has read a code object from. Returns the checksum of that memory, or 0.
pub(crate) fn remember_source(id: u64, address: u64, bytes: u64) -> u64 {
    let Some(checksum) = checksum_at(address, bytes) else { return 0 };
    lock(&SOURCES).insert(id, address..address + bytes);
    checksum
}

pub(crate) fn forget_source(id: u64) {
    lock(&SOURCES).remove(&id);
}

/// The right URI of a code object at this address, if the runtime has got it wrong. The runtime takes
/// `/proc/self/exe` for the program's file, but that is the dynamic linker if the program was started
/// through it. The offset is still the program's.
pub(crate) fn corrected_uri(uri: &[u8], address: u64) -> Option<Vec<u8>> {
    let (path, parameters) = str::from_utf8(uri).ok()?.strip_prefix("file://")?.split_once('#')?;
    let name = path.rsplit('/').next()?;
    if !name.starts_with("ld-") || !name.contains(".so") {
        return None;
    }
    let maps = std::fs::read("/proc/thread-self/maps").ok()?;
    let path = maps.split(|byte| *byte == b'\n').find_map(|line| mapped_path(line, address))?;
    Some(format!("file://{}#{parameters}", percent_encode(path, ESCAPED)).into())
}

/// The path in a line of a process's `maps`, if the line's range has the address.
fn mapped_path(line: &[u8], address: u64) -> Option<&[u8]> {
    let (fields, path) = line.split_at(line.iter().position(|byte| *byte == b'/')?);
    let (start, end) = str::from_utf8(fields).ok()?.split(' ').next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    range.contains(&address).then_some(path)
}

fn read_source(id: u64) -> Option<Vec<u8>> {
    let source = lock(&SOURCES).get(&id)?.clone();
    let mut bytes = vec![0; (source.end - source.start) as usize];
    read_memory(source.start, &mut bytes).then_some(bytes)
}

/// The checksum of some of this process's memory, if it is readable and not empty.
fn checksum_at(address: u64, bytes: u64) -> Option<u64> {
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
            // A pipe would wait for ever, and a device may have no end.
            if !std::fs::metadata(&path)?.is_file() {
                return Err("it is not a regular file".into());
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_regular_file_is_read() {
        let error = read("file:///dev/zero#size=8", false).unwrap_err();
        assert_eq!(error.to_string(), "it is not a regular file");
    }
}
