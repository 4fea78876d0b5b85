//! What callbacks and records both say of kernels, copies, memory and events.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::{
    Allocation, Barrier, CopyPath, DependencyOp, Direction, Dispatch, MarkerCoreOp, MemoryCopy,
    MemoryOp, Operation, Record,
};

use crate::kinds::{Kind, operation};
use crate::layouts::{AllocationInfo, CopyInfo, DispatchInfo, EventInfo, agent_handle, size};

pub(super) fn times(record: Record<'_>) -> [u64; 2] {
    [record.start_ns(), record.end_ns()]
}

pub(super) fn dispatch(dispatch: &Dispatch) -> DispatchInfo {
    DispatchInfo {
        size: size::<DispatchInfo>(),
        agent: agent_handle(dispatch.agent_id),
        queue: dispatch.queue_id.into(),
        kernel: dispatch.kernel_id,
        dispatch: dispatch.id,
        private_segment_bytes: dispatch.private_segment_bytes,
        group_segment_bytes: dispatch.group_segment_bytes,
        workgroup: dispatch.workgroup_work_items,
        grid: dispatch.grid_work_items,
        reserved: [0; _],
    }
}

/// A copy's operation and description. One that a kernel of HIP's makes has none, because AMD's library
/// reports only that kernel.
pub(super) fn copy(copy: &MemoryCopy) -> Option<(i32, CopyInfo)> {
    let operation = match copy.direction {
        Direction::HOST_TO_HOST => 1,
        Direction::HOST_TO_DEVICE => 2,
        Direction::DEVICE_TO_HOST => 3,
        Direction::DEVICE_TO_DEVICE => 4,
        _ => operation::NONE,
    };
    let info = CopyInfo {
        destination_agent: agent_handle(copy.destination_agent_id),
        source_agent: agent_handle(copy.source_agent_id),
        bytes: copy.bytes,
        destination: copy.destination.0,
        source: copy.source.0,
    };
    (copy.path != CopyPath::BLIT_KERNEL).then_some((operation, info))
}

pub(super) fn allocation(allocation: &Allocation) -> AllocationInfo {
    // A free has no size, and so no agent, if its allocation was not seen.
    let agent = if allocation.bytes == 0 { 0 } else { agent_handle(allocation.agent_id) };
    AllocationInfo { agent, address: allocation.address.0, bytes: allocation.bytes }
}

/// The kind and the operation of an allocation, a free or a change to scratch memory.
pub(super) fn memory_operation(native: Operation) -> Option<(Kind, i32)> {
    Some(match MemoryOp::try_from(native).ok()? {
        MemoryOp::Allocate => (Kind::Allocation, 1),
        MemoryOp::VirtualAllocate => (Kind::Allocation, 2),
        MemoryOp::Free => (Kind::Allocation, 3),
        MemoryOp::VirtualFree => (Kind::Allocation, 4),
        MemoryOp::ScratchAllocate => (Kind::Scratch, 1),
        MemoryOp::ScratchFree => (Kind::Scratch, 2),
        MemoryOp::ScratchReclaim => (Kind::Scratch, 3),
        _ => return None,
    })
}

/// A marker's operation in the kind that has one record for a whole range.
pub(super) fn range_operation(native: Operation) -> Option<i32> {
    use MarkerCoreOp::{GetThreadId, MarkA, RangePushA, RangeStartA};
    let mut numbered = (0..).zip([MarkA, RangePushA, RangeStartA, GetThreadId]);
    numbered.find(|(_, marker)| native == *marker).map(|(number, _)| number)
}

/// The operation and the description of an event's record or wait. The tracer has a record for each thing
/// that a barrier waits for, so this passes over those that follow the call in `last_call`.
pub(super) fn event(record: Record<'_>, last_call: &AtomicU64) -> Option<(i32, EventInfo)> {
    let barrier: Barrier = record.payload()?;
    if last_call.swap(record.correlation_id(), Relaxed) == record.correlation_id() {
        return None;
    }
    let (operation, source_queue) = match DependencyOp::try_from(record.operation()).ok()? {
        DependencyOp::EventRecord => (1, barrier.queue_id),
        DependencyOp::StreamWait => (2, barrier.awaited.queue_id),
        _ => return None,
    };
    let info = EventInfo {
        agent: agent_handle(barrier.agent_id),
        queue: barrier.queue_id.into(),
        event: barrier.event.0,
        source_queue: source_queue.into(),
    };
    Some((operation, info))
}
