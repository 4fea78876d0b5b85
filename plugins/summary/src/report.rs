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

    /// One process's use of one GPU, from the start of its first work there to the end of its last,
    /// or in a window.
    Gpu {
        /// An index into [`Report::processes`], as everywhere.
        process: usize,
        name: String,
        architecture: String,
        compute_units: u32,
        start_ns: u64,
        end_ns: u64,
        /// A kernel was running.
        busy_ns: u64,
        /// A copy was, and no kernel.
        copying_ns: u64,
        idle_ns: u64,
        /// The part of the busy time in which a copy ran too.
        overlapped_ns: u64,
        /// About how long its kernels ran while another GPU of its process ran one too.
        concurrent_ns: u64,
        /// The part of the busy and copying time that is only taken to be so, for work with no times.
        untimed_ns: u64,
        /// The most by which the first four can be off. It is nearly always 0.
        uncertain_ns: u64,
        /// It may have done work that is not in the trace, so its idle time is only an upper bound.
        has_untraced_work: bool,
    }

    /// The idle time of all GPUs that has one cause.
    Idle {
        cause: Cause,
        total_ns: u64,
        /// The part of that which went into starting the GPU again, and not into the cause itself.
        restart_ns: u64,
        gaps: u64,
        /// Largest first.
        parts: Vec<IdlePart>,
    }

    IdlePart {
        /// The call, range or kernel, if the cause has one.
        name: Option<String>,
        total_ns: u64,
        restart_ns: u64,
        gaps: u64,
        largest: Place,
        /// Those of its calls or launches, or those of `between`. A phase's parts have none.
        sites: Vec<Site>,
        /// For the program's own code, the longest in all first.
        between: Vec<Between>,
    }

    /// A place in the user's own code. A list of them has the most frequent first.
    #[derive(Eq, PartialOrd, Ord)]
    Site {
        function: Option<String>,
        file: Option<String>,
        line: Option<u32>,
        /// `FILE:LINE`, or without debug information `BINARY+ADDRESS`.
        location: String,
        /// How many of the events that have stacks were made there.
        count: u64,
    }

    /// The gaps that lie between two sites.
    Between {
        before: Option<Site>,
        after: Option<Site>,
        count: u64,
        total_ns: u64,
    }

    /// What one cause has of one gap in a GPU's work. For a finding that is about no gap, its time.
    Place {
        /// An index into [`Report::gpus`].
        gpu: usize,
        thread: u32,
        start_ns: u64,
        end_ns: u64,
    }

    Finding {
        cause: Cause,
        scope: Scope,
        /// The call, range or kernel that has the largest part in it.
        name: Option<String>,
        cost_ns: u64,
        /// Of the GPUs' time in the steady state. For another phase, of the run.
        share: f64,
        text: String,
        remedy: String,
        largest: Place,
    }

    /// One phase of the run, summed over its processes.
    Phase {
        name: PhaseName,
        processes: u64,
        /// Their mean.
        duration_ns: u64,
        /// The time of their GPUs. Outside the steady state a process counts as one GPU.
        gpu_ns: u64,
        kernels: u64,
        kernel_ns: u64,
        copies: u64,
        copy_ns: u64,
        /// The time in which a GPU copied and ran no kernel, at least.
        copying_ns: u64,
        /// The part of `copy_ns` that is of pageable memory.
        pageable_ns: u64,
        bytes: u64,
        idle: Vec<Idle>,
    }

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
        /// If it names a kernel, an index into [`Report::kernels`].
        kernel: Option<usize>,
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
        /// What those returned, the most frequent first.
        errors: Vec<Failure>,
        /// Those of the count whose times are not known.
        untimed: u64,
        bytes: u64,
        /// Those bytes whose host memory is known to be pageable.
        pageable_bytes: u64,
        /// Those bytes of HIP's copies whose host memory may be pageable or pinned, for all that the trace tells.
        maybe_pageable_bytes: u64,
        bytes_per_second: Option<f64>,
        /// For a range, the time of the kernels and copies that were launched inside it.
        gpu_ns: u64,
        sites: Vec<Site>,
    }

    Failure {
        name: String,
        count: u64,
    }

    KernelRow {
        name: String,
        /// The name, with a number if other rows have it too.
        label: String,
        full_name: String,
        symbol: String,
        /// The checksum of its code object.
        code: Option<String>,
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
        /// That of the first of `shapes`.
        occupancy: Option<Occupancy>,
        /// Those of its GPU.
        compute_units: u32,
        /// The launches that had fewer workgroups than that.
        small_grids: u64,
        /// The launches that were part of a graph.
        in_graphs: u64,
        /// The largest first. Beyond the first few to be launched, shapes are left out.
        shapes: Vec<LaunchShape>,
        sites: Vec<Site>,
    }

    LaunchShape {
        /// In work-items, as is the workgroup.
        grid: [u32; 3],
        workgroup: [u32; 3],
        workgroups: u64,
        lds_bytes: u32,
        count: u64,
        total_ns: u64,
        occupancy: Option<Occupancy>,
        grid_too_small: bool,
    }

    Occupancy {
        waves_per_simd: u32,
        max_waves_per_simd: u32,
        /// Nothing, if it has all that the hardware allows.
        limited_by: Option<Limit>,
    }

    /// The graphs that have one number in their processes.
    GraphRow {
        id: u32,
        /// Of its launches, each from the start of its first work to the end of its last.
        #[serde(flatten)]
        times: Times,
        nodes: u32,
        /// Of all launches together, as are the next two.
        kernels: u64,
        copies: u64,
        gpu_ns: u64,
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
        /// When the last of them was allocated.
        last_at_ns: Option<u64>,
        sites: Vec<Site>,
    }

    /// The ranges of one name in one place of the tree. A node's children follow it, heaviest first.
    RangeNode {
        name: String,
        depth: usize,
        count: u64,
        /// Those of the count that had not ended, and are taken to end with the trace.
        open: u64,
        host_ns: u64,
        median_ns: u64,
        max_ns: u64,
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
        /// An index into `each`, as are those of a [`Spread`]. Nothing, if no one rank stands out.
        slowest: Option<usize>,
        text: String,
        kernels: Vec<Spread>,
        ranges: Vec<Spread>,
    }

    Rank {
        name: String,
        processes: Vec<usize>,
        /// In kernels other than RCCL's and the runtime's own.
        compute_ns: u64,
        /// In RCCL's, which wait for the other ranks.
        collective_ns: u64,
        /// From its first GPU work to its last, or its whole life if it has none.
        elapsed_ns: u64,
        /// The median time of its steady steps outside RCCL's kernels.
        step_ns: Option<u64>,
    }

    /// How the total time of one name differs among ranks.
    Spread {
        name: String,
        min_ns: u64,
        median_ns: u64,
        max_ns: u64,
        fastest: usize,
        /// Nothing, if that is a tie.
        slowest: Option<usize>,
    }

    /// The chain of things that each waited for the one before, from the start to whatever ended last.
    CriticalPath {
        duration_ns: u64,
        /// It is false if the trace lacks calls, barriers or work that would show some waits.
        is_certain: bool,
        text: String,
        /// Largest first.
        parts: Vec<PathPart>,
        /// The kernels that have next to no time on it. It is empty unless the path is certain.
        off_path: Vec<OffPath>,
        /// Whether short legs have been merged into their neighbours.
        is_summarised: bool,
        /// Where it went, in order.
        legs: Vec<PathLeg>,
    }

    PathPart {
        kind: PathKind,
        /// A range, a call, a kernel's label, a direction or a collective.
        name: Option<String>,
        total_ns: u64,
        share: f64,
    }

    OffPath {
        /// A kernel's label.
        name: String,
        total_ns: u64,
        on_path_ns: u64,
    }

    /// A time on a thread, on a GPU's queue, or with neither on a GPU's copy engines.
    PathLeg {
        process: usize,
        thread: Option<u32>,
        gpu: Option<usize>,
        queue: Option<u32>,
        start_ns: u64,
        end_ns: u64,
    }

    /// The collectives of one operation, size and communicator. A send and its receive are one.
    CollectiveRow {
        name: String,
        communicator: String,
        ranks: u32,
        bytes: u64,
        count: u64,
        /// Their time from the last rank's arrival on, by which the bandwidth is reckoned.
        transfer_ns: u64,
        bus_bytes_per_second: Option<f64>,
        /// What the other ranks spent waiting for the last, summed over those.
        wait_ns: u64,
        /// The most by which the hosts' clocks can make that wrong.
        wait_error_ns: u64,
        /// The rank that is blamed for most of the waiting, by the rules of `late_ranks`, and how much.
        latest_rank: Option<u32>,
        latest_rank_wait_ns: u64,
    }

    /// A rank that kept others waiting by its own doing, after its start.
    LateRank {
        rank: u32,
        process: usize,
        /// The collectives to which it came last, and what the others waited in them.
        count: u64,
        wait_ns: u64,
        /// That wait, by what the rank was doing instead.
        doing: Vec<PathPart>,
        worst: LateArrival,
    }

    LateArrival {
        /// An index into [`Report::collectives`].
        collective: usize,
        /// Its number in its communicator.
        number: u64,
        /// How long after the first rank it came.
        late_ns: u64,
        wait_ns: u64,
        doing: Option<PathPart>,
        /// From the first rank's arrival to its own.
        place: Place,
    }

    /// How far one host's wall clock is ahead of another's, as their collectives show.
    Clock {
        host: String,
        reference_host: String,
        offset_ns: i64,
        error_ns: u64,
        /// How far the offset is sure to have moved over the run.
        drift_ns: u64,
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

/// How a run ended. The command finds that out, and gives it to the plugin as an option.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// The exit status of a launched program, if that was not 0.
    pub status: Option<i32>,
    /// The signal that ended a launched program.
    pub signal: Option<i32>,
    /// How many traced processes called `exit` or returned from `main`.
    pub exited: u64,
    /// How many ended otherwise: by a signal, `_exit` or `exec`.
    pub died: u64,
    /// How many were still running.
    pub running: u64,
}

impl Ending {
    /// What follows "the program", if that did not end with the status 0.
    pub(crate) fn failure(&self) -> Option<String> {
        let by_signal = self.signal.map(|signal| format!("was ended by signal {signal}"));
        by_signal.or_else(|| self.status.map(|status| format!("exited with status {status}")))
    }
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

words! {
    /// What the steps were found from.
    StepSource { #[default] Ranges, Graphs, Kernels, }

    PhaseName {
        /// Up to the program's first kernel, or its first step.
        StartUp,
        /// From there to the first steady step.
        WarmUp,
        /// The steady steps. Where there are no steps, all after the start-up; in a window, all of that.
        #[default]
        Steady,
        /// From the last step to the last work.
        After,
    }

    /// The part of the run that a finding is about.
    Scope { #[default] Steady, Outliers, Drift, StartUp, WarmUp, After, }

    PartKind { #[default] Kernel, Copy, Synchronize, Idle, Range, }

    PathKind { StartUp, #[default] Host, Call, Kernel, Copy, Collective, HostFunction, Signal, Queued, }

    /// What limits a kernel's occupancy.
    Limit { #[default] Vgprs, Sgprs, Lds, WorkgroupSize, }
}

impl PhaseName {
    pub(crate) const ALL: [Self; 4] = [Self::StartUp, Self::WarmUp, Self::Steady, Self::After];
}

/// Why a GPU was idle, or what else a finding is about.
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
    OtherStream,
    OtherGpu,
    AwaitedCopy,
    HostFunction,
    Signal,
    Queued,
    StartUp,
    Paused,
    UntracedWork,
    /// From here to the last but one, they are no causes of idle time.
    Copies,
    PageableMemory,
    NoOverlap,
    TakingTurns,
    Kernels,
    LateRank,
    /// Also what a cause from a later release reads as.
    #[default]
    #[serde(other)]
    Untraced,
}

impl Cause {
    /// The causes of idle time.
    pub(crate) const ALL: [Self; 18] = [
        Self::Synchronize,
        Self::BlockingCopy,
        Self::Allocation,
        Self::CodeLoading,
        Self::ShortKernels,
        Self::OwnCode,
        Self::OtherCalls,
        Self::Scratch,
        Self::OtherStream,
        Self::OtherGpu,
        Self::AwaitedCopy,
        Self::HostFunction,
        Self::Signal,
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
            Self::OtherStream => "waiting for another stream",
            Self::OtherGpu => "waiting for another GPU",
            Self::AwaitedCopy => "waiting for a copy",
            Self::HostFunction => "host functions",
            Self::Signal => "waiting for a signal",
            Self::LateRank => "a late rank",
            Self::Queued => "queued but not started",
            Self::StartUp => "before the first kernel",
            Self::Paused => "recording was paused",
            Self::UntracedWork => "unknown, work not traced",
            Self::Untraced => "host, calls not traced",
            Self::Copies => "copies",
            Self::PageableMemory => "pageable memory",
            Self::NoOverlap => "copies that overlap no kernel",
            Self::TakingTurns => "GPUs that take turns",
            Self::Kernels => "kernels",
        }
    }

    /// What follows a length of time, as in "2 ms idle ...".
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::Synchronize => "after synchronizing",
            Self::BlockingCopy => "in blocking copies",
            Self::Allocation => "allocating or freeing",
            Self::CodeLoading => "loading code",
            Self::ShortKernels => "between short kernels",
            Self::OwnCode => "in the program's own code",
            Self::OtherCalls => "in runtime calls",
            Self::Scratch => "setting up scratch memory",
            Self::OtherStream => "waiting for another stream",
            Self::OtherGpu => "waiting for another GPU",
            Self::AwaitedCopy => "waiting for a copy",
            Self::HostFunction => "in host functions",
            Self::Signal => "waiting for a signal",
            Self::LateRank => "waiting for a late rank",
            Self::Queued => "with launched work waiting to start",
            Self::StartUp => "starting the runtime",
            Self::Paused => "with the recording paused",
            Self::UntracedWork => "with work not traced",
            Self::Untraced => "on the host, whose calls were not traced",
            Self::Copies | Self::PageableMemory | Self::NoOverlap => "in copies",
            Self::Kernels | Self::TakingTurns => "in kernels",
        }
    }
}

impl Gpu {
    /// From its start to its end, but for what lies between the parts of a window.
    pub(crate) fn elapsed_ns(&self) -> u64 {
        sum([self.busy_ns, self.copying_ns, self.idle_ns])
    }
}

impl NeverFreed {
    /// The sites are only gathered, and still have to be added up.
    pub(crate) fn add(&mut self, more: &Self) {
        self.count += more.count;
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.last_at_ns = self.last_at_ns.max(more.last_at_ns);
        self.sites.extend(more.sites.iter().cloned());
    }
}

impl KernelRow {
    /// Its label. A report that an earlier release saved has only names.
    pub(crate) fn shown_name(&self) -> &str {
        if self.label.is_empty() { &self.name } else { &self.label }
    }
}

impl RangeNode {
    /// How much each matters: twice its share of the GPUs' time plus its share of the host's. One slow call
    /// of a range that is mostly quick, such as its first, does not make it matter.
    pub(crate) fn weights(nodes: &[Self]) -> Vec<u64> {
        let usual_ns =
            |node: &Self| node.host_ns.min(node.median_ns.saturating_mul(2 * node.count));
        let most_host_ns = nodes.iter().map(usual_ns).max().unwrap_or(0);
        let most_gpu_ns = nodes.iter().map(|node| node.gpu_ns).max().unwrap_or(0);
        let share =
            |ns: u64, most_ns: u64| ((u128::from(ns) << 48) / u128::from(most_ns.max(1))) as u64;
        let weight =
            |node| share(usual_ns(node), most_host_ns) + 2 * share(node.gpu_ns, most_gpu_ns);
        nodes.iter().map(weight).collect()
    }
}

impl ProcessRow {
    /// Its rank if it has one, and else its process id.
    pub(crate) fn label(&self) -> String {
        self.rank.map_or_else(|| format!("process {}", self.pid), |rank| format!("rank {rank}"))
    }
}

impl Report {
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
