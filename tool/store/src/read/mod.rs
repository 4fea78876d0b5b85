//! Streaming one process's records, in memory that does not grow with their number.

pub(crate) mod capture;
pub(crate) mod cursor;
pub(crate) mod merge;
pub(crate) mod status;

use std::ops::Range;
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;
use rocscope_core::buffer::board;
use rocscope_core::buffer::ledger::{FoundCounts, Snapshot};
use rocscope_core::catalog::{KeySet, key_of};
use rocscope_core::clock::{Calibration, Converter, SyncPoint, ToNanoseconds};
use rocscope_plugin::abi::Tally;
use rocscope_plugin::{CodeObjectOp, Domain, Reason, Record, RecordIter};

use crate::Error;
use crate::format::block_stats::Counts;
use crate::format::board_file::{self, BoardFile, IS_FLIGHT_RECORDER, LANES_MADE, Liveness};
use crate::format::damage::{Damage, Damages, Harm};
use crate::format::files;
use crate::format::lane_file::LaneFile;
use crate::read::capture::{Capture, Cursors, Mappings};
use crate::read::cursor::Piece;
use crate::read::merge::{Events, Merger};

/// No more lanes than this are named as lacking, whatever a damaged board says.
const MAX_LACKING_LANES: u64 = 64;

/// Records end to end, with their times in nanoseconds.
pub enum Batch<'a> {
    /// Things that events refer to. They come before the first event that does.
    Definitions(&'a [u64]),
    /// Calls, ranges and finished work. Those of one read come in the order of their ends.
    Events(&'a [u64]),
}

/// What a read has for its caller.
pub enum Step<'a> {
    /// As in a [`Batch`].
    Definitions(&'a [u64]),
    /// As in a [`Batch`]. To keep them, swap them for some that are done with.
    Events(&'a mut Events),
    /// So many more of the [`log_bytes`](Reader::log_bytes) are done with.
    Progress(u64),
}

/// Which events to read. The blocks that have none of them are not decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFilter {
    /// Only those that overlap these times of the process's clock.
    pub window: Range<u64>,
    /// Those of these domains, and others that share a block with them. With none, all.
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
    /// The kernels whose definitions have been handed over, under the flight recorder.
    kernels: KeySet,
    is_flight_recorder: bool,
    pub(crate) timeline: Calibration,
    pub(crate) state: Snapshot,
    pub(crate) found: FoundCounts,
    pub(crate) damages: Damages,
    is_alive: bool,
    is_complete: bool,
}

/// A process at one moment, and its events up to then that have not been read.
pub(crate) struct Look {
    pub(crate) board: BoardFile,
    pub(crate) lanes: Vec<LaneFile>,
    pub(crate) pieces: Vec<Piece>,
}

impl Reader {
    /// A reader of the process whose folder this is. It reads nothing yet.
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            cursors: Cursors::new(folder),
            kernels: KeySet::default(),
            is_flight_recorder: false,
            timeline: Calibration::default(),
            state: Snapshot::default(),
            found: FoundCounts::default(),
            damages: Damages::default(),
            is_alive: true,
            is_complete: false,
        }
    }

    /// Hands over the definitions that have not been read.
    pub fn read_definitions(&mut self, mut take: impl FnMut(&[u64])) -> Result<(), Error> {
        let mappings = Mappings::read(&self.folder, &mut self.damages)?;
        self.note_life(&mappings.board);
        let pieces = self.cursors.definitions.new_pieces(&mappings, &mut self.damages)?;
        self.hand_over_definitions(pieces, &mut take)
    }

    /// Hands over all that has not been read. Of a live process, later calls give what is new.
    pub fn read(&mut self, take: impl FnMut(Batch<'_>)) -> Result<(), Error> {
        self.read_part(&EventFilter::default(), take)
    }

    /// As [`read`](Self::read), for some of the events. The ledger still counts them all.
    pub fn read_part(
        &mut self,
        cut: &EventFilter,
        mut take: impl FnMut(Batch<'_>),
    ) -> Result<(), Error> {
        self.read_steps(cut, &mut |step| match step {
            Step::Definitions(words) => take(Batch::Definitions(words)),
            Step::Events(events) => take(Batch::Events(events.words())),
            Step::Progress(_) => {}
        })
    }

    /// As [`read_part`](Self::read_part), for a caller that shows progress or keeps events.
    pub fn read_steps(
        &mut self,
        cut: &EventFilter,
        take: &mut dyn FnMut(Step<'_>),
    ) -> Result<(), Error> {
        let Look { pieces, .. } = self.look(&mut |words| take(Step::Definitions(words)))?;
        let mut clock = Converter::new(|tick| self.timeline.interpolation(tick));
        let mut wanted: Vec<(u64, Piece)> = Vec::new();
        for piece in pieces {
            let times = piece.summary().times(&mut clock);
            if cut.overlaps(times.first_start, *times.ends.end())
                && (cut.domains.is_empty() || piece.summary().has_any_of(&cut.domains))
            {
                wanted.push((*times.ends.start(), piece));
            } else {
                piece.summary().add_to(&mut self.found.recorded);
                take(Step::Progress(piece.log_bytes()));
            }
        }
        wanted.sort_by_key(|(first_end, _)| *first_end);

        let mut merger = Merger::default();
        for (first_end, piece) in wanted {
            merger.advance(first_end, &mut |events| take(Step::Events(events)));
            take(Step::Progress(piece.log_bytes()));
            let place = (piece.lane, piece.positions.start);
            let mut words = piece.read(&mut self.found.recorded, &mut self.damages)?;
            if cut.window != EventFilter::default().window {
                convert(&mut words, &mut clock);
                let inside = RecordIter::new(&words)
                    .filter(|record| cut.overlaps(record.start_ns(), record.end_ns()));
                let mut kept = Vec::with_capacity(words.len());
                inside.for_each(|record| kept.extend_from_slice(record.words()));
                words = kept;
            }
            merger.add(place, words, &mut clock);
        }
        merger.finish(&mut |events| take(Step::Events(events)));
        self.conclude();
        Ok(())
    }

    /// The size of the logs of its events.
    pub fn log_bytes(&self) -> Result<u64, Error> {
        let size = |number| files::log_path(&self.folder, LogKind::Events, number).metadata().ok();
        let numbers = files::log_numbers(&self.folder, LogKind::Events)?;
        Ok(numbers.into_iter().filter_map(size).map(|metadata| metadata.len()).sum())
    }

    /// Whether everything has been read that there will ever be.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether the process was alive at the start of the last read.
    pub fn is_alive(&self) -> bool {
        self.is_alive
    }

    /// Whether the definitions that were read may be gone by another read, as they may under a flight
    /// recorder that is still running.
    pub fn may_lose_definitions(&self) -> bool {
        self.is_alive && self.is_flight_recorder
    }

    /// The ledger, as of the last [`read`](Self::read).
    pub fn ledger(&self) -> Vec<Tally> {
        self.state.ledger(Some(&self.found))
    }

    /// The records of what was open or in flight at the last read, end to end.
    pub fn unfinished(&self) -> Vec<u64> {
        self.state.unfinished(&mut Converter::new(|tick| self.timeline.interpolation(tick)))
    }

    /// What has been found wrong with the files so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damages.to_vec()
    }

    /// Finds the new events, and then reads what they can only be understood with.
    pub(crate) fn look(&mut self, take: &mut impl FnMut(&[u64])) -> Result<Look, Error> {
        let is_first_look = self.state.lanes.is_empty();
        let Capture { mappings, events, definitions, clock } =
            self.cursors.capture(&self.folder, &mut self.damages)?;
        let Mappings { board, lanes, .. } = mappings;
        self.note_life(&board);

        let deleted = self.cursors.events.gone;
        if is_first_look {
            self.found.overwritten = deleted;
        }
        // Some definitions that count as dropped may have been read, in a log that was being replaced.
        self.found.overwritten_since = std::array::from_fn(|domain| {
            let since = deleted[domain].saturating_sub(self.found.overwritten[domain]);
            since.saturating_add(self.cursors.definitions.gone[domain])
        });

        self.read_clock(board.first_sync_point(), clock)?;
        self.hand_over_definitions(definitions, take)?;
        let states = lanes.iter().map(|lane| lane.words.clone()).collect();
        self.state = Snapshot { board: board.words.clone(), lanes: states };
        // A live process may be between two looks.
        if !self.is_alive {
            self.note_lacking_mappings(&board, &lanes)?;
            self.note_lacking_logs(&board, &lanes);
        }
        Ok(Look { board, lanes, pieces: events })
    }

    /// All that a look found has been counted.
    pub(crate) fn conclude(&mut self) {
        self.is_complete = !self.is_alive;
        self.found.is_growing = self.is_alive && self.damages.is_empty();
        let is_missing =
            |tally: &Tally| tally.counter == u32::from(Reason::MISSING.id()) && tally.count > 0;
        if self.damages.is_empty() && self.ledger().iter().any(is_missing) {
            self.damages.add(&self.folder, Harm::Incomplete);
        }
    }

    fn note_life(&mut self, board: &BoardFile) {
        self.is_alive = board.liveness == Liveness::Running;
        self.is_flight_recorder = board.word(IS_FLIGHT_RECORDER) != 0;
    }

    fn read_clock(&mut self, first: SyncPoint, pieces: Vec<Piece>) -> Result<(), Error> {
        // The flight recorder has deleted the first knots, and a range may have begun among them.
        if self.cursors.clock.oldest > 0 {
            self.timeline.push(first);
        }
        for piece in pieces {
            let words = piece.read(&mut Counts::default(), &mut self.damages)?;
            for knot in RecordIter::new(&words) {
                self.timeline.push(SyncPoint { tick: knot.start_ns(), ns: knot.end_ns() });
            }
        }
        Ok(())
    }

    fn hand_over_definitions(
        &mut self,
        pieces: Vec<Piece>,
        take: &mut impl FnMut(&[u64]),
    ) -> Result<(), Error> {
        for piece in pieces {
            let mut words = piece.read(&mut self.found.recorded, &mut self.damages)?;
            if self.is_flight_recorder {
                // A kernel's definition that was given up is stored again at its first launch.
                let new = RecordIter::new(&words).filter(|record| {
                    record.operation() != CodeObjectOp::KernelRegister
                        || self.kernels.insert(key_of(*record))
                });
                words = new.flat_map(Record::words).copied().collect();
            }
            take(&words);
        }
        Ok(())
    }

    /// Names the board and the lanes that are gone or blank. Such a file may be one that its process
    /// died in making, so only the other files can tell.
    fn note_lacking_mappings(
        &mut self,
        board: &BoardFile,
        lanes: &[LaneFile],
    ) -> Result<(), Error> {
        let harm = |path: &Path| if path.exists() { Harm::Blank } else { Harm::Gone };
        // A process makes its board before any other file. It may have made both since the look.
        if board.words.is_empty() {
            let has_others = !files::lane_numbers(&board.folder)?.is_empty()
                || !files::log_numbers(&self.folder, LogKind::Definitions)?.is_empty();
            if has_others && board_file::read_words(&board.folder, &mut self.damages)?.is_empty() {
                let path = files::board_path(&board.folder);
                self.damages.add(&path, harm(&path));
            }
        }
        let lacking = board.word(LANES_MADE).saturating_sub(lanes.len() as u64);
        let is_lacking = |number: &u32| lanes.binary_search_by_key(number, |it| it.number).is_err();
        for number in (0..).filter(is_lacking).take(lacking.min(MAX_LACKING_LANES) as usize) {
            let path = files::lane_path(&board.folder, number);
            self.damages.add(&path, harm(&path));
        }
        Ok(())
    }

    /// Names the logs that are gone or end too soon, and the lanes that only the logs know of.
    fn note_lacking_logs(&mut self, board: &BoardFile, lanes: &[LaneFile]) {
        let failed = u32::from(Reason::WRITE_FAILED.id());
        let has_failed = board::reasons(&board.words).any(|tally| tally.counter == failed);
        for cursor in [&self.cursors.events, &self.cursors.definitions, &self.cursors.clock] {
            if !has_failed && cursor.lacks_blocks_of(lanes) {
                let harm = if cursor.end.is_some() { Harm::CutShort } else { Harm::Gone };
                self.damages.add(&cursor.last_log(), harm);
            }
            for lane in cursor.lanes_in_logs() {
                if lanes.binary_search_by_key(&lane, |lane| lane.number).is_err() {
                    self.damages.add(&files::lane_path(&board.folder, lane), Harm::Gone);
                }
            }
        }
    }
}

/// Puts the times of records into nanoseconds.
pub(crate) fn convert(mut words: &mut [u64], clock: &mut impl ToNanoseconds) {
    while let Some(length) = Record::parse(words).map(|record| record.words().len()) {
        clock.convert_record(words);
        words = &mut words[length..];
    }
}
