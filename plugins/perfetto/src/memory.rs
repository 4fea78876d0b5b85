//! Allocations and scratch memory: a slice for each change, and for each agent a counter of the total.

use rocscope_export_kit::names;
use rocscope_plugin::Scratch;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::group::Group;
use crate::layout::Lanes;
use crate::packets::{Category, Key, Packets, Track};
use crate::span::Span;
use crate::wire::Wire;

/// The bit of [`Scratch::flags`] that tells a queue's two areas apart.
const ALTERNATE: u64 = 2;

/// What one event does to one of an agent's counters.
struct Change {
    agent: u32,
    counter: &'static str,
    taken: u64,
    given_back: u64,
}

pub(crate) struct MemoryTracks {
    changes: Lanes,
    /// By agent and by what they count, each with its value.
    counters: FxHashMap<(u32, &'static str), (Track, u64)>,
    /// By agent, queue and area. A free of scratch memory does not say how much there was.
    scratch_bytes: FxHashMap<(u32, u32, u64), u64>,
}

impl MemoryTracks {
    pub(crate) fn new(process: Track) -> Self {
        let changes = Lanes::new(process, "Allocations");
        Self { changes, counters: FxHashMap::default(), scratch_bytes: FxHashMap::default() }
    }

    pub(crate) fn write_allocation(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        allocation: &Allocation,
    ) {
        let is_free = names::is_free(record.operation());
        let (taken, given_back) =
            if is_free { (0, allocation.bytes) } else { (allocation.bytes, 0) };
        let change = Change { agent: allocation.agent_id, counter: "allocated", taken, given_back };
        self.write(packets, group, record, change, |says| {
            says.note_value("address", &Value::Address(allocation.address));
            says.note_id(Key::Range, allocation.range_id);
        });
    }

    pub(crate) fn write_scratch(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        scratch: &Scratch,
    ) {
        let area = (scratch.agent_id, scratch.queue_id, scratch.flags & ALTERNATE);
        let given_back = self.scratch_bytes.insert(area, scratch.bytes).unwrap_or(0);
        let change = Change {
            agent: scratch.agent_id,
            counter: "scratch",
            taken: scratch.bytes,
            given_back,
        };
        self.write(packets, group, record, change, |says| says.note(Key::Queue, scratch.queue_id));
    }

    fn write(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        change: Change,
        annotate: impl FnOnce(&mut Wire),
    ) {
        let Change { agent, counter, taken, given_back } = change;
        let span = Span::of(record);
        let track = self.changes.place(packets, span);
        let stack = group.stacks.notes(packets, record);
        packets.slice(track, span, |says| {
            says.named(Category::of(record.operation()), names::operation(record));
            says.note(Key::Correlation, record.correlation_id());
            says.note(Key::Thread, record.thread());
            says.note_text(Key::Agent, group.agent_note(agent));
            says.note(Key::Bytes, if taken == 0 { given_back } else { taken });
            stack.add_to(says);
            annotate(says);
        });
        if taken != given_back {
            let (track, bytes) = self.counters.entry((agent, counter)).or_insert_with(|| {
                let name = format!("{} {counter} bytes", group.agent_name(agent.into()));
                (packets.counter_track(group.track, &name, true), 0)
            });
            // What is freed may have been allocated before the part of the trace that is exported.
            *bytes = bytes.saturating_add(taken).saturating_sub(given_back);
            packets.count(*track, record.end_ns(), *bytes as f64);
        }
    }
}
