//! Findings on the steady state's copies.

use super::Steady;
use crate::report::{Cause, Finding, Place, sum};
use crate::text::units::{counted, duration, size};

/// A program is bound by its copies if its GPUs only copy or wait for a copy's call for this share of
/// their time, and copy for longer than they run kernels.
const BOUND_SHARE: f64 = 0.25;
/// Copies never overlap kernels if no more than this share of their time does.
const NO_OVERLAP_SHARE: f64 = 0.05;

pub(super) fn find(steady: &Steady<'_>) -> Vec<Finding> {
    let (report, phase) = (steady.report, steady.phase);
    let finding =
        |cause, cost_ns, text| steady.finding(cause, cost_ns, text, whole_steady_state(steady));
    let amount = format!("{} in {}", size(phase.bytes), counted(phase.copies, "copy"));
    let overlapped_ns = phase
        .copy_ns
        .saturating_sub(phase.copying_ns)
        .min(sum(report.gpus.iter().map(|gpu| gpu.overlapped_ns)));
    let never_overlap =
        overlapped_ns as f64 <= NO_OVERLAP_SHARE * phase.copy_ns.min(phase.kernel_ns) as f64;

    let mut findings = Vec::new();
    // The host stages a copy of pageable memory, or pins that memory, while the GPU waits.
    let blocked = phase.idle.iter().find(|idle| idle.cause == Cause::BlockingCopy);
    let blocked_ns = blocked.map_or(0, |idle| idle.total_ns - idle.restart_ns);
    let is_bound = steady.share(phase.copying_ns.saturating_add(blocked_ns)) >= BOUND_SHARE
        && phase.copying_ns > phase.kernel_ns;
    if is_bound && steady.matters(phase.copying_ns) {
        let text = format!(
            "{} only copying for {}, against {} in kernels: {amount}.",
            steady.gpus(),
            steady.cost(phase.copying_ns),
            duration(phase.kernel_ns),
        );
        findings.push(finding(Cause::Copies, phase.copying_ns, text));
    }
    let hideable_ns = phase.copying_ns.min(phase.kernel_ns);
    if never_overlap && steady.matters(hideable_ns) {
        let text = format!(
            "Copies never overlapped kernels, which could hide {}: {amount}.",
            steady.cost(hideable_ns)
        );
        findings.push(finding(Cause::NoOverlap, hideable_ns, text));
    }
    let pageable_ns = phase.pageable_ns.min(phase.copying_ns);
    if 2 * phase.pageable_ns > phase.copy_ns
        && steady.matters(pageable_ns.saturating_add(blocked_ns))
        && steady.matters(4 * pageable_ns)
    {
        let text = format!(
            "Copies of pageable memory took {}. The runtime has to stage or pin it, and blocks the host meanwhile.",
            steady.cost(pageable_ns),
        );
        findings.push(finding(Cause::PageableMemory, pageable_ns, text));
    }
    findings
}

fn whole_steady_state(steady: &Steady<'_>) -> Place {
    let gpus = steady.report.gpus.iter().enumerate();
    let Some((gpu, row)) = gpus.max_by_key(|(_, gpu)| gpu.copying_ns) else {
        return Place::default();
    };
    let start_ns = row.end_ns.saturating_sub(steady.phase.duration_ns).max(row.start_ns);
    Place { gpu, thread: 0, start_ns, end_ns: row.end_ns }
}
