//! Where a process stands: what it has open and in flight, now or at its end. Only each lane's last
//! blocks are decoded, so this is quick however long the trace is.

use std::collections::BTreeMap;

use rocscope_core::LogKind;
use rocscope_core::buffer::board::{self, Backlog};
use rocscope_core::buffer::lane;
use rocscope_core::clock::Converter;
use rocscope_plugin::{Domain, MarkerCoreOp, OwnedRecord, Record, RecordIter};

use crate::format::board_file::Liveness;
use crate::read::{Look, convert};
use crate::{Error, Reader};

const CALLS: [Domain; 2] = [Domain::Hip, Domain::Hsa];
const MARKERS: [Domain; 1] = [Domain::Marker];

/// A process at one moment. Unfinished records have their starts, and no ends to go by.
pub struct ProcessStatus {
    /// Whether it is alive.
    pub liveness: Liveness,
    /// Whether its trace is paused, so that it may have more open than is known.
    pub is_paused: bool,
    /// The present by its clock, or its last sign of life.
    pub now_ns: u64,
    /// By id, the threads that are alive or have left a range open.
    pub threads: BTreeMap<u32, ThreadStatus>,
    /// The oldest unfinished packets of each queue, the oldest copy, and what was launched after those.
    pub work: Vec<(OwnedRecord, Backlog)>,
}

/// One thread at that moment.
#[derive(Default)]
pub struct ThreadStatus {
    /// Its open ranges and calls, oldest first.
    pub open: Vec<OwnedRecord>,
    /// Its last finished HIP or HSA call.
    pub last_call: Option<OwnedRecord>,
    /// Its last mark or finished range.
    pub last_marker: Option<OwnedRecord>,
}

/// The search, backwards through a lane, for the last call and the last marker of its thread.
struct Search {
    thread: u32,
    seeks_call: bool,
    seeks_marker: bool,
}

impl Search {
    /// The thread is 0 if the lane has none.
    fn new(thread: u32) -> Self {
        Self { thread, seeks_call: thread != 0, seeks_marker: thread != 0 }
    }

    fn look_through(&mut self, records: &[u64], found: &mut ThreadStatus) {
        let last = |is_wanted: fn(&Record<'_>) -> bool| {
            let own = RecordIter::new(records).filter(|record| record.thread() == self.thread);
            own.filter(is_wanted).last().map(Record::to_owned)
        };
        found.last_call = found.last_call.take().or_else(|| last(is_call));
        found.last_marker = found.last_marker.take().or_else(|| last(is_marker));

        // Another thread's call or mark is from before this thread was given the lane.
        let has_earlier_owner = RecordIter::new(records).any(|record| {
            let is_mark = record.operation() == MarkerCoreOp::MarkA;
            let is_push = record.operation() == MarkerCoreOp::RangePushA;
            record.thread() != self.thread && (is_call(&record) || is_mark || is_push)
        });
        self.seeks_call &= found.last_call.is_none() && !has_earlier_owner;
        self.seeks_marker &= found.last_marker.is_none() && !has_earlier_owner;
    }
}

impl Reader {
    /// Hands over the definitions, and gives where the process stands. It passes over the events.
    pub fn status(&mut self, mut definitions: impl FnMut(&[u64])) -> Result<ProcessStatus, Error> {
        let Look { board, lanes, pieces } = self.look(&mut definitions)?;
        let mut clock = Converter::new(|tick| self.timeline.interpolation(tick));
        let (mut threads, mut now_ns) = (BTreeMap::<u32, ThreadStatus>::new(), board.now_ns());

        let owners = lanes.iter().filter(|lane| lane.stream == LogKind::Events);
        let mut searches: BTreeMap<u32, Search> =
            owners.map(|lane| (lane.number, Search::new(lane.words[lane::OWNER] as u32))).collect();
        for piece in pieces.into_iter().rev() {
            now_ns = now_ns.max(*piece.summary().times(&mut clock).ends.end());
            let search = searches.get_mut(&piece.lane).filter(|search| {
                search.seeks_call && piece.summary().has_any_of(&CALLS)
                    || search.seeks_marker && piece.summary().has_any_of(&MARKERS)
            });
            let Some(search) = search else {
                piece.summary().add_to(&mut self.found.recorded);
                continue;
            };
            let mut words = piece.read(&mut self.found.recorded, &mut self.damages)?;
            convert(&mut words, &mut clock);
            search.look_through(&words, threads.entry(search.thread).or_default());
        }

        let mut work = Vec::new();
        let open = lanes.iter().flat_map(|lane| lane::open_records(&lane.words));
        let open = open.map(|record| (record, Backlog::default()));
        for (record, backlog) in open.chain(board::in_flight_work(&board.words)) {
            let mut words = record.words().to_vec();
            words[2] = 0;
            convert(&mut words, &mut clock);
            let Some(record) = Record::parse(&words) else { continue };
            now_ns = now_ns.max(record.start_ns()).max(backlog.checked_ns);
            match record.domain() {
                Domain::KernelDispatch | Domain::Memory => work.push((record.to_owned(), backlog)),
                _ => threads.entry(record.thread()).or_default().open.push(record.to_owned()),
            }
        }
        // A call that is not stored has no start, and is the innermost or inside one that has none.
        let start = |open: &OwnedRecord| open.as_record().start_ns().wrapping_sub(1);
        threads.values_mut().for_each(|thread| thread.open.sort_by_key(start));
        self.conclude();
        let is_paused = board.word(board::IS_PAUSED) != 0;
        Ok(ProcessStatus { liveness: board.liveness, is_paused, now_ns, threads, work })
    }
}

fn is_call(record: &Record<'_>) -> bool {
    CALLS.contains(&record.domain())
}

fn is_marker(record: &Record<'_>) -> bool {
    use MarkerCoreOp::{MarkA, RangePushA, RangeStartA};
    matches!(record.operation().try_into(), Ok(MarkA | RangePushA | RangeStartA))
}
