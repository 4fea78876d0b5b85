//! The stream that a call's arguments name, as an id that is never used again.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_core::catalog::Subject;
use rocscope_core::{Scope, Tracer, guarded};
use rocscope_hip_sys::{HIP_LAUNCH_CONFIG, hipGraphExec_t, hipLaunchConfig_t, hipStream_t};
use rocscope_plugin::{Address, HipOp, Operation, OwnedRecord, StreamInfo, SystemOp};
use rustc_hash::FxBuildHasher;

/// `hipStreamLegacy`, which HIP takes as it takes a null stream, in `_spt` functions too.
const LEGACY: u64 = 1;
/// `hipStreamPerThread`.
const PER_THREAD: u64 = 2;

#[derive(Default)]
struct Known {
    streams: DashMap<u64, u64, FxBuildHasher>,
    last_stream_id: AtomicU64,
}

/// Rises whenever an address may have come to mean another stream.
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The stream that the thread last named: its address, the generation, and its id.
    static LAST: Cell<(u64, u64, u64)> = const { Cell::new((0, 0, 0)) };
    static OWN_STREAM_ID: Cell<u64> = const { Cell::new(0) };
}

/// Looks at one argument of a call. All but the few types that matter compile to nothing.
#[inline(always)]
pub(crate) fn set_scope<T: Any>(scope: Option<Scope>, operation: Operation, argument: &T) {
    let Some(scope) = scope else { return };
    let argument: &dyn Any = argument;
    // SAFETY: HIP too follows a launch's configuration unless it is null.
    let stream = unsafe {
        (argument.downcast_ref::<hipStream_t>().copied())
            .or_else(|| Some(argument.downcast_ref::<*const hipLaunchConfig_t>()?.as_ref()?.stream))
            .or_else(|| {
                Some(argument.downcast_ref::<*const HIP_LAUNCH_CONFIG>()?.as_ref()?.hStream)
            })
    };
    // A stream that is to be destroyed has been forgotten already.
    if let Some(stream) = stream.filter(|_| operation != HipOp::StreamDestroy) {
        set_stream(scope, stream as u64);
    }
    if let Some(graph) = argument.downcast_ref::<hipGraphExec_t>()
        && (operation == HipOp::GraphLaunch || operation == HipOp::GraphLaunchSpt)
    {
        crate::graphs::launch(scope, *graph as u64);
    }
}

/// Says that the call's work goes to the stream at this address, unless that is the default.
#[inline(always)]
pub(crate) fn set_stream(scope: Scope, address: u64) {
    if ![0, LEGACY].contains(&address) {
        scope.set_stream(stream_id(address));
    }
}

/// A function that ends in `_spt` goes to the thread's own stream unless it is given another.
#[inline(always)]
pub(crate) fn set_default_scope(scope: Option<Scope>, name: &str) {
    if let Some(scope) = scope.filter(|_| name.ends_with("_spt")) {
        scope.set_stream(stream_id(PER_THREAD));
    }
}

#[inline(never)]
fn stream_id(address: u64) -> u64 {
    let (generation, (last_address, last_generation, last_id)) =
        (GENERATION.load(Relaxed), LAST.get());
    if (last_address, last_generation) == (address, generation) {
        return last_id;
    }
    let id = guarded(|| match address {
        PER_THREAD if OWN_STREAM_ID.get() != 0 => Some(OWN_STREAM_ID.get()),
        PER_THREAD => define_stream(address).inspect(|id| OWN_STREAM_ID.set(*id)),
        _ => known()?.streams.get(&address).map(|id| *id).or_else(|| define_stream(address)),
    });
    let id = id.flatten().unwrap_or(0);
    LAST.set((address, generation, id));
    id
}

/// Gives a new id to the stream at this address.
pub(crate) fn define_stream(address: u64) -> Option<u64> {
    let mut info = StreamInfo::default();
    (info.id, info.address) = (known()?.last_stream_id.fetch_add(1, Relaxed) + 1, Address(address));
    Tracer::started()?.define(OwnedRecord::new(SystemOp::Stream).with_payload(&info));
    known()?.streams.insert(address, info.id);
    GENERATION.fetch_add(1, Relaxed);
    Some(info.id)
}

/// The id of the stream that the program has created at this address, if there is one.
pub(crate) fn existing_stream_id(address: u64) -> Option<u64> {
    known()?.streams.get(&address).filter(|_| address != PER_THREAD).map(|id| *id)
}

/// Returns the id that the stream at this address had.
pub(crate) fn forget_stream(address: u64) -> Option<u64> {
    let forgotten = known()?.streams.remove(&address);
    GENERATION.fetch_add(1, Relaxed);
    let (_, id) = forgotten?;
    Tracer::started()?.forget(Subject::Stream(address));
    Some(id)
}

fn known() -> Option<&'static Known> {
    Tracer::started().map(Tracer::local)
}
