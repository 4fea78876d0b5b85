//! A run's report, as text and as the JSON that `docs/report-json.md` describes.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::process::Command;

use rocscope_tests::{CommandExt, rocscope};
use serde_json::Value;

pub(crate) const MILLISECOND_NS: u64 = 1_000_000;

/// Displayed, it is the text report, which makes a failure message: `assert!(..., "{report}")`.
pub(crate) struct Report {
    pub(crate) json: Value,
    pub(crate) text: String,
}

impl Report {
    pub(crate) fn of(trace_folder: &Path) -> Self {
        let print = |flags: &[&str]| {
            let mut command = Command::new(rocscope());
            command.arg("report").arg(trace_folder).args(flags).run().success().stdout
        };
        let report =
            Self { json: serde_json::from_str(&print(&["--json"])).unwrap(), text: print(&[]) };
        report.assert_sound();
        report
    }

    /// Asserts that the steps are found so, and returns them. The text has to begin with their time.
    #[track_caller]
    pub(crate) fn steps(&self, source: &str, count: usize) -> &Value {
        let steps = &self.json["steps"];
        assert_eq!((&steps["source"], &steps["count"]), (&source.into(), &count.into()), "{self}");
        assert!(self.text.lines().nth(2).unwrap().starts_with("A step takes"), "{self}");
        steps
    }

    /// The outlier with this number, which has to be one.
    #[track_caller]
    pub(crate) fn outlier(&self, number: u64) -> &Value {
        let outliers = self.json["steps"]["outliers"].as_array().unwrap();
        let found = outliers.iter().find(|outlier| outlier["number"] == number);
        found.unwrap_or_else(|| panic!("step {number} is no outlier:\n{self}"))
    }

    /// The finding on this part of the run that has this cause, if there is one.
    pub(crate) fn finding(&self, scope: &str, cause: &str) -> Option<&Value> {
        self.table("findings").iter().find(|it| it["scope"] == scope && it["cause"] == cause)
    }

    /// Whether any finding's remedy has this word.
    pub(crate) fn advises(&self, word: &str) -> bool {
        self.table("findings").iter().any(|it| it["remedy"].as_str().unwrap().contains(word))
    }

    /// Asserts what holds of every report: it fits a screen, no two kernels read alike, and no part
    /// of the idle time is less than its largest gap.
    #[track_caller]
    fn assert_sound(&self) {
        assert!(self.text.lines().count() <= 60, "{self}");
        assert!(self.text.lines().all(|line| line.chars().count() <= 120), "{self}");
        let kernels = self.text.lines().skip_while(|line| !line.starts_with("Kernels")).skip(1);
        let kernels = kernels.take_while(|line| line.starts_with("  "));
        let names = Vec::from_iter(kernels.map(|line| line.trim().split("  ").next()));
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len(), "{self}");
        for part in self.table("idle").iter().flat_map(|idle| idle["parts"].as_array().unwrap()) {
            let [start_ns, end_ns] =
                ["start_ns", "end_ns"].map(|key| number(&part["largest"][key]));
            assert!(end_ns - start_ns <= number(&part["total_ns"]), "{part}");
        }
    }

    /// The rows of a table, such as `kernels`, `calls` or `findings`.
    #[track_caller]
    pub(crate) fn table(&self, table: &str) -> &[Value] {
        self.json[table].as_array().unwrap_or_else(|| panic!("the report has no table {table}"))
    }

    /// The sum of `count` over the table's rows with this name, which is 0 if there are none.
    #[track_caller]
    pub(crate) fn count(&self, table: &str, name: &str) -> u64 {
        let rows = self.table(table).iter().filter(|row| row["name"] == name);
        rows.map(|row| row["count"].as_u64().unwrap()).sum()
    }

    /// The idle time that is charged to a cause, under the name of this call, range or kernel.
    #[track_caller]
    pub(crate) fn idle_ns(&self, cause: &str, name: &str) -> u64 {
        let causes = self.table("idle").iter().filter(|row| row["cause"] == cause);
        let parts = causes.flat_map(|row| row["parts"].as_array().unwrap());
        let named = parts.filter(|part| part["name"] == name);
        named.map(|part| part["total_ns"].as_u64().unwrap()).sum()
    }
}

#[track_caller]
pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
