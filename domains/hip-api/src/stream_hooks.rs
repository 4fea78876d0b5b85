//! The HIP functions that wait, or that make or destroy a stream. They matter whether or not their
//! calls are traced.

use rocscope_core::{Tracer, guarded_entry};
use rocscope_hip_sys::{hipError_t, hipEvent_t, hipExecutionCtx_t, hipStream_t, hipSuccess};

use crate::table::{Table, hooks};
use crate::{scope, workers};

/// Once a synchronize has returned, the work that it waited for is in the trace, however the process
/// ends. HIP often finds that work done without an HSA wait, where it would be collected.
fn collect_after(status: hipError_t) -> hipError_t {
    if status == hipSuccess {
        guarded_entry(|| Tracer::started().map(Tracer::collect_after_wait));
    }
    status
}

/// # Safety
/// If the status is success, HIP has just written a new stream to `stream`.
unsafe fn define_after(status: hipError_t, copy: usize, stream: *mut hipStream_t) -> hipError_t {
    if status == hipSuccess {
        // SAFETY: the call has succeeded.
        let stream = unsafe { *stream };
        guarded_entry(|| {
            if let Some(id) = scope::define_stream(stream as u64) {
                workers::add_stream(copy, stream, id);
            }
        });
    }
    status
}

fn destroy(stream: hipStream_t, next: impl FnOnce() -> hipError_t) -> hipError_t {
    // Before the call: after it, another thread may be given the same address at once.
    let id = guarded_entry(|| scope::forget_stream(stream as u64)).flatten();
    let status = next();
    // After the call, during which the stream's worker launches what is left.
    if let Some(id) = id {
        guarded_entry(|| workers::remove_stream(id));
    }
    status
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipDeviceSynchronize_fn | hipCtxSynchronize_fn (next;) { collect_after(next()) }
        hipStreamSynchronize_fn | hipStreamSynchronize_spt_fn (next; stream: hipStream_t) {
            collect_after(next())
        }
        hipEventSynchronize_fn (next; event: hipEvent_t) { collect_after(next()) }
        hipExecutionCtxSynchronize_fn (next; context: hipExecutionCtx_t) { collect_after(next()) }

        hipStreamCreate_fn (next; stream: *mut hipStream_t) {
            // SAFETY: the function writes its stream there.
            unsafe { define_after(next(), COPY, stream) }
        }
        hipStreamCreateWithFlags_fn (next; stream: *mut hipStream_t, flags: u32) {
            // SAFETY: the function writes its stream there.
            unsafe { define_after(next(), COPY, stream) }
        }
        hipStreamCreateWithPriority_fn (next; stream: *mut hipStream_t, flags: u32, priority: i32) {
            // SAFETY: the function writes its stream there.
            unsafe { define_after(next(), COPY, stream) }
        }
        hipExtStreamCreateWithCUMask_fn (next; stream: *mut hipStream_t, words: u32, mask: *const u32) {
            // SAFETY: the function writes its stream there.
            unsafe { define_after(next(), COPY, stream) }
        }
        hipExecutionCtxStreamCreate_fn (
            next; stream: *mut hipStream_t, context: hipExecutionCtx_t, flags: u32, priority: i32
        ) {
            // SAFETY: the function writes its stream there.
            unsafe { define_after(next(), COPY, stream) }
        }
        hipStreamDestroy_fn (next; stream: hipStream_t) { destroy(stream, next) }
    }
}
