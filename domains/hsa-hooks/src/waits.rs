//! The moments at which finished work is collected at once, and is not left for our own thread.

use std::ffi::c_void;

use rocscope_core::read_back;
use rocscope_core::{guarded, guarded_entry};
use rocscope_hsa_sys::*;

use crate::runtime::{Runtime, runtime};
use crate::signals;

crate::hooks! { fn install;
    // Once a wait has returned, the work that it waited for is in the trace, however the process ends.
    core[hsa_signal_wait_relaxed_fn, hsa_signal_wait_scacquire_fn] (
        next; signal: hsa_signal_t, condition: hsa_signal_condition_t, value: hsa_signal_value_t,
        timeout: u64, state: hsa_wait_state_t
    ) -> hsa_signal_value_t {
        read_back::release();
        // SAFETY: the arguments are the program's own.
        let value = unsafe { next(signal, condition, value, timeout, state) };
        if let Some(runtime) = runtime() {
            guarded_entry(|| {
                signals::note_awaited(signal);
                runtime.tracer.collect_after_wait();
            });
        }
        value
    }
}

/// Has the runtime tell us of a GPU's fault before it aborts the process. The kernels that had
/// finished by then get their records, so the oldest that is left on the queue is the one to blame.
pub(crate) fn collect_at_faults(runtime: &Runtime) {
    if let Some(register) = runtime.amd.hsa_amd_register_system_event_handler_fn {
        // SAFETY: the handler has the type that the runtime asks for, and needs no data.
        unsafe { register(Some(on_system_event), std::ptr::null_mut()) };
    }
}

unsafe extern "C-unwind" fn on_system_event(
    event: *const hsa_amd_event_t,
    _data: *mut c_void,
) -> hsa_status_t {
    const FAULTS: [hsa_amd_event_type_t; 2] =
        [HSA_AMD_GPU_MEMORY_FAULT_EVENT, HSA_AMD_GPU_HW_EXCEPTION_EVENT];
    // SAFETY: the runtime passes an event, which begins with its type.
    let is_fault = FAULTS.contains(unsafe { &(*event).event_type });
    if let Some(runtime) = runtime().filter(|_| is_fault) {
        guarded(|| runtime.tracer.collect_after_wait());
    }
    // Success would mean that the fault is dealt with, and the runtime would neither report it nor abort.
    HSA_STATUS_ERROR
}
