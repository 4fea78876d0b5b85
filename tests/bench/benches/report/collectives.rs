//! How the matching of collectives grows with the ranks.
//!
//! No machine here can run a thousand ranks of RCCL, so their records are made up, and are given to the
//! report's plugin directly. As in a report that a job shares out, each rank comes to a digest, and the
//! digests are then merged.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use rocscope_plugin::prelude::*;
use rocscope_plugin::testing::Harness;
use rocscope_plugin::{Collective, CollectiveOp, OwnedRecord};
use rocscope_summary::Summary;
use serde_json::Value;

const STEPS: u64 = 1000;
const EVENTS_IN_STEP: u64 = 6;
const MS: u64 = 1_000_000;
const LATE_STEP: u64 = 7;
const LATE_RANK: u32 = 1;
const LATE_NS: u64 = 20 * MS;

pub(crate) fn measure() -> Result<()> {
    println!(
        "{:24}{:>12}{:>18}{:>14}{:>20}{:>10}",
        "report/collectives", "events", "ns for each", "merging, s", "ns for each call", "peak MiB"
    );
    for ranks in [100, 1000] {
        // This resets the peak, which earlier rows have raised.
        std::fs::write("/proc/self/clear_refs", "5")?;
        let folder = tempfile::tempdir()?;
        let files = Vec::from_iter((0..ranks).map(|rank| folder.path().join(rank.to_string())));
        let start = Instant::now();
        for (rank, file) in (0..).zip(&files) {
            run(&[("digests", text_of(file)?)], |harness| feed(harness, rank, ranks))?;
        }
        let pass = start.elapsed().as_secs_f64();

        let list = folder.path().join("list");
        std::fs::write(&list, serde_json::to_string(&files)?)?;
        let start = Instant::now();
        let report = run(&[("merge", text_of(&list)?), ("json", "yes")], |_| ())?;
        let merge = start.elapsed().as_secs_f64();

        let row = &serde_json::from_str::<Value>(&report)?["collectives"][0];
        let wait_ns = u64::from(ranks - 1) * LATE_NS;
        let is_right =
            row["count"] == STEPS && row["latest_rank"] == LATE_RANK && row["wait_ns"] == wait_ns;
        ensure!(is_right, "the report of {ranks} ranks has {row}");
        let calls = u64::from(ranks) * STEPS;
        println!(
            "{:24}{:12}{:18.0}{merge:14.2}{:20.0}{:10}",
            format!("  {ranks} ranks"),
            calls * EVENTS_IN_STEP,
            pass * 1e9 / (calls * EVENTS_IN_STEP) as f64,
            merge * 1e9 / calls as f64,
            peak_mib()?,
        );
    }
    Ok(())
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| anyhow!("{} is not UTF-8", path.display()))
}

fn run(options: &[(&str, &str)], feed: impl FnOnce(&Harness<Summary>)) -> Result<String> {
    let harness = Harness::start(options).map_err(|cause| anyhow!("{cause}"))?;
    feed(&harness);
    harness.finish().map_err(|cause| anyhow!("{cause}"))
}

/// In each step a rank computes for 2 ms, takes part in an all-reduce of 1 ms, and waits for that.
fn feed(harness: &Harness<Summary>, rank: u32, ranks: u32) {
    let agent_id = harness.gpu("gfx942");
    harness.code_object("", &[], &["gemm", "ncclDevKernel_Generic"]);
    let mut step_start = MS;
    for step in 0..STEPS {
        let record = |operation: Operation, id: u64, start: u64, end: u64| {
            let record = OwnedRecord::new(operation).with_times(start, end).with_thread(1);
            record.with_correlation_id(4 * step + id)
        };
        let late_ns = if step == LATE_STEP { LATE_NS } else { 0 };
        let now = step_start + if rank == LATE_RANK { late_ns } else { 0 };
        let (arrival, end) = (now + 2 * MS, step_start + late_ns + 3 * MS);
        let kernel = |id: u64, start: u64, end: u64| {
            let mut dispatch = Dispatch::default();
            dispatch.id = 2 * step + id;
            dispatch.kernel_id = id;
            dispatch.agent_id = agent_id;
            dispatch.enqueue_ns = now + id;
            record(KernelDispatchOp::Complete.into(), id, start, end).with_payload(&dispatch)
        };
        let mut collective = Collective::default();
        collective.communicator = 1;
        collective.sequence = step + 1;
        collective.bytes = 1 << 20;
        collective.rank = rank;
        collective.ranks = ranks;
        collective.launch_id = 4 * step + 2;
        collective.kernels = 1;

        harness.event(record(HipOp::LaunchKernel.into(), 1, now, now + 1));
        harness.event(record(HipOp::LaunchKernel.into(), 2, now + 1, now + 2));
        let call = record(CollectiveOp::AllReduce.into(), 2, now + 1, now + 2);
        harness.event(call.with_payload(&collective));
        harness.event(kernel(1, now + 2, arrival));
        harness.event(kernel(2, arrival, end));
        harness.event(record(HipOp::StreamSynchronize.into(), 3, now + 2, end));
        step_start = end;
    }
}

fn peak_mib() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = line.and_then(|line| line.split_whitespace().next());
    Ok(kib.ok_or_else(|| anyhow!("/proc/self/status has no peak"))?.parse::<u64>()? / 1024)
}
