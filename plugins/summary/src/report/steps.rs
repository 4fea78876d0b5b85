//! The steps: their times, what they hold, and how the slow ones differ.

use serde::{Deserialize, Serialize};

use super::cause::Cause;

parts! {
    /// The steps of the process that sets the pace, and the outliers of all. Times are those of the
    /// steady steps, which are all after the warm-up.
    Steps {
        source: StepSource,
        /// That of their ranges.
        name: Option<String>,
        process: usize,
        /// It is 0, unless some steps were chosen.
        first_number: u64,
        count: u64,
        warm_up: u64,
        warm_up_ns: u64,
        start_ns: u64,
        end_ns: u64,
        total_ns: u64,
        min_ns: u64,
        p25_ns: u64,
        median_ns: u64,
        p75_ns: u64,
        p99_ns: u64,
        max_ns: u64,
        typical: TypicalStep,
        drift: Option<Drift>,
        outlier_count: u64,
        /// By how much they all exceed the median.
        outlier_ns: u64,
        /// The worst, and those first.
        outliers: Vec<Outlier>,
        /// The steady steps in order: all of them, or of very many an even sample.
        sample: Vec<SampledStep>,
        /// What those hold, by kind and then the largest first.
        parts: Vec<StepPart>,
    }

    /// Each is the median over the steps.
    TypicalStep {
        kernels: u64,
        kernel_ns: u64,
        copies: u64,
        copy_ns: u64,
        bytes: u64,
        synchronizes: u64,
        /// Summed over the process's GPUs.
        idle_ns: u64,
    }

    /// The median of the first third of the steady steps, against that of the last.
    Drift {
        /// As a fraction of the first.
        change: f64,
        first_ns: u64,
        last_ns: u64,
        text: String,
        /// What the slower third has more of.
        differences: Vec<Difference>,
    }

    Outlier {
        number: u64,
        process: usize,
        start_ns: u64,
        duration_ns: u64,
        /// Over the median of its process.
        excess_ns: u64,
        text: String,
        differences: Vec<Difference>,
    }

    /// A part that takes longer in some steps than in the usual one.
    Difference {
        #[serde(flatten)]
        part: PartName,
        extra_ns: u64,
        count: u64,
        usual_count: u64,
        extra_bytes: u64,
    }

    SampledStep {
        number: u64,
        start_ns: u64,
        duration_ns: u64,
    }

    /// One part's amounts in each step of the sample.
    StepPart {
        #[serde(flatten)]
        part: PartName,
        /// Of idle time, the gaps.
        counts: Vec<u64>,
        durations_ns: Vec<u64>,
        /// It is empty except for copies.
        bytes: Vec<u64>,
        /// The work that was launched in a range. It is empty for other kinds.
        gpu_ns: Vec<u64>,
    }

    #[derive(Eq, PartialOrd, Ord)]
    PartName {
        kind: PartKind,
        /// That of idle time.
        cause: Option<Cause>,
        /// A kernel's label, a direction, a call or a range.
        name: Option<String>,
        /// If it names a kernel, an index into [`Report::kernels`](super::Report::kernels).
        kernel: Option<usize>,
    }
}

words! {
    /// What the steps were found from.
    StepSource { #[default] Ranges, Graphs, Kernels, }

    PartKind { #[default] Kernel, Copy, Synchronize, Idle, Range, }
}

impl Steps {
    pub(crate) fn steady_count(&self) -> u64 {
        self.count - self.warm_up
    }
}
