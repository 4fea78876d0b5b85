//! The result of the analysis. The text, the page and `diff` are all made from it, and its JSON is
//! what `report --json` prints: docs/report.md has the shape, which only grows.
//!
//! Times are nanoseconds, and moments count from the start of the run, as those of `--from` do.

use serde::{Deserialize, Serialize};

/// The value of [`Report::format`].
pub(crate) const FORMAT: &str = "rocscope-report";
/// The value of [`Report::version`]. It changes only if a field goes or changes its meaning.
pub(crate) const VERSION: u32 = 1;

/// How the names begin of the kernels that HIP launches for itself.
pub(crate) const RUNTIME_KERNELS: &str = "__amd_rocclr_";

/// Declares parts of the report. A field that an older report lacks reads as its default.
macro_rules! parts {
    ($( $(#[$doc:meta])* $name:ident { $( $(#[$each:meta])* $field:ident: $type:ty, )* } )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub(crate) struct $name { $( $(#[$each])* pub(crate) $field: $type, )* }
    )*};
}

parts! {
    Report {
        /// It comes first, so that it is seen first.
        untraced: Vec<Untraced>,
        format: String,
        version: u32,
        command: String,
        /// When its first event began.
        start_ns: u64,
        duration_ns: u64,
        events: u64,
        simulated: bool,
        /// The most by which a median or percentile can differ from the true one, as a fraction.
        percentile_error: f64,
        /// What the reader should know before trusting the rest. It begins with a line for each
        /// of `untraced`.
        notes: Vec<String>,
        findings: Vec<Finding>,
        processes: Vec<ProcessRow>,
        /// Every GPU that the processes could see, as `8 x gfx942`.
        hardware: Vec<String>,
        gpus: Vec<Gpu>,
        idle: Vec<Idle>,
        kernels: Vec<KernelRow>,
        copies: Vec<Row>,
        calls: Vec<Row>,
        memory_operations: Vec<Row>,
        memory: Vec<Memory>,
        ranges: Vec<Row>,
        range_tree: Vec<RangeNode>,
        marks: Vec<Row>,
        counters: Vec<CounterRow>,
        ranks: Option<Ranks>,
        given_names: Vec<GivenName>,
        still_open: Vec<StillOpen>,
        ledger: Vec<Account>,
    }

    /// Queues, runtimes or packets that went untraced for one reason.
    Untraced {
        text: String,
        remedy: String,
        cause: String,
        count: u64,
        processes: Vec<usize>,
    }

    ProcessRow {
        pid: u32,
        host: String,
        rank: Option<u32>,
        start_ns: u64,
        end_ns: u64,
    }

    /// One process's use of one GPU, from the start of its first work there to the end of its last.
    Gpu {
        /// An index into [`Report::processes`], as everywhere.
        process: usize,
        name: String,
        architecture: String,
        start_ns: u64,
        end_ns: u64,
        /// A kernel was running.
        busy_ns: u64,
        /// A copy was, and no kernel.
        copying_ns: u64,
        idle_ns: u64,
        /// The part of the busy time in which a copy ran too.
        overlapped_ns: u64,
        /// The most by which those four can be off. It is nearly always 0.
        uncertain_ns: u64,
        /// It may have done work that is not in the trace, so its idle time is only an upper bound.
        has_untraced_work: bool,
    }

    /// The idle time of all GPUs that has one cause.
    Idle {
        cause: Cause,
        total_ns: u64,
        /// Largest first.
        parts: Vec<IdlePart>,
    }

    IdlePart {
        /// The call, range or kernel, if the cause has one.
        name: Option<String>,
        total_ns: u64,
        gaps: u64,
        largest: Place,
    }

    /// One gap in a GPU's work.
    Place {
        /// An index into [`Report::gpus`].
        gpu: usize,
        thread: u32,
        start_ns: u64,
        end_ns: u64,
    }

    Finding {
        cause: Cause,
        /// The call, range or kernel that has the largest part in it.
        name: Option<String>,
        cost_ns: u64,
        /// Of the GPUs' time from their first kernels on.
        share: f64,
        text: String,
        remedy: String,
        largest: Place,
    }

    /// The durations of the events of one name.
    Times {
        count: u64,
        total_ns: u64,
        min_ns: u64,
        p25_ns: u64,
        median_ns: u64,
        p75_ns: u64,
        p99_ns: u64,
        max_ns: u64,
        deviation_ns: u64,
        /// For each bin that is not empty: its lowest duration, that of the next, and its count.
        histogram: Vec<[u64; 3]>,
    }

    Row {
        name: String,
        /// `hip`, `hsa` or nothing.
        api: String,
        #[serde(flatten)]
        times: Times,
        failed: u64,
        /// Those of the count whose times are not known.
        untimed: u64,
        bytes: u64,
        bytes_per_second: Option<f64>,
        /// For a range, the time of the kernels and copies that were launched inside it.
        gpu_ns: u64,
    }

    KernelRow {
        name: String,
        full_name: String,
        symbol: String,
        #[serde(flatten)]
        times: Times,
        untimed: u64,
        launch_delay_median_ns: u64,
        launch_delay_p99_ns: u64,
        vgprs: u32,
        accum_vgprs: u32,
        sgprs: u32,
        lds_bytes: u32,
        scratch_bytes: u32,
    }

    /// One process's use of one agent's memory.
    Memory {
        process: usize,
        name: String,
        is_gpu: bool,
        peak_bytes: u64,
        peak_at_ns: u64,
        never_freed_bytes: u64,
        never_freed: Vec<NeverFreed>,
    }

    NeverFreed {
        call: Option<String>,
        range: Option<String>,
        /// Whether the runtime made them for itself, in a call that is no allocation.
        by_runtime: bool,
        count: u64,
        bytes: u64,
    }

    /// The ranges of one name in one place of the tree. A node's children follow it, largest first.
    RangeNode {
        name: String,
        depth: usize,
        count: u64,
        /// Those of the count that had not ended, and are taken to end with the trace.
        open: u64,
        host_ns: u64,
        gpu_ns: u64,
        /// Kernels and copies.
        launches: u64,
    }

    CounterRow {
        name: String,
        count: u64,
        max: Option<f64>,
        last: Option<f64>,
    }

    Ranks {
        each: Vec<Rank>,
        /// An index into `each`, as are those of a [`Spread`].
        slowest: usize,
        text: String,
        kernels: Vec<Spread>,
        ranges: Vec<Spread>,
    }

    Rank {
        name: String,
        processes: Vec<usize>,
        /// In kernels other than RCCL's.
        compute_ns: u64,
        /// In RCCL's, which wait for the other ranks.
        collective_ns: u64,
        /// From its first GPU work to its last, or its whole life if it has none.
        elapsed_ns: u64,
    }

    /// How the total time of one name differs among ranks.
    Spread {
        name: String,
        min_ns: u64,
        median_ns: u64,
        max_ns: u64,
        fastest: usize,
        slowest: usize,
    }

    GivenName {
        process: usize,
        what: String,
        name: String,
    }

    StillOpen {
        process: usize,
        thread: u32,
        /// `call`, `range`, `kernel` or `copy`.
        kind: String,
        name: String,
        queue: Option<u32>,
    }

    Account {
        domain: String,
        seen: u64,
        recorded: u64,
        dropped: u64,
        unfinished: u64,
        reasons: Vec<(String, u64)>,
    }
}

/// Why a GPU was idle.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Synchronize,
    BlockingCopy,
    Allocation,
    CodeLoading,
    ShortKernels,
    OwnCode,
    OtherCalls,
    Scratch,
    Queued,
    StartUp,
    Paused,
    UntracedWork,
    /// Also what a cause from a later release reads as.
    #[default]
    #[serde(other)]
    Untraced,
}

impl Cause {
    pub(crate) const ALL: [Self; 13] = [
        Self::Synchronize,
        Self::BlockingCopy,
        Self::Allocation,
        Self::CodeLoading,
        Self::ShortKernels,
        Self::OwnCode,
        Self::OtherCalls,
        Self::Scratch,
        Self::Queued,
        Self::StartUp,
        Self::Paused,
        Self::UntracedWork,
        Self::Untraced,
    ];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Synchronize => "synchronizing",
            Self::BlockingCopy => "blocking copies",
            Self::Allocation => "allocating and freeing",
            Self::CodeLoading => "loading code objects",
            Self::ShortKernels => "kernels too short",
            Self::OwnCode => "the program's own code",
            Self::OtherCalls => "other runtime calls",
            Self::Scratch => "scratch memory set-up",
            Self::Queued => "queued but not started",
            Self::StartUp => "before the first kernel",
            Self::Paused => "recording was paused",
            Self::UntracedWork => "unknown, work not traced",
            Self::Untraced => "host, calls not traced",
        }
    }
}

impl Gpu {
    pub(crate) fn elapsed_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

impl ProcessRow {
    /// Its rank if it has one, and else its process id.
    pub(crate) fn label(&self) -> String {
        self.rank.map_or_else(|| format!("process {}", self.pid), |rank| format!("rank {rank}"))
    }
}

impl Report {
    /// The name of something that belongs to a process, with that process's if there are several.
    pub(crate) fn qualified(&self, process: usize, name: &str) -> String {
        match self.processes.get(process).filter(|_| self.processes.len() > 1) {
            Some(process) => format!("{}, {name}", process.label()),
            None => name.to_owned(),
        }
    }
}

/// A sum that stops at the largest number, since a damaged trace may hold any time.
pub(crate) fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}
