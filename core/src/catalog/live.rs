//! The definitions of the things that exist now.
//!
//! | A definition of | Ends with |
//! |---|---|
//! | a queue, a code object or a kernel | the record of its end |
//! | a kernel's metadata | the end of the kernel |
//! | a stream | its destruction, another stream at its address, or the end of the thread that owns it |
//! | a name | the next name for the same thing, or the end of that thing |
//! | a call stack | its removal from the unwinder's table |

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rocscope_plugin::{
    CodeObjectOp, MarkerNameOp, NameInfo, Operation, OwnedRecord, Record, StreamInfo, SystemOp,
};

use super::{Key, KeySet, key_of};

/// `hipStreamPerThread`, which stands for a different stream on each thread.
const PER_THREAD_STREAM: u64 = 2;
/// A program can give a name to any number, and nothing tells us when such a name ends. So we keep
/// only this many names whose subject is neither a thread nor a known stream.
const MAX_LOOSE_NAMES: usize = 4096;

/// What a stream's definition or a name is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// A thread, by its Linux id.
    Thread(u32),
    /// A stream, by its address.
    Stream(u64),
    /// The stream that a thread has to itself, by the thread's id.
    OwnStream(u32),
    /// A device or an agent, by the function that named it and its argument.
    Other(u64, u64),
}

impl Subject {
    /// The subject of a stream's definition or of a name.
    pub fn of(definition: Record<'_>) -> Option<Self> {
        let stream_at = |address| match address {
            PER_THREAD_STREAM => Self::OwnStream(definition.thread()),
            _ => Self::Stream(address),
        };
        if let Some(stream) = definition.payload::<StreamInfo>() {
            return Some(stream_at(stream.address.0));
        }
        let name = definition.payload::<NameInfo>()?;
        let is_by = |function: MarkerNameOp| name.function == u64::from(function.id());
        Some(if is_by(MarkerNameOp::NameOsThread) {
            Self::Thread(name.target as u32)
        } else if is_by(MarkerNameOp::NameHipStream) {
            stream_at(name.target)
        } else {
            Self::Other(name.function, name.target)
        })
    }
}

/// The keys of the definitions that were live at one moment.
#[derive(Default)]
pub struct LiveKeys {
    /// The keys of all live definitions.
    pub alive: KeySet,
    /// The keys of the kernels that had never been launched.
    pub unused: KeySet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// Events may refer to the definition.
    Used,
    /// The definition is of a kernel that has never been launched.
    Unused,
    /// The kernel has never been launched, and the sink has dropped its definition.
    Evicted,
}

struct Entry {
    record: Arc<OwnedRecord>,
    /// The definition's place in the order of creation.
    number: u64,
    usage: Use,
}

#[derive(Default)]
pub(crate) struct LiveDefinitions {
    entries: BTreeMap<Key, Entry>,
    last_number: u64,
    streams: BTreeMap<Subject, Key>,
    names: BTreeMap<Subject, Key>,
    /// The subjects that were named and are neither threads nor known streams, oldest first.
    loose: VecDeque<Subject>,
}

impl LiveDefinitions {
    /// Adds a definition. If the record is of the end of an object, removes its definition instead.
    pub(crate) fn apply(&mut self, record: &Arc<OwnedRecord>) {
        let definition = record.as_record();
        let key = key_of(definition);
        let operation = definition.operation();
        if let Some(ended) = super::ended_by(operation) {
            let (_, id) = key;
            self.entries.remove(&(ended.code(), id));
            if ended == CodeObjectOp::KernelRegister {
                self.entries.remove(&(CodeObjectOp::KernelMetadata.operation().code(), id));
            }
            return;
        }
        match Subject::of(definition) {
            Some(subject) if operation == SystemOp::Stream => self.add_stream(subject, key),
            Some(subject) => self.add_name(subject, key),
            None => {}
        }
        self.last_number += 1;
        let usage = if operation == CodeObjectOp::KernelRegister { Use::Unused } else { Use::Used };
        let entry = Entry { record: record.clone(), number: self.last_number, usage };
        self.entries.entry(key).or_insert(entry);
    }

    /// Removes a thread's or a stream's definition and name.
    pub(crate) fn end(&mut self, subject: Subject) {
        for key in [self.streams.remove(&subject), self.names.remove(&subject)].iter().flatten() {
            self.entries.remove(key);
        }
    }

    pub(crate) fn remove(&mut self, key: Key) {
        self.entries.remove(&key);
    }

    /// All definitions, in the order of their creation.
    pub(crate) fn in_order(&self) -> Vec<Arc<OwnedRecord>> {
        let mut entries: Vec<&Entry> = self.entries.values().collect();
        entries.sort_unstable_by_key(|entry| entry.number);
        entries.into_iter().map(|entry| entry.record.clone()).collect()
    }

    /// The definitions of one operation, in the order of their ids.
    pub(crate) fn of(
        &self,
        operation: Operation,
    ) -> impl DoubleEndedIterator<Item = &Arc<OwnedRecord>> {
        let keys = (operation.code(), 0)..=(operation.code(), u64::MAX);
        self.entries.range(keys).map(|(_, entry)| &entry.record)
    }

    pub(crate) fn keys(&self) -> LiveKeys {
        let mut keys = LiveKeys::default();
        for (key, entry) in &self.entries {
            keys.alive.insert(*key);
            if entry.usage != Use::Used {
                keys.unused.insert(*key);
            }
        }
        keys
    }

    /// Notes that events will refer to a kernel. Returns its definition if the sink has evicted that.
    pub(crate) fn mark_used(&mut self, key: Key) -> Option<Arc<OwnedRecord>> {
        let entry = self.entries.get_mut(&key)?;
        let before = std::mem::replace(&mut entry.usage, Use::Used);
        (before == Use::Evicted).then(|| entry.record.clone())
    }

    /// Marks a kernel as evicted, if it is live and has never been launched. Returns whether it did.
    pub(crate) fn evict(&mut self, key: Key) -> bool {
        let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.usage != Use::Used)
        else {
            return false;
        };
        entry.usage = Use::Evicted;
        true
    }

    fn add_stream(&mut self, subject: Subject, key: Key) {
        // A thread may name its own stream before it first uses it, so only a successor ends a name.
        if self.streams.contains_key(&subject) {
            self.end(subject);
        }
        self.streams.insert(subject, key);
    }

    fn add_name(&mut self, subject: Subject, key: Key) {
        if let Some(earlier) = self.names.insert(subject, key) {
            self.entries.remove(&earlier);
        } else if self.is_loose(subject) {
            self.loose.push_back(subject);
        }
        if self.loose.len() > MAX_LOOSE_NAMES
            && let Some(oldest) = self.loose.pop_front().filter(|oldest| self.is_loose(*oldest))
        {
            self.end(oldest);
        }
    }

    fn is_loose(&self, subject: Subject) -> bool {
        !matches!(subject, Subject::Thread(_) | Subject::OwnStream(_))
            && !self.streams.contains_key(&subject)
    }
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::{Address, KernelInfo};

    use super::*;

    fn name(id: u64, function: MarkerNameOp, target: u64) -> Arc<OwnedRecord> {
        let mut info = NameInfo::default();
        info.id = id;
        info.function = function.id().into();
        info.target = target;
        Arc::new(OwnedRecord::new(SystemOp::Name).with_payload(&info))
    }

    fn stream(id: u64, address: u64) -> Arc<OwnedRecord> {
        let mut info = StreamInfo::default();
        info.id = id;
        info.address = Address(address);
        Arc::new(OwnedRecord::new(SystemOp::Stream).with_payload(&info))
    }

    fn kernel(operation: CodeObjectOp, id: u64) -> Arc<OwnedRecord> {
        let mut info = KernelInfo::default();
        info.id = id;
        Arc::new(OwnedRecord::new(operation).with_payload(&info))
    }

    #[test]
    fn what_has_ended_or_been_replaced_is_forgotten() {
        let mut live = LiveDefinitions::default();
        let last = [stream(2, 64), name(3, MarkerNameOp::NameOsThread, 7)];
        let earlier = [
            kernel(CodeObjectOp::KernelRegister, 1),
            stream(1, 64),
            name(1, MarkerNameOp::NameHipStream, 64),
            name(2, MarkerNameOp::NameOsThread, 7),
            kernel(CodeObjectOp::KernelUnregister, 1),
        ];
        earlier.iter().chain(&last).for_each(|record| live.apply(record));
        assert_eq!(live.in_order(), last);
        live.end(Subject::Thread(7));
        live.end(Subject::Stream(64));
        assert!(live.entries.is_empty() && live.names.is_empty() && live.streams.is_empty());
    }

    #[test]
    fn names_of_nothing_are_bounded_and_push_out_no_streams_name() {
        let mut live = LiveDefinitions::default();
        live.apply(&stream(1, 64));
        (1..10_000).for_each(|id| live.apply(&name(id, MarkerNameOp::NameHipStream, 64 * id)));
        assert_eq!(live.entries.len(), 2 + MAX_LOOSE_NAMES);
        assert!(live.names.contains_key(&Subject::Stream(64)));
    }

    #[test]
    fn a_kernel_that_was_evicted_comes_back_once_and_then_stays() {
        let mut live = LiveDefinitions::default();
        let record = kernel(CodeObjectOp::KernelRegister, 1);
        let key = key_of(record.as_record());
        live.apply(&record);
        assert!(live.keys().unused.contains(key) && live.evict(key));
        assert_eq!([live.mark_used(key), live.mark_used(key)], [Some(record), None]);
        assert!(!live.evict(key));
    }
}
