//! What tracing costs, through the real runtimes on the simulated driver. Run by `cargo xtask bench`.
//!
//! A machine's speed drifts, so only ratios within a moment mean much. For each row a traced worker,
//! an untraced one and the floor take turns of a few milliseconds. Criterion decides how long that
//! goes on and reports the traced time; the closing table compares the turns.

mod table;
mod worker;

use std::time::Duration;

use anyhow::{Context, Result};
use criterion::{Criterion, SamplingMode};

use crate::table::{Round, Target};
use crate::worker::Worker;

/// One comparison of traced with untraced.
struct Row {
    name: &'static str,
    /// What the workers do: see `src/main.rs`.
    operation: &'static str,
    /// For `rocscope run`, which starts in the folder of the release build's binaries and plugins.
    flags: &'static [&'static str],
    /// Names that the report must count once for each operation done.
    recorded: &'static [&'static str],
    /// Calls that the worker makes of those names while it prepares.
    preparatory: u64,
    /// Operations in one turn: enough to fill several of the tracer's buffers.
    turn: u64,
    /// Whether all threads share one core, so that none gains or suffers by where the others run.
    pinned: bool,
    target: Target,
}

const CALL: Row = Row {
    name: "",
    operation: "",
    flags: &[],
    recorded: &[],
    preparatory: 0,
    turn: 200_000,
    pinned: false,
    target: Target::AddedFloors(2.0),
};

const ROWS: &[Row] = &[
    Row {
        name: "HSA call",
        operation: "hsa-call",
        flags: &["--hsa-trace"],
        recorded: &["hsa_signal_load_relaxed"],
        ..CALL
    },
    Row {
        name: "HIP call",
        operation: "hip-call",
        recorded: &["hipGetDevice"],
        preparatory: 1,
        ..CALL
    },
    Row {
        name: "ROCTx push and pop",
        operation: "range",
        recorded: &["bench_range_20_bytes"],
        ..CALL
    },
    Row {
        name: "empty callback pair",
        operation: "hip-call",
        flags: &["--no-record", "--plugin", "./examples/libempty_callbacks.so"],
        target: Target::AddedFloors(1.0),
        ..CALL
    },
    Row {
        name: "kernel launch",
        operation: "launch",
        recorded: &["hipModuleLaunchKernel", "bench_kernel"],
        turn: 5_000,
        pinned: true,
        target: Target::TimesUntraced(1.3),
        ..CALL
    },
];

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(5))
        .configure_from_args();

    let mut lines = Vec::new();
    for row in ROWS {
        let rounds = measure(&mut criterion, row).context(row.name)?;
        lines.extend(table::line(row.name, row.target, &rounds));
    }
    criterion.final_summary();
    table::print(&lines);
    Ok(())
}

/// Returns no rounds for a row that criterion's filter leaves out.
fn measure(criterion: &mut Criterion, row: &Row) -> Result<Vec<Round>> {
    let mut contest = None;
    let mut group = criterion.benchmark_group("traced");
    group.sampling_mode(SamplingMode::Flat).bench_function(row.name, |bencher| {
        // Criterion's closures cannot return an error.
        let contest =
            contest.get_or_insert_with(|| Contest::start(row).expect("the workers start"));
        bencher.iter_custom(|count| contest.run(count).expect("the workers answer"));
    });
    group.finish();
    contest.map_or(Ok(Vec::new()), Contest::finish)
}

/// A row's three workers, and their turns so far.
struct Contest<'a> {
    row: &'a Row,
    floor: Worker,
    untraced: Worker,
    traced: Worker,
    rounds: Vec<Round>,
}

impl<'a> Contest<'a> {
    fn start(row: &'a Row) -> Result<Self> {
        let core = row.pinned.then(worker::current_core);
        let mut contest = Self {
            row,
            floor: Worker::untraced("floor", core)?,
            untraced: Worker::untraced(row.operation, core)?,
            traced: Worker::traced(row.operation, core, row.flags)?,
            rounds: Vec::new(),
        };
        // The first operations pay for starting the runtime, which would mislead criterion.
        contest.run(row.turn)?;
        contest.rounds.clear();
        Ok(contest)
    }

    /// Has each worker do `count` operations, and returns the traced one's time.
    fn run(&mut self, mut count: u64) -> Result<Duration> {
        let mut total = Duration::ZERO;
        while count > 0 {
            let turn = count.min(self.row.turn);
            let times = [self.floor.run(turn)?, self.untraced.run(turn)?, self.traced.run(turn)?];
            if turn == self.row.turn {
                let [floor, untraced, traced] =
                    times.map(|time| time.as_nanos() as f64 / turn as f64);
                self.rounds.push(Round { floor, untraced, traced });
            }
            total += times[2];
            count -= turn;
        }
        Ok(total)
    }

    /// Ends the workers, and checks that the speed did not come from losing events.
    fn finish(mut self) -> Result<Vec<Round>> {
        for worker in [&mut self.floor, &mut self.untraced, &mut self.traced] {
            worker.finish()?;
        }
        self.traced.check_recorded(self.row.recorded, self.row.preparatory)?;
        Ok(self.rounds)
    }
}
