//! What domains and the sink may do with [definitions](super::definitions): add them, which also tells
//! the plugins, look them up, and drop them.

use std::sync::Arc;

use rocscope_plugin::{CodeObjectOp, Operation, OwnedRecord, Record};

use super::Tracer;
use crate::catalog::{Key, LiveKeys, Subject};
use crate::clock::now_ns;

impl Tracer {
    /// Records the creation or the end of an object that events refer to by id. The record gets the
    /// present time and the calling thread, and is returned as it is kept. This runs plugin code, so
    /// the caller must hold no lock.
    pub fn define(&'static self, definition: OwnedRecord) -> Arc<OwnedRecord> {
        let (record, archived) = self.keep_definition(definition);
        self.announce_definitions(archived);
        record
    }

    /// Like [`define`](Self::define), for objects that come about together. Each record is passed to
    /// `remember`, and can be looked up, before any plugin is told of the first.
    pub fn define_together(
        &'static self,
        definitions: Vec<OwnedRecord>,
        mut remember: impl FnMut(Arc<OwnedRecord>),
    ) {
        let mut to_announce = Vec::new();
        for definition in definitions {
            let (record, archived) = self.keep_definition(definition);
            remember(record);
            to_announce.extend(archived);
        }
        self.announce_definitions(to_announce);
    }

    /// Returns the record as it is kept, and the copy for plugins if there are any.
    fn keep_definition(
        &'static self,
        definition: OwnedRecord,
    ) -> (Arc<OwnedRecord>, Option<Record<'static>>) {
        let now = now_ns();
        let record = Arc::new(definition.with_thread(self.this_thread().id()).with_times(now, now));
        let archived = self.definitions.keep(&record);
        (record, archived)
    }

    fn announce_definitions(&'static self, archived: impl IntoIterator<Item = Record<'static>>) {
        for definition in archived {
            for context in self.contexts.active() {
                context.announce_definition(self.this_thread(), definition);
            }
        }
    }

    /// Forgets the definition and the name of a thread or a stream that has ended. No record says so.
    pub fn forget(&self, subject: Subject) {
        self.definitions.forget(subject);
    }

    /// The last live definition of this operation that passes the test.
    pub fn last_definition(
        &self,
        operation: Operation,
        is_wanted: impl Fn(Record<'_>) -> bool,
    ) -> Option<Arc<OwnedRecord>> {
        self.definitions.last(operation, is_wanted)
    }

    /// A domain calls this before the first event that refers to a kernel. If the sink has
    /// [evicted](Self::evict_kernel) the kernel's definition, it is stored again.
    pub fn use_kernel(&self, id: u64) {
        self.definitions.mark_used((CodeObjectOp::KernelRegister.operation().code(), id));
    }

    /// The sink calls this to ask whether it may drop the definition with this key. It may if that is a
    /// loaded kernel which has never been launched.
    pub fn evict_kernel(&self, key: Key) -> bool {
        self.definitions.evict(key)
    }

    /// The keys of all live definitions, for the sink. A definition is here before it is in its lane.
    pub fn live_keys(&self) -> LiveKeys {
        self.definitions.live_keys()
    }
}
