//! Making a dead process's files small. No reader needs this: it only saves the disk the mostly
//! empty rings of its threads' lanes.

use std::path::Path;

use crate::format::block;
use crate::format::block_stats::Counts;
use crate::format::board_file::{KIND, Liveness, SAVED_COPY};
use crate::format::damage::Damages;
use crate::format::files::{self, Mark, STREAMS};
use crate::format::local_folder as local;
use crate::format::log::{HEAD_BYTES, LogWriter};
use crate::read::capture::Mappings;
use crate::read::cursor::Cursor;
use crate::{Error, at};

/// Seals what a process left in its lanes and drops their rings, unless the process is alive or on
/// another machine, or its files are damaged. Stopping at any point leaves a trace that reads the same.
pub fn compact(folder: &Path) -> Result<(), Error> {
    let damages = &mut Damages::default();
    let mappings = Mappings::read(folder, damages)?;
    let Mappings { board, lanes, mark } = &mappings;
    if board.words.is_empty()
        || board.liveness == Liveness::Running
        || board.word(KIND) == SAVED_COPY
    {
        return Ok(());
    }
    let numbers = files::lane_numbers(&board.folder)?;
    for stream in STREAMS {
        let mut cursor = Cursor::new(folder, stream);
        let mut unsealed = cursor.new_pieces(&mappings, damages)?;
        unsealed.retain(|piece| !piece.is_sealed());
        if !damages.is_empty() {
            return Ok(());
        }
        let (number, end) = cursor.end.unwrap_or_default();
        let mut log =
            LogWriter::new(folder, stream, mark.unwrap_or(Mark::NONE), number, &cursor.gone);
        let mut buffer = Vec::new();
        let path = &log.path.clone();
        let has_head = path.metadata().is_ok_and(|log| log.len() >= HEAD_BYTES);
        if has_head && !unsealed.is_empty() {
            // The rest of a torn last block would otherwise follow the new ones.
            let file = std::fs::File::options().write(true).open(path);
            file.and_then(|file| file.set_len(end)).map_err(at(path))?;
            log.length = end;
        }
        for piece in unsealed {
            let (lane, positions) = (piece.lane, piece.positions.clone());
            let words = piece.read(&mut Counts::default(), damages)?;
            log.append(block::seal(lane, positions, &words, &mut buffer).0).map_err(at(path))?;
        }
    }
    for lane in lanes {
        files::replace(&files::lane_path(folder, lane.number), &lane.emptied())?;
    }
    files::replace(&files::board_path(folder), &board.words)?;
    local::remove(folder, &numbers).map_err(at(&board.folder))
}
