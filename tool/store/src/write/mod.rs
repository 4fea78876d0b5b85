//! The sink: it gives core lanes that are files, and starts the threads that empty them and watch.
//!
//! It needs nothing at exit. What it has not sealed stays in the lanes, where readers find it.

pub(crate) mod quota;
pub(crate) mod recorder;
pub(crate) mod sealer;
pub(crate) mod watcher;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_core::buffer::board::{BOARD_WORDS, Board};
use rocscope_core::buffer::lane::{Backing, Drain, Lane, Layout, Need};
use rocscope_core::buffer::ring::Consumer;
use rocscope_core::clock::unix_ns;
use rocscope_core::os::{self, lock};
use rocscope_core::settings::{Settings, Switches};
use rocscope_core::{LogKind, Sink, Tracer};

use crate::format::board_file::{IS_FLIGHT_RECORDER, LANES_MADE, RUN_MARK};
use crate::format::files;
use crate::format::files::Mark;
use crate::format::local_folder as local;
use crate::format::mapped_file as mapping;
use crate::format::mapped_file::MappedFile;
use crate::run::control;
use crate::write::recorder::{Allowance, FILE_OVERHEAD};
use crate::write::sealer::{Sealer, Source};
use crate::write::watcher::Watcher;
use crate::{Error, at};

/// How often mappings that lie elsewhere are saved to the trace folder.
const SAVE_PERIOD: Duration = Duration::from_millis(250);
/// How long the program waits for a disk that takes nothing. A file server's failover takes minutes.
const DISK_TIMEOUT: Duration = Duration::from_secs(300);

/// Writes one process's part of a trace.
pub struct Writer {
    run_folder: PathBuf,
    folder: PathBuf,
    /// Where the mappings are, if not there.
    local: Option<PathBuf>,
    mark: Mark,
    board: Board,
    board_words: &'static [AtomicU64; BOARD_WORDS],
    allowance: Arc<Allowance>,
    is_lossless: bool,
    next_lane: AtomicU32,
    /// Lanes that the sealing thread has not taken up yet.
    new_lanes: Mutex<Vec<Source>>,
    thread: OnceLock<std::thread::Thread>,
    /// A small ring has a segment that is ready.
    is_reminded: AtomicBool,
    /// How many saves have been asked for, and how many of those are done.
    saves: [AtomicU32; 2],
}

impl Writer {
    /// Makes the calling process's folder in a run's folder, which is given by its absolute path.
    pub fn create(run_folder: &Path, host_name: &str, settings: &Settings) -> Result<Self, Error> {
        let folder =
            crate::run::create_process_folder(run_folder, host_name).map_err(at(run_folder))?;
        let allowance = Arc::new(Allowance::new(settings.keep_last));
        let local = local::create(&folder).map_err(at(&folder))?;
        let path = files::board_path(local.as_ref().unwrap_or(&folder));
        let (memory, _) =
            map(&allowance, &path, 8 * BOARD_WORDS, 8 * BOARD_WORDS).map_err(|error| {
                // A folder with no board would pass for a process that recorded nothing.
                local
                    .iter()
                    .chain([&folder])
                    .for_each(|empty| drop(std::fs::remove_dir_all(empty)));
                at(&path)(error)
            })?;
        // Where there are no locks, readers take the process for dead; they can still read it.
        let _ = mapping::lock_for_life(&path);
        // Whoever makes a request makes the file too.
        let _ = control::prepare(run_folder);
        // SAFETY: the mapping is that large, zeroed, ours alone and never unmapped.
        let board_words: &'static [AtomicU64; BOARD_WORDS] = unsafe { &*memory.cast() };
        let mark = Mark::new(format!("{} {}", folder.display(), unix_ns()).as_bytes());
        board_words[RUN_MARK].store(crate::run::mark_of(run_folder).0.into(), Relaxed);
        board_words[IS_FLIGHT_RECORDER].store(allowance.is_limited().into(), Relaxed);
        write_preamble(board_words, LogKind::Events, mark);
        Ok(Self {
            run_folder: run_folder.to_owned(),
            folder,
            local,
            mark,
            board: Board::new(board_words),
            board_words,
            allowance,
            is_lossless: !settings.switches.contains(Switches::DROP_WHEN_FULL),
            next_lane: AtomicU32::new(0),
            new_lanes: Mutex::default(),
            thread: OnceLock::new(),
            is_reminded: AtomicBool::new(false),
            saves: Default::default(),
        })
    }

    /// Wakes the sealing thread if a small ring has a segment for it.
    pub(crate) fn wake_if_reminded(&self) {
        if self.is_reminded.swap(false, Acquire) {
            self.wake();
        }
    }

    fn seal_for_ever(&self, tracer: &Tracer) {
        let new_lanes = || std::mem::take(&mut *lock(&self.new_lanes));
        let mut sealer =
            Sealer::new(tracer, &self.folder, self.mark, &self.board, &self.allowance, &new_lanes);
        let ([asked, done], mut next_save) = (&self.saves, Instant::now());
        loop {
            let wanted = asked.load(Acquire);
            sealer.seal_full_segments();
            if self.local.is_none() {
                std::thread::park();
                continue;
            }
            if Instant::now() >= next_save || wanted != done.load(Relaxed) {
                sealer.save();
                done.store(wanted, Release);
                next_save = Instant::now() + SAVE_PERIOD;
            }
            std::thread::park_timeout(next_save.saturating_duration_since(Instant::now()));
        }
    }
}

fn map(
    allowance: &Allowance,
    path: &Path,
    bytes: usize,
    most_bytes: usize,
) -> io::Result<(*mut u64, MappedFile)> {
    let create = || MappedFile::create(path, bytes, most_bytes);
    allowance.spend_on_mapping(bytes as u64 + FILE_OVERHEAD, Need::Size, create)
}

/// A lane's file, which grows within the allowance.
struct LaneBacking {
    file: MappedFile,
    allowance: Arc<Allowance>,
}

impl Backing for LaneBacking {
    fn extend(&mut self, bytes: usize, need: Need) -> io::Result<()> {
        let more = bytes - self.file.bytes;
        self.allowance.spend_on_mapping(more as u64, need, || self.file.extend(bytes))
    }
}

/// The magic goes last, so that a reader takes the file only when its header is whole.
fn write_preamble(words: &[AtomicU64], stream: LogKind, mark: Mark) {
    words
        .iter()
        .zip(files::preamble(stream, mark))
        .rev()
        .for_each(|(word, value)| word.store(value, Release));
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<std::thread::Thread> {
    let handle = rocscope_core::guard::spawn(name, || {
        os::use_own_descriptors();
        body();
    })?;
    Ok(handle.thread().clone())
}

impl Drain for Writer {
    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn remind(&self) {
        self.is_reminded.store(true, Release);
    }

    fn is_lossless(&self) -> bool {
        self.is_lossless && self.thread.get().is_some()
    }

    fn timeout(&self) -> Duration {
        DISK_TIMEOUT
    }
}

// SAFETY: each lane is a new file, which is its backing, and sealing only reads its rings.
unsafe impl Sink for Writer {
    fn lane(&self, stream: LogKind, layout: Layout) -> io::Result<(Lane, Box<dyn Backing>)> {
        let number = self.next_lane.fetch_add(1, Relaxed);
        let path = files::lane_path(self.local.as_ref().unwrap_or(&self.folder), number);
        let (memory, file) =
            map(&self.allowance, &path, layout.first_bytes(), layout.most_bytes())?;
        // SAFETY: the mapping and the file are that large, zeroed, ours alone and never unmapped.
        let lane = unsafe { Lane::new(memory, layout) };
        write_preamble(lane.header(), stream, self.mark);
        self.board_words[LANES_MADE].fetch_add(1, Release);
        // SAFETY: the lane is new, and this is its one consumer.
        let consumer = unsafe { Consumer::new(lane) };
        lock(&self.new_lanes).push(Source { number, stream, saved: Vec::new(), consumer });
        Ok((lane, Box::new(LaneBacking { file, allowance: self.allowance.clone() })))
    }

    fn board(&self) -> &Board {
        &self.board
    }

    fn start(&'static self, tracer: &'static Tracer) -> io::Result<()> {
        let watcher = Watcher {
            tracer,
            writer: self,
            board: self.board_words,
            run_folder: self.run_folder.clone(),
        };
        watcher.begin();
        let thread = spawn("rocscope-writer", || self.seal_for_ever(tracer))?;
        self.thread.get_or_init(|| thread);
        spawn("rocscope-watch", move || watcher.watch_for_ever()).map(drop)
    }

    fn flush(&self) {
        if self.local.is_some() && self.is_lossless() {
            let [asked, done] = &self.saves;
            let wanted = asked.fetch_add(1, Release) + 1;
            self.wake();
            os::wait_until(DISK_TIMEOUT, || done.load(Acquire) >= wanted);
        }
    }

    fn is_gone(&self) -> bool {
        // A process that has changed its user may be kept out of a folder that is still there.
        matches!(self.folder.try_exists(), Ok(false))
    }
}
