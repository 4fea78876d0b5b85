//! The store's own words of a process's board, and what they say of its life.
//!
//! ```text
//! 8, 9    the clock's first knot: the tick and the time
//! 10, 11  the heartbeat, once a second: the time, and the wall clock's in nanoseconds since 1970
//! 12      the last request from outside that it has obeyed
//! 13      always 0: it waits on this word for the next
//! 14      0 if the file is the process's own mapping or was made from that after its death, 1 if it
//!         is a copy saved for other machines, 2 in a snapshot
//! 15      how many lanes it has made; this and the next two are 0 in format 1
//! 16      the mark of its run
//! 17      1 under the flight recorder
//! ```

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocscope_core::buffer::board::{self, BOARD_WORDS};
use rocscope_core::clock::SyncPoint;
use rocscope_core::clock::unix_ns;

use crate::Error;
use crate::format::damage::{Damages, Harm};
use crate::format::files;
use crate::format::local_folder as local;

pub(crate) const FIRST_TICK: usize = 8;
pub(crate) const FIRST_NS: usize = 9;
pub(crate) const BEAT_NS: usize = 10;
pub(crate) const BEAT_UNIX_NS: usize = 11;
pub(crate) const OBEYED: usize = 12;
pub(crate) const NUDGE: usize = 13;
pub(crate) const KIND: usize = 14;
pub(crate) const LANES_MADE: usize = 15;
pub(crate) const RUN_MARK: usize = 16;
pub(crate) const IS_FLIGHT_RECORDER: usize = 17;

pub(crate) const SAVED_COPY: u64 = 1;
pub(crate) const SNAPSHOT: u64 = 2;

/// A process on another machine is taken for alive until it has been silent for this long.
const SILENCE: Duration = Duration::from_secs(15);

/// Whether a process is alive. It is never judged by its id, which means another process or none
/// outside its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Liveness {
    /// It holds the lock on its board, or on another machine its heart has beaten lately.
    Running,
    /// It is on another machine, and has stopped saving: it is dead, stopped or cut off.
    Silent,
    /// It ended with no exit handlers: by a signal, `_exit` or `exec`.
    Died,
    /// It ended by `exit`, or by returning from `main`.
    Exited,
    /// This is a snapshot that was taken while it ran.
    Snapshot,
}

pub(crate) struct BoardFile {
    /// The folder that has it, and the freshest lanes.
    pub(crate) folder: PathBuf,
    /// Those that are in use: none if there is no board.
    pub(crate) words: Vec<u64>,
    pub(crate) liveness: Liveness,
}

impl BoardFile {
    pub(crate) fn read(process_folder: &Path, damages: &mut Damages) -> Result<Self, Error> {
        let folder = local::mappings(process_folder);
        // The board is whole only after its lock is taken. So a process that is whole at the first
        // look and has no lock at the second is dead, and what the third finds is final.
        let was_whole = !read_words(&folder, &mut Damages::default())?.is_empty();
        let is_locked = files::open(&files::board_path(&folder))
            .is_ok_and(|board| matches!(board.try_lock_shared(), Err(TryLockError::WouldBlock)));
        let mut board =
            Self { words: read_words(&folder, damages)?, folder, liveness: Liveness::Running };
        let has_exited = board.word(board::HAS_EXITED) != 0;
        board.liveness = match board.word(KIND) {
            _ if is_locked || !was_whole && !board.words.is_empty() => Liveness::Running,
            SNAPSHOT => Liveness::Snapshot,
            _ if has_exited => Liveness::Exited,
            SAVED_COPY if board.since_beat() < SILENCE => Liveness::Running,
            SAVED_COPY => Liveness::Silent,
            _ => Liveness::Died,
        };
        Ok(board)
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub(crate) fn first_sync_point(&self) -> SyncPoint {
        SyncPoint { tick: self.word(FIRST_TICK), ns: self.word(FIRST_NS) }
    }

    /// The present by the process's own clock, or its last heartbeat if it is not running.
    pub(crate) fn now_ns(&self) -> u64 {
        let since =
            if self.liveness == Liveness::Running { self.since_beat() } else { Duration::ZERO };
        self.word(BEAT_NS).saturating_add(since.as_nanos() as u64)
    }

    fn since_beat(&self) -> Duration {
        Duration::from_nanos(unix_ns().saturating_sub(self.word(BEAT_UNIX_NS)))
    }
}

pub(crate) fn read_words(folder: &Path, damages: &mut Damages) -> Result<Vec<u64>, Error> {
    let path = files::board_path(folder);
    let read = files::open(&path).and_then(|file| files::read_words(&file, 0, BOARD_WORDS));
    let mut words = damages.excuse(&path, read)?.unwrap_or_default();
    // The magic is written last, so until then the process is making the file, or died in that.
    if words.first().is_none_or(|magic| *magic == 0) {
        return Ok(Vec::new());
    }
    if files::check_preamble(&path, &words)?.is_none() {
        damages.add(&path, Harm::Corrupt { offset: 0 });
        return Ok(Vec::new());
    }
    if !board::is_whole(&words) {
        damages.add(&path, Harm::CutShort);
    }
    words.truncate(board::used_words(&words));
    words.shrink_to_fit();
    Ok(words)
}

/// Whether the process with this folder is alive.
pub fn liveness(process_folder: &Path) -> Result<Liveness, Error> {
    BoardFile::read(process_folder, &mut Damages::default()).map(|board| board.liveness)
}
