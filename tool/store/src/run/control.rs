//! Pausing and resuming a run from outside, with no signal and no ptrace.
//!
//! The run's `control` file holds one word: the number of the last request times 2, plus 1 if that
//! request was to pause. A process reads the file as it starts, once a second, and when a futex on
//! its board is woken. It then writes the request that it has applied on its board.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Run;
use crate::format::board_file::{APPLIED_REQUEST, BoardFile, REQUEST_FUTEX};
use crate::format::damage::DamageList;
use crate::format::{files, mapped_file};
use crate::{Error, with_path};

/// A request to pause or to resume a run.
#[derive(Clone, Copy)]
pub struct Request(u64);

impl Request {
    /// Asks every process of a run, and every one that starts later, to pause or to resume.
    pub fn make(run: &Run, is_pause: bool) -> Result<Self, Error> {
        let path = control_path(run.folder());
        Self::write_next(&path, is_pause).map_err(with_path(&path))
    }

    fn write_next(path: &Path, is_pause: bool) -> io::Result<Self> {
        let file = files::open_or_create(path)?;
        // Where locks do not work, two requests at once may get the same number. One of them holds.
        let _ = file.lock();
        let last = files::read_words(&file, 0, 1)?.pop().unwrap_or(0);
        let word = (last / 2 + 1) << 1 | u64::from(is_pause);
        file.write_all_at(&word.to_le_bytes(), 0)?;
        Ok(Self(word))
    }

    /// Whether a process has applied this request or a later one, or is no longer running. If not,
    /// this wakes the process to make it look.
    pub fn is_acknowledged_by(self, process_folder: &Path) -> Result<bool, Error> {
        let board = BoardFile::read(process_folder, &mut DamageList::default())?;
        if !board.is_running() || board.word(APPLIED_REQUEST) >= self.0 {
            return Ok(true);
        }
        // If the wake-up fails, the process still looks within a second.
        let _ = mapped_file::futex_wake(&files::board_path(board.folder()), REQUEST_FUTEX);
        Ok(false)
    }

    /// The last request that was made of the run with this folder, if any.
    pub(crate) fn last(run_folder: &Path) -> Option<Self> {
        let word = files::read_first_words(&control_path(run_folder), 1).ok()?.pop()?;
        (word != 0).then_some(Self(word))
    }

    /// The request as it stands in the file and on a board.
    pub(crate) fn word(self) -> u64 {
        self.0
    }

    pub(crate) fn is_pause(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Makes the file, with no request in it. If a process looked for the file and did not find it, a
/// network file system would cache that answer for a minute.
pub(crate) fn create_file(run_folder: &Path) -> io::Result<()> {
    files::open_or_create(&control_path(run_folder))?;
    Ok(())
}

fn control_path(run_folder: &Path) -> PathBuf {
    run_folder.join("control")
}
