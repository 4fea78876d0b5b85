//! Putting the records of many lanes into the order of their ends.
//!
//! Pieces are added in the order of their first ends. Whatever ends before the next piece's first
//! end can then go out, so only the pieces that overlap in time are held: about one for each thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rocscope_plugin::{Record, RecordIter};

/// Beyond this many words held, pieces go out whole and the order is only rough.
const MAX_HELD_WORDS: usize = 8 << 20;
/// A stretch of one piece that is this long goes out as it lies, and shorter ones are joined.
const LONG_STRETCH_WORDS: usize = 1 << 10;
const BATCH_WORDS: usize = 1 << 15;

/// Ordered by its next record's end, and then as its thread wrote it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Held {
    next_end: u64,
    /// Its lane, and its position there.
    place: (u32, u64),
    last_end: u64,
    next: usize,
    words: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Merger {
    held: BinaryHeap<Reverse<Held>>,
    held_words: usize,
    batch: Vec<u64>,
}

impl Merger {
    /// Takes whole records whose times are in nanoseconds.
    pub(crate) fn add(&mut self, place: (u32, u64), mut words: Vec<u64>) {
        let mut ends = RecordIter::new(&words).map(Record::end_ns);
        let last_end = ends.try_fold(0, |last, end| (last <= end).then_some(end));
        // A thread writes down GPU work when it notices that it has ended.
        let last_end = last_end.unwrap_or_else(|| sort(&mut words));
        if let Some(next_end) = Record::parse(&words).map(Record::end_ns) {
            self.held_words += words.capacity();
            self.held.push(Reverse(Held { next_end, place, last_end, next: 0, words }));
        }
    }

    /// Hands over what ends before `limit`, but may keep some back for a fuller batch.
    pub(crate) fn advance(&mut self, limit: u64, take: &mut impl FnMut(&[u64])) {
        while self.held.peek().is_some_and(|first| first.0.next_end < limit)
            || self.held_words > MAX_HELD_WORDS
        {
            self.hand_over_stretch(limit, take);
        }
    }

    pub(crate) fn finish(mut self, take: &mut impl FnMut(&[u64])) {
        while !self.held.is_empty() {
            self.hand_over_stretch(u64::MAX, take);
        }
        self.flush(take);
    }

    #[inline]
    fn hand_over_stretch(&mut self, limit: u64, take: &mut impl FnMut(&[u64])) {
        let Some(Reverse(mut first)) = self.held.pop() else { return };
        let limit = self.held.peek().map_or(limit, |second| second.0.next_end.min(limit));
        let rest = &first.words[first.next..];
        let mut length = rest.len();
        if first.last_end >= limit && self.held_words <= MAX_HELD_WORDS {
            let mut records = RecordIter::new(rest);
            length = records.next().map_or(length, |record| record.words().len());
            length += records
                .take_while(|record| record.end_ns() < limit)
                .map(|record| record.words().len())
                .sum::<usize>();
        }
        let (stretch, rest) = rest.split_at(length);
        if length >= LONG_STRETCH_WORDS {
            self.flush(take);
            take(stretch);
        } else {
            self.batch.extend_from_slice(stretch);
            if self.batch.len() >= BATCH_WORDS {
                self.flush(take);
            }
        }
        match Record::parse(rest) {
            Some(next) => {
                (first.next_end, first.next) = (next.end_ns(), first.next + length);
                self.held.push(Reverse(first));
            }
            None => self.held_words -= first.words.capacity(),
        }
    }

    fn flush(&mut self, take: &mut impl FnMut(&[u64])) {
        if !self.batch.is_empty() {
            take(&self.batch);
            self.batch.clear();
        }
    }
}

/// Returns the last end.
fn sort(words: &mut Vec<u64>) -> u64 {
    let mut records: Vec<Record<'_>> = RecordIter::new(words).collect();
    records.sort_by_key(|record| record.end_ns());
    let (mut sorted, last_end) = (Vec::with_capacity(words.len()), records.last().copied());
    records.iter().for_each(|record| sorted.extend_from_slice(record.words()));
    let last_end = last_end.map_or(0, Record::end_ns);
    *words = sorted;
    last_end
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use rocscope_plugin::{HipOp, OwnedRecord};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

        #[test]
        fn records_come_out_once_by_their_ends_and_ties_stay_as_written(
            pieces in prop::collection::vec((0..3_u32, 0..500_u64, prop::collection::vec(0..60_u64, 1..400)), 0..8),
        ) {
            let (mut expected, mut ids, mut planned) = (Vec::new(), 0.., Vec::new());
            for (position, (lane, base, ends)) in (0..).zip(pieces) {
                let mut words = Vec::new();
                for (end, id) in ends.iter().map(|end| base + end).zip(ids.by_ref()) {
                    let record = OwnedRecord::new(HipOp::Free).with_times(0, end);
                    words.extend(record.with_correlation_id(id).as_record().words());
                    expected.push((end, lane, id));
                }
                planned.push((base + ends.iter().min().unwrap(), (lane, position), words));
            }
            expected.sort();
            planned.sort();

            let (mut merger, mut found) = (Merger::default(), Vec::new());
            let mut take = |words: &[u64]| found.extend(RecordIter::new(words).map(Record::correlation_id));
            for (first_end, place, words) in planned {
                merger.advance(first_end, &mut take);
                merger.add(place, words);
            }
            merger.finish(&mut take);
            prop_assert_eq!(found, Vec::from_iter(expected.into_iter().map(|(.., id)| id)));
        }
    }
}
