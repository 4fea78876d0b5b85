//! The ledger and the unfinished work, read from copies of a process's board and lanes. The live
//! host copies them from memory and a reader from files, so both give the same account.

use rocscope_plugin::abi::{self, MAX_DOMAINS, Tally};
use rocscope_plugin::{Reason, Record};

use crate::clock::ToNanoseconds;
use crate::{board, lane};

/// A process at one moment.
#[derive(Default)]
pub struct State {
    /// The words of its board.
    pub board: Vec<u64>,
    /// The header and open ranges of each thread's lane.
    pub lanes: Vec<Vec<u64>>,
}

impl State {
    /// The records of what is open or in flight, end to end, with 0 for their ends.
    pub fn unfinished(&self, clock: &mut impl ToNanoseconds) -> Vec<u64> {
        let mut words = Vec::new();
        for record in self.open_records().chain(board::notices(&self.board)) {
            let start = words.len();
            words.extend(record.words());
            words[start + 2] = 0;
            clock.convert_record(&mut words[start..]);
        }
        words
    }

    /// The ledger. `recorded` is how many events of each domain were found in the trace; without it
    /// they are taken to be all that are not known to be dropped or unfinished.
    pub fn ledger(&self, recorded: Option<&[u64; MAX_DOMAINS]>) -> Vec<Tally> {
        let mut tallies: Vec<Tally> = board::reasons(&self.board).collect();
        for domain in 0..MAX_DOMAINS as u8 {
            let is_loss = |tally: &&Tally| {
                tally.domain == domain && Reason::from_id(tally.counter as u8).is_loss()
            };
            let dropped = tallies
                .iter()
                .filter(is_loss)
                .fold(0, |sum: u64, tally| sum.saturating_add(tally.count));
            let is_stored_here =
                |open: &Record<'_>| open.operation().domain_id() == domain && open.end_ns() == 1;
            let open = self.open_records().filter(is_stored_here).count() as u64;
            // Lanes are copied one by one, so a live process may show an end without its beginning.
            let in_flight = (self.sum(lane::IN_FLIGHT, domain) as i64).max(0) as u64;
            let unfinished = open + in_flight;

            let seen = self.sum(lane::SEEN, domain);
            let expected = seen.saturating_sub(dropped).saturating_sub(unfinished);
            let recorded = recorded.map_or(expected, |counts| counts[usize::from(domain)]);
            // An event is counted as seen just after it shows as open, and a thread that could get no
            // lane counts only its losses; so the count may be short, but is never too high.
            let seen = seen.max(recorded.saturating_add(dropped).saturating_add(unfinished));
            let counts = [
                (abi::SEEN, seen),
                (abi::RECORDED, recorded),
                (abi::UNFINISHED, unfinished),
                (Reason::MISSING.id().into(), expected.saturating_sub(recorded)),
            ];
            tallies.extend(counts.map(|(counter, count)| Tally { domain, counter, count }));
        }
        tallies
    }

    fn open_records(&self) -> impl Iterator<Item = Record<'_>> {
        self.lanes.iter().flat_map(|words| lane::open_records(words))
    }

    fn sum(&self, counts: usize, domain: u8) -> u64 {
        let each = self.lanes.iter().filter_map(|words| words.get(counts + usize::from(domain)));
        each.fold(0, |sum, count| sum.wrapping_add(*count))
    }
}
