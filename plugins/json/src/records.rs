//! Records as the objects of rocprofv3's `buffer_records`. What that has no field for comes after its
//! fields, under names of ours.

use std::collections::BTreeMap;
use std::path::Path;

use rocscope_export_kit::{
    CallStream, CallStreams, Event, GpuWork, Kinds, StreamUse, fields, names, renamed,
};
use rocscope_plugin::description::Section;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Dim3, OwnedRecord};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::json;

use crate::spool::Spool;

/// How many ranges' texts are known to be among the new names of kernels. Past that one may be repeated.
const REMEMBERED_RENAMES: usize = 64 * 1024;

/// What every record begins with, and then what is particular to its kind.
#[derive(Serialize)]
struct Object<Body> {
    /// The size of a C struct, which there is none of here.
    size: u8,
    kind: usize,
    operation: usize,
    correlation_id: Correlation,
    thread_id: u32,
    start_timestamp: u64,
    end_timestamp: u64,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
struct Correlation {
    internal: u64,
    external: u64,
    ancestor: u64,
}

#[derive(Serialize)]
struct Call {
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_id: Option<Handle>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    injected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Vec<serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
}

#[derive(Serialize)]
struct Kernel {
    dispatch_info: DispatchInfo,
    #[serde(flatten)]
    origin: Origin,
}

/// Where a kernel or a copy came from.
#[derive(Serialize)]
struct Origin {
    stream_id: Handle,
    graph_exec_id: u64,
    graph_node_id: u64,
    #[serde(flatten)]
    work: GpuWork,
}

#[derive(Serialize)]
struct DispatchInfo {
    size: u8,
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: u64,
    dispatch_id: u64,
    private_segment_size: u32,
    group_segment_size: u32,
    workgroup_size: Sizes,
    grid_size: Sizes,
}

#[derive(Serialize)]
struct Copy {
    dst_agent_id: Handle,
    src_agent_id: Handle,
    bytes: u64,
    #[serde(flatten)]
    origin: Origin,
}

/// The form that ids have.
#[derive(Serialize)]
struct Handle {
    handle: u64,
}

#[derive(Serialize)]
struct Sizes {
    x: u32,
    y: u32,
    z: u32,
}

#[derive(Serialize)]
struct Pair<'a> {
    key: u64,
    value: &'a str,
}

pub(crate) struct Lists {
    /// The lists of `buffer_records`, by the index of their section.
    pub(crate) sections: BTreeMap<usize, (Section, Spool)>,
    /// Marks' and ranges' texts, by correlation id.
    pub(crate) messages: Spool,
    /// Kernels' new names, by external id.
    pub(crate) renames: Spool,
    pub(crate) plugin_events: Spool,
    pub(crate) pauses: Spool,
    pub(crate) faults: Spool,
    process: Process,
    renaming_ranges: FxHashSet<u64>,
    stream_uses: FxHashMap<Operation, Option<StreamUse>>,
    /// While one of HIP's calls waits for its stream, the later ones wait behind it and keep their order.
    streams: CallStreams<OwnedRecord>,
}

impl Lists {
    pub(crate) fn new(process: Process, path: &Path) -> Self {
        let list = |section: Section| (section.index, (section, Spool::new(path)));
        Self {
            sections: Section::all().into_iter().map(list).collect(),
            messages: Spool::new(path),
            renames: Spool::new(path),
            plugin_events: Spool::new(path),
            pauses: Spool::new(path),
            faults: Spool::new(path),
            process,
            renaming_ranges: FxHashSet::default(),
            stream_uses: FxHashMap::default(),
            streams: CallStreams::new(process),
        }
    }

    pub(crate) fn write(
        &mut self,
        kinds: &mut Kinds,
        record: Record<'_>,
        event: &Event,
    ) -> Result<()> {
        if self.streams.observe(record, event) {
            while let Some((held, stream)) = self.streams.release() {
                self.add(kinds, held.as_record(), 0, call(held.as_record(), stream))?;
            }
        }
        match event {
            Event::Call => self.add_call(kinds, record),
            Event::Marker(marker) => {
                if let Some(message) = marker.message(record) {
                    self.messages.add(&Pair { key: record.correlation_id(), value: &message })?;
                }
                self.add(kinds, record, 0, call(record, None))
            }
            Event::Kernel(dispatch) => {
                let external_id = self.rename(record, dispatch.range_id)?;
                self.add(kinds, record, external_id, kernel(dispatch))
            }
            Event::Copy(copy) => {
                let body = Copy {
                    dst_agent_id: handle(copy.destination_agent_id),
                    src_agent_id: handle(copy.source_agent_id),
                    bytes: copy.bytes,
                    origin: origin(copy.into()),
                };
                self.add(kinds, record, 0, body)
            }
            Event::Allocation(allocation) => {
                let mut body = json!({
                    "agent_id": handle(allocation.agent_id),
                    "address": format!("{:#018x}", allocation.address.0),
                    "allocation_size": allocation.bytes,
                    "range_id": allocation.range_id,
                });
                // Scripts sum the sizes, so a free has its own under another name.
                if names::is_free(record.operation()) {
                    body["allocation_size"] = 0.into();
                    body["freed_size"] = allocation.bytes.into();
                }
                self.add(kinds, record, 0, body)
            }
            Event::Scratch(scratch) => {
                let body = json!({
                    "agent_id": handle(scratch.agent_id),
                    "queue_id": handle(scratch.queue_id),
                    "flags": scratch.flags,
                    "allocation_size": scratch.bytes,
                });
                self.add(kinds, record, 0, body)
            }
            Event::Barrier(barrier) => {
                self.add(kinds, record, 0, with_handles(fields::barrier(barrier)))
            }
            Event::GraphLaunch(launch) => {
                self.add(kinds, record, 0, with_handles(fields::graph_launch(launch)))
            }
            Event::Collective(collective) => {
                self.add(kinds, record, 0, fields::members(fields::collective(collective)))
            }
            Event::KernelArguments(whose) => {
                let fields = fields::kernel_arguments(self.process, record, whose);
                self.add(kinds, record, 0, fields::members(fields))
            }
            Event::Fault => {
                let mut object = own_object(record.operation().name(), record);
                object["description"] = record.text().into();
                self.faults.add(&object)
            }
            Event::Plugin(plugin_event) => {
                let mut object = own_object(plugin_event.word(), record);
                object["name"] = record.text().into();
                if let Some(value) = plugin_event.value() {
                    object["value"] = value.into();
                }
                self.plugin_events.add(&object)
            }
            Event::Recording => self.pauses.add(&own_object(record.operation().name(), record)),
            Event::Definition => Ok(()),
        }
    }

    /// Adds the calls that are still waiting for their streams.
    pub(crate) fn drain(&mut self, kinds: &mut Kinds) -> Result<()> {
        while let Some((held, stream)) = self.streams.release_oldest() {
            self.add(kinds, held.as_record(), 0, call(held.as_record(), stream))?;
        }
        Ok(())
    }

    fn add_call(&mut self, kinds: &mut Kinds, record: Record<'_>) -> Result<()> {
        let function = record.operation();
        let usage = *self.stream_uses.entry(function).or_insert_with(|| StreamUse::of(function));
        match usage.map(|usage| self.streams.of_call(record, usage)) {
            None => self.add(kinds, record, 0, call(record, None)),
            Some(CallStream::Settled(stream)) if !self.streams.is_holding() => {
                self.add(kinds, record, 0, call(record, stream))
            }
            Some(stream) => {
                self.streams.hold(stream, record.to_owned());
                Ok(())
            }
        }
    }

    /// Adds a record to the list of its section.
    fn add(
        &mut self,
        kinds: &mut Kinds,
        record: Record<'_>,
        external: u64,
        body: impl Serialize,
    ) -> Result<()> {
        let section = Section::of(record.operation());
        let (_, list) = section
            .and_then(|section| self.sections.get_mut(&section.index))
            .ok_or_else(|| format!("{} has no list in the JSON", record.operation()))?;
        let [kind, operation] = kinds.numbers(record);
        let ancestor = record.parent_id().unwrap_or(0);
        list.add(&Object {
            size: 0,
            kind,
            operation,
            correlation_id: Correlation { internal: record.correlation_id(), external, ancestor },
            thread_id: record.thread(),
            start_timestamp: record.start_ns(),
            end_timestamp: record.end_ns(),
            body,
        })
    }

    /// Lists the name that `--kernel-rename` gave a kernel, and returns its external id, or 0.
    fn rename(&mut self, kernel: Record<'_>, range_id: u64) -> Result<u64> {
        let Some(name) = renamed(kernel) else { return Ok(0) };
        if self.renaming_ranges.len() > REMEMBERED_RENAMES {
            self.renaming_ranges.clear();
        }
        if self.renaming_ranges.insert(range_id) {
            self.renames.add(&Pair { key: range_id, value: &name })?;
        }
        Ok(range_id)
    }
}

fn call(record: Record<'_>, stream: Option<u64>) -> Call {
    let shown = |value: Value| match value {
        Value::Text(rocscope_plugin::Text(Some(text))) => text,
        other => other.to_string(),
    };
    let argument = |it: rocscope_plugin::Argument| {
        let mut object = json!({ "type": it.c_type, "name": it.name, "value": shown(it.value) });
        if let Some(written) = it.written {
            object["written"] = shown(written).into();
        }
        object
    };
    Call {
        stream_id: stream.map(handle),
        injected: record.is_injected_failure(),
        error: record.error().map(|error| error.to_string()),
        args: record.arguments().map(|arguments| arguments.map(argument).collect()),
        result: record.result().filter(|result| *result != Value::Void).map(shown),
    }
}

fn kernel(dispatch: &Dispatch) -> Kernel {
    let sizes = |Dim3 { x, y, z }| Sizes { x, y, z };
    Kernel {
        dispatch_info: DispatchInfo {
            size: 0,
            agent_id: handle(dispatch.agent_id),
            queue_id: handle(dispatch.queue_id),
            kernel_id: dispatch.kernel_id,
            dispatch_id: dispatch.id,
            private_segment_size: dispatch.private_segment_bytes,
            group_segment_size: dispatch.group_segment_bytes,
            workgroup_size: sizes(dispatch.workgroup_work_items),
            grid_size: sizes(dispatch.grid_work_items),
        },
        origin: origin(dispatch.into()),
    }
}

fn origin(work: GpuWork) -> Origin {
    let [graph_exec_id, graph_node_id] = work.graph_exec_and_node_id();
    Origin { stream_id: handle(work.stream_id), graph_exec_id, graph_node_id, work }
}

/// An object of fields, in which the ids that rocprofv3 has as handles are handles.
fn with_handles(fields: impl IntoIterator<Item = fields::Field>) -> serde_json::Value {
    let mut object = fields::members(fields);
    for name in ["agent_id", "queue_id", "stream_id", "source_queue_id", "graph_exec_id"] {
        if let Some(id) = object.get_mut(name) {
            *id = json!({ "handle": id.take() });
        }
    }
    object
}

/// A record for one of the lists under `rocscope`, where kinds are words.
fn own_object(kind: &str, record: Record<'_>) -> serde_json::Value {
    json!({
        "kind": kind,
        "thread_id": record.thread(),
        "start_timestamp": record.start_ns(),
        "end_timestamp": record.end_ns(),
    })
}

fn handle(id: impl Into<u64>) -> Handle {
    Handle { handle: id.into() }
}
