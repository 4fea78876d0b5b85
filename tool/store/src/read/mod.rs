//! The reader, which streams one process's records in memory that does not grow with their number.
//!
//! Each read [captures](capture) the process's files, and gets the [chunks](chunk) that are new since
//! the last read. It loads the clock's sync points, passes on the definitions, and then
//! [merges](merge) the chunks of events by their end times.

pub(crate) mod capture;
pub(crate) mod chunk;
pub(crate) mod cursor;
pub(crate) mod mappings;
pub(crate) mod merge;
pub(crate) mod status;

use std::ops::Range;
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_core::buffer::board;
use rocscope_core::buffer::ledger::{FoundCounts, Snapshot};
use rocscope_core::catalog::{KeySet, key_of};
use rocscope_core::clock::{Calibration, Converter, SyncPoint, Ticks};
use rocscope_plugin::abi::Tally;
use rocscope_plugin::{CodeObjectOp, Domain, Reason, Record, RecordIter};

use self::capture::{Capture, Cursors};
use self::chunk::Chunk;
use self::mappings::Mappings;
use self::merge::{Events, Merger, convert_times};
use self::status::ProcessStatus;
use crate::Error;
use crate::format::block_stats::DomainCounts;
use crate::format::board_file::{self, BoardFile, IS_FLIGHT_RECORDER, LANE_COUNT};
use crate::format::damage::{Damage, DamageKind, DamageList};
use crate::format::files::{self, LaneId};
use crate::format::local_folder;

/// At most this many lanes are reported as missing, whatever a damaged board says.
const MAX_MISSING_LANES: u64 = 64;

/// Some records, end to end, with their times in nanoseconds.
pub enum Batch<'a> {
    /// Things that events refer to. Each comes before the first event that refers to it.
    Definitions(&'a [u64]),
    /// Calls, ranges and finished work. The events of one read come in the order of their ends.
    Events(&'a [u64]),
}

/// What [`Reader::read_steps`] passes to its caller.
pub enum Step<'a> {
    /// As in a [`Batch`].
    Definitions(&'a [u64]),
    /// As in a [`Batch`]. A caller that keeps the events swaps them for a batch that it has finished.
    Events(&'a mut Events),
    /// This many more of the [`log_bytes`](Reader::log_bytes) have been read or skipped.
    Progress(u64),
}

/// Selects the events to read. A block that has none of them is not decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFilter {
    /// Only events that overlap these times of the process's clock are read.
    pub window: Range<u64>,
    /// Only blocks with an event of these domains are read, but whole. An empty list means all.
    pub domains: Vec<Domain>,
}

impl Default for EventFilter {
    fn default() -> Self {
        Self { window: 0..u64::MAX, domains: Vec::new() }
    }
}

impl EventFilter {
    fn overlaps(&self, start: u64, end: u64) -> bool {
        end >= self.window.start && (start < self.window.end || self.window.end == u64::MAX)
    }
}

/// Reads one process's part of a trace.
pub struct Reader {
    folder: PathBuf,
    cursors: Cursors,
    /// Under the flight recorder, the kernels whose definitions have been passed on.
    defined_kernels: KeySet,
    is_flight_recorder: bool,
    calibration: Calibration,
    /// The board and the lanes' headers, as of the last read.
    snapshot: Snapshot,
    found: FoundCounts,
    damage: DamageList,
    is_alive: bool,
    is_complete: bool,
    last_end: u64,
}

impl Reader {
    /// Makes a reader of the process with this folder. It reads nothing yet.
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            cursors: Cursors::new(folder),
            defined_kernels: KeySet::default(),
            is_flight_recorder: false,
            calibration: Calibration::default(),
            snapshot: Snapshot::default(),
            found: FoundCounts::default(),
            damage: DamageList::default(),
            is_alive: true,
            is_complete: false,
            last_end: 0,
        }
    }

    /// Passes on the definitions that have not been read yet.
    pub fn read_definitions(&mut self, mut take: impl FnMut(&[u64])) -> Result<(), Error> {
        let open = |damage: &mut DamageList| {
            let mappings = Mappings::read(&self.folder, damage)?;
            Ok::<_, Error>((self.cursors.definitions.open(&mappings, damage)?, mappings))
        };
        let (sources, mappings) =
            local_folder::read_steadily(&self.folder, &mut self.damage, open)?;
        self.note_board(&mappings.board);
        let chunks = self.cursors.definitions.advance(sources, &mut self.damage)?;
        self.pass_on_definitions(chunks, &mut take)
    }

    /// Passes on all that has not been read yet. For a live process, later calls give what is new.
    pub fn read(&mut self, take: impl FnMut(Batch<'_>)) -> Result<(), Error> {
        self.read_part(&EventFilter::default(), take)
    }

    /// Does as [`read`](Self::read) does, for some of the events. The ledger still counts them all.
    pub fn read_part(
        &mut self,
        filter: &EventFilter,
        mut take: impl FnMut(Batch<'_>),
    ) -> Result<(), Error> {
        self.read_steps(filter, &mut |step| match step {
            Step::Definitions(words) => take(Batch::Definitions(words)),
            Step::Events(events) => take(Batch::Events(events.words())),
            Step::Progress(_) => {}
        })
    }

    /// Does as [`read_part`](Self::read_part) does, for a caller that shows progress or keeps events.
    pub fn read_steps(
        &mut self,
        filter: &EventFilter,
        take: &mut dyn FnMut(Step<'_>),
    ) -> Result<(), Error> {
        let (_, chunks) = self.begin_read(&mut |words| take(Step::Definitions(words)))?;
        let mut clock = Converter::new(|tick| self.calibration.interpolation(tick));
        let mut wanted = Vec::new();
        for chunk in chunks {
            let bounds = chunk.stats().bounds_ns(&mut clock);
            self.last_end = self.last_end.max(bounds.last_end);
            let has_domain = filter.domains.is_empty() || chunk.stats().has_any_of(&filter.domains);
            if has_domain && filter.overlaps(bounds.first_start, bounds.last_end) {
                wanted.push((bounds.first_end, chunk));
            } else {
                chunk.stats().add_counts_to(&mut self.found.recorded);
                take(Step::Progress(chunk.block_bytes().unwrap_or(0)));
            }
        }
        wanted.sort_by_key(|(first_end, _)| *first_end);

        let mut merger = Merger::default();
        for (first_end, chunk) in wanted {
            merger.advance(first_end, &mut |events| take(Step::Events(events)));
            take(Step::Progress(chunk.block_bytes().unwrap_or(0)));
            let written_at = (chunk.lane(), chunk.positions().start);
            let mut words = chunk.read(&mut self.found.recorded, &mut self.damage)?;
            if filter.window != EventFilter::default().window {
                convert_times(&mut words, &mut clock);
                words = select(&words, |event| filter.overlaps(event.start_ns(), event.end_ns()));
            }
            merger.add(written_at, words, &mut clock);
        }
        merger.finish(&mut |events| take(Step::Events(events)));
        self.end_read();
        Ok(())
    }

    /// Passes on the definitions, and returns what the process has open and in flight. It counts
    /// the events, but decodes only the last few blocks of each lane.
    pub fn status(&mut self, mut definitions: impl FnMut(&[u64])) -> Result<ProcessStatus, Error> {
        let (mappings, chunks) = self.begin_read(&mut definitions)?;
        let mut clock = Converter::new(|tick| self.calibration.interpolation(tick));
        let recorded = &mut self.found.recorded;
        let status = status::find(&mappings, chunks, &mut clock, recorded, &mut self.damage)?;
        self.end_read();
        Ok(status)
    }

    /// The total size of the process's logs of events.
    pub fn log_bytes(&self) -> Result<u64, Error> {
        let numbers = files::log_numbers(&self.folder, LogKind::Events)?.into_iter();
        let paths = numbers.map(|number| files::log_path(&self.folder, LogKind::Events, number));
        Ok(paths.filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum())
    }

    /// When the process's last event ended, as of the last read, even if that read passed over it.
    pub fn last_end(&self) -> u64 {
        self.last_end
    }

    /// Whether the process has ended and all of its records have been read.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether the process was alive at the start of the last read.
    pub fn is_alive(&self) -> bool {
        self.is_alive
    }

    /// Whether the process had run its exit handlers by the last [`read`](Self::read).
    pub fn has_exited(&self) -> bool {
        self.snapshot.board.get(board::HAS_EXITED).is_some_and(|word| *word != 0)
    }

    /// Whether a running flight recorder may delete definitions before another reader gets them.
    pub fn may_lose_definitions(&self) -> bool {
        self.is_alive && self.is_flight_recorder
    }

    /// The ledger, as of the last [`read`](Self::read).
    pub fn ledger(&self) -> Vec<Tally> {
        self.snapshot.ledger(Some(&self.found))
    }

    /// The records of what was open or in flight at the last read, end to end.
    pub fn unfinished(&self) -> Vec<u64> {
        self.snapshot.unfinished(&mut Converter::new(|tick| self.calibration.interpolation(tick)))
    }

    /// The damage that has been found in the files so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damage.to_vec()
    }

    /// Captures the files, loads the clock and passes on the definitions. Returns the new events.
    fn begin_read(
        &mut self,
        take_definitions: &mut impl FnMut(&[u64]),
    ) -> Result<(Mappings, Vec<Chunk>), Error> {
        let Capture { mappings, events, definitions, clock } =
            self.cursors.capture(&self.folder, &mut self.damage)?;
        self.note_board(&mappings.board);
        self.note_deletions();
        self.load_clock(mappings.board.first_sync_point(), clock)?;
        self.pass_on_definitions(definitions, take_definitions)?;
        self.snapshot.board = mappings.board.words().to_vec();
        self.snapshot.lanes = mappings.lanes.iter().map(|lane| lane.words().to_vec()).collect();
        // The files of a live process were copied at different times, so they need not agree.
        if !self.is_alive {
            self.note_missing_mappings(&mappings)?;
            for cursor in [&self.cursors.events, &self.cursors.definitions, &self.cursors.clock] {
                cursor.note_missing_files(&mappings, &mut self.damage);
            }
        }
        Ok((mappings, events))
    }

    /// The caller has counted every chunk that [`begin_read`](Self::begin_read) returned.
    fn end_read(&mut self) {
        self.is_complete = !self.is_alive;
        self.found.is_growing = self.is_alive && self.damage.is_empty();
        let missing = u32::from(Reason::MISSING.id());
        let is_missing = |tally: &Tally| tally.counter == missing && tally.count > 0;
        if self.damage.is_empty() && self.ledger().iter().any(is_missing) {
            self.damage.add(&self.folder, DamageKind::Incomplete);
        }
    }

    fn note_board(&mut self, board: &BoardFile) {
        self.is_alive = board.is_running();
        self.is_flight_recorder = board.word(IS_FLIGHT_RECORDER) != 0;
    }

    /// Events that were deleted before our first read are certainly lost to us. We may have read
    /// some of those deleted since. We may also have read dropped definitions, in a log that was
    /// being replaced.
    fn note_deletions(&mut self) {
        let events = self.cursors.events.deleted();
        let definitions = self.cursors.definitions.deleted();
        let is_first_read = self.snapshot.lanes.is_empty();
        if is_first_read {
            self.found.overwritten = events;
        }
        self.found.overwritten_since = std::array::from_fn(|domain| {
            let since = events[domain].saturating_sub(self.found.overwritten[domain]);
            since.saturating_add(definitions[domain])
        });
    }

    fn load_clock(&mut self, first: SyncPoint, chunks: Vec<Chunk>) -> Result<(), Error> {
        // If the flight recorder has deleted the early sync points, a long range may still have
        // begun among them. The board keeps the very first one for that.
        if self.cursors.clock.oldest_log() > 0 {
            self.calibration.push(first);
        }
        for chunk in chunks {
            let words = chunk.read(&mut DomainCounts::default(), &mut self.damage)?;
            for record in RecordIter::new(&words) {
                self.calibration
                    .push(SyncPoint { tick: Ticks(record.start_ns()), ns: record.end_ns() });
            }
        }
        Ok(())
    }

    fn pass_on_definitions(
        &mut self,
        chunks: Vec<Chunk>,
        take: &mut impl FnMut(&[u64]),
    ) -> Result<(), Error> {
        for chunk in chunks {
            let mut words = chunk.read(&mut self.found.recorded, &mut self.damage)?;
            if self.is_flight_recorder {
                // An evicted kernel is defined again at its first launch, so it may come twice.
                words = select(&words, |definition| {
                    definition.operation() != CodeObjectOp::KernelRegister
                        || self.defined_kernels.insert(key_of(definition))
                });
            }
            take(&words);
        }
        Ok(())
    }

    /// Notes a board or a lane that is missing or blank. A process may have died while making such
    /// a file, so it counts as damage only if other files show that it was once whole.
    fn note_missing_mappings(&mut self, mappings: &Mappings) -> Result<(), Error> {
        let folder = mappings.board.folder();
        let mut paths = Vec::new();
        if mappings.board.words().is_empty() {
            // A process makes its board before any other file. It may have made both since the
            // capture, so we look for the other files and then read the board again.
            let has_other_files = !files::lane_ids(folder)?.is_empty()
                || !files::log_numbers(&self.folder, LogKind::Definitions)?.is_empty();
            if has_other_files && board_file::read_words(folder, &mut self.damage)?.is_empty() {
                paths.push(files::board_path(folder));
            }
        }
        let missing = mappings.board.word(LANE_COUNT).saturating_sub(mappings.lanes.len() as u64);
        let absent_ids = (0..).map(LaneId).filter(|id| mappings.lane(*id).is_none());
        let missing_ids = absent_ids.take(missing.min(MAX_MISSING_LANES) as usize);
        paths.extend(missing_ids.map(|id| files::lane_path(folder, id)));
        for path in paths {
            let kind = if path.exists() { DamageKind::Blank } else { DamageKind::Missing };
            self.damage.add(&path, kind);
        }
        Ok(())
    }
}

/// Copies the records that pass a test.
fn select(words: &[u64], mut is_wanted: impl FnMut(Record<'_>) -> bool) -> Vec<u64> {
    let mut selected = Vec::with_capacity(words.len());
    for record in RecordIter::new(words).filter(|record| is_wanted(*record)) {
        selected.extend_from_slice(record.words());
    }
    selected
}
