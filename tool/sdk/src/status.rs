//! `rocprofiler_status_t`.

use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(u32);

pub(crate) type Result<T = ()> = std::result::Result<T, Status>;

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const ERROR: Self = Self(1);
    pub(crate) const CONTEXT_NOT_FOUND: Self = Self(2);
    pub(crate) const BUFFER_NOT_FOUND: Self = Self(3);
    pub(crate) const KIND_NOT_FOUND: Self = Self(4);
    pub(crate) const OPERATION_NOT_FOUND: Self = Self(5);
    pub(crate) const THREAD_NOT_FOUND: Self = Self(6);
    pub(crate) const BUFFER_BUSY: Self = Self(14);
    pub(crate) const SERVICE_ALREADY_CONFIGURED: Self = Self(15);
    pub(crate) const CONFIGURATION_LOCKED: Self = Self(16);
    pub(crate) const NOT_IMPLEMENTED: Self = Self(17);
    pub(crate) const INCOMPATIBLE_ABI: Self = Self(18);
    pub(crate) const INVALID_ARGUMENT: Self = Self(19);
    pub(crate) const OUT_OF_RESOURCES: Self = Self(29);

    /// The status of a function's body.
    pub(crate) fn of(body: impl FnOnce() -> Result) -> Self {
        body().err().unwrap_or(Self::SUCCESS)
    }

    pub(crate) fn name(self) -> Option<&'static CStr> {
        CStr::from_bytes_with_nul(STATUSES.get(self.0 as usize)?.0.as_bytes()).ok()
    }

    pub(crate) fn meaning(self) -> Option<&'static CStr> {
        Some(STATUSES.get(self.0 as usize)?.1)
    }
}

macro_rules! statuses {
    ($( $name:ident $meaning:literal; )*) => {
        &[$( (concat!("ROCPROFILER_STATUS_", stringify!($name), "\0"), $meaning), )*]
    };
}

/// By their numbers. We never return most of them, but a tool may ask for any name.
static STATUSES: &[(&str, &CStr)] = statuses! {
    SUCCESS c"success";
    ERROR c"the call failed";
    ERROR_CONTEXT_NOT_FOUND c"no context has that handle";
    ERROR_BUFFER_NOT_FOUND c"no buffer has that handle";
    ERROR_KIND_NOT_FOUND c"there is no such kind";
    ERROR_OPERATION_NOT_FOUND c"the kind has no such operation";
    ERROR_THREAD_NOT_FOUND c"no callback thread has that handle";
    ERROR_AGENT_NOT_FOUND c"no agent has that handle";
    ERROR_COUNTER_NOT_FOUND c"there is no such counter";
    ERROR_CONTEXT_ERROR c"the context has failed";
    ERROR_CONTEXT_INVALID c"the context's services do not fit together";
    ERROR_CONTEXT_NOT_STARTED c"the context was not started";
    ERROR_CONTEXT_CONFLICT c"the context cannot run beside another";
    ERROR_CONTEXT_ID_NOT_ZERO c"the handle for a new context is not zero";
    ERROR_BUFFER_BUSY c"a buffer's callback has not returned";
    ERROR_SERVICE_ALREADY_CONFIGURED c"the context has that service already";
    ERROR_CONFIGURATION_LOCKED c"only a tool that is being initialized may do that";
    ERROR_NOT_IMPLEMENTED c"rocscope's librocprofiler-sdk does not implement that";
    ERROR_INCOMPATIBLE_ABI c"the tool was built for a later ABI";
    ERROR_INVALID_ARGUMENT c"an argument is null or out of range";
    ERROR_METRIC_NOT_VALID_FOR_AGENT c"the agent lacks that metric";
    ERROR_FINALIZED c"the tools have been finalized";
    ERROR_HSA_NOT_LOADED c"HSA has not started";
    ERROR_DIM_NOT_FOUND c"the counter lacks that dimension";
    ERROR_PROFILE_COUNTER_NOT_FOUND c"the configuration lacks that counter";
    ERROR_AST_GENERATION_FAILED c"a derived counter's expression does not parse";
    ERROR_AST_NOT_FOUND c"a derived counter has no expression";
    ERROR_AQL_NO_EVENT_COORD c"a counter's event has no coordinates";
    ERROR_INCOMPATIBLE_KERNEL c"the kernel driver is too old";
    ERROR_OUT_OF_RESOURCES c"the process has too many of those";
    ERROR_PROFILE_NOT_FOUND c"no configuration of counters has that handle";
    ERROR_AGENT_DISPATCH_CONFLICT c"a context cannot count both by agent and by dispatch";
    INTERNAL_NO_AGENT_CONTEXT c"no context counts by agent";
    ERROR_SAMPLE_RATE_EXCEEDED c"the last sample is still being taken";
    ERROR_NO_PROFILE_QUEUE c"the agent has no queue for profiling";
    ERROR_NO_HARDWARE_COUNTERS c"the configuration has no hardware counter";
    ERROR_AGENT_MISMATCH c"the configuration is another agent's";
    ERROR_NOT_AVAILABLE c"the service is not available";
    ERROR_EXCEEDS_HW_LIMIT c"the hardware cannot count that much at once";
    ERROR_AGENT_ARCH_NOT_SUPPORTED c"the agent's architecture is not supported";
    ERROR_PERMISSION_DENIED c"the process lacks a permission";
    ERROR_INCOMPATIBLE_REGISTER_VERSION c"rocprofiler-register is too old";
};
