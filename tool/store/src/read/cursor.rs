//! Finding the records of one stream of one process, each once, while it may still be written.
//!
//! The writer appends a block and only then frees its words. So a reader copies the lanes first and
//! looks at the logs second: whatever it missed in a lane is by then in a log, or was lost and counted.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rocscope_core::LogKind;
use rustc_hash::FxHashMap;

use crate::Error;
use crate::format::block::{HEADER_BYTES, Header};
use crate::format::block_stats::{Counts, Summary};
use crate::format::damage::{Damages, Harm};
use crate::format::files;
use crate::format::lane_file::LaneFile;
use crate::format::log::{HEAD_BYTES, OpenLog};
use crate::read::capture::Mappings;

pub(crate) struct Cursor {
    folder: PathBuf,
    pub(crate) stream: LogKind,
    /// The number of the last log that was looked at, and where its next block will be.
    pub(crate) end: Option<(u32, u64)>,
    /// The inode of that log.
    last_inode: u64,
    /// The number of the oldest log that there is.
    pub(crate) oldest: u32,
    /// The counts of the records that the flight recorder has given up.
    pub(crate) gone: Counts,
    /// By lane, the position up to which records have been handed over.
    positions: FxHashMap<u32, u64>,
    /// By lane, the position up to which the logs have had blocks.
    sealed: FxHashMap<u32, u64>,
}

/// A stream at one moment. Its logs are open, and so safe from the flight recorder.
pub(crate) struct OpenStream {
    copies: Vec<Piece>,
    /// Each with its number and its head's counts, oldest first.
    logs: Vec<(u32, OpenLog, Counts)>,
}

impl OpenStream {
    pub(crate) fn leave_out_logs_before(&mut self, oldest: u32) {
        self.logs.retain(|(number, ..)| *number >= oldest);
    }
}

/// Whole records from one segment of one lane, which may not have been read yet.
pub(crate) struct Piece {
    pub(crate) lane: u32,
    pub(crate) positions: Range<u64>,
    source: Source,
}

enum Source {
    Log { log: Rc<OpenLog>, header: Header, offset: u64 },
    Lane { words: Vec<u64>, summary: Summary, start: u64 },
}

impl Cursor {
    pub(crate) fn new(folder: &Path, stream: LogKind) -> Self {
        Self {
            folder: folder.to_owned(),
            stream,
            end: None,
            last_inode: 0,
            oldest: 0,
            gone: Counts::default(),
            positions: FxHashMap::default(),
            sealed: FxHashMap::default(),
        }
    }

    /// The stream's new records, at least up to the heads that the lanes show, in each lane's order.
    pub(crate) fn new_pieces(
        &mut self,
        mappings: &Mappings,
        damages: &mut Damages,
    ) -> Result<Vec<Piece>, Error> {
        let opened = self.open(mappings, damages)?;
        self.take(opened, damages)
    }

    /// The quick half of [`new_pieces`](Self::new_pieces): it copies the rings and opens the logs.
    pub(crate) fn open(
        &self,
        mappings: &Mappings,
        damages: &mut Damages,
    ) -> Result<OpenStream, Error> {
        let mut copies = Vec::new();
        for lane in mappings.lanes.iter().filter(|lane| lane.stream == self.stream) {
            let position = self.positions.get(&lane.number).copied().unwrap_or(0);
            lane.copy_ring(position, damages, |positions, words| {
                let (summary, start) = (Summary::of(&words), positions.start);
                let source = Source::Lane { words, summary, start };
                copies.push(Piece { lane: lane.number, positions, source });
            })?;
        }
        // The flight recorder deletes the oldest first, and moves definitions only into older logs. So
        // in this order those that open have no gap.
        let mut logs = Vec::new();
        for number in files::log_numbers(&self.folder, self.stream)?.into_iter().rev() {
            let path = files::log_path(&self.folder, self.stream, number);
            let Some(log) = OpenLog::open(path, damages)? else { continue };
            let head = log.read_head(damages)?;
            if head.zip(mappings.mark).is_some_and(|(head, own)| head.mark != own) {
                damages.add(&log.path, Harm::Foreign);
            } else {
                logs.push((number, log, head.map(|head| head.gone).unwrap_or_default()));
            }
        }
        logs.reverse();
        Ok(OpenStream { copies, logs })
    }

    /// The other half: it finds the new blocks.
    pub(crate) fn take(
        &mut self,
        opened: OpenStream,
        damages: &mut Damages,
    ) -> Result<Vec<Piece>, Error> {
        self.note_what_is_gone(&opened.logs);
        let mut pieces = self.new_blocks(opened.logs, damages)?;
        pieces.extend(opened.copies);
        pieces.retain_mut(|piece| {
            let position = self.positions.entry(piece.lane).or_default();
            piece.positions.start = piece.positions.start.max(*position);
            *position = piece.positions.end.max(*position);
            !piece.positions.is_empty()
        });
        Ok(pieces)
    }

    /// Whether the logs end before the blocks that these lanes know to have been written.
    pub(crate) fn lacks_blocks_of(&self, lanes: &[LaneFile]) -> bool {
        let sealed = |lane: &LaneFile| self.sealed.get(&lane.number).copied().unwrap_or(0);
        let mut own = lanes.iter().filter(|lane| lane.stream == self.stream);
        let is_whole = self.oldest == 0 && self.gone == Counts::default();
        is_whole && own.any(|lane| lane.tail() > sealed(lane))
    }

    pub(crate) fn lanes_in_logs(&self) -> impl Iterator<Item = u32> {
        self.sealed.keys().copied()
    }

    pub(crate) fn last_log(&self) -> PathBuf {
        files::log_path(&self.folder, self.stream, self.end.map_or(0, |(number, _)| number))
    }

    fn note_what_is_gone(&mut self, logs: &[(u32, OpenLog, Counts)]) {
        let Some((oldest, _, earlier)) = logs.first() else { return };
        self.oldest = *oldest;
        self.gone = *earlier;
        if self.stream == LogKind::Definitions {
            let most = |domain: usize| logs.iter().map(|(.., gone)| gone[domain]).max();
            self.gone = std::array::from_fn(|domain| most(domain).unwrap_or(0));
        }
    }

    fn new_blocks(
        &mut self,
        logs: Vec<(u32, OpenLog, Counts)>,
        damages: &mut Damages,
    ) -> Result<Vec<Piece>, Error> {
        let is_last = |(number, log, _): &(u32, OpenLog, Counts)| {
            self.end.is_some_and(|(last, _)| last == *number) && log.inode == self.last_inode
        };
        // If the last log has been rewritten, its new records may now be in any other.
        if !logs.iter().any(is_last) {
            self.end = None;
        }
        let mut pieces = Vec::new();
        for (number, log, _) in logs {
            let log = Rc::new(log);
            let from = match self.end {
                Some((last, _)) if number < last => continue,
                Some((last, offset)) if number == last => offset,
                _ => HEAD_BYTES,
            };
            let end = log.scan(from, damages, |header, offset| {
                let sealed = self.sealed.entry(header.lane).or_default();
                *sealed = header.positions().end.max(*sealed);
                let source = Source::Log { log: log.clone(), header, offset };
                pieces.push(Piece { lane: header.lane, positions: header.positions(), source });
            })?;
            self.end = Some((number, end));
            self.last_inode = log.inode;
        }
        Ok(pieces)
    }
}

impl Piece {
    pub(crate) fn is_sealed(&self) -> bool {
        matches!(self.source, Source::Log { .. })
    }

    /// It also covers any of the first records that an earlier piece has had.
    pub(crate) fn summary(&self) -> &Summary {
        match &self.source {
            Source::Log { header, .. } => &header.summary,
            Source::Lane { summary, .. } => summary,
        }
    }

    /// How much of a log it takes.
    pub(crate) fn log_bytes(&self) -> u64 {
        match &self.source {
            Source::Log { header, .. } => HEADER_BYTES as u64 + u64::from(header.payload_bytes),
            Source::Lane { .. } => 0,
        }
    }

    /// Its records, which it adds to `counts`. There are none if it is damaged.
    pub(crate) fn read(
        self,
        counts: &mut Counts,
        damages: &mut Damages,
    ) -> Result<Vec<u64>, Error> {
        let summary = *self.summary();
        let (words, start) = match self.source {
            Source::Log { log, header, offset } => {
                (log.records(&header, offset, damages)?, header.positions().start)
            }
            Source::Lane { words, start, .. } => (Some(words), start),
        };
        let Some(mut words) = words else { return Ok(Vec::new()) };
        if start == self.positions.start {
            summary.add_to(counts);
        } else {
            words.drain(..words.len().min((self.positions.start - start) as usize));
            Summary::of(&words).add_to(counts);
        }
        Ok(words)
    }
}
