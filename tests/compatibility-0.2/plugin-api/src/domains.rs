//! The table of domains: one row says all that the rest of rocscope needs to know of a domain.
//!
//! The command's flags, the exporters' subscriptions and file names, the report and `status` read
//! this table. So a new library's calls need a row here, and no change in any of those. The types of
//! the columns are in [`crate::description`].

use crate::arguments::CType;
use crate::description::{Class, Description, Flag, Kind, Library, Members, Preset, Section};
use crate::events::{
    code_object, collective, correlation, dependency, kernel_arguments, kernel_dispatch, memory,
    plugin, stack, system,
};
use crate::{DependencyOp, KernelDispatchOp, MemoryOp, hip, hsa, ompt, rccl, roctx};

/// One of the runtimes' tables of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Table {
    /// `hsa_*`, as the HSA specification has them.
    HsaCore,
    /// `hsa_amd_*`.
    HsaAmd,
    /// `hsa_ext_image_*` and `hsa_ext_sampler_*`.
    HsaImage,
    /// `hsa_ext_program_*`.
    HsaFinalizer,
    /// `hip*`.
    HipRuntime,
    /// `__hip*`, which the compiler calls.
    HipCompiler,
    /// ROCTx's marks and ranges.
    RoctxCore,
    /// ROCTx's pause and resume.
    RoctxControl,
    /// ROCTx's names.
    RoctxName,
    /// The `nccl*` and `msccl*` functions of RCCL's table.
    RcclApi,
    /// RCCL's few other exports, such as `ncclBcast`.
    RcclOther,
    /// OpenMP's offload operations.
    Ompt,
}

const HSA_API: Section = Section::new(0, "HSA_API", "hsa_api");
const HIP_API: Section = Section::new(1, "HIP_API", "hip_api");
const MARKER_API: Section = Section::new(2, "MARKER_API", "marker_api");
const KERNEL_DISPATCH: Section = Section::new(3, "KERNEL_DISPATCH", "kernel");
const MEMORY_COPY: Section = Section::new(4, "MEMORY_COPY", "memory_copy");
const MEMORY_ALLOCATION: Section = Section::new(5, "MEMORY_ALLOCATION", "memory_allocation");
const SCRATCH_MEMORY: Section = Section::new(6, "SCRATCH_MEMORY", "scratch_memory");
const RCCL_API: Section = Section::new(7, "RCCL_API", "rccl_api");
const OMPT: Section = Section::new(8, "OMPT", "ompt");
const KERNEL_ARGUMENTS: Section =
    Section::new(17, "KERNEL_ARGUMENTS", "kernel_arguments").without_statistics();
// Waiting is no work, and a graph's time is its kernels', which the statistics already count.
const HIP_EVENT: Section = Section::new(10, "HIP_EVENT", "hip_event").without_statistics();
const HIP_GRAPH: Section = Section::new(11, "HIP_GRAPH", "hip_graph").without_statistics();
const BARRIER: Section = Section::new(12, "BARRIER", "barrier").without_statistics();
// A collective's times are the host's, which the statistics of RCCL's calls already count.
const RCCL_COLLECTIVE: Section =
    Section::new(14, "RCCL_COLLECTIVE", "rccl_collective").without_statistics();

const RCCL_TRACE: Flag =
    Flag::new("rccl-trace", Preset::Runtime, Members::All, "RCCL's calls and collectives");

const COPIES: Members = Members::Listed(&[MemoryOp::Copy.operation()]);
const ALLOCATIONS: Members = Members::Listed(&[
    MemoryOp::Allocate.operation(),
    MemoryOp::Free.operation(),
    MemoryOp::VirtualAllocate.operation(),
    MemoryOp::VirtualFree.operation(),
]);
const SCRATCH: Members = Members::Listed(&[
    MemoryOp::ScratchAllocate.operation(),
    MemoryOp::ScratchFree.operation(),
    MemoryOp::ScratchReclaim.operation(),
]);

const EVENTS: Members =
    Members::Listed(&[DependencyOp::EventRecord.operation(), DependencyOp::StreamWait.operation()]);
const OTHER_BARRIERS: Members =
    Members::Listed(&[DependencyOp::HostFunction.operation(), DependencyOp::Barrier.operation()]);
const ALL_BARRIERS: Members = Members::Listed(&[
    DependencyOp::EventRecord.operation(),
    DependencyOp::StreamWait.operation(),
    DependencyOp::HostFunction.operation(),
    DependencyOp::Barrier.operation(),
]);
const GRAPH_LAUNCHES: Members = Members::Listed(&[DependencyOp::GraphLaunch.operation()]);

// Ids are in traces and in built plugins. Id 15 is `Domain::Unknown`, and no row may take it.
domains! {
    /// The process, its agents, queues, streams and names: [`SystemOp`](crate::SystemOp).
    0 System "system" {
        class: Class::Definitions,
        names: system::NAMES,
        kinds: &[Kind::unlisted("RECORDING")],
    }

    /// HSA calls: [`HsaOp`](crate::HsaOp).
    1 Hsa "hsa-api" {
        class: Class::Calls,
        names: hsa::NAMES,
        library: Some(Library {
            label: "HSA",
            tables: hsa::TABLES,
            signatures: hsa::SIGNATURES,
            status_type: Some("hsa_status_t"),
            // A callback returns `INFO_BREAK` to end an iteration early, and the iteration passes it on.
            error: |code| {
                let status = hsa::Status(code);
                (status != hsa::Status::INFO_BREAK).then(|| status.into_value())
            },
        }),
        wide_flag: Some(("hsa-trace", "All HSA calls")),
        flags: &[
            Flag::new("hsa-core-trace", Preset::System, Members::Table(Table::HsaCore),
                "The calls of the HSA specification"),
            Flag::new("hsa-amd-trace", Preset::System, Members::Table(Table::HsaAmd),
                "The hsa_amd_* calls"),
            Flag::new("hsa-image-trace", Preset::System, Members::Table(Table::HsaImage),
                "HSA's image calls"),
            Flag::new("hsa-finalizer-trace", Preset::System, Members::Table(Table::HsaFinalizer),
                "HSA's finalizer calls"),
        ],
        kinds: &[
            Kind::new("HSA_CORE_API", Some(1), Members::Table(Table::HsaCore), HSA_API),
            Kind::new("HSA_AMD_EXT_API", Some(2), Members::Table(Table::HsaAmd), HSA_API),
            Kind::new("HSA_IMAGE_EXT_API", Some(3), Members::Table(Table::HsaImage), HSA_API),
            Kind::new("HSA_FINALIZE_EXT_API", Some(4), Members::Table(Table::HsaFinalizer), HSA_API),
        ],
    }

    /// HIP calls: [`HipOp`](crate::HipOp).
    2 Hip "hip-api" {
        class: Class::Calls,
        names: hip::NAMES,
        library: Some(Library {
            label: "HIP",
            tables: hip::TABLES,
            signatures: hip::SIGNATURES,
            status_type: Some("hipError_t"),
            error: |code| Some(hip::Status(code).into_value()),
        }),
        wide_flag: Some(("hip-trace", "All HIP calls")),
        flags: &[
            Flag::new("hip-runtime-trace", Preset::Runtime, Members::Table(Table::HipRuntime),
                "The hip* calls"),
            Flag::new("hip-compiler-trace", Preset::System, Members::Table(Table::HipCompiler),
                "The __hip* calls that the compiler makes"),
        ],
        kinds: &[
            Kind::new("HIP_RUNTIME_API_EXT", Some(21), Members::Table(Table::HipRuntime), HIP_API),
            Kind::new("HIP_COMPILER_API_EXT", Some(22), Members::Table(Table::HipCompiler), HIP_API),
        ],
    }

    /// GPU code: [`CodeObjectOp`](crate::CodeObjectOp).
    3 CodeObject "code-object" {
        class: Class::Definitions,
        names: code_object::NAMES,
    }

    /// Kernel launches: [`KernelDispatchOp`](crate::KernelDispatchOp).
    4 KernelDispatch "kernel-dispatch" {
        class: Class::Work,
        names: kernel_dispatch::NAMES,
        flags: &[
            Flag::new("kernel-trace", Preset::Runtime,
                Members::Listed(&[KernelDispatchOp::Complete.operation()]), "Kernel dispatches"),
        ],
        kinds: &[Kind::new("KERNEL_DISPATCH", Some(11), Members::All, KERNEL_DISPATCH)],
    }

    /// ROCTx: [`MarkerCoreOp`](crate::MarkerCoreOp), [`MarkerControlOp`](crate::MarkerControlOp)
    /// and [`MarkerNameOp`](crate::MarkerNameOp).
    5 Marker "marker" {
        class: Class::Annotations,
        names: roctx::NAMES,
        library: Some(Library {
            label: "ROCTx",
            tables: roctx::TABLES,
            signatures: roctx::SIGNATURES,
            status_type: None,
            error: |_| None,
        }),
        flags: &[Flag::new("marker-trace", Preset::Runtime, Members::All, "ROCTx marks and ranges")],
        kinds: &[
            Kind::new("MARKER_CORE_RANGE_API", Some(32), Members::Table(Table::RoctxCore), MARKER_API),
            Kind::new("MARKER_CONTROL_API", Some(8), Members::Table(Table::RoctxControl), MARKER_API),
            Kind::new("MARKER_NAME_API", Some(9), Members::Table(Table::RoctxName), MARKER_API),
        ],
    }

    /// Correlation ids: [`CorrelationOp`](crate::CorrelationOp).
    6 Correlation "correlation" {
        class: Class::Unstored,
        names: correlation::NAMES,
    }

    /// Plugins' own events: [`PluginOp`](crate::PluginOp).
    7 Plugin "plugin" {
        class: Class::Annotations,
        names: plugin::NAMES,
        kinds: &[Kind::unlisted("PLUGIN")],
    }

    /// Copies and allocations: [`MemoryOp`](crate::MemoryOp).
    8 Memory "memory" {
        class: Class::Work,
        names: memory::NAMES,
        flags: &[
            Flag::new("memory-copy-trace", Preset::Runtime, COPIES,
                "Asynchronous copies, and those that HIP makes with kernels"),
            Flag::new("memory-allocation-trace", Preset::Runtime, ALLOCATIONS,
                "Allocations and frees, of virtual memory too"),
            Flag::new("scratch-memory-trace", Preset::Runtime, SCRATCH, "Queues' scratch memory"),
        ],
        kinds: &[
            Kind::new("MEMORY_COPY", Some(10), COPIES, MEMORY_COPY),
            Kind::new("MEMORY_ALLOCATION", Some(16), ALLOCATIONS, MEMORY_ALLOCATION),
            Kind::new("SCRATCH_MEMORY", Some(12), SCRATCH, SCRATCH_MEMORY),
        ],
    }

    /// RCCL calls: [`RcclOp`](crate::RcclOp).
    9 Rccl "rccl-api" {
        class: Class::Calls,
        names: rccl::NAMES,
        library: Some(Library {
            label: "RCCL",
            tables: rccl::TABLES,
            signatures: rccl::SIGNATURES,
            status_type: Some("ncclResult_t"),
            // A non-blocking communicator's calls return `IN_PROGRESS` when all is well.
            error: |code| {
                let status = rccl::Status(code);
                (status != rccl::Status::IN_PROGRESS).then(|| status.into_value())
            },
        }),
        flags: &[RCCL_TRACE],
        kinds: &[Kind::new("RCCL_API", Some(14), Members::All, RCCL_API)],
    }

    /// OpenMP's offload operations: [`OmptOp`](crate::OmptOp).
    10 Ompt "ompt" {
        class: Class::Calls,
        names: ompt::NAMES,
        library: Some(Library {
            label: "OpenMP",
            tables: ompt::TABLES,
            signatures: ompt::SIGNATURES,
            status_type: None,
            error: |_| None,
        }),
        // A runtime that has a tool is slower in its host constructs too, so the default leaves it out.
        flags: &[
            Flag::new("ompt-trace", Preset::System, Members::All,
                "OpenMP's target regions, data transfers and submissions"),
        ],
        kinds: &[Kind::new("OMPT", Some(15), Members::All, OMPT)],
    }

    /// Events, waits, host functions and graphs' launches: [`DependencyOp`](crate::DependencyOp).
    11 Dependency "dependency" {
        class: Class::Work,
        names: dependency::NAMES,
        flags: &[
            Flag::new("hip-event-trace", Preset::Runtime, ALL_BARRIERS,
                "The GPU's side of event records, stream waits, host functions and other barriers"),
            Flag::new("hip-graph-trace", Preset::Runtime, GRAPH_LAUNCHES,
                "Each launch of a graph, from its first work on the GPU to its last"),
        ],
        kinds: &[
            Kind::new("HIP_EVENT", Some(38), EVENTS, HIP_EVENT),
            Kind::new("HIP_GRAPH", None, GRAPH_LAUNCHES, HIP_GRAPH),
            Kind::new("BARRIER", None, OTHER_BARRIERS, BARRIER),
        ],
    }

    /// Call stacks: [`StackOp`](crate::StackOp).
    12 Stack "stack" {
        class: Class::Definitions,
        names: stack::NAMES,
    }

    /// What kernels were given: [`KernelArgumentsOp`](crate::KernelArgumentsOp).
    13 KernelArguments "kernel-arguments" {
        class: Class::Work,
        names: kernel_arguments::NAMES,
        kinds: &[Kind::new("KERNEL_ARGUMENTS", None, Members::All, KERNEL_ARGUMENTS)],
    }

    /// Each rank's part in RCCL's collectives: [`CollectiveOp`](crate::CollectiveOp).
    14 Collective "collective" {
        class: Class::Work,
        names: collective::NAMES,
        flags: &[RCCL_TRACE],
        kinds: &[Kind::new("RCCL_COLLECTIVE", None, Members::All, RCCL_COLLECTIVE)],
    }
}
