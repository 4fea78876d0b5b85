//! Whether tracing's cost for each packet or copy grows with the number that are in flight.

use anyhow::{Result, ensure};
use rocscope_plugin::{KernelDispatchOp, MemoryOp, Operation};

use crate::table::{Figure, Target, median};
use crate::worker::{Cores, Worker};

const TRIES: u64 = 3;

pub(crate) fn backlogs() -> Result<Vec<Figure>> {
    let kernels = KernelDispatchOp::Complete.into();
    let copies = MemoryOp::Copy.into();
    let mut figures =
        at_two_sizes("packets with one signal, each rung for", "ring-for-each", kernels, 10_000)?;
    figures.extend(at_two_sizes(
        "copies that are waited for in turn",
        "wait-for-each-copy",
        copies,
        500,
    )?);
    Ok(figures)
}

/// The wall time against an untraced run, with `small` pieces of work and with ten times as many.
fn at_two_sizes(
    what: &str,
    operation: &str,
    recorded: Operation,
    small: u64,
) -> Result<Vec<Figure>> {
    let mut traced = Worker::traced(Cores::Any, "")?;
    let mut untraced = Worker::untraced(Cores::Any)?;
    let mut figures = Vec::new();
    let sizes = [small, 10 * small];
    for size in sizes {
        let mut tries = Vec::new();
        for _ in 0..TRIES {
            let answers = [traced.run(operation, size)?, untraced.run(operation, size)?];
            tries.push(answers.map(|answer| answer.wall_ns as f64 / size as f64));
        }
        let [ours, baseline] = [0, 1].map(|side| median(tries.iter().map(|times| times[side])));
        let figure = Figure::new(format!("{size} {what}"), ours / baseline, "times", Target::None);
        figures.push(figure.beside(format!("{ours:.0} ns each against {baseline:.0}")));
    }
    let expected = TRIES * sizes.iter().sum::<u64>();
    let [found] = traced.recorded([recorded])?;
    ensure!(found == expected, "the trace has {found} of {expected} {what}");
    Ok(figures)
}
