//! The types and numbers of OMPT that we use, as the OpenMP 5.1 specification defines them.
//!
//! Each offload event has two callbacks. The newer *EMI* one comes at the begin and at the end, and
//! lets the tool choose ids. The older one gets ids from the runtime, and for a data operation or a
//! submission it comes only at the begin.

use std::ffi::{c_char, c_void};

/// `ompt_data_t`, a word that belongs to the tool.
pub(crate) type Data = u64;
pub(crate) type CodeAddress = *const c_void;
/// Any of the runtime's entry points or of a tool's callbacks, before it is cast to its type.
pub(crate) type AnyFunction = *const c_void;

pub(crate) type StartTool = unsafe extern "C-unwind" fn(u32, *const c_char) -> *mut Tool;
pub(crate) type Lookup = unsafe extern "C" fn(*const c_char) -> AnyFunction;
pub(crate) type SetCallback = unsafe extern "C" fn(Event, AnyFunction) -> i32;
pub(crate) type GetCallback = unsafe extern "C" fn(Event, *mut AnyFunction) -> i32;

/// `ompt_start_tool_result_t`.
#[repr(C)]
pub(crate) struct Tool {
    pub(crate) initialize: Option<unsafe extern "C-unwind" fn(Lookup, i32, *mut Data) -> i32>,
    pub(crate) finalize: Option<unsafe extern "C-unwind" fn(*mut Data)>,
    pub(crate) data: Data,
}

/// `ompt_callbacks_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Event(pub(crate) u32);

impl Event {
    pub(crate) const TARGET: Self = Self(8);
    pub(crate) const DATA_OP: Self = Self(9);
    pub(crate) const SUBMIT: Self = Self(10);
    pub(crate) const TARGET_EMI: Self = Self(33);
    pub(crate) const DATA_OP_EMI: Self = Self(34);
    pub(crate) const SUBMIT_EMI: Self = Self(35);
}

/// `ompt_scope_endpoint_t`. An event that takes no time has both bits.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Endpoint(u32);

impl Endpoint {
    pub(crate) fn is_begin(self) -> bool {
        self.0 & 1 != 0
    }

    pub(crate) fn is_end(self) -> bool {
        self.0 & 2 != 0
    }
}

pub(crate) type TargetEmi =
    unsafe extern "C-unwind" fn(i32, Endpoint, i32, *mut Data, *mut Data, *mut Data, CodeAddress);
pub(crate) type Target =
    unsafe extern "C-unwind" fn(i32, Endpoint, i32, *mut Data, u64, CodeAddress);

pub(crate) type DataOpEmi = unsafe extern "C-unwind" fn(
    Endpoint,
    *mut Data,
    *mut Data,
    *mut u64,
    i32,
    *mut c_void,
    i32,
    *mut c_void,
    i32,
    usize,
    CodeAddress,
);
pub(crate) type DataOp = unsafe extern "C-unwind" fn(
    u64,
    u64,
    i32,
    *mut c_void,
    i32,
    *mut c_void,
    i32,
    usize,
    CodeAddress,
);

pub(crate) type SubmitEmi = unsafe extern "C-unwind" fn(Endpoint, *mut Data, *mut u64, u32);
pub(crate) type Submit = unsafe extern "C-unwind" fn(u64, u64, u32);
