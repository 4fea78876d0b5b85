//! What a report's reader has to know of its limits: the notes and the ledger.

use std::collections::{BTreeMap, BTreeSet};

use rocscope_plugin::{Domain, Reason};

use super::Conclusion;
use crate::pass::digest::{Facts, LedgerFacts};
use crate::pass::names::MAX_NAMES;
use crate::report::{Account, Ending, Report, Untraced, sum};
use crate::text::units::{counted, duration};

impl Conclusion {
    pub(super) fn notes(&self, report: &Report) -> Vec<String> {
        let processes = || self.merged.processes.iter();
        let has_gaps = !report.idle.is_empty();
        let uncertain_ns = sum(report.gpus.iter().map(|gpu| gpu.uncertain_ns));
        let untimed = report.kernels.iter().map(|kernel| kernel.untimed);
        let untimed = sum(untimed.chain(report.copies.iter().map(|copy| copy.untimed)));
        let of_work = |account: &&Account| {
            [Domain::KernelDispatch, Domain::Memory].map(Domain::name).contains(&&*account.domain)
        };
        let unfinished = sum(report.ledger.iter().filter(of_work).map(|each| each.unfinished));
        let unseen = unfinished.max(sum(processes().map(|facts| facts.skipped_dispatches)));
        let unplaced = sum(processes().map(|facts| facts.unplaced_launches));
        let mut users = BTreeSet::new();
        let is_shared = !processes().all(|facts| {
            facts.gpus.iter().all(|gpu| users.insert((&facts.host, &gpu.pci_address)))
        });
        let has_hip_calls = report.calls.iter().any(|call| call.api == "hip");
        let is_whole = report.untraced.is_empty();
        let reasons = BTreeSet::from_iter(processes().flat_map(Facts::reasons).map(|(it, _)| it));
        let failure = report.ending.as_ref().and_then(Ending::failure);
        let notes = [
            (
                failure.is_some(),
                format!("The program {}; `rocscope status` shows where it stood.", failure.unwrap_or_default()),
            ),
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
                untimed > 0 && !report.gpus.is_empty(),
                format!(
                    "{untimed} kernels or copies have no times. They are taken to run until a wait or later work \
                     shows that they had ended, which is {} in all.",
                    duration(sum(report.gpus.iter().map(|gpu| gpu.untimed_ns)))
                ),
            ),
            (
                has_gaps && is_shared,
                "Several processes used one GPU. Idle time is each one's own, and another may have filled it."
                    .to_owned(),
            ),
            (
                has_gaps && processes().any(|facts| facts.is_out_of_order),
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
                    "The tree lacks the GPU time of {} whose range was not recorded.",
                    counted(unplaced, "launch")
                ),
            ),
            (
                self.merged.names.is_full() || processes().any(|facts| facts.has_further_names),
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
        let untraced = report.untraced.iter().map(Untraced::line);
        untraced.chain(self.faults(report)).chain(notes).chain(self.merged.job.notes()).collect()
    }

    /// A sentence on the first fault of a GPU, if there was one.
    fn faults(&self, report: &Report) -> Option<String> {
        let processes = self.merged.processes.iter().enumerate();
        let mut faults =
            processes.flat_map(|(index, facts)| facts.faults.iter().map(move |it| (index, it)));
        let (process, text) = faults.next()?;
        let mut note = format!(
            "A GPU had a fault: {}.",
            report.qualified(process, text.trim_end_matches('.'))
        );
        if let more @ 1.. = faults.count() {
            note += &format!(" The run had {more} more.");
        }
        Some(note)
    }

    /// It advises the flag only where the trace says that it was off.
    fn why_no_kernels(&self) -> &'static str {
        if self.merged.processes.iter().any(|facts| facts.lacks_kernels) {
            "The trace has no kernels, so any that ran show as idle time. To see them, add --kernel-trace."
        } else {
            "There are no kernels here. Any that a filter or a pause left out show as idle time."
        }
    }

    pub(super) fn ledger(&self) -> Vec<Account> {
        let mut domains = BTreeMap::<Domain, Vec<&LedgerFacts>>::new();
        for facts in self.merged.processes.iter().flat_map(|process| &process.ledger) {
            domains.entry(Domain::from_id(facts.domain)).or_default().push(facts);
        }
        domains.into_iter().map(|(domain, all)| account(domain, &all)).collect()
    }
}

/// One domain's account, summed over the processes.
fn account(domain: Domain, all: &[&LedgerFacts]) -> Account {
    let total = |count: fn(&LedgerFacts) -> u64| sum(all.iter().map(|facts| count(facts)));
    let mut reasons = BTreeMap::<Reason, u64>::new();
    for &(reason, count) in all.iter().flat_map(|facts| &facts.reasons) {
        let sum = reasons.entry(Reason::from_id(reason)).or_default();
        *sum = sum.saturating_add(count);
    }
    Account {
        domain: domain.to_string(),
        seen: total(|facts| facts.seen),
        recorded: total(|facts| facts.recorded),
        dropped: total(|facts| facts.dropped),
        unfinished: total(|facts| facts.unfinished),
        reasons: reasons.iter().map(|(reason, count)| (reason.to_string(), *count)).collect(),
    }
}
