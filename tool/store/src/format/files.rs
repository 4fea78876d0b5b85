//! The names of a process's files, and the words that each begins with: a magic, the format's
//! version, and the stream with the process's [`Mark`]. All words are 64-bit and little-endian.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_core::buffer::ring::SEGMENTS;

use crate::{Error, at};

/// It rises with any change that an earlier reader would misread. Every version stays readable.
pub const FORMAT_VERSION: u64 = 2;

const MAGIC: u64 = u64::from_le_bytes(*b"rocscope");
pub(crate) const PREAMBLE_WORDS: usize = 3;
/// A version beyond this is damage, and not the work of a later release.
const LAST_VERSION: u64 = 255;
pub(crate) const STREAMS: [LogKind; 3] = [LogKind::Events, LogKind::Definitions, LogKind::Clock];

/// No lane's part is larger, so no length in a file can make a reader allocate more.
pub(crate) const MAX_PART_WORDS: u64 = 1 << 19;
pub(crate) const MAX_SEGMENT_WORDS: u64 = MAX_PART_WORDS / SEGMENTS;
// A block counts its records in 16 bits.
const _: () = assert!(MAX_SEGMENT_WORDS / 4 <= u16::MAX as u64);

pub(crate) fn stream_number(stream: LogKind) -> usize {
    match stream {
        LogKind::Events => 0,
        LogKind::Definitions => 1,
        LogKind::Clock => 2,
    }
}

/// A number that all the files of one process share, and that tells them from any other's. A run has
/// one too. It is the upper half of a file's third word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mark(pub(crate) u32);

impl Mark {
    /// That of every file of format 1.
    pub(crate) const NONE: Self = Self(0);

    /// The mark of whatever these bytes identify.
    pub(crate) fn new(identity: &[u8]) -> Self {
        Self(crc32fast::hash(identity).max(1))
    }

    /// That of the file which begins with these words, if it is one of ours.
    pub(crate) fn of(words: &[u64]) -> Option<Self> {
        match *words {
            [MAGIC, _, third, ..] => Some(Self((third >> 32) as u32)),
            _ => None,
        }
    }
}

pub(crate) fn preamble(stream: LogKind, mark: Mark) -> [u64; PREAMBLE_WORDS] {
    [MAGIC, FORMAT_VERSION, u64::from(mark.0) << 32 | stream_number(stream) as u64]
}

/// The stream of the file that begins with these words, or `None` if it is not ours or is not yet
/// written.
pub(crate) fn check_preamble(path: &Path, words: &[u64]) -> Result<Option<LogKind>, Error> {
    match *words {
        [MAGIC, found, ..] if (FORMAT_VERSION + 1..=LAST_VERSION).contains(&found) => {
            Err(Error::TooNew { path: path.to_owned(), found })
        }
        [MAGIC, 1..=FORMAT_VERSION, third, ..] => Ok(STREAMS.get(third as u32 as usize).copied()),
        _ => Ok(None),
    }
}

pub(crate) fn board_path(folder: &Path) -> PathBuf {
    folder.join("board")
}

pub(crate) fn lane_path(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("lane-{number}"))
}

pub(crate) fn log_path(folder: &Path, stream: LogKind, number: u32) -> PathBuf {
    folder.join(format!("{}{number}", log_prefix(stream)))
}

fn log_prefix(stream: LogKind) -> &'static str {
    ["events-", "definitions-", "clock-"][stream_number(stream)]
}

/// Whether a process has files of this name.
pub(crate) fn is_own_name(name: &str) -> bool {
    let is_numbered =
        |prefix| name.strip_prefix(prefix).is_some_and(|it| it.parse::<u32>().is_ok());
    name == "board" || is_numbered("lane-") || STREAMS.map(log_prefix).into_iter().any(is_numbered)
}

/// The numbers of the lanes in a folder, in order.
pub(crate) fn lane_numbers(folder: &Path) -> Result<Vec<u32>, Error> {
    numbers(folder, "lane-")
}

/// The numbers of a stream's logs, in order.
pub(crate) fn log_numbers(folder: &Path, stream: LogKind) -> Result<Vec<u32>, Error> {
    numbers(folder, log_prefix(stream))
}

fn numbers(folder: &Path, prefix: &str) -> Result<Vec<u32>, Error> {
    let names = folder
        .read_dir()
        .map_err(at(folder))?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut numbers: Vec<u32> =
        names.filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

/// Opens a file to read. If a pipe has been put in its place, that does not wait for a writer.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Up to `count` words from word `start` on: fewer if the file ends first.
pub(crate) fn read_words(file: &File, start: u64, count: usize) -> io::Result<Vec<u64>> {
    let mut words = vec![0; count];
    let filled = read_fully(file, 8 * start, bytemuck::cast_slice_mut(&mut words))?;
    words.truncate(filled / 8);
    Ok(words)
}

/// Fills as much of `bytes` as the file has, and returns how much that is.
pub(crate) fn read_fully(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            more => filled += more,
        }
    }
    Ok(filled)
}

/// Puts a new file in another's place. That is never truncated: where locks do not work the process
/// may be alive, and would get SIGBUS.
pub(crate) fn replace(path: &Path, words: &[u64]) -> Result<(), Error> {
    let new = path.with_extension("new");
    std::fs::write(&new, bytemuck::cast_slice(words))
        .and_then(|()| std::fs::rename(&new, path))
        .inspect_err(|_| drop(std::fs::remove_file(&new)))
        .map_err(at(path))
}
