//! Capturing a process's files at one moment, while the flight recorder may be deleting them.
//!
//! We open the events first, and then the definitions and the clock, so that those two cover every
//! event. An open log stays readable after it is deleted. But its definitions and sync points may
//! have been deleted before we opened them. So at the end we list the logs of events once more, and
//! keep only those that still exist.

use std::path::Path;

use rocscope_core::LogKind;

use super::chunk::Chunk;
use super::cursor::{Cursor, Sources};
use super::mappings::Mappings;
use crate::Error;
use crate::format::damage::DamageList;
use crate::format::{files, local_folder};

/// How often a capture is tried while the flight recorder keeps overtaking it.
const MAX_ATTEMPTS: u32 = 16;

/// A cursor for each kind of log.
pub(crate) struct Cursors {
    pub(crate) events: Cursor,
    pub(crate) definitions: Cursor,
    pub(crate) clock: Cursor,
}

/// A process's mappings at one moment, and its records up to then that have not been read yet.
pub(crate) struct Capture {
    pub(crate) mappings: Mappings,
    pub(crate) events: Vec<Chunk>,
    pub(crate) definitions: Vec<Chunk>,
    pub(crate) clock: Vec<Chunk>,
}

impl Cursors {
    pub(crate) fn new(process_folder: &Path) -> Self {
        Self {
            events: Cursor::new(process_folder, LogKind::Events),
            definitions: Cursor::new(process_folder, LogKind::Definitions),
            clock: Cursor::new(process_folder, LogKind::Clock),
        }
    }

    pub(crate) fn capture(
        &mut self,
        folder: &Path,
        damage: &mut DamageList,
    ) -> Result<Capture, Error> {
        let (mappings, [events, definitions, clock]) =
            local_folder::read_steadily(folder, damage, |damage| self.open(folder, damage))?;
        Ok(Capture {
            events: self.events.advance(events, damage)?,
            definitions: self.definitions.advance(definitions, damage)?,
            clock: self.clock.advance(clock, damage)?,
            mappings,
        })
    }

    /// Returns the mappings, and the sources of the events, the definitions and the clock.
    fn open(
        &self,
        folder: &Path,
        damage: &mut DamageList,
    ) -> Result<(Mappings, [Sources; 3]), Error> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let newest_before = files::log_numbers(folder, LogKind::Events)?.pop().unwrap_or(0);
            let mut mappings = Mappings::read(folder, damage)?;
            let is_running = mappings.board.is_running();
            let mut events = self.events.open(&mappings, damage)?;
            if is_running {
                mappings.refresh_metadata_lanes(folder, damage)?;
            }
            let definitions = self.definitions.open(&mappings, damage)?;
            let clock = self.clock.open(&mappings, damage)?;
            let oldest_after = *files::log_numbers(folder, LogKind::Events)?.first().unwrap_or(&0);

            // The events that we copied from the rings belong to `newest_before` or to a later
            // generation. If that one has been deleted, their definitions may be gone too.
            if oldest_after <= newest_before {
                events.drop_logs_before(oldest_after);
            } else if is_running && attempts < MAX_ATTEMPTS {
                continue;
            }
            if is_running {
                // The board must have a reason for every loss that the copied lanes have counted.
                mappings.board.refresh(folder, damage)?;
            }
            return Ok((mappings, [events, definitions, clock]));
        }
    }
}
