//! The sealer, which moves the lanes' full segments to the logs.
//!
//! It runs on the writer's thread. Under the [flight recorder](super::recorder) it also begins new
//! generations of logs and has the definitions thinned.

use std::path::Path;
use std::sync::Mutex;

use rocscope_core::buffer::board::{self, Board};
use rocscope_core::buffer::lane::{self, Lane, TAIL, ring_records};
use rocscope_core::buffer::ring::{Consumer, Memory, SEGMENTS};
use rocscope_core::os::lock;
use rocscope_core::{LogKind, Tracer};
use rocscope_plugin::Reason;

use super::logs::{ChargedLog, LogFolder};
use super::quota::ClosedGeneration;
use super::recorder::{References, Thinner};
use crate::format::block;
use crate::format::block_stats::DomainCounts;
use crate::format::board_file::{COPY_KIND, LANE_COUNT, SAVED_COPY};
use crate::format::files::{self, LaneId};

/// Definitions are thinned at least once in this many generations, since each generation that is
/// deleted may have been the last to need some of them.
const MAX_GENERATIONS_BETWEEN_THINNINGS: u32 = 8;
/// Up to this many words of definitions stay in their lane, where a full disk cannot lose them.
const MAX_UNSEALED_DEFINITION_WORDS: u64 = 32 * 1024;

/// The consuming end of a lane.
pub(super) struct LaneSource {
    id: LaneId,
    kind: LogKind,
    consumer: Consumer<Lane>,
    /// The header and the open ranges, as they were last saved to the process's folder.
    saved: Vec<u64>,
}

impl LaneSource {
    pub(super) fn new(id: LaneId, kind: LogKind, consumer: Consumer<Lane>) -> Self {
        Self { id, kind, consumer, saved: Vec::new() }
    }

    /// The position up to which the lane should be sealed now.
    fn due_position(&self) -> u64 {
        let full_up_to = self.consumer.closed_head();
        if self.kind != LogKind::Definitions {
            return full_up_to;
        }
        let tail = self.consumer.tail();
        let capacity = self.consumer.memory().ring_at(full_up_to).capacity;
        let max_unsealed = MAX_UNSEALED_DEFINITION_WORDS.min(capacity - capacity / SEGMENTS);
        if full_up_to.saturating_sub(tail) >= max_unsealed { full_up_to } else { tail }
    }
}

pub(super) struct Sealer<'a> {
    tracer: &'a Tracer,
    folder: LogFolder<'a>,
    board: &'a Board,
    lanes: Vec<LaneSource>,
    /// Other threads put their new lanes here.
    new_lanes: &'a Mutex<Vec<LaneSource>>,
    events: ChargedLog<'a>,
    clock: ChargedLog<'a>,
    /// The number of the open logs of events and of the clock.
    generation: u32,
    definitions: ChargedLog<'a>,
    definitions_number: u32,
    /// The events that have been written, in all generations.
    written: DomainCounts,
    /// Each generation repeats the clock's last block, because all older logs may be deleted before
    /// the next sync point comes. A reader takes each position of a lane only once.
    last_clock_block: Vec<u8>,
    block_buffer: Vec<u8>,
    /// The board, as it was last saved to the process's folder.
    saved_board: Vec<u64>,
    references: References,
    thinner: Thinner<'a>,
    last_thinned_generation: u32,
}

impl<'a> Sealer<'a> {
    pub(super) fn new(
        tracer: &'a Tracer,
        folder: LogFolder<'a>,
        board: &'a Board,
        new_lanes: &'a Mutex<Vec<LaneSource>>,
    ) -> Self {
        let first_log = |kind| folder.begin(kind, 0, DomainCounts::default());
        Self {
            tracer,
            folder,
            board,
            lanes: Vec::new(),
            new_lanes,
            events: first_log(LogKind::Events),
            clock: first_log(LogKind::Clock),
            generation: 0,
            definitions: first_log(LogKind::Definitions),
            definitions_number: 0,
            written: DomainCounts::default(),
            last_clock_block: Vec::new(),
            block_buffer: Vec::new(),
            saved_board: Vec::new(),
            references: References::default(),
            thinner: Thinner::new(tracer, folder),
            last_thinned_generation: 0,
        }
    }

    pub(super) fn seal_full_segments(&mut self) {
        self.lanes.append(&mut lock(self.new_lanes));
        for index in 0..self.lanes.len() {
            self.seal(index, self.lanes[index].due_position());
            if self.folder.quota.is_limited() {
                self.keep_within_quota();
            }
        }
    }

    /// Seals all that the lanes hold, and copies each lane's header and the board to the process's
    /// folder. This is for readers that cannot reach the local folder. Returns whether all were saved.
    pub(super) fn save_mappings(&mut self) -> bool {
        // We copy the headers of the lanes of events first, and seal those lanes last. So the
        // definitions and sync points of an event are always saved before it.
        self.lanes.sort_by_key(|lane| lane.kind != LogKind::Events);
        let copy_header = |lane: &LaneSource| lane::emptied(lane.consumer.memory().snapshot());
        let headers: Vec<Vec<u64>> = self.lanes.iter().map(copy_header).collect();
        let mut are_lanes_saved = true;
        for (index, header) in headers.into_iter().enumerate().rev() {
            self.seal(index, header[TAIL]);
            let lane = &mut self.lanes[index];
            let path = files::lane_path(self.folder.path, lane.id);
            are_lanes_saved &= save_if_changed(&path, header, &mut lane.saved);
        }
        let mut board = self.board.snapshot();
        board[COPY_KIND] = SAVED_COPY;
        board[LANE_COUNT] = self.lanes.iter().filter(|lane| !lane.saved.is_empty()).count() as u64;
        save_if_changed(&files::board_path(self.folder.path), board, &mut self.saved_board)
            && are_lanes_saved
    }

    /// Seals the lane with this index up to a position. A segment that cannot be written is counted
    /// as lost and freed all the same, or the program would stop.
    fn seal(&mut self, index: usize, end: u64) {
        let LaneSource { id, kind, consumer, .. } = &mut self.lanes[index];
        consumer.consume(end, |positions, words| {
            let (block, stats) = block::encode(*id, positions, words, &mut self.block_buffer);
            let mut lost = DomainCounts::default();
            match kind {
                LogKind::Events => {
                    if self.folder.quota.is_limited() {
                        self.references.add(self.generation, ring_records(words));
                    }
                    let is_written = self.events.append(block).is_ok();
                    stats.add_counts_to(if is_written { &mut self.written } else { &mut lost });
                }
                LogKind::Definitions => {
                    if self.definitions.append(block).is_err() {
                        stats.add_counts_to(&mut lost);
                    }
                }
                LogKind::Clock => {
                    block.clone_into(&mut self.last_clock_block);
                    // A reader interpolates across lost sync points, which the ledger does not count.
                    let _ = self.clock.append(block);
                }
            }
            for (domain, count) in (0..).zip(lost).filter(|(_, count)| *count > 0) {
                self.board.note(domain, Reason::WRITE_FAILED, count);
            }
        });
    }

    fn seal_everything(&mut self) {
        self.lanes.append(&mut lock(self.new_lanes));
        for index in 0..self.lanes.len() {
            self.seal(index, u64::MAX);
        }
    }

    fn keep_within_quota(&mut self) {
        if self.is_generation_full(0) {
            // With every lane empty, deleting the generation will cut all threads at one moment.
            self.seal_everything();
            self.begin_generation();
        }
        let generations = self.generation - self.last_thinned_generation;
        let is_overdue =
            self.thinner.has_logs() && generations >= MAX_GENERATIONS_BETWEEN_THINNINGS;
        if is_overdue || self.definitions.charged_bytes() >= self.thinner.threshold_bytes() {
            self.thin_definitions();
        }
    }

    fn is_generation_full(&self, more_bytes: u64) -> bool {
        let bytes = self.events.charged_bytes() + self.clock.charged_bytes() + more_bytes;
        bytes >= self.folder.quota.generation_bytes()
    }

    fn begin_generation(&mut self) {
        let closed = ClosedGeneration {
            events: files::log_path(self.folder.path, LogKind::Events, self.generation),
            clock: files::log_path(self.folder.path, LogKind::Clock, self.generation),
            charged_bytes: self.events.charged_bytes() + self.clock.charged_bytes(),
        };
        self.generation += 1;
        self.events = self.folder.begin(LogKind::Events, self.generation, self.written);
        self.clock = self.folder.begin(LogKind::Clock, self.generation, self.written);
        // The new headers tell a reader what has been deleted, so they are written before the closed
        // generation can be. If that fails, a log gets its header with its first block.
        let _ = self.events.append(&[]);
        let _ = self.clock.append(&self.last_clock_block);
        self.folder.quota.add_closed(closed);
        self.references.forget_before(self.folder.quota.oldest_generation());
    }

    fn thin_definitions(&mut self) {
        // We read the position, then the live keys. So a definition before the position that is not
        // among the keys is certainly dead.
        let lane = self.lanes.iter().find(|lane| lane.kind == LogKind::Definitions);
        let position = lane.map_or(0, |lane| lane.consumer.head());
        let live_keys = self.tracer.live_keys();
        // We read the board, then the lanes. Work leaves the board only after its record is in a lane.
        let board = self.board.snapshot();
        let in_flight = board::in_flight_work(&board).map(|(record, _)| record);
        self.references.add(self.generation, in_flight);
        self.seal_everything();

        if self.definitions.charged_bytes() > 0 {
            self.thinner.add_log(self.definitions_number, self.definitions.charged_bytes());
            self.definitions_number += 1;
            let number = self.definitions_number;
            self.definitions = self.folder.begin(LogKind::Definitions, number, Default::default());
        }
        self.references.forget_before(self.folder.quota.oldest_generation());
        // If either step fails, the logs stay as they are and the next thinning tries again.
        if let Ok(retention) = self.thinner.survey(&self.references, position, live_keys) {
            // The dead definitions that the open generation needs count towards its size. Otherwise
            // they could fill the quota while the generation can never be deleted.
            if self.is_generation_full(retention.bytes_for(self.generation)) {
                self.begin_generation();
            }
            let _ = self.thinner.thin(retention);
        }
        self.last_thinned_generation = self.generation;
    }
}

/// Returns false if the file cannot be written. `saved` then stays as it is, so the next call tries again.
fn save_if_changed(path: &Path, words: Vec<u64>, saved: &mut Vec<u64>) -> bool {
    let is_saved = words == *saved || files::replace(path, &words).is_ok();
    if is_saved {
        *saved = words;
    }
    is_saved
}
