//! The report's memory: each agent's peak, and what was never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Conclusion;
use crate::pass::calls::Activity;
use crate::pass::digest::PoolFacts;
use crate::pass::names::Subject;
use crate::pass::sites::added_up;
use crate::pass::waits::Wording;
use crate::report::{Memory, NeverFreed};

impl Conclusion {
    pub(super) fn memory(&self) -> Vec<Memory> {
        let mut rows = Vec::new();
        for (process, facts) in self.merged.processes.iter().enumerate() {
            rows.extend(facts.memory.iter().map(|pool| self.pool(process, pool)));
        }
        rows.sort_by_key(|row| Reverse((row.is_gpu, row.peak_bytes)));
        rows
    }

    fn pool(&self, process: usize, pool: &PoolFacts) -> Memory {
        let mut groups = BTreeMap::<(Subject, Option<String>), NeverFreed>::new();
        for &([call, range], ref more) in &pool.never_freed {
            groups.entry((call, self.name_of(range))).or_default().add(more);
        }
        let groups = groups.into_iter().map(|((call, range), group)| NeverFreed {
            call: self.name_of(call),
            range,
            by_runtime: matches!(call, Subject::Call(call) if Activity::of(call) != Activity::Allocation),
            last_at_ns: group.last_at_ns.map(|time| self.moment(process, time)),
            sites: added_up(group.sites),
            ..group
        });
        let mut never_freed = Vec::from_iter(groups.chain(pool.row.never_freed.clone()));
        never_freed.sort_by_key(|group| (group.by_runtime, Reverse(group.bytes)));
        let peak_at_ns = self.moment(process, pool.row.peak_at_ns);
        Memory { process, peak_at_ns, never_freed, ..pool.row.clone() }
    }
}
