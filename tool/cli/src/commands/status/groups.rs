//! Sorting a run's processes into those in the same state, and finding the ranks that have none.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rocscope_store::Liveness;

use super::examined::{Examined, State};
use super::words::gaps;

pub(super) struct Overview<'a> {
    /// The processes in each state, by rank; the commonest state first.
    pub(super) groups: Vec<Vec<&'a Examined>>,
    /// The processes that say nothing of where the job stands, such as a rank's data loaders.
    pub(super) helpers: Vec<&'a Examined>,
    pub(super) missing_ranks: Vec<RangeInclusive<u32>>,
}

impl<'a> Overview<'a> {
    pub(super) fn of(processes: &'a [Examined], is_whole_job: bool) -> Self {
        let mut ranks: BTreeMap<Option<u32>, Vec<&Examined>> = BTreeMap::new();
        for examined in processes {
            ranks.entry(examined.process.rank()).or_default().push(examined);
        }
        let mut states: BTreeMap<State, Vec<&Examined>> = BTreeMap::new();
        let mut helpers = Vec::new();
        for (rank, family) in &ranks {
            // Outside a job every process counts. In a job, a process with no rank counts only if
            // it has used a GPU, because the others are the launcher's.
            let least = match rank {
                None if ranks.len() > 1 => Weight { has_used_gpu: true, has_not_exited: false },
                None => Weight::default(),
                Some(_) => family.iter().map(|examined| weight(examined)).max().unwrap_or_default(),
            };
            let mut by_pid: BTreeMap<u32, Vec<&Examined>> = BTreeMap::new();
            for examined in family {
                by_pid.entry(examined.process.pid()).or_default().push(examined);
            }
            for examined in family {
                let is_replaced =
                    by_pid[&examined.process.pid()].iter().any(|later| examined.has_become(later));
                if weight(examined) < least || is_replaced && !weight(examined).has_used_gpu {
                    helpers.push(*examined);
                } else {
                    states.entry(examined.state()).or_default().push(examined);
                }
            }
        }
        let mut groups: Vec<Vec<&Examined>> = states.into_values().collect();
        groups.sort_by_key(|group| (std::cmp::Reverse(group.len()), group[0].process.rank()));

        let size = processes.iter().filter_map(|examined| examined.process.job_size()).max();
        let present = ranks.keys().flatten().copied();
        let missing_ranks =
            if is_whole_job { gaps(present, size.unwrap_or(0)) } else { Vec::new() };
        Self { groups, helpers, missing_ranks }
    }

    /// Whether most are in one state, so that the others are worth pointing at.
    pub(super) fn has_majority(&self) -> bool {
        let all: usize = self.groups.iter().map(Vec::len).sum();
        self.groups.first().is_some_and(|commonest| 2 * commonest.len() > all)
    }
}

/// How likely a process is to be its rank's main one. The fields are compared in their order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Weight {
    has_used_gpu: bool,
    has_not_exited: bool,
}

fn weight(examined: &Examined) -> Weight {
    Weight {
        has_used_gpu: !examined.process.queues().is_empty(),
        has_not_exited: examined.status.liveness != Liveness::Exited,
    }
}
