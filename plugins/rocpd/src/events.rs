//! Records as rows. Each has one in `rocpd_event`, and one in the table of its kind.

use rocscope_export_kit::{
    Event, GpuWork, Marker, PluginEvent, StreamIds, describe, fields, names, renamed,
};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Barrier, Dim3, GraphSpan};
use rusqlite::{Connection, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::json;

use crate::inserter::Inserter;
use crate::schema::Identity;
use crate::strings::Strings;

/// The position of a call's result among its arguments.
const RESULT: i64 = -1;

/// What the rows refer to, each of which needs a row of its own for them to show in the views.
#[derive(Default)]
pub(crate) struct Used {
    pub(crate) threads: FxHashSet<u32>,
    pub(crate) kernels: FxHashSet<u64>,
    pub(crate) queues: FxHashSet<u64>,
    pub(crate) streams: FxHashSet<u64>,
    /// By thread and name, each with its id.
    pub(crate) tracks: FxHashMap<(u32, u64), u64>,
    /// Plugins' counters by name, each with its id.
    pub(crate) counters: FxHashMap<String, u64>,
    /// Each with what its events have in `call_stack`.
    pub(crate) stacks: FxHashMap<StackId, String>,
    pub(crate) lacks_range_texts: bool,
    pub(crate) last_ns: u64,
}

/// The `extdata` of a marker's event.
#[derive(Serialize)]
struct Message<'a> {
    message: &'a str,
}

/// What an allocation and a change of scratch memory have in their one table.
struct MemoryChange {
    agent: Option<u64>,
    level: &'static str,
    address: u64,
    size: u64,
    queue: u64,
    extdata: serde_json::Value,
}

pub(crate) struct Events {
    process: Process,
    pub(crate) used: Used,
    pub(crate) strings: Strings,
    last_event: u64,
    streams: StreamIds,
    event: Inserter,
    arg: Inserter,
    region: Inserter,
    sample: Inserter,
    pmc_event: Inserter,
    kernel: Inserter,
    copy: Inserter,
    allocation: Inserter,
    barrier: Inserter,
    graph_launch: Inserter,
}

impl Events {
    pub(crate) fn new(process: Process, identity: &Identity) -> Self {
        let table = |name, columns: &str| identity.inserter(name, columns);
        let spanned = |name, rest| table(name, &format!("tid, start, end, event_id, {rest}"));
        Self {
            process,
            used: Used::default(),
            strings: Strings::new(identity),
            last_event: 0,
            streams: StreamIds::default(),
            event: table("event", "category_id, stack_id, parent_stack_id, call_stack, extdata"),
            arg: table("arg", "event_id, position, type, name, value, extdata"),
            region: spanned("region", "name_id"),
            sample: table("sample", "track_id, timestamp, event_id"),
            pmc_event: table("pmc_event", "event_id, pmc_id, value"),
            kernel: spanned(
                "kernel_dispatch",
                "stream_id, region_name_id, graph_exec_id, graph_node_id, extdata, \
                 agent_id, kernel_id, dispatch_id, queue_id, \
                 private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, \
                 workgroup_size_z, grid_size_x, grid_size_y, grid_size_z",
            ),
            copy: spanned(
                "memory_copy",
                "stream_id, region_name_id, graph_exec_id, graph_node_id, extdata, \
                 name_id, dst_agent_id, dst_address, src_agent_id, src_address, size",
            ),
            allocation: spanned(
                "memory_allocate",
                "agent_id, type, level, address, size, queue_id, stream_id, extdata",
            ),
            barrier: spanned(
                "hip_event",
                "name_id, agent_id, queue_id, stream_id, hip_event_handle, source_queue_id, extdata",
            ),
            graph_launch: spanned(
                "graph_launch",
                "agent_id, queue_id, graph_exec_id, kernel_dispatch_count, extdata",
            ),
        }
    }

    pub(crate) fn write(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        event: &Event,
    ) -> Result<()> {
        match event {
            Event::Call => self.write_call(database, record),
            Event::Marker(Marker::Mark)
            | Event::Plugin(PluginEvent::Instant | PluginEvent::Finding)
            | Event::Fault => self.write_instant(database, record, &record.text()),
            Event::Marker(Marker::PushedRange) => {
                self.strings.add_range(record.correlation_id(), &record.text());
                self.write_region(database, record, Some(&record.text()))
            }
            Event::Marker(Marker::StartedRange) | Event::Plugin(PluginEvent::Range) => {
                self.write_region(database, record, Some(&record.text()))
            }
            Event::Marker(Marker::OtherCall) => self.write_region(database, record, None),
            Event::Plugin(PluginEvent::Counter(value)) => {
                self.write_counter(database, record, *value)
            }
            Event::Kernel(dispatch) => self.write_kernel(database, record, dispatch),
            Event::Copy(copy) => self.write_copy(database, record, copy),
            Event::Allocation(allocation) => {
                self.write_memory(database, record, &allocation_change(record, allocation))
            }
            Event::Scratch(scratch) => {
                let change = MemoryChange {
                    agent: Some(scratch.agent_id.into()),
                    level: "SCRATCH",
                    address: 0,
                    size: scratch.bytes,
                    queue: scratch.queue_id.into(),
                    extdata: json!({ "flags": scratch.flags.to_string() }),
                };
                self.write_memory(database, record, &change)
            }
            Event::Barrier(barrier) => self.write_barrier(database, record, barrier),
            Event::GraphLaunch(launch) => self.write_graph_launch(database, record, launch),
            Event::Collective(collective) => {
                self.write_fields(database, record, fields::collective(collective))
            }
            Event::KernelArguments(whose) => {
                let fields = fields::kernel_arguments(self.process, record, whose);
                self.write_fields(database, record, fields)
            }
            Event::Recording => self.write_instant(database, record, record.operation().name()),
            Event::Definition => {
                self.streams.define(record);
                Ok(())
            }
        }
    }

    pub(crate) fn flush(&mut self, database: &Connection) -> Result<()> {
        let Self { event, arg, region, sample, pmc_event, kernel, copy, allocation, .. } = self;
        let all = [event, arg, region, sample, pmc_event, kernel, copy, allocation];
        all.into_iter()
            .chain([&mut self.barrier, &mut self.graph_launch])
            .try_for_each(|table| table.flush(database))
    }

    /// Writes a record's event. Gives the ids of its category and name, and the values that a row
    /// with a start and an end begins with.
    #[inline]
    fn write_event(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        message: Option<&str>,
    ) -> Result<([u64; 2], [u64; 4])> {
        let (operation, correlation) = (record.operation(), record.correlation_id());
        let words = match self.strings.of_operations.get(&operation) {
            Some(words) => *words,
            None => {
                let kind = self.strings.id(database, names::kind(operation))?;
                let name = self.strings.id(database, describe::operation(record))?;
                *self.strings.of_operations.entry(operation).or_insert([kind, name])
            }
        };
        // GPU work has its launch's id, and is also that launch's child.
        let is_gpu_work = matches!(
            record.domain(),
            Domain::KernelDispatch | Domain::Dependency | Domain::Collective
        ) || operation == MemoryOp::Copy;
        let parent = if is_gpu_work { correlation } else { record.parent_id().unwrap_or(0) };
        let call_stack = record.stack().map_or("{}", |stack| {
            let known = self.used.stacks.entry(stack);
            known.or_insert_with(|| call_stack(self.process, stack)).as_str()
        });
        self.event.add(database, |row| {
            row.numbers([words[0], correlation, parent]).text(call_stack);
            match message {
                Some(message) => row.json(&Message { message }),
                None => row.text("{}"),
            };
        })?;
        // SQLite numbers the rows alike.
        self.last_event += 1;
        self.used.threads.insert(record.thread());
        self.used.last_ns = self.used.last_ns.max(record.end_ns());
        Ok((words, [record.thread().into(), record.start_ns(), record.end_ns(), self.last_event]))
    }

    #[inline]
    fn write_region(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        message: Option<&str>,
    ) -> Result<()> {
        let ([_, name], span) = self.write_event(database, record, message)?;
        self.region.add(database, |row| _ = row.numbers(span).numbers([name]))
    }

    /// Writes a kind that rocpd has no table for as a region, with its fields as arguments.
    fn write_fields(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        fields: impl IntoIterator<Item = fields::Field>,
    ) -> Result<()> {
        self.write_region(database, record, None)?;
        for (position, (name, value)) in (0..).zip(fields) {
            if value != Value::Void {
                self.write_argument(database, record, (position, "", name), value)?;
            }
        }
        Ok(())
    }

    /// Barriers that are not of HIP's events share their table, under a category of their own.
    fn write_barrier(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        barrier: &Barrier,
    ) -> Result<()> {
        let ([_, name], span) = self.write_event(database, record, None)?;
        let extdata = fields::members(fields::barrier(barrier));
        self.used.queues.insert(barrier.queue_id.into());
        self.used.streams.insert(barrier.stream_id);
        self.barrier.add(database, |row| {
            row.numbers(span).numbers([name, barrier.agent_id.into(), barrier.queue_id.into()]);
            row.numbers([barrier.stream_id, barrier.event.0]);
            row.optional(extdata["source_queue_id"].as_u64()).json(&extdata);
        })
    }

    fn write_graph_launch(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        launch: &GraphSpan,
    ) -> Result<()> {
        let (_, span) = self.write_event(database, record, None)?;
        let numbers = [launch.agent_id, launch.queue_id, launch.graph.graph_id, launch.kernels];
        self.used.queues.insert(launch.queue_id.into());
        self.graph_launch.add(database, |row| {
            row.numbers(span).numbers(numbers.map(u64::from));
            row.json(&fields::members(fields::graph_launch(launch)));
        })
    }

    fn write_call(&mut self, database: &Connection, record: Record<'_>) -> Result<()> {
        self.write_region(database, record, None)?;
        let result = record.result().or_else(|| record.error()).filter(|it| *it != Value::Void);
        for (position, argument) in (0..).zip(record.arguments().into_iter().flatten()) {
            let declared = (position, argument.c_type, argument.name);
            self.write_argument(database, record, declared, argument.value)?;
        }
        for (name, value) in fields::call_effects(record) {
            self.write_argument(database, record, (RESULT, "", &name), value)?;
        }
        result
            .map_or(Ok(()), |it| self.write_argument(database, record, (RESULT, "", "retval"), it))
    }

    fn write_argument(
        &mut self,
        database: &Connection,
        call: Record<'_>,
        (position, c_type, name): (i64, &str, &str),
        value: Value,
    ) -> Result<()> {
        let stream = match value {
            Value::Address(address) if c_type == "hipStream_t" => self.streams.at(address, call),
            _ => None,
        };
        self.arg.add(database, |row| {
            row.numbers([self.last_event, position.cast_unsigned()]).text(c_type).text(name);
            row.maybe_text(fields::as_text(value).as_deref());
            match stream {
                Some(id) => row.json(&json!({ "stream_id": id })),
                None => row.text("{}"),
            };
        })
    }

    fn write_instant(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        text: &str,
    ) -> Result<()> {
        let ([category, _], _) = self.write_event(database, record, Some(text))?;
        self.write_sample(database, record, category)
    }

    fn write_counter(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        value: f64,
    ) -> Result<()> {
        let name = record.text();
        self.write_event(database, record, Some(&name))?;
        let next = self.used.counters.len() as u64 + 1;
        let id = *self.used.counters.entry(name.to_string()).or_insert(next);
        self.pmc_event.add(database, |row| _ = row.numbers([self.last_event, id]).real(value))?;
        let track_name = self.strings.id(database, &name)?;
        self.write_sample(database, record, track_name)
    }

    /// Puts the last event on its thread's track whose name is the string with this id.
    fn write_sample(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        track_name: u64,
    ) -> Result<()> {
        let next = self.used.tracks.len() as u64 + 1;
        let track = *self.used.tracks.entry((record.thread(), track_name)).or_insert(next);
        self.sample
            .add(database, |row| _ = row.numbers([track, record.start_ns(), self.last_event]))
    }

    fn write_kernel(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        dispatch: &Dispatch,
    ) -> Result<()> {
        let (_, span) = self.write_event(database, record, None)?;
        let work = GpuWork::from(dispatch);
        let region = self.region_name(database, record, &work)?;
        self.used.kernels.insert(dispatch.kernel_id);
        self.used.queues.insert(dispatch.queue_id.into());
        let sizes = |size: Dim3| [size.x, size.y, size.z].map(u64::from);
        self.kernel.add(database, |row| {
            row.numbers(span)
                .numbers([work.stream_id, region])
                .numbers(work.graph_exec_and_node_id())
                .json(&work)
                .numbers([dispatch.agent_id.into(), dispatch.kernel_id, dispatch.id])
                .numbers([dispatch.queue_id, dispatch.private_segment_bytes].map(u64::from))
                .numbers([dispatch.group_segment_bytes.into()])
                .numbers(sizes(dispatch.workgroup_work_items))
                .numbers(sizes(dispatch.grid_work_items));
        })
    }

    fn write_copy(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        copy: &MemoryCopy,
    ) -> Result<()> {
        let (_, span) = self.write_event(database, record, None)?;
        let work = GpuWork::from(copy);
        let region = self.region_name(database, record, &work)?;
        let name = self.strings.id(database, names::direction(copy.direction))?;
        self.copy.add(database, |row| {
            row.numbers(span)
                .numbers([work.stream_id, region])
                .numbers(work.graph_exec_and_node_id())
                .json(&work)
                .numbers([name, copy.destination_agent_id.into(), copy.destination.0])
                .numbers([copy.source_agent_id.into(), copy.source.0, copy.bytes]);
        })
    }

    /// The string with the text of the range around some work. If that range has not ended yet, its id
    /// stands there negated until the process is over.
    #[inline]
    fn region_name(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        work: &GpuWork,
    ) -> Result<u64> {
        self.used.streams.insert(work.stream_id);
        match renamed(record) {
            None if work.range_id != 0 => {
                let text = self.strings.of_range(database, work.range_id)?;
                self.used.lacks_range_texts |= text.is_none();
                Ok(text.unwrap_or(work.range_id.wrapping_neg()))
            }
            text => self.strings.id(database, &text.unwrap_or_default()),
        }
    }

    fn write_memory(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        change: &MemoryChange,
    ) -> Result<()> {
        let kind = match record.operation() {
            operation if operation == MemoryOp::ScratchReclaim => "RECLAIM",
            operation if names::is_free(operation) => "FREE",
            _ => "ALLOC",
        };
        let (_, span) = self.write_event(database, record, None)?;
        self.used.queues.insert(change.queue);
        self.allocation.add(database, |row| {
            row.numbers(span).optional(change.agent).text(kind).text(change.level);
            row.numbers([change.address, change.size, change.queue, 0]).json(&change.extdata);
        })
    }
}

/// The stack's id and site. Its frames would take kilobytes in each row, so they stand apart.
fn call_stack(process: Process, stack: StackId) -> String {
    let site = process.site(stack).unwrap_or_default();
    json!({ "id": stack.get(), "function": site.function, "file": site.file, "line": site.line })
        .to_string()
}

fn allocation_change(record: Record<'_>, allocation: &Allocation) -> MemoryChange {
    let operation = record.operation();
    let is_free = names::is_free(operation);
    let is_virtual = operation == MemoryOp::VirtualAllocate || operation == MemoryOp::VirtualFree;
    // Queries sum the sizes, so a free has its own under another name.
    let (size, freed_size) = if is_free { (0, allocation.bytes) } else { (allocation.bytes, 0) };
    MemoryChange {
        agent: (!is_free).then_some(allocation.agent_id.into()),
        level: if is_virtual { "VIRTUAL" } else { "REAL" },
        address: allocation.address.0,
        size,
        queue: 0,
        extdata: json!({ "range_id": allocation.range_id, "freed_size": freed_size }),
    }
}
