//! The sentences and the tables of a comparison, which the text and the Markdown lay out.

use super::noise::Basis;
use super::row::{Row, Unit, Verdict};
use super::why::{Reason, ReasonKind};
use super::{Diff, Kind, judge};
use crate::text::table::shown;
use crate::text::units::{counted, duration, percent, size};

/// A part of the change is shown by itself if it has this share of all parts' changes.
const LEAST_SHOWN_SHARE: f64 = 0.02;

pub(super) struct Section {
    pub(super) title: String,
    pub(super) headers: &'static [&'static str],
    pub(super) lines: Vec<Line>,
    /// How many rows are left out, and the cells that stand for them.
    pub(super) more: (usize, Vec<String>),
}

pub(super) struct Line {
    /// Our own words, which come before the name.
    pub(super) lead: String,
    /// The program's text.
    pub(super) name: Option<String>,
    pub(super) cells: Vec<String>,
    pub(super) remark: String,
    pub(super) is_over_limit: bool,
}

fn signed(ns: i64) -> String {
    format!("{}{}", if ns < 0 { '-' } else { '+' }, duration(ns.unsigned_abs()))
}

impl Diff {
    /// Whether B is slower, in one sentence.
    pub(super) fn answer(&self) -> Option<String> {
        let of_run = self.why.as_ref().is_some_and(|why| why.of == "run");
        let row =
            self.total(judge::STEP).filter(|_| !of_run).or_else(|| self.total(judge::WHOLE_RUN))?;
        let [a, b] = row.times_ns?.map(duration);
        let subject = if row.name == judge::STEP { "A step" } else { "The run" };
        let change = percent(row.change?.abs());
        let direction = if row.change? > 0.0 { "longer" } else { "shorter" };
        let judgement = match row.verdict {
            Verdict::Slower | Verdict::Faster => format!("is {change} {direction} in B"),
            Verdict::Unsure => format!("is {change} {direction} in B, which may be chance"),
            Verdict::Same | Verdict::New | Verdict::Gone => {
                "takes as long in B, within the noise".to_owned()
            }
        };
        let basis = match row.basis? {
            _ if row.name != judge::STEP => "",
            Basis::Quickest => ", in the quickest of the steady steps",
            Basis::MiddleHalf => ", in the middle half of the steady steps",
            Basis::All => ", as the mean of the steady steps",
        };
        Some(format!("{subject} {judgement}: {b} against {a}{basis}."))
    }

    /// The gate's result, if there is a limit.
    pub(super) fn outcome(&self) -> Option<String> {
        let limit = percent(self.limit?);
        Some(match self.rows.iter().filter(|row| row.over_limit).count() {
            _ if !self.defects.is_empty() => format!("Not judged: {}", self.defects.join(" ")),
            0 if self.failed => {
                "Failed: not all work was traced, so some may have got slower unseen.".to_owned()
            }
            0 => format!("Passed: nothing that counts got slower by more than {limit}."),
            over => {
                format!("Failed: {} got slower by more than {limit}.", counted(over as u64, "row"))
            }
        })
    }

    /// How many rows have each verdict.
    pub(super) fn tally(&self) -> String {
        let counts = Verdict::ALL.map(|verdict| {
            let count = self.rows.iter().filter(|row| row.verdict == verdict).count();
            format!("{count} {}", verdict.word())
        });
        counts.join(", ") + "."
    }

    /// A side's letter, with the number of its runs if it has several.
    pub(super) fn side_label(&self, side: usize) -> String {
        match (["A", "B"][side], self.runs[side]) {
            (letter, 1) => letter.to_owned(),
            (letter, runs) => format!("{letter}, {runs} runs"),
        }
    }

    /// The tables, with this many rows each. With no limit they also have what did not change.
    pub(super) fn sections(&self, top: Option<usize>) -> Vec<Section> {
        let tables = Kind::ALL.iter().map(|(kind, _, title)| self.table(*kind, title, top));
        let sections = self.reasons(top).into_iter().chain(tables);
        sections.filter(|section| !section.lines.is_empty()).collect()
    }

    pub(super) fn reasons(&self, top: Option<usize>) -> Option<Section> {
        let why = self.why.as_ref()?;
        let row = self.total(if why.of == "step" { judge::STEP } else { judge::WHOLE_RUN })?;
        let has_news = row.verdict != Verdict::Same || self.rows.iter().any(|row| row.over_limit);
        if top.is_some() && !has_news {
            return None;
        }
        let all_ns: f64 = why.parts.iter().map(|part| part.change_ns.unsigned_abs() as f64).sum();
        let is_large =
            |part: &&Reason| part.change_ns.unsigned_abs() as f64 >= LEAST_SHOWN_SHARE * all_ns;
        let large = why.parts.iter().take_while(is_large).count().max(1);
        let count = shown(why.parts.len(), top.map_or(usize::MAX, |top| top.min(large)));
        let (parts, rest) = why.parts.split_at(count);
        let rest_ns = rest.iter().map(|part| part.change_ns).fold(0, i64::saturating_add);
        Some(Section {
            title: format!("Why, {} for a {}", signed(why.change_ns), why.of),
            headers: &["change", "time A", "time B", "count A", "count B"],
            lines: parts.iter().map(reason_line).collect(),
            more: (rest.len(), vec![signed(rest_ns)]),
        })
    }

    fn table(&self, kind: Kind, title: &str, top: Option<usize>) -> Section {
        let is_news = |row: &Row| {
            row.verdict != Verdict::Same || row.a.map(|a| a.count) != row.b.map(|b| b.count)
        };
        let is_shown = |row: &&Row| top.is_none() || kind == Kind::Total || is_news(row);
        let rows = Vec::from_iter(self.rows.iter().filter(|row| row.kind == kind).filter(is_shown));
        let least = if kind == Kind::Total {
            rows.len()
        } else {
            rows.iter().filter(|row| row.over_limit).count()
        };
        let (rows, rest) = rows.split_at(shown(rows.len(), top.unwrap_or(usize::MAX).max(least)));
        Section {
            title: title.to_owned(),
            headers: &["count A", "count B", "time A", "time B", "change", "noise"],
            lines: rows.iter().map(|row| row_line(row)).collect(),
            more: (rest.len(), Vec::new()),
        }
    }
}

fn reason_line(part: &Reason) -> Line {
    let lead = match (part.kind, part.cause) {
        (ReasonKind::Kernel, _) => "kernel".to_owned(),
        (ReasonKind::Copy, _) => "copies".to_owned(),
        (ReasonKind::Idle, cause) => format!("idle {}", cause.unwrap_or_default().phrase()),
        (ReasonKind::Outside, _) => "before and after the GPU's work".to_owned(),
        (ReasonKind::Rest, _) => "overlap, and what has no cause".to_owned(),
    };
    let time = |ns: i64| if ns < 0 { signed(ns) } else { duration(ns.unsigned_abs()) };
    let has_counts = part.counts != [0.0; 2];
    let counts =
        part.counts.map(|count| if has_counts { count.to_string() } else { "-".to_owned() });
    let [a, b] = part.bytes.map(size);
    Line {
        lead,
        name: part.name.clone(),
        cells: [signed(part.change_ns)]
            .into_iter()
            .chain(part.times_ns.map(time))
            .chain(counts)
            .collect(),
        remark: if a == b { String::new() } else { format!("{b} against {a}") },
        is_over_limit: false,
    }
}

/// A call that is made once may have a noise of a million percent, whose digits would say nothing.
fn noise_cell(noise: f64) -> String {
    if noise < 10.0 { format!("±{}", percent(noise)) } else { ">±999%".to_owned() }
}

fn row_line(row: &Row) -> Line {
    let sides = [row.a, row.b];
    let counts = sides.map(|side| side.map(|side| side.count.to_string()));
    let means_ns = sides.map(|side| side.map(|side| side.mean_ns.round() as u64));
    let times = row.times_ns.map_or(means_ns, |times| times.map(Some)).map(|ns| ns.map(duration));
    let change = row.change.map(|change| format!("{:+.1}%", 100.0 * change));
    let noise = row.noise.map(noise_cell);
    let cells = counts.into_iter().chain(times).chain([change, noise]);
    let unit = match row.unit.filter(|_| row.kind != Kind::Total) {
        Some(Unit::Step) => " in a step",
        Some(Unit::Run) => " in all",
        Some(Unit::Each) | None => "",
    };
    let over = if row.over_limit { ", over the limit" } else { "" };
    let is_ours = row.kind == Kind::Total;
    Line {
        lead: if is_ours { row.name.clone() } else { String::new() },
        name: (!is_ours).then(|| row.name.clone()),
        cells: cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())).collect(),
        remark: format!("{}{unit}{over}", row.verdict.word()),
        is_over_limit: row.over_limit,
    }
}
