//! Streaming one process's records, in memory that does not grow with their number.

use std::fs::File;
use std::path::{Path, PathBuf};

use rocscope_core::Stream;
use rocscope_core::board::{self, BOARD_WORDS};
use rocscope_core::clock::{Converter, Knot, Timeline, ToNanoseconds};
use rocscope_core::state::State;
use rocscope_plugin::abi::{MAX_DOMAINS, Tally};
use rocscope_plugin::{Record, RecordIter};

use crate::cursor::{Cursor, Piece};
use crate::files::{self, LaneFile};
use crate::{Error, at, local};

/// Records end to end, with their times in nanoseconds.
pub enum Batch<'a> {
    /// Things that events refer to. They come before the first event that does.
    Definitions(&'a [u64]),
    /// Calls, ranges and finished work, from one lane and in its order.
    Events(&'a [u64]),
}

/// Reads one process's part of a trace.
pub struct Reader {
    events: Cursor,
    context: Context,
    state: State,
    is_alive: bool,
    is_complete: bool,
}

/// What events can only be understood with.
struct Context {
    folder: PathBuf,
    definitions: Cursor,
    clock: Cursor,
    /// The numbers of those two streams' lanes.
    lanes: Vec<u32>,
    timeline: Timeline,
    recorded: [u64; MAX_DOMAINS],
}

impl Reader {
    /// A reader of the process whose folder this is. It reads nothing yet.
    pub fn new(folder: &Path) -> Self {
        let context = Context {
            folder: folder.to_owned(),
            definitions: Cursor::new(folder, Stream::Definitions),
            clock: Cursor::new(folder, Stream::Clock),
            lanes: Vec::new(),
            timeline: Timeline::default(),
            recorded: [0; MAX_DOMAINS],
        };
        Self {
            events: Cursor::new(folder, Stream::Events),
            context,
            state: State::default(),
            is_alive: true,
            is_complete: false,
        }
    }

    /// Hands over the definitions that have not been read.
    pub fn read_definitions(&mut self, mut take: impl FnMut(&[u64])) -> Result<(), Error> {
        self.look()?;
        self.context.read_new(&mut take)
    }

    /// Hands over all that has not been read. Of a live process, later calls give what is new.
    pub fn read(&mut self, mut take: impl FnMut(Batch<'_>)) -> Result<(), Error> {
        let lanes = self.look()?;
        let Self { events, context, is_alive, .. } = self;
        context.read_new(&mut |words| take(Batch::Definitions(words)))?;
        events.read_new(&lanes, &mut |Piece { mut words, .. }| {
            if *is_alive {
                context.read_new(&mut |words| take(Batch::Definitions(words)))?;
            }
            context.finish_records(&mut words);
            take(Batch::Events(&words));
            Ok(())
        })?;
        self.is_complete = !self.is_alive;
        Ok(())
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
        self.state.ledger(Some(&self.context.recorded))
    }

    /// The records of what was open or in flight at the last read, end to end.
    pub fn unfinished(&self) -> Vec<u64> {
        self.state.unfinished(&mut Converter::new(|tick| self.context.timeline.line(tick)))
    }

    /// Each log that is damaged, with the offset from which it could not be read.
    pub fn damage(&self) -> Vec<(&Path, u64)> {
        let logs = [&self.events.log, &self.context.definitions.log, &self.context.clock.log];
        logs.into_iter()
            .filter(|log| log.is_damaged)
            .map(|log| (log.path.as_path(), log.offset))
            .collect()
    }

    /// Takes the state of the board and the lanes.
    fn look(&mut self) -> Result<Vec<LaneFile>, Error> {
        let folder = &local::mappings(&self.context.folder);
        self.is_alive = files::is_alive(folder);
        let board = read_board(folder)?;
        let lanes = read_lanes(folder, &files::lane_numbers(folder)?)?;
        self.context.lanes = lanes
            .iter()
            .filter(|lane| lane.stream != Stream::Events)
            .map(|lane| lane.number)
            .collect();
        self.state = State { board, lanes: lanes.iter().map(|lane| lane.words.clone()).collect() };
        Ok(lanes)
    }
}

impl Context {
    fn read_new(&mut self, take: &mut impl FnMut(&[u64])) -> Result<(), Error> {
        let lanes = read_lanes(&local::mappings(&self.folder), &self.lanes)?;
        self.clock.read_new(&lanes, &mut |piece| {
            for knot in RecordIter::new(&piece.words) {
                self.timeline.push(Knot { tick: knot.start_ns(), ns: knot.end_ns() });
            }
            Ok(())
        })?;
        self.definitions.read_new(&lanes, &mut |piece| {
            RecordIter::new(&piece.words).for_each(|record| count(&mut self.recorded, record));
            take(&piece.words);
            Ok(())
        })
    }

    /// Counts records, and puts their times into nanoseconds.
    fn finish_records(&mut self, mut words: &mut [u64]) {
        let mut clock = Converter::new(|tick| self.timeline.line(tick));
        while let Some(record) = Record::parse(words) {
            count(&mut self.recorded, record);
            let length = record.words().len();
            clock.convert_record(words);
            words = &mut words[length..];
        }
    }
}

fn count(recorded: &mut [u64; MAX_DOMAINS], record: Record<'_>) {
    recorded[usize::from(record.operation().domain_id()) % MAX_DOMAINS] += 1;
}

pub(crate) fn read_lanes(folder: &Path, numbers: &[u32]) -> Result<Vec<LaneFile>, Error> {
    numbers.iter().filter_map(|number| LaneFile::read(folder, *number).transpose()).collect()
}

/// The words of a board that are in use: none if there is no whole board.
pub(crate) fn read_board(folder: &Path) -> Result<Vec<u64>, Error> {
    let path = files::board_path(folder);
    let mut words = match File::open(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        opened => {
            opened.and_then(|file| files::read_words(&file, 0, BOARD_WORDS)).map_err(at(&path))?
        }
    };
    let used = files::check_preamble(&path, &words)?.map_or(0, |_| board::used_words(&words));
    words.truncate(used);
    words.shrink_to_fit();
    Ok(words)
}
