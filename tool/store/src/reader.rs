//! Streaming one process's records, in memory that does not grow with their number.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rocscope_core::clock::{Converter, Knot, Timeline, ToNanoseconds};
use rocscope_core::state::{Found, State};
use rocscope_core::{Stream, board};
use rocscope_plugin::abi::Tally;
use rocscope_plugin::{Domain, Reason, Record, RecordIter};

use crate::board_file::{self, BoardFile, Life};
use crate::cursor::{Cursor, Piece};
use crate::damage::{Damage, Damages, Harm};
use crate::lane_file::LaneFile;
use crate::merge::{Events, Merger};
use crate::summary::Counts;
use crate::{Error, files, local};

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
pub struct Cut {
    /// Only those that overlap these times of the process's clock.
    pub window: Range<u64>,
    /// Those of these domains, and others that share a block with them. With none, all.
    pub domains: Vec<Domain>,
}

impl Default for Cut {
    fn default() -> Self {
        Self { window: 0..u64::MAX, domains: Vec::new() }
    }
}

impl Cut {
    fn overlaps(&self, start: u64, end: u64) -> bool {
        end >= self.window.start && (start < self.window.end || self.window.end == u64::MAX)
    }
}

/// Reads one process's part of a trace.
pub struct Reader {
    folder: PathBuf,
    events: Cursor,
    definitions: Cursor,
    clock: Cursor,
    pub(crate) timeline: Timeline,
    pub(crate) state: State,
    pub(crate) found: Found,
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
            events: Cursor::new(folder, Stream::Events),
            definitions: Cursor::new(folder, Stream::Definitions),
            clock: Cursor::new(folder, Stream::Clock),
            timeline: Timeline::default(),
            state: State::default(),
            found: Found::default(),
            damages: Damages::default(),
            is_alive: true,
            is_complete: false,
        }
    }

    /// Hands over the definitions that have not been read.
    pub fn read_definitions(&mut self, mut take: impl FnMut(&[u64])) -> Result<(), Error> {
        let board = BoardFile::read(&self.folder, &mut self.damages)?;
        self.is_alive = board.life == Life::Running;
        let numbers = files::lane_numbers(&board.folder)?;
        let lanes = LaneFile::read_all(&board.folder, &numbers, &mut self.damages)?;
        self.read_definitions_of(&lanes, &mut take)
    }

    /// Hands over all that has not been read. Of a live process, later calls give what is new.
    pub fn read(&mut self, take: impl FnMut(Batch<'_>)) -> Result<(), Error> {
        self.read_part(&Cut::default(), take)
    }

    /// As [`read`](Self::read), for some of the events. The ledger still counts them all.
    pub fn read_part(&mut self, cut: &Cut, mut take: impl FnMut(Batch<'_>)) -> Result<(), Error> {
        self.read_steps(cut, &mut |step| match step {
            Step::Definitions(words) => take(Batch::Definitions(words)),
            Step::Events(events) => take(Batch::Events(events.words())),
            Step::Progress(_) => {}
        })
    }

    /// As [`read_part`](Self::read_part), for a caller that shows progress or keeps events.
    pub fn read_steps(&mut self, cut: &Cut, take: &mut dyn FnMut(Step<'_>)) -> Result<(), Error> {
        let Look { pieces, .. } = self.look(&mut |words| take(Step::Definitions(words)))?;
        let mut clock = Converter::new(|tick| self.timeline.line(tick));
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
            if cut.window != Cut::default().window {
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
        let size = |number| files::log_path(&self.folder, Stream::Events, number).metadata().ok();
        let numbers = files::log_numbers(&self.folder, Stream::Events)?;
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

    /// The ledger, as of the last [`read`](Self::read).
    pub fn ledger(&self) -> Vec<Tally> {
        self.state.ledger(Some(&self.found))
    }

    /// The records of what was open or in flight at the last read, end to end.
    pub fn unfinished(&self) -> Vec<u64> {
        self.state.unfinished(&mut Converter::new(|tick| self.timeline.line(tick)))
    }

    /// What has been found wrong with the files so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damages.to_vec()
    }

    /// Finds the new events, and then reads what they can only be understood with.
    pub(crate) fn look(&mut self, take: &mut impl FnMut(&[u64])) -> Result<Look, Error> {
        let mut board = BoardFile::read(&self.folder, &mut self.damages)?;
        self.is_alive = board.life == Life::Running;
        let numbers = files::lane_numbers(&board.folder)?;
        let lanes = LaneFile::read_all(&board.folder, &numbers, &mut self.damages)?;
        let is_first_look = self.state.lanes.is_empty();
        let pieces = self.events.new_pieces(&lanes, &mut self.damages)?;
        let (Found { overwritten, overwritten_since, .. }, deleted) =
            (&mut self.found, self.events.oldest.1);
        if is_first_look {
            *overwritten = deleted;
        }
        *overwritten_since = std::array::from_fn(|at| deleted[at].saturating_sub(overwritten[at]));

        let folder = local::mappings(&self.folder);
        let others = lanes.iter().filter(|lane| lane.stream != Stream::Events);
        let others: Vec<u32> = others.map(|lane| lane.number).collect();
        let others = LaneFile::read_all(&folder, &others, &mut self.damages)?;
        self.read_clock(board.first_knot(), &others)?;
        self.read_definitions_of(&others, take)?;
        if self.is_alive {
            // It now has every loss that the lanes have counted.
            board.words = board_file::read_words(&folder, &mut self.damages)?;
        }
        let states = lanes.iter().map(|lane| lane.words.clone()).collect();
        self.state = State { board: board.words.clone(), lanes: states };
        self.note_what_is_lacking(&board, &lanes);
        Ok(Look { board, lanes, pieces })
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

    fn read_clock(&mut self, first: Knot, lanes: &[LaneFile]) -> Result<(), Error> {
        let pieces = self.clock.new_pieces(lanes, &mut self.damages)?;
        // The flight recorder has deleted the first knots, and a range may have begun among them.
        if self.clock.oldest.0 > 0 {
            self.timeline.push(first);
        }
        for piece in pieces {
            let words = piece.read(&mut Counts::default(), &mut self.damages)?;
            for knot in RecordIter::new(&words) {
                self.timeline.push(Knot { tick: knot.start_ns(), ns: knot.end_ns() });
            }
        }
        Ok(())
    }

    fn read_definitions_of(
        &mut self,
        lanes: &[LaneFile],
        take: &mut impl FnMut(&[u64]),
    ) -> Result<(), Error> {
        for piece in self.definitions.new_pieces(lanes, &mut self.damages)? {
            take(&piece.read(&mut self.found.recorded, &mut self.damages)?);
        }
        Ok(())
    }

    /// Names the files that are gone or end too soon, which only the other files can tell.
    fn note_what_is_lacking(&mut self, board: &BoardFile, lanes: &[LaneFile]) {
        // A process makes its board before any lane, and a live one may be between two looks.
        if self.is_alive {
            return;
        }
        if board.words.is_empty() && !lanes.is_empty() {
            self.damages.add(&files::board_path(&board.folder), Harm::Gone);
        }
        let failed = u32::from(Reason::WRITE_FAILED.id());
        let has_failed = board::reasons(&board.words).any(|tally| tally.counter == failed);
        for cursor in [&self.events, &self.definitions, &self.clock] {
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
