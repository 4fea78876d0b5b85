//! The top of the text: its heading, the notes and the findings.

use std::collections::BTreeSet;

use super::Text;
use super::units::{self, counted, duration, quoted, safe, share};
use crate::report::{Finding, Scope};

/// Without the program's folder, if the whole is long.
fn short_command(command: &str) -> &str {
    let program = command.split(' ').next().filter(|_| command.len() > 60).unwrap_or_default();
    &command[program.rfind('/').map_or(0, |slash| slash + 1)..]
}

impl Text<'_> {
    pub(super) fn heading(&self) -> String {
        let report = self.report;
        let mut facts =
            vec![counted(report.processes.len() as u64, "process"), duration(report.duration_ns)];
        facts.extend(report.hardware.iter().map(|gpus| units::name(gpus)));
        // These lines are not wrapped, so that the first has both the cause and the next step.
        let untraced = &report.notes[..report.untraced.len()];
        let mut text = String::from_iter(untraced.iter().map(|line| format!("{line}\n")));
        let facts = facts.join(", ");
        let room = self.columns.saturating_sub(facts.len() + 2).clamp(20, 60);
        text += &format!("{}: {facts}\n", safe(short_command(&report.command), room));
        if report.simulated {
            let line =
                "The GPUs were simulated: kernels did not execute, and their times are made up.";
            text += &self.wrapped("", line);
        }
        text
    }

    pub(super) fn notes(&self) -> String {
        let notes = &self.report.notes[self.report.untraced.len()..];
        notes.iter().map(|note| self.wrapped("", note)).collect()
    }

    /// The first of the steady state, and the largest of what is paid once.
    pub(super) fn shown_findings(&self) -> impl Iterator<Item = &Finding> {
        let mut room = [self.top.max(3), self.top.div_ceil(3)];
        self.report.findings.iter().filter(move |finding| {
            let is_once = matches!(finding.scope, Scope::StartUp | Scope::WarmUp | Scope::After);
            let room = &mut room[usize::from(is_once)];
            std::mem::replace(room, room.saturating_sub(1)) > 0
        })
    }

    pub(super) fn findings(&self) -> String {
        if self.report.findings.is_empty() {
            let mut line = "No findings: no one cause kept a GPU idle for long.".to_owned();
            if let Some(kernel) = self.report.kernels.first() {
                let share = share(kernel.times.total_ns, self.report.kernel_ns());
                line += &format!(" {} has {share} of the kernels' time.", quoted(&kernel.label));
            }
            let is_known = !self.report.gpus.is_empty() && self.report.untraced.is_empty();
            return if is_known { self.wrapped("", &line) } else { String::new() };
        }
        let mut text = "Findings\n".to_owned();
        let mut remedies = BTreeSet::new();
        for (number, finding) in (1..).zip(self.shown_findings()) {
            text += &self.wrapped(&format!("  {number}. "), &finding.text);
            if remedies.insert(&finding.remedy) {
                text += &self.wrapped("     ", &finding.remedy);
            }
        }
        text
    }
}
