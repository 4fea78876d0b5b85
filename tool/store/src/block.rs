//! Logs: after the preamble, blocks end to end. A block holds records from one segment of one lane.
//!
//! ```text
//! 0   magic "BLK1"        4   CRC-32 of all that follows, payload included
//! 8   lane: u32           12  payload's bytes: u32
//! 16  the position in the lane of its first record: u64
//! 24  the position after its last, and after any unused words: u64
//! 32  payload
//! ```
//!
//! The positions are what make a record count once when it is both here and still in its lane.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use rocscope_core::Stream;

use crate::files::{self, MAX_SEGMENT_WORDS, PREAMBLE_BYTES, PREAMBLE_WORDS};
use crate::{Error, at, codec};

const MAGIC: [u8; 4] = *b"BLK1";
const HEADER_BYTES: usize = size_of::<Header>();
/// The checksum covers what follows it.
const CHECKED_FROM: usize = 8;
/// No word takes more when it is encoded.
const MAX_BYTES_PER_WORD: u64 = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    checksum: u32,
    lane: u32,
    payload_bytes: u32,
    start: u64,
    end: u64,
}

const _: () = assert!(HEADER_BYTES == 32);

pub(crate) struct Block {
    pub(crate) lane: u32,
    pub(crate) positions: Range<u64>,
    pub(crate) words: Vec<u64>,
}

/// Appends to a log.
pub(crate) struct LogWriter {
    path: PathBuf,
    stream: Stream,
    /// Where its last whole block ends. What a failed write left beyond that is written over.
    length: u64,
    bytes: Vec<u8>,
}

impl LogWriter {
    pub(crate) fn new(folder: &Path, stream: Stream, length: u64) -> Self {
        Self { path: files::log_path(folder, stream), stream, length, bytes: Vec::new() }
    }

    /// Seals some of a lane's words into a block.
    pub(crate) fn append(
        &mut self,
        lane: u32,
        positions: Range<u64>,
        words: &[u64],
    ) -> io::Result<()> {
        self.bytes.clear();
        if self.length == 0 {
            self.bytes.extend(bytemuck::cast_slice(&files::preamble(self.stream)));
        }
        let from = self.bytes.len();
        self.bytes.resize(from + HEADER_BYTES, 0);
        codec::encode(words, &mut self.bytes);
        let block = &mut self.bytes[from..];
        let payload_bytes = (block.len() - HEADER_BYTES) as u32;
        let header = Header {
            magic: MAGIC,
            checksum: 0,
            lane,
            payload_bytes,
            start: positions.start,
            end: positions.end,
        };
        block[..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
        let checksum = crc32fast::hash(&block[CHECKED_FROM..]);
        block[MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());

        // Opened each time: a program may close descriptors that it does not know, and reuse them.
        let file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        file.write_all_at(&self.bytes, self.length)?;
        self.length += self.bytes.len() as u64;
        Ok(())
    }
}

/// Reads a log, which may still be growing.
pub(crate) struct LogReader {
    pub(crate) path: PathBuf,
    /// Where the last whole block that was read ends.
    pub(crate) offset: u64,
    /// What follows `offset` is not a block, nor the beginning of one.
    pub(crate) is_damaged: bool,
    bytes: Vec<u8>,
}

impl LogReader {
    pub(crate) fn new(folder: &Path, stream: Stream) -> Self {
        Self {
            path: files::log_path(folder, stream),
            offset: 0,
            is_damaged: false,
            bytes: Vec::new(),
        }
    }

    /// Hands over each whole block that the log has now and that has not been read. A last block
    /// that is cut short is no damage: its records are still in their lane.
    pub(crate) fn read_new(
        &mut self,
        mut take: impl FnMut(Block) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(at(&self.path))?,
        };
        let length = file.metadata().map_err(at(&self.path))?.len();
        self.is_damaged = false;
        if self.offset == 0 && length >= PREAMBLE_BYTES {
            let preamble = files::read_words(&file, 0, PREAMBLE_WORDS).map_err(at(&self.path))?;
            self.is_damaged = files::check_preamble(&self.path, &preamble)?.is_none();
            self.offset = if self.is_damaged { 0 } else { PREAMBLE_BYTES };
        }
        while self.offset != 0 && self.offset < length {
            match self.next_block(&file).map_err(at(&self.path.clone()))? {
                Some(block) => take(block)?,
                None => break,
            }
        }
        Ok(())
    }

    fn next_block(&mut self, file: &File) -> io::Result<Option<Block>> {
        let mut header = Header::zeroed();
        if files::read_fully(file, self.offset, bytemuck::bytes_of_mut(&mut header))? < HEADER_BYTES
        {
            return Ok(None);
        }
        let words = header.end.wrapping_sub(header.start);
        self.is_damaged = header.magic != MAGIC
            || header.start > header.end
            || words > MAX_SEGMENT_WORDS
            || u64::from(header.payload_bytes) > words * MAX_BYTES_PER_WORD;
        if self.is_damaged {
            return Ok(None);
        }
        self.bytes.resize(HEADER_BYTES + header.payload_bytes as usize, 0);
        if files::read_fully(file, self.offset, &mut self.bytes)? < self.bytes.len() {
            return Ok(None);
        }
        let is_intact = crc32fast::hash(&self.bytes[CHECKED_FROM..]) == header.checksum;
        let Some(words) =
            is_intact.then(|| codec::decode(&self.bytes[HEADER_BYTES..], words as usize)).flatten()
        else {
            self.is_damaged = true;
            return Ok(None);
        };
        self.offset += self.bytes.len() as u64;
        Ok(Some(Block { lane: header.lane, positions: header.start..header.end, words }))
    }
}
