//! Having the runtime time every copy.
//!
//! It makes some copies with kernels, on queues of its own. The hardware reads whether to profile a
//! queue once, as it first serves it. From ROCr 7.0 that can be for a cache flush, before there is
//! anything for the runtime's own switch to reach. So each such queue is switched as it is made.

use std::ffi::c_void;
use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_hsa_hooks::{Runtime, Tables, check, runtime};
use rocscope_hsa_sys::*;

/// The runtime tells one function of its queues. This is another tool's, with its data's address.
static OTHER_TOOL: Mutex<(hsa_amd_runtime_queue_notifier, usize)> = Mutex::new((None, 0));

/// # Safety
/// No thread is calling through the tables yet.
pub(crate) unsafe fn switch_on(runtime: &Runtime, tables: &Tables) {
    *lock(&OTHER_TOOL) = (None, 0);
    let register = runtime.amd.hsa_amd_runtime_queue_create_register_fn;
    // SAFETY: the caller vouches for the tables, and the two functions have no preconditions.
    unsafe {
        runtime.amd.hsa_amd_profiling_async_copy_enable_fn.map(|enable| enable(true));
        keep_on(tables);
        let status = register.map(|register| register(Some(on_queue), std::ptr::null_mut()));
        if status.and_then(check).is_some() {
            share_queues(tables);
        }
    }
}

unsafe extern "C-unwind" fn on_queue(
    queue: *const hsa_queue_t,
    agent: hsa_agent_t,
    _: *mut c_void,
) {
    let Some(runtime) = runtime() else { return };
    let (other_tool, data) = *lock(&OTHER_TOOL);
    let enable = runtime.amd.hsa_amd_profiling_set_profiler_enabled_fn;
    // SAFETY: the runtime has just made the queue, and the other tool gets what it registered for.
    unsafe {
        enable.map(|enable| enable(queue.cast_mut(), 1));
        if let Some(notify) = other_tool {
            notify(queue, agent, data as *mut c_void);
        }
    }
}

rocscope_hsa_hooks::hooks! { fn keep_on;
    // HIP switches it off and on as it pleases.
    amd[hsa_amd_profiling_async_copy_enable_fn] (next; _enable: bool) -> hsa_status_t {
        // SAFETY: the function has no preconditions.
        unsafe { next(true) }
    }
}

rocscope_hsa_hooks::hooks! { fn share_queues;
    amd[hsa_amd_runtime_queue_create_register_fn]
        (_next; notify: hsa_amd_runtime_queue_notifier, data: *mut c_void) -> hsa_status_t
    {
        match &mut *lock(&OTHER_TOOL) {
            (Some(_), _) => HSA_STATUS_ERROR,
            free => {
                *free = (notify, data as usize);
                HSA_STATUS_SUCCESS
            }
        }
    }
}
