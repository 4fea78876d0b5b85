//! Logs: the files that blocks are appended to, and finding those again.
//!
//! ```text
//! 0    the preamble
//! 24   by domain, how many of the stream's records may be gone: 16 of u64
//! 152  the CRC-32 of all before it, or in format 1 of the counts alone: u64
//! 160  blocks, end to end
//! ```
//!
//! A stream has one log, numbered 0, unless the flight recorder begins new ones and deletes the old.
//! A log of events counts the records of all earlier logs. A log of definitions that the flight
//! recorder has rewritten counts all that it had dropped by then, from any log.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_plugin::abi::MAX_DOMAINS;

use crate::format::block::{HEADER_BYTES, Header, MAGIC};
use crate::format::block_stats::Counts;
use crate::format::damage::{Damages, Harm};
use crate::format::files::{self, Mark, PREAMBLE_WORDS};
use crate::{Error, at};

const HEAD_WORDS: usize = PREAMBLE_WORDS + MAX_DOMAINS + 1;
pub(crate) const HEAD_BYTES: u64 = 8 * HEAD_WORDS as u64;
/// How much is read at a time in the search for a block.
const SEARCH_BYTES: usize = 64 * 1024;

/// Appends to a log.
pub(crate) struct LogWriter {
    pub(crate) path: PathBuf,
    head: Vec<u64>,
    /// Where its last whole block ends, or 0 while there is no file.
    pub(crate) length: u64,
}

impl LogWriter {
    pub(crate) fn new(
        folder: &Path,
        stream: LogKind,
        mark: Mark,
        number: u32,
        gone: &Counts,
    ) -> Self {
        let head = head(&files::preamble(stream, mark), gone);
        Self { path: files::log_path(folder, stream, number), head, length: 0 }
    }

    /// Changes the counts of a log that no reader can know of yet.
    pub(crate) fn rewrite_head(&mut self, gone: &Counts) -> io::Result<()> {
        self.head = head(&self.head[..PREAMBLE_WORDS], gone);
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(bytemuck::cast_slice(&self.head), 0)
    }

    pub(crate) fn append(&mut self, block: &[u8]) -> io::Result<()> {
        // Opened each time, so that a file which is deleted takes no more of the disk.
        let is_new = self.length == 0;
        let file = File::options().write(true).create(is_new).truncate(false).open(&self.path)?;
        if is_new {
            file.write_all_at(bytemuck::cast_slice(&self.head), 0)?;
            self.length = HEAD_BYTES;
        }
        // Half a block would otherwise stick out from behind the next, and pass for damage.
        file.write_all_at(block, self.length).inspect_err(|_| drop(file.set_len(self.length)))?;
        self.length += block.len() as u64;
        Ok(())
    }
}

fn head(preamble: &[u64], gone: &Counts) -> Vec<u64> {
    let mut words = [preamble, gone].concat();
    words.push(checksum(&words));
    words
}

fn checksum(words: &[u64]) -> u64 {
    crc32fast::hash(bytemuck::cast_slice(words)).into()
}

/// What a log's head says.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) mark: Mark,
    pub(crate) gone: Counts,
}

/// A log that is being read. It stays readable if the flight recorder deletes it.
pub(crate) struct OpenLog {
    pub(crate) path: PathBuf,
    file: File,
    length: u64,
    /// It changes when the flight recorder puts a new log in this one's place.
    pub(crate) inode: u64,
}

impl OpenLog {
    /// There is none if it has been deleted, or cannot be read.
    pub(crate) fn open(path: PathBuf, damages: &mut Damages) -> Result<Option<Self>, Error> {
        let opened = files::open(&path).and_then(|file| Ok((file.metadata()?, file)));
        let opened = damages.excuse(&path, opened)?;
        Ok(opened.map(|(facts, file)| Self { path, file, length: facts.len(), inode: facts.ino() }))
    }

    /// Its head, if that is whole and sound. A log whose head is damaged may still have blocks.
    pub(crate) fn read_head(&self, damages: &mut Damages) -> Result<Option<Head>, Error> {
        let words = files::read_words(&self.file, 0, HEAD_WORDS).map_err(at(&self.path))?;
        let is_ours = files::check_preamble(&self.path, &words)?.is_some();
        // A shorter one is being made, or its process died in that.
        let Some((stored, rest)) = words.split_last().filter(|_| words.len() == HEAD_WORDS) else {
            return Ok(None);
        };
        let counts = &rest[PREAMBLE_WORDS..];
        let is_format_1 = rest[1] == 1;
        if !is_ours || checksum(if is_format_1 { counts } else { rest }) != *stored {
            damages.add(&self.path, Harm::Corrupt { offset: 0 });
            return Ok(None);
        }
        let mark = Mark::of(rest).filter(|_| !is_format_1).unwrap_or(Mark::NONE);
        Ok(Counts::try_from(counts).ok().map(|gone| Head { mark, gone }))
    }

    /// Hands over the header and the offset of each whole block from `offset` on. Returns where the
    /// next may begin. A last block that is cut short is no damage in itself: if its process died in
    /// writing it, its records are still in their lane.
    pub(crate) fn scan(
        &self,
        mut offset: u64,
        damages: &mut Damages,
        mut take: impl FnMut(Header, u64),
    ) -> Result<u64, Error> {
        let mut scan = || {
            let (mut bytes, mut window) = ([0; HEADER_BYTES], Vec::new());
            while offset + HEADER_BYTES as u64 <= self.length {
                let filled = files::read_fully(&self.file, offset, &mut bytes)?;
                let Some(header) = Header::parse(&bytes[..filled]) else {
                    damages.add(&self.path, Harm::Corrupt { offset });
                    offset = self.search(offset + 1, &mut window)?;
                    continue;
                };
                let end = offset + HEADER_BYTES as u64 + u64::from(header.payload_bytes);
                if end > self.length {
                    break;
                }
                take(header, offset);
                offset = end;
            }
            Ok(())
        };
        let scanned = scan();
        damages.excuse(&self.path, scanned)?;
        Ok(offset)
    }

    /// Where the next sound header is, or the end.
    fn search(&self, mut offset: u64, window: &mut Vec<u8>) -> io::Result<u64> {
        // Small at first, so that much small damage costs no more than its size.
        let mut step = HEADER_BYTES;
        while offset < self.length {
            window.resize(step + HEADER_BYTES, 0);
            let filled = files::read_fully(&self.file, offset, window)?;
            let is_header = |at: &usize| {
                window[*at] == MAGIC[0] && Header::parse(&window[*at..filled]).is_some()
            };
            if let Some(at) = (0..step.min(filled)).find(is_header) {
                return Ok(offset + at as u64);
            }
            offset += step as u64;
            step = (2 * step).min(SEARCH_BYTES);
        }
        Ok(self.length)
    }

    /// The records of the block at this offset, unless it is damaged.
    pub(crate) fn records(
        &self,
        header: &Header,
        offset: u64,
        damages: &mut Damages,
    ) -> Result<Option<Vec<u64>>, Error> {
        let mut payload = vec![0; header.payload_bytes as usize];
        let read = self.file.read_exact_at(&mut payload, offset + HEADER_BYTES as u64);
        let words = damages.excuse(&self.path, read)?.and_then(|()| header.open(&payload));
        if words.is_none() {
            damages.add(&self.path, Harm::Corrupt { offset });
        }
        Ok(words)
    }
}
