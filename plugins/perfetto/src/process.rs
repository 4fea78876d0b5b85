//! One process's group of tracks, and which of them takes each record.

use std::cmp::Reverse;

use rocscope_export_kit::{AgentLabels, GivenNames, Options, describe};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Counter, OwnedRecord};
use rustc_hash::FxHashMap;

use crate::SystemIds;
use crate::gpu::GpuTracks;
use crate::layout::{Lanes, Span};
use crate::memory::MemoryTracks;
use crate::packets::{Category, Key, Packets, Sequence, Track};
use crate::threads::ThreadTracks;

/// What a process's tracks hang from, and are named with.
pub(crate) struct Group {
    pub(crate) process: Process,
    pub(crate) track: Track,
    /// The process id that Perfetto is told.
    pub(crate) pid: u32,
    pub(crate) names: GivenNames,
    pub(crate) agents: AgentLabels,
}

impl Group {
    /// Such as `Agent 2 (left)`.
    pub(crate) fn agent_name(&mut self, id: u64) -> String {
        with_given(self.agents.label(id), self.names.agents.get(&id))
    }
}

pub(crate) fn with_given(label: &str, given: Option<&String>) -> String {
    given.map_or_else(|| label.to_owned(), |given| format!("{label} ({given})"))
}

/// One process's part of the trace.
pub struct ProcessTracks {
    group: Group,
    sequence: Sequence,
    threads: ThreadTracks,
    gpus: GpuTracks,
    memory: MemoryTracks,
    started_ranges: Lanes,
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
            group: Group { process, track, pid, names: GivenNames::of(process), agents },
            sequence: packets.sequence,
            threads: ThreadTracks::default(),
            gpus: GpuTracks::new(options),
            memory: MemoryTracks::new(track),
            started_ranges: Lanes::new(track, "Started ranges"),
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
    pub(crate) fn write(&mut self, packets: &mut Packets, ids: &mut SystemIds, record: Record<'_>) {
        let Self { group, threads, gpus, .. } = self;
        self.last_ns = self.last_ns.max(record.end_ns());
        match record.domain() {
            Domain::Marker if record.operation() == MarkerCoreOp::RangeStartA => {
                let span = Span::of(record);
                let track = self.started_ranges.place(packets, span);
                packets.slice(track, span, |says| {
                    says.named(Category::Marker, &record.text());
                    says.note(Key::Correlation, record.correlation_id());
                    says.note(Key::Thread, record.thread());
                });
            }
            Domain::Hip | Domain::Hsa | Domain::Marker => {
                threads.write(packets, ids, group, &mut gpus.launches, record);
                if record.operation() == MarkerCoreOp::RangePushA {
                    gpus.projection.add_range(packets, record);
                }
            }
            Domain::KernelDispatch => gpus.write_kernel(packets, group, record),
            Domain::Memory => match record.payload::<MemoryCopy>() {
                Some(copy) => gpus.write_copy(packets, group, record, &copy),
                None => self.memory.write(packets, group, record),
            },
            Domain::Plugin => self.write_plugin_event(packets, record),
            _ => {
                if let Some(change) = describe::pause(record) {
                    let track = self.notes.place(packets, Span::of(record));
                    packets.slice(track, Span::of(record), |says| {
                        says.named(Category::Recording, change)
                    });
                }
            }
        }
    }

    pub(crate) fn end(mut self, packets: &mut Packets, ids: &mut SystemIds) {
        self.resume(packets);
        let unfinished = self.group.process.unfinished();
        let mut unfinished: Vec<Record<'_>> =
            unfinished.iter().map(OwnedRecord::as_record).collect();
        // As they would have ended: the innermost first.
        unfinished.sort_by_key(|record| Reverse((record.start_ns(), record.correlation_id())));
        unfinished.into_iter().for_each(|record| self.write(packets, ids, record));
        self.gpus.launches.drain(packets);
        self.gpus.projection.drain(packets);
        self.write_ledger(packets);
    }

    fn write_plugin_event(&mut self, packets: &mut Packets, record: Record<'_>) {
        if let Some(counter) = record.payload::<Counter>() {
            let track =
                self.plugin_counters.get(record.text_bytes()).copied().unwrap_or_else(|| {
                    let track = packets.counter_track(self.group.track, &record.text(), false);
                    *self.plugin_counters.entry(record.text_bytes().into()).or_insert(track)
                });
            return packets.count(track, record.start_ns(), counter.value);
        }
        let span = Span::of(record);
        let track = self.plugin_events.place(packets, span);
        packets.slice(track, span, |says| {
            says.named(Category::Plugin, &record.text());
            says.note(Key::Thread, record.thread());
        });
    }

    /// An instant for each domain, at the process's last event.
    fn write_ledger(&mut self, packets: &mut Packets) {
        let span = Span { start: self.last_ns, end: self.last_ns };
        for account in self.group.process.ledger().accounts {
            let track = self.notes.place(packets, span);
            packets.slice(track, span, |says| {
                says.named(Category::Ledger, &format!("ledger: {}", account.domain));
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
