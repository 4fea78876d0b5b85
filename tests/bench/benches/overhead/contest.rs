//! Workers that take turns at operations, and the figures that compare them.
//!
//! A machine's speed drifts. So two entries are compared within each turn, and a figure is the median of
//! those comparisons.

use anyhow::{Result, ensure};
use rocscope_bench::Answer;

use crate::peers;
use crate::table::{Figure, Target, median};
use crate::worker::Worker;

pub(crate) const TURNS: u64 = 25;

/// Every experiment has the traced worker first, the untraced one second, and any peers last.
pub(crate) const TRACED: usize = 0;
pub(crate) const UNTRACED: usize = 1;

/// A worker's index, and an operation.
pub(crate) type Entry = (usize, &'static str);

/// The first operations pay for starting the runtime and for touching its buffers.
pub(crate) fn warm_up(workers: &mut [Worker], entries: &[Entry], count: u64) -> Result<()> {
    for (worker, operation) in entries {
        workers[*worker].run(operation, count)?;
    }
    Ok(())
}

/// A worker's answers before and after one turn.
struct Turn {
    before: Answer,
    after: Answer,
}

/// The turns that each entry has taken.
pub(crate) struct Contest {
    turns: Vec<(Entry, Vec<Turn>)>,
    /// How often an operation was done in each turn.
    count: u64,
}

impl Contest {
    pub(crate) fn run(workers: &mut [Worker], entries: &[Entry], count: u64) -> Result<Self> {
        let mut turns = Vec::from_iter(entries.iter().map(|entry| (*entry, Vec::new())));
        for _ in 0..TURNS {
            for ((worker, operation), turns) in &mut turns {
                let before = workers[*worker].run("nothing", 0)?;
                let after = workers[*worker].run(operation, count)?;
                turns.push(Turn { before, after });
            }
        }
        Ok(Self { turns, count })
    }

    /// The CPU time of the threads that did the operation.
    pub(crate) fn thread_ns(&self, worker: usize, operation: &str) -> Series {
        self.series(worker, operation, |turn| turn.after.thread_ns)
    }

    /// That, and the CPU time of rocscope's own threads.
    pub(crate) fn with_tracer_ns(&self, worker: usize, operation: &str) -> Series {
        let tracer_ns = |turn: &Turn| turn.after.tracer_ns - turn.before.tracer_ns;
        self.series(worker, operation, |turn| turn.after.thread_ns + tracer_ns(turn))
    }

    pub(crate) fn wall_ns(&self, worker: usize, operation: &str) -> Series {
        self.series(worker, operation, |turn| turn.after.wall_ns)
    }

    /// The time that a worker's tracing adds to the thread that does the operation.
    pub(crate) fn added_ns(&self, worker: usize, operation: &str) -> Series {
        self.thread_ns(worker, operation).less(&self.thread_ns(UNTRACED, operation))
    }

    /// How many times more a peer adds than we do. roctracer has to have made `records` of each operation.
    pub(crate) fn against_peer(
        &self,
        (worker, peer): (usize, &str),
        (operation, what): (&str, &str),
        records: f64,
        target: f64,
    ) -> Result<Figure> {
        let new_records = |turn: &Turn| turn.after.peer_records - turn.before.peer_records;
        let made = self.series(worker, operation, new_records).median();
        ensure!(
            peer != peers::ROCTRACER || made >= records,
            "roctracer made {made} records of {what}"
        );
        let name = format!("{peer} adds to {what}, over ours");
        let theirs = self.added_ns(worker, operation);
        Ok(theirs.median_over(&self.added_ns(TRACED, operation), &name, Target::AtLeast(target)))
    }

    fn series(&self, worker: usize, operation: &str, total: impl Fn(&Turn) -> u64) -> Series {
        let found = self.turns.iter().find(|(entry, _)| *entry == (worker, operation));
        let (_, turns) = found.expect("the entry took part");
        Series(turns.iter().map(|turn| total(turn) as f64 / self.count as f64).collect())
    }
}

/// For each turn, a quantity for one operation.
pub(crate) struct Series(Vec<f64>);

impl Series {
    pub(crate) fn less(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own - other)
    }

    /// The row that says how many times the baseline this is.
    pub(crate) fn times(&self, baseline: &Self, name: &str, target: Target) -> Figure {
        let ratio = self.combine(baseline, |own, baseline| own / baseline).median();
        Figure::new(name, ratio, "times", target).beside(self.against(baseline))
    }

    /// The same for two differences. One turn's difference may be near zero, so their medians are compared.
    pub(crate) fn median_over(&self, other: &Self, name: &str, target: Target) -> Figure {
        Figure::new(name, self.median() / other.median(), "times", target)
            .beside(self.against(other))
    }

    /// The row that gives this added time in floors.
    pub(crate) fn in_floors(&self, floor: &Self, name: &str, target: Target) -> Figure {
        let floors = self.combine(floor, |added, floor| added / floor).median();
        let beside = format!("{:.1} ns; the floor is {:.1}", self.median(), floor.median());
        Figure::new(name, floors, "floors", target).beside(beside)
    }

    fn against(&self, other: &Self) -> String {
        format!("{:.0} ns against {:.0}", self.median(), other.median())
    }

    pub(crate) fn median(&self) -> f64 {
        median(self.0.iter().copied())
    }

    fn combine(&self, other: &Self, both: fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(own, other)| both(*own, *other)).collect())
    }
}
