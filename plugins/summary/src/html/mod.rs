//! The report as one page that needs no network.
//!
//! The program's texts reach the page only as JSON in an element that is not run, and the scripts
//! put them only into text nodes and onto canvases.

use std::collections::BTreeMap;

use rocscope_plugin::{Host, Result};
use serde::Serialize;

use crate::pass::{Conclusion, Drawing};
use crate::report::{Cause, Report};
use crate::text::units::shortened;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("basics.js"),
    include_str!("timeline.js"),
    include_str!("charts.js"),
    include_str!("tables.js"),
    include_str!("page.js"),
];
const MAX_BYTES: usize = 9_500_000;
/// Rows in each table, unless the page would then be too large.
const MAX_ROWS: usize = 2000;
const MAX_TEXT_CHARACTERS: usize = 1000;

#[derive(Serialize)]
struct Data {
    report: serde_json::Value,
    /// The most rows that a table has kept, if any has lost some.
    row_limit: Option<usize>,
    /// For shares, the time of all the rows of each table.
    whole_ns: BTreeMap<String, u64>,
    causes: Vec<(Cause, &'static str)>,
    drawing: Drawing,
}

pub(crate) fn render(report: &Report, conclusion: &mut Conclusion, host: &Host) -> Result<String> {
    let of_api = |api: &str| {
        let calls = report.calls.iter().filter(|call| call.api == api);
        crate::report::sum(calls.map(|call| call.times.total_ns))
    };
    let kernel_ns = crate::report::sum(report.kernels.iter().map(|kernel| kernel.times.total_ns));
    let mut whole_ns = BTreeMap::from([("kernels".to_owned(), kernel_ns)]);
    for api in crate::libraries().into_iter().map(|(_, label)| label.to_lowercase()) {
        whole_ns.insert(api.clone(), of_api(&api));
    }
    let mut rows = MAX_ROWS;
    loop {
        let mut value = serde_json::to_value(report)?;
        let data = Data {
            row_limit: trim(&mut value, rows).then_some(rows),
            report: value,
            whole_ns: whole_ns.clone(),
            causes: Cause::ALL.map(|cause| (cause, cause.label())).into(),
            drawing: conclusion.drawing(host),
        };
        // Without a `<`, nothing can end the element that holds it.
        let json = serde_json::to_string(&data)?.replace('<', "\\u003c");
        let page = TEMPLATE.replace("/*STYLE*/", STYLE).replace("/*SCRIPTS*/", &SCRIPTS.concat());
        let page = page.replacen("/*DATA*/", &json, 1);
        if page.len() <= MAX_BYTES {
            return Ok(page);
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

/// Cuts texts, and lists that nothing refers to by index. Returns whether any list was cut.
fn trim(value: &mut serde_json::Value, rows: usize) -> bool {
    const WHOLE: [&str; 9] = [
        "processes",
        "gpus",
        "each",
        "histogram",
        "findings",
        "idle",
        "ledger",
        "notes",
        "untraced",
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
