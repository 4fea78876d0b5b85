//! Sums by name, in memory that grows with the number of names and not of events.

use std::collections::BTreeMap;

use rocscope_plugin::prelude::*;
use rocscope_plugin::{Counter, Scratch, Timing};
use rustc_hash::FxHashMap;

/// Programs put counters into their markers' texts. Beyond this many, the rest share one row.
const MAX_TEXTS: usize = 10_000;
const OTHER_TEXTS: &[u8] = b"(further names)";

#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    pub(crate) count: u64,
    pub(crate) total_ns: u64,
    pub(crate) max_ns: u64,
    /// Calls that returned an error.
    pub(crate) failed: u64,
    /// Kernels and copies whose times are not known, which are left out of the mean.
    pub(crate) untimed: u64,
    /// What was copied, allocated or freed.
    pub(crate) bytes: u64,
}

impl Sum {
    fn add(&mut self, record: Record<'_>) -> &mut Self {
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(record.duration_ns());
        self.max_ns = self.max_ns.max(record.duration_ns());
        self
    }

    fn add_details(&mut self, bytes: u64, timing: Timing) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.untimed += u64::from(timing.contains(Timing::UNKNOWN));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.failed += other.failed;
        self.untimed += other.untimed;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

#[derive(Default)]
pub(crate) struct ByText(pub(crate) FxHashMap<Box<[u8]>, Sum>);

impl ByText {
    fn add(&mut self, text: &[u8], record: Record<'_>, timing: Timing) {
        if let Some(sum) = self.0.get_mut(text) {
            return sum.add(record).add_details(0, timing);
        }
        let text = if self.0.len() < MAX_TEXTS { text } else { OTHER_TEXTS };
        self.0.entry(text.into()).or_default().add(record).add_details(0, timing);
    }
}

pub(crate) struct Samples {
    pub(crate) count: u64,
    pub(crate) max: f64,
    /// The time and value of the latest.
    pub(crate) last: (u64, f64),
}

impl Samples {
    const NONE: Self = Self { count: 0, max: f64::NEG_INFINITY, last: (0, 0.0) };

    fn add(&mut self, time_ns: u64, value: f64) {
        self.count += 1;
        self.max = self.max.max(value);
        if time_ns >= self.last.0 {
            self.last = (time_ns, value);
        }
    }
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) calls: FxHashMap<Operation, Sum>,
    /// By the process's index and the kernel's id.
    pub(crate) kernels: FxHashMap<(usize, u64), Sum>,
    pub(crate) ranges: ByText,
    /// Kernels that are named after their ranges.
    pub(crate) renamed_kernels: ByText,
    pub(crate) copies: FxHashMap<Direction, Sum>,
    pub(crate) memory: FxHashMap<Operation, Sum>,
    pub(crate) marks: ByText,
    /// Plugins' counters, by name.
    pub(crate) counters: BTreeMap<String, Samples>,
    /// By the process's index, its first start and last end.
    pub(crate) spans: FxHashMap<usize, (u64, u64)>,
}

impl Totals {
    pub(crate) fn add(&mut self, records: &Records) {
        let process = records.process().index();
        let (mut first, mut last) = self.spans.get(&process).copied().unwrap_or((u64::MAX, 0));
        for record in records {
            (first, last) = (first.min(record.start_ns()), last.max(record.end_ns()));
            let operation = record.operation();
            if let Some(dispatch) = record.payload::<Dispatch>() {
                match record.text_bytes() {
                    [] => self
                        .kernels
                        .entry((process, dispatch.kernel_id))
                        .or_default()
                        .add(record)
                        .add_details(0, dispatch.timing),
                    range => self.renamed_kernels.add(range, record, dispatch.timing),
                }
            } else if let Some(counter) = record.payload::<Counter>() {
                let is_kept =
                    self.counters.len() < MAX_TEXTS || self.counters.contains_key(&*record.text());
                let name = String::from_utf8_lossy(if is_kept {
                    record.text_bytes()
                } else {
                    OTHER_TEXTS
                });
                self.counters
                    .entry(name.into_owned())
                    .or_insert(Samples::NONE)
                    .add(record.start_ns(), counter.value);
            } else if let Some(copy) = record.payload::<MemoryCopy>() {
                self.copies
                    .entry(copy.direction)
                    .or_default()
                    .add(record)
                    .add_details(copy.bytes, copy.timing);
            } else if record.domain() == Domain::Memory {
                let bytes = record.payload::<Allocation>().map(|memory| memory.bytes);
                let bytes =
                    bytes.or_else(|| record.payload::<Scratch>().map(|scratch| scratch.bytes));
                self.memory
                    .entry(operation)
                    .or_default()
                    .add(record)
                    .add_details(bytes.unwrap_or(0), Timing::empty());
            } else if matches!(record.domain(), Domain::Hip | Domain::Hsa) {
                let sum = self.calls.entry(operation).or_default();
                sum.add(record);
                sum.failed += u64::from(record.error().is_some());
            } else if operation == MarkerCoreOp::RangePushA
                || operation == MarkerCoreOp::RangeStartA
                || operation == PluginOp::Range
            {
                self.ranges.add(record.text_bytes(), record, Timing::empty());
            } else if operation == MarkerCoreOp::MarkA || record.domain() == Domain::Plugin {
                self.marks.add(record.text_bytes(), record, Timing::empty());
            } else {
                self.marks.add(operation.name().as_bytes(), record, Timing::empty());
            }
        }
        self.spans.insert(process, (first, last));
    }
}
