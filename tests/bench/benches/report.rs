//! How fast `rocscope report` reads real traces, in how much memory, and what its page is like.
//!
//! The traces are made here, through HIP on the simulated driver, and removed afterwards.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rocscope_tests::browser::Browser;
use rocscope_tests::{CommandExt, program, rocscope};

const TARGET_EVENTS_PER_SECOND: f64 = 20e6;
const TARGET_PAGE_BYTES: u64 = 10_000_000;
const RUNS: usize = 5;
/// A scenario of `planted.hip`, and how many events it is to make.
const TRACES: [(&str, u64); 3] =
    [("many", 10_000_000), ("many", 100_000_000), ("numbered_ranges", 10_000_000)];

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
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for (scenario, events) in TRACES {
        let title = format!("report: {scenario}, {} million events", events / 1_000_000);
        if filter.as_ref().is_none_or(|filter| title.contains(filter)) {
            println!("{title}");
            measure(scenario, events, tempfile::tempdir()?.path())?;
        }
    }
    Ok(())
}

fn measure(scenario: &str, events: u64, folder: &Path) -> Result<()> {
    let command = |arguments: &str| {
        let mut command = Command::new(rocscope());
        command.current_dir(folder).args(arguments.split(' '));
        command
    };
    let mut traced = command("run -q --simulate -d trace --");
    traced.arg(program("analysis/planted.hip")).args([scenario, &events.to_string()]);
    traced
        .env("ROCSCOPE_SIM_KERNEL_TIMES", "*=1us")
        .run_within(Duration::from_secs(1800))
        .success();
    let report = command("report trace --json").run().success().stdout;
    let counted =
        serde_json::from_str::<serde_json::Value>(&report)?["events"].as_u64().unwrap_or(0);
    ensure!(counted >= events, "the report has {counted} of {events} events");

    for (name, arguments, runs) in
        [("text", "report trace", RUNS), ("page", "report trace --html page.html", 1)]
    {
        let mut costs = Vec::new();
        for _ in 0..runs {
            costs.push(cost(&mut command(arguments))?);
        }
        costs.sort();
        let speed = |(time, _): (Duration, u64)| counted as f64 / time.as_secs_f64();
        let [best, median, worst] = [0, runs / 2, runs - 1].map(|run| speed(costs[run]) / 1e6);
        let peak = costs.iter().map(|(_, kib)| kib).max().unwrap_or(&0) / 1024;
        print!(
            "  {name}: {best:.1} million events a second (median {median:.1}, worst {worst:.1}), in {peak} MiB"
        );
        match name {
            "text" => println!("; target {}", verdict(speed(costs[0]) >= TARGET_EVENTS_PER_SECOND)),
            _ => println!(),
        }
    }

    let page = folder.join("page.html");
    let bytes = page.metadata()?.len();
    let mut browser = Browser::open(&page);
    let loading = browser.evaluate("performance.getEntriesByType('navigation')[0].duration");
    let frames: Vec<f64> = serde_json::from_value(browser.evaluate(DRAWING_TIMES))?;
    browser.assert_quiet();
    println!(
        "  page: {:.1} MB, target {}; loads in {:.0} ms; draws in {:.1} ms (median), {:.1} ms (worst)",
        bytes as f64 / 1e6,
        verdict(bytes < TARGET_PAGE_BYTES),
        loading.as_f64().unwrap_or(f64::NAN),
        frames[frames.len() / 2],
        frames[frames.len() - 1],
    );
    Ok(())
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// A command's wall time, and its peak resident memory in KiB.
fn cost(command: &mut Command) -> Result<(Duration, u64)> {
    let started = Instant::now();
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut status = -1;
    // SAFETY: all zeros is a valid `rusage`, both pointers are to our own, and nothing else waits
    // for the child.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    ensure!(status == 0, "{command:?} failed");
    Ok((started.elapsed(), usage.ru_maxrss as u64))
}
