//! What is known of some records without decoding them: when they lie, and how many each domain has.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};
use rocscope_core::clock::ToNanoseconds;
use rocscope_plugin::abi::{IN_TICKS, MAX_DOMAINS};
use rocscope_plugin::{Domain, Operation, RecordIter};

/// Counts of records, by domain.
pub(crate) type Counts = [u64; MAX_DOMAINS];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct Span {
    first_start: u64,
    first_end: u64,
    last_end: u64,
}

const NO_SPAN: Span = Span { first_start: u64::MAX, first_end: u64::MAX, last_end: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    /// Of the records in nanoseconds, and of those in ticks.
    spans: [Span; 2],
    counts: [u16; MAX_DOMAINS],
}

/// A summary's times, in nanoseconds.
pub(crate) struct Times {
    pub(crate) first_start: u64,
    pub(crate) ends: RangeInclusive<u64>,
}

impl Summary {
    pub(crate) const EMPTY: Self = Self { spans: [NO_SPAN; 2], counts: [0; MAX_DOMAINS] };

    pub(crate) fn of(words: &[u64]) -> Self {
        let mut summary = Self::EMPTY;
        for record in RecordIter::new(words) {
            summary.add(record.words()[0], record.start_ns(), record.end_ns());
        }
        summary
    }

    #[inline]
    pub(crate) fn add(&mut self, first_word: u64, start: u64, end: u64) {
        self.cover(first_word, start, end);
        self.count(first_word);
    }

    #[inline]
    pub(crate) fn cover(&mut self, first_word: u64, start: u64, end: u64) {
        let span = &mut self.spans[usize::from(first_word & IN_TICKS != 0)];
        span.first_start = span.first_start.min(start);
        span.first_end = span.first_end.min(end);
        span.last_end = span.last_end.max(end);
    }

    #[inline]
    pub(crate) fn count(&mut self, first_word: u64) {
        let domain = usize::from(Operation::from_code(first_word as u32).domain_id()) % MAX_DOMAINS;
        self.counts[domain] = self.counts[domain].wrapping_add(1);
    }

    pub(crate) fn add_to(&self, counts: &mut Counts) {
        counts.iter_mut().zip(self.counts).for_each(|(sum, count)| *sum += u64::from(count));
    }

    pub(crate) fn has_any_of(&self, domains: &[Domain]) -> bool {
        domains.iter().any(|domain| self.counts[usize::from(domain.id()) % MAX_DOMAINS] > 0)
    }

    pub(crate) fn times(&self, clock: &mut impl ToNanoseconds) -> Times {
        let [plain, mut ticked] = self.spans;
        if ticked != NO_SPAN {
            ticked =
                bytemuck::cast(bytemuck::cast::<_, [u64; 3]>(ticked).map(|at| clock.to_ns(at)));
        }
        Times {
            first_start: plain.first_start.min(ticked.first_start),
            ends: plain.first_end.min(ticked.first_end)..=plain.last_end.max(ticked.last_end),
        }
    }
}
