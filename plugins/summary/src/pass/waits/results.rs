//! From the job's sums to the report's critical path, collectives, late ranks and clocks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocscope_plugin::{Collective, CollectiveOp, Domain, Operation};

use super::chain::{Leg, Part, Place};
use super::job::{Ending, Job};
use super::lateness::{Culprit, Row};
use crate::pass::names::Subject;
use crate::report::{
    self, Clock, CollectiveRow, CriticalPath, KernelRow, LateRank, OffPath, PathKind, PathLeg,
    PathPart, RUNTIME_KERNELS, Report, fraction, sum,
};
use crate::text::units::{counted, size};

/// A kernel is off the path if that has less than this share of what one GPU spends in it.
const OFF_PATH_SHARE: f64 = 0.01;
/// Only a kernel that has this share of all kernels' time is worth saying that of.
const LEAST_KERNEL_SHARE: f64 = 0.01;
const MAX_LATE_RANKS: usize = 100;
/// How many of the things that a late rank was doing are listed.
const MAX_LATE_PARTS: usize = 3;

/// How the report names things and counts its time.
pub(in crate::pass) trait Wording {
    fn name_of(&self, subject: Subject) -> Option<String>;
    /// A process's time as a moment of the run.
    fn moment(&self, process: usize, time_ns: u64) -> u64;
    /// The index in the report of a process's GPU.
    fn gpu_index(&self, process: usize, agent_id: u32) -> Option<usize>;
}

impl Job {
    /// Fills in a report that has its kernels and GPUs.
    pub(in crate::pass) fn write_to(&self, report: &mut Report, wording: &impl Wording) {
        let rows = &self.lateness.rows;
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_key(|index| {
            let row = &rows[*index];
            (Reverse(row.wait_ns.saturating_add(row.transfer_ns as u64)), row.key)
        });
        let mut places = vec![0; rows.len()];
        for (place, index) in order.iter().enumerate() {
            places[*index] = place;
        }
        report.collectives = order.iter().map(|index| collective_row(&rows[*index])).collect();

        let late_rank = |(&(process, rank), culprit): (&(u32, u32), &Culprit)| {
            self.late_rank((process as usize, rank), culprit, &places, wording)
        };
        report.late_ranks = self.lateness.culprits.iter().map(late_rank).collect();
        report.late_ranks.sort_by_key(|rank| Reverse(rank.wait_ns));
        report.late_ranks.truncate(MAX_LATE_RANKS);
        report.clocks = self.clocks();
        report.critical_path = self.last_ending().map(|it| self.critical_path(it, report, wording));
    }

    /// What the reader should know of the collectives' limits.
    pub(in crate::pass) fn notes(&self) -> impl Iterator<Item = String> {
        let unidentified = (self.unidentified > 0).then(|| {
            let calls = counted(self.unidentified, "call");
            format!("The collectives leave out {calls} on communicators whose making was not seen.")
        });
        let beyond = (self.beyond_limits > 0).then(|| {
            let calls = counted(self.beyond_limits, "call");
            format!(
                "The collectives' waits and bandwidths leave out {calls}, for which there was no \
                 room. Report on a part of the run to see those."
            )
        });
        let unaligned = self.has_unaligned_clocks.then(|| {
            "No collective bounds the clocks of some hosts, so the waits between those are only as \
             right as their wall clocks."
                .to_owned()
        });
        [unidentified, beyond, unaligned].into_iter().flatten()
    }

    fn late_rank(
        &self,
        (process, rank): (usize, u32),
        culprit: &Culprit,
        places: &[usize],
        wording: &impl Wording,
    ) -> LateRank {
        let worst = &culprit.worst;
        let end_ns = wording.moment(process, worst.time);
        let gpu = worst.place.agent_id().and_then(|agent_id| wording.gpu_index(process, agent_id));
        let by_doing = culprit.wait_by_doing.iter().map(|(part, ns)| (*part, *ns));
        let mut doing = self.parts(by_doing, culprit.wait_ns, wording);
        doing.truncate(MAX_LATE_PARTS);
        let mut worst_doing = self.parts(worst.doing.iter().copied(), worst.wait_ns, wording);
        worst_doing.truncate(MAX_LATE_PARTS);
        LateRank {
            rank,
            process,
            count: culprit.count,
            wait_ns: culprit.wait_ns,
            doing,
            worst: report::LateArrival {
                collective: places[worst.row as usize],
                number: worst.sequence,
                late_ns: worst.late_ns,
                wait_ns: worst.wait_ns,
                doing: worst_doing,
                place: report::Place {
                    gpu: gpu.unwrap_or(0),
                    thread: worst.thread,
                    start_ns: end_ns.saturating_sub(worst.late_ns),
                    end_ns,
                },
            },
        }
    }

    fn clocks(&self) -> Vec<Clock> {
        let machines = &self.machines.all;
        let standings = self.machines.standings().into_iter().enumerate();
        let linked = standings.filter(|(index, standing)| standing.reference != *index);
        let clocks = linked.map(|(index, standing)| Clock {
            host: machines[index].host.clone(),
            reference_host: machines[standing.reference].host.clone(),
            offset_ns: standing.offset.ns,
            error_ns: standing.offset.error_ns,
            drift_ns: standing.drift_ns,
        });
        clocks.collect()
    }

    /// The chain that ends last, once the hosts' clocks have been aligned.
    fn last_ending(&self) -> Option<&Ending> {
        let standings = self.machines.standings();
        self.endings.iter().max_by_key(|ending| {
            standings[self.machine_of[ending.process]].offset.remove_from(ending.unix_ns)
        })
    }

    fn critical_path(
        &self,
        ending: &Ending,
        report: &Report,
        wording: &impl Wording,
    ) -> CriticalPath {
        let trail = &ending.trail;
        let duration_ns = sum(trail.parts.iter().map(|(_, ns)| *ns));
        let mut on_path = BTreeMap::<String, u64>::new();
        for (part, ns) in &trail.parts {
            if let Part::Kernel(kernel) | Part::Collective(_, kernel) = part {
                let all = on_path.entry(wording.name_of(*kernel).unwrap_or_default()).or_default();
                *all = all.saturating_add(*ns);
            }
        }
        let is_certain = !self.has_unseen_waits && report.untraced.is_empty();
        let kernel_ns = report.kernel_ns();
        let off_path = |kernel: &KernelRow| {
            let total_ns = kernel.times.total_ns;
            let on_path_ns = on_path.get(&kernel.label).copied().unwrap_or(0);
            let of_one_gpu_ns = total_ns as f64 / report.gpus.len().max(1) as f64;
            let is_off = (on_path_ns as f64) < OFF_PATH_SHARE * of_one_gpu_ns
                && total_ns as f64 >= LEAST_KERNEL_SHARE * kernel_ns as f64;
            // RCCL's kernels mostly wait, and the runtime's are not the user's to speed up.
            let is_of_program = !Collective::is_kernel(&kernel.symbol)
                && !kernel.symbol.starts_with(RUNTIME_KERNELS);
            (is_certain && is_off && is_of_program).then(|| OffPath {
                name: kernel.label.clone(),
                total_ns,
                on_path_ns,
            })
        };
        let mut path = CriticalPath {
            text: String::new(),
            duration_ns,
            is_certain,
            parts: self.parts(trail.parts.iter().copied(), duration_ns, wording),
            off_path: report.kernels.iter().filter_map(off_path).collect(),
            is_summarised: trail.route.is_summarised,
            legs: trail.route.legs.iter().map(|leg| path_leg(leg, wording)).collect(),
        };
        path.text = path.describe();
        path
    }

    /// Sums up the parts that read alike, and puts the largest first.
    fn parts(
        &self,
        parts: impl Iterator<Item = (Part, u64)>,
        whole_ns: u64,
        wording: &impl Wording,
    ) -> Vec<PathPart> {
        let mut sums = BTreeMap::<(PathKind, Option<String>), u64>::new();
        for (part, ns) in parts.filter(|(_, ns)| *ns > 0) {
            let all = sums.entry(self.kind_and_name(part, wording)).or_default();
            *all = all.saturating_add(ns);
        }
        let mut parts = Vec::from_iter(sums.into_iter().map(|((kind, name), total_ns)| PathPart {
            kind,
            name,
            total_ns,
            share: fraction(total_ns, whole_ns),
        }));
        parts.sort_by_key(|part| Reverse(part.total_ns));
        parts
    }

    fn kind_and_name(&self, part: Part, wording: &impl Wording) -> (PathKind, Option<String>) {
        match part {
            Part::StartUp => (PathKind::StartUp, None),
            Part::Host(range) => (PathKind::Host, wording.name_of(range)),
            Part::Forgotten => (PathKind::Host, None),
            Part::Call(call) => (PathKind::Call, wording.name_of(call)),
            Part::HostFunction => (PathKind::HostFunction, None),
            Part::Signal => (PathKind::Signal, None),
            Part::Queued => (PathKind::Queued, None),
            Part::Kernel(kernel) => (PathKind::Kernel, wording.name_of(kernel)),
            Part::Copy(direction) => (PathKind::Copy, wording.name_of(direction)),
            Part::Collective(row, _) => {
                let row = collective_row(&self.lateness.rows[row as usize]);
                (PathKind::Collective, Some(format!("{} of {}", row.name, size(row.bytes))))
            }
        }
    }
}

fn collective_row(row: &Row) -> CollectiveRow {
    let operation = Operation::new(Domain::Collective, row.key.operation);
    let is_send = operation == CollectiveOp::Send;
    let latest = row.wait_by_rank.iter().max_by_key(|(rank, ns)| (**ns, Reverse(**rank)));
    let mean_bytes = row.bytes.checked_div(row.calls).unwrap_or(0);
    CollectiveRow {
        name: operation.name().to_owned(),
        communicator: format!("{:016x}", row.key.communicator),
        ranks: row.ranks,
        bytes: if row.key.bytes > 0 { row.key.bytes } else { mean_bytes },
        count: if is_send { row.calls.max(row.receives) } else { row.most_calls },
        transfer_ns: row.transfer_ns as u64,
        bus_bytes_per_second: (row.transfer_ns > 0.0)
            .then(|| row.bus_bytes * 1e9 / row.transfer_ns),
        wait_ns: row.wait_ns,
        wait_error_ns: row.wait_error_ns,
        latest_rank: latest.map(|(rank, _)| *rank),
        latest_rank_wait_ns: latest.map_or(0, |(_, ns)| *ns),
    }
}

fn path_leg(leg: &Leg, wording: &impl Wording) -> PathLeg {
    let process = leg.process as usize;
    let (thread, queue) = match leg.place {
        Place::Thread(thread) => (Some(thread), None),
        Place::Queue { queue_id, .. } => (None, Some(queue_id)),
        Place::CopyEngines { .. } => (None, None),
    };
    PathLeg {
        process,
        thread,
        gpu: leg.place.agent_id().and_then(|agent_id| wording.gpu_index(process, agent_id)),
        queue,
        start_ns: wording.moment(process, leg.start),
        end_ns: wording.moment(process, leg.end),
    }
}
