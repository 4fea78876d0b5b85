//! The domain of ROCTx markers.
//!
//! A call reaches us by one of three doors: the injected library's own exports, which stand in front
//! of whichever ROCTx library the program has; the tables that the new library registers; or the old
//! library's callback. The real function still runs and gives the result, so other tools see the
//! call too. With no real function, ours gives the same results.

mod callback;
mod exports;
mod functions;
mod tables;
mod thread_state;

use rocscope_core::{Domain, RuntimeTable, Tracer};
use rocscope_plugin::{MarkerCoreOp, OperationSet, Reason};

pub use callback::listen_to;
pub use exports::*;

/// How the file name of the old library begins. A wheel may add a hash before `.so`.
pub const OLD_LIBRARY: &str = "libroctx64";
/// The same for the new library, which is part of rocprofiler-sdk.
pub const NEW_LIBRARY: &str = "librocprofiler-sdk-roctx";

/// The names that the new library's three tables are attached under, in the order that it gives them.
pub const TABLES: [&str; 3] = ["roctx_core", "roctx_control", "roctx_name"];

/// The domain.
pub struct Markers;

impl Domain for Markers {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::Marker
    }

    fn sets_scope(&self) -> OperationSet {
        MarkerCoreOp::RangePushA.into()
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table.
        unsafe { tables::attach(table) }
    }
}

/// Puts in the ledger that a library is beyond the copies that can be traced.
fn note_untraced_copy() {
    if let Some(tracer) = Tracer::get() {
        tracer.note(rocscope_plugin::Domain::Marker, Reason::UNTRACED_COPY_OF_RUNTIME, 1);
    }
}

/// Calls one of `functions` for the library with this id. Each library counts its started ranges
/// from 1, so the two functions for those have to know which it is.
macro_rules! call_for {
    ($library:expr, start($($argument:expr),*)) => { functions::start($library, $($argument),*) };
    ($library:expr, stop($($argument:expr),*)) => { functions::stop($library, $($argument),*) };
    ($library:expr, $function:ident($($argument:expr),*)) => { functions::$function($($argument),*) };
}

use call_for;

/// Calls a macro with ROCTx's functions, table by table: each with its C name, its field, its
/// function in `functions`, and its signature.
#[macro_export]
macro_rules! for_each_function {
    ($with:path) => {
        $with! {
            0 CoreTable {
                roctxMarkA roctxMarkA_fn mark(message: *const ::std::ffi::c_char) -> ();
                roctxRangePushA roctxRangePushA_fn push(message: *const ::std::ffi::c_char) -> i32;
                roctxRangePop roctxRangePop_fn pop() -> i32;
                roctxRangeStartA roctxRangeStartA_fn start(message: *const ::std::ffi::c_char) -> u64;
                roctxRangeStop roctxRangeStop_fn stop(id: u64) -> ();
                roctxGetThreadId roctxGetThreadId_fn get_thread_id(thread: *mut u64) -> i32;
            }
            1 ControlTable {
                roctxProfilerPause roctxProfilerPause_fn pause(thread: u64) -> i32;
                roctxProfilerResume roctxProfilerResume_fn resume(thread: u64) -> i32;
            }
            2 NameTable {
                roctxNameOsThread roctxNameOsThread_fn name_thread(name: *const ::std::ffi::c_char) -> i32;
                roctxNameHsaAgent roctxNameHsaAgent_fn
                    name_agent(name: *const ::std::ffi::c_char, agent: *const ::std::ffi::c_void) -> i32;
                roctxNameHipDevice roctxNameHipDevice_fn name_device(name: *const ::std::ffi::c_char, device: i32) -> i32;
                roctxNameHipStream roctxNameHipStream_fn
                    name_stream(name: *const ::std::ffi::c_char, stream: *const ::std::ffi::c_void) -> i32;
            }
        }
    };
}
