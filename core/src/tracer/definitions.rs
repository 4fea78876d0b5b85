//! A live process's definitions: what is kept of each, and how it reaches the sink.

use std::sync::{Arc, Mutex};

use rocscope_plugin::{Domain, Operation, OwnedRecord, Reason, Record, SystemOp};

use crate::buffer::board::Board;
use crate::buffer::lane::{Count, LaneWriter};
use crate::catalog::archive::Archive;
use crate::catalog::live::LiveDefinitions;
use crate::catalog::{Key, LiveKeys, Subject, key_of};
use crate::os::lock;

pub(crate) struct Definitions {
    known: Mutex<Known>,
    /// A thread may hold this lock while it waits for the sink, and the sink takes `known`. So nobody
    /// may hold both.
    lane: Mutex<Option<LaneWriter>>,
    has_sink: bool,
    board: &'static Board,
}

#[derive(Default)]
struct Known {
    live: LiveDefinitions,
    /// The archive exists from the start of the first plugin.
    archive: Option<Archive>,
}

impl Definitions {
    pub(super) fn new(board: &'static Board, has_sink: bool, lane: Option<LaneWriter>) -> Self {
        Self { known: Mutex::default(), lane: Mutex::new(lane), has_sink, board }
    }

    /// Keeps a definition and stores it. Returns the archive's copy, if there is an archive.
    pub(super) fn keep(&self, record: &Arc<OwnedRecord>) -> Option<Record<'static>> {
        let archived = self.keep_unstored(record);
        self.store(record.as_record());
        archived
    }

    /// Like [`keep`](Self::keep), for a definition that only plugins need.
    pub(super) fn keep_unstored(&self, record: &Arc<OwnedRecord>) -> Option<Record<'static>> {
        let mut known = lock(&self.known);
        known.live.apply(record);
        known.archive.as_mut()?.insert(record.as_record()).ok()
    }

    pub(super) fn forget_key(&self, key: Key) {
        lock(&self.known).live.remove(key);
    }

    pub(super) fn forget(&self, subject: Subject) {
        lock(&self.known).live.end(subject);
    }

    pub(super) fn last(
        &self,
        operation: Operation,
        is_wanted: impl Fn(Record<'_>) -> bool,
    ) -> Option<Arc<OwnedRecord>> {
        let known = lock(&self.known);
        known.live.of(operation).rfind(|record| is_wanted(record.as_record())).cloned()
    }

    pub(super) fn mark_used(&self, key: Key) {
        let evicted = lock(&self.known).live.mark_used(key);
        if let Some(record) = evicted {
            self.store(record.as_record());
        }
    }

    pub(super) fn evict(&self, key: Key) -> bool {
        lock(&self.known).live.evict(key)
    }

    pub(super) fn live_keys(&self) -> LiveKeys {
        lock(&self.known).live.keys()
    }

    pub(super) fn lane_snapshot(&self) -> Option<Vec<u64>> {
        lock(&self.lane).as_ref().map(|writer| writer.lane().snapshot())
    }

    /// Archives the live definitions, and all later ones.
    pub(crate) fn begin_archive(&self) {
        let Known { live, archive } = &mut *lock(&self.known);
        if archive.is_none() {
            let archive = archive.insert(Archive::default());
            for record in live.in_order() {
                // This fails only when memory has run out. A look-up then finds nothing.
                let _ = archive.insert(record.as_record());
            }
        }
    }

    /// Looks one definition up for a plugin.
    pub(crate) fn archived(&self, key: Key) -> Option<Record<'static>> {
        lock(&self.known).archive.as_ref()?.get(key)
    }

    /// Lists the definitions of one operation for a plugin, in the order of their ids.
    pub(crate) fn all_archived(&self, operation: u32) -> Vec<Record<'static>> {
        lock(&self.known).archive.as_ref().map(|archive| archive.all(operation)).unwrap_or_default()
    }

    /// The definitions that a context is given when it starts, in the order of their creation.
    pub(crate) fn existing(&self) -> Vec<Record<'static>> {
        let known = lock(&self.known);
        let keys = known.live.in_order().into_iter().map(|record| key_of(record.as_record()));
        let archived = keys.filter_map(|key| known.archive.as_ref()?.get(key));
        let is_announced = |record: &Record<'_>| {
            record.operation() != SystemOp::Name && record.domain() != Domain::Stack
        };
        archived.filter(is_announced).collect()
    }

    fn store(&self, definition: Record<'_>) {
        if !self.has_sink {
            return;
        }
        let domain = definition.operation().domain_id();
        let Some(writer) = &mut *lock(&self.lane) else {
            return self.board.note(domain, Reason::NO_BUFFER, 1);
        };
        let is_written = writer.push_words(definition.words());
        writer.add(Count::Seen, domain, 1);
        if !is_written {
            self.board.note(domain, Reason::BUFFER_FULL, 1);
        }
    }
}
