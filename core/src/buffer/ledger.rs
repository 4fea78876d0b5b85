//! The ledger and the unfinished work, read from copies of a process's board and lanes. The live
//! host copies them from memory and a reader from files, so both give the same account.

use rocscope_plugin::abi::{self, MAX_DOMAINS, Tally};
use rocscope_plugin::{Reason, Record};

use crate::buffer::board;
use crate::buffer::lane;
use crate::clock::ToNanoseconds;

/// A process at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// The words of its board.
    pub board: Vec<u64>,
    /// The header and open ranges of each thread's lane.
    pub lanes: Vec<Vec<u64>>,
}

/// What a reader has found of a process's events, by domain.
#[derive(Default)]
pub struct FoundCounts {
    /// Those that it has read or passed over.
    pub recorded: [u64; MAX_DOMAINS],
    /// Those that the flight recorder had deleted before the reader's first look.
    pub overwritten: [u64; MAX_DOMAINS],
    /// Those that it has deleted since, of which the reader may have had some.
    pub overwritten_since: [u64; MAX_DOMAINS],
    /// The process is alive and its files are sound, so what is not found is on its way there.
    pub is_growing: bool,
}

impl Snapshot {
    /// The records of what is open or in flight, end to end, with 0 for their ends.
    pub fn unfinished(&self, clock: &mut impl ToNanoseconds) -> Vec<u64> {
        let mut words = Vec::new();
        let work = board::in_flight_work(&self.board)
            .filter(|(_, backlog)| backlog.role == board::Role::OLDEST);
        for record in self.open_records().chain(work.map(|(record, _)| record)) {
            let start = words.len();
            words.extend(record.words());
            words[start + 2] = 0;
            clock.convert_record(&mut words[start..]);
        }
        words
    }

    /// The ledger. With nothing `found`, all events are taken to be recorded that are not known to
    /// be dropped or unfinished.
    pub fn ledger(&self, found: Option<&FoundCounts>) -> Vec<Tally> {
        let mut tallies: Vec<Tally> = board::reasons(&self.board).collect();
        for domain in 0..MAX_DOMAINS as u8 {
            let lost = |is_wanted: fn(Reason) -> bool| {
                let own = tallies.iter().filter(|tally| tally.domain == domain);
                let wanted = own.filter(|tally| is_wanted(Reason::from_id(tally.counter as u8)));
                wanted.fold(0, |sum: u64, tally| sum.saturating_add(tally.count))
            };
            let dropped = lost(Reason::is_loss);
            let is_stored_here =
                |open: &Record<'_>| open.operation().domain_id() == domain && open.end_ns() == 1;
            let open = self.open_records().filter(is_stored_here).count() as u64;
            // Lanes are copied one by one, so a live process may show an end without its beginning.
            let mut in_flight = (self.sum(lane::IN_FLIGHT, domain) as i64).max(0) as u64;

            let of = |counts: fn(&FoundCounts) -> &[u64; MAX_DOMAINS]| {
                found.map(|found| counts(found)[usize::from(domain)])
            };
            // A thread that could get no lane has counts that no reader can see.
            let unseen = found.map_or(0, |_| lost(|reason| reason == Reason::NO_BUFFER));
            // An event that interrupted the tracer could not touch its thread's lane.
            let unseen = unseen.saturating_add(lost(|reason| reason == Reason::REENTERED));
            let seen = self.sum(lane::SEEN, domain).saturating_add(unseen);
            let mut overwritten = of(|found| &found.overwritten).unwrap_or(0);

            let ended = [dropped, open, overwritten].into_iter().fold(seen, u64::saturating_sub);
            let expected = ended.saturating_sub(in_flight);
            let recorded = of(|found| &found.recorded).unwrap_or(expected);
            // Work leaves the count of what is in flight only after its record is written.
            in_flight = in_flight.min(ended.saturating_sub(recorded));
            let absent = expected.saturating_sub(recorded);
            let missed = of(|found| &found.overwritten_since).unwrap_or(0).min(absent);
            overwritten = overwritten.saturating_add(missed);
            let missing =
                if found.is_some_and(|found| found.is_growing) { 0 } else { absent - missed };
            // An event is counted as seen just after it shows, so that count itself may be short.
            let parts = [recorded, dropped, open, in_flight, overwritten, missing];
            let counts = [
                (abi::SEEN, parts.into_iter().fold(0, u64::saturating_add)),
                (abi::RECORDED, recorded),
                (abi::UNFINISHED, open + in_flight),
                (Reason::MISSING.id().into(), missing),
                (Reason::OVERWRITTEN.id().into(), overwritten),
            ];
            tallies.extend(counts.map(|(counter, count)| Tally { domain, counter, count }));
        }
        tallies
    }

    fn open_records(&self) -> impl Iterator<Item = Record<'_>> {
        self.lanes.iter().flat_map(|words| lane::open_records(words))
    }

    fn sum(&self, counts: usize, domain: u8) -> u64 {
        let each =
            self.lanes.iter().filter_map(|words| words.get(lane::count_index(counts, domain)));
        each.fold(0, |sum, count| sum.wrapping_add(*count))
    }
}
