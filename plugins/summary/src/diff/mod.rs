//! Runs compared by name, with noise kept apart from change.
//!
//! Each side has one report or several. `runs` matches their kernels and their steps, and `soundness`
//! finds those that cannot be judged. `measures` takes samples from each, `noise` turns the samples
//! into estimates, and `machine` says how the host's speed differed. `step` judges a step, and `judge`
//! all other rows. `why` divides a step's change among its parts.
//! docs/diff.md has the rules, and the error rates that they achieve.

mod html;
mod judge;
mod kind;
mod machine;
mod markdown;
mod measures;
mod noise;
mod row;
mod runs;
mod saved;
mod soundness;
mod step;
mod text;
mod why;
mod words;

use std::cmp::Reverse;

use rocscope_plugin::Result;
use serde::Serialize;

pub use self::kind::Kind;
use self::row::Row;
use self::runs::Runs;
pub use self::saved::Saved;
use self::why::Why;
use crate::json;

/// The comparison of two sides.
#[derive(Serialize)]
pub struct Diff {
    /// A line for each thing that went untraced in any run.
    untraced: Vec<String>,
    /// A sentence for each run that crashed, or has nothing to compare.
    defects: Vec<String>,
    format: &'static str,
    version: u32,
    /// Those of each side's first run.
    commands: [String; 2],
    /// How many each side has.
    runs: [usize; 2],
    notes: Vec<String>,
    limit: Option<f64>,
    failed: bool,
    why: Option<Why>,
    rows: Vec<Row>,
}

impl Diff {
    /// Compares these kinds, or all if none is given. `limit` is the fraction by which something may
    /// get slower without failing.
    ///
    /// # Panics
    ///
    /// If a side has no run.
    pub fn new(a: &[Saved], b: &[Saved], kinds: &[Kind], limit: Option<f64>) -> Self {
        assert!(!a.is_empty() && !b.is_empty(), "each side needs a run");
        let runs = Runs::new([a, b].map(|side| side.iter().map(|saved| &saved.0).collect()));
        let mut rows = judge::rows(&runs, kinds, limit);
        rows.sort_by_key(|row| {
            let [a, b] = [row.a, row.b].map(|side| side.map_or(0, |side| side.total_ns));
            // The totals keep their order.
            let rank = (!row.over_limit, row.verdict, Reverse(a.abs_diff(b)));
            (row.kind, (row.kind != Kind::Total).then_some(rank))
        });

        let mut untraced = Vec::new();
        for (label, _, run) in soundness::labelled(&runs) {
            untraced
                .extend(run.report.untraced.iter().map(|each| format!("{label}: {}", each.line())));
        }
        let defects = soundness::defects(&runs);
        let cannot_pass = limit.is_some() && !(untraced.is_empty() && defects.is_empty());
        let mut diff = Self {
            untraced,
            defects,
            format: "rocscope-diff",
            version: 1,
            commands: [a, b].map(|side| side[0].0.command.clone()),
            runs: [a.len(), b.len()],
            notes: soundness::notes(&runs),
            limit,
            failed: cannot_pass || rows.iter().any(|row| row.over_limit),
            why: None,
            rows,
        };
        diff.why = diff
            .main_row(&runs)
            .and_then(|row| Why::new(&runs, row.basis.filter(|_| row.name == judge::STEP)));
        diff
    }

    /// The row that answers whether B is slower: a step's, unless B has more of steps that are only
    /// the report's guess.
    fn main_row(&self, runs: &Runs<'_>) -> Option<&Row> {
        let is_same_work = |row: &&Row| {
            let [a, b] =
                runs.sides.each_ref().map(|side| side[0].steps.map_or(0, |it| it.count) as f64);
            row.basis.is_some() && (runs.has_named_steps || runs::is_same_count(a, b))
        };
        self.total(judge::STEP).filter(is_same_work).or_else(|| self.total(judge::WHOLE_RUN))
    }

    fn total(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.kind == Kind::Total && row.name == name)
    }

    /// Whether there is a limit, and B does not pass it.
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// If there is a limit, why the runs cannot be judged by it. It is empty if they can.
    pub fn refusal(&self) -> &[String] {
        if self.limit.is_some() { &self.defects } else { &[] }
    }

    /// Every row, in the shape that docs/diff.md gives.
    pub fn json(&self) -> Result<String> {
        json::to_line(self)
    }
}
