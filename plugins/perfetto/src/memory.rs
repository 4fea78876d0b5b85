//! Allocations and scratch memory: a slice for each change, and for each agent a counter of the total.

use rocscope_export_kit::names;
use rocscope_plugin::Scratch;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::layout::{Lanes, Span};
use crate::packets::{Category, Key, Packets, Track};
use crate::process::Group;

/// The bit of [`Scratch::flags`] that tells a queue's two areas apart.
const ALTERNATE: u64 = 2;

pub(crate) struct MemoryTracks {
    changes: Lanes,
    /// By agent and by what they count, each with its value.
    counters: FxHashMap<(u32, &'static str), (Track, u64)>,
    /// By agent, queue and area. A free of scratch memory does not say how much there was.
    scratch_bytes: FxHashMap<(u32, u32, u64), u64>,
}

impl MemoryTracks {
    pub(crate) fn new(process: Track) -> Self {
        let (counters, scratch_bytes) = Default::default();
        Self { changes: Lanes::new(process, "Allocations"), counters, scratch_bytes }
    }

    pub(crate) fn write(&mut self, packets: &mut Packets, group: &mut Group, record: Record<'_>) {
        let (allocation, scratch) = (record.payload::<Allocation>(), record.payload::<Scratch>());
        let (category, what, agent, taken, given_back) = match (allocation, scratch) {
            (Some(it), _) if names::is_free(record.operation()) => {
                (Category::Allocation, "allocated", it.agent_id, 0, it.bytes)
            }
            (Some(it), _) => (Category::Allocation, "allocated", it.agent_id, it.bytes, 0),
            (None, Some(it)) => {
                let area = (it.agent_id, it.queue_id, it.flags & ALTERNATE);
                let before = self.scratch_bytes.insert(area, it.bytes).unwrap_or(0);
                (Category::Scratch, "scratch", it.agent_id, it.bytes, before)
            }
            (None, None) => return,
        };
        let span = Span::of(record);
        let track = self.changes.place(packets, span);
        packets.slice(track, span, |says| {
            says.named(category, names::operation(record));
            says.note(Key::Correlation, record.correlation_id());
            says.note(Key::Thread, record.thread());
            says.note_text(Key::Agent, group.agents.label(agent));
            says.note(Key::Bytes, if taken == 0 { given_back } else { taken });
            scratch.inspect(|scratch| says.note(Key::Queue, scratch.queue_id));
            if let Some(allocation) = allocation {
                says.note_value("address", &Value::Address(allocation.address));
                says.note_id(Key::Range, allocation.range_id);
            }
        });
        if taken != given_back {
            let (track, bytes) = self.counters.entry((agent, what)).or_insert_with(|| {
                let name = format!("{} {what} bytes", group.agent_name(agent.into()));
                (packets.counter_track(group.track, &name, true), 0)
            });
            // What is freed may have been allocated before the part of the trace that is exported.
            *bytes = bytes.saturating_add(taken).saturating_sub(given_back);
            packets.count(*track, record.end_ns(), *bytes as f64);
        }
    }
}
