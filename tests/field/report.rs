//! A run's report, as text and as the JSON that `docs/report.md` describes.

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
        Self { json: serde_json::from_str(&print(&["--json"])).unwrap(), text: print(&[]) }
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

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
