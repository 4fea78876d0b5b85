//! A copy of a process's two kinds of mapped file: its board and its lanes.

use std::path::Path;

use rocscope_core::LogKind;
use rustc_hash::FxHashMap;

use crate::Error;
use crate::format::board_file::BoardFile;
use crate::format::damage::{DamageKind, DamageList};
use crate::format::files::{self, LaneId, OwnerId};
use crate::format::lane_file::LaneFile;
use crate::format::local_folder;

pub(crate) struct Mappings {
    pub(crate) board: BoardFile,
    /// Sorted by id.
    pub(crate) lanes: Vec<LaneFile>,
    /// The owner of all of these files, if there are any.
    pub(crate) owner: Option<OwnerId>,
}

impl Mappings {
    /// Reads the board and the lanes. The owner of most of them is taken to be the process, and a
    /// file with another owner is left out.
    pub(crate) fn read(process_folder: &Path, damage: &mut DamageList) -> Result<Self, Error> {
        let mut board = BoardFile::read(process_folder, damage)?;
        let mut lanes = Vec::new();
        for id in files::lane_ids(board.folder())? {
            lanes.extend(LaneFile::read(board.folder(), id, damage)?);
        }
        // The board comes last, so that it wins a tie.
        let all_files = lanes.iter().map(LaneFile::words).chain([board.words()]);
        let owner = most_common(all_files.filter_map(OwnerId::of).collect());

        for lane in lanes.extract_if(.., |lane| OwnerId::of(lane.words()) != owner) {
            damage.add(&files::lane_path(board.folder(), lane.id()), DamageKind::Foreign);
        }
        if !board.words().is_empty() && OwnerId::of(board.words()) != owner {
            damage.add(&files::board_path(board.folder()), DamageKind::Foreign);
            board.discard();
        }
        Ok(Self { board, lanes, owner })
    }

    /// Reads the lanes of definitions and of the clock again.
    pub(crate) fn refresh_metadata_lanes(
        &mut self,
        process_folder: &Path,
        damage: &mut DamageList,
    ) -> Result<(), Error> {
        let folder = local_folder::find_mappings(process_folder);
        for lane in self.lanes.iter_mut().filter(|lane| lane.kind() != LogKind::Events) {
            if let Some(newer) = LaneFile::read(&folder, lane.id(), damage)? {
                *lane = newer;
            }
        }
        Ok(())
    }

    pub(crate) fn lane(&self, id: LaneId) -> Option<&LaneFile> {
        let index = self.lanes.binary_search_by_key(&id, LaneFile::id).ok()?;
        Some(&self.lanes[index])
    }

    pub(crate) fn lanes_of(&self, kind: LogKind) -> impl Iterator<Item = &LaneFile> {
        self.lanes.iter().filter(move |lane| lane.kind() == kind)
    }
}

/// Of owners that are equally common, the last one wins.
fn most_common(owners: Vec<OwnerId>) -> Option<OwnerId> {
    let mut counts = FxHashMap::<OwnerId, usize>::default();
    for owner in &owners {
        *counts.entry(*owner).or_default() += 1;
    }
    owners.into_iter().max_by_key(|owner| counts[owner])
}
