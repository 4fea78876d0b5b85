//! Open calls and ranges, and how a reader copies them without stopping their thread.
//!
//! The open calls and the open ranges are two stacks, whose depths are in the published word. As
//! soon as an entry is closed the thread may write another over it, so a plain copy can hold half of
//! each. The published word alone does not reveal that: closing and opening an entry that is not
//! stored leaves it as it was.
//!
//! Each entry's correlation id therefore serves as its sequence number. The thread stores the id
//! first, and every word with release ordering. A reader copies the stack, loads the published word,
//! and copies the stack twice more. If an entry is the same in all three copies, then:
//!
//! - its id was stored before the published word was loaded, so it was whole and open by then;
//! - no later id had been stored when the second copy ended, so that copy is whole.
//!
//! An entry that differs has been closed, with all those inside it. The reader then leaves them out
//! and loads the published word again, whose head is now past their records. Each round has fewer
//! entries than the last, so a busy thread cannot keep a reader going.

use std::io;

use rocscope_plugin::abi::HEADER_WORDS;
use rocscope_plugin::{Operation, Record, RecordIter};

use super::header::{
    BANK_WORDS, COUNT_BANKS, LANE_HEADER_WORDS, LATER_RANGES, ONE_RANGE, OPEN_CALLS, PUBLISHED,
    calls_in, ranges_in,
};
use super::layout::{self, Layout};
use crate::buffer::record::{CorrelationId, Header};
use crate::buffer::ring;
use crate::clock::Ticks;

/// The index of the correlation id in a record.
const ID: usize = 3;
/// The end of an open record that is to be stored. Any other open record has 0 there.
const STORED: u64 = 1;
/// How much of the ranges' area is read at first. Most stacks are shorter.
const FIRST_READ_WORDS: usize = 64;
/// No area for ranges is larger, whatever a damaged header says.
const MAX_AREA_WORDS: usize = 1 << 16;
const _: () = assert!(Layout::THREAD.range_words <= MAX_AREA_WORDS);

/// A reader's access to a lane, which may be in memory or in a file.
pub trait View {
    /// Loads up to `count` words from `start` on, with acquire ordering.
    fn read(&self, start: usize, count: usize) -> io::Result<Vec<u64>>;
}

/// The header of a call or a range that has not ended.
#[derive(Clone, Copy)]
pub(crate) struct OpenHeader(Header);

impl OpenHeader {
    #[inline(always)]
    pub(crate) fn new(header: Header, start: Ticks, is_stored: bool) -> Self {
        let end = if is_stored { STORED } else { 0 };
        Self(Header { end, ..header.in_ticks(start, Ticks::NONE) })
    }

    #[inline(always)]
    pub(crate) fn operation(self) -> Operation {
        self.0.operation()
    }

    #[inline(always)]
    pub(crate) fn id(self) -> CorrelationId {
        self.0.id()
    }

    #[inline(always)]
    pub(crate) fn start(self) -> Ticks {
        Ticks(self.0.start)
    }

    /// Whether the event gets a record in the stored trace when it ends.
    #[inline(always)]
    pub(crate) fn is_stored(self) -> bool {
        self.0.end == STORED
    }

    /// The header of the finished event's record.
    #[inline(always)]
    pub(crate) fn ending_at(self, end: Ticks) -> Header {
        self.0.ending_at(end)
    }

    /// Adds the bits that describe what follows the header.
    #[inline(always)]
    pub(super) fn with_layout(self, bits: u64) -> Self {
        Self(Header { first_word: self.0.first_word | bits, ..self.0 })
    }

    #[inline(always)]
    pub(super) fn read(load: impl Fn(usize) -> u64) -> Self {
        Self(bytemuck::cast([load(0), load(1), load(2), load(ID)]))
    }

    /// Stores the id, and then the other words. `store` must have release ordering.
    #[inline(always)]
    pub(super) fn write(self, store: impl Fn(usize, u64)) {
        let words = self.0.to_words();
        store(ID, words[ID]);
        for (index, word) in words.into_iter().enumerate().take(ID) {
            store(index, word);
        }
    }
}

/// Whether one of the [`open_records`] gets a record in the stored trace when it ends.
pub(crate) fn is_stored(open: Record<'_>) -> bool {
    OpenHeader(Header::of(open)).is_stored()
}

/// Copies a lane's header, followed by its open ranges. The copy shows one moment: each event that
/// it counts as seen is either whole among its open records, or lies below its head.
///
/// A file that is shorter than a header comes back as it is.
pub fn copy_state(lane: &impl View) -> io::Result<Vec<u64>> {
    // An event is counted only after it is published, so the counts have to be read first.
    let banks = COUNT_BANKS.map(|start| lane.read(start, BANK_WORDS));
    let (published, open) = copy_open(lane)?;
    // A ring is in the header before the head moves into it, so the rest has to be read last.
    let mut words = lane.read(0, LANE_HEADER_WORDS)?;
    if words.len() == LANE_HEADER_WORDS {
        for (start, counts) in COUNT_BANKS.into_iter().zip(banks) {
            let counts = counts?;
            words[start..][..counts.len()].copy_from_slice(&counts);
        }
        words[PUBLISHED] = published;
        words[OPEN_CALLS..][..open.calls.len()].copy_from_slice(&open.calls);
        words.extend(open.ranges);
    }
    Ok(words)
}

/// The records of both stacks, end to end and outermost first.
#[derive(Default, PartialEq, Eq)]
struct Stacks {
    calls: Vec<u64>,
    ranges: Vec<u64>,
}

impl Stacks {
    /// Copies as many entries as the tag says. Some may be torn.
    fn copy(lane: &impl View, tag: u16) -> io::Result<Self> {
        let mut stacks = Self::default();
        let calls = calls_in(tag);
        if calls > 0 {
            stacks.calls = lane.read(OPEN_CALLS, calls * HEADER_WORDS)?;
            keep_records(&mut stacks.calls, calls);
        }
        let ranges = ranges_in(tag);
        if ranges > 0 {
            stacks.ranges = copy_ranges(lane, ranges)?;
        }
        Ok(stacks)
    }

    fn tag(&self) -> u16 {
        let count = |words: &[u64]| RecordIter::new(words).count() as u16;
        count(&self.ranges) * ONE_RANGE + count(&self.calls)
    }

    /// Keeps the entries of each stack up to the first that another copy does not have.
    fn keep_common(&mut self, other: &Self) {
        for (own, other) in [(&mut self.calls, &other.calls), (&mut self.ranges, &other.ranges)] {
            let pairs = RecordIter::new(own).zip(RecordIter::new(other));
            let common = pairs.take_while(|(own, other)| own.words() == other.words()).count();
            keep_records(own, common);
        }
    }
}

/// Returns a published word, and the entries that its tag counts.
fn copy_open(lane: &impl View) -> io::Result<(u64, Stacks)> {
    let load_published = || -> io::Result<(u64, u16)> {
        Ok(ring::unpack(lane.read(PUBLISHED, 1)?.first().copied().unwrap_or(0)))
    };
    let (_, first_tag) = load_published()?;
    let mut stacks = Stacks::copy(lane, first_tag)?;
    loop {
        let (head, tag) = load_published()?;
        keep_records(&mut stacks.calls, calls_in(tag));
        keep_records(&mut stacks.ranges, ranges_in(tag));
        let tag = stacks.tag();
        stacks.keep_common(&Stacks::copy(lane, tag)?);
        stacks.keep_common(&Stacks::copy(lane, tag)?);
        if stacks.tag() == tag {
            return Ok((ring::pack(head, tag), stacks));
        }
    }
}

fn copy_ranges(lane: &impl View, count: usize) -> io::Result<Vec<u64>> {
    let header = lane.read(0, LATER_RANGES + 1)?;
    let area = layout::range_area(|index| header.get(index).copied().unwrap_or(0));
    let size = area.len().min(MAX_AREA_WORDS);
    let mut words = Vec::new();
    while RecordIter::new(&words).count() < count {
        let wanted = words.len().max(FIRST_READ_WORDS).min(size - words.len());
        let more = lane.read(area.start + words.len(), wanted)?;
        if more.is_empty() {
            break;
        }
        words.extend(more);
    }
    keep_records(&mut words, count);
    Ok(words)
}

fn keep_records(words: &mut Vec<u64>, count: usize) {
    let length = RecordIter::new(words).take(count).map(|record| record.words().len()).sum();
    words.truncate(length);
}

/// The open ranges and then the open calls in a [copy](copy_state) of a lane, outermost first.
pub fn open_records(lane: &[u64]) -> impl Iterator<Item = Record<'_>> {
    let (_, tag) = ring::unpack(lane.get(PUBLISHED).copied().unwrap_or(0));
    let part = |start: usize| RecordIter::new(lane.get(start..).unwrap_or_default());
    let ranges = part(LANE_HEADER_WORDS).take(ranges_in(tag));
    ranges.chain(part(OPEN_CALLS).take(calls_in(tag)))
}

#[cfg(test)]
mod loom_tests {
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;
    use loom::sync::atomic::Ordering::{Acquire, Release};

    use super::super::header::FIRST_RANGE_WORDS;
    use super::*;

    const START: usize = 1;

    /// A lane with room for one entry, of which only the start and the id vary. Each entry has its id
    /// for its start, so a torn one shows.
    struct Model {
        /// Where the entry lies.
        entry: usize,
        published: AtomicU64,
        start: AtomicU64,
        id: AtomicU64,
    }

    impl Model {
        fn word(&self, index: usize) -> Option<&AtomicU64> {
            match index.wrapping_sub(self.entry) {
                START => Some(&self.start),
                ID => Some(&self.id),
                _ => (index == PUBLISHED).then_some(&self.published),
            }
        }

        fn open(&self, id: u64, head: u64, tag: u16) {
            OpenHeader(bytemuck::cast([0, id, 0, id])).write(|index, value| {
                if let Some(word) = self.word(self.entry + index) {
                    word.store(value, Release);
                }
            });
            self.published.store(ring::pack(head, tag), Release);
        }

        fn close(&self, head: u64) {
            self.published.store(ring::pack(head, 0), Release);
        }
    }

    impl View for Model {
        fn read(&self, start: usize, count: usize) -> io::Result<Vec<u64>> {
            let load = |index| match self.word(index) {
                Some(word) => word.load(Acquire),
                None if index == FIRST_RANGE_WORDS => HEADER_WORDS as u64,
                None => 0,
            };
            Ok((start..start + count).map(load).collect())
        }
    }

    /// Entry 1 is open at first. The thread closes it and opens entry 2, while a reader copies.
    fn check(entry: usize, tag: u16, words_stored: u64) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let word = || AtomicU64::new(0);
            let lane = Arc::new(Model { entry, published: word(), start: word(), id: word() });
            lane.open(1, 0, tag);
            let own = lane.clone();
            let thread = loom::thread::spawn(move || {
                own.close(words_stored);
                own.open(2, words_stored, tag);
            });
            let (published, stacks) = copy_open(&*lane).unwrap();
            thread.join().unwrap();

            let (head, copied_tag) = ring::unpack(published);
            let open = [stacks.calls, stacks.ranges].concat();
            assert!([&[][..], &[0, 1, 0, 1], &[0, 2, 0, 2]].contains(&&open[..]), "torn: {open:?}");
            assert_eq!(copied_tag, if open.is_empty() { 0 } else { tag });
            if words_stored > 0 {
                let is_first_open = open.get(ID) == Some(&1);
                assert_ne!(is_first_open, head == words_stored, "open and finished, or neither");
            }
        });
    }

    #[test]
    fn loom_a_copy_has_each_call_whole_and_either_open_or_finished() {
        check(OPEN_CALLS, 1, HEADER_WORDS as u64);
    }

    #[test]
    fn loom_a_range_is_whole_although_the_published_word_comes_back_to_its_value() {
        check(LANE_HEADER_WORDS, ONE_RANGE, 0);
    }
}
