//! The GPUs' time, the causes of their idle time, and the findings.

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::sum;
use super::tables::Site;

parts! {
    /// One process's use of one GPU, from the start of its first work there to the end of its last,
    /// or in a window.
    Gpu {
        /// An index into [`Report::processes`](super::Report::processes), as everywhere.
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

    /// The gaps that lie between two sites.
    Between {
        before: Option<Site>,
        after: Option<Site>,
        count: u64,
        total_ns: u64,
    }

    /// What one cause has of one gap in a GPU's work. For a finding that is about no gap, its time.
    Place {
        /// An index into [`Report::gpus`](super::Report::gpus).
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
}

words! {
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
}

impl PhaseName {
    pub(crate) const ALL: [Self; 4] = [Self::StartUp, Self::WarmUp, Self::Steady, Self::After];
}

impl Gpu {
    /// From its start to its end, but for what lies between the parts of a window.
    pub(crate) fn elapsed_ns(&self) -> u64 {
        sum([self.busy_ns, self.copying_ns, self.idle_ns])
    }
}
