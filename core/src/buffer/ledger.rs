//! The ledger and the unfinished work, computed from copies of a process's board and lanes.
//!
//! The live host copies them from memory, and a reader copies them from files, so both give the same
//! account. For each domain, every event that was seen is recorded, dropped, unfinished, overwritten
//! or missing.

use rocscope_plugin::abi::{self, MAX_DOMAINS, Tally};
use rocscope_plugin::{Reason, Record};

use super::board::{self, Role};
use super::lane::{self, Count};
use super::record::Header;
use crate::clock::ToNanoseconds;

/// A process at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// The words of the board.
    pub board: Vec<u64>,
    /// The header and the open ranges of each lane.
    pub lanes: Vec<Vec<u64>>,
}

/// How many of a process's events a reader has found, by domain.
#[derive(Default)]
pub struct FoundCounts {
    /// The events that the reader has read or skipped.
    pub recorded: [u64; MAX_DOMAINS],
    /// The events that the flight recorder had deleted before the reader's first look.
    pub overwritten: [u64; MAX_DOMAINS],
    /// The events that the flight recorder has deleted since. The reader may have read some of them.
    pub overwritten_since: [u64; MAX_DOMAINS],
    /// The process is alive and its files are sound, so an event that is not found is on its way.
    pub is_growing: bool,
}

impl Snapshot {
    /// The records of all that is open or in flight, end to end, with 0 for their ends.
    pub fn unfinished(&self, clock: &mut impl ToNanoseconds) -> Vec<u64> {
        let oldest_work = board::in_flight_work(&self.board)
            .filter(|(_, backlog)| backlog.role == Role::OLDEST)
            .map(|(record, _)| record.to_owned());
        let open = self.lanes.iter().flat_map(|words| {
            lane::open_records(words).map(|open| lane::with_shown_stack(words, open))
        });
        let mut words = Vec::new();
        for record in open.chain(oldest_work) {
            let start = words.len();
            words.extend(record.as_record().words());
            Header::of_words(&mut words[start..]).end = 0;
            clock.convert_record(&mut words[start..]);
        }
        words
    }

    /// The ledger. Without `found`, every event counts as recorded unless it is known to be dropped or
    /// unfinished.
    pub fn ledger(&self, found: Option<&FoundCounts>) -> Vec<Tally> {
        let mut tallies: Vec<Tally> = board::reasons(&self.board).collect();
        for domain in 0..MAX_DOMAINS as u8 {
            let account = self.account(domain, &tallies, found);
            tallies.extend(account.map(|(counter, count)| Tally { domain, counter, count }));
        }
        tallies
    }

    /// One domain's counters, apart from the reasons that are on the board.
    fn account(
        &self,
        domain: u8,
        reasons: &[Tally],
        found: Option<&FoundCounts>,
    ) -> [(u32, u64); 5] {
        let index = usize::from(domain);
        let sum_of = |is_wanted: fn(Reason) -> bool| {
            let own = reasons.iter().filter(|tally| tally.domain == domain);
            let wanted = own.filter(|tally| is_wanted(Reason::from_id(tally.counter as u8)));
            wanted.map(|tally| tally.count).fold(0, u64::saturating_add)
        };

        // An event that interrupted the tracer could not touch its thread's lane.
        let reentered = sum_of(|reason| reason == Reason::REENTERED);
        let mut seen = self.sum(Count::Seen, domain).saturating_add(reentered);
        if found.is_some() {
            // A thread that could get no lane in a file has counts that no reader can see.
            seen = seen.saturating_add(sum_of(|reason| reason == Reason::NO_BUFFER));
        }
        let dropped = sum_of(Reason::is_loss);
        let own_open = self.open_records().filter(|open| open.operation().domain_id() == domain);
        let open = own_open.filter(|open| lane::is_stored(*open)).count() as u64;
        let overwritten_before = found.map_or(0, |found| found.overwritten[index]);
        let remaining =
            [dropped, open, overwritten_before].into_iter().fold(seen, u64::saturating_sub);

        // Lanes are copied one by one, so a live process may show an end without its beginning.
        let counted_in_flight =
            self.sum(Count::InFlight, domain).cast_signed().max(0).cast_unsigned();
        let expected = remaining.saturating_sub(counted_in_flight);
        let recorded = found.map_or(expected, |found| found.recorded[index]);
        // Work leaves the in-flight count only after its record is written, so it may be in both.
        let unfinished = open + counted_in_flight.min(remaining.saturating_sub(recorded));

        let absent = expected.saturating_sub(recorded);
        let overwritten_since = found.map_or(0, |found| found.overwritten_since[index]).min(absent);
        let overwritten = overwritten_before.saturating_add(overwritten_since);
        let is_growing = found.is_some_and(|found| found.is_growing);
        let missing = if is_growing { 0 } else { absent - overwritten_since };

        // An event is counted as seen just after it is published, so `seen` itself may be too low.
        let parts = [recorded, dropped, unfinished, overwritten, missing];
        [
            (abi::SEEN, parts.into_iter().fold(0, u64::saturating_add)),
            (abi::RECORDED, recorded),
            (abi::UNFINISHED, unfinished),
            (Reason::MISSING.id().into(), missing),
            (Reason::OVERWRITTEN.id().into(), overwritten),
        ]
    }

    fn open_records(&self) -> impl Iterator<Item = Record<'_>> {
        self.lanes.iter().flat_map(|words| lane::open_records(words))
    }

    fn sum(&self, count: Count, domain: u8) -> u64 {
        let each = self.lanes.iter().filter_map(|words| words.get(count.index(domain)));
        each.fold(0, |sum, count| sum.wrapping_add(*count))
    }
}
