//! Telling a run's processes from whatever else has got into its folder.
//!
//! People copy, merge and tidy trace folders by hand. Any folder with a trace file in it is read as a
//! process, whatever its name. The user is warned of a folder that is left out or looks misplaced.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::format::board_file::{FIRST_NS, FIRST_TICK, RUN_ID};
use crate::format::files::{self, OwnerId};
use crate::format::local_folder;

/// A folder in a run that is not simply one of the run's processes. It prints as a sentence with no
/// full stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {problem}", path.display())]
pub struct FolderWarning {
    /// The folder.
    pub path: PathBuf,
    problem: &'static str,
}

const STRAY: &str = "has no trace files, and is left out; move it out of the run's folder";
const EMPTIED: &str = "is damaged: its files are empty or gone, so that process is missing from \
                       the results; copy it again if it is a copy";
const OF_ANOTHER_RUN: &str = "was recorded in another run, and is read as part of this one; move \
                              it out if that is not meant";
const DUPLICATE: &str = "is a copy of another process's folder, so its events count twice; move \
                         it out if that is not meant";

/// Whether the folder has a trace file that is not empty.
pub(crate) fn is_process(folder: &Path) -> bool {
    let has_bytes = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() > 0);
    if has_bytes(&files::board_path(&local_folder::find_mappings(folder))) {
        return true;
    }
    match trace_files(folder) {
        Ok(files) => files.iter().any(has_bytes),
        // The reader will then fail on the folder, and report the cause.
        Err(_) => has_process_name(folder),
    }
}

/// Checks a run's folders. While the run is launching, a process may be making its files.
pub(crate) fn warnings(
    folders: Vec<PathBuf>,
    run: OwnerId,
    is_launching: bool,
) -> Vec<FolderWarning> {
    let mut seen = BTreeSet::new();
    let mut warnings = Vec::new();
    for path in folders {
        let problem = if is_process(&path) {
            check_process(&path, run, &mut seen)
        } else {
            check_other_folder(&path, is_launching)
        };
        warnings.extend(problem.map(|problem| FolderWarning { path, problem }));
    }
    warnings
}

/// A process's owner id, and the tick and the time of its first sync point. Format 1 has no owner ids.
type ProcessIdentity = (OwnerId, u64, u64);

fn check_process(
    folder: &Path,
    run: OwnerId,
    seen: &mut BTreeSet<ProcessIdentity>,
) -> Option<&'static str> {
    let board = files::read_first_words(&files::board_path(folder), RUN_ID + 1).ok()?;
    let its_run = OwnerId(*board.get(RUN_ID)? as u32);
    let identity = (OwnerId::of(&board)?, board[FIRST_TICK], board[FIRST_NS]);
    if run != OwnerId::NONE && its_run != OwnerId::NONE && its_run != run {
        return Some(OF_ANOTHER_RUN);
    }
    let is_duplicate = board[FIRST_NS] != 0 && !seen.insert(identity);
    is_duplicate.then_some(DUPLICATE)
}

fn check_other_folder(folder: &Path, is_launching: bool) -> Option<&'static str> {
    let has_trace_files = trace_files(folder).is_ok_and(|files| !files.is_empty());
    if !has_trace_files && !has_process_name(folder) {
        return Some(STRAY);
    }
    // A process fills its board before it makes a lane. It may have done both since our caller
    // looked, so we look for lanes and then check the folder again.
    let has_lanes = files::lane_ids(folder).is_ok_and(|lanes| !lanes.is_empty());
    let should_have_board = has_lanes || !is_launching;
    (should_have_board && !is_process(folder)).then_some(EMPTIED)
}

fn trace_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let entries = folder.read_dir()?.flatten();
    let files =
        entries.filter(|entry| entry.file_name().to_str().is_some_and(files::is_trace_file));
    Ok(files.map(|entry| entry.path()).collect())
}

/// Whether the folder is named `HOST-PID` or `HOST-PID@LAUNCHER`.
fn has_process_name(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = name.rsplit_once('@').map_or(&*name, |(name, _)| name);
    name.rsplit_once('-').is_some_and(|(_, pid)| pid.parse::<u32>().is_ok())
}
