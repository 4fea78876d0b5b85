//! The work of the writer's thread: it seals the lanes' full segments into the logs.

use std::io;
use std::path::{Path, PathBuf};

use rocscope_core::buffer::board::{self, Board};
use rocscope_core::buffer::lane::{self, Lane, TAIL, ring_records};
use rocscope_core::buffer::ring::{Consumer, Memory, SEGMENTS};
use rocscope_core::{LogKind, Tracer};
use rocscope_plugin::Reason;

use crate::format::block;
use crate::format::block_stats::Counts;
use crate::format::board_file::{KIND, LANES_MADE, SAVED_COPY};
use crate::format::files::{self, Mark, STREAMS, stream_number};
use crate::format::log::{HEAD_BYTES, LogWriter};
use crate::write::recorder::{Allowance, FILE_OVERHEAD, Moment, References, Thinner};

/// The streams whose oldest logs the flight recorder deletes. Readers rely on this order: while a
/// log of events is there, so is the clock's.
const PASSING: [LogKind; 2] = [LogKind::Events, LogKind::Clock];
/// Definitions are thinned at least once in this many generations, as those take their needs with them.
const GENERATIONS_BETWEEN_THINNINGS: u32 = 8;
/// So many words of definitions may wait in their lane, where a full disk cannot lose them.
const WAITING_DEFINITION_WORDS: u64 = 32 * 1024;

/// The reading end of a lane.
pub(crate) struct Source {
    pub(crate) number: u32,
    pub(crate) stream: LogKind,
    pub(crate) consumer: Consumer<Lane>,
    /// Its header and open ranges as they were last saved.
    pub(crate) saved: Vec<u64>,
}

impl Source {
    /// The position up to which it is time to seal.
    fn due(&self) -> u64 {
        let (tail, closed) = (self.consumer.tail(), self.consumer.closed_head());
        if self.stream != LogKind::Definitions {
            return closed;
        }
        let capacity = self.consumer.memory().ring_at(closed).capacity;
        let crowded = WAITING_DEFINITION_WORDS.min(capacity - capacity / SEGMENTS);
        if closed.saturating_sub(tail) >= crowded { closed } else { tail }
    }
}

pub(crate) struct Sealer<'a> {
    tracer: &'a Tracer,
    sources: Vec<Source>,
    /// Gives the lanes that have been made since it was last asked.
    new_sources: &'a dyn Fn() -> Vec<Source>,
    logs: Logs<'a>,
    thinner: Thinner<'a>,
    /// The generation in which the definitions were last thinned.
    thinned_in: u32,
    saved_board: Vec<u64>,
}

struct Logs<'a> {
    folder: &'a Path,
    mark: Mark,
    board: &'a Board,
    allowance: &'a Allowance,
    writers: [LogWriter; STREAMS.len()],
    generation: u32,
    /// What has been claimed for the present generation.
    claimed: u64,
    /// The number of the open log of definitions, and what has been claimed for it.
    definitions_number: u32,
    definitions_claimed: u64,
    /// The events that have been written, in all generations.
    written: Counts,
    /// Only the flight recorder notes them.
    references: References,
    /// The clock's last block. Each generation begins with it again, as all the others may go before
    /// the next knot comes. Readers take each position of a lane once.
    last_knots: Vec<u8>,
    buffer: Vec<u8>,
}

impl<'a> Sealer<'a> {
    pub(crate) fn new(
        tracer: &'a Tracer,
        folder: &'a Path,
        mark: Mark,
        board: &'a Board,
        allowance: &'a Allowance,
        new_sources: &'a dyn Fn() -> Vec<Source>,
    ) -> Self {
        let written = Counts::default();
        let logs = Logs {
            folder,
            mark,
            board,
            allowance,
            writers: STREAMS.map(|stream| LogWriter::new(folder, stream, mark, 0, &written)),
            generation: 0,
            claimed: 0,
            definitions_number: 0,
            definitions_claimed: 0,
            written,
            references: References::default(),
            last_knots: Vec::new(),
            buffer: Vec::new(),
        };
        Self {
            tracer,
            sources: Vec::new(),
            new_sources,
            logs,
            thinner: Thinner::new(tracer, folder, mark, allowance),
            thinned_in: 0,
            saved_board: Vec::new(),
        }
    }

    pub(crate) fn seal_full_segments(&mut self) {
        self.sources.extend((self.new_sources)());
        for index in 0..self.sources.len() {
            let source = &mut self.sources[index];
            self.logs.seal(source, source.due());
            if self.logs.allowance.is_limited() {
                self.keep_within_allowance();
            }
        }
    }

    /// Seals all that the lanes hold, and copies the state of whatever has changed to the folder.
    pub(crate) fn save(&mut self) {
        // A copy that cannot be written is tried again the next time.
        let copy = |path: PathBuf, words: Vec<u64>, saved: &mut Vec<u64>| {
            if words != *saved && files::replace(&path, &words).is_ok() {
                *saved = words;
            }
        };
        // Events are looked at first and sealed last, so that what they refer to is there before them.
        self.sources.sort_by_key(|source| source.stream != LogKind::Events);
        let state = |source: &Source| lane::emptied(source.consumer.memory().snapshot());
        let states: Vec<Vec<u64>> = self.sources.iter().map(state).collect();
        for (source, words) in self.sources.iter_mut().zip(states).rev() {
            self.logs.seal(source, words[TAIL]);
            copy(files::lane_path(self.logs.folder, source.number), words, &mut source.saved);
        }
        let mut board = self.logs.board.snapshot();
        board[KIND] = SAVED_COPY;
        board[LANES_MADE] = self.sources.iter().filter(|it| !it.saved.is_empty()).count() as u64;
        copy(files::board_path(self.logs.folder), board, &mut self.saved_board);
    }

    fn keep_within_allowance(&mut self) {
        if self.logs.claimed >= self.logs.allowance.generation_bytes() {
            self.seal_all();
            self.logs.begin_generation();
        }
        let is_stale = self.logs.generation - self.thinned_in >= GENERATIONS_BETWEEN_THINNINGS;
        if self.logs.definitions_claimed >= self.thinner.due_bytes()
            || is_stale && self.thinner.has_begun()
        {
            self.thin_definitions();
        }
    }

    /// With every lane empty, deleting a generation cuts all threads at one moment.
    fn seal_all(&mut self) {
        self.sources.extend((self.new_sources)());
        self.sources.iter_mut().for_each(|source| self.logs.seal(source, u64::MAX));
    }

    fn thin_definitions(&mut self) {
        let lane = self.sources.iter().find(|source| source.stream == LogKind::Definitions);
        let position = lane.map_or(0, |source| source.consumer.head());
        let now = Moment { position, census: self.tracer.live_keys() };
        // The board goes before the lanes, since work leaves it only when its record is in one.
        let board = self.logs.board.snapshot();
        let unfinished = board::in_flight_work(&board).map(|(record, _)| record);
        self.logs.references.note(self.logs.generation, unfinished);
        self.seal_all();

        if let Some((number, bytes)) = self.logs.begin_definitions() {
            self.thinner.add(number, bytes);
        }
        let (logs, thinner) = (&mut self.logs, &mut self.thinner);
        let mut references = std::mem::take(&mut logs.references);
        references.forget_before(logs.allowance.oldest_generation());
        // If it fails the logs stay as they are, and the next thinning tries again.
        let _ = thinner.thin(now, &references, logs.generation, |needed_bytes| {
            if logs.claimed + needed_bytes >= logs.allowance.generation_bytes() {
                logs.begin_generation();
            }
        });
        logs.references = references;
        self.thinned_in = logs.generation;
    }
}

impl Logs<'_> {
    /// A segment that cannot be written is freed all the same, or the program would stop.
    fn seal(&mut self, source: &mut Source, end: u64) {
        let mut buffer = std::mem::take(&mut self.buffer);
        source.consumer.consume(end, |positions, words| {
            let (block, summary) = block::seal(source.number, positions, words, &mut buffer);
            if source.stream == LogKind::Clock {
                block.clone_into(&mut self.last_knots);
            }
            if source.stream == LogKind::Events && self.allowance.is_limited() {
                self.references.note(self.generation, ring_records(words));
            }
            match (self.append(source.stream, block), source.stream) {
                (Ok(()), LogKind::Events) => summary.add_to(&mut self.written),
                (Ok(()), _) | (Err(_), LogKind::Clock) => {}
                (Err(_), _) => {
                    let mut lost = Counts::default();
                    summary.add_to(&mut lost);
                    for (domain, count) in (0..).zip(lost).filter(|(_, count)| *count > 0) {
                        self.board.note(domain, Reason::WRITE_FAILED, count);
                    }
                }
            }
        });
        self.buffer = buffer;
    }

    fn append(&mut self, stream: LogKind, block: &[u8]) -> io::Result<()> {
        let writer = &mut self.writers[stream_number(stream)];
        let bytes =
            block.len() as u64 + if writer.length == 0 { HEAD_BYTES + FILE_OVERHEAD } else { 0 };
        self.allowance.spend(bytes, || writer.append(block))?;
        match stream {
            LogKind::Events | LogKind::Clock => self.claimed += bytes,
            LogKind::Definitions => self.definitions_claimed += bytes,
        }
        Ok(())
    }

    fn begin_generation(&mut self) {
        self.generation += 1;
        let closed = PASSING.map(|stream| {
            let next =
                LogWriter::new(self.folder, stream, self.mark, self.generation, &self.written);
            std::mem::replace(&mut self.writers[stream_number(stream)], next).path
        });
        let claimed = std::mem::take(&mut self.claimed);
        // Their heads tell a reader what has gone, so they are made before any more can go. One that
        // cannot be made now is made with its first block.
        drop(self.append(LogKind::Events, &[]));
        drop(self.append(LogKind::Clock, &self.last_knots.clone()));
        self.allowance.close(closed, claimed);
        self.references.forget_before(self.allowance.oldest_generation());
    }

    /// Closes the open log of definitions, if it has any. Returns its number and its claim.
    fn begin_definitions(&mut self) -> Option<(u32, u64)> {
        if self.definitions_claimed == 0 {
            return None;
        }
        let closed = (self.definitions_number, std::mem::take(&mut self.definitions_claimed));
        self.definitions_number += 1;
        let (stream, number) = (LogKind::Definitions, self.definitions_number);
        self.writers[stream_number(stream)] =
            LogWriter::new(self.folder, stream, self.mark, number, &Counts::default());
        Some(closed)
    }
}
