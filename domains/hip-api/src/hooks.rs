//! The few HIP functions that matter whether or not their calls are traced.

use std::sync::atomic::AtomicPtr;

use rocscope_core::table::Next;
use rocscope_core::{Tracer, guarded};
use rocscope_hip_sys::{
    HipDispatchTable, hipError_t, hipEvent_t, hipGraphExec_t, hipStream_t, hipSuccess,
};

use crate::{HEADER_BYTES, scope};

/// Each runs its first block before the function, and its second after it has succeeded.
macro_rules! hooks {
    ($slots:ident, $doubtful:ident; $( $field:ident ($($argument:ident: $type:ty),*) $before:block $after:block )*) => {$({
        type Function = unsafe extern "C-unwind" fn($($type),*) -> hipError_t;
        const _: fn(HipDispatchTable) -> Option<Function> = |table| table.$field;
        static NEXT: Next = Next::new();

        unsafe extern "C-unwind" fn hook($($argument: $type),*) -> hipError_t {
            guarded(|| $before);
            // SAFETY: the slot held a `Function`, and the arguments are the program's own.
            let status = unsafe { NEXT.get::<Function>()($($argument),*) };
            if status == hipSuccess {
                guarded(|| $after);
            }
            status
        }

        let index = (std::mem::offset_of!(HipDispatchTable, $field) - HEADER_BYTES) / 8;
        if let Some(slot) = $slots.get(index).filter(|_| !$doubtful.contains(&index)) {
            NEXT.wrap(slot, hook as *const ());
        }
    })*};
}

/// Once a synchronize has returned, the work that it waited for is in the trace, however the process
/// ends. HIP often finds that work done without an HSA wait, where it would be collected.
fn collect() {
    Tracer::started().inspect(|tracer| tracer.collect_after_wait());
}

/// # Safety
/// HIP has just written a new stream there.
unsafe fn define(stream: *mut hipStream_t) {
    // SAFETY: the caller vouches for it.
    scope::define_stream(unsafe { *stream } as u64);
}

pub(crate) fn install(slots: &[AtomicPtr<()>], doubtful: &[usize]) {
    hooks! { slots, doubtful;
        hipDeviceSynchronize_fn() {} { collect() }
        hipCtxSynchronize_fn() {} { collect() }
        hipStreamSynchronize_fn(stream: hipStream_t) {} { collect() }
        hipStreamSynchronize_spt_fn(stream: hipStream_t) {} { collect() }
        hipEventSynchronize_fn(event: hipEvent_t) {} { collect() }

        hipStreamCreate_fn(stream: *mut hipStream_t) {} {
            // SAFETY: the call has succeeded.
            unsafe { define(stream) }
        }
        hipStreamCreateWithFlags_fn(stream: *mut hipStream_t, flags: u32) {} {
            // SAFETY: the call has succeeded.
            unsafe { define(stream) }
        }
        hipStreamCreateWithPriority_fn(stream: *mut hipStream_t, flags: u32, priority: i32) {} {
            // SAFETY: the call has succeeded.
            unsafe { define(stream) }
        }
        hipExtStreamCreateWithCUMask_fn(stream: *mut hipStream_t, words: u32, mask: *const u32) {} {
            // SAFETY: the call has succeeded.
            unsafe { define(stream) }
        }

        // Before the call: after it, another thread may be given the same address at once.
        hipStreamDestroy_fn(stream: hipStream_t) { scope::forget_stream(stream as u64) } {}
        hipGraphExecDestroy_fn(graph: hipGraphExec_t) { scope::forget_graph(graph as u64) } {}
    }
}
