//! Why two sides may not be comparable.
//!
//! A run that crashed early or used no GPU has nothing in it that got slower. Such a run must never
//! pass a gate, so each of these is a *defect*. What only calls for care is a note.

use super::runs::{Run, Runs};
use crate::report::{Ending, Report};
use crate::text::units::counted;

/// SIGINT and SIGTERM, with which people end a server that they have traced for long enough.
const STOPPING_SIGNALS: [i32; 2] = [2, 15];

/// Each run with what it is called: `A` and `B`, or `A1`, `A2` and so on.
pub(super) fn labelled<'a>(runs: &'a Runs<'a>) -> Vec<(String, usize, &'a Run<'a>)> {
    let mut all = Vec::new();
    for (side, letter) in ["A", "B"].into_iter().enumerate() {
        for (number, run) in (1..).zip(&runs.sides[side]) {
            let is_alone = runs.sides[side].len() == 1;
            let label = if is_alone { letter.to_owned() } else { format!("{letter}{number}") };
            all.push((label, side, run));
        }
    }
    all
}

/// A sentence for each run that cannot be judged.
pub(super) fn defects(runs: &Runs<'_>) -> Vec<String> {
    let sentence = |(label, side, run): (String, usize, &Run<'_>)| {
        let others = &runs.sides[1 - side];
        let cause = bad_ending(run.report, others).or_else(|| missing_work(run, others))?;
        Some(format!("{label} {cause}."))
    };
    labelled(runs).into_iter().filter_map(sentence).collect()
}

fn bad_ending(report: &Report, others: &[Run<'_>]) -> Option<String> {
    let ending = report.ending.as_ref()?;
    let all_others = |holds: &dyn Fn(&Ending) -> bool| {
        others.iter().all(|other| other.report.ending.as_ref().is_some_and(holds))
    };
    let is_stopped = ending.signal.is_some_and(|signal| STOPPING_SIGNALS.contains(&signal));
    let is_stopped_alike = is_stopped && all_others(&|other| other.signal == ending.signal);
    if let Some(failure) = ending.failure().filter(|_| !is_stopped_alike) {
        return Some(format!("did not finish: its program {failure}"));
    }
    if ending.running > 0 {
        return Some(format!(
            "has not finished: it has {} running",
            counted(ending.running, "process")
        ));
    }
    // A script may hide its program's crash. Some programs always end their workers by a signal.
    let has_lost_process =
        all_others(&|other| ending.died > other.died && ending.exited < other.exited);
    has_lost_process.then(|| {
        let died = counted(ending.died, "process");
        format!("did not finish: {died} ended by a signal or `_exit`, unlike the other side's")
    })
}

fn missing_work(run: &Run<'_>, others: &[Run<'_>]) -> Option<String> {
    let report = run.report;
    let all_others = |holds: &dyn Fn(&Run<'_>) -> bool| others.iter().all(holds);
    let calls_rocm = report.calls.iter().any(|call| !call.api.is_empty());
    let others_have_gpus = all_others(&|other| !other.report.hardware.is_empty());
    let processes = run.processes_with_work();
    let cause = if report.events == 0 {
        "has no events: nothing was traced"
    } else if report.hardware.is_empty() && (calls_rocm || others_have_gpus) {
        "found no GPU"
    } else if report.kernels.is_empty() && all_others(&|other| !other.report.kernels.is_empty()) {
        "has no kernels: none ran, or they were not traced"
    } else if all_others(&|other| other.processes_with_work() > processes) {
        "has fewer processes that used a GPU than the other side"
    } else {
        return None;
    };
    Some(cause.to_owned())
}

pub(super) fn notes(runs: &Runs<'_>) -> Vec<String> {
    let any = |holds: fn(&Report) -> bool| runs.all().any(|run| holds(run.report));
    let first = runs.sides[0][0].report;
    let notes = [
        (
            runs.all().any(|run| run.report.hardware != first.hardware),
            "The runs had different GPUs.",
        ),
        (
            runs.all().any(|run| run.report.processes.len() != first.processes.len()),
            "The runs had different numbers of processes.",
        ),
        (
            runs.has_other_length,
            "The runs have different numbers of steps, so their totals cannot fail.",
        ),
        (
            !runs.has_steps() && any(|report| report.steps.is_some()),
            "The runs do not all have the same steps, so whole runs are compared.",
        ),
        (any(|report| report.simulated), "GPUs were simulated, so kernels' times are made up."),
        (
            any(|report| report.ledger.iter().any(|account| account.dropped > 0)),
            "Events were dropped; `rocscope report` says which.",
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    notes.chain(slower_host(runs.host_slowness)).collect()
}

fn slower_host(slowness: f64) -> Option<String> {
    const WORTH_A_NOTE: f64 = 1.2;
    let (side, slowness) = if slowness > 1.0 { ("B", slowness) } else { ("A", 1.0 / slowness) };
    (slowness > WORTH_A_NOTE).then(|| {
        format!(
            "The host was slower in {side}, where the runtime's short calls took {slowness:.2} times \
             as long. That can hide a change in the program's own code; run {side} again to see one."
        )
    })
}
