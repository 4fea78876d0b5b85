//! Putting the records of many lanes into the order of their ends.
//!
//! Pieces are added in the order of their first ends. Whatever ends before the next piece's first
//! end can then go out, so only the pieces that overlap in time are held: about one for each thread.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use rocscope_core::clock::ToNanoseconds;
use rocscope_plugin::abi::{HEADER_WORDS, MAX_DOMAINS, MAX_OPERATIONS};
use rocscope_plugin::{Domain, Operation, Record, RecordIter};

/// Beyond this many words held, pieces go out whole and the order is only rough.
const MAX_HELD_WORDS: usize = 8 << 20;
const BATCH_WORDS: usize = 1 << 15;

/// A batch of events, with their times in nanoseconds.
#[derive(Default)]
pub struct Events {
    words: Vec<u64>,
    /// A bit for each domain that they may be of, or every bit if one is beyond the limits.
    domains: u32,
}

impl Events {
    /// The records, end to end.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Whether it is known, without a look at them, that none is of another domain.
    pub fn are_all_of(&self, domains: &[Domain]) -> bool {
        domains.iter().fold(self.domains, |left, domain| left & !(1 << domain.id())) == 0
    }
}

/// A piece whose records are in order, and how far they have gone out.
struct Held {
    next_end: u64,
    /// Its lane, and its position there.
    place: (u32, u64),
    last_end: u64,
    next: usize,
    events: Events,
}

/// By the next record's end, and then as its thread wrote it.
impl Ord for Held {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.next_end, self.place).cmp(&(other.next_end, other.place))
    }
}

impl PartialOrd for Held {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Held {}

#[derive(Default)]
pub(crate) struct Merger {
    /// In boxes, as two lanes may change places at every other record.
    held: BinaryHeap<Reverse<Box<Held>>>,
    held_words: usize,
    batch: Events,
}

impl Merger {
    /// Takes whole records, and puts their times into nanoseconds.
    #[inline(never)]
    pub(crate) fn add(
        &mut self,
        place: (u32, u64),
        mut words: Vec<u64>,
        clock: &mut impl ToNanoseconds,
    ) {
        let (mut last_end, mut is_in_order, mut domains, mut codes) = (0, true, 0_u32, 0);
        let mut rest = &mut words[..];
        while let Some(length) = Record::parse(rest).map(|record| record.words().len()) {
            clock.convert_record(rest);
            let [first, _, end, ..] = *rest else { break };
            is_in_order &= last_end <= end;
            domains |= 1_u32.wrapping_shl(Operation::from_code(first as u32).domain_id().into());
            (last_end, codes, rest) = (end, codes | first as u32, &mut rest[length..]);
        }
        let left_over = rest.len();
        words.truncate(words.len() - left_over);
        let widest = Operation::from_code(codes);
        if MAX_OPERATIONS <= widest.id().into() || MAX_DOMAINS <= widest.domain_id().into() {
            domains = u32::MAX;
        }
        // A thread writes down GPU work when it notices that it has ended.
        if !is_in_order {
            (words, last_end) = sorted(&words);
        }
        if let Some(next_end) = Record::parse(&words).map(Record::end_ns) {
            self.held_words += words.capacity();
            let events = Events { words, domains };
            self.held.push(Reverse(Box::new(Held { next_end, place, last_end, next: 0, events })));
        }
    }

    /// Hands over what ends before `limit`, but may keep some back for a fuller batch. `take` may
    /// swap a batch for one that it is done with.
    #[inline(never)]
    pub(crate) fn advance(&mut self, limit: u64, take: &mut impl FnMut(&mut Events)) {
        let Some(Reverse(mut first)) = self.held.pop() else { return };
        while first.next_end < limit || limit == u64::MAX || self.held_words > MAX_HELD_WORDS {
            let until = self.held.peek().map_or(limit, |second| second.0.next_end.min(limit));
            let has_more = self.copy_stretch(&mut first, until);
            if self.batch.words.len() >= BATCH_WORDS {
                self.flush(take);
            }
            if !has_more {
                self.held_words -= first.events.words.capacity();
                let Some(Reverse(next)) = self.held.pop() else { return };
                first = next;
            } else if let Some(mut second) = self.held.peek_mut().filter(|it| it.0 < first) {
                std::mem::swap(&mut second.0, &mut first);
            }
        }
        self.held.push(Reverse(first));
    }

    pub(crate) fn finish(mut self, take: &mut impl FnMut(&mut Events)) {
        self.advance(u64::MAX, take);
        if !self.batch.words.is_empty() {
            self.flush(take);
        }
    }

    /// Copies a piece's next record, and those after it that end before a time. Returns whether it
    /// has more.
    #[inline]
    fn copy_stretch(&mut self, piece: &mut Held, until: u64) -> bool {
        let rest = &piece.events.words[piece.next..];
        let mut length = rest.len();
        if piece.last_end >= until && self.held_words <= MAX_HELD_WORDS {
            let mut records = RecordIter::new(rest);
            length = records.next().map_or(length, |record| record.words().len());
            for record in records {
                if record.end_ns() >= until {
                    piece.next_end = record.end_ns();
                    break;
                }
                length += record.words().len();
            }
        }
        self.batch.words.extend_from_slice(&rest[..length]);
        self.batch.domains |= piece.events.domains;
        piece.next += length;
        length < rest.len()
    }

    fn flush(&mut self, take: &mut impl FnMut(&mut Events)) {
        take(&mut self.batch);
        self.batch.words.clear();
        self.batch.domains = 0;
    }
}

/// The records in the order of their ends, and the last end.
fn sorted(words: &[u64]) -> (Vec<u64>, u64) {
    let mut records = Vec::with_capacity(words.len() / HEADER_WORDS);
    records.extend(RecordIter::new(words).map(|record| (record.end_ns(), record.words())));
    records.sort_by_key(|(end, _)| *end);
    let mut sorted = Vec::with_capacity(words.len());
    records.iter().for_each(|(_, record)| sorted.extend_from_slice(record));
    (sorted, records.last().map_or(0, |(end, _)| *end))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use rocscope_core::clock::{Converter, Interpolation};
    use rocscope_plugin::{HipOp, OwnedRecord};

    use super::*;

    fn no_clock() -> impl ToNanoseconds {
        Converter::new(|_| Interpolation::default())
    }

    #[test]
    fn a_batch_knows_when_it_has_no_other_domain() {
        let are_all_hips = |other: Operation| {
            let records = [HipOp::Free.into(), other].map(OwnedRecord::new);
            let words = records.iter().flat_map(|record| record.as_record().words().to_vec());
            let (mut merger, mut answer) = (Merger::default(), None);
            merger.add((0, 0), words.collect(), &mut no_clock());
            merger.finish(&mut |events| answer = Some(events.are_all_of(&[Domain::Hip])));
            answer.unwrap()
        };
        assert!(are_all_hips(HipOp::Malloc.into()));
        assert!(!are_all_hips(Operation::new(Domain::Hsa, 0)));
        assert!(!are_all_hips(Operation::new(Domain::Hip, MAX_OPERATIONS as u16)));
        assert!(!are_all_hips(Operation::from_code((32 + Domain::Hip as u32) << 16)));
    }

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
            let mut take = |events: &mut Events| found.extend(RecordIter::new(events.words()).map(Record::correlation_id));
            for (first_end, place, words) in planned {
                merger.advance(first_end, &mut take);
                merger.add(place, words, &mut no_clock());
            }
            merger.finish(&mut take);
            prop_assert_eq!(found, Vec::from_iter(expected.into_iter().map(|(.., id)| id)));
        }
    }
}
