//! The kinds of events. Callbacks, buffers and requests for external ids each number them differently.

use std::ffi::CStr;

use rocscope_plugin::Table;

/// One of the three numberings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    Callback,
    Buffer,
    Request,
}

/// What a kind's operations are.
#[derive(Clone, Copy)]
pub(crate) enum Operations {
    /// The functions of a table.
    Functions(Table),
    /// These, numbered from 0.
    Named(&'static [&'static CStr]),
}

struct Row {
    kind: Kind,
    name: &'static str,
    /// By [`Service`], its number or else -1.
    numbers: [i8; 3],
    operations: Operations,
}

macro_rules! kinds {
    ($( $kind:ident $name:ident $numbers:tt $operations:expr; )*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind { $($kind,)* }

        const ROWS: &[Row] = &[$(Row {
            kind: Kind::$kind,
            name: concat!(stringify!($name), "\0"),
            numbers: $numbers,
            operations: $operations,
        },)*];
    };
}

use Operations::{Functions, Named};

const NOTHING: Operations = Named(&[]);

// The kinds from `Graph` on are later than the SDK's version 1.2.
kinds! {
    None NONE [0, 0, 0] NOTHING;
    HsaCore HSA_CORE_API [1, 1, 1] Functions(Table::HsaCore);
    HsaAmd HSA_AMD_EXT_API [2, 2, 2] Functions(Table::HsaAmd);
    HsaImage HSA_IMAGE_EXT_API [3, 3, 3] Functions(Table::HsaImage);
    HsaFinalizer HSA_FINALIZE_EXT_API [4, 4, 4] Functions(Table::HsaFinalizer);
    HipRuntime HIP_RUNTIME_API [5, 5, 5] Functions(Table::HipRuntime);
    HipCompiler HIP_COMPILER_API [6, 6, 6] Functions(Table::HipCompiler);
    MarkerCore MARKER_CORE_API [7, 7, 7] Functions(Table::RoctxCore);
    MarkerControl MARKER_CONTROL_API [8, 8, 8] Functions(Table::RoctxControl);
    MarkerName MARKER_NAME_API [9, 9, 9] Functions(Table::RoctxName);
    CodeObject CODE_OBJECT [10, -1, -1] Named(&[
        c"CODE_OBJECT_NONE",
        c"CODE_OBJECT_LOAD",
        c"CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER",
        c"CODE_OBJECT_HOST_KERNEL_SYMBOL_REGISTER",
    ]);
    Scratch SCRATCH_MEMORY [11, 12, 12] Named(&[
        c"SCRATCH_MEMORY_NONE",
        c"SCRATCH_MEMORY_ALLOC",
        c"SCRATCH_MEMORY_FREE",
        c"SCRATCH_MEMORY_ASYNC_RECLAIM",
    ]);
    Dispatch KERNEL_DISPATCH [12, 11, 11] Named(&[
        c"KERNEL_DISPATCH_NONE",
        c"KERNEL_DISPATCH_ENQUEUE",
        c"KERNEL_DISPATCH_COMPLETE",
    ]);
    Copy MEMORY_COPY [13, 10, 10] Named(&[
        c"MEMORY_COPY_NONE",
        c"MEMORY_COPY_HOST_TO_HOST",
        c"MEMORY_COPY_HOST_TO_DEVICE",
        c"MEMORY_COPY_DEVICE_TO_HOST",
        c"MEMORY_COPY_DEVICE_TO_DEVICE",
    ]);
    Retirement CORRELATION_ID_RETIREMENT [-1, 13, -1] NOTHING;
    Rccl RCCL_API [14, 14, 13] Functions(Table::RcclApi);
    Ompt OMPT [15, 15, 14] NOTHING;
    Allocation MEMORY_ALLOCATION [16, 16, 15] Named(&[
        c"MEMORY_ALLOCATION_NONE",
        c"MEMORY_ALLOCATION_ALLOCATE",
        c"MEMORY_ALLOCATION_VMEM_ALLOCATE",
        c"MEMORY_ALLOCATION_FREE",
        c"MEMORY_ALLOCATION_VMEM_FREE",
    ]);
    Initialization RUNTIME_INITIALIZATION [17, 17, -1] NOTHING;
    RocDecode ROCDECODE_API [18, 18, 16] NOTHING;
    RocJpeg ROCJPEG_API [19, 19, 17] NOTHING;
    Stream HIP_STREAM [20, 20, -1] Named(&[
        c"HIP_STREAM_NONE",
        c"HIP_STREAM_CREATE",
        c"HIP_STREAM_DESTROY",
        c"HIP_STREAM_SET",
    ]);
    HipRuntimeWithArguments HIP_RUNTIME_API_EXT [-1, 21, -1] Functions(Table::HipRuntime);
    HipCompilerWithArguments HIP_COMPILER_API_EXT [-1, 22, -1] Functions(Table::HipCompiler);
    RocDecodeWithArguments ROCDECODE_API_EXT [-1, 23, -1] NOTHING;
    PageMigrateEvent KFD_EVENT_PAGE_MIGRATE [-1, 24, -1] NOTHING;
    PageFaultEvent KFD_EVENT_PAGE_FAULT [-1, 25, -1] NOTHING;
    QueueEvent KFD_EVENT_QUEUE [-1, 26, -1] NOTHING;
    UnmapEvent KFD_EVENT_UNMAP_FROM_GPU [-1, 27, -1] NOTHING;
    DroppedEvents KFD_EVENT_DROPPED_EVENTS [-1, 28, -1] NOTHING;
    PageMigrate KFD_PAGE_MIGRATE [-1, 29, -1] NOTHING;
    PageFault KFD_PAGE_FAULT [-1, 30, -1] NOTHING;
    QueueSuspension KFD_QUEUE [-1, 31, -1] NOTHING;
    MarkerRange MARKER_CORE_RANGE_API [21, 32, 18] Named(&[
        c"roctxMarkA",
        c"roctxThreadRangeA",
        c"roctxProcessRangeA",
        c"roctxGetThreadId",
    ]);
    Graph HIP_GRAPH [22, 33, -1] Named(&[
        c"HIP_GRAPH_OPERATION_NONE",
        c"HIP_GRAPH_OPERATION_EXEC_CREATE",
        c"HIP_GRAPH_OPERATION_EXEC_DESTROY",
        c"HIP_GRAPH_OPERATION_EXEC_LAUNCH",
    ]);
    RocShmem ROCSHMEM_API [23, 34, -1] NOTHING;
    RocShmemWithArguments ROCSHMEM_API_EXT [-1, 35, -1] NOTHING;
    HipFile HIPFILE_API [24, 36, -1] NOTHING;
    HipFileWithArguments HIPFILE_API_EXT [-1, 37, -1] NOTHING;
    KernelReplay KERNEL_REPLAY [25, -1, -1] NOTHING;
    Event HIP_EVENT [26, 38, -1] Named(&[c"HIP_EVENT_NONE", c"HIP_EVENT_RECORD", c"HIP_EVENT_WAIT"]);
}

/// The numbers of the named operations.
pub(crate) mod operation {
    pub(crate) const NONE: i32 = 0;
    pub(crate) const LOAD: i32 = 1;
    pub(crate) const KERNEL_SYMBOL: i32 = 2;
    pub(crate) const ENQUEUE: i32 = 1;
    pub(crate) const COMPLETE: i32 = 2;
    /// These three are of streams and of graphs. For a stream the last is called "set".
    pub(crate) const CREATE: i32 = 1;
    pub(crate) const DESTROY: i32 = 2;
    pub(crate) const USE: i32 = 3;
}

impl Kind {
    pub(crate) const COUNT: usize = ROWS.len();

    pub(crate) fn from_number(service: Service, number: u32) -> Option<Self> {
        let number = i8::try_from(number).ok()?;
        ROWS.iter().find(|row| row.numbers[service as usize] == number).map(|row| row.kind)
    }

    /// Its number for a service that has it.
    #[inline]
    pub(crate) fn number(self, service: Service) -> u32 {
        ROWS[self as usize].numbers[service as usize] as u32
    }

    pub(crate) fn name(self) -> &'static CStr {
        CStr::from_bytes_with_nul(ROWS[self as usize].name.as_bytes()).unwrap_or_default()
    }

    pub(crate) fn operations(self) -> Operations {
        ROWS[self as usize].operations
    }

    /// Whether the service ever gives a tool an event of this kind.
    pub(crate) fn is_served(self, service: Service) -> bool {
        match self {
            Self::Retirement => true,
            Self::Stream => service == Service::Callback,
            Self::MarkerRange => service == Service::Buffer,
            _ => !matches!(self.operations(), Named([])),
        }
    }

    /// The kind whose records are this one's, with the arguments too.
    pub(crate) fn with_arguments(self) -> Option<Self> {
        match self {
            Self::HipRuntime => Some(Self::HipRuntimeWithArguments),
            Self::HipCompiler => Some(Self::HipCompilerWithArguments),
            _ => None,
        }
    }
}
