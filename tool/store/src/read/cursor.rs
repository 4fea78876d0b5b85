//! Finding each record of one kind exactly once, while the process may still be writing.
//!
//! The writer appends a block to the log, then frees its words in the ring. A reader copies the
//! rings, then opens the logs. So whatever the reader misses in a ring is already in a log, or was
//! lost and counted. A record that it finds in both places has the same position in both.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use rocscope_core::LogKind;
use rustc_hash::FxHashMap;

use super::chunk::Chunk;
use super::mappings::Mappings;
use crate::format::block_stats::DomainCounts;
use crate::format::damage::{DamageKind, DamageList};
use crate::format::files::{self, LaneId, OwnerId};
use crate::format::log::{LogHeader, LogReader, LogWriter};
use crate::{Error, with_path};

/// How far the records of one kind have been read.
pub(crate) struct Cursor {
    folder: PathBuf,
    kind: LogKind,
    scan_end: Option<ScanEnd>,
    /// The number of the oldest log that still exists.
    oldest_log: u32,
    /// The records that the flight recorder has deleted.
    deleted: DomainCounts,
    /// For each lane, the position up to which chunks have been returned.
    read_up_to: FxHashMap<LaneId, u64>,
    /// For each lane, the position up to which the logs have had blocks.
    logged_up_to: FxHashMap<LaneId, u64>,
}

/// The last log that was scanned, and the offset at which its next block will be.
#[derive(Clone, Copy)]
struct ScanEnd {
    number: u32,
    inode: u64,
    offset: u64,
}

/// The rings and the logs of one kind at one moment. The logs are open, so they stay readable if the
/// flight recorder deletes them.
pub(crate) struct Sources {
    ring_chunks: Vec<Chunk>,
    /// Oldest first.
    logs: Vec<OpenLog>,
}

struct OpenLog {
    number: u32,
    header: LogHeader,
    reader: LogReader,
}

impl Sources {
    pub(crate) fn drop_logs_before(&mut self, number: u32) {
        self.logs.retain(|log| log.number >= number);
    }
}

impl Cursor {
    pub(crate) fn new(process_folder: &Path, kind: LogKind) -> Self {
        Self {
            folder: process_folder.to_owned(),
            kind,
            scan_end: None,
            oldest_log: 0,
            deleted: DomainCounts::default(),
            read_up_to: FxHashMap::default(),
            logged_up_to: FxHashMap::default(),
        }
    }

    pub(crate) fn oldest_log(&self) -> u32 {
        self.oldest_log
    }

    pub(crate) fn deleted(&self) -> DomainCounts {
        self.deleted
    }

    /// Copies the rings and opens the logs. This is quick, so it can keep up with the flight recorder.
    pub(crate) fn open(
        &self,
        mappings: &Mappings,
        damage: &mut DamageList,
    ) -> Result<Sources, Error> {
        let mut ring_chunks = Vec::new();
        for lane in mappings.lanes_of(self.kind) {
            let start = self.read_up_to.get(&lane.id()).copied().unwrap_or(0);
            let copied = lane.copy_ring(start, damage, |positions, words| {
                ring_chunks.push(Chunk::in_ring(lane.id(), positions, words));
            });
            damage.tolerate(&files::lane_path(mappings.board.folder(), lane.id()), copied)?;
        }
        // The flight recorder deletes the oldest log first, and moves definitions only into older
        // logs. So if we open the newest first, the logs that we get have no gap.
        let mut logs = Vec::new();
        for number in files::log_numbers(&self.folder, self.kind)?.into_iter().rev() {
            let Some(reader) = LogReader::open(self.log_path(number), damage)? else { continue };
            let header = reader.read_header(damage)?;
            if header.owner.zip(mappings.owner).is_some_and(|(found, expected)| found != expected) {
                damage.add(&self.log_path(number), DamageKind::Foreign);
            } else {
                logs.push(OpenLog { number, header, reader });
            }
        }
        logs.reverse();
        Ok(Sources { ring_chunks, logs })
    }

    /// Returns the chunks that have not been returned before, in each lane's order.
    pub(crate) fn advance(
        &mut self,
        sources: Sources,
        damage: &mut DamageList,
    ) -> Result<Vec<Chunk>, Error> {
        self.note_deletions(&sources.logs);
        let mut chunks = self.scan(sources.logs, damage)?;
        chunks.extend(sources.ring_chunks);
        for chunk in &mut chunks {
            let read_up_to = self.read_up_to.entry(chunk.lane()).or_default();
            chunk.skip_to(*read_up_to);
            *read_up_to = chunk.positions().end.max(*read_up_to);
        }
        chunks.retain(|chunk| !chunk.positions().is_empty());
        Ok(chunks)
    }

    fn note_deletions(&mut self, logs: &[OpenLog]) {
        let Some(oldest) = logs.first() else { return };
        self.oldest_log = oldest.number;
        self.deleted = oldest.header.deleted;
        if self.kind == LogKind::Definitions {
            // Any of these logs may be the last that was rewritten, which has the highest counts.
            let highest = |domain| logs.iter().map(|log| log.header.deleted[domain]).max();
            self.deleted = std::array::from_fn(|domain: usize| highest(domain).unwrap_or(0));
        }
    }

    /// Returns a chunk for each block that follows the end of the last scan.
    fn scan(&mut self, logs: Vec<OpenLog>, damage: &mut DamageList) -> Result<Vec<Chunk>, Error> {
        // If the last log has been rewritten, its new records may now be in any log.
        let resume_at = self.scan_end.take().filter(|end| {
            logs.iter().any(|log| log.number == end.number && log.reader.inode() == end.inode)
        });
        let mut chunks = Vec::new();
        for OpenLog { number, header, reader } in logs {
            let mut offset = match resume_at {
                Some(end) if number < end.number => continue,
                Some(end) if number == end.number => end.offset,
                _ => header.first_block,
            };
            let reader = Rc::new(reader);
            for block in reader.scan(&mut offset, damage)? {
                let logged_up_to = self.logged_up_to.entry(block.header.lane()).or_default();
                *logged_up_to = block.header.positions().end.max(*logged_up_to);
                chunks.push(Chunk::in_log(reader.clone(), block));
            }
            self.scan_end = Some(ScanEnd { number, inode: reader.inode(), offset });
        }
        Ok(chunks)
    }

    /// Compares the logs of a dead process with its lanes. It notes a log that ends before the blocks
    /// that a lane has freed, and a lane that has blocks in the logs but no file.
    pub(crate) fn note_missing_files(&self, mappings: &Mappings, damage: &mut DamageList) {
        let is_ahead_of_logs = mappings
            .lanes_of(self.kind)
            .any(|lane| lane.tail() > self.logged_up_to.get(&lane.id()).copied().unwrap_or(0));
        let may_lack_blocks = self.oldest_log > 0
            || self.deleted != DomainCounts::default()
            || mappings.board.has_failed_writes();
        if is_ahead_of_logs && !may_lack_blocks {
            match self.scan_end {
                Some(end) => damage.add(&self.log_path(end.number), DamageKind::Truncated),
                None => damage.add(&self.log_path(0), DamageKind::Missing),
            }
        }
        for lane in self.logged_up_to.keys().filter(|lane| mappings.lane(**lane).is_none()) {
            damage.add(&files::lane_path(mappings.board.folder(), *lane), DamageKind::Missing);
        }
    }

    /// A writer that appends to the last log that was scanned, or to a new one if there was none.
    pub(crate) fn continue_log(&self, owner: OwnerId) -> Result<LogWriter, Error> {
        let path = self.log_path(self.scan_end.map_or(0, |end| end.number));
        let mut log = LogWriter::new(path, self.kind, owner, self.deleted);
        if let Some(end) = self.scan_end {
            log.resume_at(end.offset).map_err(with_path(log.path()))?;
        }
        Ok(log)
    }

    /// Makes a log in another folder, which is to take the place of all the logs that were scanned.
    pub(crate) fn begin_copy(&self, folder: &Path, owner: OwnerId) -> Result<LogWriter, Error> {
        let path = files::log_path(folder, self.kind, self.oldest_log);
        let mut log = LogWriter::new(path, self.kind, owner, self.deleted);
        log.append(&[]).map_err(with_path(log.path()))?;
        Ok(log)
    }

    fn log_path(&self, number: u32) -> PathBuf {
        files::log_path(&self.folder, self.kind, number)
    }
}
