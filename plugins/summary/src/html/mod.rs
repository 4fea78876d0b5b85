//! The report, or a comparison, as one page that needs no network.
//!
//! The program's texts reach the page only as JSON in an element that is not run, and the scripts
//! put them only into text nodes and onto canvases. The page that `rocscope view` serves has `null`
//! there, and fetches its data.

use std::collections::BTreeMap;

use rocscope_plugin::{Host, Result};
use serde::Serialize;

use crate::pass::{Conclusion, Overview};
use crate::report::{Cause, Report, sum};
use crate::text::units::shortened;

/// The scripts share one scope, and run in this order.
macro_rules! scripts {
    ($($file:literal),* $(,)?) => { concat!($(include_str!($file)),*) };
}

const FRAME: &str = include_str!("frame.html");
const STYLE: &str = include_str!("page.css");
const REPORT_SCRIPTS: &str = scripts![
    "basics.js",
    "theme.js",
    "tables.js",
    "charts.js",
    "run.js",
    "steps.js",
    "timeline/slices.js",
    "timeline/lanes.js",
    "timeline/source.js",
    "timeline/state.js",
    "timeline/draw.js",
    "timeline/links.js",
    "timeline/panel.js",
    "timeline/search.js",
    "timeline/totals.js",
    "timeline/address.js",
    "timeline/places.js",
    "timeline/input.js",
    "alerts.js",
    "flame.js",
    "page.js",
    "start.js",
];
const DIFF_SCRIPTS: &str =
    scripts!["basics.js", "theme.js", "tables.js", "charts.js", "steps.js", "diff.js"];
/// With the scripts and the style, a page then stays under 10 MB.
const MAX_DATA_BYTES: usize = 9_500_000;
/// Rows in each table, and series in the index, unless the page would then be too large.
const MAX_ROWS: usize = 2000;
const SERIES_FOR_ROW: usize = 40;
const MAX_TEXT_CHARACTERS: usize = 1000;

#[derive(Serialize)]
struct Data<'a> {
    report: serde_json::Value,
    /// The most rows that a table has kept, if any has lost some.
    row_limit: Option<usize>,
    /// For shares, the time of all the rows of each table.
    whole_ns: &'a BTreeMap<String, u64>,
    causes: Vec<(Cause, &'static str)>,
    /// The trace's folder, as a shell needs it.
    folder: Option<&'a str>,
    drawing: Overview,
}

/// The data of a report's page, as JSON.
pub(crate) fn data(
    report: &Report,
    conclusion: &mut Conclusion,
    host: &Host,
    folder: Option<&str>,
) -> Result<String> {
    let mut whole_ns = BTreeMap::from([("kernels".to_owned(), report.kernel_ns())]);
    for api in crate::libraries().into_iter().map(str::to_lowercase) {
        let calls = report.calls.iter().filter(|call| call.api == api);
        let total_ns = sum(calls.map(|call| call.times.total_ns));
        whole_ns.insert(api, total_ns);
    }
    let has_exited = Vec::from_iter(host.processes().map(|process| process.has_exited()));
    let mut rows = MAX_ROWS;
    loop {
        let mut value = serde_json::to_value(report)?;
        let json = embeddable(&Data {
            row_limit: trim(&mut value, rows).then_some(rows),
            report: value,
            whole_ns: &whole_ns,
            causes: causes(),
            folder,
            drawing: conclusion.overview(report, rows * SERIES_FOR_ROW, &has_exited),
        })?;
        if json.len() <= MAX_DATA_BYTES {
            return Ok(json);
        }
        if rows == 0 {
            return Err(
                "the run has too many processes and names for one page; choose some ranks".into()
            );
        }
        rows /= 2;
        conclusion.coarsen();
    }
}

pub(crate) fn report_page(data: &str) -> String {
    page(include_str!("page.html"), REPORT_SCRIPTS, data, "'none'")
}

/// The page for `rocscope view`. It fetches its data from the folder of its own address.
pub fn served_page() -> String {
    page(include_str!("page.html"), REPORT_SCRIPTS, "null", "'self'")
}

/// `data` is an object, to which the causes' labels are added.
pub(crate) fn diff_page(mut data: serde_json::Value) -> Result<String> {
    data["row_limit"] = trim(&mut data, MAX_ROWS).then_some(MAX_ROWS).into();
    data["causes"] = serde_json::to_value(causes())?;
    Ok(page("", DIFF_SCRIPTS, &embeddable(&data)?, "'none'"))
}

fn causes() -> Vec<(Cause, &'static str)> {
    Cause::ALL.map(|cause| (cause, cause.label())).into()
}

/// JSON without a `<`, so that nothing in it can end the element that holds it.
fn embeddable(data: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(data)?.replace('<', "\\u003c"))
}

/// The data goes in last, since it may hold any of the frame's markers.
fn page(body: &str, scripts: &str, data: &str, may_fetch_from: &str) -> String {
    let parts = [
        ("/*SOURCES*/", may_fetch_from),
        ("/*STYLE*/", STYLE),
        ("/*BODY*/", body),
        ("/*SCRIPTS*/", scripts),
        ("/*DATA*/", data),
    ];
    parts.iter().fold(FRAME.to_owned(), |page, (marker, part)| page.replacen(marker, part, 1))
}

/// Cuts texts, and lists that nothing refers to by index. Returns whether any list was cut.
fn trim(value: &mut serde_json::Value, rows: usize) -> bool {
    const WHOLE: [&str; 13] = [
        "processes",
        "gpus",
        "each",
        "histogram",
        "findings",
        "idle",
        "ledger",
        "notes",
        "untraced",
        "legs",
        "sample",
        "runs",
        "commands",
    ];
    let mut was_cut = false;
    match value {
        serde_json::Value::String(text) => *text = shortened(text, MAX_TEXT_CHARACTERS),
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(|item| was_cut |= trim(item, rows))
        }
        serde_json::Value::Object(fields) => {
            for (key, field) in fields {
                if let Some(items) = field.as_array_mut().filter(|_| !WHOLE.contains(&key.as_str()))
                {
                    was_cut |= items.len() > rows;
                    items.truncate(rows);
                }
                was_cut |= trim(field, rows);
            }
        }
        _ => {}
    }
    was_cut
}
