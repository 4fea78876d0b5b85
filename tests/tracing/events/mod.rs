//! What the GPU was asked to do besides kernels, whose work each thing was, and the flags that
//! choose what is kept.

mod agents;
mod allocations;
mod arguments;
mod attribution;
mod choosing;
mod copies;
mod launches;

use std::sync::LazyLock;

use rocscope_plugin::{Domain, MemoryOp, Record};
use rocscope_tests::{Outcome, Scenario, program};

/// Every way to copy through HIP, on two GPUs, with the default flags.
static HIP_COPIES: LazyLock<Outcome> = LazyLock::new(|| completed(scenario("copies").gpus(2)));

/// Every way to copy and to allocate through HSA, on two GPUs.
static HSA_MEMORY: LazyLock<Outcome> = LazyLock::new(|| {
    completed(Scenario::new(program("events/hsa_memory.c")).gpus(2).flags("--sys-trace"))
});

/// A scenario of `hip_events.hip`.
fn scenario(name: &str) -> Scenario {
    Scenario::new(program("events/hip_events.hip")).args([name])
}

/// Runs a scenario that must succeed and leave no copy unfinished.
#[track_caller]
fn completed(scenario: Scenario) -> Outcome {
    let outcome = scenario.succeed();
    assert_eq!(outcome.trace().unfinished_in(Domain::Memory), 0, "{outcome}");
    outcome
}

/// The records of an operation, in the order in which they started.
fn in_order(outcome: &Outcome, operation: MemoryOp) -> Vec<Record<'_>> {
    let mut records = Vec::from_iter(outcome.trace().records_of(operation));
    records.sort_by_key(|record| record.start_ns());
    records
}

/// The header row of a file with these columns.
fn header(columns: &str) -> String {
    Vec::from_iter(columns.split_whitespace().map(|column| format!("\"{column}\""))).join(",")
}

/// The count on the report's line for this name.
#[track_caller]
fn count_in(report: &str, name: &str) -> usize {
    let rest = report.lines().find_map(|line| line.strip_prefix(&format!("  {name}  ")));
    let count = rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    count.unwrap_or_else(|| panic!("no count for {name:?} in\n{report}"))
}
