//! rocprofv3's words for kinds of events and their operations.

use std::borrow::Cow;

use rocscope_plugin::prelude::*;

/// What rocprofv3 has in the columns `Domain` and `Kind`.
pub fn kind(operation: Operation) -> &'static str {
    match (operation.table(), operation.domain()) {
        (Some(Table::HipRuntime), _) => "HIP_RUNTIME_API_EXT",
        (Some(Table::HipCompiler), _) => "HIP_COMPILER_API_EXT",
        (Some(Table::HsaCore), _) => "HSA_CORE_API",
        (Some(Table::HsaAmd), _) => "HSA_AMD_EXT_API",
        (Some(Table::HsaImage), _) => "HSA_IMAGE_EXT_API",
        (Some(Table::HsaFinalizer), _) => "HSA_FINALIZE_EXT_API",
        (Some(Table::RoctxCore), _) => "MARKER_CORE_RANGE_API",
        (Some(Table::RoctxControl), _) => "MARKER_CONTROL_API",
        (Some(Table::RoctxName), _) => "MARKER_NAME_API",
        (_, Domain::KernelDispatch) => "KERNEL_DISPATCH",
        (_, Domain::Plugin) => "PLUGIN",
        (_, Domain::System) => "RECORDING",
        _ => match MemoryOp::try_from(operation) {
            Ok(MemoryOp::Copy) => "MEMORY_COPY",
            Ok(MemoryOp::ScratchAllocate | MemoryOp::ScratchFree | MemoryOp::ScratchReclaim) => {
                "SCRATCH_MEMORY"
            }
            Ok(_) => "MEMORY_ALLOCATION",
            Err(_) => "UNKNOWN_API",
        },
    }
}

/// A call's function, a copy's direction, or what was done with memory.
pub fn operation(record: Record<'_>) -> &'static str {
    if let Some(copy) = record.payload::<MemoryCopy>() {
        return direction(copy.direction);
    }
    match MemoryOp::try_from(record.operation()) {
        Ok(MemoryOp::Allocate) => "MEMORY_ALLOCATION_ALLOCATE",
        Ok(MemoryOp::Free) => "MEMORY_ALLOCATION_FREE",
        Ok(MemoryOp::VirtualAllocate) => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
        Ok(MemoryOp::VirtualFree) => "MEMORY_ALLOCATION_VMEM_FREE",
        Ok(MemoryOp::ScratchAllocate) => "SCRATCH_MEMORY_ALLOC",
        Ok(MemoryOp::ScratchFree) => "SCRATCH_MEMORY_FREE",
        Ok(MemoryOp::ScratchReclaim) => "SCRATCH_MEMORY_ASYNC_RECLAIM",
        _ if record.domain() == Domain::KernelDispatch => "KERNEL_DISPATCH_COMPLETE",
        _ => record.operation().name(),
    }
}

/// Such as `MEMORY_COPY_HOST_TO_DEVICE`.
pub fn direction(direction: Direction) -> &'static str {
    match direction {
        Direction::HOST_TO_HOST => "MEMORY_COPY_HOST_TO_HOST",
        Direction::HOST_TO_DEVICE => "MEMORY_COPY_HOST_TO_DEVICE",
        Direction::DEVICE_TO_HOST => "MEMORY_COPY_DEVICE_TO_HOST",
        Direction::DEVICE_TO_DEVICE => "MEMORY_COPY_DEVICE_TO_DEVICE",
        _ => "MEMORY_COPY_NONE",
    }
}

/// The text of a mark or a range, which rocprofv3 shows in place of the function.
pub fn message(record: Record<'_>) -> Option<Cow<'_, str>> {
    let has_one = matches!(
        MarkerCoreOp::try_from(record.operation()),
        Ok(MarkerCoreOp::MarkA | MarkerCoreOp::RangePushA | MarkerCoreOp::RangeStartA)
    );
    has_one.then(|| record.text())
}

/// Whether the operation gives memory back.
pub fn is_free(operation: Operation) -> bool {
    use MemoryOp::{Free, ScratchFree, ScratchReclaim, VirtualFree};
    matches!(MemoryOp::try_from(operation), Ok(Free | VirtualFree | ScratchFree | ScratchReclaim))
}
