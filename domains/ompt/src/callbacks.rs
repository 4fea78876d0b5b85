//! Our three EMI callbacks. Each records its event, and passes it on to the user's tool.
//!
//! The tool gets a begin before we open our call, and an end after we have closed it. So our times
//! leave out the tool's work on that event.
//!
//! Once an EMI callback is registered, the runtime no longer calls the older one or makes its ids. If
//! the tool has only the older callback, we therefore do both in the runtime's place.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::OmptOp;

use crate::abi::{self, AnyFunction, CodeAddress, Data, Endpoint, Event};
use crate::other_tool::callback;
use crate::{record, source};

/// The events that we register for, with our callbacks.
pub(crate) fn all() -> [(Event, AnyFunction); 3] {
    [
        (Event::TARGET_EMI, on_target as abi::TargetEmi as AnyFunction),
        (Event::DATA_OP_EMI, on_data_op as abi::DataOpEmi as AnyFunction),
        (Event::SUBMIT_EMI, on_submit as abi::SubmitEmi as AnyFunction),
    ]
}

fn handle(operation: OmptOp, endpoint: Endpoint, arguments: &[u64], pass_on: impl FnOnce()) {
    if endpoint.is_begin() {
        pass_on();
        record::begin(operation, arguments);
        if endpoint.is_end() {
            record::end(arguments);
        }
    } else {
        record::end(arguments);
        pass_on();
    }
}

/// Makes an id for the older callbacks, and stores it where the runtime would have.
///
/// # Safety
/// `word` is null or writable.
unsafe fn assign_id(word: *mut u64) -> u64 {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let id = LAST_ID.fetch_add(1, Relaxed) + 1;
    // SAFETY: the pointer is null or writable.
    if let Some(word) = unsafe { word.as_mut() } {
        *word = id;
    }
    id
}

/// # Safety
/// `target_data` is null or readable.
unsafe fn target_id(target_data: *mut Data) -> u64 {
    // SAFETY: the pointer is null or readable.
    unsafe { target_data.as_ref() }.copied().unwrap_or(0)
}

unsafe extern "C-unwind" fn on_target(
    kind: i32,
    endpoint: Endpoint,
    device: i32,
    task_data: *mut Data,
    target_task_data: *mut Data,
    target_data: *mut Data,
    code: CodeAddress,
) {
    let arguments = [kind as u64, device as u64, code as u64];
    if endpoint.is_begin() {
        source::enter_construct();
    }
    // SAFETY: each type is that of its event. The tool gets the runtime's arguments, whose pointers
    // are null or valid until we return.
    handle(OmptOp::Target, endpoint, &arguments, || unsafe {
        if let Some(emi) = callback::<abi::TargetEmi>(Event::TARGET_EMI) {
            emi(kind, endpoint, device, task_data, target_task_data, target_data, code);
        } else if let Some(older) = callback::<abi::Target>(Event::TARGET) {
            let id =
                if endpoint.is_begin() { assign_id(target_data) } else { target_id(target_data) };
            older(kind, endpoint, device, task_data, id, code);
        }
    });
    if endpoint.is_end() {
        source::leave_construct();
    }
}

unsafe extern "C-unwind" fn on_data_op(
    endpoint: Endpoint,
    target_task_data: *mut Data,
    target_data: *mut Data,
    operation_id: *mut u64,
    kind: i32,
    from: *mut c_void,
    from_device: i32,
    to: *mut c_void,
    to_device: i32,
    bytes: usize,
    code: CodeAddress,
) {
    let arguments = [
        kind as u64,
        from as u64,
        from_device as u64,
        to as u64,
        to_device as u64,
        bytes as u64,
        code as u64,
    ];
    // SAFETY: as in `on_target`.
    handle(OmptOp::DataOp, endpoint, &arguments, || unsafe {
        if let Some(emi) = callback::<abi::DataOpEmi>(Event::DATA_OP_EMI) {
            emi(
                endpoint,
                target_task_data,
                target_data,
                operation_id,
                kind,
                from,
                from_device,
                to,
                to_device,
                bytes,
                code,
            );
        } else if let Some(older) = callback::<abi::DataOp>(Event::DATA_OP)
            && endpoint.is_begin()
        {
            let id = assign_id(operation_id);
            older(target_id(target_data), id, kind, from, from_device, to, to_device, bytes, code);
        }
    });
}

unsafe extern "C-unwind" fn on_submit(
    endpoint: Endpoint,
    target_data: *mut Data,
    operation_id: *mut u64,
    teams: u32,
) {
    // SAFETY: as in `on_target`.
    handle(OmptOp::Submit, endpoint, &[teams.into()], || unsafe {
        if let Some(emi) = callback::<abi::SubmitEmi>(Event::SUBMIT_EMI) {
            emi(endpoint, target_data, operation_id, teams);
        } else if let Some(older) = callback::<abi::Submit>(Event::SUBMIT)
            && endpoint.is_begin()
        {
            older(target_id(target_data), assign_id(operation_id), teams);
        }
    });
}
