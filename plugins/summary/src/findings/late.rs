//! The finding on the rank that the others waited for most.
//!
//! Some rank comes last to every collective. So one is blamed only if it stands out: by all the waiting
//! that it caused, or by one stall. Otherwise the finding is that the ranks vary.

use super::{LEAST_NS, Steady};
use crate::report::{Cause, Finding, LateRank, PathKind, PathPart, Report, sum};
use crate::text::units::{counted, duration, percent, size};

/// A collective hides its waiting in a kernel that looks busy, so a smaller share is worth a finding.
const LEAST_SHARE: f64 = 0.01;
/// A rank stands out if it caused this share of all waiting, or so many times an even share.
const LIONS_SHARE: f64 = 0.75;
const EVEN_SHARES: f64 = 4.0;
/// A stall stands out if it is so many times every other rank's worst.
const STALL_FACTOR: u64 = 2;
/// A part that explains this share of a rank's lateness is named beside the largest part.
const NOTABLE_SHARE: f64 = 0.2;

pub(super) fn find(steady: &Steady<'_>) -> Option<Finding> {
    let report = steady.report;
    let latest = report.late_ranks.first()?;
    let all_ns = sum(report.late_ranks.iter().map(|late| late.wait_ns));
    let ranks = report.collectives.iter().map(|row| row.ranks).max()?;
    let outstanding_share = LIONS_SHARE.min(EVEN_SHARES / f64::from(ranks));
    let is_worth_it = |ns: u64| ns >= LEAST_NS && steady.share(ns) >= LEAST_SHARE;

    if latest.wait_ns as f64 >= outstanding_share * all_ns as f64 && is_worth_it(latest.wait_ns) {
        let is_mostly_once = latest.worst.wait_ns >= latest.wait_ns / 2;
        return Some(if is_mostly_once { stall(steady, latest) } else { habit(steady, latest) });
    }
    match worst_staller(report).filter(|late| is_worth_it(late.worst.wait_ns)) {
        Some(late) => Some(stall(steady, late)),
        None => steady.matters(all_ns).then(|| variation(steady, latest, all_ns)),
    }
}

/// The rank whose worst arrival is far worse than any other's.
fn worst_staller(report: &Report) -> Option<&LateRank> {
    let mut by_worst = Vec::from_iter(&report.late_ranks);
    by_worst.sort_by_key(|late| late.worst.wait_ns);
    let worst = by_worst.pop()?;
    let next_ns = by_worst.last().map_or(0, |late| late.worst.wait_ns);
    (worst.worst.wait_ns / STALL_FACTOR >= next_ns).then_some(worst)
}

fn stall(steady: &Steady<'_>, late: &LateRank) -> Finding {
    let text = format!(
        "Rank {} was {}, so the others waited {}.",
        late.rank,
        worst_arrival(steady.report, late),
        steady.cost(late.worst.wait_ns),
    );
    blame(steady, late, late.worst.wait_ns, text, &late.worst.doing)
}

fn habit(steady: &Steady<'_>, late: &LateRank) -> Finding {
    let text = format!(
        "Rank {} came last to {}, in which the others waited {}. At worst it was {}.",
        late.rank,
        counted(late.count, "collective"),
        steady.cost(late.wait_ns),
        worst_arrival(steady.report, late),
    );
    blame(steady, late, late.wait_ns, text, &late.doing)
}

fn variation(steady: &Steady<'_>, latest: &LateRank, all_ns: u64) -> Finding {
    let text = format!(
        "The ranks waited {} in collectives, each time for whichever came last. No rank stands out.",
        steady.cost(all_ns),
    );
    let remedy =
        "Even out what varies among the ranks from step to step, such as their batches' sizes.";
    let finding = steady.finding(Cause::LateRank, all_ns, text, latest.worst.place.clone());
    Finding { remedy: remedy.to_owned(), ..finding }
}

fn blame(
    steady: &Steady<'_>,
    late: &LateRank,
    cost_ns: u64,
    text: String,
    doing: &[PathPart],
) -> Finding {
    let doing = worth_naming(doing);
    let text = text + &instead(doing);
    let mut finding = steady.finding(Cause::LateRank, cost_ns, text, late.worst.place.clone());
    finding.name = Some(format!("rank {}", late.rank));
    if let Some(remedy) = doing.iter().find_map(remedy) {
        finding.remedy = remedy.to_owned();
    }
    finding
}

/// The largest part of what a late rank was doing, and the other parts that matter.
fn worth_naming(doing: &[PathPart]) -> &[PathPart] {
    let notable = doing.partition_point(|part| part.share >= NOTABLE_SHARE);
    &doing[..notable.max(1).min(doing.len())]
}

/// The sentence on what a late rank was doing. It gives shares unless one part explains nearly all.
fn instead(doing: &[PathPart]) -> String {
    match doing {
        [] => String::new(),
        [only] if only.share >= LIONS_SHARE => format!(" It was in {} instead.", only.phrase()),
        _ => {
            let with_share =
                |part: &PathPart| format!("{} ({})", part.phrase(), percent(part.share));
            let parts = Vec::from_iter(doing.iter().map(with_share));
            format!(" It was in {} instead.", parts.join(" and "))
        }
    }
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

/// The remedy for what a late rank was doing instead, if there is a particular one.
fn remedy(doing: &PathPart) -> Option<&'static str> {
    Some(match doing.kind {
        PathKind::Kernel => {
            "Share that kernel's work out more evenly, or check that GPU's clocks and temperature."
        }
        PathKind::Copy => "Give that rank less to copy, or copy a step ahead.",
        PathKind::Host | PathKind::HostFunction | PathKind::Call => {
            "Take that work off the rank's launching thread, or have all ranks do it in the same step."
        }
        _ => return None,
    })
}
