//! What the generator must be told about each runtime. All else is read from the headers.

/// A runtime with dispatch tables, whose functions share one space of operation ids.
pub(crate) struct Runtime {
    /// The stem of its pinned list, and its module in plugin-api.
    pub(crate) name: &'static str,
    /// What its C names begin with, which the Rust names drop.
    pub(crate) prefix: &'static str,
    /// The crate that gets its C types and its lists of functions.
    pub(crate) bindings_crate: &'static str,
    /// What to include, in order.
    pub(crate) headers: &'static [&'static str],
    /// What later releases add to those headers. See [`crate::later`].
    pub(crate) later: &'static str,
    /// The macro that the headers need defined.
    pub(crate) define: &'static str,
    /// Patterns for the types to bind. The types that they use come along.
    pub(crate) types: &'static [&'static str],
    /// Structs to bind by size alone, because bit fields bring much code that nothing here needs.
    pub(crate) opaque: &'static [&'static str],
    /// Patterns for the macros and anonymous enums to bind.
    pub(crate) constants: &'static [&'static str],
    /// A pattern for the functions whose declarations name the arguments of `decltype` fields.
    pub(crate) declarations: &'static str,
    /// The tables whose functions are operations.
    pub(crate) tables: &'static [Table],
    /// The bytes in a table before its first slot.
    pub(crate) header_bytes: usize,
    /// The enum that most functions return.
    pub(crate) status: &'static str,
    /// Extensions add values to an enum by way of an anonymous one. This gives the prefix of such
    /// constants, and the enum that they belong to.
    pub(crate) adopted: &'static [(&'static str, &'static str)],
    /// A type of arguments, and another enum whose values programs pass in it.
    pub(crate) widened: &'static [(&'static str, &'static str)],
    /// Types that are passed by value though some of their bytes may be undefined.
    pub(crate) padded: &'static [&'static str],
    /// The header in which rocprofiler-sdk names the arguments, if it does not keep the runtime's names.
    pub(crate) sdk_header: Option<&'static str>,
}

/// One dispatch table.
pub(crate) struct Table {
    /// Its name in the pinned list, and the stem of its list macro.
    pub(crate) name: &'static str,
    /// Its struct in the headers.
    pub(crate) c_name: &'static str,
}

pub(crate) const RUNTIMES: &[&Runtime] = &[&HSA, &HIP, &RCCL];

pub(crate) const HSA: Runtime = Runtime {
    name: "hsa",
    prefix: "hsa",
    bindings_crate: "hsa-sys",
    headers: &[
        "hsa/hsa_api_trace.h",
        "hsa/hsa_ven_amd_loader.h",
        "hsa/amd_hsa_signal.h",
        "hsa/amd_hsa_queue.h",
    ],
    later: include_str!("../later/hsa.hpp"),
    // Without it, hsa_api_trace.h looks for its neighbours in a folder that is not installed.
    define: "AMD_INTERNAL_BUILD",
    types: &[
        "HsaApiTable",
        "hsa_(kernel_dispatch|agent_dispatch|barrier_and|barrier_or)_packet_t",
        "hsa_amd_barrier_value_packet_t",
        "hsa_(amd_)?packet_(type|header|header_width)_t",
        "hsa_kernel_dispatch_packet_setup(_width)?_t",
        "hsa_fence_scope_t",
        "amd_aql_intercept_marker_t",
        "amd_signal_t",
        "amd_signal_kind_t",
        "amd_queue_t",
        "amd_queue_properties_t",
        "hsa_ven_amd_loader_.*_t",
        "hsa_.*_info_t",
        "hsa_amd_signal_attribute_t",
        "hsa_amd_memory_pool_(flag|global_flag|location|access)_t",
        "hsa_amd_segment_t",
        "hsa_amd_event_scratch_.*_t",
        "hsa_queue_(type|feature)_t",
        "hsa_amd_queue_(engine|create_flag)_t",
        "hsa_amd_memory_copy_op_type_t",
        "hsa_(device_type|agent_feature|symbol_kind|extension)_t",
        "hsa_region_(segment|global_flag)_t",
    ],
    opaque: &[],
    constants: &[
        "HSA_.*API_TABLE_(MAJOR|STEP)_VERSION",
        "HSA_(EXT_)?STATUS_.*",
        "HSA_EXT_AGENT_INFO_.*",
        "AMD_AQL_FORMAT_INTERCEPT_MARKER",
        "HSA_AMD_(QUEUE_CREATE_DESC|MEMORY_COPY_OP)_VERSION",
    ],
    declarations: "hsa_.*",
    tables: &[
        Table { name: "core", c_name: "CoreApiTable" },
        Table { name: "amd", c_name: "AmdExtTable" },
        Table { name: "image", c_name: "ImageExtTable" },
        Table { name: "finalizer", c_name: "FinalizerExtTable" },
    ],
    header_bytes: 16,
    status: "hsa_status_t",
    adopted: &[
        ("HSA_STATUS_", "hsa_status_t"),
        ("HSA_EXT_STATUS_", "hsa_status_t"),
        ("HSA_EXT_AGENT_INFO_", "hsa_agent_info_t"),
    ],
    widened: &[
        ("hsa_agent_info_t", "hsa_amd_agent_info_t"),
        ("hsa_region_info_t", "hsa_amd_region_info_t"),
        ("hsa_queue_type32_t", "hsa_queue_type_t"),
    ],
    // A union of a pointer, a 4-byte file descriptor and 8 bytes.
    padded: &["hsa_amd_ais_file_handle_t"],
    sdk_header: None,
};

pub(crate) const HIP: Runtime = Runtime {
    name: "hip",
    prefix: "hip",
    bindings_crate: "hip-sys",
    // The tables' header uses types from the middle two without including them.
    headers: &[
        "hip/hip_runtime.h",
        "hip/hip_deprecated.h",
        "hip/hip_gl_interop.h",
        "hip/amd_detail/hip_api_trace.hpp",
    ],
    later: include_str!("../later/hip.hpp"),
    define: "__HIP_PLATFORM_AMD__",
    types: &["HipDispatchTable", "HipCompilerDispatchTable"],
    opaque: &["hipDeviceArch_t"],
    constants: &["HIP_(RUNTIME|COMPILER)_API_TABLE_(MAJOR|STEP)_VERSION"],
    // HIP's fields are typedefs, which name their own arguments.
    declarations: "",
    tables: &[
        Table { name: "runtime", c_name: "HipDispatchTable" },
        Table { name: "compiler", c_name: "HipCompilerDispatchTable" },
    ],
    header_bytes: 8,
    status: "hipError_t",
    adopted: &[],
    widened: &[],
    padded: &[],
    sdk_header: Some("rocprofiler-sdk/hip/api_args.h"),
};

pub(crate) const RCCL: Runtime = Runtime {
    name: "rccl",
    prefix: "nccl",
    bindings_crate: "domains/rccl",
    headers: &["rccl/amd_detail/api_trace.h"],
    later: include_str!("../later/rccl.hpp"),
    define: "__HIP_PLATFORM_AMD__",
    types: &["rcclApiFuncTable", "rcclOtherFunctions"],
    opaque: &[],
    constants: &[],
    declarations: "(nccl|msccl).*",
    tables: &[
        Table { name: "api", c_name: "rcclApiFuncTable" },
        Table { name: "other", c_name: "rcclOtherFunctions" },
    ],
    header_bytes: 8,
    status: "ncclResult_t",
    adopted: &[],
    widened: &[],
    padded: &[],
    sdk_header: None,
};
