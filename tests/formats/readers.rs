//! Asks Perfetto's trace_processor, SQLite or DuckDB, and compares the answers.

use std::path::Path;
use std::process::Command;

use rocscope_tests::{CommandExt, set_up};
use serde_json::Value;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/readers");
/// Optimizing all of trace_processor takes Node several times as long as any test's queries.
const NO_OPTIMIZING: [&str; 3] = ["--liftoff", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"];

/// Each is a JSON list of a row's values.
pub(crate) type Rows = Vec<Value>;

/// A query, and the rows that it must give, in any order.
pub(crate) type Check = (String, Rows);

/// `check!("select a, b", [1, "x"], [2, "y"])`, or `check!("select a" => rows)`.
macro_rules! check {
    ($query:expr => $rows:expr) => { ($query.to_string(), $rows) };
    ($query:expr $(, $row:tt)* $(,)?) => { ($query.to_string(), vec![$(serde_json::json!($row)),*]) };
}
pub(crate) use check;

/// These checks, after the manual's statements that make tables of rocscope's own rows in rocpd.
pub(crate) fn with_own_tables(checks: Vec<Check>) -> Vec<Check> {
    let manual = include_str!("../../docs/formats.md");
    let block = manual.split("```").find(|block| block.starts_with("sql\nCREATE TEMP")).unwrap();
    let statements =
        block["sql".len()..].split_terminator(";\n").map(|statement| check!(statement));
    statements.chain(checks).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum Reader {
    Perfetto,
    Sqlite,
    DuckDb,
}

impl Reader {
    pub(crate) fn ask(self, path: &Path, queries: &[&str]) -> Vec<Rows> {
        let mut command =
            Command::new(set_up(if let Self::Perfetto = self { "node" } else { "python" }));
        match self {
            Self::Perfetto => command
                .args(NO_OPTIMIZING)
                .arg(format!("{SCRIPTS}/perfetto.js"))
                .arg(set_up("perfetto-ui")),
            Self::Sqlite => command.arg(format!("{SCRIPTS}/sql.py")).arg("sqlite"),
            Self::DuckDb => command.arg(format!("{SCRIPTS}/sql.py")).arg("duckdb"),
        };
        let run =
            command.env("PYTHONPATH", set_up("duckdb")).arg(path).args(queries).run().success();
        serde_json::from_str(&run.stdout).unwrap()
    }

    /// A reader takes long to start, so it gets all of a test's queries at once.
    #[track_caller]
    pub(crate) fn check(self, path: &Path, checks: Vec<Check>) {
        let answers = self.ask(path, &Vec::from_iter(checks.iter().map(|check| check.0.as_str())));
        assert_eq!(answers.len(), checks.len());
        let compare = |((query, expected), found): (&Check, Rows)| {
            Some(format!("{query}\n{}", difference(&found, expected)?))
        };
        let faults: Vec<String> = checks.iter().zip(answers).filter_map(compare).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    }
}

/// The first rows in which they differ once sorted.
pub(crate) fn difference(found: &[Value], expected: &[Value]) -> Option<String> {
    let [found, expected] = [found, expected].map(|rows| {
        let mut rows: Vec<String> = rows.iter().map(Value::to_string).collect();
        rows.sort();
        rows
    });
    let at = (0..found.len().max(expected.len())).find(|at| found.get(*at) != expected.get(*at))?;
    let show = |rows: &[String]| {
        format!(
            "{} rows; row {at} is {:.400}",
            rows.len(),
            rows.get(at).map_or("missing", |row| row)
        )
    };
    Some(format!("found    {}\nexpected {}", show(&found), show(&expected)))
}
