//! The report's GPUs: which there are, how busy each was, and why it stood idle.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Conclusion;
use crate::pass::amount::{Amount, GapShare, Kind, Part};
use crate::pass::merged::PhaseSum;
use crate::pass::sites::{added_up, gaps_added_up};
use crate::pass::waits::Wording;
use crate::report::{Between, Cause, Gpu, Idle, IdlePart, Phase, PhaseName, Place, sum};

impl Conclusion {
    pub(super) fn hardware(&self) -> Vec<String> {
        let mut gpus = BTreeMap::<&str, BTreeSet<(&str, u32)>>::new();
        for facts in &self.merged.processes {
            for (architecture, id) in &facts.hardware {
                gpus.entry(architecture).or_default().insert((&facts.host, *id));
            }
        }
        gpus.iter().map(|(architecture, each)| format!("{} x {architecture}", each.len())).collect()
    }

    pub(super) fn gpus(&self) -> Vec<Gpu> {
        let row = |&(process, gpu): &(usize, usize)| {
            let row = &self.merged.processes[process].gpus[gpu].row;
            let start_ns = self.moment(process, row.start_ns);
            let end_ns = start_ns.saturating_add(row.end_ns - row.start_ns);
            Gpu { process, start_ns, end_ns, ..row.clone() }
        };
        self.gpu_order.iter().map(row).collect()
    }

    fn place(&self, share: GapShare) -> Place {
        let process = share.process as usize;
        let start_ns = self.moment(process, share.start);
        Place {
            gpu: self.gpu_index(process, share.agent_id).unwrap_or(0),
            thread: share.thread,
            start_ns,
            end_ns: start_ns.saturating_add(share.ns),
        }
    }

    /// The idle time among some amounts, by its causes.
    pub(super) fn idle(&self, amounts: &BTreeMap<Part, Amount>) -> Vec<Idle> {
        let mut causes = BTreeMap::<Cause, BTreeMap<Option<String>, Amount>>::new();
        for (part, amount) in amounts.iter().filter(|(_, amount)| amount.ns > 0) {
            if let Some(cause) = part.cause() {
                let parts = causes.entry(cause).or_default();
                parts.entry(self.name_of(part.subject)).or_default().add(amount);
            }
        }
        let mut idle = Vec::from_iter(causes.into_iter().map(|(cause, parts)| {
            let gaps = sum(parts.values().map(|amount| amount.cause_gaps)).max(1);
            let mut parts = Vec::from_iter(parts.into_iter().map(|(name, amount)| IdlePart {
                name,
                total_ns: amount.ns,
                restart_ns: amount.restart_ns,
                // Texts that have become one name may have shared a gap.
                gaps: amount.count.clamp(1, gaps),
                largest: self.place(amount.largest),
                ..IdlePart::default()
            }));
            parts.sort_by_key(|part| Reverse(part.total_ns));
            let total_ns = sum(parts.iter().map(|part| part.total_ns));
            let restart_ns = sum(parts.iter().map(|part| part.restart_ns));
            Idle { cause, total_ns, restart_ns, gaps, parts }
        }));
        idle.sort_by_key(|cause| Reverse(cause.total_ns));
        idle
    }

    /// The whole run's idle time, with its sites.
    pub(super) fn located_idle(&self) -> Vec<Idle> {
        let mut located = BTreeMap::<(Option<Cause>, Option<String>), Vec<Between>>::new();
        for (part, gaps) in &self.merged.idle_sites {
            let key = (part.cause(), self.name_of(part.subject));
            located.entry(key).or_default().extend(gaps.iter().cloned());
        }
        let mut idle = self.idle(&self.merged.idle);
        for Idle { cause, parts, .. } in &mut idle {
            for part in parts {
                let Some(gaps) = located.remove(&(Some(*cause), part.name.clone())) else {
                    continue;
                };
                let gaps = gaps_added_up(gaps);
                let sides = gaps.iter().flat_map(|gap| [gap.before.clone(), gap.after.clone()]);
                part.sites = added_up(sides.flatten());
                if matches!(cause, Cause::OwnCode | Cause::Untraced) {
                    part.between = gaps;
                }
            }
        }
        idle
    }

    pub(super) fn phases(&self) -> Vec<Phase> {
        let row = |(name, phase): (&PhaseName, &PhaseSum)| {
            let total = |kind: Kind| {
                let mut total = Amount::default();
                let of_kind = phase.contents.iter().filter(|(part, _)| part.kind == kind);
                of_kind.for_each(|(_, amount)| total.add(amount));
                total
            };
            let (kernels, copies) = (total(Kind::Kernel), total(Kind::Copy));
            Phase {
                name: *name,
                processes: phase.processes,
                duration_ns: phase.ns / phase.processes,
                gpu_ns: phase.gpu_ns,
                kernels: kernels.count,
                kernel_ns: kernels.ns,
                copies: copies.count,
                copy_ns: copies.ns,
                copying_ns: phase.copying_ns,
                pageable_ns: copies.pageable_ns,
                bytes: copies.bytes,
                idle: self.idle(&phase.contents),
            }
        };
        self.merged.phases.iter().map(row).filter(|phase| phase.duration_ns > 0).collect()
    }
}
