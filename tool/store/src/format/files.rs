//! The names of a process's files, and the [`Preamble`] that each of them begins with.
//!
//! A *word* is 64 bits, little-endian.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use rocscope_core::LogKind;
use rocscope_core::buffer::ring::SEGMENTS;
use rocscope_plugin::abi::HEADER_WORDS;

use crate::{Error, FORMAT_VERSION, with_path};

const MAGIC: u64 = u64::from_le_bytes(*b"rocscope");
pub(crate) const PREAMBLE_WORDS: usize = 3;
/// A version above this one is damage, and not the work of a later release.
const MAX_VERSION: u64 = 255;
const LANE_PREFIX: &str = "lane-";

/// The kinds of log. A kind's index here is its number in a preamble.
pub(crate) const LOG_KINDS: [LogKind; 3] = [LogKind::Events, LogKind::Definitions, LogKind::Clock];

/// No ring is larger, so no length in a file can make a reader allocate more.
pub(crate) const MAX_RING_WORDS: u64 = 1 << 19;
pub(crate) const MAX_SEGMENT_WORDS: u64 = MAX_RING_WORDS / SEGMENTS;
// A block counts its records in 16 bits.
const _: () = assert!(MAX_SEGMENT_WORDS / HEADER_WORDS as u64 <= u16::MAX as u64);

/// The `N` in the file name `lane-N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct LaneId(pub(crate) u32);

/// Identifies the process, or the run, that a file belongs to. It shows up a file that has been
/// copied in from another process's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OwnerId(pub(crate) u32);

impl OwnerId {
    /// Format 1 has no owners, so all of its files have this id.
    pub(crate) const NONE: Self = Self(0);

    /// Hashes a name that no other owner has.
    pub(crate) fn new(unique_name: &str) -> Self {
        Self(crc32fast::hash(unique_name.as_bytes()).max(1))
    }

    /// The owner of the file that begins with these words, if it is a trace file.
    pub(crate) fn of(words: &[u64]) -> Option<Self> {
        let [MAGIC, _, owner_and_kind, ..] = *words else { return None };
        Some(Self((owner_and_kind >> 32) as u32))
    }
}

/// A file's first three words: the magic, the format's version, and `owner << 32 | kind`.
#[derive(Clone, Copy)]
pub(crate) struct Preamble {
    pub(crate) version: u64,
    pub(crate) kind: LogKind,
    pub(crate) owner: OwnerId,
}

impl Preamble {
    /// The words that begin a new file.
    pub(crate) fn words(kind: LogKind, owner: OwnerId) -> [u64; PREAMBLE_WORDS] {
        let kind_number = LOG_KINDS.iter().take_while(|earlier| **earlier != kind).count();
        [MAGIC, FORMAT_VERSION, u64::from(owner.0) << 32 | kind_number as u64]
    }

    /// Returns `None` if the file is not a trace file, or has not been written yet.
    pub(crate) fn parse(path: &Path, words: &[u64]) -> Result<Option<Self>, Error> {
        let [MAGIC, version @ 1..=MAX_VERSION, owner_and_kind, ..] = *words else {
            return Ok(None);
        };
        if version > FORMAT_VERSION {
            return Err(Error::TooNew { path: path.to_owned(), found: version });
        }
        let owner = OwnerId((owner_and_kind >> 32) as u32);
        let kind = LOG_KINDS.get(owner_and_kind as u32 as usize);
        Ok(kind.map(|&kind| Self { version, kind, owner }))
    }
}

/// Whether a mapped file has its magic. A process writes the magic last, so a file without it is
/// still being made, or its process died while making it.
pub(crate) fn is_initialized(words: &[u64]) -> bool {
    words.first().is_some_and(|magic| *magic != 0)
}

pub(crate) fn board_path(folder: &Path) -> PathBuf {
    folder.join("board")
}

pub(crate) fn lane_path(folder: &Path, lane: LaneId) -> PathBuf {
    folder.join(format!("{LANE_PREFIX}{}", lane.0))
}

pub(crate) fn log_path(folder: &Path, kind: LogKind, number: u32) -> PathBuf {
    folder.join(format!("{}{number}", log_prefix(kind)))
}

fn log_prefix(kind: LogKind) -> &'static str {
    match kind {
        LogKind::Events => "events-",
        LogKind::Definitions => "definitions-",
        LogKind::Clock => "clock-",
    }
}

/// Whether this is the name of a board, a lane or a log.
pub(crate) fn is_trace_file(name: &str) -> bool {
    let mut prefixes = LOG_KINDS.map(log_prefix).into_iter().chain([LANE_PREFIX]);
    name == "board" || prefixes.any(|prefix| number_after(prefix, name).is_some())
}

/// The ids of the lanes in a folder, in order.
pub(crate) fn lane_ids(folder: &Path) -> Result<Vec<LaneId>, Error> {
    Ok(file_numbers(folder, LANE_PREFIX)?.into_iter().map(LaneId).collect())
}

/// The numbers of the logs of one kind in a folder, in order.
pub(crate) fn log_numbers(folder: &Path, kind: LogKind) -> Result<Vec<u32>, Error> {
    file_numbers(folder, log_prefix(kind))
}

fn file_numbers(folder: &Path, prefix: &str) -> Result<Vec<u32>, Error> {
    let entries = folder.read_dir().map_err(with_path(folder))?.flatten();
    let mut numbers: Vec<u32> =
        entries.filter_map(|entry| number_after(prefix, entry.file_name().to_str()?)).collect();
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

fn number_after(prefix: &str, name: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.parse().ok()
}

/// Opens a file for reading. It does not block if a FIFO has been put in the file's place.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Opens a file for reading and writing, and makes it if it is not there.
pub(crate) fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Reads the first `count` words of a file, or fewer if the file is shorter.
pub(crate) fn read_first_words(path: &Path, count: usize) -> io::Result<Vec<u64>> {
    read_words(&open(path)?, 0, count)
}

/// Reads `count` words from word `start` on, or fewer if the file ends first.
pub(crate) fn read_words(file: &File, start: u64, count: usize) -> io::Result<Vec<u64>> {
    let mut words = vec![0; count];
    let filled = read_up_to(file, 8 * start, bytemuck::cast_slice_mut(&mut words))?;
    words.truncate(filled / 8);
    Ok(words)
}

/// Fills as much of `bytes` as the file has, and returns how much that is.
pub(crate) fn read_up_to(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            more => filled += more,
        }
    }
    Ok(filled)
}

/// Replaces a file by renaming a new one over it. The old file must not be truncated: where locks
/// do not work its process may still have it mapped, and would get SIGBUS.
pub(crate) fn replace(path: &Path, words: &[u64]) -> Result<(), Error> {
    let new = path.with_extension("new");
    let written = std::fs::write(&new, bytemuck::cast_slice(words));
    let renamed = written.and_then(|()| std::fs::rename(&new, path));
    if renamed.is_err() {
        let _ = std::fs::remove_file(&new);
    }
    renamed.map_err(with_path(path))
}
