//! Scratch memory. The runtime tells of it through its table for tools, whose slots are empty until
//! a tool fills them, with an event before and one after on the same thread.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use rocscope_core::hooks::Next;
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::{Tables, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{MemoryOp, QueueInfo, Scratch, SystemOp};

type Handler = unsafe extern "C-unwind" fn(hsa_amd_tool_event_t) -> hsa_status_t;

/// The table has a slot for the start and one for the end of each, in this order.
const OPERATIONS: [MemoryOp; 3] =
    [MemoryOp::ScratchAllocate, MemoryOp::ScratchFree, MemoryOp::ScratchReclaim];
const HANDLERS: [Handler; 6] =
    [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>];

static NEXT: [Next; 6] = [const { Next::new() }; 6];

thread_local! {
    /// By operation, as a reclaim may come inside an allocation. It has no destructor, because
    /// registering one takes the dynamic linker's lock, and each start is followed by its end.
    static BEGUN: ManuallyDrop<[Cell<Option<Box<Origin>>>; 3]> =
        const { ManuallyDrop::new([const { Cell::new(None) }; 3]) };
}

/// # Safety
/// No thread is calling through the tables yet.
pub(crate) unsafe fn install(tables: &Tables) {
    let slots = tables.tools.iter().flat_map(|tools| tools.all());
    for ((slot, next), handler) in slots.zip(&NEXT).zip(HANDLERS) {
        next.fill(slot, handler as *const ());
    }
}

unsafe extern "C-unwind" fn handle<const SLOT: usize>(event: hsa_amd_tool_event_t) -> hsa_status_t {
    let operation = OPERATIONS[SLOT / 2];
    guarded(|| {
        let starts = SLOT.is_multiple_of(2);
        let origin = starts.then(|| Origin::capture(&[operation.into()])).flatten().map(Box::new);
        let begun = BEGUN.with(|begun| begun[SLOT / 2].replace(origin));
        begun.filter(|_| !starts).map(|origin| {
            // SAFETY: the runtime passes the event of this slot.
            origin.finish_now(operation.into(), &unsafe { describe(operation, event) })
        })
    });
    // SAFETY: the slot held a `Handler` or nothing, and the event is the runtime's own.
    unsafe { NEXT[SLOT].get::<Option<Handler>>().map_or(HSA_STATUS_SUCCESS, |next| next(event)) }
}

/// # Safety
/// The event is the end of this operation.
unsafe fn describe(operation: MemoryOp, event: hsa_amd_tool_event_t) -> Scratch {
    // SAFETY: every event begins with its kind, its queue and its flags; an allocation's goes on.
    let (common, bytes) = unsafe {
        (
            *event.scratch_free_end,
            if operation == MemoryOp::ScratchAllocate {
                (*event.scratch_alloc_end).size
            } else {
                0
            },
        )
    };
    let is_its_queue = |info: QueueInfo| info.address.0 == common.queue as u64;
    let queue = runtime().and_then(|runtime| {
        runtime.tracer.last_definition(SystemOp::QueueCreate.into(), |queue| {
            queue.payload().is_some_and(is_its_queue)
        })
    });
    let queue: QueueInfo = queue.and_then(|queue| queue.as_record().payload()).unwrap_or_default();
    let mut scratch = Scratch::default();
    (scratch.bytes, scratch.flags) = (bytes as u64, common.flags.into());
    (scratch.queue_id, scratch.agent_id) = (queue.id, queue.agent_id);
    scratch
}
