//! What a report's reader has to know of its limits: the notes, what is still open, and the ledger.

use std::collections::{BTreeMap, BTreeSet};

use rocscope_export_kit::Event;
use rocscope_plugin::Reason;
use rocscope_plugin::prelude::*;

use super::Conclusion;
use crate::pass::names::MAX_NAMES;
use crate::report::{Account, Report, StillOpen, Untraced, sum};
use crate::text::units::{counted, duration};

impl Conclusion<'_> {
    pub(super) fn notes(&self, report: &Report) -> Vec<String> {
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
        let is_whole = report.untraced.is_empty();
        let reasons = self.reasons();
        let notes = [
            (
                !is_whole && !report.gpus.is_empty(),
                "A GPU that was not all traced may have been busy in what shows as idle time, and gets no findings."
                    .to_owned(),
            ),
            (
                self.is_part,
                format!("This is a part of the run, with {}. The ledger is of whole processes.", counted(report.events, "event")),
            ),
            (
                report.events == 0 && !self.is_part && is_whole,
                "Nothing was traced: the program used ROCm, but made none of the events that were \
                 to be recorded, unless the ledger below gives another reason."
                    .to_owned(),
            ),
            (
                report.hardware.is_empty() && has_hip_calls && is_whole,
                "The runtime started no GPU. On a machine that has none, use `rocscope run --simulate`."
                    .to_owned(),
            ),
            (report.kernels.is_empty() && has_gaps && is_whole, self.why_no_kernels().to_owned()),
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
            (
                reasons.contains(&Reason::NEWER_RUNTIME),
                "This ROCm is newer than any that this rocscope knows, so what is new in it may be missing. Upgrade rocscope."
                    .to_owned(),
            ),
            (
                reasons.contains(&Reason::RING_MOVED_TO_HOST),
                "Queues' rings were put in host memory to be traced, which may change launch latency. \
                 --queue-method in-device-memory leaves them where the program wants them."
                    .to_owned(),
            ),
            (
                reasons.contains(&Reason::SHARED_TIMES),
                "The runtime times a batch of copies as a whole, so each copy has a share of that time by its size."
                    .to_owned(),
            ),
            (
                has_gaps && reasons.contains(&Reason::NO_ORIGIN),
                "Some work is not tied to the call that launched it, so the causes of idle time are approximate. \
                 Unset AMD_DIRECT_DISPATCH."
                    .to_owned(),
            ),
        ];
        let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note));
        report.untraced.iter().map(Untraced::line).chain(notes).collect()
    }

    fn reasons(&self) -> BTreeSet<Reason> {
        let accounts = self.processes.iter().flat_map(|(process, _)| process.ledger().accounts);
        accounts.flat_map(|account| account.reasons).map(|(reason, _)| reason).collect()
    }

    /// It advises the flag only where the trace says that it was off.
    fn why_no_kernels(&self) -> &'static str {
        let was_off = |(process, _): &(Process, _)| {
            !process.host().is_live()
                && process.info().stores(Domain::KernelDispatch) == Some(false)
        };
        if self.processes.iter().any(was_off) {
            "The trace has no kernels, so any that ran show as idle time. To see them, add --kernel-trace."
        } else {
            "There are no kernels here. Any that a filter or a pause left out show as idle time."
        }
    }
}

pub(super) fn still_open(process: &Process) -> impl Iterator<Item = StillOpen> {
    process.unfinished().into_iter().map(|open| {
        let record = open.as_record();
        let dispatch = record.payload::<Dispatch>();
        let (kind, name) = match Event::of(record) {
            Some(Event::Kernel(dispatch)) => {
                let kernel = process.kernel(dispatch.kernel_id);
                ("kernel", kernel.map(|kernel| kernel.short_name()).unwrap_or_default())
            }
            Some(Event::Marker(_) | Event::Plugin(_)) => ("range", record.text().into_owned()),
            Some(Event::Copy(_)) => ("copy", String::new()),
            Some(Event::Barrier(_) | Event::GraphLaunch(_)) => {
                ("wait", record.operation().to_string())
            }
            Some(Event::Collective(_)) => ("collective", record.operation().to_string()),
            Some(Event::Call | Event::Allocation(_) | Event::Scratch(_))
            | Some(
                Event::KernelArguments(_) | Event::Fault | Event::Recording | Event::Definition,
            )
            | None => ("call", record.operation().to_string()),
        };
        let (thread, queue) = (record.thread(), dispatch.map(|dispatch| dispatch.queue_id));
        StillOpen { process: process.index(), thread, kind: kind.to_owned(), name, queue }
    })
}

pub(super) fn ledger<'a>(processes: impl Iterator<Item = &'a Process>) -> Vec<Account> {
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
