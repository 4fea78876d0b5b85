//! Where a process stands: what it has open and in flight, now or at its end. Only each lane's last
//! blocks are decoded, so this is quick however long the trace is.

use std::collections::BTreeMap;

use rocscope_core::board::{self, Backlog};
use rocscope_core::clock::Converter;
use rocscope_core::{Stream, lane};
use rocscope_plugin::{Domain, MarkerCoreOp, OwnedRecord, Record, RecordIter};

use crate::board_file::Life;
use crate::reader::{Look, convert};
use crate::{Error, Reader};

const CALLS: [Domain; 2] = [Domain::Hip, Domain::Hsa];
const MARKERS: [Domain; 1] = [Domain::Marker];

/// A process at one moment. Unfinished records have their starts, and no ends to go by.
pub struct Standing {
    /// Whether it is alive.
    pub life: Life,
    /// Whether its trace is paused, so that it may have more open than is known.
    pub is_paused: bool,
    /// The present by its clock, or its last sign of life.
    pub now_ns: u64,
    /// By id, the threads that are alive or have left a range open.
    pub threads: BTreeMap<u32, ThreadStanding>,
    /// The oldest unfinished packets of each queue, the oldest copy, and what was launched after those.
    pub work: Vec<(OwnedRecord, Backlog)>,
}

/// One thread at that moment.
#[derive(Default)]
pub struct ThreadStanding {
    /// Its open ranges and calls, oldest first.
    pub open: Vec<OwnedRecord>,
    /// Its last finished HIP or HSA call.
    pub last_call: Option<OwnedRecord>,
    /// Its last mark or finished range.
    pub last_marker: Option<OwnedRecord>,
}

impl Reader {
    /// Hands over the definitions, and gives where the process stands. It passes over the events.
    pub fn standing(&mut self, mut definitions: impl FnMut(&[u64])) -> Result<Standing, Error> {
        let Look { board, lanes, pieces } = self.look(&mut definitions)?;
        let mut clock = Converter::new(|tick| self.timeline.line(tick));
        let (mut threads, mut now_ns) = (BTreeMap::<u32, ThreadStanding>::new(), board.now_ns());

        // By lane: its thread, and whether the search for its last call and marker is over.
        let owners = lanes.iter().filter(|lane| lane.stream == Stream::Events);
        let mut owners: BTreeMap<u32, (u32, [bool; 2])> = owners
            .map(|lane| (lane.number, (lane.words[lane::OWNER] as u32, [false; 2])))
            .collect();
        for piece in pieces.into_iter().rev() {
            now_ns = now_ns.max(*piece.summary().times(&mut clock).ends.end());
            let has = [&CALLS[..], &MARKERS].map(|domains| piece.summary().has_any_of(domains));
            let owner = owners.get_mut(&piece.lane).filter(|(thread, is_over)| {
                *thread != 0 && (has[0] && !is_over[0] || has[1] && !is_over[1])
            });
            let Some((id, is_over)) = owner else {
                piece.summary().add_to(&mut self.found.recorded);
                continue;
            };
            *is_over = [is_over[0] || has[0], is_over[1] || has[1]];
            let mut words = piece.read(&mut self.found.recorded, &mut self.damages)?;
            convert(&mut words, &mut clock);
            let last = |is_wanted: fn(&Record<'_>) -> bool| {
                let own = RecordIter::new(&words).filter(|record| record.thread() == *id);
                own.filter(is_wanted).last().map(Record::to_owned)
            };
            let thread = threads.entry(*id).or_default();
            thread.last_call = thread.last_call.take().or_else(|| last(is_call));
            thread.last_marker = thread.last_marker.take().or_else(|| last(is_marker));
        }

        let mut work = Vec::new();
        let open = lanes.iter().flat_map(|lane| lane::open_records(&lane.words));
        let open = open.map(|record| (record, Backlog::default()));
        for (record, backlog) in open.chain(board::notices(&board.words)) {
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
        Ok(Standing { life: board.life, is_paused, now_ns, threads, work })
    }
}

fn is_call(record: &Record<'_>) -> bool {
    CALLS.contains(&record.domain())
}

fn is_marker(record: &Record<'_>) -> bool {
    use MarkerCoreOp::{MarkA, RangePushA, RangeStartA};
    matches!(record.operation().try_into(), Ok(MarkA | RangePushA | RangeStartA))
}
