//! The definitions that the events of each generation refer to.

use std::collections::BTreeMap;

use rocscope_core::catalog::{Key, KeySet};
use rocscope_plugin::{
    CodeObjectOp, Dispatch, KernelArguments, MemoryCopy, Operation, Record, Scratch, StackOp,
    SystemOp,
};

pub(super) fn key(operation: impl Into<Operation>, id: impl Into<u64>) -> Key {
    (operation.into().code(), id.into())
}

/// A thread has no definition, but its events need its name. This key stands for that need.
pub(super) fn thread_key(thread: u32) -> Key {
    (u32::MAX, thread.into())
}

/// The keys that each generation on disk refers to, by the generation's number.
#[derive(Default)]
pub(crate) struct References(BTreeMap<u32, KeySet>);

impl References {
    /// Adds the references of some events. Agents, and the modules and functions that stacks pass
    /// through, are left out, since they never end.
    pub(crate) fn add<'a>(&mut self, generation: u32, events: impl Iterator<Item = Record<'a>>) {
        let keys = self.0.entry(generation).or_default();
        let mut last_thread = None;
        for event in events {
            if last_thread != Some(event.thread()) {
                last_thread = Some(event.thread());
                keys.insert(thread_key(event.thread()));
            }
            if let Some(stack) = event.stack() {
                keys.insert(key(StackOp::Stack, stack.get()));
            }
            if let Some(dispatch) = event.payload::<Dispatch>() {
                keys.insert(key(CodeObjectOp::KernelRegister, dispatch.kernel_id));
                keys.insert(key(SystemOp::QueueCreate, dispatch.queue_id));
                keys.insert(key(SystemOp::Stream, dispatch.stream_id));
            } else if let Some(arguments) = event.payload::<KernelArguments>() {
                keys.insert(key(CodeObjectOp::KernelRegister, arguments.kernel_id));
                keys.insert(key(CodeObjectOp::KernelMetadata, arguments.kernel_id));
                keys.insert(key(SystemOp::QueueCreate, arguments.queue_id));
                keys.insert(key(SystemOp::Stream, arguments.stream_id));
            } else if let Some(copy) = event.payload::<MemoryCopy>() {
                keys.insert(key(SystemOp::Stream, copy.stream_id));
            } else if let Some(scratch) = event.payload::<Scratch>() {
                keys.insert(key(SystemOp::QueueCreate, scratch.queue_id));
            }
        }
    }

    /// Forgets the generations before this one, which have been deleted.
    pub(crate) fn forget_before(&mut self, oldest: u32) {
        self.0.retain(|generation, _| *generation >= oldest);
    }

    /// Each generation's number and keys, oldest first.
    pub(super) fn by_generation(&self) -> impl Iterator<Item = (u32, KeySet)> {
        self.0.clone().into_iter()
    }
}
