//! The result of the analysis. The text, the page and `diff` are all made from it, and its JSON is
//! what `report --json` prints: docs/report-json.md has the shape, which only grows.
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

/// Declares enums that the JSON has as words.
macro_rules! words {
    ($( $(#[$doc:meta])* $name:ident { $( $(#[$each:meta])* $word:ident, )* } )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum $name { $( $(#[$each])* $word, )* }
    )*};
}

// The sections come after the macros, which they use.
mod cause;
mod gpus;
mod run;
mod steps;
mod tables;
mod waits;

pub(crate) use self::cause::Cause;
pub(crate) use self::gpus::*;
pub use self::run::Ending;
pub(crate) use self::run::{Account, GivenName, ProcessRow, StillOpen, Untraced};
pub(crate) use self::steps::*;
pub(crate) use self::tables::*;
pub(crate) use self::waits::*;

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
        /// Nothing, unless the command has said how the run ended.
        ending: Option<Ending>,
        /// The most by which a median or percentile can differ from the true one, as a fraction.
        percentile_error: f64,
        /// What the reader should know before trusting the rest. It begins with a line for each
        /// of `untraced`.
        notes: Vec<String>,
        findings: Vec<Finding>,
        steps: Option<Steps>,
        /// In their order. It leaves out the processes that were not all traced.
        phases: Vec<Phase>,
        processes: Vec<ProcessRow>,
        /// Every GPU that the processes could see, as `8 x gfx942`.
        hardware: Vec<String>,
        gpus: Vec<Gpu>,
        idle: Vec<Idle>,
        kernels: Vec<KernelRow>,
        graphs: Vec<GraphRow>,
        copies: Vec<Row>,
        calls: Vec<Row>,
        memory_operations: Vec<Row>,
        memory: Vec<Memory>,
        ranges: Vec<Row>,
        range_tree: Vec<RangeNode>,
        marks: Vec<Row>,
        counters: Vec<CounterRow>,
        ranks: Option<Ranks>,
        critical_path: Option<CriticalPath>,
        collectives: Vec<CollectiveRow>,
        late_ranks: Vec<LateRank>,
        clocks: Vec<Clock>,
        given_names: Vec<GivenName>,
        still_open: Vec<StillOpen>,
        ledger: Vec<Account>,
    }
}

impl Report {
    /// The time of all kernels.
    pub(crate) fn kernel_ns(&self) -> u64 {
        sum(self.kernels.iter().map(|kernel| kernel.times.total_ns))
    }

    pub(crate) fn phase(&self, name: PhaseName) -> Option<&Phase> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    pub(crate) fn gpus_of(&self, process: usize) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(move |gpu| gpu.process == process)
    }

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

/// A time's share of a whole. It is at most 1, even if the time exceeds that whole.
pub(crate) fn fraction(ns: u64, whole_ns: u64) -> f64 {
    ns as f64 / whole_ns.max(ns).max(1) as f64
}
