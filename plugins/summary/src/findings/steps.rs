//! Findings on steps that are slower than the rest: outliers, and drift.

use super::Steady;
use crate::report::{Cause, Difference, Finding, PartKind, Place, Scope, Steps, fraction};
use crate::text::units::{counted, duration, percent};

/// Steps have to get this much slower.
const LEAST_DRIFT: f64 = 0.1;

pub(super) fn find(steady: &Steady<'_>) -> Vec<Finding> {
    let Some(steps) = &steady.report.steps else { return Vec::new() };
    let findings = [outliers(steady, steps), drift(steady, steps)].into_iter().flatten();
    findings.filter(|it| it.cost_ns >= super::LEAST_NS && it.share >= super::LEAST_SHARE).collect()
}

/// The cause and the name of the largest difference.
fn blame(differences: &[Difference]) -> (Cause, Option<String>) {
    let Some(Difference { part, .. }) = differences.first() else { return (Cause::OwnCode, None) };
    let cause = match part.kind {
        PartKind::Kernel => Cause::Kernels,
        PartKind::Copy => Cause::Copies,
        PartKind::Synchronize => Cause::Synchronize,
        PartKind::Idle | PartKind::Range => part.cause.unwrap_or(Cause::OwnCode),
    };
    (cause, part.name.clone())
}

fn place(steady: &Steady<'_>, process: usize, start_ns: u64, ns: u64) -> Place {
    let gpu = steady.report.gpus.iter().position(|gpu| gpu.process == process).unwrap_or(0);
    Place { gpu, thread: 0, start_ns, end_ns: start_ns.saturating_add(ns) }
}

fn outliers(steady: &Steady<'_>, steps: &Steps) -> Option<Finding> {
    let worst = steps.outliers.first()?;
    let (cause, name) = blame(&worst.differences);
    let (cost_ns, share) = (steps.outlier_ns, fraction(steps.outlier_ns, steps.total_ns));
    let mut text = worst.text.clone();
    if steps.outlier_count > 1 {
        let others = counted(steps.outlier_count - 1, "other outlier");
        text += &format!(" With {others} that cost {} ({}).", duration(cost_ns), percent(share));
    }
    Some(Finding {
        cause,
        scope: Scope::Outliers,
        name,
        cost_ns,
        share,
        text,
        remedy: format!("Look at that step alone, with --step {}.", worst.number),
        largest: place(steady, worst.process, worst.start_ns, worst.duration_ns),
    })
}

fn drift(steady: &Steady<'_>, steps: &Steps) -> Option<Finding> {
    let drift = steps.drift.as_ref().filter(|drift| drift.change >= LEAST_DRIFT)?;
    let (cause, name) = blame(&drift.differences);
    let cost_ns = (drift.last_ns - drift.first_ns).saturating_mul(steps.steady_count()) / 2;
    let (first, last) = (steps.first_number + steps.warm_up, steps.first_number + steps.count - 1);
    let last_ns = drift.last_ns.min(steps.end_ns);
    Some(Finding {
        cause,
        scope: Scope::Drift,
        name,
        cost_ns,
        share: fraction(cost_ns, steps.total_ns),
        text: drift.text.clone(),
        remedy: format!(
            "Look for what grows from step to step: compare --step {first} with --step {last}."
        ),
        largest: place(steady, steps.process, steps.end_ns - last_ns, last_ns),
    })
}
