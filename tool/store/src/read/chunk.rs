//! A chunk: the records of one segment of one lane, whether they are in a block or still in the ring.

use std::ops::Range;
use std::rc::Rc;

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
            words.drain(..words.len().min(self.skipped_words as usize));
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
        words.truncate((positions.end - positions.start) as usize);
        let mut buffer = Vec::new();
        let (block, _) = block::encode(lane, positions, &words, &mut buffer);
        log.append(block).map_err(with_path(log.path()))
    }
}
