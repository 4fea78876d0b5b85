//! Making the runtime time every copy.
//!
//! The runtime has one switch for this, which we keep on. That is not enough for the copies that it
//! makes with kernels, on internal queues. The hardware reads a queue's profiling flag only once, when
//! it first serves the queue. From ROCr 7.0 that can be for a cache flush, before the runtime's switch
//! has reached the queue. So we enable profiling on each internal queue as it is made.

use std::ffi::c_void;
use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_hsa_hooks::{Runtime, Tables, runtime};
use rocscope_hsa_sys::*;

/// The runtime accepts only one callback for its internal queues, and we take that place. So we
/// accept one from another tool in the runtime's stead, and call it from ours.
static OTHER_TOOL: Mutex<QueueCallback> = Mutex::new(QueueCallback::NONE);

#[derive(Clone, Copy)]
struct QueueCallback {
    function: hsa_amd_runtime_queue_notifier,
    data_address: usize,
}

impl QueueCallback {
    const NONE: Self = Self { function: None, data_address: 0 };
}

/// # Safety
/// No thread is calling through the tables yet.
pub(crate) unsafe fn enable(runtime: &Runtime, tables: &Tables) {
    *lock(&OTHER_TOOL) = QueueCallback::NONE;
    // SAFETY: installing a hook requires that no thread is calling through the tables, as this
    // function does. The runtime's two functions only store their arguments.
    unsafe {
        if let Some(enable) = runtime.amd.hsa_amd_profiling_async_copy_enable_fn {
            enable(true);
        }
        install_switch_hook(tables);
        if let Some(register) = runtime.amd.hsa_amd_runtime_queue_create_register_fn
            && register(Some(on_internal_queue), std::ptr::null_mut()) == HSA_STATUS_SUCCESS
        {
            install_callback_hook(tables);
        }
    }
}

unsafe extern "C-unwind" fn on_internal_queue(
    queue: *const hsa_queue_t,
    agent: hsa_agent_t,
    _: *mut c_void,
) {
    let Some(runtime) = runtime() else { return };
    if let Some(enable) = runtime.amd.hsa_amd_profiling_set_profiler_enabled_fn {
        // SAFETY: the queue is live, since the runtime calls us as it makes the queue.
        unsafe { enable(queue.cast_mut(), 1) };
    }
    let other_tool = *lock(&OTHER_TOOL);
    if let Some(notify) = other_tool.function {
        // SAFETY: the tool registered this function for these arguments, with this data.
        unsafe { notify(queue, agent, other_tool.data_address as *mut c_void) };
    }
}

rocscope_hsa_hooks::hooks! { fn install_switch_hook;
    // HIP turns the switch off and on for its own purposes.
    amd[hsa_amd_profiling_async_copy_enable_fn] (next; _enable: bool) -> hsa_status_t {
        // SAFETY: the function accepts either value at any time.
        unsafe { next(true) }
    }
}

rocscope_hsa_hooks::hooks! { fn install_callback_hook;
    amd[hsa_amd_runtime_queue_create_register_fn]
        (_next; function: hsa_amd_runtime_queue_notifier, data: *mut c_void) -> hsa_status_t
    {
        let mut other_tool = lock(&OTHER_TOOL);
        if other_tool.function.is_some() {
            return HSA_STATUS_ERROR;
        }
        *other_tool = QueueCallback { function, data_address: data as usize };
        HSA_STATUS_SUCCESS
    }
}
