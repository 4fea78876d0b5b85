//! What tracing takes besides time for each event: disk, memory, start-up, exit and an idle core.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rocscope_core::clock::now_ns;
use rocscope_plugin::{
    Domain, HsaOp, KernelDispatchOp, Ledger, MarkerCoreOp, Operation, RecordIter,
};
use rocscope_store::Batch;

use crate::table::Target::AtMost;
use crate::table::{Figure, Target, median};
use crate::worker::{Cores, Worker};

const MEBIBYTE: f64 = (1 << 20) as f64;

pub(crate) fn disk() -> Result<Vec<Figure>> {
    const COUNT: u64 = 50_000;
    let bytes_for_each = |flags: &str, operation: &str, domain: Domain| {
        let mut worker = Worker::traced(Cores::Any, flags)?;
        worker.run(operation, COUNT)?;
        worker.finish()?;
        let mut reader = worker.reader()?;
        reader.read(|_| ())?;
        let ledger = Ledger::from_tallies(reader.ledger());
        let recorded = ledger.account(domain).map_or(0, |account| account.recorded);
        ensure!(recorded >= COUNT, "{ledger:?}");
        Ok(reader.log_bytes()? as f64 / recorded as f64)
    };
    let call = bytes_for_each("--hip-trace", "jittered-calls", Domain::Hip)?;
    let dispatch = bytes_for_each("--kernel-trace", "jittered-launches", Domain::KernelDispatch)?;
    Ok(vec![
        Figure::new("disk for a call, with jitter", call, "bytes", AtMost(7.0)),
        Figure::new("disk for a dispatch, with jitter", dispatch, "bytes", AtMost(24.0)),
    ])
}

/// What tracing adds to the peak memory at each of two totals of an operation.
fn added_memory(
    what: &str,
    operation: &str,
    recorded: Operation,
    totals: [u64; 2],
    target: Target,
) -> Result<Vec<Figure>> {
    let mut workers = [Worker::traced(Cores::Any, "--sys-trace")?, Worker::untraced(Cores::Any)?];
    let mut figures = Vec::new();
    for (total, count) in totals.into_iter().zip([totals[0], totals[1] - totals[0]]) {
        let [traced, untraced] = workers.each_mut().map(|worker| worker.run(operation, count));
        let [traced, untraced] =
            [traced?, untraced?].map(|answer| answer.peak_bytes as f64 / MEBIBYTE);
        let figure =
            Figure::new(format!("memory at {total} {what}"), traced - untraced, "MiB", target);
        figures.push(figure.beside(format!("on {untraced:.1}")));
    }
    let [found] = workers[0].recorded([recorded])?;
    ensure!(found == totals[1], "the trace has {found} of {} {what}", totals[1]);
    Ok(figures)
}

pub(crate) fn memory() -> Result<Vec<Figure>> {
    let (call, totals) = (HsaOp::SignalLoadRelaxed.into(), [10_000_000, 100_000_000]);
    added_memory("calls on 8 threads", "hsa-call-on-8", call, totals, AtMost(16.0))
}

pub(crate) fn churn() -> Result<Vec<Figure>> {
    let (range, none) = (MarkerCoreOp::RangePushA.into(), Target::None);
    let mut figures =
        added_memory("distinct texts", "distinct-ranges", range, [1_000_000, 10_000_000], none)?;
    figures.extend(added_memory(
        "threads in turn",
        "range-on-new-thread",
        range,
        [10_000, 100_000],
        none,
    )?);
    Ok(figures)
}

/// The milliseconds from the launcher's start until HIP's first call has returned, and from the
/// program's last call until the launcher has ended.
fn time_start_and_exit(start: impl Fn() -> Result<Worker>) -> Result<[f64; 2]> {
    let began = Instant::now();
    let mut worker = start()?;
    worker.run("hip-call", 1000)?;
    let start_up = began.elapsed();
    let ending = Instant::now();
    worker.finish()?;
    Ok([start_up, ending.elapsed()].map(|time| time.as_secs_f64() * 1e3))
}

pub(crate) fn start_and_exit() -> Result<Vec<Figure>> {
    let mut traced = Vec::new();
    let mut untraced = Vec::new();
    for _ in 0..5 {
        traced.push(time_start_and_exit(|| Worker::traced(Cores::Any, ""))?);
        untraced.push(time_start_and_exit(|| Worker::untraced(Cores::Any))?);
    }
    let figure = |(phase, name): (usize, &str)| {
        let [traced, untraced] =
            [&traced, &untraced].map(|tries| median(tries.iter().map(|times| times[phase])));
        Figure::new(name, traced - untraced, "ms", AtMost(15.0)).beside(format!("on {untraced:.1}"))
    };
    Ok(["start-up", "exit, with no summary"].into_iter().enumerate().map(figure).collect())
}

pub(crate) fn idle_and_delay() -> Result<Vec<Figure>> {
    let mut worker = Worker::traced(Cores::Any, "")?;
    worker.run("launch", 1000)?;
    worker.run("launch-unwaited", 0)?;
    let (mut reader, mut longest_ns) = (worker.reader()?, 0);
    reader.read(|_| ())?;
    for _ in 0..10 {
        worker.run("launch-unwaited", 1)?;
        let (mut end_ns, began) = (None, Instant::now());
        while end_ns.is_none() {
            ensure!(
                began.elapsed() < Duration::from_secs(10),
                "the kernel never reached the trace"
            );
            std::thread::sleep(Duration::from_micros(200));
            reader.read(|batch| {
                let (Batch::Definitions(words) | Batch::Events(words)) = batch;
                let mut records = RecordIter::new(words);
                let kernel =
                    records.find(|record| record.operation() == KernelDispatchOp::Complete);
                end_ns = end_ns.or(kernel.map(|kernel| kernel.end_ns()));
            })?;
        }
        longest_ns = longest_ns.max(now_ns().saturating_sub(end_ns.unwrap_or(0)));
    }

    // The collecting thread stays up for a moment after the last kernel.
    std::thread::sleep(Duration::from_millis(200));
    let (before, began) = (worker.run("nothing", 0)?, Instant::now());
    std::thread::sleep(Duration::from_secs(2));
    let used_ns = worker.run("nothing", 0)?.tracer_ns - before.tracer_ns;
    let share = 100.0 * used_ns as f64 / began.elapsed().as_nanos() as f64;
    let delay = "from a kernel's end to its record, longest of 10";
    Ok(vec![
        Figure::new("our threads while idle, of one core", share, "%", AtMost(0.1)),
        Figure::new(delay, longest_ns as f64 / 1e6, "ms", AtMost(10.0)),
    ])
}
