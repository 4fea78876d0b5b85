//! `AMD_DIRECT_DISPATCH=0`, with which each stream has a worker thread that launches its work.
//!
//! A worker is inside no call and no range, so its work has no origin of its own. We restore two
//! things. All work gets the stream of its worker. And a worker launches in the order of the calls,
//! so the program's next kernel on a stream belongs to the oldest launch that has had none.
//!
//! That order says nothing once a stream may have a kernel with no launch, or a launch with no
//! kernel: after a graph, a capture, or launches by two threads at once. The stream is then in
//! doubt until a synchronize has emptied it. Work with no known call is counted in the ledger.
//!
//! Without the setting, none of this is installed.

mod hooks;
mod thread;

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rocscope_core::os::lock;
use rocscope_core::{Origin, Tracer, Workers};
use rocscope_hip_sys::hipStream_t;

use crate::table::Queries;

pub(crate) use hooks::install;

/// A stream's id and its agent's. Each agent has a default stream with the id 0. Work from a worker
/// that we do not know looks like that stream's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    stream_id: u64,
    agent_id: u32,
}

#[derive(Default)]
struct Stream {
    /// The launches that have had no kernel yet, and that came before any doubt.
    launches: VecDeque<Origin>,
    is_in_doubt: bool,
    /// How many threads are launching on it now.
    open_calls: u32,
    /// The value of [`State::changes`] when a launch on it last began or ended.
    last_change: u64,
}

#[derive(Default)]
struct State {
    /// The stream of each worker, by its `pthread_t`.
    workers: HashMap<u64, Key>,
    /// The same streams by their ids.
    keys: HashMap<u64, Key>,
    streams: HashMap<Key, Stream>,
    changes: u64,
    open_captures: u32,
}

#[derive(Default)]
struct SharedState(Mutex<State>);

fn state() -> Option<MutexGuard<'static, State>> {
    Some(lock(&Tracer::started()?.local::<SharedState>().0))
}

/// Whether the setting is in force. HIP takes `true` and any number but 0 for true.
pub(crate) fn are_in_use() -> bool {
    let Some(value) = std::env::var_os("AMD_DIRECT_DISPATCH") else { return false };
    let value = value.to_string_lossy();
    let digits = value.trim_start().trim_start_matches(['+', '-']).trim_start_matches('0');
    value != "true" && !digits.starts_with(|first: char| first.is_ascii_digit())
}

static IS_INSTALLED: OnceLock<()> = OnceLock::new();

struct HipWorkers;

impl Workers for HipWorkers {
    fn stream_of_calling_thread(&self) -> u64 {
        let key = state().and_then(|state| state.workers.get(&thread::current()).copied());
        key.map_or(0, |key| key.stream_id)
    }

    fn take_launch(&self, stream_id: u64, agent_id: u32) -> Option<Origin> {
        state()?.streams.get_mut(&Key { stream_id, agent_id })?.launches.pop_front()
    }
}

/// The program has created a stream.
pub(crate) fn add_stream(copy: usize, stream: hipStream_t, stream_id: u64) -> Option<()> {
    IS_INSTALLED.get()?;
    let worker = thread::worker_of(stream as u64)?;
    let key = Key { stream_id, agent_id: Queries::of(copy)?.agent_of(stream)? };
    let mut state = state()?;
    state.workers.insert(worker, key);
    state.keys.insert(stream_id, key);
    Some(())
}

/// The program has destroyed a stream.
pub(crate) fn remove_stream(stream_id: u64) {
    if let Some(mut state) = IS_INSTALLED.get().and_then(|()| state()) {
        state.forget(|key| key.stream_id == stream_id);
    }
}

impl State {
    /// These streams are gone, and their workers' `pthread_t` may be used again.
    fn forget(&mut self, is_gone: impl Fn(&Key) -> bool) {
        self.workers.retain(|_, key| !is_gone(key));
        self.keys.retain(|_, key| !is_gone(key));
        self.streams.retain(|key, _| !is_gone(key));
    }

    fn change(&mut self, key: Key) -> &mut Stream {
        self.changes += 1;
        let stream = self.streams.entry(key).or_default();
        stream.last_change = self.changes;
        stream
    }

    /// A call is about to launch on this stream. It has an origin if it makes exactly one kernel.
    fn begin(&mut self, key: Key, origin: Option<Origin>) {
        let may_be_captured = self.open_captures > 0;
        let stream = self.change(key);
        if stream.open_calls > 0 && !stream.is_in_doubt {
            // The other thread's launch is the newest, unless it has had its kernel. HIP may yet
            // put this one before it.
            stream.launches.pop_back();
        }
        stream.is_in_doubt |= origin.is_none() || may_be_captured || stream.open_calls > 0;
        stream.open_calls += 1;
        if !stream.is_in_doubt {
            stream.launches.extend(origin);
        }
    }

    fn end(&mut self, key: Key, has_failed: bool) {
        let stream = self.change(key);
        stream.open_calls = stream.open_calls.saturating_sub(1);
        if has_failed && !stream.is_in_doubt {
            stream.launches.pop_back();
        }
    }

    /// A synchronize has emptied these streams, but for those that have changed since it began.
    fn settle(&mut self, began_at: u64, is_emptied: impl Fn(&Key) -> bool) {
        let is_quiet = |stream: &Stream| stream.open_calls == 0 && stream.last_change <= began_at;
        self.streams.retain(|key, stream| !(is_emptied(key) && is_quiet(stream)));
    }
}
