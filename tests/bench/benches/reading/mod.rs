//! What the benchmarks of `report` and `export` share: which rows run, what a command costs, and the
//! table.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use rocscope_tests::CommandExt;
use serde_json::Value;

pub(crate) const MILLION: u64 = 1_000_000;
/// How many processes a row of speed is the best, median and worst of.
pub(crate) const PROCESSES: usize = 9;
const MAX_MIB: u64 = 256;

/// Whether the command line asks for this row. Those of `BENCH/memory` take minutes, so only a
/// filter that begins so runs them.
pub(crate) fn is_wanted(row: &str) -> bool {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    row.contains(&filter) && row.contains("/memory") == filter.contains("/memory")
}

/// `rocscope` with these words, in this folder.
pub(crate) fn rocscope(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(rocscope_tests::rocscope());
    command.current_dir(folder).args(words.split(' '));
    command
}

/// The report of the trace in `trace` there.
pub(crate) fn report(folder: &Path) -> Result<Value> {
    let mut report = rocscope(folder, "report trace --json");
    let json = report.run_within(std::time::Duration::from_secs(600)).success().stdout;
    Ok(serde_json::from_str(&json)?)
}

/// How many events a report has in one of its tables, under the names that contain this.
pub(crate) fn count(report: &Value, table: &str, name: &str) -> u64 {
    let rows = report[table].as_array().into_iter().flatten();
    let rows = rows.filter(|row| row["name"].as_str().is_some_and(|own| own.contains(name)));
    rows.filter_map(|row| row["count"].as_u64()).sum()
}

/// What one process took.
pub(crate) struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    pub(crate) peak_mib: u64,
}

impl Cost {
    pub(crate) fn of(command: &mut Command) -> Result<Self> {
        // A child's peak starts at its parent's, so this resets our own to what is resident now.
        std::fs::write("/proc/self/clear_refs", "5")?;
        let start = Instant::now();
        let pid = command.stdout(Stdio::null()).spawn()?.id().cast_signed();
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, and the call writes one of those and one status.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            ensure!(libc::wait4(pid, &mut status, 0, &mut usage) == pid, "cannot wait for {pid}");
            usage
        };
        let (seconds, status) = (start.elapsed().as_secs_f64(), ExitStatus::from_raw(status));
        ensure!(status.success(), "{command:?} ended with {status}");
        let times =
            [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6);
        let peak_mib = usage.ru_maxrss.cast_unsigned() / 1024;
        Ok(Self { seconds, cpu_seconds: times.iter().sum(), peak_mib })
    }
}

pub(crate) fn print_heading(events: u64) {
    println!("{:28}{:^32}", format!("{events} events"), "million a second");
    println!("{:28}    best  median   worst  by CPU  peak MiB   targets", "");
}

/// `target` is the least millions of events a second. The verdict goes by the median.
pub(crate) fn print_row(row: &str, events: u64, costs: &mut [Cost], target: Option<f64>) {
    costs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
    let rate = |seconds: f64| events as f64 / MILLION as f64 / seconds;
    let [best, median, worst] =
        [0, costs.len() / 2, costs.len() - 1].map(|at| rate(costs[at].seconds));
    let peak = costs.iter().map(|cost| cost.peak_mib).max().unwrap_or(0);
    let speed = target.map(|least| format!("; {least} million: {}", verdict(median >= least)));
    println!(
        "{row:28}{best:8.2}{median:8.2}{worst:8.2}{:8.2}{peak:10}   {MAX_MIB} MiB: {}{}",
        rate(costs[0].cpu_seconds),
        verdict(peak < MAX_MIB),
        speed.unwrap_or_default(),
    );
}

pub(crate) fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
