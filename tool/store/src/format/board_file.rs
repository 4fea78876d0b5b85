//! The board's file, and what it says of whether its process is alive.
//!
//! Core lays out most of the board. These words are the store's own:
//!
//! ```text
//! 8, 9    the clock's first sync point: its tick and its time
//! 10, 11  the heartbeat, once a second: the process's time, and nanoseconds since 1970
//! 12      the last request to pause or resume that the process has applied
//! 13      a futex, always 0, on which the process waits for the next request
//! 14      0 if the file is the process's own mapping or was made from that after its death,
//!         1 if it is a copy that is saved for other machines, 2 in a snapshot
//! 15      how many lanes the process has made; this word and the next two are 0 in format 1
//! 16      the owner id of the process's run
//! 17      1 under the flight recorder
//! ```

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocscope_core::buffer::board::{self, BOARD_WORDS};
use rocscope_core::clock::{SyncPoint, Ticks, unix_ns};
use rocscope_plugin::Reason;

use super::damage::{DamageKind, DamageList};
use super::files::{self, Preamble};
use super::local_folder;
use crate::Error;

pub(crate) const FIRST_TICK: usize = 8;
pub(crate) const FIRST_NS: usize = 9;
pub(crate) const HEARTBEAT_NS: usize = 10;
pub(crate) const HEARTBEAT_UNIX_NS: usize = 11;
pub(crate) const APPLIED_REQUEST: usize = 12;
pub(crate) const REQUEST_FUTEX: usize = 13;
pub(crate) const COPY_KIND: usize = 14;
pub(crate) const LANE_COUNT: usize = 15;
pub(crate) const RUN_ID: usize = 16;
pub(crate) const IS_FLIGHT_RECORDER: usize = 17;

/// The values of [`COPY_KIND`] other than 0.
pub(crate) const SAVED_COPY: u64 = 1;
const SNAPSHOT: u64 = 2;

/// A process on another machine counts as alive until its heartbeat is this old.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);

/// Whether a process is alive. This is never judged by the process's id, which names another
/// process, or none, outside its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Liveness {
    /// The process holds the lock on its board. On another machine, its heartbeat is recent.
    Running,
    /// The process is on another machine and has no recent heartbeat: it is dead, stopped or cut off.
    Silent,
    /// The process ended without its exit handlers: by a signal, `_exit` or `exec`.
    Died,
    /// The process called `exit`, or returned from `main`.
    Exited,
    /// The files are a snapshot, which was taken while the process ran.
    Snapshot,
}

/// Says whether the process with this folder is alive.
pub fn liveness(process_folder: &Path) -> Result<Liveness, Error> {
    let read = |damage: &mut DamageList| Ok(BoardFile::read(process_folder, damage)?.liveness);
    local_folder::read_steadily(process_folder, &mut DamageList::default(), read)
}

/// A copy of a process's board.
pub(crate) struct BoardFile {
    folder: PathBuf,
    words: Vec<u64>,
    liveness: Liveness,
}

impl BoardFile {
    pub(crate) fn read(process_folder: &Path, damage: &mut DamageList) -> Result<Self, Error> {
        let folder = local_folder::find_mappings(process_folder);
        // A process locks its board, then writes the magic. We check the magic, then the lock. So
        // a board that had its magic and has no lock is a dead process's, and no longer changes.
        let was_initialized = !read_words(&folder, &mut DamageList::default())?.is_empty();
        let is_locked = files::open(&files::board_path(&folder))
            .is_ok_and(|board| matches!(board.try_lock_shared(), Err(TryLockError::WouldBlock)));
        let words = read_words(&folder, damage)?;
        let has_just_started = !was_initialized && !words.is_empty();

        let mut board = Self { folder, words, liveness: Liveness::Running };
        if !is_locked && !has_just_started {
            board.liveness = board.liveness_without_lock();
        }
        Ok(board)
    }

    fn liveness_without_lock(&self) -> Liveness {
        match self.word(COPY_KIND) {
            SNAPSHOT => Liveness::Snapshot,
            _ if self.word(board::HAS_EXITED) != 0 => Liveness::Exited,
            SAVED_COPY if self.heartbeat_age() < HEARTBEAT_TIMEOUT => Liveness::Running,
            SAVED_COPY => Liveness::Silent,
            _ => Liveness::Died,
        }
    }

    /// Reads the words again, and keeps the liveness as it was.
    pub(crate) fn refresh(&mut self, folder: &Path, damage: &mut DamageList) -> Result<(), Error> {
        self.words = read_words(&local_folder::find_mappings(folder), damage)?;
        Ok(())
    }

    /// Forgets the contents of a board that has turned out to be another process's.
    pub(crate) fn discard(&mut self) {
        self.words.clear();
        self.liveness = Liveness::Died;
    }

    /// The folder that holds the board and the freshest lanes.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The words that are in use. There are none if the board is missing or unreadable.
    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub(crate) fn liveness(&self) -> Liveness {
        self.liveness
    }

    pub(crate) fn is_running(&self) -> bool {
        self.liveness == Liveness::Running
    }

    /// Whether the process has failed to write a block, and has counted its records as lost.
    pub(crate) fn has_failed_writes(&self) -> bool {
        board::reasons(&self.words).any(|tally| tally.counter == Reason::WRITE_FAILED.id().into())
    }

    pub(crate) fn first_sync_point(&self) -> SyncPoint {
        SyncPoint { tick: Ticks(self.word(FIRST_TICK)), ns: self.word(FIRST_NS) }
    }

    /// The present time by the process's clock, or its last heartbeat if it is not running.
    pub(crate) fn now_ns(&self) -> u64 {
        let elapsed = if self.is_running() { self.heartbeat_age() } else { Duration::ZERO };
        self.word(HEARTBEAT_NS).saturating_add(elapsed.as_nanos() as u64)
    }

    /// The board's words for a snapshot that has this many lanes.
    pub(crate) fn for_snapshot(&self, lane_count: usize) -> Vec<u64> {
        let mut words = self.words.clone();
        if self.is_running() && words.len() > LANE_COUNT {
            words[COPY_KIND] = SNAPSHOT;
            words[LANE_COUNT] = lane_count as u64;
            words[HEARTBEAT_NS] = self.now_ns();
        }
        words
    }

    fn heartbeat_age(&self) -> Duration {
        Duration::from_nanos(unix_ns().saturating_sub(self.word(HEARTBEAT_UNIX_NS)))
    }
}

/// Reads the words in use of the board in this folder. There are none if it has no valid preamble.
pub(crate) fn read_words(folder: &Path, damage: &mut DamageList) -> Result<Vec<u64>, Error> {
    let path = files::board_path(folder);
    let words = damage.tolerate(&path, files::read_first_words(&path, BOARD_WORDS))?;
    let Some(words) = words.filter(|words| files::is_initialized(words)) else {
        return Ok(Vec::new());
    };
    if Preamble::parse(&path, &words)?.is_none() {
        damage.add(&path, DamageKind::Corrupt { offset: 0 });
        return Ok(Vec::new());
    }
    if !board::is_whole(&words) {
        damage.add(&path, DamageKind::Truncated);
    }
    Ok(words[..board::used_words(&words)].to_vec())
}
