//! Which definitions the events of each generation refer to.

use std::collections::VecDeque;

use rocscope_core::catalog::{Key, KeySet};
use rocscope_plugin::{
    CodeObjectOp, Dispatch, Domain, MemoryCopy, Operation, Record, Scratch, SystemOp,
};

/// A thread has no definition, but events refer to its name. This key stands for that.
pub(super) fn thread_key(thread: u32) -> Key {
    (u32::MAX, thread.into())
}

pub(super) fn key(operation: impl Into<Operation>, id: impl Into<u64>) -> Key {
    (operation.into().code(), id.into())
}

/// The references of the generations that are still on disk.
#[derive(Default)]
pub(crate) struct References {
    /// By generation, oldest first.
    generations: VecDeque<(u32, KeySet)>,
}

impl References {
    /// Notes what some events of the newest generation refer to.
    pub(crate) fn note<'a>(&mut self, generation: u32, events: impl Iterator<Item = Record<'a>>) {
        if self.generations.back().is_none_or(|(newest, _)| *newest != generation) {
            self.generations.push_back((generation, KeySet::default()));
        }
        let Some((_, keys)) = self.generations.back_mut() else { return };
        let mut last_thread = None;
        for event in events {
            if last_thread.replace(event.thread()) != Some(event.thread()) {
                keys.insert(thread_key(event.thread()));
            }
            if matches!(event.domain(), Domain::KernelDispatch | Domain::Memory) {
                note_gpu_work(event, keys);
            }
        }
    }

    /// The generations before this one have been deleted.
    pub(crate) fn forget_before(&mut self, oldest: u32) {
        self.generations.retain(|(generation, _)| *generation >= oldest);
    }

    /// Each generation's number and keys, oldest first.
    pub(super) fn by_generation(&self) -> impl Iterator<Item = &(u32, KeySet)> {
        self.generations.iter()
    }
}

/// Agents are left out, as they never end.
fn note_gpu_work(event: Record<'_>, keys: &mut KeySet) {
    if let Some(dispatch) = event.payload::<Dispatch>() {
        keys.insert(key(CodeObjectOp::KernelRegister, dispatch.kernel_id));
        keys.insert(key(SystemOp::QueueCreate, dispatch.queue_id));
        keys.insert(key(SystemOp::Stream, dispatch.stream_id));
    } else if let Some(copy) = event.payload::<MemoryCopy>() {
        keys.insert(key(SystemOp::Stream, copy.stream_id));
    } else if let Some(scratch) = event.payload::<Scratch>() {
        keys.insert(key(SystemOp::QueueCreate, scratch.queue_id));
    }
}
