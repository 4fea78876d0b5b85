//! The sink: it gives core lanes that are files, and has a thread seal their full segments.
//!
//! It does nothing at exit. What it has not sealed stays in the lanes, where readers find it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_core::board::{BOARD_WORDS, Board};
use rocscope_core::clock::Clock;
use rocscope_core::lane::{Drain, Lane, Layout, PUBLISHED, TAIL, ring_records, used_words};
use rocscope_core::os::{self, lock};
use rocscope_core::ring::{Consumer, unpack};
use rocscope_core::{Sink, Stream};
use rocscope_plugin::Reason;

use crate::block::LogWriter;
use crate::files::{self, STREAMS};
use crate::{Error, at, local, mapping};

/// The clock is sampled at doubling intervals between these, so that a process that dies at any
/// moment leaves knots that cover most of its life.
const FIRST_SAMPLE: Duration = Duration::from_millis(1);
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// How often mappings that lie elsewhere are saved to the trace folder.
const SAVE_PERIOD: Duration = Duration::from_millis(250);

/// Writes one process's part of a trace.
pub struct Writer {
    folder: PathBuf,
    /// Where the mappings are, if not there.
    local: Option<PathBuf>,
    board: Board,
    next_lane: AtomicU32,
    /// Lanes that the sealing thread has not taken up yet.
    new_lanes: Mutex<Vec<Sealed>>,
    thread: OnceLock<std::thread::Thread>,
}

type Logs = [LogWriter; STREAMS.len()];

struct Sealed {
    number: u32,
    stream: Stream,
    consumer: Consumer<Lane>,
    /// Its header and open ranges as they were last saved.
    saved: Vec<u64>,
}

impl Writer {
    /// Makes the calling process's folder in a run's folder, which is given by its absolute path.
    pub fn create(run_folder: &Path, host_name: &str) -> Result<Self, Error> {
        let folder =
            crate::run::create_process_folder(run_folder, host_name).map_err(at(run_folder))?;
        let local = local::create(&folder).map_err(at(&folder))?;
        let path = files::board_path(local.as_ref().unwrap_or(&folder));
        let memory = mapping::create(&path, 8 * BOARD_WORDS).map_err(at(&path))?;
        // SAFETY: the mapping is that large, zeroed, ours alone and never unmapped.
        let words: &'static [AtomicU64; BOARD_WORDS] = unsafe { &*memory.cast() };
        write_preamble(words, Stream::Events);
        let (next_lane, new_lanes, thread) = Default::default();
        Ok(Self { folder, local, board: Board::new(words), next_lane, new_lanes, thread })
    }

    fn seal_for_ever(&self, clock: &Clock) {
        let mut logs = STREAMS.map(|stream| LogWriter::new(&self.folder, stream, 0));
        let (mut lanes, mut saved_board): (Vec<Sealed>, _) = Default::default();
        let (mut interval, mut next_sample) = (FIRST_SAMPLE, Instant::now() + FIRST_SAMPLE);
        loop {
            lanes.append(&mut lock(&self.new_lanes));
            for lane in &mut lanes {
                self.seal(lane, lane.consumer.closed_head(), &mut logs);
            }
            let now = Instant::now();
            if now >= next_sample {
                clock.sample();
                if self.local.is_some() {
                    self.save(&mut lanes, &mut logs, &mut saved_board);
                }
                interval = (interval * 2).min(if self.local.is_some() {
                    SAVE_PERIOD
                } else {
                    SAMPLE_PERIOD
                });
                next_sample = now + interval;
            }
            std::thread::park_timeout(next_sample.saturating_duration_since(Instant::now()));
        }
    }

    /// Seals all that the lanes hold, and copies the state of whatever has changed.
    fn save(&self, lanes: &mut [Sealed], logs: &mut Logs, saved_board: &mut Vec<u64>) {
        // A copy that cannot be written is tried again the next time.
        let copy = |path: PathBuf, words: Vec<u64>, saved: &mut Vec<u64>| {
            if words != *saved && files::replace(&path, &words).is_ok() {
                *saved = words;
            }
        };
        // Events are looked at first and sealed last, so that what they refer to is there before them.
        lanes.sort_by_key(|lane| lane.stream != Stream::Events);
        let states: Vec<Vec<u64>> =
            lanes.iter().map(|lane| lane.consumer.memory().snapshot()).collect();
        for (lane, mut words) in lanes.iter_mut().zip(states).rev() {
            words.truncate(used_words(&words));
            words[TAIL] = unpack(words[PUBLISHED]).0;
            self.seal(lane, words[TAIL], logs);
            copy(files::lane_path(&self.folder, lane.number), words, &mut lane.saved);
        }
        copy(files::board_path(&self.folder), self.board.snapshot(), saved_board);
    }

    /// A segment that cannot be written is freed all the same, or the program would stop.
    fn seal(&self, lane: &mut Sealed, end: u64, logs: &mut Logs) {
        let log = &mut logs[files::stream_number(lane.stream)];
        lane.consumer.consume(end, |positions, words| {
            if log.append(lane.number, positions, words).is_err() && lane.stream != Stream::Clock {
                for record in ring_records(words) {
                    self.board.note(record.operation().domain_id(), Reason::WRITE_FAILED, 1);
                }
            }
        });
    }
}

/// The magic goes last, so that a reader takes the file only when its header is whole.
fn write_preamble(words: &[AtomicU64], stream: Stream) {
    words
        .iter()
        .zip(files::preamble(stream))
        .rev()
        .for_each(|(word, value)| word.store(value, Release));
}

impl Drain for Writer {
    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn is_lossless(&self) -> bool {
        self.thread.get().is_some()
    }
}

// SAFETY: each lane is a new file, and sealing only reads its ring.
unsafe impl Sink for Writer {
    fn lane(&self, stream: Stream, layout: Layout) -> io::Result<Lane> {
        let number = self.next_lane.fetch_add(1, Ordering::Relaxed);
        let memory = mapping::create(
            &files::lane_path(self.local.as_ref().unwrap_or(&self.folder), number),
            layout.bytes(),
        )?;
        // SAFETY: the mapping is that large, zeroed, ours alone and never unmapped.
        let lane = unsafe { Lane::new(memory, layout) };
        write_preamble(lane.header(), stream);
        lock(&self.new_lanes).push(Sealed {
            number,
            stream,
            saved: Vec::new(),
            // SAFETY: the lane is new, and this is its one consumer.
            consumer: unsafe { Consumer::new(lane) },
        });
        Ok(lane)
    }

    fn board(&self) -> &Board {
        &self.board
    }

    fn start(&'static self, clock: &'static Clock) -> io::Result<()> {
        let handle = os::spawn("rocscope-writer", move || self.seal_for_ever(clock))?;
        self.thread.get_or_init(|| handle.thread().clone());
        Ok(())
    }
}
