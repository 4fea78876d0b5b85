//! The error rates of `rocscope diff --fail-over 10%` on real runs, with every core kept busy.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rocscope_tests::{CommandExt, program};
use serde_json::Value;

use crate::reading::{rocscope, verdict};

/// Each identical run is compared with every other one, and with every slowed one.
const IDENTICAL_RUNS: usize = 15;
const SLOWED_RUNS: usize = 8;
const SLOWDOWN: f64 = 0.15;
const LAYERS: u64 = 4;

/// The arguments of the scenario `training`, and the time of its kernel.
#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    sleep_us: u64,
    rounds: u64,
    launches: u64,
    kernel_ns: u64,
}

const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "bound by the GPU",
        sleep_us: 300,
        rounds: 0,
        launches: 1,
        kernel_ns: 2_000_000,
    },
    Workload {
        name: "waits for its data",
        sleep_us: 6000,
        rounds: 0,
        launches: 1,
        kernel_ns: 500_000,
    },
    Workload {
        name: "computes on the host",
        sleep_us: 0,
        rounds: 400_000,
        launches: 1,
        kernel_ns: 1_000_000,
    },
    Workload {
        name: "bound by its own code",
        sleep_us: 0,
        rounds: 60_000,
        launches: 1,
        kernel_ns: 2000,
    },
    Workload {
        name: "launches tiny kernels",
        sleep_us: 0,
        rounds: 0,
        launches: 100,
        kernel_ns: 2000,
    },
];

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let cores = std::thread::available_parallelism()?.get();
    println!(
        "{:24}{:>14}{:>20}{:>20}",
        "report/gate, in 100", "false alarms", "slower kernels", "slower host"
    );
    // The threads are not scoped, so that a failed run does not leave the benchmark waiting for them.
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    for _ in 0..cores {
        std::thread::spawn(|| {
            while !IS_DONE.load(Relaxed) {
                std::hint::spin_loop()
            }
        });
    }
    let outcome = WORKLOADS.iter().try_for_each(|workload| measure_one(workload, folder.path()));
    IS_DONE.store(true, Relaxed);
    outcome
}

fn measure_one(workload: &Workload, folder: &Path) -> Result<()> {
    let record_all = |workload: &Workload, label: &str, count: usize| {
        let each = (0..count)
            .map(|number| record(workload, &folder.join(format!("{label}-{number}.json"))));
        each.collect::<Result<Vec<PathBuf>>>()
    };
    let identical = record_all(workload, "identical", IDENTICAL_RUNS)?;
    let report: Value = serde_json::from_slice(&std::fs::read(&identical[0])?)?;
    let step_ns = report["steps"]["median_ns"].as_f64().context("the run has no steps")?;
    let extra_ns = (SLOWDOWN * step_ns) as u64;
    let kernel_ns = workload.kernel_ns + extra_ns / (LAYERS * workload.launches);
    let slower_kernels = record_all(&Workload { kernel_ns, ..*workload }, "kernels", SLOWED_RUNS)?;
    let sleep_us = workload.sleep_us + extra_ns / 1000;
    let slower_host = record_all(&Workload { sleep_us, ..*workload }, "host", SLOWED_RUNS)?;

    let alarms = failures_in_100(&identical, &identical)?;
    let of_kernels = failures_in_100(&identical, &slower_kernels)?;
    let of_host = failures_in_100(&identical, &slower_host)?;
    println!(
        "{:24}{alarms:14.1}{of_kernels:20.1}{of_host:20.1}   at most 1: {}; at least 95: {}",
        workload.name,
        verdict(alarms <= 1.0),
        verdict(of_kernels.min(of_host) >= 95.0),
    );
    Ok(())
}

/// Traces one run, and saves its report in this file.
fn record(workload: &Workload, file: &Path) -> Result<PathBuf> {
    let Workload { sleep_us, rounds, launches, kernel_ns, .. } = *workload;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut traced = rocscope(folder.path(), "run -q --simulate -d trace --");
    traced.env("ROCSCOPE_SIM_KERNEL_TIMES", format!("work={kernel_ns}ns,*=2us"));
    traced.arg(program("report/planted.hip")).arg("training");
    traced.args([sleep_us, rounds, launches].map(|number| number.to_string())).run().success();
    std::fs::write(file, crate::reading::report(folder.path())?.to_string())?;
    Ok(file.to_owned())
}

fn failures_in_100(earlier: &[PathBuf], later: &[PathBuf]) -> Result<f64> {
    let mut pairs = 0;
    let mut failures = 0;
    for a in earlier {
        for b in later.iter().filter(|b| *b != a) {
            let mut gate = rocscope(Path::new("."), "diff --fail-over 10%");
            let status = gate.args([a, b]).output()?.status.code();
            ensure!(matches!(status, Some(0 | 1)), "{gate:?} ended with {status:?}");
            pairs += 1;
            failures += u32::from(status == Some(1));
        }
    }
    Ok(100.0 * f64::from(failures) / f64::from(pairs))
}
