//! The digests of all processes, added up.

use std::collections::BTreeMap;

use super::amount::{Amount, Kind, Part, sum_of};
use super::digest::{Digest, Facts, Sums};
use super::durations::Durations;
use super::kernels::{GraphSum, Identity, Kernels};
use super::names::{Name, Names, Subject, entry};
use super::sites::{added_up, gaps_added_up};
use super::steps::{Difference, Outlier, PhaseDigest, StepsDigest};
use super::sum::Sum;
use super::totals::Samples;
use super::tree::{NodeId, Tree};
use super::waits::{self, Job};
use crate::ranks::ProcessTime;
use crate::report::{Between, PhaseName, Site, sum};

/// How many steps' outliers are kept.
const MAX_OUTLIERS: usize = 50;

/// From one process's names and kernels to those of all.
struct Renaming {
    process: u32,
    names: Vec<Name>,
    kernels: Vec<u32>,
}

impl Renaming {
    fn subject(&self, subject: Subject) -> Subject {
        match subject {
            Subject::Text(name) => Subject::Text(self.names[name.index()]),
            Subject::Kernel(place) => Subject::Kernel(self.kernels[place as usize]),
            Subject::Nothing
            | Subject::Call(_)
            | Subject::Copy(_)
            | Subject::Cause(_)
            | Subject::Stream(_)
            | Subject::Gpu(_) => subject,
        }
    }

    fn rename(&self, part: &mut Part, amount: &mut Amount) {
        part.subject = self.subject(part.subject);
        amount.largest.process = self.process;
    }

    fn rename_differences(&self, differences: &mut [Difference]) {
        differences.iter_mut().for_each(|each| self.rename(&mut each.part, &mut each.amount));
    }

    fn add_all(&self, contents: Vec<(Part, Amount)>, to: &mut BTreeMap<Part, Amount>) {
        for (mut part, mut amount) in contents {
            self.rename(&mut part, &mut amount);
            to.entry(part).or_default().add(&amount);
        }
    }
}

/// One phase of all processes whose work was all traced.
#[derive(Default)]
pub(super) struct PhaseSum {
    pub(super) processes: u64,
    pub(super) ns: u64,
    /// The time of their GPUs, and the part of it in which those only copied.
    pub(super) gpu_ns: u64,
    pub(super) copying_ns: u64,
    pub(super) contents: BTreeMap<Part, Amount>,
}

#[derive(Default)]
pub(crate) struct Merged {
    pub(super) processes: Vec<Facts>,
    pub(super) events: u64,
    pub(super) names: Names,
    pub(super) kernels: Kernels,
    pub(super) graphs: BTreeMap<u32, GraphSum>,
    pub(super) calls: BTreeMap<Subject, Sum>,
    pub(super) copies: BTreeMap<Subject, Sum>,
    pub(super) memory_operations: BTreeMap<Subject, Sum>,
    /// By name, as are the next two.
    pub(super) ranges: Vec<Durations>,
    pub(super) marks: Vec<u64>,
    pub(super) counters: Vec<Samples>,
    pub(super) tree: Tree,
    pub(super) idle: BTreeMap<Part, Amount>,
    pub(super) sites: BTreeMap<Subject, Vec<Site>>,
    pub(super) idle_sites: BTreeMap<Part, Vec<Between>>,
    pub(super) phases: BTreeMap<PhaseName, PhaseSum>,
    /// By a kernel's place and by a range's name, the time of each process that has any.
    pub(super) kernel_times: Vec<Vec<ProcessTime>>,
    pub(super) range_times: Vec<Vec<ProcessTime>>,
    /// The steps of the process that stands for all, with its index. Its outliers are in the next.
    pub(super) steps: Option<(usize, StepsDigest)>,
    /// By the step's number, the process that lost most in it.
    pub(super) outliers: BTreeMap<u64, (usize, Outlier)>,
    /// The most outliers that one process has, and the most that one lost in them.
    pub(super) most_outliers: (u64, u64),
    pub(super) job: Job,
}

impl Merged {
    /// Adds the next process.
    pub(crate) fn add(&mut self, digest: Digest) {
        let Digest { mut facts, sums, steps, phases, waits, .. } = digest;
        let index = self.processes.len();
        let renaming = self.add_sums(sums, index as u32);
        if facts.gpus.iter().all(|gpu| !gpu.row.has_untraced_work) {
            phases.into_iter().for_each(|phase| self.add_phase(phase, &facts, &renaming));
        }
        if let Some(steps) = steps {
            self.add_steps(steps, index, &renaming);
        }
        for (origins, ..) in facts.memory.iter_mut().flat_map(|pool| &mut pool.never_freed) {
            *origins = origins.map(|origin| renaming.subject(origin));
        }
        let wall_offset = facts.clock_offset.cast_signed();
        let identity = waits::Identity { host: &facts.host, wall_offset, rank: facts.rank };
        self.job.add(waits, &identity, |subject| renaming.subject(subject));
        if index > 0 {
            facts.command = String::new();
        }
        self.processes.push(facts);
    }

    fn add_sums(&mut self, sums: Sums, process: u32) -> Renaming {
        self.events += sums.events;
        let names = self.names.absorb(&sums.names);
        let mut kernels = Vec::new();
        for (mut identity, kernel) in sums.kernels {
            if let Identity::Renamed(name) = &mut identity {
                *name = names[name.index()];
            }
            let place = self.kernels.place(&identity, kernel.kind);
            self.kernels.sum(place).merge(&kernel);
            let ns = kernel.sum.durations.total_ns();
            entry(&mut self.kernel_times, place as usize).push(ProcessTime { process, ns });
            kernels.push(place);
        }
        for (id, graph) in sums.graphs {
            self.graphs.entry(id).or_default().merge(&graph);
        }
        let tables = [
            (&mut self.calls, sums.calls),
            (&mut self.copies, sums.copies),
            (&mut self.memory_operations, sums.memory_operations),
        ];
        for (table, more) in tables {
            for (subject, sum) in more {
                table.entry(subject).or_default().merge(&sum);
            }
        }

        let mut range_ns = BTreeMap::<Name, u64>::new();
        for (name, durations) in names.iter().zip(&sums.ranges).filter(|(_, it)| it.count() > 0) {
            entry(&mut self.ranges, name.index()).merge(durations);
            let ns = range_ns.entry(*name).or_default();
            *ns = ns.saturating_add(durations.total_ns());
        }
        for (name, of_name) in sums.tree.by_name() {
            if let Some(ns) = range_ns.get_mut(&names[name.index()]) {
                *ns = ns.saturating_sub(of_name.recursive_ns);
            }
        }
        for (name, ns) in range_ns {
            entry(&mut self.range_times, name.index()).push(ProcessTime { process, ns });
        }
        for (name, count) in names.iter().zip(&sums.marks) {
            *entry(&mut self.marks, name.index()) += count;
        }
        for (name, samples) in names.iter().zip(&sums.counters) {
            entry(&mut self.counters, name.index()).merge(samples);
        }
        self.tree.graft(NodeId::ROOT, &sums.tree, |name| names[name.index()]);

        let renaming = Renaming { process, names, kernels };
        renaming.add_all(sums.idle, &mut self.idle);
        for (subject, more) in sums.sites {
            let sites = self.sites.entry(renaming.subject(subject)).or_default();
            *sites = added_up(sites.drain(..).chain(more));
        }
        for (part, more) in sums.idle_sites {
            let part = Part::new(part.kind, renaming.subject(part.subject));
            let gaps = self.idle_sites.entry(part).or_default();
            *gaps = gaps_added_up(gaps.drain(..).chain(more));
        }
        renaming
    }

    fn add_phase(&mut self, mut phase: PhaseDigest, facts: &Facts, renaming: &Renaming) {
        let ns_of = |contents: &[_], is_counted| sum_of(contents, is_counted, |amount| amount.ns);
        // Outside the steady state it is the process's time that matters, however many GPUs waited.
        let gpus = if phase.name == PhaseName::Steady { facts.gpus.len() as u64 } else { 1 };
        let most_ns = phase.ns.saturating_mul(gpus);
        // Gaps that very long work has proved not to be any are still among a phase's.
        let whole_idle_ns = sum(facts.gpus.iter().map(|gpu| gpu.row.idle_ns));
        let is_unsure = facts.has_retracted_gaps && phase.name != PhaseName::StartUp;
        let most_idle_ns = if is_unsure { most_ns.min(whole_idle_ns) } else { most_ns };
        let charged_ns = ns_of(&phase.contents, Kind::is_idle);
        for (_, amount) in phase.contents.iter_mut().filter(|(part, _)| part.kind.is_idle()) {
            amount.shrink(most_idle_ns, charged_ns);
        }

        let idle_ns = charged_ns.min(most_idle_ns);
        let kernel_ns = ns_of(&phase.contents, |kind| kind == Kind::Kernel);
        let copy_ns = ns_of(&phase.contents, |kind| kind == Kind::Copy);
        let gpu_ns = most_ns.min(sum([idle_ns, kernel_ns, copy_ns]));
        // Both are lower bounds. The first is exact unless kernels overlap each other, and the second
        // if all overlap of kernels and copies lies in this phase.
        let beside_kernels_ns = (gpu_ns - idle_ns).saturating_sub(kernel_ns);
        let overlapped_ns = sum(facts.gpus.iter().map(|gpu| gpu.row.overlapped_ns));
        let whole_copying_ns = sum(facts.gpus.iter().map(|gpu| gpu.row.copying_ns));
        let not_overlapped_ns = copy_ns.saturating_sub(overlapped_ns).min(whole_copying_ns);
        let copying_ns = beside_kernels_ns.max(not_overlapped_ns).min(gpu_ns - idle_ns);

        let all = self.phases.entry(phase.name).or_default();
        all.processes += 1;
        all.ns = all.ns.saturating_add(phase.ns);
        all.gpu_ns = all.gpu_ns.saturating_add(gpu_ns);
        all.copying_ns = all.copying_ns.saturating_add(copying_ns);
        renaming.add_all(phase.contents, &mut all.contents);
    }

    fn add_steps(&mut self, mut steps: StepsDigest, process: usize, renaming: &Renaming) {
        let excess_ns = sum(steps.outliers.iter().map(|it| it.ns.saturating_sub(it.median_ns)));
        let (more, more_ns) = steps.more_outliers;
        self.most_outliers.0 = self.most_outliers.0.max(steps.outliers.len() as u64 + more);
        self.most_outliers.1 = self.most_outliers.1.max(excess_ns.saturating_add(more_ns));
        for mut outlier in std::mem::take(&mut steps.outliers) {
            renaming.rename_differences(&mut outlier.differences);
            let known = self.outliers.get(&outlier.number);
            if known.is_none_or(|(_, known)| outlier.own_excess_ns > known.own_excess_ns) {
                self.outliers.insert(outlier.number, (process, outlier));
            }
        }
        while self.outliers.len() > MAX_OUTLIERS {
            let least = self.outliers.iter().min_by_key(|(_, (_, outlier))| outlier.ns);
            let number = least.map(|(number, _)| *number).unwrap_or_default();
            self.outliers.remove(&number);
        }

        // A job goes at the pace of its slowest rank. A helper process with a few steps is no rank.
        let weight = |steps: &StepsDigest| steps.times.median_ns.saturating_mul(steps.count);
        if self.steps.as_ref().is_some_and(|(_, known)| weight(known) >= weight(&steps)) {
            return;
        }
        for (part, amount) in steps.sample.iter_mut().flat_map(|step| &mut step.contents) {
            renaming.rename(part, amount);
        }
        if let Some(drift) = &mut steps.drift {
            renaming.rename_differences(&mut drift.differences);
        }
        self.steps = Some((process, steps));
    }
}
