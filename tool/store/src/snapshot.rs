//! Saving what a run holds at one moment as a trace of its own, with no help from its processes.

use std::fs;
use std::path::Path;

use crate::format::damage::{Damage, DamageList};
use crate::format::files::{self, OwnerId};
use crate::read::capture::{Capture, Cursors};
use crate::run::{RUN_FILE, Run};
use crate::{Error, with_path};

/// Copies what a run holds into an empty folder, which is then a run's folder in all but its name.
/// Returns the damage that kept anything out of the copy.
pub fn snapshot(run: &Run, target: &Path) -> Result<Vec<Damage>, Error> {
    let mut damage = DamageList::default();
    let run_file = run.folder().join(RUN_FILE);
    damage.tolerate(&run_file, fs::copy(&run_file, target.join(RUN_FILE)))?;
    for process in run.processes()? {
        let copy = target.join(process.file_name().unwrap_or_default());
        fs::create_dir(&copy).map_err(with_path(&copy))?;
        copy_process(&process, &copy, &mut damage)?;
    }
    Ok(damage.to_vec())
}

fn copy_process(folder: &Path, target: &Path, damage: &mut DamageList) -> Result<(), Error> {
    let mut cursors = Cursors::new(folder);
    let Capture { mappings, events, definitions, clock } = cursors.capture(folder, damage)?;
    let owner = mappings.owner.unwrap_or(OwnerId::NONE);
    let board = mappings.board.for_snapshot(mappings.lanes.len());
    files::replace(&files::board_path(target), &board)?;

    let mut log = cursors.events.begin_copy(target, owner)?;
    for chunk in events {
        // An event past the head ended after its lane was copied. That copy may show it as open.
        let head = mappings.lane(chunk.lane()).map_or(0, |lane| lane.head());
        chunk.append_to(&mut log, head, damage)?;
    }
    for (cursor, chunks) in [(cursors.definitions, definitions), (cursors.clock, clock)] {
        let mut log = cursor.begin_copy(target, owner)?;
        for chunk in chunks {
            chunk.append_to(&mut log, u64::MAX, damage)?;
        }
    }
    mappings.lanes.iter().try_for_each(|lane| lane.write_without_ring(target))
}
