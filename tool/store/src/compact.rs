//! Compacting a dead process's files.
//!
//! The rings of its lanes are mostly empty, but take their full size on disk. Compaction moves their
//! last records to the logs, and drops the rings. No reader depends on it.

use std::path::Path;

use crate::format::board_file::{COPY_KIND, SAVED_COPY};
use crate::format::damage::DamageList;
use crate::format::files::{self, LOG_KINDS, OwnerId};
use crate::format::local_folder;
use crate::read::cursor::Cursor;
use crate::read::mappings::Mappings;
use crate::{Error, with_path};

/// Compacts the files of a process, unless it is alive, is on another machine, or has damaged files.
/// The trace reads the same wherever this is interrupted.
pub fn compact(process_folder: &Path) -> Result<(), Error> {
    let local = local_folder::linked_from(process_folder);
    let _lock = local.as_deref().map(local_folder::lock);
    let damage = &mut DamageList::default();
    let mappings = Mappings::read(process_folder, damage)?;
    let board = &mappings.board;
    if board.words().is_empty() || board.is_running() || board.word(COPY_KIND) == SAVED_COPY {
        return Ok(());
    }
    for kind in LOG_KINDS {
        let mut cursor = Cursor::new(process_folder, kind);
        let sources = cursor.open(&mappings, damage)?;
        let mut chunks = cursor.advance(sources, damage)?;
        if !damage.is_empty() {
            return Ok(());
        }
        chunks.retain(|chunk| chunk.block_bytes().is_none());
        if !chunks.is_empty() {
            let mut log = cursor.continue_log(mappings.owner.unwrap_or(OwnerId::NONE))?;
            for chunk in chunks {
                chunk.append_to(&mut log, u64::MAX, damage)?;
            }
        }
    }
    for lane in &mappings.lanes {
        lane.write_without_ring(process_folder)?;
    }
    files::replace(&files::board_path(process_folder), board.words())?;
    let Some(local) = local.filter(|_| board.folder() != process_folder) else { return Ok(()) };
    local_folder::remove(&local, Some(process_folder)).map_err(with_path(&local))
}
