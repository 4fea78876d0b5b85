//! From the sums of the pass to the report.

mod caveats;
mod gpus;
mod memory;
mod tables;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rocscope_plugin::WallClock;
use rocscope_plugin::prelude::*;

use self::caveats::{ledger, still_open};
use self::tables::sorted;
use super::Pass;
use super::durations::PERCENTILE_ERROR;
use super::names::Subject;
use super::process::ProcessState;
use super::totals::{KernelSum, Totals};
use crate::report::{self, Cause, GivenName, ProcessRow, Report, Row, Untraced};
use crate::{ranks, untraced};

/// What is at hand once all records have come.
pub(crate) struct Conclusion<'a> {
    pub(super) totals: &'a mut Totals,
    pub(super) processes: Vec<(Process, &'a ProcessState)>,
    clocks: Vec<WallClock>,
    origin_ns: u64,
    is_part: bool,
    untraced: Vec<Untraced>,
    /// The indices of the processes that those are in.
    partly_traced: BTreeSet<usize>,
    /// By their sums' places. Overloads have one short name, so those get their parameters too.
    kernel_names: Vec<String>,
}

impl Pass {
    /// `part_of` is the start of the whole run, if the records were only a part of it.
    pub(crate) fn conclude(&mut self, host: &Host, part_of: Option<u64>) -> Conclusion<'_> {
        self.know_processes(host.processes().count());
        let totals = &mut self.totals;
        rocscope_export_kit::warn_of_unknown_records(host, totals.unknown_records);
        for (process, state) in host.processes().zip(&mut self.processes) {
            let mut open = process.unfinished();
            open.retain(|record| record.as_record().domain() == Domain::Marker);
            open.sort_by_key(|record| Reverse(record.as_record().correlation_id()));
            let starts = open.iter().map(|range| range.as_record().start_ns());
            if state.first_start.is_none() {
                state.last_end = starts.clone().max().unwrap_or(0);
            }
            state.first_start = starts.chain(state.first_start).min();
            for range in open {
                state.add_marker(range.as_record(), Some(state.last_end), totals);
            }
            state.rest(totals);
            state.threads.iter_mut().for_each(|thread| thread.ranges.finish(&mut totals.tree));
        }
        let processes = Vec::from_iter(host.processes().zip(&self.processes));
        let clocks = Vec::from_iter(processes.iter().map(|(process, _)| process.wall_clock()));
        let starts = processes.iter().zip(&clocks).map(|((process, state), clock)| {
            clock.unix_ns(process.start_ns().min(state.first_start.unwrap_or(u64::MAX)))
        });
        let origin_ns = starts.chain(part_of).min().unwrap_or(0);
        let kernel_names = kernel_names(totals);
        let untraced = untraced::of_processes(host.processes());
        let partly_traced = untraced.iter().flat_map(|each| &each.processes).copied().collect();
        Conclusion {
            totals,
            processes,
            clocks,
            origin_ns,
            is_part: part_of.is_some(),
            untraced,
            partly_traced,
            kernel_names,
        }
    }
}

fn kernel_names(totals: &Totals) -> Vec<String> {
    let mut uses = BTreeMap::<&str, usize>::new();
    totals.kernels.iter().for_each(|kernel| *uses.entry(&kernel.row.name).or_default() += 1);
    let name = |KernelSum { row, renamed, .. }: &KernelSum| match renamed {
        Some(range) => totals.names.text(*range),
        None if uses[row.name.as_str()] > 1 => row.full_name.clone(),
        None => row.name.clone(),
    };
    totals.kernels.iter().map(name).collect()
}

/// `GPU 0`, by HIP's number for it, or `host`.
pub(super) fn agent_name(process: Process, id: u64) -> String {
    match process.agent(id) {
        Some(agent) if !agent.is_gpu() => format!("host (node {id})"),
        Some(agent) if let Some(ordinal) = agent.hip_ordinal() => format!("GPU {ordinal}"),
        _ => format!("agent {id}"),
    }
}

impl Conclusion<'_> {
    /// A process's time as a moment of the run.
    pub(super) fn moment(&self, process: usize, time_ns: u64) -> u64 {
        self.clocks[process].unix_ns(time_ns).saturating_sub(self.origin_ns)
    }

    /// A gap has no known cause in a process whose work is not all in the trace. The pass could not
    /// tell, as a ledger is final only at its process's end.
    pub(super) fn cause_in(&self, process: usize, charged: Cause) -> Cause {
        if self.partly_traced.contains(&process) { Cause::UntracedWork } else { charged }
    }

    pub(super) fn name_of(&self, subject: Subject) -> Option<String> {
        match subject {
            Subject::Nothing => None,
            Subject::Call(call) => Some(call.to_string()),
            Subject::Kernel(place) => Some(self.kernel_names[place as usize].clone()),
            Subject::Copy(direction) => Some(direction.to_string()),
            Subject::Text(name) => Some(self.totals.names.text(name)),
            Subject::Cause(cause) => Some(cause.label().to_owned()),
        }
    }

    /// The GPUs that did any work, in the order of [`Report::gpus`], each with its process's index.
    pub(super) fn used_gpus(&self) -> Vec<(usize, &super::process::Gpu)> {
        let of_process = |(process, state): &(Process, &'_ ProcessState)| {
            let order = |agent_id| process.agent(agent_id).and_then(|agent| agent.hip_ordinal());
            let mut places = Vec::from_iter(0..state.gpus.len());
            places.sort_by_key(|gpu| (order(state.gpus[*gpu].agent_id), state.gpus[*gpu].agent_id));
            places
        };
        let mut order = Vec::from_iter(0..self.processes.len());
        order.sort_by_key(|index| self.processes[*index].0.rank());
        let all = order.into_iter().flat_map(|index| {
            let gpus = &self.processes[index].1.gpus;
            of_process(&self.processes[index]).into_iter().map(move |gpu| (index, &gpus[gpu]))
        });
        all.filter(|(_, gpu)| !gpu.all.extent().is_empty()).collect()
    }

    pub(crate) fn report(&self) -> Report {
        let totals = &*self.totals;
        let processes = self.processes.iter().map(|(process, _)| process);
        let calls = crate::libraries().into_iter().flat_map(|(domain, label)| {
            let sums = &totals.calls[usize::from(domain.id())];
            (0..=u16::MAX).zip(sums).filter_map(move |(id, call)| {
                Some(Row {
                    api: label.to_lowercase(),
                    ..call.as_ref()?.row(Operation::new(domain, id))
                })
            })
        });
        let mut report = Report {
            untraced: self.untraced.clone(),
            format: report::FORMAT.to_owned(),
            version: report::VERSION,
            command: processes.clone().next().map(Process::command).unwrap_or_default().join(" "),
            events: totals.events,
            simulated: processes.clone().any(|process| process.info().simulated_gpus > 0),
            percentile_error: PERCENTILE_ERROR,
            processes: self.process_rows(),
            hardware: self.hardware(),
            gpus: self.gpus(),
            idle: self.idle(),
            kernels: self.kernels(),
            copies: sorted(totals.copies.iter().map(|(way, sum)| sum.row(way.to_string()))),
            calls: sorted(calls),
            memory_operations: sorted(
                totals.memory.iter().map(|(how, sum)| sum.row(how.to_string())),
            ),
            memory: self.memory(),
            range_tree: totals.tree.rows(&totals.names),
            marks: self.marks(),
            counters: self.counters(),
            given_names: processes.clone().flat_map(given_names).collect(),
            still_open: processes.clone().flat_map(still_open).collect(),
            ledger: ledger(processes),
            ..Report::default()
        };
        let active = report.processes.iter().filter(|each| each.end_ns > 0);
        report.start_ns = active.clone().map(|each| each.start_ns).min().unwrap_or(0);
        let end_ns = active.map(|each| each.end_ns).max().unwrap_or(0);
        report.duration_ns = end_ns.saturating_sub(report.start_ns);
        report.ranges = self.ranges(&report);
        report.ranks = ranks::compare(&report, |index| self.totals_of(index));
        report.findings = crate::findings::find(&report);
        report.notes = self.notes(&report);
        report
    }

    fn process_rows(&self) -> Vec<ProcessRow> {
        let row = |(process, state): &(Process, &ProcessState)| {
            let moment = |time| state.first_start.map_or(0, |_| self.moment(process.index(), time));
            ProcessRow {
                pid: process.pid(),
                host: process.host_name(),
                rank: process.rank(),
                start_ns: moment(state.first_start.unwrap_or(0)),
                end_ns: moment(state.last_end),
            }
        };
        self.processes.iter().map(row).collect()
    }
}

fn given_names(process: &Process) -> impl Iterator<Item = GivenName> {
    let names = process.given_names().into_iter();
    names.map(|(what, name)| GivenName { process: process.index(), what: what.to_string(), name })
}
