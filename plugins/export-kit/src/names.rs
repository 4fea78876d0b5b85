//! rocprofv3's words for kinds of events and their operations.

use rocscope_plugin::DependencyOp;
use rocscope_plugin::description::Kind;
use rocscope_plugin::prelude::*;

/// What rocprofv3 has in the columns `Domain` and `Kind`.
#[inline]
pub fn kind(operation: Operation) -> &'static str {
    Kind::of(operation).map_or("UNKNOWN_API", |kind| kind.name)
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
        _ if record.operation() == DependencyOp::EventRecord => "HIP_EVENT_RECORD",
        _ if record.operation() == DependencyOp::StreamWait => "HIP_EVENT_WAIT",
        _ if record.operation() == DependencyOp::HostFunction => "HOST_FUNCTION",
        _ if record.operation() == DependencyOp::Barrier => "BARRIER",
        _ if record.operation() == DependencyOp::GraphLaunch => "HIP_GRAPH_LAUNCH",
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

/// Whether the operation gives memory back.
pub fn is_free(operation: Operation) -> bool {
    use MemoryOp::{Free, ScratchFree, ScratchReclaim, VirtualFree};
    matches!(MemoryOp::try_from(operation), Ok(Free | VirtualFree | ScratchFree | ScratchReclaim))
}
