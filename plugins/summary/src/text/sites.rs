//! Where in the program the largest things were done, as text.

use super::Text;
use super::units::{counted, safe, shortened, size};
use crate::report::{Between, Cause, IdlePart, Report, Row, Site};

/// A line shows this many of its sites.
const SITES_IN_A_ROW: usize = 2;
const NAME_CHARACTERS: usize = 32;

/// Such as `train (main.hip:12)`.
fn place(site: &Site) -> String {
    let location = site.location.rsplit('/').next().unwrap_or_default();
    match &site.function {
        Some(function) => format!("{} ({location})", shortened(function, NAME_CHARACTERS)),
        None => location.to_owned(),
    }
}

fn sides(gap: &Between) -> String {
    match (&gap.before, &gap.after) {
        (Some(before), Some(after)) => format!("between {} and {}", place(before), place(after)),
        (Some(before), None) => format!("after {}", place(before)),
        (None, Some(after)) => format!("before {}", place(after)),
        (None, None) => String::new(),
    }
}

/// Where most of a phase's idle time with this cause and name was, such as `at train (main.hip:12)`.
/// The sites are of the whole run, and only some gaps may have any. So one has to stand for most of the
/// phase's time even if all the other phases' is its own, or else for most of the phase's gaps.
pub(crate) fn whereabouts(report: &Report, cause: Cause, part: &IdlePart) -> Option<String> {
    let idle = report.idle.iter().find(|idle| idle.cause == cause)?;
    let whole = idle.parts.iter().find(|whole| whole.name == part.name)?;
    if !whole.between.is_empty() {
        let has_most = |own: u64, of_phase: u64, of_run: u64| {
            own.saturating_sub(of_run.saturating_sub(of_phase)) > of_phase / 2
        };
        let mut all = whole.between.iter();
        let by_time = all.clone().find(|it| has_most(it.total_ns, part.total_ns, whole.total_ns));
        let by_count = || all.find(|it| has_most(it.count, part.gaps, whole.gaps));
        return by_time.or_else(by_count).map(sides);
    }
    let site = whole.sites.first().filter(|site| site.count > whole.gaps / 2)?;
    Some(format!("at {}", place(site)))
}

impl Text<'_> {
    /// The lists take turns, so that a short report has the largest of each.
    pub(super) fn sites(&self) -> String {
        let report = self.report;
        let of_rows = |rows: &[Row]| {
            Vec::from_iter(rows.iter().filter_map(|row| self.sites_line(&row.name, &row.sites)))
        };
        let kernels = report.kernels.iter().filter_map(|it| self.sites_line(&it.label, &it.sites));
        let lists = [
            kernels.collect(),
            self.idle_sites(),
            of_rows(&report.calls),
            self.leak_sites(),
            of_rows(&report.copies),
        ];
        let mut lines = Vec::new();
        for (list, its_lines) in lists.into_iter().enumerate() {
            lines.extend(
                its_lines.into_iter().take(self.top).zip(0..).map(|(it, at)| (at, list, it)),
            );
        }
        lines.sort();
        if !self.is_detailed {
            lines.truncate(self.main);
        }
        lines.sort_by_key(|(at, list, _)| (*list, *at));
        let lines = String::from_iter(lines.iter().map(|(.., line)| self.indented(line)));
        if lines.is_empty() { lines } else { format!("Sites\n{lines}") }
    }

    fn indented(&self, line: &str) -> String {
        format!("  {}\n", safe(line, self.columns.saturating_sub(2)))
    }

    fn sites_line(&self, name: &str, sites: &[Site]) -> Option<String> {
        let (shown, rest) = sites.split_at(sites.len().min(SITES_IN_A_ROW));
        let with_count = |site: &Site| match sites.len() {
            1 => place(site),
            _ => format!("{} at {}", site.count, place(site)),
        };
        let mut places = Vec::from_iter(shown.iter().map(with_count));
        places.extend((!rest.is_empty()).then(|| counted(rest.len() as u64, "more site")));
        let name = shortened(name, NAME_CHARACTERS);
        (!sites.is_empty()).then(|| format!("{name}: {}", places.join(", ")))
    }

    /// Idle time in a call is told by the call's own line.
    fn idle_sites(&self) -> Vec<String> {
        let own = self
            .report
            .idle
            .iter()
            .filter(|it| matches!(it.cause, Cause::OwnCode | Cause::Untraced));
        let gaps = own.flat_map(|idle| &idle.parts).filter_map(|part| part.between.first());
        gaps.map(|gap| format!("idle {}", sides(gap))).collect()
    }

    fn leak_sites(&self) -> Vec<String> {
        let groups = self.report.memory.iter().flat_map(|memory| &memory.never_freed);
        groups
            .filter(|group| !group.by_runtime)
            .filter_map(|it| self.sites_line(&format!("{} never freed", size(it.bytes)), &it.sites))
            .collect()
    }
}
