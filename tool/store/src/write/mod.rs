//! The writer, which is core's sink in a traced process.
//!
//! It gives core lanes that are mapped files, and runs two threads: the [sealer] moves full segments
//! to the logs, and the [watcher] keeps the heartbeat. No event depends on an exit. Records that
//! have not been sealed stay in their lanes, where readers find them.

mod logs;
mod quota;
mod recorder;
mod sealer;
mod watcher;

use std::ffi::{c_int, c_void};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rocscope_core::buffer::board::{BOARD_WORDS, Board};
use rocscope_core::buffer::lane::{Backing, Drain, Lane, Layout, Need};
use rocscope_core::buffer::ring::Consumer;
use rocscope_core::clock::unix_ns;
use rocscope_core::os::{self, lock};
use rocscope_core::settings::{Settings, Switches};
use rocscope_core::{LogKind, Sink, Tracer, guard};

use self::logs::LogFolder;
use self::quota::{FILE_OVERHEAD, Quota};
use self::sealer::{LaneSource, Sealer};
use self::watcher::Watcher;
use crate::format::board_file::{IS_FLIGHT_RECORDER, LANE_COUNT, RUN_ID};
use crate::format::files::{self, LaneId, OwnerId, Preamble};
use crate::format::local_folder::{self, Destination};
use crate::format::mapped_file::{self, MappedFile};
use crate::run::{self, control, leftovers};
use crate::{Error, with_path};

/// How often mappings in a local folder are saved to the process's folder.
const SAVE_PERIOD: Duration = Duration::from_millis(250);
/// How long the program waits for a disk that takes nothing. A file server's failover takes minutes.
const DISK_TIMEOUT: Duration = Duration::from_secs(300);
/// How long an exit waits for the disk if the user would rather lose events than wait.
const LOSSY_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Writes one process's part of a trace.
pub struct Writer {
    run_folder: PathBuf,
    folder: PathBuf,
    /// The folder of the board and the lanes. It differs from `folder` on a network file system.
    mappings_folder: PathBuf,
    owner: OwnerId,
    board: Board,
    board_words: &'static [AtomicU64; BOARD_WORDS],
    quota: &'static Quota,
    is_lossless: bool,
    next_lane: AtomicU32,
    /// The lanes that the sealer has not taken over yet.
    new_lanes: Mutex<Vec<LaneSource>>,
    sealer_thread: OnceLock<Thread>,
    /// A small ring has a full segment. The watcher wakes the sealer for it within a second.
    has_deferred_wake: AtomicBool,
    saves_requested: AtomicU32,
    saves_done: AtomicU32,
    /// The process is about to end, so the local folder is to go after the next save.
    is_leaving: AtomicBool,
    /// A child that is forked during the exit inherits the exit handlers.
    pid: u32,
}

impl Writer {
    /// Makes the calling process's folder in a run's folder, whose path must be absolute.
    pub fn create(run_folder: &Path, host_name: &str, settings: &Settings) -> Result<Self, Error> {
        let folder =
            run::create_process_folder(run_folder, host_name).map_err(with_path(run_folder))?;
        let local = local_folder::create(&folder).map_err(with_path(&folder))?;
        let mappings_folder = local.unwrap_or_else(|| folder.clone());
        // Like the mappings that it accounts for, the quota lasts as long as the process.
        let quota = Box::leak(Box::new(Quota::new(settings.keep_last)));
        let board_path = files::board_path(&mappings_folder);
        let mapped = map_file(quota, &board_path, 8 * BOARD_WORDS, 8 * BOARD_WORDS);
        if mapped.is_err() {
            // A folder with no board would look like a process that recorded nothing.
            let _ = std::fs::remove_dir_all(&mappings_folder);
            let _ = std::fs::remove_dir_all(&folder);
        }
        let (_, memory) = mapped.map_err(with_path(&board_path))?;
        // Where locks do not work, readers take the process for dead. They can still read it.
        if mapped_file::lock_until_exit(&board_path).is_ok() && mappings_folder != folder {
            // Without this note, only the process and its launcher remove the local folder.
            let _ = Destination::write(&mappings_folder, &folder);
        }
        // If this fails, the first request makes the file.
        let _ = control::create_file(run_folder);

        // SAFETY: the mapping is page-aligned, holds `BOARD_WORDS` words and is never unmapped. This
        // process accesses it only through these atomics.
        let board_words: &'static [AtomicU64; BOARD_WORDS] = unsafe { &*memory.cast() };
        let board = Board::new(board_words);
        let owner = OwnerId::new(&format!("{} {}", folder.display(), unix_ns()));
        board_words[RUN_ID].store(run::read_owner_id(run_folder).0.into(), Relaxed);
        board_words[IS_FLIGHT_RECORDER].store(quota.is_limited().into(), Relaxed);
        write_preamble(board_words, LogKind::Events, owner);
        Ok(Self {
            run_folder: run_folder.to_owned(),
            folder,
            mappings_folder,
            owner,
            board,
            board_words,
            quota,
            is_lossless: !settings.switches.contains(Switches::DROP_WHEN_FULL),
            next_lane: AtomicU32::new(0),
            new_lanes: Mutex::default(),
            sealer_thread: OnceLock::new(),
            has_deferred_wake: AtomicBool::new(false),
            saves_requested: AtomicU32::new(0),
            saves_done: AtomicU32::new(0),
            is_leaving: AtomicBool::new(false),
            pid: std::process::id(),
        })
    }

    fn has_local_folder(&self) -> bool {
        self.mappings_folder != self.folder
    }

    fn run_sealer(&self, tracer: &Tracer) {
        let folder = LogFolder { path: &self.folder, owner: self.owner, quota: self.quota };
        let mut sealer = Sealer::new(tracer, folder, &self.board, &self.new_lanes);
        let mut next_save = Instant::now();
        loop {
            let requested = self.saves_requested.load(Acquire);
            sealer.seal_full_segments();
            if !self.has_local_folder() {
                std::thread::park();
                continue;
            }
            if Instant::now() >= next_save || requested != self.saves_done.load(Relaxed) {
                let is_leaving = self.is_leaving.load(Acquire);
                let is_saved = sealer.save_mappings();
                if is_leaving && (is_saved || self.is_gone()) {
                    let _ = local_folder::remove(&self.mappings_folder, Some(&self.folder));
                    // The mappings outlive their files, and other threads may still be running.
                    sealer.save_mappings();
                }
                self.saves_done.store(requested, Release);
                next_save = Instant::now() + SAVE_PERIOD;
            }
            std::thread::park_timeout(next_save.saturating_duration_since(Instant::now()));
        }
    }

    /// Has the sealer save the mappings to the process's folder. Returns false if that takes too long.
    fn save_now(&self, timeout: Duration) -> bool {
        let requested = self.saves_requested.fetch_add(1, Release) + 1;
        self.wake();
        os::wait_until(timeout, || self.saves_done.load(Acquire) >= requested)
    }

    /// Has the local folder removed after the destructors of the program's libraries, which may still
    /// have events. Unlike `atexit`, `on_exit` does not tie its handler to our own library's destructors.
    fn leave_at_exit(&self) {
        extern "C" fn leave(_status: c_int, writer: *mut c_void) {
            // SAFETY: the pointer is to a writer that has been started, and so lives for ever.
            let writer = unsafe { &*writer.cast::<Writer>() };
            guard::guarded(|| {
                if writer.pid == std::process::id() {
                    writer.is_leaving.store(true, Release);
                    writer.save_now(if writer.is_lossless {
                        DISK_TIMEOUT
                    } else {
                        LOSSY_EXIT_TIMEOUT
                    });
                }
            });
        }
        if self.sealer_thread.get().is_some() {
            // SAFETY: the handler takes this very argument. A library with threads is never unloaded.
            unsafe { on_exit(leave, std::ptr::from_ref(self).cast_mut().cast()) };
        }
    }

    fn wake_if_deferred(&self) {
        if self.has_deferred_wake.swap(false, Acquire) {
            self.wake();
        }
    }
}

impl Drain for Writer {
    fn wake(&self) {
        if let Some(thread) = self.sealer_thread.get() {
            thread.unpark();
        }
    }

    fn remind(&self) {
        self.has_deferred_wake.store(true, Release);
    }

    fn is_lossless(&self) -> bool {
        self.is_lossless && self.sealer_thread.get().is_some()
    }

    fn timeout(&self) -> Duration {
        DISK_TIMEOUT
    }
}

// SAFETY: `Sink` requires each lane to be new, with its own backing, and its rings never to be written
// by the sink. Each lane is a new file, which is its backing, and the sealer only reads the rings.
unsafe impl Sink for Writer {
    fn lane(&self, kind: LogKind, layout: Layout) -> io::Result<(Lane, Box<dyn Backing>)> {
        let id = LaneId(self.next_lane.fetch_add(1, Relaxed));
        let path = files::lane_path(&self.mappings_folder, id);
        let (file, memory) =
            map_file(self.quota, &path, layout.first_bytes(), layout.most_bytes())?;
        // SAFETY: the mapping is new, zeroed, `most_bytes` long and never unmapped. The file covers
        // `first_bytes` of it, and the backing extends the file before any more is used.
        let lane = unsafe { Lane::new(memory, layout) };
        write_preamble(lane.header(), kind, self.owner);
        self.board_words[LANE_COUNT].fetch_add(1, Release);
        // SAFETY: a ring may have only one consumer. The lane is new, and core only produces.
        let consumer = unsafe { Consumer::new(lane) };
        lock(&self.new_lanes).push(LaneSource::new(id, kind, consumer));
        Ok((lane, Box::new(LaneBacking { file, quota: self.quota })))
    }

    fn board(&self) -> &Board {
        &self.board
    }

    fn start(&'static self, tracer: &'static Tracer) -> io::Result<()> {
        let watcher = Watcher::new(tracer, self.board_words, &self.run_folder);
        let sealer_thread = spawn("rocscope-writer", || self.run_sealer(tracer))?;
        self.sealer_thread.get_or_init(|| sealer_thread);
        spawn("rocscope-watch", move || watcher.run(|| self.wake_if_deferred()))?;
        if self.has_local_folder() {
            // No launcher may ever run on this machine. An old trace's disk must not hold up the sealer.
            let _ = spawn("rocscope-sweep", || leftovers::recover_buffers(&[]));
        }
        Ok(())
    }

    fn flush(&self) {
        if self.has_local_folder() && (!self.is_lossless() || self.save_now(DISK_TIMEOUT)) {
            self.leave_at_exit();
        }
    }

    fn is_gone(&self) -> bool {
        // An error does not count: a process that has changed its user may be denied the folder.
        matches!(self.folder.try_exists(), Ok(false))
    }
}

/// A lane's file, which grows within the quota.
struct LaneBacking {
    file: MappedFile,
    quota: &'static Quota,
}

impl Backing for LaneBacking {
    fn extend(&mut self, bytes: usize, need: Need) -> io::Result<()> {
        let growth = bytes - self.file.bytes();
        self.quota.charge_mapping(growth as u64, need, || self.file.extend(bytes))
    }
}

fn map_file(
    quota: &Quota,
    path: &Path,
    bytes: usize,
    max_bytes: usize,
) -> io::Result<(MappedFile, *mut u64)> {
    let create = || MappedFile::create(path, bytes, max_bytes);
    quota.charge_mapping(bytes as u64 + FILE_OVERHEAD, Need::Size, create)
}

/// Writes the magic last, so that a reader accepts the file only when its header is whole.
fn write_preamble(file: &[AtomicU64], kind: LogKind, owner: OwnerId) {
    for (word, value) in file.iter().zip(Preamble::words(kind, owner)).rev() {
        word.store(value, Release);
    }
}

/// Starts a thread whose file descriptors the program cannot close.
fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let handle = guard::spawn(name, || {
        os::use_own_descriptors();
        body();
    })?;
    Ok(handle.thread().clone())
}
