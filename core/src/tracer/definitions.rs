//! The tracer's definitions: how each reaches the sink and the plugins, and how it is looked up.

use std::sync::{Arc, Mutex};

use rocscope_plugin::{CodeObjectOp, Operation, OwnedRecord, Reason, Record, SystemOp};

use crate::Tracer;
use crate::buffer::lane::{LaneWriter, SEEN};
use crate::catalog::archive::Archive;
use crate::catalog::living::Living;
use crate::catalog::{Key, LiveKeys, Subject, key_of};
use crate::clock::now_ns;
use crate::os::lock;
use crate::tracer::thread::Thread;

pub(crate) struct Definitions {
    known: Mutex<Known>,
    /// The sink's lane for them. A thread may hold this lock while it waits for the sink, and the sink
    /// takes the other, so no one holds both.
    lane: Mutex<Option<LaneWriter>>,
}

#[derive(Default)]
struct Known {
    living: Living,
    /// There is one from the start of the first plugin.
    archive: Option<Archive>,
}

impl Definitions {
    pub(crate) fn new(lane: Option<LaneWriter>) -> Self {
        Self { known: Mutex::default(), lane: Mutex::new(lane) }
    }

    /// From now on, keeps for good all that is alive and all that is defined.
    pub(crate) fn begin_archive(&self) {
        let Known { living, archive } = &mut *lock(&self.known);
        if archive.is_none() {
            let archive = archive.insert(Archive::default());
            for record in living.in_order() {
                // It fails only when memory has run out, and the look-up then finds nothing.
                let _ = archive.insert(record.as_record());
            }
        }
    }

    /// One definition, for a plugin.
    pub(crate) fn archived(&self, key: Key) -> Option<Record<'static>> {
        lock(&self.known).archive.as_ref()?.get(key)
    }

    /// The definitions of one operation in the order of their ids, for a plugin.
    pub(crate) fn all_archived(&self, operation: u32) -> Vec<Record<'static>> {
        lock(&self.known).archive.as_ref().map(|archive| archive.all(operation)).unwrap_or_default()
    }

    /// What a context that starts late is told of, in the order of its making.
    pub(crate) fn existing(&self) -> Vec<Record<'static>> {
        let known = lock(&self.known);
        let keys = known.living.in_order().into_iter().map(|record| key_of(record.as_record()));
        let archived = keys.filter_map(|key| known.archive.as_ref()?.get(key));
        archived.filter(|record| record.operation() != SystemOp::Name).collect()
    }

    /// A copy of their lane's header.
    pub(crate) fn lane_state(&self) -> Option<Vec<u64>> {
        lock(&self.lane).as_ref().map(|writer| writer.lane().snapshot())
    }
}

impl Tracer {
    /// Announces something that events refer to by id, or its end, as of now and the calling
    /// thread. Returns the record as it is kept. It runs plugin code, so the caller holds no lock.
    pub fn define(&'static self, definition: OwnedRecord) -> Arc<OwnedRecord> {
        self.define_with(definition, |_| ())
    }

    /// As [`define`](Self::define), but lets the domain take note of the record before any plugin's
    /// callback runs.
    pub fn define_with(
        &'static self,
        definition: OwnedRecord,
        remember: impl FnOnce(&Arc<OwnedRecord>),
    ) -> Arc<OwnedRecord> {
        let (thread, now) = (Thread::of(self), now_ns());
        let record = Arc::new(definition.with_thread(thread.id.get()).with_times(now, now));
        let archived = self.keep_definition(&record);
        remember(&record);
        if let Some(archived) = archived {
            self.contexts.active().for_each(|context| context.tell_of(thread, archived));
        }
        record
    }

    /// A thread or a stream has ended, which no record tells of.
    pub fn forget(&self, subject: Subject) {
        lock(&self.definitions.known).living.end(subject);
    }

    /// The last living definition of this operation that passes the test.
    pub fn last_definition(
        &self,
        operation: Operation,
        is_wanted: impl Fn(Record<'_>) -> bool,
    ) -> Option<Arc<OwnedRecord>> {
        let known = lock(&self.definitions.known);
        known.living.of(operation).rfind(|record| is_wanted(record.as_record())).cloned()
    }

    /// To be called before the first event that refers to a kernel. If the sink has
    /// [given up](Self::evict_kernel) the kernel's definition, this stores it again.
    pub fn use_kernel(&self, id: u64) {
        let key = (CodeObjectOp::KernelRegister.operation().code(), id);
        let given_up = lock(&self.definitions.known).living.mark_used(key);
        if let Some(record) = given_up {
            self.store_definition(record.as_record());
        }
    }

    /// For the sink: whether it may drop the definition with this key. It may if that is of a loaded
    /// kernel which has never been launched.
    pub fn evict_kernel(&self, key: Key) -> bool {
        lock(&self.definitions.known).living.give_up(key)
    }

    /// For the sink: what is alive now. A definition is here before it is in the sink's lane.
    pub fn live_keys(&self) -> LiveKeys {
        lock(&self.definitions.known).living.live_keys()
    }

    /// Returns the archive's copy, if there is an archive.
    pub(crate) fn keep_definition(&self, record: &Arc<OwnedRecord>) -> Option<Record<'static>> {
        let archived = {
            let Known { living, archive } = &mut *lock(&self.definitions.known);
            living.apply(record);
            archive.as_mut().and_then(|archive| archive.insert(record.as_record()).ok())
        };
        self.store_definition(record.as_record());
        archived
    }

    fn store_definition(&self, definition: Record<'_>) {
        if self.sink.is_none() {
            return;
        }
        let (words, domain) = (definition.words(), definition.operation().domain_id());
        let loss = match &mut *lock(&self.definitions.lane) {
            Some(writer) => {
                let is_kept = writer.push(words.len(), 0, |into| into.copy_from_slice(words));
                writer.lane().count(SEEN, domain, 1);
                (!is_kept).then_some(Reason::BUFFER_FULL)
            }
            None => Some(Reason::NO_BUFFER),
        };
        if let Some(reason) = loss {
            self.board.note(domain, reason, 1);
        }
    }
}
