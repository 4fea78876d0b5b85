//! Reading one stream of one process, each record once, while it may still be written.
//!
//! The writer appends a block and only then frees its words. So whatever lay below a lane's tail
//! when the lane was looked at is in the log afterwards, or was lost and counted.

use std::ops::Range;
use std::path::Path;

use rocscope_core::Stream;
use rocscope_core::lane::ring_records;
use rustc_hash::FxHashMap;

use crate::Error;
use crate::block::{Block, LogReader};
use crate::files::LaneFile;

pub(crate) struct Cursor {
    stream: Stream,
    pub(crate) log: LogReader,
    /// By lane, the position up to which records have been handed over.
    positions: FxHashMap<u32, u64>,
}

/// Whole records from one segment of one lane.
pub(crate) struct Piece {
    pub(crate) lane: u32,
    pub(crate) positions: Range<u64>,
    pub(crate) words: Vec<u64>,
    pub(crate) is_sealed: bool,
}

impl Cursor {
    pub(crate) fn new(folder: &Path, stream: Stream) -> Self {
        Self { stream, log: LogReader::new(folder, stream), positions: FxHashMap::default() }
    }

    /// Hands over the stream's new records, at least up to the heads that `lanes` show.
    pub(crate) fn read_new(
        &mut self,
        lanes: &[LaneFile],
        take: &mut impl FnMut(Piece) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_log(take)?;
        let stream = self.stream;
        for lane in lanes.iter().filter(|lane| lane.stream == stream) {
            // A ring holds no more than its size, whatever a damaged header says.
            let oldest = lane.tail().max(lane.head().saturating_sub(lane.layout.ring_words as u64));
            let mut start = self.position(lane.number).max(oldest);
            while start < lane.head() {
                if let Some((mut words, end)) = lane.copy_segment(start)? {
                    words.truncate(ring_records(&words).map(|record| record.words().len()).sum());
                    self.positions.insert(lane.number, end);
                    take(Piece {
                        lane: lane.number,
                        positions: start..end,
                        words,
                        is_sealed: false,
                    })?;
                } else {
                    self.read_log(take)?;
                }
                let next_segment =
                    rocscope_core::ring::segment_end(start, lane.layout.ring_words as u64);
                // If the log has nothing from there, those words were lost, and counted.
                start = Some(self.position(lane.number))
                    .filter(|position| *position > start)
                    .unwrap_or(next_segment);
            }
        }
        Ok(())
    }

    fn position(&self, lane: u32) -> u64 {
        self.positions.get(&lane).copied().unwrap_or(0)
    }

    fn read_log(&mut self, take: &mut impl FnMut(Piece) -> Result<(), Error>) -> Result<(), Error> {
        self.log.read_new(|Block { lane, positions, mut words }| {
            let position = self.positions.entry(lane).or_default();
            if *position >= positions.end {
                return Ok(());
            }
            // Its first records may have been read from the lane, before it was sealed.
            let start = positions.start.max(*position);
            words.drain(..words.len().min((start - positions.start) as usize));
            *position = positions.end;
            take(Piece { lane, positions: start..positions.end, words, is_sealed: true })
        })
    }
}
