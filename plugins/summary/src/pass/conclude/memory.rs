//! The report's memory: each agent's peak, and what was never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Conclusion, agent_name};
use crate::pass::calls::Activity;
use crate::pass::names::Subject;
use crate::report::{Memory, NeverFreed};

impl Conclusion<'_> {
    pub(super) fn memory(&self) -> Vec<Memory> {
        let mut rows = Vec::new();
        for &(process, state) in &self.processes {
            let mut left = BTreeMap::<(u64, [Subject; 2]), (u64, u64)>::new();
            for (agent_id, bytes, origins) in state.memory.left() {
                let origins = origins.map(|origin| match origin {
                    Subject::Text(name) => Subject::Text(self.totals.names.current(name)),
                    other => other,
                });
                let (count, all) = left.entry((agent_id, origins)).or_default();
                (*count, *all) = (*count + 1, all.saturating_add(bytes));
            }
            for (&agent_id, pool) in &state.memory.pools {
                let of_agent = left.iter().filter(|((agent, _), _)| *agent == agent_id);
                let groups = of_agent.map(|(&(_, [call, range]), &(count, bytes))| NeverFreed {
                    call: self.name_of(call),
                    range: self.name_of(range),
                    by_runtime: matches!(call, Subject::Call(call) if Activity::of(call) != Activity::Allocation),
                    count,
                    bytes,
                });
                let (count, bytes) = (pool.unlisted, pool.unlisted_bytes);
                let unlisted =
                    (count > 0).then(|| NeverFreed { count, bytes, ..Default::default() });
                let mut never_freed = Vec::from_iter(groups.chain(unlisted));
                never_freed.sort_by_key(|group| (group.by_runtime, Reverse(group.bytes)));
                rows.push(Memory {
                    process: process.index(),
                    name: agent_name(process, agent_id),
                    is_gpu: process.agent(agent_id).is_some_and(|agent| agent.is_gpu()),
                    peak_bytes: pool.peak_bytes,
                    peak_at_ns: self.moment(process.index(), pool.peak_time),
                    never_freed_bytes: pool.bytes,
                    never_freed,
                });
            }
        }
        rows.sort_by_key(|row| Reverse((row.is_gpu, row.peak_bytes)));
        rows
    }
}
