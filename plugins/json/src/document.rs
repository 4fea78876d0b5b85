//! The file around the lists of records. Sections of rocprofv3's that rocscope has nothing for are
//! there and empty, since scripts index them without looking.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use rocscope_export_kit::{
    DomainStatistics, Durations, GivenNames, GpuWork, KernelNames, Kinds, Options, describe,
};
use rocscope_plugin::{OwnedRecord, Process, Result};
use serde_json::ser::{CompactFormatter, Formatter};
use serde_json::{Value, json};

use crate::records::Lists;
use crate::spool::Spool;

/// rocprofv3's lists of records that are there, and empty, even if no domain fills them.
const EXPECTED_LISTS: [&str; 5] =
    ["rccl_api", "rocdecode_api", "rocjpeg_api", "pc_sample_host_trap", "pc_sample_stochastic"];

/// A JSON value whose long lists are on disk.
pub(crate) enum Node {
    Value(Value),
    List(Spool),
    ListOfOne(Box<Node>),
    Object(Vec<(String, Node)>),
}

impl Node {
    fn object<const N: usize>(members: [(&str, Self); N]) -> Self {
        Self::Object(members.map(|(key, node)| (key.to_owned(), node)).into())
    }

    fn empty_list() -> Self {
        Self::Value(json!([]))
    }

    pub(crate) fn write_file(self, file: File) -> io::Result<()> {
        let mut output = BufWriter::new(file);
        self.write(&mut output)?;
        writeln!(output)?;
        output.flush()
    }

    fn write(self, output: &mut BufWriter<File>) -> io::Result<()> {
        let mut formatter = CompactFormatter;
        match self {
            Self::Value(value) => Ok(serde_json::to_writer(output, &value)?),
            Self::List(spool) => {
                formatter.begin_array(output)?;
                spool.write_to(output)?;
                formatter.end_array(output)
            }
            Self::ListOfOne(element) => {
                formatter.begin_array(output)?;
                element.write(output)?;
                formatter.end_array(output)
            }
            Self::Object(members) => {
                formatter.begin_object(output)?;
                for (index, (key, node)) in members.into_iter().enumerate() {
                    formatter.begin_object_key(output, index == 0)?;
                    serde_json::to_writer(&mut *output, &key)?;
                    formatter.begin_object_value(output)?;
                    node.write(output)?;
                }
                formatter.end_object(output)
            }
        }
    }
}

/// What is known of a process once it is over.
pub(crate) struct Facts<'a> {
    pub(crate) options: &'a Options,
    pub(crate) process: Process,
    /// The path of its file.
    pub(crate) path: &'a Path,
    pub(crate) last_ns: u64,
}

impl Facts<'_> {
    pub(crate) fn document(
        &self,
        kinds: &Kinds,
        lists: Lists,
        summary: &[DomainStatistics],
    ) -> Result<Node> {
        let process = self.process;
        let form = self.options.kernel_names;
        // These two lists are indexed by id, which counts from 1.
        let objects = process.code_objects();
        let objects = [None].into_iter().chain(objects.iter().map(Some)).map(describe::code_object);
        let kernels = process.kernels();
        let kernels = kernels.iter().map(|kernel| describe::kernel(kernel.id, Some(kernel), form));
        let kernels = [describe::kernel(0, None, form)].into_iter().chain(kernels);

        let sections = lists.sections.into_values();
        let mut records: Vec<(String, Node)> =
            sections.map(|(it, list)| (it.name.to_lowercase(), Node::List(list))).collect();
        for name in EXPECTED_LISTS {
            if records.iter().all(|(key, _)| key != name) {
                records.push((name.to_owned(), Node::empty_list()));
            }
        }
        let strings = Node::object([
            ("callback_records", Node::empty_list()),
            ("counters", Node::Value(json!({ "dimension_ids": [] }))),
            ("pc_sample_instructions", Node::empty_list()),
            ("pc_sample_comments", Node::empty_list()),
            ("att_filenames", Node::empty_list()),
            ("code_object_snapshot_filenames", Node::empty_list()),
            ("buffer_records", Node::Value(kinds.to_json())),
            ("marker_api", Node::List(lists.messages)),
            ("correlation_id", Node::object([("external", Node::List(lists.renames))])),
        ]);
        let tool = Node::object([
            ("metadata", Node::Value(self.metadata())),
            ("agents", self.list(process.agents().iter().map(|it| describe::agent(process, it)))?),
            ("counters", Node::empty_list()),
            ("strings", strings),
            ("code_objects", self.list(objects)?),
            ("kernel_symbols", self.list(kernels)?),
            ("host_functions", Node::empty_list()),
            ("summary", self.list(summary.iter().map(domain_summary))?),
            ("callback_records", Node::Value(json!({ "counter_collection": [] }))),
            ("buffer_records", Node::Object(records)),
            ("rocscope", self.additions(lists.plugin_events, lists.pauses, lists.faults)?),
        ]);
        Ok(Node::object([("rocprofiler-sdk-tool", Node::ListOfOne(Box::new(tool)))]))
    }

    /// What rocprofv3 has no place for.
    fn additions(&self, plugin_events: Spool, pauses: Spool, faults: Spool) -> Result<Node> {
        let process = self.process;
        let GivenNames { threads, agents, streams, .. } = GivenNames::of(process);
        let names = json!({ "threads": threads, "agents": agents, "streams": streams });
        let open = process.unfinished();
        let open = open.iter().map(|record| unfinished(process, record, self.options.kernel_names));
        let ledger = describe::ledger(process).into_iter().map(|(domain, counter, events)| {
            json!({ "domain": domain.name(), "counter": counter, "events": events })
        });
        Ok(Node::object([
            ("process", Node::Value(describe::process(process))),
            ("names", Node::Value(names)),
            ("plugin_events", Node::List(plugin_events)),
            ("pauses", Node::List(pauses)),
            ("faults", Node::List(faults)),
            ("unfinished", self.list(open)?),
            ("ledger", self.list(ledger)?),
        ]))
    }

    fn list(&self, elements: impl Iterator<Item = Value>) -> Result<Node> {
        Spool::of(self.path, elements).map(Node::List)
    }

    fn metadata(&self) -> Value {
        let Self { options, process, last_ns, .. } = self;
        let host = process.host_name();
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
    json!({ "domain": statistics.domain.name, "stats": stats })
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
