//! Reading a lane's file while its thread may be writing to it. Core defines the layout.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_core::buffer::lane::{self, LANE_HEADER_WORDS, View, ring_records};
use rocscope_core::buffer::ring::{self, Ring, SEGMENTS};

use super::damage::{DamageKind, DamageList};
use super::files::{self, LaneId, MAX_RING_WORDS, Preamble, read_words};
use crate::Error;

/// A lane's three rings have fewer segments than this, whatever a damaged header says.
const MAX_SEGMENTS: usize = 32;

/// A copy of a lane's header and open ranges. Its ring is read only on request.
pub(crate) struct LaneFile {
    id: LaneId,
    kind: LogKind,
    words: Vec<u64>,
    path: PathBuf,
}

impl LaneFile {
    /// Returns `None` if the lane is damaged, or is still being made.
    pub(crate) fn read(
        folder: &Path,
        id: LaneId,
        damage: &mut DamageList,
    ) -> Result<Option<Self>, Error> {
        let path = files::lane_path(folder, id);
        let copied = files::open(&path).and_then(|file| lane::copy_state(&FileView(file)));
        let words = damage.tolerate(&path, copied)?.unwrap_or_default();
        if !files::is_initialized(&words) {
            return Ok(None);
        }
        match Preamble::parse(&path, &words)? {
            Some(Preamble { kind, .. }) if ring_at(&words, u64::MAX).is_some() => {
                return Ok(Some(Self { id, kind, words, path }));
            }
            _ if words.len() < LANE_HEADER_WORDS => damage.add(&path, DamageKind::Truncated),
            _ => damage.add(&path, DamageKind::Corrupt { offset: 0 }),
        }
        Ok(None)
    }

    pub(crate) fn id(&self) -> LaneId {
        self.id
    }

    pub(crate) fn kind(&self) -> LogKind {
        self.kind
    }

    /// The header and the open ranges.
    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    /// The position after the last published record.
    pub(crate) fn head(&self) -> u64 {
        ring::unpack(self.words[lane::PUBLISHED]).0
    }

    /// The position up to which the writer has freed the ring.
    pub(crate) fn tail(&self) -> u64 {
        self.words[lane::TAIL]
    }

    /// Writes the lane into a folder without its ring. The caller has put the ring's records in a log.
    pub(crate) fn write_without_ring(&self, folder: &Path) -> Result<(), Error> {
        files::replace(&files::lane_path(folder, self.id), &lane::emptied(self.words.clone()))
    }

    /// Passes the records from `start` to the head to `take`, one segment at a time, with their
    /// positions.
    ///
    /// The thread may overwrite a segment as soon as the writer has freed it. So we read the tail
    /// again after each copy, and skip the segment if the tail has passed it. It is then in the log.
    pub(crate) fn copy_ring(
        &self,
        start: u64,
        damage: &mut DamageList,
        mut take: impl FnMut(Range<u64>, Vec<u64>),
    ) -> io::Result<()> {
        let head = self.head();
        let mut start = start.max(self.tail());
        for _ in 0..MAX_SEGMENTS {
            let Some(ring) = ring_at(&self.words, start).filter(|_| start < head) else { break };
            if ring_at(&self.words, head - 1) == Some(ring) {
                // A ring holds no more than its capacity, whatever a damaged header says.
                start = start.max(head.saturating_sub(ring.capacity));
            }
            let end = head.min(ring::segment_end(start, ring.capacity));
            let count = (end - start) as usize;
            let file = files::open(&self.path)?;
            let mut words = read_words(&file, ring.start + start % ring.capacity, count)?;
            let tail = read_words(&file, lane::TAIL as u64, 1)?.pop().unwrap_or(0);
            if tail > start {
                start = tail;
                continue;
            }
            if words.len() < count {
                damage.add(&self.path, DamageKind::Truncated);
            }
            words.truncate(ring_records(&words).map(|record| record.words().len()).sum());
            take(start..end, words);
            start = end;
        }
        Ok(())
    }
}

/// The ring that holds a position, if the header is whole and describes a possible ring.
fn ring_at(words: &[u64], position: u64) -> Option<Ring> {
    let header = words.get(..LANE_HEADER_WORDS)?;
    let ring = lane::ring_at(|index| header[index], position);
    let is_valid = ring.start <= 2 * MAX_RING_WORDS
        && (SEGMENTS..=MAX_RING_WORDS).contains(&ring.capacity)
        && ring.capacity.is_power_of_two();
    is_valid.then_some(ring)
}

struct FileView(File);

impl View for FileView {
    fn read(&self, start: usize, count: usize) -> io::Result<Vec<u64>> {
        read_words(&self.0, start as u64, count)
    }
}
