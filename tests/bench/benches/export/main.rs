//! How fast each format is exported, and in how much memory. Run by `cargo xtask bench`.
//!
//! A trace of 10 million events is exported to each format three times, in turn. One of 100 million is
//! then exported once to each format that is meant for that many. Each export is deleted at once.

mod workload;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// Makes this program the traced one, with so many steps.
const STEPS_VARIABLE: &str = "ROCSCOPE_BENCH_STEPS";
const MILLION: u64 = 1_000_000;
const MAX_MIB: u64 = 256;

struct Format {
    /// What follows `-f`.
    name: &'static str,
    /// The least millions of events a second, if there is a target.
    target: Option<f64>,
    most_events: u64,
}

const FORMATS: [Format; 6] = [
    Format { name: "csv", target: Some(3.0), most_events: 100 * MILLION },
    Format { name: "csv --stats", target: None, most_events: 10 * MILLION },
    Format { name: "pftrace", target: Some(3.0), most_events: 100 * MILLION },
    Format { name: "parquet", target: Some(3.0), most_events: 100 * MILLION },
    Format { name: "rocpd", target: Some(0.31), most_events: 10 * MILLION },
    Format { name: "json", target: None, most_events: 10 * MILLION },
];

struct Export {
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: u64,
    bytes: u64,
}

fn main() -> Result<()> {
    if let Ok(steps) = env::var(STEPS_VARIABLE) {
        return workload::run(steps.parse()?);
    }
    let filter = env::args().skip(1).find(|word| !word.starts_with("--")).unwrap_or_default();
    for (events, rounds) in [(10 * MILLION, 3), (100 * MILLION, 1)] {
        let row_name = |format: &Format| format!("export {}M {}", events / MILLION, format.name);
        let is_wanted = |it: &&Format| events <= it.most_events && row_name(it).contains(&filter);
        let mut rows: Vec<(&Format, Vec<Export>)> =
            FORMATS.iter().filter(is_wanted).map(|format| (format, Vec::new())).collect();
        if rows.is_empty() {
            continue;
        }
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        trace(folder.path(), events / workload::STEP_EVENTS)?;
        for _ in 0..rounds {
            for (format, exports) in &mut rows {
                exports.push(export(folder.path(), format.name)?);
            }
        }
        println!("{:24}{:^32}", "", "million events a second");
        println!("{:24}    best  median   worst  by CPU  peak MiB  bytes each   targets", "");
        for (format, exports) in rows {
            println!("{:24}{}", row_name(format), figures(format, events, exports));
        }
        println!();
    }
    Ok(())
}

fn figures(format: &Format, events: u64, mut exports: Vec<Export>) -> String {
    exports.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
    let rate = |seconds: f64| events as f64 / MILLION as f64 / seconds;
    let [best, median, worst] =
        [0, exports.len() / 2, exports.len() - 1].map(|at| rate(exports[at].seconds));
    let peak = exports.iter().map(|export| export.peak_mib).max().unwrap_or(0);
    let verdict = |is_met: bool| if is_met { "met" } else { "MISSED" };
    let speed = format.target.map(|least| format!("; {least} million: {}", verdict(best >= least)));
    format!(
        "{best:8.2}{median:8.2}{worst:8.2}{:8.2}{peak:10}{:12.1}   {MAX_MIB} MiB: {}{}",
        rate(exports[0].cpu_seconds),
        exports[0].bytes as f64 / events as f64,
        verdict(peak < MAX_MIB),
        speed.unwrap_or_default(),
    )
}

fn rocscope(folder: &Path) -> Command {
    let built =
        PathBuf::from(env!("CARGO_BIN_EXE_rocscope-bench-worker")).with_file_name("rocscope");
    let mut command = Command::new(built);
    command.current_dir(folder);
    command
}

/// Traces the workload, and checks that the trace has all of its launches and kernels.
fn trace(folder: &Path, steps: u64) -> Result<()> {
    println!("tracing {steps} steps");
    let rocm = env::var_os("ROCSCOPE_BENCH_ROCM_LIB").context("run `cargo xtask bench`")?;
    let mut run = rocscope(folder);
    run.args(["run", "--simulate", "-d", "trace", "--"]).env(STEPS_VARIABLE, steps.to_string());
    match env::var_os("ROCSCOPE_BENCH_LOADER") {
        Some(loader) => run.arg(loader).arg("--library-path").arg(rocm),
        None => run.env("LD_LIBRARY_PATH", rocm),
    };
    let run = run.arg(env::current_exe()?).env("ROCSCOPE_SIM_KERNEL_TIMES", "*=200ns").output()?;
    ensure!(run.status.success(), "{}: {}", run.status, String::from_utf8_lossy(&run.stderr));

    let report = rocscope(folder).args(["report", "trace", "--top", "0"]).output()?.stdout;
    let report = String::from_utf8(report)?;
    for (name, each, lines) in [("hipModuleLaunchKernel", 3, 1), ("void at::", 1, 3)] {
        let count = (each * steps).to_string();
        let is_counted =
            |line: &&str| line.contains(name) && line.split_whitespace().any(|it| it == count);
        ensure!(report.lines().filter(is_counted).count() >= lines, "the trace lacks some {name}");
    }
    Ok(())
}

fn export(folder: &Path, format: &str) -> Result<Export> {
    let start = Instant::now();
    let child = rocscope(folder)
        .args(["export", "trace", "-d", "out", "-f"])
        .args(format.split(' '))
        .spawn()?;
    let (mut status, pid) = (0, child.id().cast_signed());
    // SAFETY: `rusage` is plain numbers, and the call writes one of those and one status.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        ensure!(libc::wait4(pid, &mut status, 0, &mut usage) == pid, "cannot wait for the export");
        usage
    };
    let (seconds, status) = (start.elapsed().as_secs_f64(), ExitStatus::from_raw(status));
    ensure!(status.success(), "the export to {format} ended with {status}");
    let bytes = size(&folder.join("out"))?;
    fs::remove_dir_all(folder.join("out"))?;
    let times =
        [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6);
    Ok(Export {
        seconds,
        cpu_seconds: times.iter().sum(),
        peak_mib: usage.ru_maxrss as u64 / 1024,
        bytes,
    })
}

fn size(path: &Path) -> Result<u64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| size(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
