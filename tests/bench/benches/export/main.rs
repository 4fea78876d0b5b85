//! How fast each format is exported, and in how much memory. Run by `cargo xtask bench`.
//!
//! The formats take turns at one trace. The events in each format's first export are counted, and
//! every export is deleted at once.

mod counting;
#[path = "../reading/mod.rs"]
mod reading;
mod workload;

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, ensure};
use rocscope_tests::{CommandExt, rocm};

use crate::reading::{Cost, MILLION, PROCESSES, count, rocscope};

/// Makes this program the traced one, with so many steps.
const STEPS_VARIABLE: &str = "ROCSCOPE_BENCH_STEPS";

struct Format {
    /// What follows `-f`.
    name: &'static str,
    /// The least millions of events a second, if there is a target.
    target: Option<f64>,
    /// How many events an export's folder holds.
    events_in: fn(&Path) -> Result<u64>,
}

const FAST: &[Format] = &[
    Format { name: "csv", target: Some(3.0), events_in: counting::csv },
    Format { name: "pftrace", target: Some(3.0), events_in: counting::pftrace },
    Format { name: "parquet", target: Some(3.0), events_in: counting::parquet },
];

const SLOW: &[Format] = &[
    Format { name: "rocpd", target: Some(0.31), events_in: counting::rocpd },
    Format { name: "json", target: None, events_in: counting::json },
    Format { name: "otf2", target: None, events_in: counting::otf2 },
];

/// How some rows' names begin, their formats, the size of their trace, and the processes of each.
const TABLES: [(&str, &[Format], u64, usize); 4] = [
    ("export", FAST, 10 * MILLION, PROCESSES),
    ("export", SLOW, 2 * MILLION, PROCESSES),
    ("export/memory", FAST, 100 * MILLION, 1),
    ("export/memory", SLOW, 10 * MILLION, 1),
];

fn main() -> Result<()> {
    if let Ok(steps) = env::var(STEPS_VARIABLE) {
        return workload::run(steps.parse()?);
    }
    for (group, formats, size, processes) in TABLES {
        let rows = formats.iter().map(|it| (format!("{group}/{}", it.name), it, Vec::new()));
        let mut rows = Vec::from_iter(rows.filter(|(row, ..)| reading::is_wanted(row)));
        if rows.is_empty() {
            continue;
        }
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let (folder, out) = (folder.path(), folder.path().join("out"));
        let events = trace(folder, size / workload::STEP_EVENTS)?;
        for round in 0..processes {
            for (row, format, costs) in &mut rows {
                costs.push(Cost::of(rocscope(folder, "export trace -d out -f").arg(format.name))?);
                if round == 0 {
                    let found = (format.events_in)(&out)?;
                    ensure!(found == events, "{row} has {found} of {events} events");
                }
                fs::remove_dir_all(&out)?;
            }
        }
        reading::print_heading(events);
        for (row, format, costs) in &mut rows {
            reading::print_row(row, events, costs, format.target);
        }
        println!();
    }
    Ok(())
}

/// Checks that the trace has every event of the workload, and returns how many it has in all.
fn trace(folder: &Path, steps: u64) -> Result<u64> {
    let workload = rocm().command(env::current_exe()?);
    let mut run = rocscope(folder, "run -q --simulate -d trace");
    run.env(STEPS_VARIABLE, steps.to_string()).env("ROCSCOPE_SIM_KERNEL_TIMES", "*=200ns");
    run.launching(&workload).run_within(Duration::from_secs(1800)).success();

    let report = reading::report(folder)?;
    for (each, table, name) in workload::STEP {
        let (found, made) = (count(&report, table, name), each * steps);
        ensure!(found >= made, "the trace has {found} of {made} {table} named {name}");
    }
    Ok(serde_json::from_value(report["events"].clone())?)
}
