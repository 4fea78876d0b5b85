//! The names of a process's files, and the words that each begins with: a magic, the format's
//! version, and the stream. All words are 64-bit and little-endian.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rocscope_core::Stream;
use rocscope_core::lane::{self, LANE_HEADER_WORDS, Layout};
use rocscope_core::ring::{self, SEGMENTS};

use crate::{Error, at};

/// It rises with any change that an earlier reader would misread. Every version stays readable.
pub const FORMAT_VERSION: u64 = 1;

const MAGIC: u64 = u64::from_le_bytes(*b"rocscope");
pub(crate) const PREAMBLE_WORDS: usize = 3;
pub(crate) const PREAMBLE_BYTES: u64 = 8 * PREAMBLE_WORDS as u64;
pub(crate) const STREAMS: [Stream; 3] = [Stream::Events, Stream::Definitions, Stream::Clock];

/// No lane's part is larger, so no length in a file can make a reader allocate more.
const MAX_PART_WORDS: u64 = 1 << 20;
pub(crate) const MAX_SEGMENT_WORDS: u64 = MAX_PART_WORDS / SEGMENTS;

pub(crate) fn stream_number(stream: Stream) -> usize {
    match stream {
        Stream::Events => 0,
        Stream::Definitions => 1,
        Stream::Clock => 2,
    }
}

pub(crate) fn preamble(stream: Stream) -> [u64; PREAMBLE_WORDS] {
    [MAGIC, FORMAT_VERSION, stream_number(stream) as u64]
}

/// The stream of the file that begins with these words, or `None` if it is not ours or is not yet
/// written.
pub(crate) fn check_preamble(path: &Path, words: &[u64]) -> Result<Option<Stream>, Error> {
    match *words {
        [MAGIC, found, ..] if found > FORMAT_VERSION => {
            Err(Error::TooNew { path: path.to_owned(), found })
        }
        [MAGIC, 1..=FORMAT_VERSION, stream, ..] => Ok(STREAMS.get(stream as usize).copied()),
        _ => Ok(None),
    }
}

pub(crate) fn board_path(folder: &Path) -> PathBuf {
    folder.join("board")
}

pub(crate) fn lane_path(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("lane-{number}"))
}

pub(crate) fn log_path(folder: &Path, stream: Stream) -> PathBuf {
    folder.join(["events", "definitions", "clock"][stream_number(stream)])
}

/// The numbers of the lanes in a folder, in order.
pub(crate) fn lane_numbers(folder: &Path) -> Result<Vec<u32>, Error> {
    let names = folder
        .read_dir()
        .map_err(at(folder))?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut numbers: Vec<u32> =
        names.filter_map(|name| name.strip_prefix("lane-")?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Whether the process is alive. It holds a lock on its board for as long as it has that mapped,
/// which unlike a process id means the same inside and outside a container.
pub(crate) fn is_alive(folder: &Path) -> bool {
    File::open(board_path(folder))
        .is_ok_and(|board| matches!(board.try_lock_shared(), Err(TryLockError::WouldBlock)))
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

/// Puts a new file in another's place. That is never truncated: where locks do not work the process may be alive, and would get SIGBUS.
pub(crate) fn replace(path: &Path, words: &[u64]) -> Result<(), Error> {
    let new = path.with_extension("new");
    std::fs::write(&new, bytemuck::cast_slice(words))
        .and_then(|()| std::fs::rename(&new, path))
        .map_err(at(path))
}

/// A lane's file, as it was at one moment.
pub(crate) struct LaneFile {
    pub(crate) number: u32,
    pub(crate) stream: Stream,
    pub(crate) layout: Layout,
    /// Its header, and its open ranges if it has any.
    pub(crate) words: Vec<u64>,
    pub(crate) path: PathBuf,
}

impl LaneFile {
    /// Reads a lane. There is none if it is damaged, or its process died in making it.
    pub(crate) fn read(folder: &Path, number: u32) -> Result<Option<Self>, Error> {
        let path = lane_path(folder, number);
        let file = match File::open(&path) {
            // A lane that the disk had no room for is removed again.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(at(&path))?,
        };
        let mut words = read_words(&file, 0, LANE_HEADER_WORDS).map_err(at(&path))?;
        let Some(stream) =
            check_preamble(&path, &words)?.filter(|_| words.len() == LANE_HEADER_WORDS)
        else {
            return Ok(None);
        };
        let (range_words, ring_words) = (words[lane::RANGE_AREA_WORDS], words[lane::RING_WORDS]);
        if range_words > MAX_PART_WORDS
            || !(SEGMENTS..=MAX_PART_WORDS).contains(&ring_words)
            || !ring_words.is_power_of_two()
        {
            return Ok(None);
        }
        let layout = Layout { range_words: range_words as usize, ring_words: ring_words as usize };
        if ring::unpack(words[lane::PUBLISHED]).1 != 0 {
            words.extend(
                read_words(&file, LANE_HEADER_WORDS as u64, layout.range_words)
                    .map_err(at(&path))?,
            );
            words.truncate(lane::used_words(&words));
        }
        Ok(Some(Self { number, stream, layout, words, path }))
    }

    pub(crate) fn head(&self) -> u64 {
        ring::unpack(self.words[lane::PUBLISHED]).0
    }

    pub(crate) fn tail(&self) -> u64 {
        self.words[lane::TAIL]
    }

    /// Copies the ring from `start` to the head or to the end of that segment, and returns that end
    /// too. It gives nothing if the writer has freed those words since, which may have let the
    /// thread overwrite them; they are then in the log.
    pub(crate) fn copy_segment(&self, start: u64) -> Result<Option<(Vec<u64>, u64)>, Error> {
        let capacity = self.layout.ring_words as u64;
        let end = self.head().min(ring::segment_end(start, capacity));
        let copy = || {
            let file = match File::open(&self.path) {
                // The process has died and been settled since.
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                opened => opened?,
            };
            let words = read_words(
                &file,
                self.layout.ring_start() as u64 + start % capacity,
                (end - start) as usize,
            )?;
            let is_freed =
                read_words(&file, lane::TAIL as u64, 1)?.first().is_some_and(|tail| *tail > start);
            io::Result::Ok((!is_freed).then_some((words, end)))
        };
        copy().map_err(at(&self.path))
    }
}
