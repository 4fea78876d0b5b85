//! The finding on the rank that the others waited for most.

use super::{LEAST_NS, Steady, remedies};
use crate::report::{Cause, Finding, LateRank, PathKind, PathPart, Report, Scope};
use crate::text::units::{counted, duration, percent, size};

/// A collective hides its waiting in a kernel that looks busy, so a smaller share is worth a finding.
const LEAST_SHARE: f64 = 0.01;

pub(super) fn find(steady: &Steady<'_>) -> Option<Finding> {
    let report = steady.report;
    let late = report.late_ranks.first()?;
    let share = steady.share(late.wait_ns);
    if late.wait_ns < LEAST_NS || share < LEAST_SHARE {
        return None;
    }
    let is_mostly_once = late.worst.wait_ns >= late.wait_ns / 2;
    let doing = if is_mostly_once { late.worst.doing.as_ref() } else { late.doing.first() };
    let instead = doing.map(|part| format!(" It was in {} instead.", part.phrase()));
    let (rank, worst) = (late.rank, worst_arrival(report, late));
    let cost = format!("{} ({})", duration(late.wait_ns), percent(share));
    let text = if is_mostly_once {
        format!("Rank {rank} was {worst}, and the other ranks waited {cost} for it in all.")
    } else {
        let collectives = counted(late.count, "collective");
        format!(
            "Rank {rank} came last to {collectives}, in which the others waited {cost}. At worst it was {worst}."
        )
    };
    Some(Finding {
        cause: Cause::LateRank,
        scope: Scope::Steady,
        name: Some(format!("rank {rank}")),
        cost_ns: late.wait_ns,
        share,
        text: text + &instead.unwrap_or_default(),
        remedy: remedy(steady, doing).to_owned(),
        largest: late.worst.place.clone(),
    })
}

/// Such as `20 ms late for an all-reduce of 4 KiB in step 7`.
fn worst_arrival(report: &Report, late: &LateRank) -> String {
    let worst = &late.worst;
    let collective = &report.collectives[worst.collective];
    let moment = worst.place.start_ns.midpoint(worst.place.end_ns);
    let step = report.steps.as_ref().and_then(|steps| {
        let sampled = steps.sample.iter().map(|it| (it.number, it.start_ns, it.duration_ns));
        let outliers = steps.outliers.iter().map(|it| (it.number, it.start_ns, it.duration_ns));
        let mut all = sampled.chain(outliers);
        all.find(|(_, start_ns, ns)| (*start_ns..start_ns.saturating_add(*ns)).contains(&moment))
    });
    format!(
        "{} late for the {} of {}{}",
        duration(worst.late_ns),
        collective.name,
        size(collective.bytes),
        step.map(|(number, ..)| format!(" in step {number}")).unwrap_or_default(),
    )
}

fn remedy(steady: &Steady<'_>, doing: Option<&PathPart>) -> &'static str {
    match doing.map(|part| part.kind) {
        Some(PathKind::Kernel) => {
            "Share that kernel's work out more evenly, or check that GPU's clocks and temperature."
        }
        Some(PathKind::Copy) => "Give that rank less to copy, or copy a step ahead.",
        Some(PathKind::Host | PathKind::HostFunction | PathKind::Call) => {
            "Take that work off the rank's launching thread, or have all ranks do it in the same step."
        }
        _ => remedies::remedy(steady.report, steady.usage, Cause::LateRank, None),
    }
}
