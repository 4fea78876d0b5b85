//! How fast `rocscope report` reads real traces, in how much memory, and what its page is like.
//!
//! The traces are made here, through HIP on the simulated driver, and removed afterwards.

mod collectives;
mod gate;
#[path = "../reading/mod.rs"]
mod reading;
mod view;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use rocscope_store::Run;
use rocscope_tests::browser::Browser;
use rocscope_tests::{CommandExt, program};

use crate::reading::{Cost, MILLION, PROCESSES, count, print_row, rocscope, verdict};

const TARGET_PAGE_BYTES: u64 = 10_000_000;

struct Row {
    name: &'static str,
    /// Of `planted.hip`.
    scenario: &'static str,
    events: u64,
    processes: usize,
    /// The least millions of events a second.
    target: Option<f64>,
    /// Of every 25 events, how many are in which table of the report, under which name.
    mix: &'static [(u64, &'static str, &'static str)],
}

const MIXED: Row = Row {
    name: "report/mixed",
    scenario: "many",
    events: 10 * MILLION,
    processes: PROCESSES,
    target: Some(15.0),
    mix: &[
        (8, "calls", "hipGetDevice"),
        (8, "calls", "hipGetLastError"),
        (2, "calls", "hipPeekAtLastError"),
        (2, "calls", "hipLaunchKernel"),
        (1, "kernels", "tiny"),
        (1, "kernels", "extra"),
        (1, "ranges", "step"),
        (2, "ranges", "ward"),
    ],
};

const ROWS: [Row; 4] = [
    MIXED,
    Row {
        name: "report/no-ranges",
        scenario: "many_without_ranges",
        mix: &[(11, "calls", "hipGetDevice"), (1, "kernels", "tiny"), (1, "kernels", "extra")],
        ..MIXED
    },
    Row {
        name: "report/distinct-texts",
        scenario: "numbered_ranges",
        target: None,
        mix: &[(25, "ranges", "request")],
        ..MIXED
    },
    Row { name: "report/memory", events: 100 * MILLION, processes: 1, target: None, ..MIXED },
];

/// Draws the timeline at each of 20 depths of zoom in 5 places, and gives the times in order.
const DRAWING_TIMES: &str = "Array.from({ length: 100 }, (_, frame) => {
    const [middle, length] = [partWay(0.3 + 0.15 * (frame % 5)), RUN_NS / 2 ** Math.floor(frame / 5)];
    const start = performance.now();
    timeline.setView(middle - length / 2, middle + length / 2);
    timeline.paint();
    timeline.paintOverview();
    // Reading a pixel makes the browser do the drawing that it has put off.
    const copy = new OffscreenCanvas(1, 1).getContext('2d');
    copy.drawImage(document.querySelector('#lanes canvas'), 0, 0);
    copy.getImageData(0, 0, 1, 1);
    return performance.now() - start;
}).sort((one, other) => one - other)";

fn main() -> Result<()> {
    for row in ROWS.iter().filter(|row| reading::is_wanted(row.name)) {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let events = trace(row, folder.path())?;
        let costs =
            (0..row.processes).map(|_| Cost::of(&mut rocscope(folder.path(), "report trace")));
        let mut costs = costs.collect::<Result<Vec<Cost>>>()?;
        reading::print_heading(events);
        print_row(row.name, events, &mut costs, row.target);
        if row.scenario == MIXED.scenario {
            measure_page(folder.path(), events)?;
            view::measure(folder.path())?;
        }
        println!();
    }
    if reading::is_wanted("report/ranks") {
        measure_ranks()?;
    }
    if reading::is_wanted("report/collectives") {
        collectives::measure()?;
    }
    if reading::is_wanted("report/gate") {
        gate::measure()?;
    }
    Ok(())
}

/// A job of a thousand ranks, which are hard links of one that launches 5,000 different kernels.
fn measure_ranks() -> Result<()> {
    const RANKS: u64 = 1000;
    const KERNELS: u64 = 5000;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut traced = rocscope(folder.path(), "run -q --simulate -d trace --");
    traced.arg(program("report/planted.hip")).arg("distinct").arg(program("report/distinct.cl"));
    traced.run_within(Duration::from_secs(300)).success();
    let rank = Run::find(&folder.path().join("trace"))?[0].processes()?.remove(0);
    for copy in 1..RANKS {
        let copy = rank.with_added_extension(copy.to_string());
        Command::new("cp").arg("-al").args([&rank, &copy]).run().success();
    }
    let report = reading::report(folder.path())?;
    let launches = count(&report, "kernels", "elementwise");
    ensure!(launches == RANKS * KERNELS, "the report has {launches} launches");

    let events = serde_json::from_value(report["events"].clone())?;
    reading::print_heading(events);
    for (row, words) in [
        ("report/ranks", "report trace"),
        ("  export -f pftrace", "export trace -f pftrace -d out"),
    ] {
        // Each copy is warned of.
        let cost = Cost::of(rocscope(folder.path(), words).stderr(Stdio::null()))?;
        print_row(row, events, &mut [cost], None);
    }
    Ok(())
}

/// Checks that the report has every event of the scenario, and returns how many it has in all.
fn trace(row: &Row, folder: &Path) -> Result<u64> {
    let mut traced = rocscope(folder, "run -q --simulate -d trace --");
    traced.arg(program("report/planted.hip")).args([row.scenario, &row.events.to_string()]);
    traced.env("ROCSCOPE_SIM_KERNEL_TIMES", "*=1us");
    traced.run_within(Duration::from_secs(1800)).success();
    let report = reading::report(folder)?;
    for (share, table, name) in row.mix {
        let (found, made) = (count(&report, table, name), row.events / 25 * share);
        ensure!(found >= made, "the report has {found} of {made} {table} named {name}");
    }
    Ok(serde_json::from_value(report["events"].clone())?)
}

fn measure_page(folder: &Path, events: u64) -> Result<()> {
    let mut writing = rocscope(folder, "report trace --html page.html");
    let cost = Cost::of(writing.stderr(Stdio::null()))?;
    print_row("  with --html", events, &mut [cost], None);

    let page = folder.join("page.html");
    let bytes = page.metadata()?.len();
    let mut browser = Browser::open(&page);
    let loading = browser.evaluate("performance.getEntriesByType('navigation')[0].duration");
    let frames: Vec<f64> = serde_json::from_value(browser.evaluate(DRAWING_TIMES))?;
    browser.assert_quiet();
    println!(
        "  the page: {:.1} MB, target {}; loads in {:.0} ms; draws in {:.1} ms (median), {:.1} ms (worst)",
        bytes as f64 / 1e6,
        verdict(bytes < TARGET_PAGE_BYTES),
        loading.as_f64().unwrap_or(f64::NAN),
        frames[frames.len() / 2],
        frames[frames.len() - 1],
    );
    Ok(())
}
