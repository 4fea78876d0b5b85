//! The dispatch tables of ROCTx, ROCm's library of markers and ranges, on x86-64 Linux.
//!
//! `librocprofiler-sdk-roctx` registers three tables under the name `roctx`, in the order
//! [`CoreTable`], [`ControlTable`], [`NameTable`], and each of its exports jumps through them.
//! They are written by hand because the ROCTx header that distributions ship declares only the
//! first five functions. Nothing here links to ROCm.

#![no_std]
#![forbid(unsafe_code)]
#![allow(non_camel_case_types, non_snake_case)]

use core::ffi::{c_char, c_int, c_void};
use core::mem::offset_of;

/// Identifies a range that any thread may stop. Ids count from 1 in each process.
pub type roctx_range_id_t = u64;

/// A Linux thread id.
pub type roctx_thread_id_t = u64;

/// Markers and ranges.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CoreTable {
    /// The table's size in bytes. Touch no field beyond it.
    pub size: u64,
    /// Marks an instant.
    pub roctxMarkA_fn: Option<unsafe extern "C-unwind" fn(message: *const c_char)>,
    /// Opens a nested range on this thread, and returns its level: 0 for the outermost.
    pub roctxRangePushA_fn: Option<unsafe extern "C-unwind" fn(message: *const c_char) -> c_int>,
    /// Closes this thread's innermost range, and returns its level, or -1 if none is open.
    pub roctxRangePop_fn: Option<unsafe extern "C-unwind" fn() -> c_int>,
    /// Opens a range that belongs to no thread.
    pub roctxRangeStartA_fn:
        Option<unsafe extern "C-unwind" fn(message: *const c_char) -> roctx_range_id_t>,
    /// Closes such a range. An unknown id is ignored.
    pub roctxRangeStop_fn: Option<unsafe extern "C-unwind" fn(id: roctx_range_id_t)>,
    /// Stores the calling thread's id, and returns 0.
    pub roctxGetThreadId_fn:
        Option<unsafe extern "C-unwind" fn(thread: *mut roctx_thread_id_t) -> c_int>,
}

/// A program's requests to the tool that traces it. Each returns 0 unless the tool refuses.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ControlTable {
    /// The table's size in bytes. Touch no field beyond it.
    pub size: u64,
    /// Asks the tool to stop collecting.
    pub roctxProfilerPause_fn:
        Option<unsafe extern "C-unwind" fn(thread: roctx_thread_id_t) -> c_int>,
    /// Asks the tool to collect again.
    pub roctxProfilerResume_fn:
        Option<unsafe extern "C-unwind" fn(thread: roctx_thread_id_t) -> c_int>,
}

/// Names for a tool to show. Each function returns 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct NameTable {
    /// The table's size in bytes. Touch no field beyond it.
    pub size: u64,
    /// Names the calling thread. The operating system's name for it stays as it is.
    pub roctxNameOsThread_fn: Option<unsafe extern "C-unwind" fn(name: *const c_char) -> c_int>,
    /// Names an agent, given by the address of its `hsa_agent_t`.
    pub roctxNameHsaAgent_fn:
        Option<unsafe extern "C-unwind" fn(name: *const c_char, agent: *const c_void) -> c_int>,
    /// Names a device, given by its HIP ordinal.
    pub roctxNameHipDevice_fn:
        Option<unsafe extern "C-unwind" fn(name: *const c_char, device: c_int) -> c_int>,
    /// Names a `hipStream_t`.
    pub roctxNameHipStream_fn:
        Option<unsafe extern "C-unwind" fn(name: *const c_char, stream: *const c_void) -> c_int>,
}

/// Ties a table to its size in bytes, and each field to its slot.
macro_rules! assert_table {
    ($table:ident, $bytes:literal; $($slot:literal $field:ident)*) => {
        const _: () = {
            assert!(size_of::<$table>() == $bytes && offset_of!($table, size) == 0);
            $(assert!(offset_of!($table, $field) == 8 + 8 * $slot);)*
        };
    };
}

assert_table! {
    CoreTable, 56;
    0 roctxMarkA_fn
    1 roctxRangePushA_fn
    2 roctxRangePop_fn
    3 roctxRangeStartA_fn
    4 roctxRangeStop_fn
    5 roctxGetThreadId_fn
}

assert_table! {
    ControlTable, 24;
    0 roctxProfilerPause_fn
    1 roctxProfilerResume_fn
}

assert_table! {
    NameTable, 40;
    0 roctxNameOsThread_fn
    1 roctxNameHsaAgent_fn
    2 roctxNameHipDevice_fn
    3 roctxNameHipStream_fn
}
