//! The finding on GPUs that take turns, as they do when a model is split among them by layer.

use super::Steady;
use crate::report::{Cause, Finding, Place, sum};

/// GPUs take turns if no more than this share of their kernels' time is beside another's.
const CONCURRENT_SHARE: f64 = 0.05;
/// Each has at least this share of the busiest one's time. One that has less is hardly used.
const LEAST_BUSY_SHARE: f64 = 0.2;

/// Only the GPUs of one process have times that can be compared so closely.
pub(super) fn find(steady: &Steady<'_>) -> Option<Finding> {
    let gpus = &steady.report.gpus;
    let [first, _, ..] = gpus.as_slice() else { return None };
    let most_busy_ns = gpus.iter().map(|gpu| gpu.busy_ns).max()?;
    let are_all_used = gpus.iter().all(|gpu| {
        gpu.process == first.process && gpu.busy_ns as f64 >= LEAST_BUSY_SHARE * most_busy_ns as f64
    });
    let kernel_ns = steady.phase.kernel_ns;
    let concurrent_ns = sum(gpus.iter().map(|gpu| gpu.concurrent_ns));
    let idle_ns = sum(steady.phase.idle.iter().map(|idle| idle.total_ns));
    let cost_ns = kernel_ns.saturating_mul(gpus.len() as u64 - 1).min(idle_ns);
    if !are_all_used
        || concurrent_ns as f64 > CONCURRENT_SHARE * kernel_ns as f64
        || !steady.matters(cost_ns)
    {
        return None;
    }
    let text = format!(
        "The {} GPUs took turns: they were idle for {} while another ran a kernel.",
        gpus.len(),
        steady.cost(cost_ns)
    );
    let largest = Place { start_ns: first.start_ns, end_ns: first.end_ns, ..Place::default() };
    Some(steady.finding(Cause::TakingTurns, cost_ns, text, largest))
}
