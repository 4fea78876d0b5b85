//! The error rates of `rocscope diff --fail-over 10%` on real runs, with every core kept busy.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rocscope_tests::{CommandExt, program};
use serde_json::Value;

use crate::reading::{rocscope, verdict};

/// Each is compared with every other one, and with every slowed one. Of those there are half as many.
const IDENTICAL_RUNS: usize = 15;
/// So many runs with no load say how long a step is, of which the slowdown is a share.
const SIZING_RUNS: usize = 5;
const SLOWDOWN: f64 = 0.15;
const LAYERS: u64 = 4;

/// The arguments of the scenario `training`, and the time of its kernel.
#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    sleep_us: u64,
    rounds: u64,
    launches: u64,
    objects: u64,
    kernel_ns: u64,
}

const WORKLOADS: [Workload; 6] = [
    Workload {
        name: "bound by the GPU",
        sleep_us: 300,
        rounds: 0,
        launches: 1,
        objects: 0,
        kernel_ns: 2_000_000,
    },
    Workload {
        name: "waits for its data",
        sleep_us: 6000,
        rounds: 0,
        launches: 1,
        objects: 0,
        kernel_ns: 500_000,
    },
    Workload {
        name: "computes on the host",
        sleep_us: 0,
        rounds: 400_000,
        launches: 1,
        objects: 0,
        kernel_ns: 1_000_000,
    },
    Workload {
        name: "bound by its own code",
        sleep_us: 0,
        rounds: 60_000,
        launches: 1,
        objects: 0,
        kernel_ns: 2000,
    },
    Workload {
        name: "launches tiny kernels",
        sleep_us: 0,
        rounds: 0,
        launches: 100,
        objects: 0,
        kernel_ns: 2000,
    },
    Workload {
        name: "makes many objects",
        sleep_us: 0,
        rounds: 0,
        launches: 1,
        objects: 10_000,
        kernel_ns: 250_000,
    },
];

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let cores = std::thread::available_parallelism()?.get();
    let steps_ns = WORKLOADS.iter().map(unloaded_step_ns).collect::<Result<Vec<u64>>>()?;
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
    let mut each = WORKLOADS.iter().zip(steps_ns);
    let outcome = each.try_for_each(|(it, step_ns)| measure_one(it, step_ns, folder.path()));
    IS_DONE.store(true, Relaxed);
    outcome
}

/// Load makes a short step several times as long, and a slowdown sized by that would be easy to catch.
fn unloaded_step_ns(workload: &Workload) -> Result<u64> {
    let step_ns = |_| record(workload)?["steps"]["p25_ns"].as_u64().context("the run has no steps");
    let mut steps_ns = (0..SIZING_RUNS).map(step_ns).collect::<Result<Vec<u64>>>()?;
    steps_ns.sort_unstable();
    Ok(steps_ns[SIZING_RUNS / 2])
}

fn measure_one(workload: &Workload, step_ns: u64, folder: &Path) -> Result<()> {
    let extra_ns = (SLOWDOWN * step_ns as f64) as u64;
    let kernel_ns = workload.kernel_ns + extra_ns / (LAYERS * workload.launches);
    let sleep_us = workload.sleep_us + extra_ns / 1000;
    let save = |workload: &Workload, name: String| -> Result<PathBuf> {
        let file = folder.join(name);
        std::fs::write(&file, record(workload)?.to_string())?;
        Ok(file)
    };

    // The kinds of run take turns, so that a drift of the machine reaches them all.
    let (mut identical, mut slower_kernels, mut slower_host) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..IDENTICAL_RUNS {
        identical.push(save(workload, format!("identical-{round}.json"))?);
        if round % 2 == 0 {
            let slowed = Workload { kernel_ns, ..*workload };
            slower_kernels.push(save(&slowed, format!("kernels-{round}.json"))?);
            let slowed = Workload { sleep_us, ..*workload };
            slower_host.push(save(&slowed, format!("host-{round}.json"))?);
        }
    }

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

/// The report of one traced run.
fn record(workload: &Workload) -> Result<Value> {
    let Workload { sleep_us, rounds, launches, objects, kernel_ns, .. } = *workload;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut traced = rocscope(folder.path(), "run -q --simulate -d trace --");
    traced.env("ROCSCOPE_SIM_KERNEL_TIMES", format!("work={kernel_ns}ns,*=2us"));
    traced.arg(program("report/planted.hip")).arg("training");
    traced
        .args([sleep_us, rounds, launches, objects].map(|number| number.to_string()))
        .run()
        .success();
    crate::reading::report(folder.path())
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
