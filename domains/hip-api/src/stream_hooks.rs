//! Hooks on the functions that create, destroy or wait for a stream.

use rocscope_core::{Tracer, guarded_entry};
use rocscope_hip_sys::{hipError_t, hipEvent_t, hipExecutionCtx_t, hipStream_t, hipSuccess};

use crate::table::{Table, hooks};
use crate::{streams, workers};

/// When a synchronize returns, the work that it waited for must be in the trace, however the process
/// ends. An HSA wait collects finished work too, but HIP often finds its work done without one.
fn after_synchronize(status: hipError_t) -> hipError_t {
    if status == hipSuccess
        && let Some(tracer) = Tracer::started()
    {
        guarded_entry(|| tracer.collect_after_wait());
    }
    status
}

/// # Safety
/// If the status is success, `stream` points to the handle of a new stream.
unsafe fn after_create(status: hipError_t, copy: usize, stream: *mut hipStream_t) -> hipError_t {
    if status == hipSuccess {
        // SAFETY: the status is success, so the pointer is valid.
        let stream = unsafe { *stream };
        guarded_entry(|| workers::add_stream(copy, stream, streams::define(stream)?));
    }
    status
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipDeviceSynchronize_fn | hipCtxSynchronize_fn (next;) { after_synchronize(next()) }
        hipStreamSynchronize_fn | hipStreamSynchronize_spt_fn (next; stream: hipStream_t) {
            after_synchronize(next())
        }
        hipEventSynchronize_fn (next; event: hipEvent_t) { after_synchronize(next()) }
        hipExecutionCtxSynchronize_fn (next; context: hipExecutionCtx_t) { after_synchronize(next()) }

        hipStreamCreate_fn (next; stream: *mut hipStream_t) {
            // SAFETY: on success, HIP has written the new stream through this pointer.
            unsafe { after_create(next(), COPY, stream) }
        }
        hipStreamCreateWithFlags_fn (next; stream: *mut hipStream_t, flags: u32) {
            // SAFETY: on success, HIP has written the new stream through this pointer.
            unsafe { after_create(next(), COPY, stream) }
        }
        hipStreamCreateWithPriority_fn (next; stream: *mut hipStream_t, flags: u32, priority: i32) {
            // SAFETY: on success, HIP has written the new stream through this pointer.
            unsafe { after_create(next(), COPY, stream) }
        }
        hipExtStreamCreateWithCUMask_fn (next; stream: *mut hipStream_t, words: u32, mask: *const u32) {
            // SAFETY: on success, HIP has written the new stream through this pointer.
            unsafe { after_create(next(), COPY, stream) }
        }
        hipExecutionCtxStreamCreate_fn (
            next; stream: *mut hipStream_t, context: hipExecutionCtx_t, flags: u32, priority: i32
        ) {
            // SAFETY: on success, HIP has written the new stream through this pointer.
            unsafe { after_create(next(), COPY, stream) }
        }

        hipStreamDestroy_fn (next; stream: hipStream_t) {
            // We forget the address before the call. After it, another thread may get the same one.
            let id = guarded_entry(|| streams::forget(stream)).flatten();
            let status = next();
            // We forget the worker after the call, during which it launches its remaining work.
            if let Some(id) = id {
                workers::remove_stream(id);
            }
            status
        }
    }
}
