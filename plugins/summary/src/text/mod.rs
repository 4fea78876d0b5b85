//! The report as text. This module fits the sections to a screen, and the modules below write them.

mod accounts;
pub(crate) mod distinct;
mod findings;
mod kernels;
pub(crate) mod sites;
mod steps;
mod sums;
pub(crate) mod table;
pub(crate) mod units;
mod waits;

use self::table::wrapped;
use self::units::{duration, share};
use crate::report::{Failure, Report, Times, sum};

/// What counts as a screen.
const SCREEN_LINES: usize = 60;
const MOST_FITTED_ROWS: usize = 10;
const TIME_HEADERS: [&str; 6] = ["count", "total", "share", "median", "p99", "max"];

/// How much to show.
#[derive(Clone, Copy)]
pub(crate) struct Length {
    /// Rows in each table; as many as fit a screen, if none.
    pub(crate) top: Option<usize>,
    /// Leaves out the tables that explain idle time, memory and ranks.
    pub(crate) is_brief: bool,
    pub(crate) columns: usize,
}

pub(crate) fn render(report: &Report, Length { top, is_brief, columns }: Length) -> String {
    let is_detailed = top.is_some() && !is_brief;
    let layout = |top, main, is_dense, is_brief| Text {
        report,
        columns,
        top,
        main,
        is_dense,
        is_brief,
        is_detailed,
        has_extras: true,
    };
    let text = |top, main, is_dense, is_brief| layout(top, main, is_dense, is_brief).render();
    if let Some(top) = top {
        return text(top, top, false, is_brief);
    }
    let roomy = (3..=MOST_FITTED_ROWS).rev().map(|top| (top, false));
    let shorter = roomy.chain([(3, true), (2, true)]);
    let lengths = shorter.map(|(top, is_dense)| text(top, top * 2, is_dense, is_brief));
    let brief = [(2, 4), (1, 2)].into_iter().map(|(top, main)| text(top, main, true, true));
    let mut lengths = lengths.chain(brief);
    let fitting = lengths.find(|text| text.lines().count() <= SCREEN_LINES);
    fitting.unwrap_or_else(|| Text { has_extras: false, ..layout(1, 2, true, true) }.render())
}

struct Text<'a> {
    report: &'a Report,
    columns: usize,
    /// Rows in a table.
    top: usize,
    /// Rows in those of GPUs, kernels and ranges, and in the lists.
    main: usize,
    /// Leaves no line between sections.
    is_dense: bool,
    is_brief: bool,
    /// Adds what a screen has no room for.
    is_detailed: bool,
    /// Has the sections that go last when a screen is too short.
    has_extras: bool,
}

fn time_cells(times: &Times, whole_ns: u64) -> Vec<String> {
    let mut cells = sum_cells([times], whole_ns);
    cells.extend([times.median_ns, times.p99_ns, times.max_ns].map(duration));
    cells
}

fn sum_cells<'a>(all: impl IntoIterator<Item = &'a Times>, whole_ns: u64) -> Vec<String> {
    let add = |(count, ns), times: &Times| (count + times.count, sum([ns, times.total_ns]));
    let (count, ns) = all.into_iter().fold((0, 0), add);
    vec![count.to_string(), duration(ns), share(ns, whole_ns)]
}

fn remarks(errors: &[Failure], untimed: u64) -> String {
    let names = Vec::from_iter(errors.iter().map(|error| error.name.as_str())).join(", ");
    let count = sum(errors.iter().map(|error| error.count));
    let failed = (count > 0).then(|| format!("{count} failed: {names}")).into_iter();
    let untimed = (untimed > 0).then(|| format!("{untimed} untimed"));
    Vec::from_iter(failed.chain(untimed)).join(", ")
}

impl Text<'_> {
    fn render(&self) -> String {
        let detail = |section: String| if self.is_brief { String::new() } else { section };
        let extra = |section: String| if self.has_extras { section } else { String::new() };
        let sections = [
            self.heading() + &self.pace() + &self.findings(),
            self.notes(),
            self.steps(),
            self.gpus(),
            detail(self.idle()),
            self.critical_path(),
            self.kernels(),
            self.shapes(),
            extra(self.graphs()),
            self.collectives(),
            self.copies(),
            self.all_calls(),
            self.sites(),
            self.ranges(),
            extra(self.memory()),
            self.report.ranks.as_ref().map(|ranks| self.ranks(ranks)).unwrap_or_default(),
            extra(self.marks()),
            extra(self.counters()),
            extra(self.given_names()),
            self.still_open(),
            self.ledger(),
        ];
        let sections = Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty()));
        sections.join(if self.is_dense { "" } else { "\n" })
    }

    fn wrapped(&self, lead: &str, prose: &str) -> String {
        wrapped(lead, prose, self.columns)
    }
}
