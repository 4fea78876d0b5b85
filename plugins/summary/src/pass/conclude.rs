//! From the sums of the pass to the report.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rocscope_plugin::prelude::*;
use rocscope_plugin::{Reason, WallClock};

use super::Pass;
use super::calls::Activity;
use super::durations::PERCENTILE_ERROR;
use super::idle::Charge;
use super::names::{MAX_NAMES, Name, Subject};
use super::process::ProcessState;
use super::totals::{KernelSum, Samples, Sum, Totals};
use crate::ranks::{self, ProcessTotals};
use crate::report::{
    self, Account, Cause, CounterRow, GivenName, Gpu, Idle, IdlePart, KernelRow, Memory,
    NeverFreed, Place, ProcessRow, Report, Row, StillOpen, sum,
};
use crate::text::units::{counted, duration};

/// What is at hand once all records have come.
pub(crate) struct Conclusion<'a> {
    pub(super) totals: &'a mut Totals,
    pub(super) processes: Vec<(Process, &'a ProcessState)>,
    clocks: Vec<WallClock>,
    origin_ns: u64,
    is_part: bool,
    /// By their sums' places. Overloads have one short name, so those get their parameters too.
    kernel_names: Vec<String>,
}

impl Pass {
    /// `part_of` is the start of the whole run, if the records were only a part of it.
    pub(crate) fn conclude(&mut self, host: &Host, part_of: Option<u64>) -> Conclusion<'_> {
        self.know_processes(host.processes().count());
        let totals = &mut self.totals;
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
        Conclusion {
            totals,
            processes,
            clocks,
            origin_ns,
            is_part: part_of.is_some(),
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

fn sorted(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    let mut rows = Vec::from_iter(rows.into_iter().filter(|row| row.times.count > 0));
    rows.sort_by(|one, other| {
        let size = |row: &Row| (row.times.total_ns, row.times.count);
        size(other).cmp(&size(one)).then_with(|| one.name.cmp(&other.name))
    });
    rows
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
        let calls =
            [(Domain::Hip, "hip", &totals.hip_calls), (Domain::Hsa, "hsa", &totals.hsa_calls)];
        let calls = calls.into_iter().flat_map(|(domain, api, sums)| {
            (0..=u16::MAX).zip(sums).map(move |(id, call)| Row {
                api: api.to_owned(),
                ..call.sum.row(Operation::new(domain, id).to_string())
            })
        });
        let mut report = Report {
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

    fn hardware(&self) -> Vec<String> {
        let mut gpus = BTreeMap::<String, BTreeSet<(String, u32)>>::new();
        for (process, _) in &self.processes {
            for gpu in process.agents().iter().filter(|agent| agent.is_gpu()) {
                gpus.entry(gpu.name().into()).or_default().insert((process.host_name(), gpu.id));
            }
        }
        gpus.iter().map(|(architecture, each)| format!("{} x {architecture}", each.len())).collect()
    }

    fn gpus(&self) -> Vec<Gpu> {
        let row = |(index, gpu): (usize, &super::process::Gpu)| {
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
            }
        };
        self.used_gpus().into_iter().map(row).collect()
    }

    fn idle(&self) -> Vec<Idle> {
        let mut causes = BTreeMap::<Cause, BTreeMap<Option<String>, (Charge, Place)>>::new();
        for (place, (index, gpu)) in self.used_gpus().into_iter().enumerate() {
            for ((cause, subject), charge) in charges(gpu) {
                let parts = causes.entry(cause).or_default();
                let (all, largest) = parts.entry(self.name_of(subject)).or_default();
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

    fn kernels(&self) -> Vec<KernelRow> {
        // Those that are named after ranges of one family come together here.
        let mut merged = BTreeMap::<(&str, &str), KernelSum>::new();
        for (kernel, name) in self.totals.kernels.iter().zip(&self.kernel_names) {
            let row = &kernel.row;
            let all = merged.entry((name, &row.symbol));
            let all = all.or_insert_with(|| KernelSum::new(row.clone(), kernel.kind, None));
            all.sum.merge(&kernel.sum);
            all.delays.merge(&kernel.delays);
            all.widen([row.vgprs, row.accum_vgprs, row.sgprs]);
            all.widen_segments(row.lds_bytes, row.scratch_bytes);
        }
        let row = |((name, _), kernel): ((&str, &str), KernelSum)| KernelRow {
            name: name.to_owned(),
            times: kernel.sum.row(String::new()).times,
            untimed: kernel.sum.untimed,
            launch_delay_median_ns: kernel.delays.percentile(50),
            launch_delay_p99_ns: kernel.delays.percentile(99),
            ..kernel.row
        };
        let mut rows =
            Vec::from_iter(merged.into_iter().map(row).filter(|row| row.times.count > 0));
        rows.sort_by_key(|row| Reverse((row.times.total_ns, row.times.count)));
        rows
    }

    /// A table that is kept by name, with each family that was folded as one entry.
    fn by_text<T, U: Default>(&self, table: &[T], add: impl Fn(&mut U, &T)) -> BTreeMap<String, U> {
        let mut merged = BTreeMap::<String, U>::new();
        for (index, entry) in table.iter().enumerate() {
            add(merged.entry(self.totals.names.text(Name::from_index(index))).or_default(), entry);
        }
        merged
    }

    fn ranges(&self, report: &Report) -> Vec<Row> {
        let mut gpu_ns = BTreeMap::<&str, u64>::new();
        for node in &report.range_tree {
            let all = gpu_ns.entry(&node.name).or_default();
            *all = all.saturating_add(node.gpu_ns);
        }
        sorted(self.by_text(&self.totals.ranges, Sum::merge).into_iter().map(|(name, sum)| Row {
            gpu_ns: gpu_ns.get(name.as_str()).copied().unwrap_or(0),
            ..sum.row(name)
        }))
    }

    fn marks(&self) -> Vec<Row> {
        let counts = self.by_text(&self.totals.marks, |all: &mut u64, count| *all += count);
        sorted(counts.into_iter().map(|(name, count)| Row {
            name,
            times: report::Times { count, ..Default::default() },
            ..Row::default()
        }))
    }

    fn counters(&self) -> Vec<CounterRow> {
        let all = self.by_text(&self.totals.counters, Samples::merge).into_iter();
        let row = |(name, Samples { count, max, last }): (String, Samples)| {
            (count > 0).then_some(CounterRow { name, count, max, last: Some(last.1) })
        };
        all.filter_map(row).collect()
    }

    fn totals_of(&self, index: usize) -> ProcessTotals {
        let state = self.processes[index].1;
        let add = |all: &mut u64, ns: &u64| *all = all.saturating_add(*ns);
        let mut kernels = BTreeMap::new();
        for (name, ns) in self.kernel_names.iter().zip(&state.kernel_ns).filter(|(_, ns)| **ns > 0)
        {
            add(kernels.entry(name.clone()).or_default(), ns);
        }
        let ranges = self.by_text(&state.range_ns, add);
        let (compute_ns, collective_ns) = (state.compute_ns, state.collective_ns);
        ProcessTotals { compute_ns, collective_ns, kernels, ranges }
    }

    fn memory(&self) -> Vec<Memory> {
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

    fn notes(&self, report: &Report) -> Vec<String> {
        let states = || self.processes.iter().map(|(_, state)| *state);
        let has_gaps = !report.idle.is_empty();
        let uncertain_ns = sum(report.gpus.iter().map(|gpu| gpu.uncertain_ns));
        let untimed = report.kernels.iter().map(|kernel| kernel.untimed);
        let untimed = sum(untimed.chain(report.copies.iter().map(|copy| copy.untimed)));
        let of_work = |account: &&Account| {
            [Domain::KernelDispatch, Domain::Memory].map(Domain::name).contains(&&*account.domain)
        };
        let unfinished = sum(report.ledger.iter().filter(of_work).map(|each| each.unfinished));
        let skipped = sum(states().map(|state| {
            let (count, lowest, highest) = state.dispatches;
            highest.saturating_sub(lowest).saturating_sub(count.saturating_sub(1))
        }));
        let unseen = sum([untimed, unfinished.max(skipped)]);
        let threads = states().flat_map(|state| &state.threads);
        let unplaced = sum(threads.map(|thread| thread.ranges.unplaced_launches()));
        let mut users = BTreeSet::new();
        let is_shared = !self.used_gpus().into_iter().all(|(index, gpu)| {
            let process = self.processes[index].0;
            let address = process.agent(gpu.agent_id).map(|agent| agent.pci_address());
            users.insert((process.host_name(), address))
        });
        let has_hip_calls = report.calls.iter().any(|call| call.api == "hip");
        let notes = [
                        (
                self.is_part,
                format!("This is a part of the run, with {}. The ledger is of whole processes.", counted(report.events, "event")),
            ),
            (
                report.events == 0 && !self.is_part,
                "Nothing was traced: the program used ROCm, but made none of the events that were \
                 to be recorded, unless the ledger below gives another reason."
                    .to_owned(),
            ),
            (
                report.hardware.is_empty() && has_hip_calls,
                "The runtime started no GPU. On a machine that has none, use `rocscope run --simulate`."
                    .to_owned(),
            ),
            (
                report.kernels.is_empty() && has_gaps,
                "The trace has no kernels, so any that ran show as idle time. To see them, add \
                 --kernel-trace."
                    .to_owned(),
            ),
            (
                has_gaps && unseen > 0,
                format!("The times of {unseen} kernels or copies are not in the trace, and may show as idle time."),
            ),
            (
                has_gaps && is_shared,
                "Several processes used one GPU. Idle time is each one's own, and another may have filled it."
                    .to_owned(),
            ),
            (
                has_gaps && states().any(|state| state.is_out_of_order),
                "Events came out of order, as those of a running program do, so the causes of idle time are \
                 approximate."
                    .to_owned(),
            ),
            (
                uncertain_ns > 0,
                format!(
                    "Long work overlapped very many short gaps, so busy and idle times may be off by up to {}.",
                    duration(uncertain_ns)
                ),
            ),
            (
                unplaced > 0 && !report.range_tree.is_empty(),
                format!(
                    "The tree lacks the GPU time of {} whose range was not recorded, or had long ended.",
                    counted(unplaced, "launch")
                ),
            ),
            (
                self.totals.names.is_full(),
                format!("Ranges and marks beyond the first {MAX_NAMES} names are summed as (further names)."),
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}

fn charges(gpu: &super::process::Gpu) -> impl Iterator<Item = ((Cause, Subject), &Charge)> {
    let charges = gpu.all.settled.iter().flat_map(|span| &span.account.0);
    charges.map(|(key, charge)| ((key.cause, key.subject), charge))
}

fn given_names(process: &Process) -> impl Iterator<Item = GivenName> {
    let names = process.given_names().into_iter();
    names.map(|(what, name)| GivenName { process: process.index(), what: what.to_string(), name })
}

fn still_open(process: &Process) -> impl Iterator<Item = StillOpen> {
    process.unfinished().into_iter().map(|open| {
        let record = open.as_record();
        let dispatch = record.payload::<Dispatch>();
        let (kind, name) = match (dispatch, record.domain()) {
            (Some(dispatch), _) => {
                let kernel = process.kernel(dispatch.kernel_id);
                ("kernel", kernel.map(|kernel| kernel.short_name()).unwrap_or_default())
            }
            (_, Domain::Marker) => ("range", record.text().into_owned()),
            (_, Domain::Memory) => ("copy", String::new()),
            _ => ("call", record.operation().to_string()),
        };
        let (thread, queue) = (record.thread(), dispatch.map(|dispatch| dispatch.queue_id));
        StillOpen { process: process.index(), thread, kind: kind.to_owned(), name, queue }
    })
}

fn ledger<'a>(processes: impl Iterator<Item = &'a Process>) -> Vec<Account> {
    let mut domains = BTreeMap::<Domain, ([u64; 4], BTreeMap<Reason, u64>)>::new();
    for account in processes.flat_map(|process| process.ledger().accounts) {
        let (counts, reasons) = domains.entry(account.domain).or_default();
        let each = [account.seen, account.recorded, account.dropped(), account.unfinished];
        counts.iter_mut().zip(each).for_each(|(all, count)| *all = all.saturating_add(count));
        for (reason, count) in account.reasons {
            let all = reasons.entry(reason).or_default();
            *all = all.saturating_add(count);
        }
    }
    let accounts = domains.into_iter().map(|(domain, (counts, reasons))| {
        let [seen, recorded, dropped, unfinished] = counts;
        let reasons = reasons.iter().map(|(reason, count)| (reason.to_string(), *count)).collect();
        Account { domain: domain.to_string(), seen, recorded, dropped, unfinished, reasons }
    });
    accounts.collect()
}
