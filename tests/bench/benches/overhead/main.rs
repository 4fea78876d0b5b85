//! What tracing costs, through the real runtimes on the simulated driver. Run by `cargo xtask bench`.
//!
//! A machine's speed drifts, so only ratios within a moment mean much. Each experiment starts its own
//! workers, traced and untraced, which take turns of a few milliseconds. The experiments take turns
//! too, nine times over, and the table gives each figure's median, best and worst.

mod backlogs;
mod calls;
mod contest;
mod launches;
mod peers;
mod resources;
mod sdk;
mod stacks;
mod table;
mod worker;

use anyhow::{Context, Result};

use crate::table::{Figure, Table};

const PROCESSES: usize = 9;
/// Fewer processes give a quicker look while tuning.
const PROCESSES_VARIABLE: &str = "ROCSCOPE_BENCH_PROCESSES";

type Experiment = fn() -> Result<Vec<Figure>>;

const EXPERIMENTS: [(&str, Experiment); 14] = [
    ("calls", calls::calls),
    ("launches", launches::launches),
    ("launch-threads", launches::threads),
    ("launch-queues", launches::queues),
    ("launch-waits", launches::waits),
    ("sdk-calls", sdk::calls),
    ("sdk-launches", sdk::launches),
    ("stacks", stacks::stacks),
    ("backlogs", backlogs::backlogs),
    ("disk", resources::disk),
    ("memory", resources::memory),
    ("churn", resources::churn),
    ("start-and-exit", resources::start_and_exit),
    ("idle", resources::idle_and_delay),
];

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_chosen =
        |name: &str| format!("overhead/{name}").contains(filter.as_deref().unwrap_or(""));
    let processes = match std::env::var(PROCESSES_VARIABLE) {
        Ok(count) => count.parse().with_context(|| format!("{PROCESSES_VARIABLE} is no number"))?,
        Err(_) => PROCESSES,
    };
    let mut table = Table::default();
    for round in 1..=processes {
        for (name, experiment) in EXPERIMENTS.into_iter().filter(|(name, _)| is_chosen(name)) {
            eprintln!("overhead/{name}, {round} of {processes}");
            table.add(experiment().context(name)?);
        }
    }
    table.print();
    Ok(())
}
