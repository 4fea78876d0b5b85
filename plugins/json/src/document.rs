//! The file around the lists of records. Sections of rocprofv3's that rocscope has nothing for are
//! there and empty, since scripts index them without looking.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use rocscope_export_kit::{
    DomainStatistics, Durations, GivenNames, GpuWork, KernelNames, Statistics, describe,
};
use rocscope_plugin::{OwnedRecord, Process, Result};
use serde_json::{Value, json};

use crate::records::Lists;
use crate::spool::Spool;
use crate::{Document, Documents};

struct Output(BufWriter<File>);

impl Output {
    fn raw(&mut self, json: &str) -> io::Result<&mut Self> {
        self.0.write_all(json.as_bytes()).map(|()| self)
    }

    fn value(&mut self, before: &str, value: &Value) -> io::Result<&mut Self> {
        serde_json::to_writer(&mut self.raw(before)?.0, value)?;
        Ok(self)
    }

    fn values(
        &mut self,
        before: &str,
        values: impl Iterator<Item = Value>,
    ) -> io::Result<&mut Self> {
        self.raw(before)?.raw("[")?;
        for (at, value) in values.enumerate() {
            self.value(if at == 0 { "\n" } else { ",\n" }, &value)?;
        }
        self.raw("]")
    }

    fn list(&mut self, before: &str, list: Spool) -> io::Result<&mut Self> {
        self.raw(before)?.0.flush()?;
        list.write_to(self.0.get_mut()).map(|()| self)
    }
}

impl Document {
    pub(crate) fn finish(self, shared: &Documents) -> Result<()> {
        let Self { process, file, lists, statistics, last_ns } = self;
        let summary = statistics.map(Statistics::into_domains).unwrap_or_default();
        let mut output = Output(BufWriter::new(file.open()?));
        write(&mut output, shared, process, lists, &summary, last_ns)
            .map_err(|error| file.explain(error))?;
        file.finish()
    }
}

fn write(
    output: &mut Output,
    shared: &Documents,
    process: Process,
    lists: Lists,
    summary: &[DomainStatistics],
    last_ns: u64,
) -> io::Result<()> {
    let form = shared.options.kernel_names;
    // These two lists are indexed by id, which counts from 1.
    let (objects, kernels) = (process.code_objects(), process.kernels());
    let objects = [None].into_iter().chain(objects.iter().map(Some)).map(describe::code_object);
    let kernels = kernels.iter().map(|kernel| describe::kernel(kernel.id, Some(kernel), form));
    let kernels = [describe::kernel(0, None, form)].into_iter().chain(kernels);
    let (agents, open, names) = (process.agents(), process.unfinished(), GivenNames::of(process));
    let names =
        json!({ "threads": names.threads, "agents": names.agents, "streams": names.streams });
    let ledger = describe::ledger(process).into_iter().map(|(domain, counter, events)| {
        json!({ "domain": domain.name(), "counter": counter, "events": events })
    });
    output
        .value(r#"{"rocprofiler-sdk-tool":[{"metadata":"#, &metadata(shared, process, last_ns))?
        .values(r#","agents":"#, agents.iter().map(|agent| describe::agent(process, agent)))?
        .raw(r#","counters":[],"strings":{"callback_records":[],"counters":{"dimension_ids":[]}"#)?
        .raw(r#","pc_sample_instructions":[],"pc_sample_comments":[]"#)?
        .raw(r#","att_filenames":[],"code_object_snapshot_filenames":[]"#)?
        .value(r#","buffer_records":"#, &shared.kinds.to_json())?
        .list(r#","marker_api":"#, lists.messages)?
        .list(r#","correlation_id":{"external":"#, lists.renames)?
        .values(r#"}},"code_objects":"#, objects)?
        .values(r#","kernel_symbols":"#, kernels)?
        .values(r#","host_functions":[],"summary":"#, summary.iter().map(domain_summary))?
        .raw(r#","callback_records":{"counter_collection":[]}"#)?
        .list(r#","buffer_records":{"kernel_dispatch":"#, lists.kernel_dispatch)?
        .list(r#","hip_api":"#, lists.hip_api)?
        .list(r#","hsa_api":"#, lists.hsa_api)?
        .list(r#","marker_api":"#, lists.marker_api)?
        .list(r#","memory_copy":"#, lists.memory_copy)?
        .list(r#","memory_allocation":"#, lists.memory_allocation)?
        .list(r#","scratch_memory":"#, lists.scratch_memory)?
        .raw(r#","rccl_api":[],"rocdecode_api":[],"rocjpeg_api":[]"#)?
        .raw(r#","pc_sample_host_trap":[],"pc_sample_stochastic":[]}"#)?
        .value(r#","rocscope":{"process":"#, &describe::process(process))?
        .value(r#","names":"#, &names)?
        .list(r#","plugin_events":"#, lists.plugin_events)?
        .list(r#","pauses":"#, lists.pauses)?
        .values(r#","unfinished":"#, open.iter().map(|record| unfinished(process, record, form)))?
        .values(r#","ledger":"#, ledger)?
        .raw("}}]}\n")?
        .0
        .flush()
}

fn metadata(shared: &Documents, process: Process, last_ns: u64) -> Value {
    let (options, host) = (&shared.options, process.host_name());
    json!({
        "node": {
            "id": 0, "hash": 0, "machine_id": host, "hostname": host, "system_name": "Linux",
            "release": "", "version": "", "hardware_name": "x86_64", "domain_name": "",
        },
        "pid": process.pid(),
        "init_time": process.start_ns(),
        "fini_time": last_ns,
        "command": process.command(),
        "config": { "json_output": true, "stats": options.stats, "group_by_queue": options.group_by_queue },
    })
}

fn domain_summary(statistics: &DomainStatistics) -> Value {
    let figures = |durations: &Durations| {
        json!({
            "count": durations.calls, "sum": durations.total_ns, "sqr": durations.squares as f64,
            "min": durations.min_ns, "max": durations.max_ns, "mean": durations.mean_ns(),
            "stddev": durations.deviation_ns(), "variance": durations.variance(),
        })
    };
    let rows = statistics.rows.iter();
    let mut stats = figures(&statistics.total);
    stats["operations"] =
        rows.map(|(name, it)| json!({ "key": name, "value": figures(it) })).collect();
    json!({ "domain": statistics.domain.name(), "stats": stats })
}

fn unfinished(process: Process, record: &OwnedRecord, form: KernelNames) -> Value {
    let (record, work) = (record.as_record(), GpuWork::of(record.as_record()));
    json!({
        "domain": record.domain().name(),
        "name": describe::unfinished_name(process, record, form),
        "thread_id": record.thread(),
        "start_timestamp": record.start_ns(),
        "correlation_id": record.correlation_id(),
        "stream_id": work.map(|work| work.stream_id),
        "range_id": work.map(|work| work.range_id),
    })
}
