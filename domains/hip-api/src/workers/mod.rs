//! Tracing with `AMD_DIRECT_DISPATCH=0`, where each stream has a worker thread that launches its work.
//!
//! A worker is inside no call and no range, so its work has no origin of its own. We restore two
//! things. All work gets the stream of its worker. And because a worker launches in the order of the
//! calls, the program's next kernel on a stream belongs to the oldest launch that has had no kernel.
//!
//! That order proves nothing once a stream may have a kernel with no launch, or a launch with no
//! kernel. That is so after a graph, a capture, or launches by two threads at once. The stream is then
//! *ambiguous* until a synchronize has drained it. The ledger counts work whose call is not known.
//!
//! Without the setting, none of this is installed.

mod hooks;
mod state;
mod thread;

use std::sync::{Mutex, Once};

use rocscope_core::os::lock;
use rocscope_core::{Origin, Tracer, Workers, guarded_entry};
use rocscope_hip_sys::hipStream_t;

use self::state::{State, StreamKey};
use crate::queries::Queries;
use crate::streams::StreamId;
use crate::table::Table;

static INSTALLED: Once = Once::new();

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    if is_direct_dispatch_off() {
        INSTALLED.call_once(|| rocscope_core::set_workers(&HipWorkers));
        hooks::install::<COPY>(table);
    }
}

/// HIP reads `true` and any number other than 0 as true, and everything else as false.
fn is_direct_dispatch_off() -> bool {
    let Some(value) = std::env::var_os("AMD_DIRECT_DISPATCH") else { return false };
    let value = value.to_string_lossy();
    let digits = value.trim_start().trim_start_matches(['+', '-']).trim_start_matches('0');
    value != "true" && !digits.starts_with(|first: char| first.is_ascii_digit())
}

/// Runs `body` with the state locked. The caller is inside a guard.
fn with_state<R>(body: impl FnOnce(&mut State) -> R) -> Option<R> {
    Some(body(&mut lock(Tracer::started()?.local::<Mutex<State>>())))
}

/// As [`with_state`], for a hook that comes straight from the program.
fn enter_state<R>(body: impl FnOnce(&mut State) -> R) -> Option<R> {
    guarded_entry(|| with_state(body))?
}

struct HipWorkers;

impl Workers for HipWorkers {
    fn stream_of_calling_thread(&self) -> u64 {
        let stream = with_state(|state| state.stream_of_worker(thread::current())).flatten();
        stream.unwrap_or(StreamId::DEFAULT).0
    }

    fn take_launch(&self, stream_id: u64, agent_id: u32) -> Option<Origin> {
        with_state(|state| state.take_launch(StreamKey { id: StreamId(stream_id), agent_id }))?
    }
}

/// Finds the worker of a stream that the program has just created.
pub(crate) fn add_stream(copy: usize, stream: hipStream_t, id: StreamId) -> Option<()> {
    if !INSTALLED.is_completed() {
        return None;
    }
    let worker = thread::worker_of(stream)?;
    let key = StreamKey { id, agent_id: Queries::of(copy)?.agent_of(stream)? };
    with_state(|state| state.add_worker(worker, key))
}

/// Forgets a stream that the program has destroyed.
pub(crate) fn remove_stream(id: StreamId) {
    if INSTALLED.is_completed() {
        enter_state(|state| state.forget(|key| key.id == id));
    }
}
