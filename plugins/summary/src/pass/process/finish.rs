//! From a process whose records have all come to its digest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocscope_export_kit::{Event, warn_of_unknown_records};
use rocscope_plugin::Named;
use rocscope_plugin::prelude::*;

use super::{Gpu, ProcessState};
use crate::pass::amount::{Amount, Part};
use crate::pass::digest::{Digest, Facts, GpuFacts, LedgerFacts, PoolFacts, Sums};
use crate::pass::idle::Charges;
use crate::pass::kernels::KernelKind;
use crate::pass::names::{Subject, agent_name};
use crate::pass::sites::{GapStacks, Locator, added_up};
use crate::pass::steps::{Ending, Outcome};
use crate::pass::timeline::Timeline;
use crate::report::{self, Between, Cause, GivenName, Memory, NeverFreed, StillOpen, sum};
use crate::untraced;

impl ProcessState {
    pub(in crate::pass) fn finish(mut self, timeline: &mut Option<Timeline>) -> Digest {
        self.timeline = timeline.take();
        warn_of_unknown_records(&self.process.host(), self.totals.unknown_records);
        self.end_open_ranges();
        self.end_untimed(0, |_| true);
        self.totals.add_batch(&std::mem::take(&mut self.batch));
        self.add_idle_gpus();
        self.settle(u64::MAX);
        self.charge_tails();
        let mut waits = self.finish_waits();

        let ledger = self.process.ledger();
        let mut reasons = ledger.accounts.iter().flat_map(|account| &account.reasons);
        let has_untraced_work = reasons.any(|(reason, _)| untraced::hides_work(*reason));
        self.totals.note_recurring_names();
        self.totals.names.fold_counters();
        let mut outcome = std::mem::take(&mut self.steps).finish(Ending {
            start: self.began(),
            last_work_end: self.gpus.iter().map(|gpu| gpu.all.extent().end).max().unwrap_or(0),
            window: self.window.as_ref(),
            has_untraced_work,
            names: &mut self.totals.names,
            kernels: &self.totals.kernels,
        });
        if let Some(steps) = outcome.steps.as_ref().filter(|_| self.window.is_none()) {
            waits.steady = Some(steps.start.saturating_add(steps.warm_up_ns)..steps.end);
        }
        // A copy passes for one of pageable memory if the allocation of its memory was lost.
        if ledger.account(Domain::Memory).is_some_and(|account| account.dropped() > 0) {
            for sum in self.totals.copies.values_mut() {
                let doubted = std::mem::take(&mut sum.pageable_bytes);
                sum.maybe_pageable_bytes = sum.maybe_pageable_bytes.saturating_add(doubted);
            }
            let amounts = outcome.phases.iter_mut().flat_map(|phase| &mut phase.contents);
            amounts.for_each(|(_, amount)| amount.pageable_ns = 0);
        }
        let threads = std::mem::take(&mut self.threads);
        let unplaced_launches = threads.finish(&self.totals.names, &mut self.totals.tree);
        let mut locator = Locator::new(self.process);
        let sites = locator.by_subject(&self.totals.stacks);
        let idle_sites = self.idle_sites(&mut locator);
        let facts = Facts {
            pace: outcome.pace,
            unplaced_launches,
            ..self.facts(has_untraced_work, &mut locator)
        };
        let idle = self.idle(has_untraced_work);

        let calls = self.totals.call_sums().map(|(call, sum)| (Subject::Call(call), sum)).collect();
        let totals = self.totals;
        let copies = totals.copies.into_iter().map(|(way, sum)| (Subject::Copy(way), sum));
        let memory = totals.memory.into_iter().map(|(how, sum)| (Subject::Call(how), sum));
        let sums = Sums {
            events: totals.events,
            names: totals.names.save(),
            kernels: totals.kernels.rows,
            graphs: totals.graphs.finish(),
            calls,
            copies: copies.collect(),
            memory_operations: memory.collect(),
            ranges: totals.ranges,
            marks: totals.marks,
            counters: totals.counters,
            tree: totals.tree.folded(&totals.names),
            idle,
            sites,
            idle_sites,
        };
        *timeline = self.timeline;
        let Outcome { steps, phases, wanted_times: wanted_steps, .. } = outcome;
        Digest { facts, sums, steps, phases, waits, wanted_steps }
    }

    fn end_open_ranges(&mut self) {
        let mut open = self.process.unfinished();
        open.retain(|record| record.as_record().domain() == Domain::Marker);
        open.sort_by_key(|record| Reverse(record.as_record().correlation_id()));
        let starts = open.iter().map(|range| range.as_record().start_ns());
        if self.first_start.is_none() {
            self.last_end = starts.clone().max().unwrap_or(0);
        }
        self.first_start = starts.chain(self.first_start).min();
        let cut_at = self.last_end.max(self.window_end().unwrap_or(0));
        for range in open {
            self.add_marker(range.as_record(), Some(cut_at));
        }
    }

    /// A GPU that did nothing in a window was idle for all of it.
    fn add_idle_gpus(&mut self) {
        let Some(end) = self.window_end() else {
            return;
        };
        if self.process.info().stores(Domain::KernelDispatch) == Some(false) {
            return;
        }
        for queue in self.process.queues().iter().filter(|queue| queue.record().start_ns() < end) {
            self.gpu_place(queue.agent_id);
        }
    }

    fn idle(&self, has_untraced_work: bool) -> Vec<(Part, Amount)> {
        let mut idle = BTreeMap::<Part, Amount>::new();
        for (part, amount) in self.gpus.iter().flat_map(Gpu::charges) {
            // The pass could not tell, as a ledger is final only at its process's end.
            let part = if has_untraced_work {
                Part::nameless(Cause::UntracedWork)
            } else {
                Part::new(part.kind, part.subject)
            };
            idle.entry(part).or_default().add(amount);
        }
        idle.into_iter().collect()
    }

    fn idle_sites(&self, locator: &mut Locator) -> Vec<(Part, Vec<Between>)> {
        let mut stacks = BTreeMap::<Part, GapStacks>::new();
        for (part, more) in
            self.gpus.iter().flat_map(Gpu::accounts).flat_map(|charges| &charges.stacks)
        {
            stacks.entry(Part::new(part.kind, part.subject)).or_default().merge(more);
        }
        stacks.into_iter().map(|(part, stacks)| (part, locator.of_gaps(&stacks))).collect()
    }

    fn facts(&mut self, has_untraced_work: bool, locator: &mut Locator) -> Facts {
        let process = self.process;
        let kernel_ns = |kind: KernelKind| {
            let of_kind = self.totals.kernels.rows.iter().filter(|(_, kernel)| kernel.kind == kind);
            sum(of_kind.map(|(_, kernel)| kernel.sum.durations.total_ns()))
        };
        let compute_ns = kernel_ns(KernelKind::Program);
        let collective_ns = kernel_ns(KernelKind::Collective);
        let mut gpus = Vec::from_iter(
            self.gpus.iter().filter_map(|gpu| self.gpu_facts(gpu, has_untraced_work)),
        );
        gpus.sort_by_key(|gpu| {
            (process.agent(gpu.agent_id).and_then(|it| it.hip_ordinal()), gpu.agent_id)
        });
        let visible = process.agents().into_iter().filter(|agent| agent.is_gpu());
        let given =
            |(what, name): (Named, String)| GivenName { process: 0, what: what.to_string(), name };
        let unfinished = process.unfinished();
        let faults = process.faults();
        let (count, lowest, highest) = self.dispatches;
        let skipped_dispatches =
            highest.saturating_sub(lowest).saturating_sub(count.saturating_sub(1));
        let began = self.began();
        Facts {
            pid: process.pid(),
            host: process.host_name(),
            rank: process.rank(),
            command: process.command().join(" "),
            is_simulated: process.info().simulated_gpus > 0,
            clock_offset: process.info().unix_time_ns.wrapping_sub(process.start_ns()),
            began,
            extent: self.extent(),
            hardware: visible.map(|gpu| (gpu.name().into_owned(), gpu.id)).collect(),
            gpus,
            memory: self.pool_facts(locator),
            given_names: process.given_names().into_iter().map(given).collect(),
            still_open: unfinished
                .iter()
                .map(|open| still_open(process, open.as_record()))
                .collect(),
            faults: faults.iter().map(|fault| fault.record().text().into_owned()).collect(),
            ledger: ledger(process),
            compute_ns,
            collective_ns,
            first_kernel: self.first_kernel(),
            pace: None,
            is_out_of_order: self.is_out_of_order,
            has_retracted_gaps: self.gpus.iter().any(|gpu| gpu.all.has_retracted),
            has_further_names: self.totals.names.is_full(),
            lacks_kernels: !process.host().is_live()
                && process.info().stores(Domain::KernelDispatch) == Some(false),
            stores_hip: process.info().stores(Domain::Hip) == Some(true),
            skipped_dispatches,
            unplaced_launches: 0,
        }
    }

    /// That of its window, or else of its events.
    fn extent(&self) -> Option<(u64, u64)> {
        match &self.window {
            Some(window) => Some((window.times.first()?.start, window.times.last()?.end)),
            None => self.first_start.map(|start| (start, self.last_end)),
        }
    }

    /// Nothing, if it did no work and there is no window.
    fn gpu_facts(&self, gpu: &Gpu, has_untraced_work: bool) -> Option<GpuFacts> {
        let ((start_ns, end_ns), elapsed_ns) = match &self.window {
            Some(window) => (self.extent()?, window.duration_ns()),
            None => {
                let extent = Some(gpu.all.extent()).filter(|extent| !extent.is_empty())?;
                ((extent.start, extent.end), extent.end - extent.start)
            }
        };
        let idle_ns = sum(gpu.charges().map(|(_, amount)| amount.ns)).min(elapsed_ns);
        let busy_ns = gpu.kernels.covered_ns().min(elapsed_ns - idle_ns);
        let copying_ns = (elapsed_ns - idle_ns - busy_ns).min(gpu.copies.covered_ns());
        let agent = self.process.agent(gpu.agent_id);
        let row = report::Gpu {
            process: 0,
            name: agent_name(self.process, gpu.agent_id.into()),
            architecture: agent.map(|agent| agent.name().into()).unwrap_or_default(),
            compute_units: agent.map_or(0, |agent| agent.compute_units),
            start_ns,
            end_ns,
            busy_ns: elapsed_ns - idle_ns - copying_ns,
            copying_ns,
            idle_ns,
            overlapped_ns: gpu.copies.covered_ns() - copying_ns,
            concurrent_ns: gpu.concurrent_ns,
            untimed_ns: gpu.untimed_ns,
            uncertain_ns: sum([
                gpu.all.uncertain_ns,
                gpu.kernels.uncertain_ns,
                gpu.copies.uncertain_ns,
            ]),
            has_untraced_work,
        };
        Some(GpuFacts {
            agent_id: gpu.agent_id,
            pci_address: agent.map(|it| it.pci_address()),
            row,
        })
    }

    fn pool_facts(&mut self, locator: &mut Locator) -> Vec<PoolFacts> {
        let mut left = BTreeMap::<(u64, [Subject; 2]), NeverFreed>::new();
        for (agent_id, bytes, origins, stack, time) in self.memory.left() {
            let origins = origins.map(|origin| match origin {
                Subject::Text(name) => Subject::Text(self.totals.names.current(name)),
                other => other,
            });
            let sites = Vec::from_iter(locator.site(stack, 1));
            let block =
                NeverFreed { count: 1, bytes, last_at_ns: Some(time), sites, ..Default::default() };
            left.entry((agent_id, origins)).or_default().add(&block);
        }
        let mut pools = Vec::new();
        for (agent_id, pool) in std::mem::take(&mut self.memory.pools) {
            let of_agent = left.iter().filter(|((agent, _), _)| *agent == agent_id);
            let (count, bytes) = (pool.unlisted, pool.unlisted_bytes);
            let unlisted = (count > 0).then(|| NeverFreed { count, bytes, ..Default::default() });
            let row = Memory {
                process: 0,
                name: agent_name(self.process, agent_id),
                is_gpu: !pool.is_host && self.process.agent(agent_id).is_some(),
                peak_bytes: pool.peak_bytes,
                peak_at_ns: pool.peak_time,
                never_freed_bytes: pool.bytes,
                never_freed: unlisted.into_iter().collect(),
            };
            let never_freed = of_agent.map(|(&(_, origins), group)| {
                (origins, NeverFreed { sites: added_up(group.sites.clone()), ..group.clone() })
            });
            let curve = if self.timeline.is_some() { pool.curve } else { Vec::new() };
            pools.push(PoolFacts { row, never_freed: never_freed.collect(), curve });
        }
        pools
    }
}

impl Gpu {
    fn charges(&self) -> impl Iterator<Item = (&Part, &Amount)> {
        self.accounts().flat_map(|charges| &charges.amounts)
    }

    fn accounts(&self) -> impl Iterator<Item = &Charges> {
        self.all.settled.iter().map(|span| &span.account).chain([&self.edges])
    }
}

fn still_open(process: Process, record: Record<'_>) -> StillOpen {
    let dispatch = record.payload::<Dispatch>();
    let (kind, name) = match Event::of(record) {
        Some(Event::Kernel(dispatch)) => {
            let kernel = process.kernel(dispatch.kernel_id);
            ("kernel", kernel.map(|kernel| kernel.short_name()).unwrap_or_default())
        }
        Some(Event::Marker(_) | Event::Plugin(_)) => ("range", record.text().into_owned()),
        Some(Event::Copy(_)) => ("copy", String::new()),
        Some(Event::Barrier(_) | Event::GraphLaunch(_)) => ("wait", record.operation().to_string()),
        Some(Event::Collective(_)) => ("collective", record.operation().to_string()),
        Some(Event::Call | Event::Allocation(_) | Event::Scratch(_))
        | Some(Event::KernelArguments(_) | Event::Fault | Event::Recording | Event::Definition)
        | None => ("call", record.operation().to_string()),
    };
    let (thread, queue) = (record.thread(), dispatch.map(|dispatch| dispatch.queue_id));
    StillOpen { process: 0, thread, kind: kind.to_owned(), name, queue }
}

fn ledger(process: Process) -> Vec<LedgerFacts> {
    let accounts = process.ledger().accounts.into_iter().map(|account| LedgerFacts {
        domain: account.domain.id(),
        seen: account.seen,
        recorded: account.recorded,
        dropped: account.dropped(),
        unfinished: account.unfinished,
        reasons: account.reasons.iter().map(|(reason, count)| (reason.id(), *count)).collect(),
    });
    accounts.collect()
}
