//! Making a dead process's files small. No reader needs this: it only saves the disk the mostly
//! empty megabyte that each thread's lane takes.

use std::path::Path;

use rocscope_core::lane::TAIL;

use crate::block::LogWriter;
use crate::cursor::Cursor;
use crate::files::{self, STREAMS};
use crate::reader::{read_board, read_lanes};
use crate::{Error, at, local};

/// Seals what a process left in its lanes and drops their rings, unless the process is alive.
/// Stopping at any point leaves a trace that reads the same.
pub fn settle(folder: &Path) -> Result<(), Error> {
    let mappings = &local::mappings(folder);
    // The board is whole only after its lock is taken, so this order passes over a process that is
    // just starting.
    if read_board(mappings)?.is_empty() || files::is_alive(mappings) {
        return Ok(());
    }
    let numbers = files::lane_numbers(mappings)?;
    let mut lanes = read_lanes(mappings, &numbers)?;
    for stream in STREAMS {
        let (mut cursor, mut unsealed) = (Cursor::new(folder, stream), Vec::new());
        cursor.read_new(&lanes, &mut |piece| {
            unsealed.extend((!piece.is_sealed).then_some(piece));
            Ok(())
        })?;
        if cursor.log.is_damaged {
            return Ok(());
        }
        let (path, length) = (&cursor.log.path, cursor.log.offset);
        let mut log = LogWriter::new(folder, stream, length);
        if !unsealed.is_empty() {
            // The rest of a torn last block would otherwise follow the new ones.
            let file = std::fs::File::options().write(true).create(true).truncate(false).open(path);
            file.and_then(|file| file.set_len(length)).map_err(at(path))?;
        }
        for piece in unsealed {
            log.append(piece.lane, piece.positions, &piece.words).map_err(at(path))?;
        }
    }
    for lane in &mut lanes {
        lane.words[TAIL] = lane.head();
        files::replace(&files::lane_path(folder, lane.number), &lane.words)?;
    }
    files::replace(&files::board_path(folder), &read_board(mappings)?)?;
    local::remove(folder, &numbers).map_err(at(mappings))
}
