//! The time that tracing adds to calls and ranges.

use anyhow::Result;
use rocscope_plugin::{HipOp, HsaOp, MarkerCoreOp};

use crate::contest::{Contest, TRACED, TURNS, UNTRACED, warm_up};
use crate::peers;
use crate::table::Target::AtMost;
use crate::table::{Figure, Target};
use crate::worker::{Cores, Worker};

/// Four times round a thread's ring, so that each turn gives the writer the same work.
const CALLS: u64 = 1 << 17;

const PAUSED: usize = 2;
const KERNELS_ONLY: usize = 3;
const CALLBACKS: usize = 4;

/// The rows that give what a worker adds to the calling thread: a name, a worker, an operation and a target.
const ADDED: [(&str, usize, &str, Target); 11] = [
    ("a recorded HSA call", TRACED, "hsa-call", AtMost(1.3)),
    ("a recorded HIP call", TRACED, "hip-call", AtMost(1.3)),
    ("a ROCTx push and pop", TRACED, "range", AtMost(1.6)),
    ("an HSA call inside another", TRACED, "nested-hsa-call", Target::None),
    ("an HSA call while paused", PAUSED, "hsa-call", AtMost(0.15)),
    ("a HIP call while paused", PAUSED, "hip-call", AtMost(0.15)),
    ("a push and pop while paused", PAUSED, "range", AtMost(0.3)),
    ("a HIP query, with only kernels traced", KERNELS_ONLY, "hip-call", AtMost(0.15)),
    ("another HIP call, with only kernels traced", KERNELS_ONLY, "hip-working-call", AtMost(0.15)),
    ("an empty callback pair, on an HSA call", CALLBACKS, "hsa-call", AtMost(0.75)),
    ("an empty callback pair, on a HIP call", CALLBACKS, "hip-call", AtMost(0.75)),
];

/// The rows that count the writer's time too.
const WITH_WRITER: [(&str, &str, Target); 3] = [
    ("the HSA call, with the writer", "hsa-call", AtMost(2.0)),
    ("the HIP call, with the writer", "hip-call", AtMost(2.0)),
    ("the push and pop, with the writer", "range", AtMost(2.5)),
];

pub(crate) fn calls() -> Result<Vec<Figure>> {
    let mut workers = vec![
        Worker::traced(Cores::Any, "--sys-trace")?,
        Worker::untraced(Cores::Any)?,
        Worker::traced(Cores::Any, "--sys-trace --start-paused")?,
        Worker::traced(Cores::Any, "--kernel-trace")?,
        Worker::traced(Cores::Any, "--no-record --plugin ./examples/libempty_callbacks.so")?,
    ];
    let peers = peers::start(Cores::Any, &mut workers)?;

    let mut entries = vec![(UNTRACED, "floor"), (TRACED, "hsa-call-on-2")];
    for (_, worker, operation, _) in ADDED {
        entries.extend([(UNTRACED, operation), (worker, operation)]);
    }
    for operation in ["call-on-one-stream", "call-on-two-streams"] {
        entries.extend([(UNTRACED, operation), (TRACED, operation)]);
    }
    entries.extend(peers.iter().map(|(worker, _)| (*worker, "hip-call")));
    // The entries that are compared take their turns close together.
    entries.sort_by_key(|(worker, operation)| (*operation, *worker));
    entries.dedup();
    warm_up(&mut workers, &entries, CALLS)?;
    let expected = [
        (HsaOp::SignalLoadRelaxed.into(), 3 * TURNS * CALLS),
        (HipOp::GetDevice.into(), TURNS * CALLS),
        (HipOp::StreamGetFlags.into(), 2 * TURNS * CALLS),
        (MarkerCoreOp::RangePushA.into(), TURNS * CALLS),
    ];
    let run = |workers: &mut [Worker]| Contest::run(workers, &entries, CALLS);
    let contest = Worker::checking(&mut workers, expected, run)?;

    let floor = contest.thread_ns(UNTRACED, "floor");
    let mut figures = Vec::new();
    for (name, worker, operation, target) in ADDED {
        figures.push(contest.added_ns(worker, operation).in_floors(&floor, name, target));
    }
    for (name, operation, target) in WITH_WRITER {
        let untraced = contest.thread_ns(UNTRACED, operation);
        let added = contest.with_tracer_ns(TRACED, operation).less(&untraced);
        figures.push(added.in_floors(&floor, name, target));
    }
    figures.push(contest.thread_ns(TRACED, "hsa-call-on-2").times(
        &contest.thread_ns(TRACED, "hsa-call"),
        "a call on each of two threads, against one",
        AtMost(1.15),
    ));
    figures.push(contest.added_ns(TRACED, "call-on-two-streams").median_over(
        &contest.added_ns(TRACED, "call-on-one-stream"),
        "what a call adds on alternating streams, over one stream",
        AtMost(1.1),
    ));
    for peer in peers {
        figures.push(contest.against_peer(peer, ("hip-call", "a HIP call"), 1.0, 4.0)?);
    }
    Ok(figures)
}
