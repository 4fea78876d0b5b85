//! The ranges of `roctxRangeStart`, which have ids and may be stopped by any thread.
//!
//! Such a range cannot stay in its thread's lane as a pushed range does. We keep it in a map until it
//! is stopped, and show it on the board so that a post-mortem finds it.

use dashmap::DashMap;
use rocscope_core::buffer::board::InFlightSlot;
use rocscope_core::{ActiveCall, Origin, Tracer};
use rocscope_plugin::{MarkerCoreOp, Operation};
use rustc_hash::FxBuildHasher;

const START: Operation = MarkerCoreOp::RangeStartA.operation();

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct RangeKey {
    /// The id of the library that numbered the range, or 0 if we did.
    pub(crate) library: usize,
    pub(crate) id: u64,
}

#[derive(Default)]
struct StartedRanges(DashMap<RangeKey, StartedRange, FxBuildHasher>);

struct StartedRange {
    origin: Origin,
    text: Vec<u8>,
    /// It is `None` if the board was full.
    slot: Option<InFlightSlot>,
}

/// Begins the range of this call, if anyone wants it. The caller is inside a guard.
pub(crate) fn start(call: &mut ActiveCall, key: RangeKey, text: &[u8]) {
    let Some((origin, tracer)) = call.start_range().zip(Tracer::started()) else { return };
    let text = tracer.truncate_text(START, text).to_vec();
    let mut slot = tracer.in_flight_slot();
    if let Some(slot) = &mut slot {
        origin.show_range(slot, START, &text);
    }
    tracer.local::<StartedRanges>().0.insert(key, StartedRange { origin, text, slot });
}

/// Ends a range and records it, if we know it. The caller is inside a guard.
pub(crate) fn stop(key: RangeKey) {
    if let Some(tracer) = Tracer::started()
        && let Some((_, range)) = tracer.local::<StartedRanges>().0.remove(&key)
    {
        drop(range.slot);
        range.origin.stop_range(START, &range.text);
    }
}
