//! The functions that exist only so that tools link. None looks at its arguments, so none declares them.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Out, give};
use crate::say;
use crate::setup::Context;
use crate::status::Status;

/// A part of the SDK that is not served. The user is told of each once.
struct Part {
    name: &'static str,
    is_told: AtomicBool,
}

impl Part {
    const fn new(name: &'static str) -> Self {
        Self { name, is_told: AtomicBool::new(false) }
    }

    fn refuse(&self) -> Status {
        if !self.is_told.swap(true, Relaxed) {
            say(format_args!(
                "a tool has asked for {}, which only AMD's own librocprofiler-sdk implements",
                self.name
            ));
        }
        Status::NOT_IMPLEMENTED
    }
}

static COUNTERS: Part = Part::new("hardware counters");
static PC_SAMPLING: Part = Part::new("PC sampling");
static THREAD_TRACE: Part = Part::new("thread trace");
static TABLES: Part = Part::new("the runtimes' tables");

macro_rules! refuse {
    ($( $part:ident { $($function:ident)* } )*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $function() -> Status {
            $part.refuse()
        }
    )*)*};
}

refuse! {
    COUNTERS {
        rocprofiler_configure_buffer_dispatch_counting_service
        rocprofiler_configure_device_counting_service
        rocprofiler_configure_spm_service
        rocprofiler_create_counter
        rocprofiler_create_counter_config
        rocprofiler_destroy_counter_config
        rocprofiler_iterate_agent_supported_counters
        rocprofiler_iterate_counter_dimensions
        rocprofiler_load_counter_definition
        rocprofiler_query_counter_info
        rocprofiler_query_counter_instance_count
        rocprofiler_query_record_counter_id
        rocprofiler_query_record_dimension_position
        rocprofiler_sample_device_counting_service
    }
    PC_SAMPLING {
        rocprofiler_configure_pc_sampling_service
        rocprofiler_query_pc_sampling_agent_configurations
    }
    THREAD_TRACE {
        rocprofiler_configure_device_thread_trace_service
        rocprofiler_configure_dispatch_thread_trace_service
        rocprofiler_thread_trace_decoder_codeobj_load
        rocprofiler_thread_trace_decoder_codeobj_unload
        rocprofiler_thread_trace_decoder_create
        rocprofiler_thread_trace_decoder_destroy
        rocprofiler_trace_decode
    }
    TABLES {
        rocprofiler_at_intercept_table_registration
        rocprofiler_query_intercept_table_name
    }
}

/// Tracy gives up on its kernels too unless this succeeds. The service never fires.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_callback_dispatch_counting_service(context: u64) -> Status {
    Status::of(|| Context::find_unlocked(context).map(|_| _ = COUNTERS.refuse()))
}

/// The name of a value that we never give a tool.
macro_rules! nameless {
    ($($function:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function() -> *const c_char {
            std::ptr::null()
        }
    )*};
}

nameless! {
    rocprofiler_get_pc_sampling_instruction_not_issued_reason_name
    rocprofiler_get_pc_sampling_instruction_type_name
    rocprofiler_thread_trace_decoder_info_string
}

/// A tool calls this from its own `ompt_start_tool`. Null declines.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_start_tool() -> *const c_void {
    std::ptr::null()
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_is_initialized(state: Out<'_, c_int>) -> Status {
    give(state, 0);
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_is_finalized(state: Out<'_, c_int>) -> Status {
    give(state, 0);
    Status::SUCCESS
}
