//! Getting hold of a process's files as they are at one moment, while it may go on replacing them.
//!
//! Events are taken first, and then the definitions and the knots, so that those cover the events. An
//! open log stays readable when the flight recorder deletes it, but the definitions and knots of a
//! deleted generation may have gone before they were opened. So the logs of events are listed once
//! more at the end, and only those that are still there are read.

use std::path::Path;

use rocscope_core::LogKind;

use crate::Error;
use crate::format::board_file::{self, BoardFile, Liveness};
use crate::format::damage::{Damages, Harm};
use crate::format::files::{self, Mark};
use crate::format::lane_file::LaneFile;
use crate::format::local_folder as local;
use crate::read::cursor::{Cursor, Piece};

/// How often a process is looked at, at most, while the flight recorder keeps overtaking the look.
const MAX_LOOKS: u32 = 16;

/// A process's board and lanes.
pub(crate) struct Mappings {
    pub(crate) board: BoardFile,
    /// In the order of their numbers.
    pub(crate) lanes: Vec<LaneFile>,
    /// The mark that most of them have, if there are any.
    pub(crate) mark: Option<Mark>,
}

impl Mappings {
    /// Reads them, but for any that belongs to another process than the rest.
    pub(crate) fn read(folder: &Path, damages: &mut Damages) -> Result<Self, Error> {
        let mut board = BoardFile::read(folder, damages)?;
        let numbers = files::lane_numbers(&board.folder)?;
        let mut lanes = LaneFile::read_all(&board.folder, &numbers, damages)?;
        // Of marks that are equally common the last wins, which is the board's.
        let all = lanes.iter().map(|lane| &lane.words).chain([&board.words]);
        let marks: Vec<Mark> = all.filter_map(|words| Mark::of(words)).collect();
        let mut counts = rustc_hash::FxHashMap::<Mark, usize>::default();
        for mark in &marks {
            *counts.entry(*mark).or_default() += 1;
        }
        let mark = marks.into_iter().max_by_key(|mark| counts[mark]);

        for lane in lanes.extract_if(.., |lane| Mark::of(&lane.words) != mark) {
            damages.add(&files::lane_path(&board.folder, lane.number), Harm::Foreign);
        }
        if !board.words.is_empty() && Mark::of(&board.words) != mark {
            damages.add(&files::board_path(&board.folder), Harm::Foreign);
            board.words.clear();
            board.liveness = Liveness::Died;
        }
        Ok(Self { board, lanes, mark })
    }
}

/// How far each stream of a process has been read.
pub(crate) struct Cursors {
    pub(crate) events: Cursor,
    pub(crate) definitions: Cursor,
    pub(crate) clock: Cursor,
}

/// A process at one moment, and its records up to then that have not been read.
pub(crate) struct Capture {
    pub(crate) mappings: Mappings,
    pub(crate) events: Vec<Piece>,
    pub(crate) definitions: Vec<Piece>,
    pub(crate) clock: Vec<Piece>,
}

impl Cursors {
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            events: Cursor::new(folder, LogKind::Events),
            definitions: Cursor::new(folder, LogKind::Definitions),
            clock: Cursor::new(folder, LogKind::Clock),
        }
    }

    pub(crate) fn capture(
        &mut self,
        folder: &Path,
        damages: &mut Damages,
    ) -> Result<Capture, Error> {
        let generations = || files::log_numbers(folder, LogKind::Events);
        let mut looks = 0;
        loop {
            let newest = generations()?.last().copied().unwrap_or(0);
            let mut mappings = Mappings::read(folder, damages)?;
            let is_alive = mappings.board.liveness == Liveness::Running;
            let mut events = self.events.open(&mappings, damages)?;
            if is_alive {
                read_other_lanes_again(folder, &mut mappings.lanes, damages)?;
            }
            let definitions = self.definitions.open(&mappings, damages)?;
            let clock = self.clock.open(&mappings, damages)?;

            // What was copied from the lanes belongs to `newest` or a later generation.
            let oldest = generations()?.first().copied().unwrap_or(0);
            looks += 1;
            if oldest <= newest {
                events.leave_out_logs_before(oldest);
            } else if is_alive && looks < MAX_LOOKS {
                continue;
            }
            if is_alive {
                // It now has every loss that the lanes have counted.
                mappings.board.words = board_file::read_words(&local::mappings(folder), damages)?;
            }
            return Ok(Capture {
                events: self.events.take(events, damages)?,
                definitions: self.definitions.take(definitions, damages)?,
                clock: self.clock.take(clock, damages)?,
                mappings,
            });
        }
    }
}

fn read_other_lanes_again(
    folder: &Path,
    lanes: &mut [LaneFile],
    damages: &mut Damages,
) -> Result<(), Error> {
    let folder = local::mappings(folder);
    for lane in lanes.iter_mut().filter(|lane| lane.stream != LogKind::Events) {
        if let Some(again) = LaneFile::read_all(&folder, &[lane.number], damages)?.pop() {
            *lane = again;
        }
    }
    Ok(())
}
