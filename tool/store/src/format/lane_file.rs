//! Reading a lane's file, which its thread may be writing to.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_core::buffer::lane::{self, LANE_HEADER_WORDS, View, ring_records};
use rocscope_core::buffer::ring::{self, Ring, SEGMENTS};

use crate::Error;
use crate::format::damage::{Damages, Harm};
use crate::format::files::{self, MAX_PART_WORDS, read_words};

/// Three rings have fewer segments than this, whatever a damaged header says.
const MAX_PIECES: usize = 32;

/// A lane's file, as it was at one moment.
pub(crate) struct LaneFile {
    pub(crate) number: u32,
    pub(crate) stream: LogKind,
    /// Its header, and its open ranges if it has any.
    pub(crate) words: Vec<u64>,
    path: PathBuf,
}

impl LaneFile {
    /// Reads the lanes with these numbers, but for any that is damaged or not yet made.
    pub(crate) fn read_all(
        folder: &Path,
        numbers: &[u32],
        damages: &mut Damages,
    ) -> Result<Vec<Self>, Error> {
        numbers
            .iter()
            .filter_map(|number| Self::read(folder, *number, damages).transpose())
            .collect()
    }

    fn read(folder: &Path, number: u32, damages: &mut Damages) -> Result<Option<Self>, Error> {
        let path = files::lane_path(folder, number);
        let read = files::open(&path).and_then(|file| lane::copy_state(&OpenLane(file)));
        // The magic is written last, so until then the process is making the file, or died in that.
        let Some(words) = damages.excuse(&path, read)?.filter(|words| is_begun(words)) else {
            return Ok(None);
        };
        let stream = files::check_preamble(&path, &words)?;
        let Some(stream) = stream.filter(|_| ring_at(&words, u64::MAX).is_some()) else {
            let is_short = words.len() < LANE_HEADER_WORDS;
            damages.add(&path, if is_short { Harm::CutShort } else { Harm::Corrupt { offset: 0 } });
            return Ok(None);
        };
        Ok(Some(Self { number, stream, words, path }))
    }

    pub(crate) fn head(&self) -> u64 {
        ring::unpack(self.words[lane::PUBLISHED]).0
    }

    pub(crate) fn tail(&self) -> u64 {
        self.words[lane::TAIL]
    }

    /// Its header and open ranges, as of a lane whose records are all in the log.
    pub(crate) fn emptied(&self) -> Vec<u64> {
        lane::emptied(self.words.clone())
    }

    /// Hands over the records from `start` to the head, a segment at a time, with their positions.
    /// It leaves out what the writer has freed since, which may have let the thread overwrite it.
    /// That is then in the log.
    pub(crate) fn copy_ring(
        &self,
        start: u64,
        damages: &mut Damages,
        mut take: impl FnMut(std::ops::Range<u64>, Vec<u64>),
    ) -> Result<(), Error> {
        let mut start = start.max(self.tail());
        let mut is_short = false;
        let mut copy = || {
            for _ in 0..MAX_PIECES {
                let Some(ring) = ring_at(&self.words, start).filter(|_| start < self.head()) else {
                    break;
                };
                if ring_at(&self.words, self.head() - 1) == Some(ring) {
                    // A ring holds no more than its size, whatever a damaged header says.
                    start = start.max(self.head().saturating_sub(ring.capacity));
                }
                let file = files::open(&self.path)?;
                let end = self.head().min(ring::segment_end(start, ring.capacity));
                let (place, count) = (ring.start + start % ring.capacity, end - start);
                let mut words = read_words(&file, place, count as usize)?;
                let tail = read_words(&file, lane::TAIL as u64, 1)?.first().copied().unwrap_or(0);
                if tail <= start {
                    is_short |= words.len() < count as usize;
                    words.truncate(ring_records(&words).map(|record| record.words().len()).sum());
                    take(start..end, words);
                }
                start = if tail > start { tail } else { end };
            }
            Ok(())
        };
        let copied = copy();
        damages.excuse(&self.path, copied)?;
        if is_short {
            damages.add(&self.path, Harm::CutShort);
        }
        Ok(())
    }
}

fn is_begun(words: &[u64]) -> bool {
    words.first().is_some_and(|magic| *magic != 0)
}

/// The ring that holds a position, if the header is whole and what it says of that ring can be so.
fn ring_at(words: &[u64], position: u64) -> Option<Ring> {
    let header = words.get(..LANE_HEADER_WORDS)?;
    let ring = lane::ring_at(|index| header[index], position);
    let is_sound = ring.start <= 2 * MAX_PART_WORDS
        && (SEGMENTS..=MAX_PART_WORDS).contains(&ring.capacity)
        && ring.capacity.is_power_of_two();
    is_sound.then_some(ring)
}

struct OpenLane(File);

impl View for OpenLane {
    fn read(&self, start: usize, count: usize) -> io::Result<Vec<u64>> {
        read_words(&self.0, start as u64, count)
    }
}
