//! Records as the objects of rocprofv3's `buffer_records`. What that has no field for comes after its
//! fields, under names of ours.

use std::path::Path;

use rocscope_export_kit::{GpuWork, describe, names, renamed};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Counter, Dim3, Scratch, Text};
use rustc_hash::FxHashSet;

use crate::kinds::Kinds;
use crate::spool::{Members, Spool};

/// How many ranges' texts are known to be among the new names of kernels. Past that one may be repeated.
const REMEMBERED_RENAMES: usize = 64 * 1024;

pub(crate) struct Lists {
    pub(crate) kernel_dispatch: Spool,
    pub(crate) hip_api: Spool,
    pub(crate) hsa_api: Spool,
    pub(crate) marker_api: Spool,
    pub(crate) memory_copy: Spool,
    pub(crate) memory_allocation: Spool,
    pub(crate) scratch_memory: Spool,
    /// Marks' and ranges' texts, by correlation id.
    pub(crate) messages: Spool,
    /// Kernels' new names, by external id.
    pub(crate) renames: Spool,
    pub(crate) plugin_events: Spool,
    pub(crate) pauses: Spool,
    renaming_ranges: FxHashSet<u64>,
}

impl Lists {
    pub(crate) fn new(path: &Path) -> Self {
        let list = || Spool::new(path);
        Self {
            kernel_dispatch: list(),
            hip_api: list(),
            hsa_api: list(),
            marker_api: list(),
            memory_copy: list(),
            memory_allocation: list(),
            scratch_memory: list(),
            messages: list(),
            renames: list(),
            plugin_events: list(),
            pauses: list(),
            renaming_ranges: FxHashSet::default(),
        }
    }

    pub(crate) fn write(&mut self, kinds: &mut Kinds, record: Record<'_>) -> Result<()> {
        match record.domain() {
            Domain::Hip => self.hip_api.add(|json| call(json, kinds, record)),
            Domain::Hsa => self.hsa_api.add(|json| call(json, kinds, record)),
            Domain::Marker => {
                if let Some(message) = names::message(record) {
                    self.messages.add(|json| pair(json, record.correlation_id(), &message))?;
                }
                self.marker_api.add(|json| call(json, kinds, record))
            }
            Domain::KernelDispatch => self.write_kernel(kinds, record),
            Domain::Memory => self.write_memory(kinds, record),
            Domain::Plugin => self.plugin_events.add(|json| {
                json.text(r#""kind":"#, record.operation().name().trim_start_matches("plugin-"));
                times(json.text(r#","name":"#, &record.text()), record);
                if let Some(counter) = record.payload::<Counter>() {
                    json.raw(r#","value":"#)
                        .raw(&serde_json::Value::from(counter.value).to_string());
                }
            }),
            _ => describe::pause(record).map_or(Ok(()), |change| {
                self.pauses.add(|json| times(json.text(r#""kind":"#, change), record))
            }),
        }
    }

    fn write_kernel(&mut self, kinds: &mut Kinds, record: Record<'_>) -> Result<()> {
        let Some(dispatch) = record.payload::<Dispatch>() else { return Ok(()) };
        let new_name = renamed(record);
        if let Some(name) = &new_name
            && self.renaming_ranges.insert(dispatch.range_id)
        {
            self.renames.add(|json| pair(json, dispatch.range_id, name))?;
            if self.renaming_ranges.len() > REMEMBERED_RENAMES {
                self.renaming_ranges.clear();
            }
        }
        self.kernel_dispatch.add(|json| {
            head(json, kinds, record, new_name.map_or(0, |_| dispatch.range_id));
            json.handle(r#","dispatch_info":{"size":0,"agent_id":"#, dispatch.agent_id)
                .handle(r#","queue_id":"#, dispatch.queue_id)
                .number(r#","kernel_id":"#, dispatch.kernel_id)
                .number(r#","dispatch_id":"#, dispatch.id)
                .number(r#","private_segment_size":"#, dispatch.private_segment_bytes)
                .number(r#","group_segment_size":"#, dispatch.group_segment_bytes);
            sizes(json.raw(r#","workgroup_size":"#), dispatch.workgroup_work_items);
            sizes(json.raw(r#","grid_size":"#), dispatch.grid_work_items);
            json.handle(r#"},"stream_id":"#, dispatch.stream_id);
            GpuWork::from(&dispatch).write_json(json.0);
        })
    }

    fn write_memory(&mut self, kinds: &mut Kinds, record: Record<'_>) -> Result<()> {
        if let Some(copy) = record.payload::<MemoryCopy>() {
            self.memory_copy.add(|json| {
                head(json, kinds, record, 0);
                json.handle(r#","dst_agent_id":"#, copy.destination_agent_id)
                    .handle(r#","src_agent_id":"#, copy.source_agent_id)
                    .number(r#","bytes":"#, copy.bytes)
                    .handle(r#","stream_id":"#, copy.stream_id);
                GpuWork::from(&copy).write_json(json.0);
            })
        } else if let Some(allocation) = record.payload::<Allocation>() {
            // Scripts sum the sizes, so a free has its own under another name.
            let size = match names::is_free(record.operation()) {
                true => r#","allocation_size":0,"freed_size":"#,
                false => r#","allocation_size":"#,
            };
            self.memory_allocation.add(|json| {
                head(json, kinds, record, 0);
                json.handle(r#","agent_id":"#, allocation.agent_id)
                    .text(r#","address":"#, &format!("{:#018x}", allocation.address.0))
                    .number(size, allocation.bytes)
                    .number(r#","range_id":"#, allocation.range_id);
            })
        } else if let Some(scratch) = record.payload::<Scratch>() {
            self.scratch_memory.add(|json| {
                head(json, kinds, record, 0);
                json.handle(r#","agent_id":"#, scratch.agent_id)
                    .handle(r#","queue_id":"#, scratch.queue_id)
                    .number(r#","flags":"#, scratch.flags)
                    .number(r#","allocation_size":"#, scratch.bytes);
            })
        } else {
            Ok(())
        }
    }
}

/// What every record begins with. `size` is that of a C struct, which there is none of here.
fn head(json: &mut Members<'_>, kinds: &mut Kinds, record: Record<'_>, external_id: u64) {
    let [kind, operation] = kinds.numbers(record);
    json.number(r#""size":0,"kind":"#, kind)
        .number(r#","operation":"#, operation)
        .number(r#","correlation_id":{"internal":"#, record.correlation_id())
        .number(r#","external":"#, external_id)
        .number(r#","ancestor":"#, record.parent_id().unwrap_or(0));
    times(json.raw("}"), record);
}

fn times(json: &mut Members<'_>, record: Record<'_>) {
    json.number(r#","thread_id":"#, record.thread())
        .number(r#","start_timestamp":"#, record.start_ns())
        .number(r#","end_timestamp":"#, record.end_ns());
}

fn call(json: &mut Members<'_>, kinds: &mut Kinds, record: Record<'_>) {
    head(json, kinds, record, 0);
    if let Some(error) = record.error() {
        json.text(r#","error":"#, &error.to_string());
    }
    let Some(arguments) = record.arguments() else { return };
    let shown = |value: Value| match value {
        Value::Text(Text(Some(text))) => text,
        other => other.to_string(),
    };
    json.raw(r#","args":["#);
    for (position, argument) in arguments.enumerate() {
        json.raw(if position == 0 { "" } else { "," })
            .text(r#"{"type":"#, argument.c_type)
            .text(r#","name":"#, argument.name)
            .text(r#","value":"#, &shown(argument.value))
            .raw("}");
    }
    json.raw("]");
    if let Some(result) = record.result().filter(|result| *result != Value::Void) {
        json.text(r#","result":"#, &shown(result));
    }
}

fn pair(json: &mut Members<'_>, key: u64, value: &str) {
    json.number(r#""key":"#, key).text(r#","value":"#, value);
}

fn sizes(json: &mut Members<'_>, size: Dim3) {
    json.number(r#"{"x":"#, size.x).number(r#","y":"#, size.y).number(r#","z":"#, size.z).raw("}");
}
