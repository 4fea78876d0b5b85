//! Telling a run's processes from whatever else has got into its folder.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use crate::format::board_file::{FIRST_NS, FIRST_TICK, RUN_MARK};
use crate::format::files::{self, Mark};
use crate::format::local_folder;

/// A folder in a run that is not simply one of its processes. It prints as a sentence with no full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FolderWarning {
    /// The folder.
    pub path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Stray,
    Emptied,
    OfAnotherRun,
    Copy,
}

impl Display for FolderWarning {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let phrase = match self.kind {
            Kind::Stray => "has no trace files, and is left out; move it out of the run's folder",
            Kind::Emptied => {
                "is damaged: its files are empty or gone, so that process is missing from the \
                 results; copy it again if it is a copy"
            }
            Kind::OfAnotherRun => {
                "was recorded in another run, and is read as part of this one; move it out if that \
                 is not meant"
            }
            Kind::Copy => {
                "is a copy of another process's folder, so its events count twice; move it out if \
                 that is not meant"
            }
        };
        write!(formatter, "{} {phrase}", self.path.display())
    }
}

/// Whether the folder has any of a process's files with something in it.
pub(crate) fn is_process(folder: &Path) -> bool {
    let has_bytes = |path: &Path| path.metadata().is_ok_and(|file| file.len() > 0);
    if has_bytes(&files::board_path(&local::mappings(folder))) {
        return true;
    }
    match own_files(folder) {
        Ok(files) => files.iter().any(|path| has_bytes(path)),
        // Reading it will then fail, with the cause.
        Err(_) => has_process_name(folder),
    }
}

/// What is odd about a run's folders. While the run is under way, a process may be making its files.
pub(crate) fn folder_warnings(
    folders: Vec<PathBuf>,
    run: Mark,
    is_under_way: bool,
) -> Vec<FolderWarning> {
    let mut seen = BTreeSet::new();
    let mut kind_of = |folder: &Path| {
        if !is_process(folder) {
            let has_own_files = own_files(folder).is_ok_and(|files| !files.is_empty());
            if !has_own_files && !has_process_name(folder) {
                return Some(Kind::Stray);
            }
            let has_lanes = files::lane_numbers(folder).is_ok_and(|lanes| !lanes.is_empty());
            // A process fills its board before it makes a lane, and may have done both since.
            return ((has_lanes || !is_under_way) && !is_process(folder)).then_some(Kind::Emptied);
        }
        let file = files::open(&files::board_path(folder)).ok()?;
        let board = files::read_words(&file, 0, RUN_MARK + 1).ok()?;
        let own_run = Mark(*board.get(RUN_MARK)? as u32);
        let identity = (Mark::of(&board)?, board[FIRST_TICK], board[FIRST_NS]);
        if ![run, own_run].contains(&Mark::NONE) && own_run != run {
            return Some(Kind::OfAnotherRun);
        }
        (board[FIRST_NS] != 0 && !seen.insert(identity)).then_some(Kind::Copy)
    };
    let warning = |path: PathBuf| kind_of(&path).map(|kind| FolderWarning { path, kind });
    folders.into_iter().filter_map(warning).collect()
}

fn own_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let entries = folder.read_dir()?.flatten();
    let own = entries.filter(|entry| entry.file_name().to_str().is_some_and(files::is_own_name));
    Ok(own.map(|entry| entry.path()).collect())
}

/// Whether it is named `HOST-PID`, perhaps with a launcher after that.
fn has_process_name(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = name.rsplit_once('@').map_or(&*name, |(name, _)| name);
    name.rsplit_once('-').is_some_and(|(_, pid)| pid.parse::<u32>().is_ok())
}
