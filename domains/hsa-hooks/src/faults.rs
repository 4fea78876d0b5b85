//! A GPU's faults, which we record before the runtime or the program aborts the process.
//!
//! ROCr tells a list of handlers of a memory fault or a reset, and we are the first on that list. It
//! tells a queue's own callback of that queue's error, so we stand in front of each such callback.
//! Both happen on a thread of the runtime's.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use rocscope_core::buffer::board::Role;
use rocscope_core::{guarded, os};
use rocscope_hsa_sys::*;
use rocscope_plugin::{
    Address, Dispatch, Fault, FaultKind, KernelInFlight, OwnedRecord, QueueInfo, Record, StackId,
    SystemOp,
};

use crate::agents;
use crate::runtime::{Runtime, attribute, runtime};

/// How long the abort is held up for plugins that have records to take.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(2);

/// What each bit of a memory fault's reason means.
const MEMORY_REASONS: [(u32, &str); 8] = [
    (1, "the page is not present"),
    (1 << 1, "the page is read-only"),
    (1 << 2, "the page is not executable"),
    (1 << 3, "only the host may access the page"),
    (1 << 4, "an ECC error in the memory"),
    (1 << 5, "the address is imprecise"),
    (1 << 6, "an ECC error on the chip"),
    (1 << 31, "the GPU was reset after a hang"),
];

type Callback = unsafe extern "C-unwind" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void);

/// The function that a queue's errors go to. With none, ROCr deals with them.
pub type ErrorCallback = Option<Callback>;

/// A stand-in passes the program's own data on, so each distinct callback needs one to itself.
const STAND_INS: [Callback; 8] = [
    on_queue_error::<0>,
    on_queue_error::<1>,
    on_queue_error::<2>,
    on_queue_error::<3>,
    on_queue_error::<4>,
    on_queue_error::<5>,
    on_queue_error::<6>,
    on_queue_error::<7>,
];

/// The address of the callback behind each stand-in, or 0 while that is free.
static CALLBACKS: [AtomicUsize; STAND_INS.len()] = [const { AtomicUsize::new(0) }; STAND_INS.len()];

/// Has the runtime tell us of memory faults and resets.
pub(crate) fn listen(runtime: &Runtime) {
    if let Some(register) = runtime.amd.hsa_amd_register_system_event_handler_fn {
        // SAFETY: the handler has the type that the runtime asks for, and needs no data.
        unsafe { register(Some(on_system_event), std::ptr::null_mut()) };
    }
}

/// The callback to give a new queue in place of the program's. It records an error, and then does
/// what that one would. If all stand-ins are taken, it is the program's own.
pub fn report_before(callback: ErrorCallback) -> ErrorCallback {
    let address = callback.unwrap_or(act_as_the_runtime) as usize;
    let try_claim = |place: &AtomicUsize| {
        let claimed = place.compare_exchange(0, address, Relaxed, Relaxed);
        claimed.is_ok() || claimed == Err(address)
    };
    CALLBACKS.iter().position(try_claim).map(|index| STAND_INS[index]).or(callback)
}

unsafe extern "C-unwind" fn on_system_event(
    event: *const hsa_amd_event_t,
    _data: *mut c_void,
) -> hsa_status_t {
    if let Some(runtime) = runtime() {
        // SAFETY: the runtime passes an event, whose type says which member of its union is set.
        guarded(|| unsafe {
            let details = &(*event).__bindgen_anon_1;
            match (*event).event_type {
                HSA_AMD_GPU_MEMORY_FAULT_EVENT => {
                    report_memory_fault(runtime, details.memory_fault)
                }
                HSA_AMD_GPU_HW_EXCEPTION_EVENT => report_reset(runtime, details.hw_exception),
                // The other events are not a GPU's faults.
                _ => {}
            }
        });
    }
    // Success would mean that the fault is dealt with, and the runtime would neither report it nor abort.
    HSA_STATUS_ERROR
}

unsafe extern "C-unwind" fn on_queue_error<const INDEX: usize>(
    status: hsa_status_t,
    queue: *mut hsa_queue_t,
    data: *mut c_void,
) {
    if let Some(runtime) = runtime() {
        guarded(|| report_queue_error(runtime, status, queue));
    }
    // SAFETY: `report_before` stored a `Callback` here before it gave this stand-in out. That gets
    // the runtime's arguments unchanged.
    unsafe {
        let callback = std::mem::transmute::<usize, Callback>(CALLBACKS[INDEX].load(Relaxed));
        callback(status, queue, data);
    }
}

/// Does what ROCr does with an error of a queue that has no callback, which it no longer can once
/// the queue has ours.
unsafe extern "C-unwind" fn act_as_the_runtime(
    status: hsa_status_t,
    queue: *mut hsa_queue_t,
    _data: *mut c_void,
) {
    if std::env::var_os("HSA_ENABLE_QUEUE_FAULT_MESSAGE").is_none_or(|value| value != "0") {
        let cause = runtime().map(|runtime| status_text(runtime, status)).unwrap_or_default();
        os::print_line(format_args!(
            "Queue at {queue:p} inactivated due to async error:\n\t{cause}"
        ));
        std::process::abort();
    }
}

fn report_memory_fault(runtime: &Runtime, event: hsa_amd_gpu_memory_fault_info_t) {
    let mut fault = Fault::default();
    fault.kind = FaultKind::MEMORY;
    fault.reason = event.fault_reason_mask;
    fault.address = Address(event.virtual_address);
    fault.agent_id = agents::info(event.agent).map_or(0, |agent| agent.id);
    let given = MEMORY_REASONS.iter().filter(|(bit, _)| fault.reason & bit != 0);
    let reasons = Vec::from_iter(given.map(|(_, words)| *words));
    let mut text = format!("memory fault at {:#x}", event.virtual_address);
    if !reasons.is_empty() {
        text += &format!(" ({})", reasons.join("; "));
    }
    report(runtime, fault, &text);
}

fn report_reset(runtime: &Runtime, event: hsa_amd_gpu_hw_exception_info_t) {
    let mut fault = Fault::default();
    fault.kind = FaultKind::HARDWARE;
    fault.reason = event.reset_cause;
    fault.agent_id = agents::info(event.agent).map_or(0, |agent| agent.id);
    let is_ecc = event.reset_cause & HSA_AMD_HW_EXCEPTION_CAUSE_ECC != 0;
    let cause = if is_ecc { "an ECC error" } else { "a hang" };
    report(runtime, fault, &format!("hardware exception (a reset after {cause})"));
}

fn report_queue_error(runtime: &Runtime, status: hsa_status_t, handle: *mut hsa_queue_t) {
    let is_this_queue = |definition: Record<'_>| {
        definition.payload::<QueueInfo>().is_some_and(|queue| queue.address.0 == handle as u64)
    };
    let definition = runtime.tracer.last_definition(SystemOp::QueueCreate.into(), is_this_queue);
    let queue: QueueInfo = definition.and_then(|it| it.as_record().payload()).unwrap_or_default();
    let mut fault = Fault::default();
    fault.kind = FaultKind::QUEUE;
    fault.reason = status;
    fault.agent_id = queue.agent_id;
    fault.queue_id = queue.id;
    let cause = status_text(runtime, status);
    report(runtime, fault, &format!("queue error ({})", cause.trim_end_matches('.')));
}

fn report(runtime: &Runtime, mut fault: Fault, text: &str) {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    // The kernels that have finished get their records, so a queue's oldest is then the one to blame.
    runtime.tracer.collect_after_wait();
    fault.id = LAST_ID.fetch_add(1, Relaxed) + 1;
    for kernel in kernels_in_flight(runtime, &fault) {
        fault.add_kernel(kernel);
    }
    runtime.tracer.define(OwnedRecord::new(SystemOp::Fault).with_payload(&fault).with_text(text));
    runtime.tracer.flush_plugins(Instant::now() + DELIVERY_TIMEOUT);
}

/// The unfinished kernels of the fault's queue, or else of its GPU. Each queue's oldest comes first.
fn kernels_in_flight(runtime: &Runtime, fault: &Fault) -> Vec<KernelInFlight> {
    let mut kernels = Vec::new();
    for (work, backlog) in runtime.tracer.in_flight_work() {
        let work = work.as_record();
        let Some(dispatch) = work.payload::<Dispatch>() else { continue };
        let is_there = dispatch.agent_id == fault.agent_id
            && (fault.queue_id == 0 || fault.queue_id == dispatch.queue_id);
        if is_there && backlog.role != Role::BARRIER {
            let mut kernel = KernelInFlight::default();
            kernel.dispatch_id = dispatch.id;
            kernel.kernel_id = dispatch.kernel_id;
            kernel.correlation_id = work.correlation_id();
            kernel.queue_id = dispatch.queue_id;
            kernel.stack_id = work.stack().map_or(0, StackId::get);
            kernels.push((backlog.role != Role::OLDEST, kernel));
        }
    }
    kernels.sort_by_key(|(is_behind, kernel)| (*is_behind, kernel.dispatch_id));
    kernels.into_iter().map(|(_, kernel)| kernel).collect()
}

/// The runtime's own words for a status.
fn status_text(runtime: &Runtime, status: hsa_status_t) -> String {
    let describe = runtime.core.hsa_status_string_fn;
    // SAFETY: `into` has room for the one pointer that the function writes.
    let address = attribute::<usize>(|into| Some(unsafe { describe?(status, into.cast()) }));
    let Some(address) = address.filter(|address| *address != 0) else {
        return format!("status {status:#x}");
    };
    // SAFETY: the runtime has given a string that it never frees.
    unsafe { CStr::from_ptr(address as *const c_char) }.to_string_lossy().into_owned()
}
