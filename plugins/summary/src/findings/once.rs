//! Findings on what a run pays once: its start-up, its warm-up, and what follows its last step.

use super::is_fault;
use super::remedies::{Usage, remedy};
use crate::report::{Cause, Finding, IdlePart, Phase, PhaseName, Place, Report, Scope, fraction};
use crate::text::sites::whereabouts;
use crate::text::units::{duration, percent, quoted};

/// Every program takes a while to start, so there a cause has to cost this share of the run, and a
/// second, or less if it is the loading of code.
const START_UP_SHARE: f64 = 0.25;
const START_UP_NS: u64 = 1_000_000_000;
const START_UP_LOADING_NS: u64 = 100_000_000;
/// The same for the other phases.
const LEAST_SHARE: f64 = 0.1;
const LEAST_NS: u64 = 10_000_000;

/// What some of a phase went into. The time is the mean over the processes.
struct Cost<'a> {
    cause: Cause,
    /// The part that has most of it, and that one's name.
    part: Option<&'a IdlePart>,
    name: Option<&'a str>,
    ns: u64,
    largest: Option<&'a Place>,
}

pub(super) fn find(report: &Report, usage: Usage) -> Vec<Finding> {
    report.phases.iter().filter_map(|phase| describe(report, usage, phase)).collect()
}

/// The largest first.
fn costs<'a>(report: &Report, phase: &'a Phase) -> Vec<Cost<'a>> {
    let of_idle = phase.idle.iter().filter(|idle| is_fault(idle.cause)).map(|idle| {
        let main = idle.parts.first().filter(|part| part.total_ns > idle.total_ns / 2);
        let places = idle.parts.iter().map(|part| &part.largest);
        Cost {
            cause: idle.cause,
            part: main,
            name: main.and_then(|part| part.name.as_deref()),
            ns: idle.total_ns / phase.processes,
            largest: places.max_by_key(|place| place.end_ns - place.start_ns),
        }
    });
    let mut costs = Vec::from_iter(of_idle);
    let work = |cause, ns| Cost { cause, part: None, name: None, ns, largest: None };
    let (mut kernel_ns, mut copying_ns) = (0, phase.copying_ns / phase.processes);
    // Kernels are what a GPU is for, unless the first steps need more of them than the later ones.
    if let Some(steps) = report.steps.as_ref().filter(|_| phase.name == PhaseName::WarmUp) {
        let beyond =
            |ns: u64, usual_ns: u64| ns.saturating_sub(steps.warm_up.saturating_mul(usual_ns));
        let excess_ns = beyond(steps.warm_up_ns, steps.median_ns);
        kernel_ns =
            beyond(phase.kernel_ns / phase.processes, steps.typical.kernel_ns).min(excess_ns);
        copying_ns = beyond(copying_ns, steps.typical.copy_ns);
    }
    costs.extend([work(Cause::Kernels, kernel_ns), work(Cause::Copies, copying_ns)]);
    costs.sort_by_key(|cost| std::cmp::Reverse(cost.ns));
    costs
}

fn describe(report: &Report, usage: Usage, phase: &Phase) -> Option<Finding> {
    let (scope, subject) = match phase.name {
        PhaseName::StartUp => (Scope::StartUp, "Start-up"),
        PhaseName::WarmUp => (Scope::WarmUp, "Warm-up"),
        PhaseName::After => (Scope::After, "What follows the last step"),
        PhaseName::Steady => return None,
    };
    let share = |ns: u64| fraction(ns, report.duration_ns);
    let matters = |cost: &&Cost<'_>| match (scope, cost.cause) {
        (Scope::StartUp, Cause::CodeLoading) => {
            cost.ns >= START_UP_LOADING_NS && share(cost.ns) >= START_UP_SHARE
        }
        (Scope::StartUp, _) => cost.ns >= START_UP_NS && share(cost.ns) >= START_UP_SHARE,
        _ => cost.ns >= LEAST_NS && share(cost.ns) >= LEAST_SHARE,
    };
    let costs = costs(report, phase);
    let main = costs.iter().find(matters)?;
    let in_words = |cost: &Cost<'_>| {
        let name = cost.name.map(|name| format!(" ({})", quoted(name))).unwrap_or_default();
        format!("{} {}{name}", duration(cost.ns), cost.cause.phrase())
    };
    let large = costs.iter().take(2).filter(|cost| cost.ns >= main.ns / 4);
    let mut text = format!(
        "{subject} took {} of the run's {} ({}): {}.",
        duration(phase.duration_ns),
        duration(report.duration_ns),
        percent(share(phase.duration_ns)),
        Vec::from_iter(large.map(in_words)).join(", "),
    );
    // The run's gaps have no sites before its first kernel.
    let part = main.part.filter(|_| scope != Scope::StartUp);
    if let Some(place) = part.and_then(|part| whereabouts(report, main.cause, part)) {
        text += &format!(" That is mostly {place}.");
    }
    let remedy = match (main.cause, scope) {
        (Cause::CodeLoading, _) => {
            "That is paid once. Load only the code that is used, and build it only for this GPU's architecture."
        }
        (Cause::Untraced, _) => remedy(report, usage, main.cause, main.name),
        (Cause::OwnCode | Cause::Kernels, Scope::StartUp | Scope::WarmUp) => {
            "That is paid once. If it compiles or tunes kernels, keep the results in a cache between runs."
        }
        _ => "That is paid once, so it matters only for short runs. Leave it out of any timing.",
    };
    let whole_run = Place {
        start_ns: report.start_ns,
        end_ns: report.start_ns.saturating_add(report.duration_ns),
        ..Place::default()
    };
    Some(Finding {
        cause: main.cause,
        scope,
        name: main.name.map(str::to_owned),
        cost_ns: main.ns,
        share: share(main.ns),
        text,
        remedy: remedy.to_owned(),
        largest: main.largest.cloned().unwrap_or(whole_run),
    })
}
