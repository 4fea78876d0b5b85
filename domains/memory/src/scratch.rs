//! Scratch memory, which the runtime allocates for a queue when a kernel needs it.
//!
//! The runtime reports scratch operations through its table for tools, whose slots are empty until a
//! tool fills them. Each operation has an event before it and one after it, on the same thread.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use rocscope_core::hooks::Next;
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::{Tables, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{MemoryOp, QueueInfo, Scratch, SystemOp};

type Handler = unsafe extern "C-unwind" fn(hsa_amd_tool_event_t) -> hsa_status_t;

/// The table has two slots for each of these, in this order: one for its start, and one for its end.
const OPERATIONS: [MemoryOp; 3] =
    [MemoryOp::ScratchAllocate, MemoryOp::ScratchFree, MemoryOp::ScratchReclaim];
const HANDLERS: [Handler; 6] =
    [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>];

static NEXT: [Next; 6] = [const { Next::new() }; 6];

thread_local! {
    /// The origin of each operation that has started on this thread. A reclaim may come inside an
    /// allocation. There is no destructor, because registering one takes the dynamic linker's lock.
    /// None is needed, since every start is followed by its end.
    static STARTED: ManuallyDrop<[Cell<Option<Box<Origin>>>; 3]> =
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
    let is_start = SLOT.is_multiple_of(2);
    guarded(|| {
        if is_start {
            let origin = Origin::capture(&[operation.into()]).map(Box::new);
            STARTED.with(|started| started[SLOT / 2].set(origin));
        } else if let Some(origin) = STARTED.with(|started| started[SLOT / 2].take()) {
            // SAFETY: this slot is that of the operation's end, and the runtime passes that event.
            let scratch = unsafe { describe(operation, event) };
            origin.finish_now(operation.into(), &scratch);
        }
    });
    // SAFETY: the slot held another tool's `Handler` or null, and that gets the event unchanged.
    unsafe { NEXT[SLOT].get::<Option<Handler>>().map_or(HSA_STATUS_SUCCESS, |next| next(event)) }
}

/// # Safety
/// `event` points to the event for the end of this operation.
unsafe fn describe(operation: MemoryOp, event: hsa_amd_tool_event_t) -> Scratch {
    // SAFETY: every scratch event begins with the fields of this one: a kind, a queue and flags.
    let common = unsafe { *event.scratch_free_end };
    let mut scratch = Scratch::default();
    scratch.flags = common.flags.into();
    if operation == MemoryOp::ScratchAllocate {
        // SAFETY: the event is the end of an allocation, which also has a size.
        scratch.bytes = unsafe { (*event.scratch_alloc_end).size } as u64;
    }
    if let Some(queue) = find_queue(common.queue as u64) {
        scratch.queue_id = queue.id;
        scratch.agent_id = queue.agent_id;
    }
    scratch
}

fn find_queue(address: u64) -> Option<QueueInfo> {
    let definition = runtime()?.tracer.last_definition(SystemOp::QueueCreate.into(), |queue| {
        queue.payload::<QueueInfo>().is_some_and(|queue| queue.address.0 == address)
    })?;
    definition.as_record().payload()
}
