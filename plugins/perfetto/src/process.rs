//! One process's group of tracks, and which of them takes each record.

use rocscope_export_kit::{
    AgentLabels, Event, GivenNames, Kinds, Marker, Options, PluginEvent, describe, fields,
};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::gpu::GpuTracks;
use crate::group::{Group, SystemIds};
use crate::layout::Lanes;
use crate::memory::MemoryTracks;
use crate::packets::{Category, Key, Packets, Sequence, Track};
use crate::span::Span;
use crate::stacks::Stacks;
use crate::threads::ThreadTracks;

/// One process's part of the trace.
pub struct ProcessTracks {
    group: Group,
    sequence: Sequence,
    threads: ThreadTracks,
    gpus: GpuTracks,
    memory: MemoryTracks,
    started_ranges: Lanes,
    collectives: Lanes,
    kernel_arguments: Lanes,
    plugin_events: Lanes,
    plugin_counters: FxHashMap<Box<[u8]>, Track>,
    notes: Lanes,
    last_ns: u64,
}

impl ProcessTracks {
    pub(crate) fn new(
        packets: &mut Packets,
        ids: &mut SystemIds,
        process: Process,
        options: &Options,
    ) -> Self {
        let (pid, command) = (ids.take(process.pid()), process.command());
        let program = command.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let rank = process.rank().map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        let name = format!("{rank}{program} ({}:{})", process.host_name(), process.pid());
        let track = packets.process_track(pid, &name, &command);
        let agents = AgentLabels::new(process, options.agent_index);
        Self {
            group: Group {
                process,
                track,
                pid,
                names: GivenNames::of(process),
                agents,
                agent_notes: FxHashMap::default(),
                kinds: Kinds::default(),
                stacks: Stacks::new(process),
            },
            sequence: packets.sequence,
            threads: ThreadTracks::new(process),
            gpus: GpuTracks::new(options),
            memory: MemoryTracks::new(track),
            started_ranges: Lanes::new(track, "Started ranges"),
            collectives: Lanes::new(track, "Collectives"),
            kernel_arguments: Lanes::new(track, "Kernel arguments"),
            plugin_events: Lanes::new(track, "Plugin events"),
            plugin_counters: FxHashMap::default(),
            notes: Lanes::new(track, "rocscope"),
            last_ns: process.start_ns(),
        }
    }

    /// The packets that follow are this process's.
    pub(crate) fn resume(&mut self, packets: &mut Packets) {
        packets.sequence = self.sequence;
        self.group.names.refresh(self.group.process);
    }

    #[inline]
    pub(crate) fn write(
        &mut self,
        packets: &mut Packets,
        ids: &mut SystemIds,
        record: Record<'_>,
        event: &Event,
    ) {
        let Self { group, threads, gpus, memory, .. } = self;
        self.last_ns = self.last_ns.max(record.end_ns());
        let span = Span::of(record);
        threads.observe(packets, record, event);
        match event {
            Event::Call => threads.write(packets, ids, group, &mut gpus.launches, record, None),
            Event::Marker(Marker::StartedRange) => {
                let track = self.started_ranges.place(packets, span);
                packets.slice(track, span, |says| {
                    says.named(Category::of(record.operation()), &record.text());
                    says.note_kind(group.kinds.numbers(record));
                    says.note(Key::Correlation, record.correlation_id());
                    says.note(Key::Ancestor, record.parent_id().unwrap_or(0));
                    says.note(Key::Thread, record.thread());
                });
            }
            Event::Marker(marker @ (Marker::Mark | Marker::PushedRange | Marker::OtherCall)) => {
                let message = marker.message(record);
                threads.write(packets, ids, group, &mut gpus.launches, record, message.as_deref());
                if *marker == Marker::PushedRange {
                    gpus.projection.add_range(packets, record);
                }
            }
            Event::Kernel(dispatch) => gpus.write_kernel(packets, group, record, dispatch),
            Event::Copy(copy) => gpus.write_copy(packets, group, record, copy),
            Event::Allocation(it) => memory.write_allocation(packets, group, record, it),
            Event::Scratch(scratch) => memory.write_scratch(packets, group, record, scratch),
            Event::Barrier(barrier) => gpus.write_barrier(packets, group, record, barrier),
            Event::GraphLaunch(launch) => gpus.write_graph_launch(packets, group, record, launch),
            Event::Collective(collective) => {
                let track = self.collectives.place(packets, span);
                let fields = fields::collective(collective);
                packets.slice(track, span, |says| {
                    says.describe(record, record.operation().name(), fields)
                });
            }
            Event::KernelArguments(whose) => self.write_kernel_arguments(packets, record, whose),
            Event::Fault => {
                let track = self.notes.place(packets, span);
                packets.slice(track, span, |says| says.named(Category::RECORDING, &record.text()));
            }
            Event::Plugin(PluginEvent::Counter(value)) => {
                self.write_counter(packets, record, *value)
            }
            Event::Plugin(PluginEvent::Instant | PluginEvent::Range | PluginEvent::Finding) => {
                let track = self.plugin_events.place(packets, span);
                packets.slice(track, span, |says| {
                    says.named(Category::PLUGIN, &record.text());
                    says.note(Key::Thread, record.thread());
                });
            }
            Event::Recording => {
                let track = self.notes.place(packets, span);
                let name = record.operation().name();
                packets.slice(track, span, |says| says.named(Category::RECORDING, name));
            }
            Event::Definition => {}
        }
    }

    pub(crate) fn end(mut self, packets: &mut Packets, ids: &mut SystemIds) {
        self.resume(packets);
        for record in describe::unfinished_in_order(self.group.process) {
            let record = record.as_record();
            // The ledger counts all unfinished work, whether or not this library knows its kind.
            if let Some(event) = Event::of(record) {
                self.write(packets, ids, record, &event);
            }
        }
        self.threads.drain(packets);
        self.gpus.release_nodes(packets);
        self.gpus.launches.drain(packets);
        self.gpus.projection.drain(packets);
        self.write_ledger(packets);
    }

    fn write_kernel_arguments(
        &mut self,
        packets: &mut Packets,
        record: Record<'_>,
        whose: &KernelArguments,
    ) {
        let span = Span::of(record);
        let track = self.kernel_arguments.place(packets, span);
        let name = self.group.process.kernel(whose.kernel_id).map(|kernel| kernel.short_name());
        packets.slice(track, span, |says| {
            says.named(Category::of(record.operation()), name.as_deref().unwrap_or("kernel"));
            says.note(Key::Correlation, record.correlation_id());
            for (name, value) in fields::kernel_arguments(self.group.process, record, whose) {
                says.note_value(name, &value);
            }
        });
    }

    fn write_counter(&mut self, packets: &mut Packets, record: Record<'_>, value: f64) {
        let track = self.plugin_counters.get(record.text_bytes()).copied().unwrap_or_else(|| {
            let track = packets.counter_track(self.group.track, &record.text(), false);
            *self.plugin_counters.entry(record.text_bytes().into()).or_insert(track)
        });
        packets.count(track, record.start_ns(), value);
    }

    /// An instant for each domain, at the process's last event.
    fn write_ledger(&mut self, packets: &mut Packets) {
        let span = Span { start: self.last_ns, end: self.last_ns };
        for account in self.group.process.ledger().accounts {
            let track = self.notes.place(packets, span);
            packets.slice(track, span, |says| {
                says.named(Category::LEDGER, &format!("ledger: {}", account.domain));
                let counts = [
                    ("seen", account.seen),
                    ("recorded", account.recorded),
                    ("dropped", account.dropped()),
                    ("not_finished", account.unfinished),
                ];
                for (name, count) in counts {
                    says.note_value(name, &Value::Unsigned(count));
                }
                for (reason, count) in &account.reasons {
                    let phrase = format!("{count} {reason}");
                    let name = format!("reason_{}", reason.id());
                    says.note_value(&name, &Value::Text(phrase.as_str().into()));
                }
            });
        }
    }
}
