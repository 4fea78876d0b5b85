//! What waited for what: the critical path, the collectives, and how a job's ranks differ.

use serde::{Deserialize, Serialize};

use super::gpus::Place;

parts! {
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
        /// An index into [`Report::collectives`](super::Report::collectives).
        collective: usize,
        /// Its number in its communicator.
        number: u64,
        /// How long after the first rank it came.
        late_ns: u64,
        wait_ns: u64,
        /// That wait, by what the rank was doing instead.
        doing: Vec<PathPart>,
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
}

words! {
    PathKind { StartUp, #[default] Host, Call, Kernel, Copy, Collective, HostFunction, Signal, Queued, }
}
