//! The trace and the program under the worst that jobs meet: death, hangs, forks and bad disks.

#![forbid(unsafe_code)]

mod backlogs;
mod control;
mod damage;
mod deaths;
mod definitions;
mod disks;
mod endings;
mod flight_recorder;
mod local_folders;
mod privacy;
mod processes;
mod signals;
mod status;
mod storage;
mod stored;

use std::process::Command;

use rocscope_plugin::{Domain, MarkerCoreOp, Reason, Record};
use rocscope_tests::{Trace, program};

/// A scenario of `processes.c`, with its arguments.
fn with_markers(scenario: &str) -> Command {
    let mut command = Command::new(program("survival/processes.c"));
    command.args(scenario.split(' '));
    command
}

/// A scenario of `on_queues.c`.
fn on_queues(scenario: &str, arguments: &str) -> Command {
    let mut command = Command::new(program("survival/on_queues.c"));
    command.arg(scenario).arg(program("simulator/kernels.cl")).args(arguments.split_whitespace());
    command
}

fn number(marker: Record<'_>) -> u64 {
    marker.text().trim_start_matches([' ', '0']).parse().unwrap()
}

/// The numbers that are the texts of a process's marks.
fn numbered_marks(trace: &Trace) -> Vec<u64> {
    trace.records_of(MarkerCoreOp::MarkA).map(number).collect()
}

/// Asserts that `made` marks were made, and that those which are missing were lost for `reason`.
#[track_caller]
fn assert_lost_only_by(trace: &Trace, reason: Reason, made: u64) {
    let marks = numbered_marks(trace);
    assert!(marks.is_sorted_by(|one, next| one < next));
    let account = trace.account(Domain::Marker);
    assert_eq!(account.reasons, [(reason, made - marks.len() as u64)]);
    assert_eq!(account.seen, made);
}
