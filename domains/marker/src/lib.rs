//! The domain of ROCTx markers.
//!
//! There are two ROCTx libraries: the old one of roctracer, and the new one of rocprofiler-sdk. A call
//! reaches us by one of three entry points, which all lead to [`functions`]:
//!
//! | Entry point | Takes the calls of |
//! |---|---|
//! | The injected library's [exports] | A program that is linked to either library, or to none |
//! | The new library's [tables] | A program that opens that library and looks its functions up |
//! | The old library's [callback] | The same, for the old library |
//!
//! The real function still runs and gives the result, so other tools see the call too. If there is no
//! real function, we give the results that it would have given.

mod callback;
mod exports;
mod functions;
pub mod labels;
mod listeners;
mod started_ranges;
mod tables;
mod thread_state;

use rocscope_core::{Domain, RuntimeTable, Tracer};
use rocscope_plugin::{MarkerCoreOp, Operation, OperationSet, Reason};

pub use callback::listen_to;
pub use exports::*;

/// How the file name of the old library begins. A wheel may add a hash before `.so`.
pub const OLD_LIBRARY: &str = "libroctx64";
/// How the file name of the new library begins.
pub const NEW_LIBRARY: &str = "librocprofiler-sdk-roctx";

/// The names under which the new library's three tables are attached, in the order that it gives them.
pub const TABLES: [&str; 3] = ["roctx_core", "roctx_control", "roctx_name"];

/// The domain of ROCTx markers.
pub struct Markers;

impl Domain for Markers {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::Marker
    }

    fn opens_ranges(&self) -> OperationSet {
        MarkerCoreOp::RangePushA.into()
    }

    fn other_tool_callback(&self, operation: Operation) -> u64 {
        listeners::of_call(operation)
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: `Domain::attach` requires a live table that no thread is calling through.
        unsafe { tables::attach(table) }
    }
}

/// Counts a copy of a library that is not traced, because the process has too many.
fn note_untraced_copy() {
    if let Some(tracer) = Tracer::get() {
        tracer.note(rocscope_plugin::Domain::Marker, Reason::UNTRACED_COPY_OF_RUNTIME, 1);
    }
}

/// Calls one of [`functions`] on behalf of the library with this id. `start` and `stop` always need
/// the id: each library numbers its started ranges from 1, so a range's number alone is ambiguous.
macro_rules! call_for_library {
    ($library:expr, mark($($argument:expr),*)) => { functions::mark(|| $library, $($argument),*) };
    ($library:expr, push($($argument:expr),*)) => { functions::push(|| $library, $($argument),*) };
    ($library:expr, pop($($argument:expr),*)) => { functions::pop(|| $library, $($argument),*) };
    ($library:expr, start($($argument:expr),*)) => { functions::start($library, $($argument),*) };
    ($library:expr, stop($($argument:expr),*)) => { functions::stop($library, $($argument),*) };
    ($library:expr, $function:ident($($argument:expr),*)) => { functions::$function($($argument),*) };
}

use call_for_library;

/// Calls a macro with the list of ROCTx's functions, grouped by table. Each entry has the function's
/// C name, its field in the table, its name in this crate, and its signature.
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
