//! The largest causes of idle time in plain words, each with its cost and the usual remedy.

use std::cmp::Reverse;

use crate::report::{Cause, Finding, Idle, IdlePart, Report, sum};
use crate::text::units::{counted, duration, percent, shortened};

/// A cause is a finding if it costs this share of the GPUs' time, and at least this long.
const LEAST_SHARE: f64 = 0.05;
const LEAST_NS: u64 = 1_000_000;
const MAX_FINDINGS: usize = 5;
const MAX_NAME_CHARACTERS: usize = 60;

pub(crate) fn find(report: &Report) -> Vec<Finding> {
    let is_fault =
        |idle: &&Idle| !matches!(idle.cause, Cause::StartUp | Cause::Paused | Cause::UntracedWork);
    let is_excused = |idle: &&Idle| matches!(idle.cause, Cause::StartUp | Cause::Paused);
    let excused_ns = sum(report.idle.iter().filter(is_excused).map(|idle| idle.total_ns));
    let traced_gpus = report.gpus.iter().filter(|gpu| !gpu.has_untraced_work);
    let whole_ns = sum(traced_gpus.map(|gpu| gpu.elapsed_ns())).saturating_sub(excused_ns);
    let matters = |ns: u64| ns >= LEAST_NS && ns as f64 >= LEAST_SHARE * whole_ns as f64;

    let mut findings = Vec::new();
    for Idle { cause, parts, .. } in report.idle.iter().filter(is_fault) {
        // Each range is another piece of the program, with a remedy of its own.
        let is_apart = |part: &&IdlePart| *cause == Cause::OwnCode && matters(part.total_ns);
        let (apart, rest) = parts.split_at(parts.iter().take_while(is_apart).count());
        for parts in apart.chunks(1).chain([rest]) {
            let cost_ns = sum(parts.iter().map(|part| part.total_ns));
            if matters(cost_ns) {
                findings.push(describe(report, *cause, parts, cost_ns, whole_ns));
            }
        }
    }
    findings.sort_by_key(|finding| Reverse(finding.cost_ns));
    findings.truncate(MAX_FINDINGS);
    findings
}

fn describe(
    report: &Report,
    cause: Cause,
    parts: &[IdlePart],
    cost_ns: u64,
    whole_ns: u64,
) -> Finding {
    let main = &parts[0];
    let others = if cost_ns - main.total_ns > cost_ns / 10 { " and others" } else { "" };
    let name = main
        .name
        .as_ref()
        .map(|name| format!("`{}`{others}", shortened(name, MAX_NAME_CHARACTERS)));
    let named = |otherwise: &str| name.clone().unwrap_or_else(|| otherwise.to_owned());
    let (what, remedy) = match cause {
        Cause::Synchronize => (
            format!("the host waited in {} before it launched more work", named("a synchronize")),
            "Synchronize only where the host needs a result, and order streams with events.",
        ),
        Cause::BlockingCopy => (
            format!("the host was blocked in {}", named("a copy")),
            "Copy with hipMemcpyAsync and pinned memory on a stream of its own, or copy less often.",
        ),
        Cause::Allocation => (
            format!("the host allocated or freed memory in {}", named("the runtime")),
            "Allocate once and reuse the memory, or take it from a pool with hipMallocAsync.",
        ),
        Cause::CodeLoading => (
            format!("code objects were loaded in {}", named("the runtime")),
            "Load each module once, and launch each kernel once while warming up.",
        ),
        Cause::ShortKernels => (
            format!("{} ran too briefly to hide the cost of a launch", named("kernels")),
            "Fuse short kernels, give each more work, or launch them together as a HIP graph.",
        ),
        Cause::OwnCode if name.is_some() => (
            format!("the program ran its own code in the range {}", named("")),
            "Queue GPU work before that code runs, move it to another thread, or make it faster.",
        ),
        Cause::OwnCode => (
            "the program ran its own code, outside any range".to_owned(),
            "Put ROCTx ranges around that code to name it, then overlap it with GPU work.",
        ),
        Cause::OtherCalls if main.name.as_ref().is_some_and(|call| call.contains("Launch")) => (
            format!("the host was held up in {}", named("")),
            "Use each stream once while warming up, and give the launching thread a core of its own.",
        ),
        Cause::OtherCalls => (
            format!("the host spent its time in {}", named("other calls to the runtime")),
            "Make such calls once, outside the loop, and keep the streams, events and graphs.",
        ),
        Cause::Scratch => (
            "the runtime set up scratch memory for kernels".to_owned(),
            "Shrink those kernels' stacks and spills, or raise HSA_SCRATCH_SINGLE_LIMIT.",
        ),
        Cause::Queued => (
            "work that was already launched waited to start".to_owned(),
            "Look for the events, host functions or other GPUs that its stream waits for.",
        ),
        Cause::Untraced | Cause::StartUp | Cause::Paused | Cause::UntracedWork => (
            format!(
                "it waited for the host{}, whose calls were not traced",
                name.as_ref().map(|name| format!(" in the range {name}")).unwrap_or_default()
            ),
            "To learn why, add --hip-runtime-trace, or --hsa-trace if the program uses HSA itself.",
        ),
    };
    let share = cost_ns as f64 / whole_ns.max(cost_ns) as f64;
    let gaps = counted(sum(parts.iter().map(|part| part.gaps)), "gap");
    let who = if report.gpus.len() > 1 { "The GPUs were" } else { "The GPU was" };
    let text =
        format!("{who} idle for {} ({}, {gaps}) as {what}.", duration(cost_ns), percent(share));
    let (name, largest) = (main.name.clone(), main.largest.clone());
    Finding { cause, name, cost_ns, share, text, remedy: remedy.to_owned(), largest }
}
