//! The rows that are written once a process is over: who it was, what its events refer to, and what
//! it left undone.

use std::collections::BTreeSet;

use rocscope_export_kit::stacks::{FrameRow, frame_rows};
use rocscope_export_kit::{GivenNames, GpuWork, KernelNames, describe};
use rocscope_plugin::Process;
use rusqlite::{Connection, Result};
use serde_json::{Value, json};

use crate::events::Used;
use crate::inserter::Cells;
use crate::schema::Identity;

pub(crate) struct Facts<'a> {
    pub(crate) database: &'a Connection,
    pub(crate) identity: &'a Identity,
    pub(crate) process: Process,
    pub(crate) used: &'a Used,
    pub(crate) kernel_names: KernelNames,
}

impl Facts<'_> {
    pub(crate) fn write(&self) -> Result<()> {
        let names = GivenNames::of(self.process);
        self.write_process(&names)?;
        self.write_agents(&names)?;
        self.write_queues_and_streams(&names)?;
        self.write_code()?;
        self.write_tracks()?;
        self.write_frames()?;
        self.write_outcome()
    }

    /// Puts each range's text in the place of its negated id. One that the trace lacks has no text.
    pub(crate) fn name_regions(&self, empty: u64) -> Result<()> {
        let [strings, kernels, copies] =
            ["string", "kernel_dispatch", "memory_copy"].map(|name| self.identity.table(name));
        let update = |table| {
            format!(
                "UPDATE OR FAIL {table} SET region_name_id =
                    coalesce((SELECT string_id FROM named WHERE range_id = -region_name_id), {empty})
                 WHERE region_name_id < 0;"
            )
        };
        self.database.execute_batch(&format!(
            "CREATE TEMP TABLE texts AS
                SELECT stack_id AS range_id, json_extract(extdata, '$.message') AS text FROM (
                    SELECT stack_id, extdata FROM rocpd_event WHERE extdata != '{{}}'
                    UNION ALL SELECT json_extract(value, '$.stack_id'),
                        json_object('message', json_extract(value, '$.name'))
                    FROM rocpd_metadata WHERE CASE tag
                        WHEN 'rocscope_unfinished' THEN json_extract(value, '$.domain') = 'marker' END)
                WHERE -stack_id IN (SELECT region_name_id FROM {kernels} WHERE region_name_id < 0
                    UNION ALL SELECT region_name_id FROM {copies} WHERE region_name_id < 0);
             INSERT OR IGNORE INTO {strings} (string) SELECT text FROM texts;
             CREATE TEMP TABLE named (range_id INTEGER PRIMARY KEY, string_id INTEGER);
             INSERT OR IGNORE INTO named SELECT range_id, id FROM texts CROSS JOIN {strings} ON string = text;
             {} {}",
            update(&kernels),
            update(&copies),
        ))
    }

    fn write_process(&self, names: &GivenNames) -> Result<()> {
        let (process, Identity { node, node_hash, .. }) = (self.process, self.identity);
        let (host, info) = (process.host_name(), process.info());
        let owner = [*node, info.parent_pid.into(), info.pid];
        let columns = "id, hash, machine_id, hostname, system_name, hardware_name, release, version, domain_name";
        self.insert("info_node", columns, [()], |row, ()| {
            row.numbers([*node, *node_hash]).text(&host).text(&host).text("Linux").text("x86_64");
            row.text("").text("").text("");
        })?;
        let life = [process.start_ns(), self.used.last_ns.max(process.start_ns())];
        let columns = "id, nid, ppid, pid, init, fini, start, end, command, extdata";
        self.insert("info_process", columns, [()], |row, ()| {
            row.numbers([info.pid]).numbers(owner).numbers(life).numbers(life);
            row.text(&process.command().join(" ")).text(&describe::process(process).to_string());
        })?;
        let threads = self.used.threads.iter().map(|id| u64::from(*id));
        let threads: BTreeSet<u64> =
            threads.chain(names.threads.keys().copied()).chain([info.pid]).collect();
        self.insert("info_thread", "id, ppid, tid, name", threads, |row, id| {
            row.numbers([id, info.parent_pid.into(), id]);
            row.maybe_text(names.threads.get(&id).map(String::as_str));
        })
    }

    fn write_agents(&self, names: &GivenNames) -> Result<()> {
        let columns = "id, absolute_index, logical_index, type_index, uuid, \
            name, model_name, vendor_name, product_name, type, user_name, extdata";
        self.insert("info_agent", columns, self.process.agents(), |row, agent| {
            let all = describe::agent(self.process, &agent);
            copy(row, &all, "node_id node_id logical_node_id logical_node_type_id device_id");
            copy(row, &all, "name model_name vendor_name product_name");
            row.text(if agent.is_gpu() { "GPU" } else { "CPU" });
            row.text(
                names.agents.get(&u64::from(agent.id)).map_or(&agent.product_name(), |given| given),
            );
            row.text(&all.to_string());
        })
    }

    fn write_queues_and_streams(&self, names: &GivenNames) -> Result<()> {
        let label = |what: &str, id: u64| match id {
            0 => format!("Default {what}"),
            _ => format!("{what} {id}"),
        };
        let queues = self.process.queues().into_iter().map(|queue| u64::from(queue.id));
        let queues: BTreeSet<u64> =
            queues.chain(self.used.queues.iter().copied()).chain([0]).collect();
        self.insert("info_queue", "id, name", queues, |row, id| {
            row.numbers([id]).text(&label("Queue", id));
        })?;
        let streams = self.process.streams().into_iter().map(|stream| stream.id);
        let streams: BTreeSet<u64> =
            streams.chain(self.used.streams.iter().copied()).chain([0]).collect();
        self.insert("info_stream", "id, name", streams, |row, id| {
            row.numbers([id]).text(names.streams.get(&id).unwrap_or(&label("Stream", id)));
        })
    }

    fn write_code(&self) -> Result<()> {
        let process = self.process;
        let is_unknown = |id: &u64| process.kernel(*id).is_none();
        let unknown: BTreeSet<u64> = self.used.kernels.iter().copied().filter(is_unknown).collect();
        // Kernels that the trace does not define belong to code object 0.
        let objects =
            process.code_objects().into_iter().map(Some).chain(unknown.first().map(|_| None));
        let columns = "id, uri, load_base, load_size, load_delta, agent_id, storage_type, extdata";
        self.insert("info_code_object", columns, objects, |row, object| {
            let all = describe::code_object(object.as_ref());
            copy(row, &all, "code_object_id uri load_base load_size load_delta");
            row.optional(object.map(|object| object.agent_id.into()));
            row.text(if all["memory_size"].is_null() { "FILE" } else { "MEMORY" })
                .text(&all.to_string());
        })?;
        let kernels = process.kernels().into_iter().map(|kernel| (kernel.id, Some(kernel)));
        let kernels = unknown.into_iter().map(|id| (id, None)).chain(kernels);
        const ALIKE: &str = "code_object_id kernel_name kernel_object kernarg_segment_size \
            kernarg_segment_alignment group_segment_size private_segment_size sgpr_count arch_vgpr_count \
            accum_vgpr_count";
        let columns = format!("id, display_name, {}, extdata", ALIKE.replace(' ', ","));
        self.insert("info_kernel_symbol", &columns, kernels, |row, (id, kernel)| {
            let all = describe::kernel(id, kernel.as_ref(), self.kernel_names);
            copy(row, &all, "kernel_id formatted_kernel_name");
            copy(row, &all, ALIKE);
            row.text(&all.to_string());
        })
    }

    fn write_tracks(&self) -> Result<()> {
        let tracks = &self.used.tracks;
        self.insert("track", "id, tid, name_id", tracks, |row, ((thread, name), id)| {
            row.numbers([*id, u64::from(*thread), *name]);
        })?;
        let columns = "id, name, symbol, target_arch, component, value_type";
        self.insert("info_pmc", columns, &self.used.counters, |row, (name, id)| {
            row.numbers([*id]).text(name).text(name).text("CPU").text("plugin").text("ABS");
        })
    }

    fn write_frames(&self) -> Result<()> {
        let mut stacks = BTreeSet::from_iter(self.used.stacks.keys().copied());
        stacks.extend(self.process.unfinished().iter().filter_map(|it| it.as_record().stack()));
        self.insert_own("rocscope_frames", frame_rows(self.process, stacks), |frame_row| {
            let FrameRow { stack, depth, is_site, frame } = frame_row;
            json!({
                "call_stack_id": stack.get(),
                "depth": depth,
                "is_site": is_site,
                "is_inlined": frame.is_inlined,
                "is_python": frame.is_python,
                "function": frame.function,
                "file": frame.file,
                "module": frame.module,
                "owner": frame.owner.to_string(),
                "line": frame.line,
                "address": (!frame.is_python).then_some(frame.address),
            })
        })
    }

    fn write_outcome(&self) -> Result<()> {
        let ledger = describe::ledger(self.process);
        self.insert_own("rocscope_ledger", ledger, |(domain, counter, events)| {
            json!({ "domain": domain.name(), "counter": counter, "events": events })
        })?;
        self.insert_own("rocscope_unfinished", self.process.unfinished(), |record| {
            let (record, work) = (record.as_record(), GpuWork::of(record.as_record()));
            json!({
                "domain": record.domain().name(),
                "name": describe::unfinished_name(self.process, record, self.kernel_names),
                "tid": record.thread(),
                "start": record.start_ns(),
                "stack_id": record.correlation_id(),
                "stream_id": work.map(|work| work.stream_id),
                "range_id": work.map(|work| work.range_id),
                "call_stack_id": record.stack().map(|stack| stack.get()),
            })
        })
    }

    /// AMD's reader refuses a table that it does not know, so our own rows are metadata with a tag.
    fn insert_own<T>(
        &self,
        tag: &str,
        things: impl IntoIterator<Item = T>,
        object: impl Fn(T) -> Value,
    ) -> Result<()> {
        self.insert("metadata", "tag, value", things, |row, thing| {
            row.text(tag).json(&object(thing));
        })
    }

    fn insert<T>(
        &self,
        table: &str,
        columns: &str,
        things: impl IntoIterator<Item = T>,
        fill: impl Fn(&mut Cells, T),
    ) -> Result<()> {
        let mut table = self.identity.inserter(table, columns);
        for thing in things {
            table.add(self.database, |row| fill(row, thing))?;
        }
        table.flush(self.database)
    }
}

/// Adds these members of an object, each a number or a text.
fn copy(row: &mut Cells, object: &Value, members: &str) {
    for member in members.split(' ').map(|name| &object[name]) {
        match member.as_str() {
            Some(text) => row.text(text),
            None => row.optional(member.as_u64()),
        };
    }
}
