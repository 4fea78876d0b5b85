//! The process's mappings of code, as the kernel lists them.
//!
//! The dynamic linker's own list can only be read under its lock, and has relative paths.

use std::ops::Range;

/// A mapping of executable memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) range: Range<u64>,
    /// The offset of its start in its file.
    pub(crate) offset: u64,
    pub(crate) inode: u64,
    /// It is empty for memory that is in no file.
    pub(crate) path: Vec<u8>,
    /// The file has been removed or replaced.
    pub(crate) is_deleted: bool,
    /// Where the first bytes of the same file are mapped.
    pub(crate) file_start: Option<u64>,
}

impl Mapping {
    pub(crate) fn file_name(&self) -> &[u8] {
        self.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }
}

/// The executable mappings, in the order of their addresses.
pub(crate) fn read() -> Option<Vec<Mapping>> {
    // The process's own list is empty once its main thread has ended.
    let text = std::fs::read("/proc/thread-self/maps");
    Some(parse(&text.or_else(|_| std::fs::read("/proc/self/maps")).ok()?))
}

pub(crate) fn parse(text: &[u8]) -> Vec<Mapping> {
    let mut executable = Vec::new();
    let mut last_start: Option<Mapping> = None;
    for (mut mapping, is_executable) in text.split(|byte| *byte == b'\n').filter_map(parse_line) {
        if mapping.offset == 0 && !mapping.path.is_empty() {
            last_start = Some(mapping.clone());
        }
        if is_executable {
            let start = last_start.as_ref().filter(|start| start.path == mapping.path);
            mapping.file_start = start.map(|start| start.range.start);
            executable.push(mapping);
        }
    }
    executable
}

/// A line is `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
fn parse_line(line: &[u8]) -> Option<(Mapping, bool)> {
    let mut columns = line.splitn(6, |byte| *byte == b' ');
    let mut next = || str::from_utf8(columns.next()?).ok();
    let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    let is_executable = next()?.contains('x');
    let offset = hexadecimal(next()?)?;
    let _device = next()?;
    let inode = next()?.parse().ok()?;
    let path = columns.next().unwrap_or_default().trim_ascii_start();
    let deleted_path = path.strip_suffix(b" (deleted)");
    let mapping = Mapping {
        range: hexadecimal(start)?..hexadecimal(end)?,
        offset,
        inode,
        path: deleted_path.unwrap_or(path).to_vec(),
        is_deleted: deleted_path.is_some(),
        file_start: None,
    };
    Some((mapping, is_executable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_listed_with_the_start_of_its_file() {
        let mappings = parse(
            b"1000-2000 r--p 00000000 fe:01 7     /my lib/a.so (deleted)\n\
              2000-3000 r-xp 00001000 fe:01 7     /my lib/a.so (deleted)\n\
              5000-6000 rwxp 00000000 00:00 0 \n",
        );
        let [library, generated] = &mappings[..] else { panic!("{mappings:?}") };
        assert_eq!((library.file_start, library.offset), (Some(0x1000), 0x1000));
        assert_eq!((&library.path[..], library.is_deleted), (&b"/my lib/a.so"[..], true));
        assert_eq!((generated.file_start, generated.range.clone()), (None, 0x5000..0x6000));
    }
}
