//! The usual remedy for each cause. It names only what the program can use, and not what it does already.

use crate::range_names::without_pointers;
use crate::report::{Cause, Report};

/// How LLVM's kernels for OpenMP's target regions are named.
const OPENMP_KERNELS: &str = "__omp_offloading_";

/// What the program is written in, as far as the trace shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Hip,
    OpenMp,
    /// It would show if it called HIP, and it does not.
    NoHip,
    Unknown,
}

impl Usage {
    /// `stores_hip` says that HIP's calls were to be recorded.
    pub(crate) fn of(report: &Report, stores_hip: bool) -> Self {
        if report.kernels.iter().any(|kernel| kernel.symbol.starts_with(OPENMP_KERNELS)) {
            Self::OpenMp
        } else if report.calls.iter().any(|call| call.api == "hip") {
            Self::Hip
        } else if stores_hip {
            Self::NoHip
        } else {
            Self::Unknown
        }
    }
}

/// `name` is the call, range or kernel that has the largest part in the cause.
pub(super) fn remedy(
    report: &Report,
    usage: Usage,
    cause: Cause,
    name: Option<&str>,
) -> &'static str {
    let name_has =
        |parts: &[&str]| name.is_some_and(|name| parts.iter().any(|part| name.contains(part)));
    let is_hip_call = name.is_some_and(|name| name.starts_with("hip"));
    match cause {
        Cause::Allocation | Cause::BlockingCopy | Cause::Copies | Cause::NoOverlap
            if usage == Usage::OpenMp && !is_hip_call =>
        {
            "Map arrays once, with `target data` or `target enter data` around the loop, and not in each region."
        }

        Cause::Synchronize if name_has(&["Query"]) => {
            "Queue the next work before polling, so that the GPU has it when it finishes."
        }
        Cause::Synchronize if is_hip_call => {
            "Synchronize only where the host needs a result, and queue the next work before that."
        }
        Cause::Synchronize if usage == Usage::OpenMp => {
            "Give target regions `nowait` and `depend`, so that the host need not wait for each."
        }
        Cause::Synchronize => {
            "Wait only where the host needs a result, and queue the next work before that."
        }

        Cause::BlockingCopy if name_has(&["Async"]) && has_pageable_copies(report) => {
            "That call blocks on pageable memory. Copy to and from memory from hipHostMalloc, or copy less often."
        }
        Cause::BlockingCopy if is_hip_call && !name_has(&["Async"]) => {
            "Copy with hipMemcpyAsync and pinned memory on a stream of its own, or copy less often."
        }
        Cause::BlockingCopy => {
            "Copy less often and in larger pieces, and read results a step later."
        }

        Cause::Allocation if name_has(&["Async", "Pool"]) && is_hip_call => {
            "Allocate once and reuse the memory, or raise the pool's release threshold so that it keeps it."
        }
        Cause::Allocation if name_has(&["Host"]) => {
            "Pinning memory is slow: pin each buffer once, and reuse it."
        }
        Cause::Allocation if matches!(name, Some("hipMalloc" | "hipFree")) => {
            "Allocate once and reuse the memory, or take it from a pool with hipMallocAsync."
        }
        Cause::Allocation => "Allocate once and reuse the memory.",

        Cause::CodeLoading => {
            "Load each module once, and launch each kernel once while warming up."
        }
        Cause::ShortKernels => for_short_work(report, usage, name),
        Cause::OwnCode => for_own_code(report, name),

        Cause::OtherCalls if name_has(&["WaitEvent", "EventRecord", "HostFunc", "Callback"]) => {
            "Keep work that depends on other work on one stream, where it needs no event or host function."
        }
        Cause::OtherCalls if name_has(&["GraphLaunch"]) => {
            "A graph's launch takes time for each node. Fuse its kernels, or launch it while earlier work still runs."
        }
        Cause::OtherCalls if name_has(&["GraphExec", "Instantiate", "Capture"]) => {
            "Instantiate a graph once and launch it unchanged, with its inputs at fixed addresses."
        }
        Cause::OtherCalls if name_has(&["Launch"]) => {
            "Use each stream once while warming up, and give the launching thread a core of its own."
        }
        Cause::OtherCalls if name_has(&["Create", "Destroy", "_create", "_destroy"]) => {
            "Make those objects once, outside the loop, and keep them."
        }
        Cause::OtherCalls => "Make that call less often, or while the GPU has work.",

        Cause::Scratch => {
            "Shrink those kernels' stacks and spills, or raise HSA_SCRATCH_SINGLE_LIMIT."
        }
        Cause::OtherStream => {
            "Keep work that depends on other work on one stream, where it needs no event."
        }
        Cause::OtherGpu => {
            "Give each GPU work that does not depend on the others', such as the next batch."
        }
        Cause::AwaitedCopy => "Copy a step ahead, on a stream of its own.",
        Cause::HostFunction => {
            "Keep host functions short, or run them on a stream of their own behind an event."
        }
        Cause::Signal => "Set that signal sooner. If a copy sets it, add --memory-copy-trace.",
        Cause::LateRank => {
            "Compare that rank's timeline with another's, just before that collective."
        }
        Cause::Queued
            if usage == Usage::Hip
                && report.critical_path.as_ref().is_some_and(|path| !path.is_certain) =>
        {
            "To learn what its stream waits for, add --hip-event-trace."
        }
        Cause::Queued if usage == Usage::Hip => {
            "No traced work held it back. Look for other processes on that GPU, or for a host with no free core."
        }
        Cause::Queued => "Look for the signals or other GPUs that its queue waits for.",

        Cause::Copies => {
            "Keep the data on the GPU between kernels, and copy only what the host needs."
        }
        Cause::NoOverlap if usage == Usage::Hip => {
            "Copy the next batch on a stream of its own while the kernels work on this one."
        }
        Cause::NoOverlap => "Copy the next batch while the kernels work on this one.",
        Cause::PageableMemory => {
            "Allocate those buffers with hipHostMalloc, or pin them once with hipHostRegister."
        }
        Cause::TakingTurns => {
            "Give them work that can run at once: pipeline smaller batches, or split each layer among them."
        }
        Cause::Kernels => "Look at the largest kernels, their occupancy and their grids.",

        Cause::Untraced | Cause::StartUp | Cause::Paused | Cause::UntracedWork => match usage {
            Usage::OpenMp | Usage::NoHip => {
                "To learn why, add --hsa-trace: this program does not call HIP."
            }
            Usage::Hip | Usage::Unknown => {
                "To learn why, add --hip-runtime-trace, or --hsa-trace if the program uses HSA itself."
            }
        },
    }
}

fn has_pageable_copies(report: &Report) -> bool {
    report.copies.iter().any(|copy| copy.pageable_bytes > 0)
}

fn for_short_work(report: &Report, usage: Usage, name: Option<&str>) -> &'static str {
    let kernel = report.kernels.iter().find(|kernel| Some(kernel.label.as_str()) == name);
    let is_copy = report.copies.iter().any(|copy| Some(copy.name.as_str()) == name);
    if is_copy {
        "Gather small copies into one."
    } else if usage == Usage::Hip && kernel.is_none_or(|it| 2 * it.in_graphs < it.times.count) {
        "Fuse short kernels, give each more work, or launch them together as a HIP graph."
    } else {
        "Fuse short kernels, or give each more work."
    }
}

fn for_own_code(report: &Report, name: Option<&str>) -> &'static str {
    let step_name = report.steps.as_ref().and_then(|steps| steps.name.as_deref());
    match name {
        None => "Put ROCTx ranges around that code to name it, then overlap it with GPU work.",
        Some(_) if name == step_name => {
            "The host does not keep up. Put ROCTx ranges inside the step to find that code, or give each launch more work."
        }
        Some(name) if without_pointers(name.as_bytes()).is_some() => {
            "That is the library's time, which its logging adds to. Batch small calls, and time a run without logging."
        }
        Some(_) => {
            "Queue GPU work before that code runs, move it to another thread, or make it faster."
        }
    }
}
