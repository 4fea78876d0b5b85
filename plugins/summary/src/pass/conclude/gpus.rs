//! The report's GPUs: which there are, how busy each was, and why it stood idle.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Conclusion, agent_name};
use crate::pass::idle::Charge;
use crate::pass::names::Subject;
use crate::pass::process;
use crate::report::{Cause, Gpu, Idle, IdlePart, Place, sum};

impl Conclusion<'_> {
    pub(super) fn hardware(&self) -> Vec<String> {
        let mut gpus = BTreeMap::<String, BTreeSet<(String, u32)>>::new();
        for (process, _) in &self.processes {
            for gpu in process.agents().iter().filter(|agent| agent.is_gpu()) {
                gpus.entry(gpu.name().into()).or_default().insert((process.host_name(), gpu.id));
            }
        }
        gpus.iter().map(|(architecture, each)| format!("{} x {architecture}", each.len())).collect()
    }

    pub(super) fn gpus(&self) -> Vec<Gpu> {
        let row = |(index, gpu): (usize, &process::Gpu)| {
            let (process, extent) = (self.processes[index].0, gpu.all.extent());
            let elapsed_ns = extent.end - extent.start;
            let idle_ns = sum(charges(gpu).map(|(_, charge)| charge.ns)).min(elapsed_ns);
            let busy_ns = gpu.kernels.covered_ns().min(elapsed_ns - idle_ns);
            let copying_ns = (elapsed_ns - idle_ns - busy_ns).min(gpu.copies.covered_ns());
            let start_ns = self.moment(index, extent.start);
            Gpu {
                process: index,
                name: agent_name(process, gpu.agent_id.into()),
                architecture: process
                    .agent(gpu.agent_id)
                    .map(|gpu| gpu.name().into())
                    .unwrap_or_default(),
                start_ns,
                end_ns: start_ns.saturating_add(elapsed_ns),
                busy_ns: elapsed_ns - idle_ns - copying_ns,
                copying_ns,
                idle_ns,
                overlapped_ns: gpu.copies.covered_ns() - copying_ns,
                uncertain_ns: sum([
                    gpu.all.uncertain_ns,
                    gpu.kernels.uncertain_ns,
                    gpu.copies.uncertain_ns,
                ]),
                has_untraced_work: self.partly_traced.contains(&index),
            }
        };
        self.used_gpus().into_iter().map(row).collect()
    }

    pub(super) fn idle(&self) -> Vec<Idle> {
        let mut causes = BTreeMap::<Cause, BTreeMap<Option<String>, (Charge, Place)>>::new();
        for (place, (index, gpu)) in self.used_gpus().into_iter().enumerate() {
            for ((cause, subject), charge) in charges(gpu) {
                let cause = self.cause_in(index, cause);
                let name = self.name_of(subject).filter(|_| cause != Cause::UntracedWork);
                let parts = causes.entry(cause).or_default();
                let (all, largest) = parts.entry(name).or_default();
                if all.merge(charge) {
                    let [start_ns, end_ns] =
                        [charge.largest.start, charge.largest.end].map(|at| self.moment(index, at));
                    *largest = Place { gpu: place, thread: charge.thread, start_ns, end_ns };
                }
            }
        }
        let mut idle = Vec::from_iter(causes.into_iter().map(|(cause, parts)| {
            let mut parts = Vec::from_iter(parts.into_iter().map(|(name, (charge, largest))| {
                IdlePart { name, total_ns: charge.ns, gaps: charge.gaps, largest }
            }));
            parts.sort_by_key(|part| Reverse(part.total_ns));
            Idle { cause, total_ns: sum(parts.iter().map(|part| part.total_ns)), parts }
        }));
        idle.sort_by_key(|cause| Reverse(cause.total_ns));
        idle
    }
}

fn charges(gpu: &process::Gpu) -> impl Iterator<Item = ((Cause, Subject), &Charge)> {
    let charges = gpu.all.settled.iter().flat_map(|span| &span.account.0);
    charges.map(|(key, charge)| ((key.cause, key.subject), charge))
}
