//! A chunk: the records of one segment of one lane, whether they are in a block or still in the ring.

use std::ops::Range;
use std::rc::Rc;

use rocscope_plugin::RecordIter;

use crate::format::block;
use crate::format::block_stats::{BlockStats, DomainCounts};
use crate::format::damage::DamageList;
use crate::format::files::LaneId;
use crate::format::log::{LogReader, LogWriter, LoggedBlock};
use crate::{Error, with_path};

pub(crate) struct Chunk {
    lane: LaneId,
    positions: Range<u64>,
    /// How many words at the front of the source an earlier chunk has had already.
    skipped_words: u64,
    source: Source,
}

enum Source {
    /// The block is decoded only if the chunk is read.
    Log {
        log: Rc<LogReader>,
        block: LoggedBlock,
    },
    Ring {
        words: Vec<u64>,
        stats: BlockStats,
    },
}

impl Chunk {
    pub(crate) fn in_log(log: Rc<LogReader>, block: LoggedBlock) -> Self {
        let source = Source::Log { log, block };
        let header = &block.header;
        Self { lane: header.lane(), positions: header.positions(), skipped_words: 0, source }
    }

    pub(crate) fn in_ring(lane: LaneId, positions: Range<u64>, words: Vec<u64>) -> Self {
        let source = Source::Ring { stats: BlockStats::of(&words), words };
        Self { lane, positions, skipped_words: 0, source }
    }

    pub(crate) fn lane(&self) -> LaneId {
        self.lane
    }

    pub(crate) fn positions(&self) -> Range<u64> {
        self.positions.clone()
    }

    /// Leaves out the records before this position.
    pub(crate) fn skip_to(&mut self, position: u64) {
        self.skipped_words += position.saturating_sub(self.positions.start);
        self.positions.start = self.positions.start.max(position);
    }

    /// The statistics of the whole source, with any skipped records.
    pub(crate) fn stats(&self) -> &BlockStats {
        match &self.source {
            Source::Log { block, .. } => block.header.stats(),
            Source::Ring { stats, .. } => stats,
        }
    }

    /// The size of the chunk's block, or `None` if it is still in the ring.
    pub(crate) fn block_bytes(&self) -> Option<u64> {
        match &self.source {
            Source::Log { block, .. } => Some(block.header.block_bytes()),
            Source::Ring { .. } => None,
        }
    }

    /// Returns the records, and adds them to `counts`. A damaged block has no records.
    pub(crate) fn read(
        self,
        counts: &mut DomainCounts,
        damage: &mut DamageList,
    ) -> Result<Vec<u64>, Error> {
        let mut stats = *self.stats();
        let words = match self.source {
            Source::Log { log, block } => log.records(&block, damage)?,
            Source::Ring { words, .. } => Some(words),
        };
        let Some(mut words) = words else { return Ok(Vec::new()) };
        if self.skipped_words > 0 {
            words.drain(..whole_record_words(&words, self.skipped_words));
            stats = BlockStats::of(&words);
        }
        stats.add_counts_to(counts);
        Ok(words)
    }

    /// Appends the records before the position `limit` to a log, as one block.
    pub(crate) fn append_to(
        self,
        log: &mut LogWriter,
        limit: u64,
        damage: &mut DamageList,
    ) -> Result<(), Error> {
        let lane = self.lane;
        let positions = self.positions.start..self.positions.end.min(limit);
        if positions.is_empty() {
            return Ok(());
        }
        let mut words = self.read(&mut DomainCounts::default(), damage)?;
        words.truncate(whole_record_words(&words, positions.end - positions.start));
        let mut buffer = Vec::new();
        let (block, _) = block::encode(lane, positions, &words, &mut buffer);
        log.append(block).map_err(with_path(log.path()))
    }
}

/// How many words the records take that lie wholly within the first `limit`. A position from a
/// damaged header may fall inside a record, whose rest would then be read as other records.
fn whole_record_words(words: &[u64], limit: u64) -> usize {
    let within = &words[..words.len().min(limit as usize)];
    RecordIter::new(within).map(|record| record.words().len()).sum()
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::{MarkerCoreOp, OwnedRecord};

    use super::*;

    #[test]
    fn skipping_to_any_position_leaves_the_whole_records_that_end_after_it() {
        let marks = ["first", "a second, longer one", "third"]
            .map(|text| OwnedRecord::new(MarkerCoreOp::MarkA).with_text(text));
        let records = marks.each_ref().map(|mark| mark.as_record().words());
        let words = records.concat();
        let mut start = 0;
        for (index, record) in records.iter().enumerate() {
            for position in start..start + record.len() as u64 {
                let mut chunk = Chunk::in_ring(LaneId(0), 0..words.len() as u64, words.clone());
                chunk.skip_to(position);
                let read = chunk.read(&mut DomainCounts::default(), &mut DamageList::default());
                assert_eq!(read.unwrap(), records[index..].concat(), "from {position}");
            }
            start += record.len() as u64;
        }
    }
}
