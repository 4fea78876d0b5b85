//! Reading a lane's file, which its thread may be writing to.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rocscope_core::Stream;
use rocscope_core::lane::{self, LANE_HEADER_WORDS, Layout, ring_records};
use rocscope_core::ring::{self, SEGMENTS};

use crate::Error;
use crate::damage::{Damages, Harm};
use crate::files::{self, MAX_PART_WORDS, read_words};

/// A lane's file, as it was at one moment.
pub(crate) struct LaneFile {
    pub(crate) number: u32,
    pub(crate) stream: Stream,
    layout: Layout,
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
        let read = files::open(&path).and_then(|file| read_state(&file));
        // The magic is written last, so until then the process is making the file, or died in that.
        let Some(mut words) = damages.excuse(&path, read)?.filter(|words| is_begun(words)) else {
            return Ok(None);
        };
        let stream = files::check_preamble(&path, &words)?;
        let Some((stream, layout)) = stream.zip(layout(&words)) else {
            let is_short = words.len() < LANE_HEADER_WORDS;
            damages.add(&path, if is_short { Harm::CutShort } else { Harm::Corrupt { offset: 0 } });
            return Ok(None);
        };
        words.truncate(lane::used_words(&words));
        words.shrink_to_fit();
        Ok(Some(Self { number, stream, layout, words, path }))
    }

    pub(crate) fn head(&self) -> u64 {
        ring::unpack(self.words[lane::PUBLISHED]).0
    }

    pub(crate) fn tail(&self) -> u64 {
        self.words[lane::TAIL]
    }

    /// Its header and open ranges, as of a lane whose records are all in the log.
    pub(crate) fn emptied(&self) -> Vec<u64> {
        let mut words = self.words.clone();
        words[lane::TAIL] = self.head();
        words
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
        let capacity = self.layout.ring_words as u64;
        // A ring holds no more than its size, whatever a damaged header says.
        let mut start = start.max(self.tail()).max(self.head().saturating_sub(capacity));
        let mut is_short = false;
        let mut copy = || {
            while start < self.head() {
                let file = files::open(&self.path)?;
                let end = self.head().min(ring::segment_end(start, capacity));
                let (place, count) =
                    (self.layout.ring_start() as u64 + start % capacity, end - start);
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

fn layout(words: &[u64]) -> Option<Layout> {
    let header = words.get(..LANE_HEADER_WORDS)?;
    let (range_words, ring_words) = (header[lane::RANGE_AREA_WORDS], header[lane::RING_WORDS]);
    let is_sound = range_words <= MAX_PART_WORDS
        && (SEGMENTS..=MAX_PART_WORDS).contains(&ring_words)
        && ring_words.is_power_of_two();
    is_sound
        .then_some(Layout { range_words: range_words as usize, ring_words: ring_words as usize })
}

/// The counts are read first, so that they claim no event beyond the published head.
fn read_state(file: &File) -> io::Result<Vec<u64>> {
    let counts = read_words(file, lane::SEEN as u64, lane::OPEN_CALLS - lane::SEEN)?;
    let mut words = read_words(file, 0, LANE_HEADER_WORDS)?;
    if let Some(layout) = layout(&words) {
        words[lane::SEEN..][..counts.len()].copy_from_slice(&counts);
        if ring::unpack(words[lane::PUBLISHED]).1 != 0 {
            words.extend(read_words(file, LANE_HEADER_WORDS as u64, layout.range_words)?);
        }
    }
    Ok(words)
}
