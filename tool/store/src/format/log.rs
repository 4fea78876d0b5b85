//! A log: a file that blocks are appended to.
//!
//! ```text
//! 0    the preamble
//! 24   how many records of each domain the flight recorder may have deleted: 32 of u64
//! 280  the CRC-32 of all the bytes before it: u64
//! 288  blocks, end to end
//! ```
//!
//! Format 1 counts 16 domains, so its blocks begin at byte 160. Its checksum covers only the counts.
//!
//! A process has one log of each kind, numbered 0, unless the flight recorder begins new logs and
//! deletes old ones. A log of events counts the records of all earlier logs. A log of definitions
//! that the flight recorder has rewritten counts all that had been dropped by then, from any log.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_plugin::abi::MAX_DOMAINS;

use super::block::{self, BlockHeader};
use super::block_stats::DomainCounts;
use super::damage::{DamageKind, DamageList};
use super::files::{self, OwnerId, PREAMBLE_WORDS, Preamble};
use crate::{Error, with_path};

const HEADER_WORDS: usize = PREAMBLE_WORDS + MAX_DOMAINS + 1;
const FORMAT_1_HEADER_WORDS: usize = PREAMBLE_WORDS + 16 + 1;
pub(crate) const HEADER_BYTES: u64 = 8 * HEADER_WORDS as u64;
/// The most that one read takes in the search for a block after damage.
const MAX_SEARCH_BYTES: usize = 64 * 1024;

fn checksum(words: &[u64]) -> u64 {
    crc32fast::hash(bytemuck::cast_slice(words)).into()
}

/// Appends to a log. The file is made by the first append.
pub(crate) struct LogWriter {
    path: PathBuf,
    preamble: [u64; PREAMBLE_WORDS],
    deleted: DomainCounts,
    /// Where the last whole block ends, or 0 while there is no file.
    length: u64,
}

impl LogWriter {
    pub(crate) fn new(path: PathBuf, kind: LogKind, owner: OwnerId, deleted: DomainCounts) -> Self {
        Self { path, preamble: Preamble::words(kind, owner), deleted, length: 0 }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn has_file(&self) -> bool {
        self.length > 0
    }

    /// Continues an existing log whose whole blocks end at this offset. A torn block after them is
    /// cut off. If the log's own header is torn, the next append writes the header again.
    pub(crate) fn resume_at(&mut self, offset: u64) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        if file.metadata()?.len() >= offset {
            file.set_len(offset)?;
            self.length = offset;
        }
        Ok(())
    }

    /// Changes the counts in the header. No reader may know of the log yet.
    pub(crate) fn set_deleted(&mut self, deleted: DomainCounts) -> io::Result<()> {
        self.deleted = deleted;
        self.write_header(&File::options().write(true).open(&self.path)?)
    }

    fn write_header(&self, file: &File) -> io::Result<()> {
        let mut words = [&self.preamble[..], &self.deleted].concat();
        words.push(checksum(&words));
        file.write_all_at(bytemuck::cast_slice(&words), 0)
    }

    pub(crate) fn append(&mut self, block: &[u8]) -> io::Result<()> {
        // The file is opened each time, so that a deleted log takes no more of the disk.
        let is_new = !self.has_file();
        let file = File::options().write(true).create(is_new).truncate(false).open(&self.path)?;
        if is_new {
            self.write_header(&file)?;
            self.length = HEADER_BYTES;
        }
        if let Err(error) = file.write_all_at(block, self.length) {
            // The written part could stick out behind a shorter next block, and look like damage.
            let _ = file.set_len(self.length);
            return Err(error);
        }
        self.length += block.len() as u64;
        Ok(())
    }
}

/// What a log says of itself.
pub(crate) struct LogHeader {
    /// It is `None` if the header is torn or damaged. The log may still have good blocks.
    pub(crate) owner: Option<OwnerId>,
    pub(crate) deleted: DomainCounts,
    /// The offset at which to look for the first block.
    pub(crate) first_block: u64,
}

/// A block's header, and the block's offset in its log.
#[derive(Clone, Copy)]
pub(crate) struct LoggedBlock {
    pub(crate) header: BlockHeader,
    offset: u64,
}

/// Reads a log as it was when it was opened. It goes on working if the log is deleted.
pub(crate) struct LogReader {
    path: PathBuf,
    file: File,
    metadata: Metadata,
}

impl LogReader {
    /// Returns `None` if the log has been deleted, or cannot be read.
    pub(crate) fn open(path: PathBuf, damage: &mut DamageList) -> Result<Option<Self>, Error> {
        let opened = files::open(&path).and_then(|file| Ok((file.metadata()?, file)));
        Ok(damage.tolerate(&path, opened)?.map(|(metadata, file)| Self { path, file, metadata }))
    }

    /// The inode tells a log from a rewritten one that has taken its name.
    pub(crate) fn inode(&self) -> u64 {
        self.metadata.ino()
    }

    pub(crate) fn read_header(&self, damage: &mut DamageList) -> Result<LogHeader, Error> {
        let words =
            files::read_words(&self.file, 0, HEADER_WORDS).map_err(with_path(&self.path))?;
        let preamble = Preamble::parse(&self.path, &words)?;
        let is_format_1 = preamble.is_some_and(|preamble| preamble.version == 1);
        let length = if is_format_1 { FORMAT_1_HEADER_WORDS } else { HEADER_WORDS };
        let mut header =
            LogHeader { owner: None, deleted: [0; MAX_DOMAINS], first_block: 8 * length as u64 };
        // A torn header is no damage: the process is writing it, or died while writing it.
        let Some([covered @ .., stored_checksum]) = words.get(..length) else { return Ok(header) };
        let counts = &covered[PREAMBLE_WORDS..];
        let is_intact = checksum(if is_format_1 { counts } else { covered }) == *stored_checksum;
        if let Some(preamble) = preamble.filter(|_| is_intact) {
            header.owner = Some(if is_format_1 { OwnerId::NONE } else { preamble.owner });
            header.deleted[..counts.len()].copy_from_slice(counts);
        } else {
            damage.add(&self.path, DamageKind::Corrupt { offset: 0 });
            // The version may be wrong too, so the search begins where the shorter header ends.
            header.first_block = 8 * FORMAT_1_HEADER_WORDS as u64;
        }
        Ok(header)
    }

    /// Lists the whole blocks from `offset` on, and moves `offset` to where the next one will begin.
    ///
    /// A torn last block is no damage. If its process died while writing it, its records are still
    /// in their lane.
    pub(crate) fn scan(
        &self,
        offset: &mut u64,
        damage: &mut DamageList,
    ) -> Result<Vec<LoggedBlock>, Error> {
        let mut blocks = Vec::new();
        loop {
            let next = self.next_block(offset, damage);
            let Some(block) = damage.tolerate(&self.path, next)?.flatten() else {
                return Ok(blocks);
            };
            *offset += block.header.block_bytes();
            blocks.push(block);
        }
    }

    /// Moves `offset` past any damage, and returns the block there if it is whole.
    fn next_block(
        &self,
        offset: &mut u64,
        damage: &mut DamageList,
    ) -> io::Result<Option<LoggedBlock>> {
        let mut bytes = [0; block::HEADER_BYTES];
        while *offset < self.metadata.len() {
            let remaining = self.metadata.len() - *offset;
            let filled = files::read_up_to(&self.file, *offset, &mut bytes)?;
            if remaining < block::header_size(&bytes) as u64 {
                break;
            }
            if let Some(header) = BlockHeader::parse(&bytes[..filled]) {
                let is_whole = header.block_bytes() <= remaining;
                return Ok(is_whole.then_some(LoggedBlock { header, offset: *offset }));
            }
            damage.add(&self.path, DamageKind::Corrupt { offset: *offset });
            *offset = self.search(*offset + 1)?;
        }
        Ok(None)
    }

    /// Finds the next valid block header from `offset` on, or else the end of the log.
    fn search(&self, mut offset: u64) -> io::Result<u64> {
        // The step starts small, so that many small faults cost no more than their total size.
        let mut step = block::HEADER_BYTES;
        while offset < self.metadata.len() {
            let mut window = vec![0; step + block::HEADER_BYTES];
            let filled = files::read_up_to(&self.file, offset, &mut window)?;
            let is_header = |index: &usize| BlockHeader::parse(&window[*index..filled]).is_some();
            if let Some(index) = (0..step.min(filled)).find(is_header) {
                return Ok(offset + index as u64);
            }
            offset += step as u64;
            step = (2 * step).min(MAX_SEARCH_BYTES);
        }
        Ok(self.metadata.len())
    }

    /// Reads and decodes a block. There are no records if it is damaged.
    pub(crate) fn records(
        &self,
        block: &LoggedBlock,
        damage: &mut DamageList,
    ) -> Result<Option<Vec<u64>>, Error> {
        let mut bytes = vec![0; block.header.block_bytes() as usize];
        let read = self.file.read_exact_at(&mut bytes, block.offset);
        let records = damage.tolerate(&self.path, read)?.and_then(|()| block.header.decode(&bytes));
        if records.is_none() {
            damage.add(&self.path, DamageKind::Corrupt { offset: block.offset });
        }
        Ok(records)
    }
}
