//! The time that tracing adds to launches, graphs and waits.
//!
//! Most rows come twice. The first launches an empty kernel of a module on one stream. The second is the
//! *plain program*, `tests/programs/bench/plain.hip`.

use anyhow::{Result, ensure};
use rocscope_plugin::{HipOp, KernelDispatchOp, SystemOp};

use crate::contest::{Contest, Entry, TRACED, TURNS, UNTRACED, warm_up};
use crate::peers;
use crate::table::Target::AtMost;
use crate::table::{Figure, Target};
use crate::worker::{Cores, Worker};

const LAUNCHES: u64 = 3_000;
const WAITS: u64 = 300;

/// Runs a contest, and checks that the first worker's trace has gained each of its kernels.
fn contest_of_kernels(workers: &mut [Worker], entries: &[Entry], count: u64) -> Result<Contest> {
    warm_up(workers, entries, 4 * count)?;
    let launches =
        entries.iter().filter(|(worker, operation)| *worker == TRACED && *operation != "floor");
    let expected = [(KernelDispatchOp::Complete.into(), launches.count() as u64 * TURNS * count)];
    Worker::checking(workers, expected, |workers| Contest::run(workers, entries, count))
}

pub(crate) fn launches() -> Result<Vec<Figure>> {
    const PAUSED: usize = 2;
    const MARKERS_ONLY: usize = 3;
    const WITH_PLUGIN: usize = 4;
    let mut workers = vec![
        Worker::traced(Cores::One, "")?,
        Worker::untraced(Cores::One)?,
        Worker::traced(Cores::One, "--start-paused")?,
        Worker::traced(Cores::One, "--marker-trace")?,
        Worker::traced(Cores::One, "--plugin ./examples/libempty_dispatches.so")?,
    ];
    let peers = peers::start(Cores::One, &mut workers)?;

    let mut entries = vec![(UNTRACED, "floor"), (WITH_PLUGIN, "launch")];
    for operation in ["launch", "plain-launch"] {
        entries.extend([(UNTRACED, operation), (TRACED, operation)]);
        entries.extend(peers.iter().map(|(worker, _)| (*worker, operation)));
    }
    entries.extend([TRACED, UNTRACED, PAUSED, MARKERS_ONLY].map(|worker| (worker, "graph-node")));
    entries.extend([TRACED, UNTRACED].map(|worker| (worker, "plain-graph-node")));
    let contest = contest_of_kernels(&mut workers, &entries, LAUNCHES)?;
    let [calls] = workers[TRACED].recorded([HipOp::LaunchKernel.into()])?;
    ensure!(calls >= TURNS * LAUNCHES, "the trace has only {calls} calls of hipLaunchKernel");

    let floor = contest.thread_ns(UNTRACED, "floor");
    let times = |name: &str, worker: usize, operation: &str, target: Target| {
        contest.thread_ns(worker, operation).times(
            &contest.thread_ns(UNTRACED, operation),
            name,
            target,
        )
    };
    let adds = |name: &str, operation: &str| {
        contest.added_ns(TRACED, operation).in_floors(&floor, name, AtMost(2.0))
    };
    let mut figures = vec![
        times("a launch", TRACED, "launch", AtMost(1.1)),
        times("a launch in the plain program", TRACED, "plain-launch", AtMost(1.15)),
        times("a launch under a plugin", WITH_PLUGIN, "launch", Target::None),
        adds("a node of a graph adds", "graph-node"),
        adds("a node of the plain program's graph adds", "plain-graph-node"),
        times("a node of a graph while paused", PAUSED, "graph-node", AtMost(1.02)),
        times(
            "a node of a graph, with only markers traced",
            MARKERS_ONLY,
            "graph-node",
            AtMost(1.02),
        ),
    ];
    for peer in peers {
        figures.push(contest.against_peer(peer, ("launch", "a launch"), 1.9, 6.0)?);
        figures.push(contest.against_peer(peer, ("plain-launch", "a plain launch"), 1.9, 4.0)?);
    }
    Ok(figures)
}

pub(crate) fn threads() -> Result<Vec<Figure>> {
    const OPERATION: &str = "plain-launch-on-4";
    let mut workers = [Worker::traced(Cores::Any, "")?, Worker::untraced(Cores::Any)?];
    let entries = [(TRACED, OPERATION), (UNTRACED, OPERATION)];
    let contest = contest_of_kernels(&mut workers, &entries, 4 * LAUNCHES)?;
    let [traced, untraced] = [TRACED, UNTRACED].map(|worker| contest.thread_ns(worker, OPERATION));
    Ok(vec![traced.times(&untraced, "a plain launch on each of four threads", Target::None)])
}

pub(crate) fn queues() -> Result<Vec<Figure>> {
    let mut workers = [Worker::traced(Cores::One, "")?, Worker::traced(Cores::One, "")?];
    let entries = [(0, "launch-among-256-queues"), (1, "launch-among-4-queues")];
    let contest = contest_of_kernels(&mut workers, &entries, LAUNCHES)?;
    let [many, few] = entries.map(|(worker, operation)| contest.thread_ns(worker, operation));
    let [queues] = workers[0].recorded([SystemOp::QueueCreate.into()])?;
    ensure!(queues >= 256, "the worker had only {queues} queues");
    Ok(vec![many.times(&few, "a launch with 256 queues, against one with 4", AtMost(1.05))])
}

pub(crate) fn waits() -> Result<Vec<Figure>> {
    const ROWS: [(&str, &str, Target); 2] = [
        ("launch and wait, in wall time", "launch-and-wait", AtMost(1.1)),
        (
            "launch and wait in the plain program, in wall time",
            "plain-launch-and-wait",
            AtMost(1.15),
        ),
    ];
    let mut workers = [Worker::traced(Cores::Any, "")?, Worker::untraced(Cores::Any)?];
    let entries = ROWS.map(|(_, operation, _)| [(UNTRACED, operation), (TRACED, operation)]);
    let contest = contest_of_kernels(&mut workers, entries.as_flattened(), WAITS)?;
    let figure = |(name, operation, target): (&str, &str, Target)| {
        contest.wall_ns(TRACED, operation).times(
            &contest.wall_ns(UNTRACED, operation),
            name,
            target,
        )
    };
    Ok(ROWS.map(figure).into())
}
