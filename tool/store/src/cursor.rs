//! Finding the records of one stream of one process, each once, while it may still be written.
//!
//! The writer appends a block and only then frees its words. So a reader copies the lanes first and
//! looks at the logs second: whatever it missed in a lane is by then in a log, or was lost and counted.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rocscope_core::Stream;
use rustc_hash::FxHashMap;

use crate::block::{HEADER_BYTES, Header};
use crate::damage::Damages;
use crate::lane_file::LaneFile;
use crate::log::{HEAD_BYTES, OpenLog};
use crate::summary::{Counts, Summary};
use crate::{Error, files};

pub(crate) struct Cursor {
    folder: PathBuf,
    pub(crate) stream: Stream,
    /// The number of the last log that was looked at, and where its next block will be.
    pub(crate) end: Option<(u32, u64)>,
    /// The number of the oldest log that there is, and the counts of the records before it.
    pub(crate) oldest: (u32, Counts),
    /// By lane, the position up to which records have been handed over.
    positions: FxHashMap<u32, u64>,
    /// By lane, the position up to which the logs have had blocks.
    sealed: FxHashMap<u32, u64>,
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
    pub(crate) fn new(folder: &Path, stream: Stream) -> Self {
        let (end, oldest, positions, sealed) = Default::default();
        Self { folder: folder.to_owned(), stream, end, oldest, positions, sealed }
    }

    /// The stream's new records, at least up to the heads that `lanes` show, in each lane's order.
    pub(crate) fn new_pieces(
        &mut self,
        lanes: &[LaneFile],
        damages: &mut Damages,
    ) -> Result<Vec<Piece>, Error> {
        let mut copies = Vec::new();
        for lane in lanes.iter().filter(|lane| lane.stream == self.stream) {
            let position = self.positions.get(&lane.number).copied().unwrap_or(0);
            lane.copy_ring(position, damages, |positions, words| {
                let (summary, start) = (Summary::of(&words), positions.start);
                let source = Source::Lane { words, summary, start };
                copies.push(Piece { lane: lane.number, positions, source });
            })?;
        }
        let mut pieces = self.new_blocks(damages)?;
        pieces.append(&mut copies);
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
        self.oldest.0 == 0 && own.any(|lane| lane.tail() > sealed(lane))
    }

    pub(crate) fn lanes_in_logs(&self) -> impl Iterator<Item = u32> {
        self.sealed.keys().copied()
    }

    pub(crate) fn last_log(&self) -> PathBuf {
        files::log_path(&self.folder, self.stream, self.end.map_or(0, |(number, _)| number))
    }

    fn new_blocks(&mut self, damages: &mut Damages) -> Result<Vec<Piece>, Error> {
        // The flight recorder deletes the oldest first, so in this order those that open have no gap.
        let mut logs = Vec::new();
        for number in files::log_numbers(&self.folder, self.stream)?.into_iter().rev() {
            let log = OpenLog::open(files::log_path(&self.folder, self.stream, number), damages)?;
            if let Some(log) = log {
                self.oldest = (number, log.read_head(damages)?);
                logs.push((number, Rc::new(log)));
            }
        }
        let mut pieces = Vec::new();
        for (number, log) in logs.into_iter().rev() {
            let from = match self.end {
                Some((last, _)) if number < last => continue,
                Some((last, offset)) if number == last => offset,
                _ => HEAD_BYTES,
            };
            let end = log.scan(from, damages, |header, offset| {
                self.sealed.insert(header.lane, header.positions().end);
                let source = Source::Log { log: log.clone(), header, offset };
                pieces.push(Piece { lane: header.lane, positions: header.positions(), source });
            })?;
            self.end = Some((number, end));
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
