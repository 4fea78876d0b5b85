//! A k-way merge of many lanes' records, in the order of their ends.
//!
//! The caller adds chunks in the order of their first ends. Every record that ends before the next
//! chunk's first end can be passed on before that chunk is decoded. So the merge holds only the
//! chunks that overlap in time, which is about one for each thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rocscope_core::clock::ToNanoseconds;
use rocscope_plugin::abi::{HEADER_WORDS, MAX_DOMAINS, MAX_OPERATIONS};
use rocscope_plugin::{Domain, Operation, Record, RecordIter};

use crate::format::files::LaneId;

/// While more words than this are held, chunks are passed on whole, and the order is only rough.
const MAX_HELD_WORDS: usize = 8 << 20;
const BATCH_WORDS: usize = 1 << 15;

/// A bit for each domain that some records may have. All bits are set if a record has an operation
/// or a domain beyond the limits.
type DomainMask = u64;
const _: () = assert!(MAX_DOMAINS < DomainMask::BITS as usize);

/// A batch of events, with their times in nanoseconds.
#[derive(Default)]
pub struct Events {
    words: Vec<u64>,
    domains: DomainMask,
}

impl Events {
    /// The records, end to end.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Returns true only if every record is of one of these domains. It does not read the records.
    pub fn are_all_of(&self, domains: &[Domain]) -> bool {
        let allowed = domains.iter().fold(0, |mask, domain| mask | 1 << domain.id());
        self.domains & !allowed == 0
    }
}

/// A chunk whose records are sorted by their ends. The first two fields give the order of chunks,
/// since no two chunks were written at the same place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeldChunk {
    /// The end of the first record that has not been passed on.
    next_end: u64,
    /// The lane and the position. They keep records with equal ends in the order of their writing.
    written_at: (LaneId, u64),
    last_end: u64,
    /// How many of the words have been passed on.
    passed_on: usize,
    domains: DomainMask,
    words: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Merger {
    /// The chunks are boxed to make a swap cheap, since two lanes may take turns at every record.
    heap: BinaryHeap<Reverse<Box<HeldChunk>>>,
    held_words: usize,
    batch: Events,
}

impl Merger {
    /// Takes a chunk's records, and converts their times to nanoseconds.
    #[inline(never)]
    pub(crate) fn add(
        &mut self,
        written_at: (LaneId, u64),
        mut words: Vec<u64>,
        clock: &mut impl ToNanoseconds,
    ) {
        let mut last_end = 0;
        let mut is_sorted = true;
        let mut domains: DomainMask = 0;
        let mut code_bits = 0;
        let mut rest = &mut words[..];
        while let Some(length) = Record::parse(rest).map(|record| record.words().len()) {
            clock.convert_record(rest);
            let [first_word, _, end, ..] = *rest else { break };
            let operation = Operation::from_code(first_word as u32);
            is_sorted &= last_end <= end;
            domains |= DomainMask::wrapping_shl(1, operation.domain_id().into());
            code_bits |= first_word as u32;
            last_end = end;
            rest = &mut rest[length..];
        }
        let left_over = rest.len();
        words.truncate(words.len() - left_over);
        // Both limits are powers of two, so one test of all the codes' bits covers every record.
        let widest = Operation::from_code(code_bits);
        if MAX_OPERATIONS <= widest.id().into() || MAX_DOMAINS <= widest.domain_id().into() {
            domains = DomainMask::MAX;
        }
        // A thread records GPU work when it notices the work's end, which may be much later.
        if !is_sorted {
            last_end = sort_by_end(&mut words);
        }
        if let Some(next_end) = Record::parse(&words).map(Record::end_ns) {
            self.held_words += words.capacity();
            let chunk = HeldChunk { next_end, written_at, last_end, passed_on: 0, domains, words };
            self.heap.push(Reverse(Box::new(chunk)));
        }
    }

    /// Moves the records that end before `limit` into batches, and passes each full batch to `take`.
    /// `take` may swap the batch for one that it has finished.
    #[inline(never)]
    pub(crate) fn advance(&mut self, limit: u64, take: &mut impl FnMut(&mut Events)) {
        let Some(Reverse(mut first)) = self.heap.pop() else { return };
        while first.next_end < limit || limit == u64::MAX || self.held_words > MAX_HELD_WORDS {
            let until = self.heap.peek().map_or(limit, |second| second.0.next_end.min(limit));
            self.move_to_batch(&mut first, until);
            if self.batch.words.len() >= BATCH_WORDS {
                self.flush(take);
            }
            if first.passed_on == first.words.len() {
                self.held_words -= first.words.capacity();
                let Some(Reverse(next)) = self.heap.pop() else { return };
                first = next;
            } else if let Some(mut second) = self.heap.peek_mut()
                && second.0 < first
            {
                std::mem::swap(&mut second.0, &mut first);
            }
        }
        self.heap.push(Reverse(first));
    }

    pub(crate) fn finish(mut self, take: &mut impl FnMut(&mut Events)) {
        self.advance(u64::MAX, take);
        if !self.batch.words.is_empty() {
            self.flush(take);
        }
    }

    /// Moves a chunk's next record to the batch, with the records after it that end before `until`.
    #[inline]
    fn move_to_batch(&mut self, chunk: &mut HeldChunk, until: u64) {
        let rest = &chunk.words[chunk.passed_on..];
        let mut length = rest.len();
        if chunk.last_end >= until && self.held_words <= MAX_HELD_WORDS {
            let mut records = RecordIter::new(rest);
            length = records.next().map_or(length, |record| record.words().len());
            for record in records {
                if record.end_ns() >= until {
                    chunk.next_end = record.end_ns();
                    break;
                }
                length += record.words().len();
            }
        }
        self.batch.words.extend_from_slice(&rest[..length]);
        self.batch.domains |= chunk.domains;
        chunk.passed_on += length;
    }

    fn flush(&mut self, take: &mut impl FnMut(&mut Events)) {
        take(&mut self.batch);
        self.batch.words.clear();
        self.batch.domains = 0;
    }
}

/// Sorts records by their ends, and returns the last end.
fn sort_by_end(words: &mut Vec<u64>) -> u64 {
    let unsorted = std::mem::replace(words, Vec::with_capacity(words.len()));
    let mut records = Vec::with_capacity(unsorted.len() / HEADER_WORDS);
    records.extend(RecordIter::new(&unsorted).map(|record| (record.end_ns(), record.words())));
    records.sort_by_key(|(end, _)| *end);
    for (_, record) in &records {
        words.extend_from_slice(record);
    }
    records.last().map_or(0, |(end, _)| *end)
}

/// Converts the times of some records to nanoseconds.
pub(super) fn convert_times(mut words: &mut [u64], clock: &mut impl ToNanoseconds) {
    while let Some(length) = Record::parse(words).map(|record| record.words().len()) {
        clock.convert_record(words);
        words = &mut words[length..];
    }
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
            let mut merger = Merger::default();
            merger.add((LaneId(0), 0), words.collect(), &mut no_clock());
            let mut answer = None;
            merger.finish(&mut |events| answer = Some(events.are_all_of(&[Domain::Hip])));
            answer.unwrap()
        };
        assert!(are_all_hips(HipOp::Malloc.into()));
        assert!(!are_all_hips(Operation::new(Domain::Hsa, 0)));
        assert!(!are_all_hips(Operation::new(Domain::Hip, MAX_OPERATIONS as u16)));
        assert!(!are_all_hips(Operation::from_code((64 + Domain::Hip as u32) << 16)));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

        #[test]
        fn records_come_out_once_by_their_ends_and_ties_stay_as_written(
            chunks in prop::collection::vec((0..3_u32, 0..500_u64, prop::collection::vec(0..60_u64, 1..400)), 0..8),
        ) {
            let mut expected = Vec::new();
            let mut planned = Vec::new();
            for (position, (lane, base, ends)) in (0..).zip(chunks) {
                let mut words = Vec::new();
                for end in ends.iter().map(|end| base + end) {
                    let id = expected.len() as u64;
                    let record = OwnedRecord::new(HipOp::Free).with_times(0, end);
                    words.extend(record.with_correlation_id(id).as_record().words());
                    expected.push((end, lane, id));
                }
                planned.push((base + ends.iter().min().unwrap(), (LaneId(lane), position), words));
            }
            expected.sort();
            planned.sort();

            let mut merger = Merger::default();
            let mut found = Vec::new();
            let mut take = |events: &mut Events| found.extend(RecordIter::new(events.words()).map(Record::correlation_id));
            for (first_end, written_at, words) in planned {
                merger.advance(first_end, &mut take);
                merger.add(written_at, words, &mut no_clock());
            }
            merger.finish(&mut take);
            prop_assert_eq!(found, Vec::from_iter(expected.into_iter().map(|(.., id)| id)));
        }
    }
}
