//! What costs most, in plain words, each with a remedy that fits the program.
//!
//! The steady state comes first, since it is paid again in every step: its idle time and its copies,
//! then its outliers and its drift. The start-up and the warm-up are paid once, and come last.

mod copies;
mod idle;
mod late;
mod once;
mod remedies;
mod steps;
mod turns;

use std::cmp::Reverse;

pub(crate) use self::remedies::Usage;
use self::remedies::remedy;
use crate::report::{Cause, Finding, Phase, PhaseName, Place, Report, Scope, Steps, fraction, sum};
use crate::text::units::{duration, percent};

/// In the steady state a finding costs this share of the GPUs' time, and at least this long.
const LEAST_SHARE: f64 = 0.05;
const LEAST_NS: u64 = 1_000_000;
const MAX_OF_STEADY_STATE: usize = 5;
/// A steady state that is less than this share of the run matters less than the rest.
const NEGLIGIBLE_SHARE: f64 = 0.01;

/// The phase that most findings are drawn from.
struct Steady<'a> {
    report: &'a Report,
    phase: &'a Phase,
    usage: Usage,
    /// The GPUs' time, but for what is no fault of the program's.
    whole_ns: u64,
}

impl Steady<'_> {
    fn matters(&self, ns: u64) -> bool {
        ns >= LEAST_NS && self.share(ns) >= LEAST_SHARE
    }

    fn share(&self, ns: u64) -> f64 {
        fraction(ns, self.whole_ns)
    }

    /// Such as `2.00 ms (5.0%)`.
    fn cost(&self, ns: u64) -> String {
        format!("{} ({})", duration(ns), percent(self.share(ns)))
    }

    /// A finding that names nothing, with the usual remedy for its cause.
    fn finding(&self, cause: Cause, cost_ns: u64, text: String, largest: Place) -> Finding {
        Finding {
            cause,
            scope: Scope::Steady,
            name: None,
            cost_ns,
            share: self.share(cost_ns),
            text,
            remedy: remedy(self.report, self.usage, cause, None).to_owned(),
            largest,
        }
    }

    /// Idle time as that of one GPU in one step, if there are several steps.
    fn per_step(&self, ns: u64) -> Option<u64> {
        let steps = self.report.steps.as_ref().map(Steps::steady_count);
        Some(ns / steps.filter(|steps| *steps > 1)? / self.report.gpus.len().max(1) as u64)
    }

    /// The subject of a finding's sentence.
    fn gpus(&self) -> &'static str {
        if self.report.gpus.len() > 1 { "The GPUs were" } else { "The GPU was" }
    }
}

/// Whether idle time of this cause is something that the program could change.
fn is_fault(cause: Cause) -> bool {
    !matches!(cause, Cause::StartUp | Cause::Paused | Cause::UntracedWork)
}

/// Whether it names a late rank that costs as much as any other finding has to.
fn blames_rank(finding: &Finding) -> bool {
    finding.cause == Cause::LateRank && finding.name.is_some() && finding.share >= LEAST_SHARE
}

pub(crate) fn find(report: &Report, usage: Usage) -> Vec<Finding> {
    let mut findings = Vec::new();
    let phase = report.phase(PhaseName::Steady);
    if let Some(phase) = phase {
        let excused = phase.idle.iter().filter(|idle| !is_fault(idle.cause));
        let whole_ns = phase.gpu_ns.saturating_sub(sum(excused.map(|idle| idle.total_ns)));
        let steady = Steady { report, phase, usage, whole_ns };
        findings = [idle::find(&steady), copies::find(&steady), steps::find(&steady)].concat();
        if let Some(turns) = turns::find(&steady) {
            findings.retain(|finding| finding.cause != Cause::OtherGpu);
            findings.push(turns);
        }
        // Outliers and drift are timed on one process, so only their shares can be compared.
        findings.sort_by(|one, other| other.share.total_cmp(&one.share));
        if let Some(late) = late::find(&steady) {
            // What a late rank was doing has findings of its own, and this one says why they matter.
            let by_share = findings.partition_point(|other| other.share > late.share);
            findings.insert(if blames_rank(&late) { 0 } else { by_share }, late);
        }
        findings.truncate(MAX_OF_STEADY_STATE);
    }
    let mut once = once::find(report, usage);
    once.sort_by_key(|finding| Reverse(finding.cost_ns));
    findings.extend(once);
    let steady_ns = phase.map_or(0, |phase| phase.duration_ns);
    if (steady_ns as f64) < NEGLIGIBLE_SHARE * report.duration_ns as f64 {
        let gives_way = |finding: &Finding| {
            matches!(finding.scope, Scope::Steady | Scope::Outliers | Scope::Drift)
                && !blames_rank(finding)
        };
        findings.sort_by_key(gives_way);
    }
    findings
}
