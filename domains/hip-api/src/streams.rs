//! The ids of streams.
//!
//! A `hipStream_t` is an address, which HIP reuses as soon as its stream is destroyed. Records refer
//! to a stream by an id instead, which is never reused. A stream gets its id when it is created, or
//! when a call first names it.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_core::catalog::Subject;
use rocscope_core::{Origin, Scope, Tracer, guarded};
use rocscope_hip_sys::hipStream_t;
use rocscope_plugin::{Address, OwnedRecord, StreamInfo, SystemOp};
use rustc_hash::FxBuildHasher;

/// `hipStreamLegacy`. HIP treats it as it treats a null stream, in the `_spt` functions too.
pub(crate) const LEGACY: hipStream_t = std::ptr::without_provenance_mut(1);
/// `hipStreamPerThread`, which means another stream on each thread.
pub(crate) const PER_THREAD: hipStream_t = std::ptr::without_provenance_mut(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StreamId(pub(crate) u64);

impl StreamId {
    /// The default stream of every device has this id.
    pub(crate) const DEFAULT: Self = Self(0);
}

#[derive(Default)]
struct Registry {
    ids_by_address: DashMap<usize, StreamId, FxBuildHasher>,
    last_id: AtomicU64,
}

fn registry() -> Option<&'static Registry> {
    Tracer::started().map(Tracer::local)
}

/// This rises whenever an address may have come to mean another stream, which invalidates every
/// thread's cache.
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static PER_THREAD_ID: Cell<Option<StreamId>> = const { Cell::new(None) };
}

/// Sends a call's work to the stream that it names. A stream that is new to us is defined.
#[inline(always)]
pub(crate) fn set_in(scope: Scope, handle: hipStream_t) {
    scope.set_stream_at(handle as u64, GENERATION.load(Relaxed), id_at);
}

pub(crate) fn id_at(address: u64) -> u64 {
    let handle = std::ptr::without_provenance_mut(address as usize);
    guarded(|| find_or_define(handle)).flatten().unwrap_or(StreamId::DEFAULT).0
}

fn find_or_define(handle: hipStream_t) -> Option<StreamId> {
    if handle != PER_THREAD {
        return find(handle).or_else(|| define(handle));
    }
    if PER_THREAD_ID.get().is_none() {
        PER_THREAD_ID.set(define(handle));
    }
    PER_THREAD_ID.get()
}

/// The id of a stream that the program has created, if we know it.
pub(crate) fn find(handle: hipStream_t) -> Option<StreamId> {
    let id = *registry()?.ids_by_address.get(&handle.addr())?;
    (handle != PER_THREAD).then_some(id)
}

/// Gives a stream a new id, and records its definition.
pub(crate) fn define(handle: hipStream_t) -> Option<StreamId> {
    let registry = registry()?;
    let info = info_of(StreamId(registry.last_id.fetch_add(1, Relaxed) + 1), handle);
    Tracer::started()?.define(OwnedRecord::new(SystemOp::Stream).with_payload(&info));
    registry.ids_by_address.insert(handle.addr(), StreamId(info.id));
    GENERATION.fetch_add(1, Relaxed);
    Some(StreamId(info.id))
}

/// Forgets a stream that is about to be destroyed, and returns the id that it had. This may run plugin
/// code, so the caller holds no lock.
pub(crate) fn forget(handle: hipStream_t) -> Option<StreamId> {
    let removed = registry()?.ids_by_address.remove(&handle.addr());
    GENERATION.fetch_add(1, Relaxed);
    let (_, id) = removed?;
    Tracer::started()?.forget(Subject::Stream(handle as u64));
    if let Some(origin) = Origin::capture(&[SystemOp::StreamDestroy.into()]) {
        origin.finish_now(SystemOp::StreamDestroy.into(), &info_of(id, handle));
    }
    Some(id)
}

fn info_of(id: StreamId, handle: hipStream_t) -> StreamInfo {
    let mut info = StreamInfo::default();
    info.id = id.0;
    info.address = Address(handle as u64);
    info
}
