//! Findings on the steady state's idle time.

use super::remedies::remedy;
use super::{Steady, is_fault};
use crate::range_names::without_pointers;
use crate::report::{Cause, Finding, Idle, IdlePart, Scope, sum};
use crate::text::sites::whereabouts;
use crate::text::units::{counted, duration, percent, quoted};

/// A finding says how much of its cost is that of starting again, if that is this share of it.
const LEAST_RESTART_SHARE: f64 = 0.01;

pub(super) fn find(steady: &Steady<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for idle in steady.phase.idle.iter().filter(|idle| is_fault(idle.cause)) {
        for parts in groups(steady, idle) {
            // What only some steps have is for the finding on outliers.
            let total_ns = sum(parts.iter().map(|part| part.total_ns));
            let outlier_ns = in_outliers(steady, idle, &parts).min(total_ns);
            if steady.matters(total_ns - outlier_ns) {
                findings.push(describe(steady, idle, &parts, total_ns, outlier_ns));
            }
        }
    }
    findings
}

/// The parts that make one finding each. A range is a piece of the program with a remedy of its own,
/// but the ranges of a library's calls share theirs.
fn groups<'a>(steady: &Steady<'_>, idle: &'a Idle) -> Vec<Vec<&'a IdlePart>> {
    let (mut groups, mut of_libraries, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for part in &idle.parts {
        let is_of_library =
            part.name.as_ref().is_some_and(|name| without_pointers(name.as_bytes()).is_some());
        if idle.cause != Cause::OwnCode {
            rest.push(part);
        } else if is_of_library {
            of_libraries.push(part);
        } else if steady.matters(part.total_ns) {
            groups.push(vec![part]);
        } else {
            rest.push(part);
        }
    }
    groups.extend([of_libraries, rest]);
    groups
}

fn in_outliers(steady: &Steady<'_>, idle: &Idle, parts: &[&IdlePart]) -> u64 {
    let Some(steps) = &steady.report.steps else { return 0 };
    let differences = steps.outliers.iter().flat_map(|outlier| &outlier.differences);
    let own = differences.filter(|difference| {
        difference.part.cause == Some(idle.cause)
            && parts.iter().any(|part| part.name == difference.part.name)
    });
    let listed_ns = sum(own.map(|difference| difference.extra_ns));
    // The outliers that are only counted are taken to be like the listed ones.
    let excess_ns = sum(steps.outliers.iter().map(|outlier| outlier.excess_ns)).max(1);
    let unlisted = steps.outlier_ns.saturating_sub(excess_ns) as f64 / excess_ns as f64;
    listed_ns.saturating_add((listed_ns as f64 * unlisted) as u64)
}

/// `outlier_ns` is the part of the cost that the outliers have beyond the usual step.
fn describe(
    steady: &Steady<'_>,
    idle: &Idle,
    parts: &[&IdlePart],
    cost_ns: u64,
    outlier_ns: u64,
) -> Finding {
    let main = parts[0];
    let others = if cost_ns - main.total_ns > cost_ns / 10 { " and others" } else { "" };
    let name = main.name.as_deref().map(|name| quoted(name) + others);
    let share = steady.share(cost_ns - outlier_ns);
    let gaps = counted(sum(parts.iter().map(|part| part.gaps)).min(idle.gaps), "gap");
    let (subject, cause) = (steady.gpus(), what_happened(idle.cause, name));
    let mut text = match steady.per_step(cost_ns - outlier_ns) {
        Some(ns) => format!(
            "{subject} idle for {} of an average step ({}) as {cause}. In all{} that is {} in {gaps}",
            duration(ns),
            percent(share),
            if outlier_ns > 0 { ", with the outliers," } else { "" },
            duration(cost_ns),
        ),
        None => format!(
            "{subject} idle for {} ({}, {gaps}) as {cause}",
            duration(cost_ns),
            percent(share)
        ),
    };
    let restart_ns = sum(parts.iter().map(|part| part.restart_ns));
    if restart_ns as f64 >= LEAST_RESTART_SHARE * cost_ns as f64 {
        text += &format!(", including {} to launch and start the next work", duration(restart_ns));
    }
    text.push('.');
    if let Some(place) = whereabouts(steady.report, idle.cause, main) {
        text += &format!(" That is mostly {place}.");
    }
    let places = parts.iter().map(|part| &part.largest);
    let largest = places.max_by_key(|place| place.end_ns - place.start_ns).unwrap_or(&main.largest);
    Finding {
        cause: idle.cause,
        scope: Scope::Steady,
        name: main.name.clone(),
        cost_ns,
        share,
        text,
        remedy: remedy(steady.report, steady.usage, idle.cause, main.name.as_deref()).to_owned(),
        largest: largest.clone(),
    }
}

fn what_happened(cause: Cause, name: Option<String>) -> String {
    let named = |otherwise: &str| name.clone().unwrap_or_else(|| otherwise.to_owned());
    match cause {
        Cause::Synchronize => format!("the host waited in {}", named("a synchronize")),
        Cause::BlockingCopy => format!("the host was blocked in {}", named("a copy")),
        Cause::Allocation => {
            format!("the host allocated or freed memory in {}", named("the runtime"))
        }
        Cause::CodeLoading => format!("code objects were loaded in {}", named("the runtime")),
        Cause::ShortKernels => {
            format!("{} ran too briefly to hide the cost of a launch", named("kernels"))
        }
        Cause::OwnCode if let Some(name) = &name => {
            format!("the program ran its own code in the range {name}")
        }
        Cause::OwnCode => "the program ran its own code, outside any range".to_owned(),
        Cause::OtherCalls => {
            format!("the host spent its time in {}", named("other calls to the runtime"))
        }
        Cause::Scratch => "the runtime set up scratch memory for kernels".to_owned(),
        Cause::OtherStream => format!("work waited for {}", named("another stream")),
        Cause::OtherGpu => format!("the next work had to wait for {}", named("another GPU")),
        Cause::AwaitedCopy => format!("work waited for a copy {}", named("")),
        Cause::HostFunction => "a stream waited for its host functions".to_owned(),
        Cause::Signal => "a stream waited for a signal that no traced work sets".to_owned(),
        Cause::Queued => "work that was already launched waited to start".to_owned(),
        Cause::Untraced => {
            let place = name.map(|name| format!(" in the range {name}")).unwrap_or_default();
            format!("it waited for the host{place}, whose calls were not traced")
        }
        other => other.label().to_owned(),
    }
}
