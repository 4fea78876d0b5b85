//! Each stream's worker, and the launches that the worker has not turned into kernels yet.

use std::collections::{HashMap, VecDeque};

use rocscope_core::Origin;

use super::thread::ThreadHandle;
use crate::streams::StreamId;

/// A stream's id and its agent's id. Each agent has its own default stream. Work from a worker that
/// we do not know looks like that stream's work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StreamKey {
    pub(super) id: StreamId,
    pub(super) agent_id: u32,
}

#[derive(Default)]
struct PendingLaunches {
    /// The launches that have had no kernel yet, from before the stream became ambiguous.
    origins: VecDeque<Origin>,
    is_ambiguous: bool,
    /// How many threads are inside a launch on the stream.
    open_calls: u32,
    /// The [`version`](State::version) at which a launch on the stream last began or ended.
    last_change: u64,
}

#[derive(Default)]
pub(super) struct State {
    workers: HashMap<ThreadHandle, StreamKey>,
    /// The streams whose workers we know, by their ids.
    keys: HashMap<StreamId, StreamKey>,
    pending: HashMap<StreamKey, PendingLaunches>,
    version: u64,
    open_captures: u32,
}

impl State {
    pub(super) fn add_worker(&mut self, worker: ThreadHandle, key: StreamKey) {
        self.workers.insert(worker, key);
        self.keys.insert(key.id, key);
    }

    pub(super) fn stream_of_worker(&self, worker: ThreadHandle) -> Option<StreamId> {
        Some(self.workers.get(&worker)?.id)
    }

    /// The key of a stream, if we know its worker.
    pub(super) fn key_of(&self, id: StreamId) -> Option<StreamKey> {
        self.keys.get(&id).copied()
    }

    pub(super) fn all_keys(&self) -> impl Iterator<Item = StreamKey> {
        self.keys.values().copied()
    }

    /// Forgets some streams that are gone. Their workers' handles may be reused.
    pub(super) fn forget(&mut self, is_gone: impl Fn(&StreamKey) -> bool) {
        self.workers.retain(|_, key| !is_gone(key));
        self.keys.retain(|_, key| !is_gone(key));
        self.pending.retain(|key, _| !is_gone(key));
    }

    pub(super) fn begin_capture(&mut self) {
        self.open_captures += 1;
    }

    pub(super) fn end_capture(&mut self) {
        self.open_captures = self.open_captures.saturating_sub(1);
    }

    /// A number that rises whenever a launch begins or ends.
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// A call is about to launch on this stream. It has an origin if it makes exactly one kernel.
    pub(super) fn begin_launch(&mut self, key: StreamKey, origin: Option<Origin>) {
        let may_be_captured = self.open_captures > 0;
        let stream = self.change(key);
        let is_concurrent = stream.open_calls > 0;
        if is_concurrent && !stream.is_ambiguous {
            // HIP may yet put this launch before the other thread's. That one is the newest entry,
            // unless it has had its kernel.
            stream.origins.pop_back();
        }
        stream.is_ambiguous |= origin.is_none() || may_be_captured || is_concurrent;
        stream.open_calls += 1;
        if !stream.is_ambiguous {
            stream.origins.extend(origin);
        }
    }

    pub(super) fn end_launch(&mut self, key: StreamKey, has_failed: bool) {
        let stream = self.change(key);
        stream.open_calls = stream.open_calls.saturating_sub(1);
        if has_failed && !stream.is_ambiguous {
            stream.origins.pop_back();
        }
    }

    /// Takes the launch that the stream's next kernel belongs to.
    pub(super) fn take_launch(&mut self, key: StreamKey) -> Option<Origin> {
        self.pending.get_mut(&key)?.origins.pop_front()
    }

    /// A synchronize that began at this version has drained some streams, so they are no longer
    /// ambiguous. A stream that has had a launch since then may still have work.
    pub(super) fn reset_drained(&mut self, version: u64, is_drained: impl Fn(&StreamKey) -> bool) {
        self.pending.retain(|key, stream| {
            !is_drained(key) || stream.open_calls > 0 || stream.last_change > version
        });
    }

    fn change(&mut self, key: StreamKey) -> &mut PendingLaunches {
        self.version += 1;
        let stream = self.pending.entry(key).or_default();
        stream.last_change = self.version;
        stream
    }
}
