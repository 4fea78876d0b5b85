//! Sums by name, in memory that grows with the number of names and not of events.

use rocscope_plugin::Timing;
use rocscope_plugin::prelude::*;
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
    /// Kernels whose times are not known, which are left out of the mean.
    pub(crate) untimed: u64,
}

impl Sum {
    fn add(&mut self, record: Record<'_>) {
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(record.duration_ns());
        self.max_ns = self.max_ns.max(record.duration_ns());
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.failed += other.failed;
        self.untimed += other.untimed;
    }
}

#[derive(Default)]
pub(crate) struct ByText(pub(crate) FxHashMap<Box<[u8]>, Sum>);

impl ByText {
    fn add(&mut self, text: &[u8], record: Record<'_>) {
        if let Some(sum) = self.0.get_mut(text) {
            return sum.add(record);
        }
        let text = if self.0.len() < MAX_TEXTS { text } else { OTHER_TEXTS };
        self.0.entry(text.into()).or_default().add(record);
    }
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) calls: FxHashMap<Operation, Sum>,
    /// By the process's index and the kernel's id.
    pub(crate) kernels: FxHashMap<(usize, u64), Sum>,
    pub(crate) ranges: ByText,
    pub(crate) marks: ByText,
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
                let sum = self.kernels.entry((process, dispatch.kernel_id)).or_default();
                sum.add(record);
                sum.untimed += u64::from(dispatch.timing.contains(Timing::UNKNOWN));
            } else if matches!(record.domain(), Domain::Hip | Domain::Hsa) {
                let sum = self.calls.entry(operation).or_default();
                sum.add(record);
                sum.failed += u64::from(record.error().is_some());
            } else if operation == MarkerCoreOp::RangePushA
                || operation == MarkerCoreOp::RangeStartA
                || operation == PluginOp::Range
            {
                self.ranges.add(record.text_bytes(), record);
            } else if operation == MarkerCoreOp::MarkA || record.domain() == Domain::Plugin {
                self.marks.add(record.text_bytes(), record);
            } else {
                self.marks.add(operation.name().as_bytes(), record);
            }
        }
        self.spans.insert(process, (first, last));
    }
}
