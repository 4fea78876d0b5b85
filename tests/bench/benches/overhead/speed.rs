//! The time that tracing adds to calls and launches.

use anyhow::{Result, ensure};
use rocscope_bench::Answer;
use rocscope_plugin::{HipOp, HsaOp, KernelDispatchOp, MarkerCoreOp, SystemOp};

use crate::peers;
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Against, Figure, Target, median};
use crate::worker::{Cores, Worker};

const TURNS: u64 = 25;
/// Four times round a thread's ring, so that each turn gives the writer the same work.
const CALLS: u64 = 1 << 17;
const LAUNCHES: u64 = 3_000;
const WAITS: u64 = 300;

/// Every experiment has the traced worker first, the untraced one second, and any peers last.
const TRACED: usize = 0;
const UNTRACED: usize = 1;

/// Nanoseconds for each operation.
#[derive(Clone, Copy)]
struct Cost {
    /// In the best turn, as a machine that is shared has a fast mode and a slow one.
    thread: f64,
    /// The median, for two threads, whose best turn is the one in which they hardly met.
    usual_thread: f64,
    /// The median.
    wall: f64,
    /// In rocscope's own threads, in their best turn.
    tracer: f64,
    /// Records that a peer made of each.
    peer_records: f64,
}

/// Each entry is a worker's index and an operation.
type Entry = (usize, &'static str);

/// The first operations pay for starting the runtime and for touching its buffers.
fn warm_up(workers: &mut [Worker], entries: &[Entry], count: u64) -> Result<()> {
    entries
        .iter()
        .try_for_each(|(worker, operation)| workers[*worker].run(operation, count).map(drop))
}

/// Has the entries take turns, and returns the cost of each.
fn contest(
    workers: &mut [Worker],
    entries: &[Entry],
    count: u64,
) -> Result<impl Fn(usize, &str) -> Cost + use<>> {
    let mut turns: Vec<Vec<[Answer; 2]>> = vec![Vec::new(); entries.len()];
    for _ in 0..TURNS {
        for ((worker, operation), turns) in entries.iter().zip(&mut turns) {
            let worker = &mut workers[*worker];
            turns.push([worker.run("nothing", 0)?, worker.run(operation, count)?]);
        }
    }
    let cost = |turns: &Vec<[Answer; 2]>| {
        let each = |of: fn(&[Answer; 2]) -> u64| -> Vec<f64> {
            turns.iter().map(|turn| of(turn) as f64 / count as f64).collect()
        };
        let least = |values: Vec<f64>| values.into_iter().fold(f64::MAX, f64::min);
        Cost {
            thread: least(each(|[_, after]| after.thread_ns)),
            usual_thread: median(each(|[_, after]| after.thread_ns)),
            wall: median(each(|[_, after]| after.wall_ns)),
            tracer: least(each(|[before, after]| after.tracer_ns - before.tracer_ns)),
            peer_records: median(each(|[before, after]| after.peer_records - before.peer_records)),
        }
    };
    let costs: Vec<(Entry, Cost)> = entries.iter().copied().zip(turns.iter().map(cost)).collect();
    Ok(move |worker: usize, operation: &str| {
        let found = costs.iter().find(|(entry, _)| *entry == (worker, operation));
        found.expect("the entry took part").1
    })
}

fn times(name: &str, ours: f64, baseline: f64, target: Target) -> Figure {
    Figure::new(name, ours, Against::Ratio { baseline }, target)
}

/// How many times more a peer adds than we do. roctracer has to have made `records` of each.
fn against_peer(
    peer: &str,
    what: &str,
    costs: [Cost; 3],
    records: f64,
    target: f64,
) -> Result<Figure> {
    let [ours, untraced, theirs] = costs;
    let made = theirs.peer_records;
    ensure!(peer != peers::ROCTRACER || made >= records, "roctracer made {made} records of {what}");
    let against = Against::Peer { baseline: untraced.thread, peer: theirs.thread };
    let name = format!("{peer} adds to {what}, over ours");
    Ok(Figure::new(name, ours.thread, against, AtLeast(target)))
}

pub(crate) fn calls() -> Result<Vec<Figure>> {
    const PAUSED: usize = 2;
    const KERNELS_ONLY: usize = 3;
    const CALLBACKS: usize = 4;
    let mut workers = vec![
        Worker::traced(Cores::Any, "--sys-trace")?,
        Worker::untraced(Cores::Any)?,
        Worker::traced(Cores::Any, "--sys-trace --start-paused")?,
        Worker::traced(Cores::Any, "--kernel-trace")?,
        Worker::traced(Cores::Any, "--no-record --plugin ./examples/libempty_callbacks.so")?,
    ];
    let (peers, peer_workers) = peers::start(Cores::Any)?;
    let peers: Vec<(usize, &str)> = (workers.len()..).zip(peers).collect();
    workers.extend(peer_workers);

    let mut entries =
        vec![(UNTRACED, "floor"), (TRACED, "hsa-call-on-2"), (UNTRACED, "hsa-call-on-2")];
    for operation in ["hsa-call", "range", "hip-call"] {
        entries.extend([UNTRACED, TRACED, PAUSED].map(|worker| (worker, operation)));
    }
    entries.extend([KERNELS_ONLY, CALLBACKS].map(|worker| (worker, "hip-call")));
    entries.push((CALLBACKS, "hsa-call"));
    entries.extend(peers.iter().map(|(worker, _)| (*worker, "hip-call")));
    entries.extend([UNTRACED, KERNELS_ONLY].map(|worker| (worker, "hip-working-call")));
    warm_up(&mut workers, &entries, CALLS)?;
    let expected = [
        (HsaOp::SignalLoadRelaxed.into(), 2 * TURNS * CALLS),
        (HipOp::GetDevice.into(), TURNS * CALLS),
        (MarkerCoreOp::RangePushA.into(), TURNS * CALLS),
    ];
    let cost =
        Worker::checking(&mut workers, expected, |workers| contest(workers, &entries, CALLS))?;

    let floor = cost(UNTRACED, "floor").thread;
    let adds = |name: &str, worker: usize, operation: &str, with_writer: bool, target: Target| {
        let (traced, baseline) = (cost(worker, operation), cost(UNTRACED, operation).thread);
        let own = traced.thread + if with_writer { traced.tracer } else { 0.0 };
        Figure::new(name, own, Against::Floor { baseline, floor }, target)
    };
    let [one, two] =
        ["hsa-call", "hsa-call-on-2"].map(|operation| cost(TRACED, operation).usual_thread);
    let mut figures = vec![
        adds("a recorded HSA call", TRACED, "hsa-call", false, AtMost(1.3)),
        adds("a recorded HIP call", TRACED, "hip-call", false, AtMost(1.3)),
        adds("a ROCTx push and pop", TRACED, "range", false, AtMost(1.6)),
        adds("the HSA call, with the writer", TRACED, "hsa-call", true, AtMost(2.0)),
        adds("the HIP call, with the writer", TRACED, "hip-call", true, AtMost(2.0)),
        adds("the push and pop, with the writer", TRACED, "range", true, AtMost(2.5)),
        adds("an HSA call while paused", PAUSED, "hsa-call", false, AtMost(0.15)),
        adds("a HIP call while paused", PAUSED, "hip-call", false, AtMost(0.15)),
        adds("a push and pop while paused", PAUSED, "range", false, AtMost(0.3)),
        adds(
            "a HIP query, with only kernels traced",
            KERNELS_ONLY,
            "hip-call",
            false,
            AtMost(0.15),
        ),
        adds(
            "another HIP call, with only kernels traced",
            KERNELS_ONLY,
            "hip-working-call",
            false,
            AtMost(0.15),
        ),
        adds("an empty callback pair, on an HSA call", CALLBACKS, "hsa-call", false, AtMost(0.75)),
        adds("an empty callback pair, on a HIP call", CALLBACKS, "hip-call", false, AtMost(0.75)),
        times("a call on each of two threads, against one", two, one, AtMost(1.15)),
    ];
    for (worker, peer) in peers {
        let costs = [TRACED, UNTRACED, worker].map(|worker| cost(worker, "hip-call"));
        figures.push(against_peer(peer, "a HIP call", costs, 1.0, 4.0)?);
    }
    Ok(figures)
}

pub(crate) fn launches() -> Result<Vec<Figure>> {
    const PAUSED: usize = 2;
    const MARKERS_ONLY: usize = 3;
    let mut workers = vec![
        Worker::traced(Cores::One, "")?,
        Worker::untraced(Cores::One)?,
        Worker::traced(Cores::One, "--start-paused")?,
        Worker::traced(Cores::One, "--marker-trace")?,
    ];
    let (peers, peer_workers) = peers::start(Cores::One)?;
    let peers: Vec<(usize, &str)> = (workers.len()..).zip(peers).collect();
    workers.extend(peer_workers);

    let mut entries = vec![(UNTRACED, "launch"), (TRACED, "launch")];
    entries.extend(peers.iter().map(|(worker, _)| (*worker, "launch")));
    entries.extend([UNTRACED, TRACED, PAUSED, MARKERS_ONLY].map(|worker| (worker, "graph-node")));
    warm_up(&mut workers, &entries, 4 * LAUNCHES)?;
    let expected = [
        (HipOp::ModuleLaunchKernel.into(), TURNS * LAUNCHES),
        (KernelDispatchOp::Complete.into(), 2 * TURNS * LAUNCHES),
    ];
    let cost =
        Worker::checking(&mut workers, expected, |workers| contest(workers, &entries, LAUNCHES))?;

    let against_untraced = |name: &str, worker: usize, operation: &str, target: Target| {
        times(name, cost(worker, operation).thread, cost(UNTRACED, operation).thread, target)
    };
    let mut figures = vec![
        against_untraced("a launch", TRACED, "launch", AtMost(1.15)),
        against_untraced("a node of a graph", TRACED, "graph-node", AtMost(1.15)),
        against_untraced("a node of a graph while paused", PAUSED, "graph-node", Target::None),
        against_untraced(
            "a node of a graph, with only markers traced",
            MARKERS_ONLY,
            "graph-node",
            Target::None,
        ),
    ];
    for (worker, peer) in peers {
        let costs = [TRACED, UNTRACED, worker].map(|worker| cost(worker, "launch"));
        figures.push(against_peer(peer, "a launch", costs, 1.9, 1.0)?);
    }
    Ok(figures)
}

pub(crate) fn queues() -> Result<Vec<Figure>> {
    let mut workers = [Worker::traced(Cores::One, "")?, Worker::traced(Cores::One, "")?];
    let entries = [(0, "launch-among-256-queues"), (1, "launch-among-4-queues")];
    warm_up(&mut workers, &entries, 4 * LAUNCHES)?;
    let expected = [(KernelDispatchOp::Complete.into(), TURNS * LAUNCHES)];
    let cost =
        Worker::checking(&mut workers, expected, |workers| contest(workers, &entries, LAUNCHES))?;
    let [many, few] = entries.map(|(worker, operation)| cost(worker, operation).thread);
    let [queues] = workers[0].recorded([SystemOp::QueueCreate.into()])?;
    ensure!(queues >= 256, "the worker had only {queues} queues");
    Ok(vec![times("a launch with 256 queues, against one with 4", many, few, AtMost(1.05))])
}

pub(crate) fn waits() -> Result<Vec<Figure>> {
    let mut workers = [Worker::traced(Cores::Any, "")?, Worker::untraced(Cores::Any)?];
    let entries = [UNTRACED, TRACED].map(|worker| (worker, "launch-and-wait"));
    warm_up(&mut workers, &entries, WAITS)?;
    let expected = [(KernelDispatchOp::Complete.into(), TURNS * WAITS)];
    let cost =
        Worker::checking(&mut workers, expected, |workers| contest(workers, &entries, WAITS))?;
    let [traced, untraced] = [TRACED, UNTRACED].map(|worker| cost(worker, "launch-and-wait").wall);
    Ok(vec![times("launch and wait, in wall time", traced, untraced, AtMost(1.1))])
}
