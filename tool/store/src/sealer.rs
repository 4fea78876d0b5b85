//! The work of the writer's thread: it seals the lanes' full segments into the logs.

use std::io;
use std::path::{Path, PathBuf};

use rocscope_core::Stream;
use rocscope_core::board::Board;
use rocscope_core::lane::{Lane, PUBLISHED, TAIL, used_words};
use rocscope_core::ring::{Consumer, unpack};
use rocscope_plugin::Reason;

use crate::allowance::{Allowance, FILE_OVERHEAD};
use crate::block;
use crate::board_file::{KIND, SAVED_COPY};
use crate::files::{self, STREAMS, stream_number};
use crate::log::{HEAD_BYTES, LogWriter};
use crate::summary::Counts;

/// The streams whose oldest logs the flight recorder deletes. Definitions are kept for good.
const PASSING: [Stream; 2] = [Stream::Events, Stream::Clock];

/// The reading end of a lane.
pub(crate) struct Source {
    pub(crate) number: u32,
    pub(crate) stream: Stream,
    pub(crate) consumer: Consumer<Lane>,
    /// Its header and open ranges as they were last saved.
    pub(crate) saved: Vec<u64>,
}

pub(crate) struct Sealer<'a> {
    pub(crate) sources: Vec<Source>,
    logs: Logs<'a>,
    saved_board: Vec<u64>,
}

struct Logs<'a> {
    folder: &'a Path,
    board: &'a Board,
    allowance: &'a Allowance,
    writers: [LogWriter; STREAMS.len()],
    generation: u32,
    /// What has been claimed for the present generation.
    claimed: u64,
    /// The events that have been written, in all generations.
    written: Counts,
    /// The clock's last block. Each generation begins with it again, as all the others may go before
    /// the next knot comes. Readers take each position of a lane once.
    last_knots: Vec<u8>,
    buffer: Vec<u8>,
}

impl<'a> Sealer<'a> {
    pub(crate) fn new(folder: &'a Path, board: &'a Board, allowance: &'a Allowance) -> Self {
        let (generation, claimed, written, last_knots, buffer) = Default::default();
        let writers = STREAMS.map(|stream| LogWriter::new(folder, stream, generation, &written));
        let logs = Logs {
            folder,
            board,
            allowance,
            writers,
            generation,
            claimed,
            written,
            last_knots,
            buffer,
        };
        Self { sources: Vec::new(), logs, saved_board: Vec::new() }
    }

    pub(crate) fn seal_full_segments(&mut self) {
        for index in 0..self.sources.len() {
            let source = &mut self.sources[index];
            self.logs.seal(source, source.consumer.closed_head());
            if self.logs.claimed >= self.logs.allowance.generation_bytes() {
                // With every lane empty, deleting a generation cuts all threads at one moment.
                self.sources.iter_mut().for_each(|source| self.logs.seal(source, u64::MAX));
                self.logs.begin_generation();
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
        self.sources.sort_by_key(|source| source.stream != Stream::Events);
        let states: Vec<Vec<u64>> =
            self.sources.iter().map(|source| source.consumer.memory().snapshot()).collect();
        for (source, mut words) in self.sources.iter_mut().zip(states).rev() {
            words.truncate(used_words(&words));
            words[TAIL] = unpack(words[PUBLISHED]).0;
            self.logs.seal(source, words[TAIL]);
            copy(files::lane_path(self.logs.folder, source.number), words, &mut source.saved);
        }
        let mut board = self.logs.board.snapshot();
        board[KIND] = SAVED_COPY;
        copy(files::board_path(self.logs.folder), board, &mut self.saved_board);
    }
}

impl Logs<'_> {
    /// A segment that cannot be written is freed all the same, or the program would stop.
    fn seal(&mut self, source: &mut Source, end: u64) {
        let mut buffer = std::mem::take(&mut self.buffer);
        source.consumer.consume(end, |positions, words| {
            let (block, summary) = block::seal(source.number, positions, words, &mut buffer);
            if source.stream == Stream::Clock {
                block.clone_into(&mut self.last_knots);
            }
            match (self.append(source.stream, block), source.stream) {
                (Ok(()), Stream::Events) => summary.add_to(&mut self.written),
                (Ok(()), _) | (Err(_), Stream::Clock) => {}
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

    fn append(&mut self, stream: Stream, block: &[u8]) -> io::Result<()> {
        let writer = &mut self.writers[stream_number(stream)];
        let bytes =
            block.len() as u64 + if writer.length == 0 { HEAD_BYTES + FILE_OVERHEAD } else { 0 };
        self.allowance.spend(bytes, || writer.append(block))?;
        self.claimed += if PASSING.contains(&stream) { bytes } else { 0 };
        Ok(())
    }

    fn begin_generation(&mut self) {
        self.generation += 1;
        let closed = PASSING.map(|stream| {
            let next = LogWriter::new(self.folder, stream, self.generation, &self.written);
            std::mem::replace(&mut self.writers[stream_number(stream)], next).path
        });
        self.allowance.close(closed, std::mem::take(&mut self.claimed));
        // Their heads tell a reader what has gone. One that cannot be made now is made with its first block.
        drop(self.append(Stream::Events, &[]));
        drop(self.append(Stream::Clock, &self.last_knots.clone()));
    }
}
