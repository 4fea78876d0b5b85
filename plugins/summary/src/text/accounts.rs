//! The end of the text: the names that the program gave, its unfinished work, and the ledger.

use super::Text;
use super::table::{Table, shown};
use super::units::{self, counted, percent};
use crate::report::{Report, sum};

impl Text<'_> {
    pub(super) fn given_names(&self) -> String {
        let lines = self.report.given_names.iter().map(|given| {
            let (pid, name) = (self.report.processes[given.process].pid, units::name(&given.name));
            format!("  {} of process {pid} is {name}\n", given.what)
        });
        self.list("Names", lines.collect())
    }

    pub(super) fn still_open(&self) -> String {
        let lines = self.report.still_open.iter().map(|open| {
            let name = units::name(&open.name);
            let what = match (open.queue, open.kind.as_str()) {
                (Some(queue), _) => format!("kernel {name}, the oldest on queue {queue}"),
                (_, "copy") => "the oldest copy".to_owned(),
                (_, kind) => format!("{kind} {name}"),
            };
            let pid = self.report.processes[open.process].pid;
            format!("  {what} (process {pid}, thread {})\n", open.thread)
        });
        self.list("Still open", lines.collect())
    }

    fn list(&self, title: &str, mut lines: Vec<String>) -> String {
        let more = lines.split_off(shown(lines.len(), self.main)).len();
        lines.extend((more > 0).then(|| format!("  ({more} more)\n")));
        if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.concat()) }
    }

    pub(super) fn ledger(&self) -> String {
        let Report { ledger, kernels, copies, calls, .. } = self.report;
        let mut text = String::new();
        if kernels.len() + copies.len() + calls.len() > 0 {
            let error = percent(self.report.percentile_error);
            let delay = " A kernel's delay is the median time from its launch to its start.";
            let delay = if kernels.is_empty() { "" } else { delay };
            text = self.wrapped("", &format!("Medians and p99 are within {error}.{delay}"));
        }
        if ledger.iter().all(|account| account.seen == account.recorded) {
            let events = counted(sum(ledger.iter().map(|account| account.recorded)), "event");
            text +=
                &format!("Ledger: {events} seen and recorded, none dropped, none unfinished.\n");
        } else {
            let mut table = Table::new("Ledger", &["seen", "recorded", "dropped", "unfinished"]);
            for each in ledger {
                let counts = [each.seen, each.recorded, each.dropped, each.unfinished];
                table.row(&each.domain, counts.map(|count| count.to_string()));
            }
            text += &table.render_in(self.columns);
        }
        for account in ledger {
            let line = |(reason, count): &(String, u64)| {
                format!("  {}: {reason}: {count}\n", account.domain)
            };
            text.extend(account.reasons.iter().map(line));
        }
        text
    }
}
