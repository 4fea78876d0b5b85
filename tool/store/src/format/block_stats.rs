//! A block's statistics: the times that its records cover, and how many each domain has.
//!
//! They let a reader skip a block that a filter rules out, and still count its records in the ledger.

use bytemuck::{Pod, Zeroable};
use rocscope_core::clock::{Ticks, ToNanoseconds};
use rocscope_plugin::abi::{IN_TICKS, MAX_DOMAINS};
use rocscope_plugin::{Domain, Operation, Record, RecordIter};

/// A number of records for each domain, indexed by the domain's id.
pub(crate) type DomainCounts = [u64; MAX_DOMAINS];

/// The index of an operation's domain in [`DomainCounts`]. A damaged id still gives a valid index.
#[inline]
pub(crate) fn domain_index(operation: Operation) -> usize {
    usize::from(operation.domain_id()) % MAX_DOMAINS
}

/// The times that some records cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct TimeBounds {
    pub(crate) first_start: u64,
    pub(crate) first_end: u64,
    pub(crate) last_end: u64,
}

impl TimeBounds {
    const EMPTY: Self = Self { first_start: u64::MAX, first_end: u64::MAX, last_end: 0 };

    #[inline]
    fn include(&mut self, start: u64, end: u64) {
        self.first_start = self.first_start.min(start);
        self.first_end = self.first_end.min(end);
        self.last_end = self.last_end.max(end);
    }
}

/// The statistics of one block. The writer cannot convert ticks, so each unit has its own bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct BlockStats {
    in_ns: TimeBounds,
    in_ticks: TimeBounds,
    counts: [u16; MAX_DOMAINS],
}

impl BlockStats {
    pub(crate) const EMPTY: Self =
        Self { in_ns: TimeBounds::EMPTY, in_ticks: TimeBounds::EMPTY, counts: [0; MAX_DOMAINS] };

    pub(crate) fn of(records: &[u64]) -> Self {
        let mut stats = Self::EMPTY;
        for record in RecordIter::new(records) {
            stats.add(record);
        }
        stats
    }

    #[inline]
    pub(crate) fn add(&mut self, record: Record<'_>) {
        let is_in_ticks = record.words()[0] & IN_TICKS != 0;
        let bounds = if is_in_ticks { &mut self.in_ticks } else { &mut self.in_ns };
        bounds.include(record.start_ns(), record.end_ns());
        self.count(record.operation());
    }

    /// Widens the bounds of the records in ticks, without counting a record.
    #[inline]
    pub(crate) fn include_ticks(&mut self, start: u64, end: u64) {
        self.in_ticks.include(start, end);
    }

    /// Counts a record, without widening the bounds.
    #[inline]
    pub(crate) fn count(&mut self, operation: Operation) {
        let count = &mut self.counts[domain_index(operation)];
        *count = count.wrapping_add(1);
    }

    pub(crate) fn add_counts_to(&self, totals: &mut DomainCounts) {
        for (total, count) in totals.iter_mut().zip(self.counts) {
            *total += u64::from(count);
        }
    }

    pub(crate) fn has_any_of(&self, domains: &[Domain]) -> bool {
        domains.iter().any(|domain| self.counts[usize::from(domain.id()) % MAX_DOMAINS] > 0)
    }

    /// The bounds of all the records, in nanoseconds.
    pub(crate) fn bounds_ns(&self, clock: &mut impl ToNanoseconds) -> TimeBounds {
        let mut bounds = self.in_ns;
        if self.in_ticks != TimeBounds::EMPTY {
            let first_start = clock.to_ns(Ticks(self.in_ticks.first_start));
            bounds.include(first_start, clock.to_ns(Ticks(self.in_ticks.first_end)));
            bounds.include(first_start, clock.to_ns(Ticks(self.in_ticks.last_end)));
        }
        bounds
    }
}
