//! All that the report needs of one process, as plain data.
//!
//! A report is the merge of its processes' digests, in their order. So it is the same whether one
//! command makes them all or a job's tasks share them out. Times are on the process's own clock.

use rocscope_plugin::Reason;
use serde::{Deserialize, Serialize};

use super::amount::{Amount, Part};
use super::durations::Durations;
use super::kernels::{GraphSum, Identity, KernelSum};
use super::memory::Point;
use super::names::{SavedName, Subject};
use super::steps::{PhaseDigest, StepsDigest};
use super::sum::Sum;
use super::totals::Samples;
use super::tree::Tree;
use super::waits::WaitsDigest;

use crate::ranks::Pace;
use crate::report::{Between, GivenName, Gpu, Memory, NeverFreed, Site, StillOpen};
use crate::window::StepTimes;

#[derive(Serialize, Deserialize)]
pub(crate) struct Digest {
    pub(super) facts: Facts,
    pub(super) sums: Sums,
    pub(super) steps: Option<StepsDigest>,
    pub(super) phases: Vec<PhaseDigest>,
    pub(super) waits: WaitsDigest,
    pub(crate) wanted_steps: StepTimes,
}

/// What is added to the other processes' sums. Subjects refer to its `names` and `kernels`.
#[derive(Serialize, Deserialize)]
pub(super) struct Sums {
    pub(super) events: u64,
    pub(super) names: Vec<SavedName>,
    pub(super) kernels: Vec<(Identity, KernelSum)>,
    pub(super) graphs: Vec<(u32, GraphSum)>,
    pub(super) calls: Vec<(Subject, Sum)>,
    pub(super) copies: Vec<(Subject, Sum)>,
    pub(super) memory_operations: Vec<(Subject, Sum)>,
    /// By name, as are the next two.
    pub(super) ranges: Vec<Durations>,
    pub(super) marks: Vec<u64>,
    pub(super) counters: Vec<Samples>,
    pub(super) tree: Tree,
    pub(super) idle: Vec<(Part, Amount)>,
    pub(super) sites: Vec<(Subject, Vec<Site>)>,
    pub(super) idle_sites: Vec<(Part, Vec<Between>)>,
}

/// What stays apart for each process. It has to be small, as a job may have thousands.
#[derive(Serialize, Deserialize)]
pub(super) struct Facts {
    pub(super) pid: u32,
    pub(super) host: String,
    pub(super) rank: Option<u32>,
    pub(super) command: String,
    pub(super) is_simulated: bool,
    /// Added to one of its times, with wrapping, this gives Unix time.
    pub(super) clock_offset: u64,
    /// When tracing began in it.
    pub(super) began: u64,
    /// From its first event to its last.
    pub(super) extent: Option<(u64, u64)>,
    /// The architecture and the agent's id of each GPU that it could see.
    pub(super) hardware: Vec<(String, u32)>,
    /// Those that it used, by HIP's numbers for them.
    pub(super) gpus: Vec<GpuFacts>,
    pub(super) memory: Vec<PoolFacts>,
    pub(super) given_names: Vec<GivenName>,
    pub(super) still_open: Vec<StillOpen>,
    /// What the runtime said of each of its GPUs' faults.
    pub(super) faults: Vec<String>,
    pub(super) ledger: Vec<LedgerFacts>,
    pub(super) compute_ns: u64,
    pub(super) collective_ns: u64,
    pub(super) first_kernel: Option<u64>,
    pub(super) pace: Option<Pace>,
    pub(super) is_out_of_order: bool,
    /// Whether long work covered gaps that had been charged already.
    pub(super) has_retracted_gaps: bool,
    pub(super) has_further_names: bool,
    /// Whether the run's flags are known to have left kernels out, and to have asked for HIP's calls.
    pub(super) lacks_kernels: bool,
    pub(super) stores_hip: bool,
    /// The dispatches that have ids but no records.
    pub(super) skipped_dispatches: u64,
    /// The launches that are in no node of the tree, though they were in a range.
    pub(super) unplaced_launches: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct GpuFacts {
    pub(super) agent_id: u32,
    pub(super) pci_address: Option<String>,
    pub(super) row: Gpu,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PoolFacts {
    /// It has only those of `never_freed` whose call and range were not kept.
    pub(super) row: Memory,
    /// By their call and range, the others. They have no names yet, and their times are the process's.
    pub(super) never_freed: Vec<([Subject; 2], NeverFreed)>,
    /// Only a page needs it, and that is never shared out.
    #[serde(skip)]
    pub(super) curve: Vec<Point>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LedgerFacts {
    pub(super) domain: u8,
    pub(super) seen: u64,
    pub(super) recorded: u64,
    pub(super) dropped: u64,
    pub(super) unfinished: u64,
    pub(super) reasons: Vec<(u8, u64)>,
}

impl Facts {
    pub(super) fn unix_ns(&self, time: u64) -> u64 {
        time.saturating_add_signed(self.clock_offset.cast_signed())
    }

    pub(super) fn reasons(&self) -> impl Iterator<Item = (Reason, u64)> {
        let reasons = self.ledger.iter().flat_map(|account| &account.reasons);
        reasons.map(|(id, count)| (Reason::from_id(*id), *count))
    }
}
