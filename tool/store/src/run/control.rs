//! Pausing and resuming a run from outside, with no signal and no ptrace.
//!
//! The run's `control` file has one word: the number of the last request times 2, plus 1 if that was
//! to pause. Each process reads it as it starts, once a second, and when it is nudged; and it puts
//! what it has obeyed on its board.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::format::board_file::{BoardFile, Liveness, NUDGE, OBEYED};
use crate::format::damage::Damages;
use crate::format::files;
use crate::format::mapped_file as mapping;
use crate::{Error, Run, at};

/// A request that has been made of a run.
#[derive(Clone, Copy)]
pub struct Request(pub(crate) u64);

impl Request {
    /// Asks every process of a run, and those that start later, to pause or to resume.
    pub fn make(run: &Run, is_pause: bool) -> Result<Self, Error> {
        let path = path(run.folder());
        let write = || {
            let file = open(&path)?;
            // Where there are no locks, two requests at once may get one number. One of them holds.
            let _ = file.lock();
            let word = (read(&file)?.0 | 1).wrapping_add(1) | u64::from(is_pause);
            file.write_all_at(&word.to_le_bytes(), 0).map(|()| Self(word))
        };
        write().map_err(at(&path))
    }

    /// Whether a process has obeyed it or a later one, or is past obeying. If not, it is nudged.
    pub fn is_acknowledged_by(self, process_folder: &Path) -> Result<bool, Error> {
        let board = BoardFile::read(process_folder, &mut Damages::default())?;
        let is_done = board.liveness != Liveness::Running || board.word(OBEYED) >= self.0;
        if !is_done {
            // It also looks by itself.
            let _ = mapping::nudge(&files::board_path(&board.folder), NUDGE);
        }
        Ok(is_done)
    }

    /// The last that was made of the run with this folder, if any.
    pub(crate) fn last(run_folder: &Path) -> Option<Self> {
        let request = files::open(&path(run_folder)).and_then(|file| read(&file));
        request.ok().filter(|request| request.0 != 0)
    }

    pub(crate) fn is_pause(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Makes the file with no request in it. A network file system would remember for a minute that it
/// was not there.
pub(crate) fn prepare(run_folder: &Path) -> io::Result<()> {
    open(&path(run_folder)).map(drop)
}

fn path(run_folder: &Path) -> PathBuf {
    run_folder.join("control")
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn read(file: &File) -> io::Result<Request> {
    Ok(Request(files::read_words(file, 0, 1)?.first().copied().unwrap_or(0)))
}
