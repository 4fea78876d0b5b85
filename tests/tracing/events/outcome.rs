//! A run that passed, with its files kept: the trace, the journal, and what the program printed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use rocscope_gpu_sim_interface::journal::{self, Row};
use rocscope_plugin::{Domain, MemoryCopy, MemoryOp, Record, StreamInfo, SystemOp};
use rocscope_tests::{CommandExt, program};

use rocscope_tests::rows;
use rocscope_tests::trace::Trace;
use rocscope_tests::traced::{Ended, Traced, rocscope_in};

/// Every way to copy through HIP, on two GPUs, with the default flags.
pub(super) static HIP_COPIES: LazyLock<Outcome> =
    LazyLock::new(|| Outcome::of(scenario("copies").gpus(2)));

/// Every way to copy and to allocate through HSA, on two GPUs.
pub(super) static HSA_MEMORY: LazyLock<Outcome> = LazyLock::new(|| {
    Outcome::of(Traced::new(program("events/hsa_memory.c")).gpus(2).flags("--sys-trace"))
});

/// A scenario of `hip_events.hip`.
pub(super) fn scenario(name: &str) -> Traced {
    Traced::new(program("events/hip_events.hip")).args([name])
}

pub(super) struct Outcome {
    pub(super) ended: Ended,
    pub(super) trace: Trace,
}

impl Outcome {
    #[track_caller]
    pub(super) fn of(traced: Traced) -> Self {
        let ended = traced.finish();
        assert!(ended.run.status.success(), "{}", ended.run);
        let outcome = Self { trace: ended.trace(), ended };
        assert_eq!(outcome.trace.unfinished_in(Domain::Memory), 0, "{}", outcome.ended.run);
        outcome
    }

    /// The program's lines that are a name and `N` numbers.
    pub(super) fn lines<const N: usize>(&self) -> Vec<(&str, [u64; N])> {
        let lines = self.ended.run.stdout.lines().filter_map(|line| line.split_once(' '));
        let parse = |rest: &str| {
            Vec::from_iter(rest.split(' ').map(|word| word.parse().unwrap())).try_into().ok()
        };
        lines.filter_map(|(name, rest)| Some((name, parse(rest)?))).collect()
    }

    /// The numbers of those with this name, of which there is at least one.
    #[track_caller]
    pub(super) fn printed<const N: usize>(&self, name: &str) -> Vec<[u64; N]> {
        let lines = self.lines().into_iter().filter(|(each, _)| *each == name);
        let numbers = Vec::from_iter(lines.map(|(_, numbers)| numbers));
        assert!(!numbers.is_empty(), "no {name:?}\n{}", self.ended.run);
        numbers
    }

    pub(super) fn journal(&self) -> Vec<Row> {
        let folder = self.ended.folder.path().join("journal");
        journal::read(&journal::path(&folder, self.trace.process.pid as u32)).unwrap()
    }

    /// The records of an operation, in the order in which they started.
    pub(super) fn in_order(&self, operation: MemoryOp) -> Vec<Record<'_>> {
        let mut records = Vec::from_iter(self.trace.records_of(operation));
        records.sort_by_key(|record| record.start_ns());
        records
    }

    /// In the order in which they were asked for.
    pub(super) fn copies(&self) -> Vec<(Record<'_>, MemoryCopy)> {
        let records = self.trace.records_of(MemoryOp::Copy);
        let mut copies =
            Vec::from_iter(records.map(|record| (record, record.payload::<MemoryCopy>().unwrap())));
        copies.sort_by_key(|(_, copy)| copy.enqueue_ns);
        copies
    }

    /// The text of the range with this id, which is empty for none.
    pub(super) fn range(&self, id: u64) -> &str {
        let range = self.trace.markers.iter().find(|range| range.correlation == id);
        if id == 0 { "" } else { &range.expect("the range is in the trace").function }
    }

    /// The program's `hipStream_t` for the stream with this id.
    pub(super) fn stream_address(&self, id: u64) -> u64 {
        let streams = self.trace.payloads::<StreamInfo>(SystemOp::Stream);
        let stream = streams.iter().find(|stream| stream.id == id);
        if id == 0 { 0 } else { stream.expect("the stream is defined").address.0 }
    }

    /// The rows of a CSV file, each by its columns' names.
    pub(super) fn csv(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        rows::read(&self.csv_path(name))
    }

    /// The lines of a CSV file as they are written, header first.
    pub(super) fn csv_lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.csv_path(name)).unwrap().lines().map(str::to_owned).collect()
    }

    /// What `rocscope report` prints.
    pub(super) fn report(&self) -> String {
        rocscope_in(&self.ended.folder, "report rocscope-out").run().success().stdout
    }

    fn csv_path(&self, name: &str) -> PathBuf {
        self.ended.trace_folder().join(format!("{}_{name}.csv", self.trace.process.pid))
    }
}

/// The header row of a file with these columns.
pub(super) fn header(columns: &str) -> String {
    Vec::from_iter(columns.split_whitespace().map(|column| format!("\"{column}\""))).join(",")
}

/// The count on the report's line for this name.
#[track_caller]
pub(super) fn count_in(report: &str, name: &str) -> usize {
    let rest = report.lines().find_map(|line| line.strip_prefix(&format!("  {name}  ")));
    let count = rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    count.unwrap_or_else(|| panic!("no count for {name:?} in\n{report}"))
}
