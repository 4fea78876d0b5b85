//! A process's status: what it has open and in flight, now or at its end.
//!
//! The lanes' headers hold the open calls and ranges, and the board holds the GPU work. Only each
//! thread's last call and last marker, and the last collectives, have to be looked for in the log, from
//! its end backwards. So this is quick however long the trace is.

use std::collections::BTreeMap;

use rocscope_core::LogKind;
use rocscope_core::buffer::board::{self, Backlog};
use rocscope_core::buffer::lane;
use rocscope_core::clock::ToNanoseconds;
use rocscope_plugin::description::Class;
use rocscope_plugin::{Domain, MarkerCoreOp, OwnedRecord, Record, RecordIter};

use super::chunk::Chunk;
use super::mappings::Mappings;
use super::merge::convert_times;
use crate::Error;
use crate::format::block_stats::{BlockStats, DomainCounts};
use crate::format::board_file::Liveness;
use crate::format::damage::DamageList;

/// How many of each lane's last collectives are given, at least. A host may be far ahead of its GPU.
const LAST_COLLECTIVES: usize = 1024;

/// A process at one moment. An unfinished record has its start, and 0 for its end.
pub struct ProcessStatus {
    /// Whether the process is alive.
    pub liveness: Liveness,
    /// Whether its trace is paused. It may then have more open than is shown.
    pub is_paused: bool,
    /// The present time by its clock, or the time of its last sign of life.
    pub now_ns: u64,
    /// The threads that are alive or have left a range open, by their ids.
    pub threads: BTreeMap<u32, ThreadStatus>,
    /// Each queue's oldest unfinished packets, the oldest copy, and the launches that followed them.
    pub work: Vec<(OwnedRecord, Backlog)>,
    /// The last collectives that it has launched, in no order.
    pub collectives: Vec<OwnedRecord>,
}

/// A thread at one moment.
#[derive(Default)]
pub struct ThreadStatus {
    /// The open ranges and calls, oldest first.
    pub open: Vec<OwnedRecord>,
    /// The last finished call.
    pub last_call: Option<OwnedRecord>,
    /// The last mark or finished range.
    pub last_marker: Option<OwnedRecord>,
}

/// Finds the status of a captured process, and adds the events of every chunk to `recorded`.
pub(super) fn find(
    mappings: &Mappings,
    chunks: Vec<Chunk>,
    clock: &mut impl ToNanoseconds,
    recorded: &mut DomainCounts,
    damage: &mut DamageList,
) -> Result<ProcessStatus, Error> {
    let mut status = ProcessStatus {
        liveness: mappings.board.liveness(),
        is_paused: mappings.board.word(board::IS_PAUSED) != 0,
        now_ns: mappings.board.now_ns(),
        threads: BTreeMap::new(),
        work: Vec::new(),
        collectives: Vec::new(),
    };
    let mut searches = BTreeMap::new();
    for lane in mappings.lanes_of(LogKind::Events) {
        // A lane whose thread has ended has 0 here.
        let thread = lane.words()[lane::OWNER] as u32;
        if thread != 0 {
            searches.insert(lane.id(), Search { thread, needs_call: true, needs_marker: true });
        }
    }
    let mut collectives_by_lane = BTreeMap::new();
    for chunk in chunks.into_iter().rev() {
        status.now_ns = status.now_ns.max(chunk.stats().bounds_ns(clock).last_end);
        let search = searches.get_mut(&chunk.lane()).filter(|it| it.may_find_in(chunk.stats()));
        let collectives = collectives_by_lane.entry(chunk.lane()).or_insert(0);
        let has_collectives =
            *collectives < LAST_COLLECTIVES && chunk.stats().has_any_of(&[Domain::Collective]);
        if search.is_none() && !has_collectives {
            chunk.stats().add_counts_to(recorded);
            continue;
        }
        let mut words = chunk.read(recorded, damage)?;
        convert_times(&mut words, clock);
        if let Some(search) = search {
            search.scan(&words, status.threads.entry(search.thread).or_default());
        }
        if has_collectives {
            let found = RecordIter::new(&words).filter(|it| it.domain() == Domain::Collective);
            let before = status.collectives.len();
            status.collectives.extend(found.map(Record::to_owned));
            *collectives += status.collectives.len() - before;
        }
    }
    add_unfinished(&mut status, mappings, clock);
    Ok(status)
}

fn add_unfinished(status: &mut ProcessStatus, mappings: &Mappings, clock: &mut impl ToNanoseconds) {
    let open = mappings.lanes.iter().map(|lane| lane.words()).flat_map(|words| {
        lane::open_records(words).map(move |open| lane::with_shown_stack(words, open))
    });
    let open = open.map(|record| (record, Backlog::default()));
    let work = board::in_flight_work(mappings.board.words());
    for (record, backlog) in open.chain(work.map(|(work, backlog)| (work.to_owned(), backlog))) {
        // An open record has a flag in place of its end.
        let start = record.as_record().start_ns();
        let without_end = record.with_times(start, 0);
        let mut words = without_end.as_record().words().to_vec();
        convert_times(&mut words, clock);
        let Some(record) = Record::parse(&words) else { continue };
        status.now_ns = status.now_ns.max(record.start_ns()).max(backlog.checked_ns);
        if record.domain().description().class == Class::Work {
            status.work.push((record.to_owned(), backlog));
        } else {
            status.threads.entry(record.thread()).or_default().open.push(record.to_owned());
        }
    }
    for thread in status.threads.values_mut() {
        // A call that is not stored has a start of 0. No stored call is inside it, so it goes last.
        thread.open.sort_by_key(|open| open.as_record().start_ns().wrapping_sub(1));
    }
}

/// The search through a lane, newest chunk first, for its thread's last call and last marker.
struct Search {
    thread: u32,
    needs_call: bool,
    needs_marker: bool,
}

impl Search {
    fn may_find_in(&self, stats: &BlockStats) -> bool {
        let mut of_calls = Domain::ALL.iter().filter(|domain| is_of_calls(**domain));
        (self.needs_call && of_calls.any(|domain| stats.has_any_of(&[*domain])))
            || (self.needs_marker && stats.has_any_of(&[Domain::Marker]))
    }

    fn scan(&mut self, records: &[u64], found: &mut ThreadStatus) {
        let own = || RecordIter::new(records).filter(|record| record.thread() == self.thread);
        if found.last_call.is_none() {
            found.last_call = own().filter(is_call).last().map(Record::to_owned);
        }
        if found.last_marker.is_none() {
            found.last_marker = own().filter(is_marker).last().map(Record::to_owned);
        }
        // Another thread's call or marker is from before our thread was given the lane, so no older
        // chunk can be of use. A started range does not show that, since any thread may stop it.
        let has_earlier_thread = RecordIter::new(records).any(|record| {
            record.thread() != self.thread
                && record.operation() != MarkerCoreOp::RangeStartA
                && (is_call(&record) || is_marker(&record))
        });
        self.needs_call &= found.last_call.is_none() && !has_earlier_thread;
        self.needs_marker &= found.last_marker.is_none() && !has_earlier_thread;
    }
}

fn is_call(record: &Record<'_>) -> bool {
    is_of_calls(record.domain())
}

fn is_of_calls(domain: Domain) -> bool {
    domain.description().class == Class::Calls
}

fn is_marker(record: &Record<'_>) -> bool {
    use MarkerCoreOp::{MarkA, RangePushA, RangeStartA};
    matches!(record.operation().try_into(), Ok(MarkA | RangePushA | RangeStartA))
}
