//! What a client of our `librocprofiler-sdk` adds, with no stored trace.

use anyhow::{Context, Result, ensure};
use rocscope_tests::Program;

use crate::contest::{Contest, TURNS, UNTRACED, warm_up};
use crate::table::Figure;
use crate::table::Target::AtMost;
use crate::worker::{Cores, Worker};

const CALLS: u64 = 1 << 17;
const LAUNCHES: u64 = 3_000;

/// The SDK's numbers for HIP's calls, and for the records of kernels.
const HIP_RUNTIME_API: u32 = 5;
const KERNEL_DISPATCH: u32 = 11;

pub(crate) fn calls() -> Result<Vec<Figure>> {
    const BUFFERED: usize = 0;
    const CALLED_BACK: usize = 2;
    let mut workers = [
        with_client(Cores::Any, "RECORDS", HIP_RUNTIME_API)?,
        Worker::untraced(Cores::Any)?,
        with_client(Cores::Any, "CALLBACKS", HIP_RUNTIME_API)?,
    ];
    let mut entries = vec![(UNTRACED, "floor")];
    entries.extend([BUFFERED, UNTRACED, CALLED_BACK].map(|worker| (worker, "hip-call")));
    warm_up(&mut workers, &entries, CALLS)?;
    let contest = Contest::run(&mut workers, &entries, CALLS)?;
    check_events(&mut workers[BUFFERED], TURNS * CALLS)?;
    check_events(&mut workers[CALLED_BACK], 2 * TURNS * CALLS)?;

    let floor = contest.thread_ns(UNTRACED, "floor");
    let adds = |worker, name, floors| {
        contest.added_ns(worker, "hip-call").in_floors(&floor, name, AtMost(floors))
    };
    Ok(vec![
        adds(BUFFERED, "a HIP call in an SDK client's buffer", 3.0),
        adds(CALLED_BACK, "an SDK client's empty callback pair", 1.5),
    ])
}

pub(crate) fn launches() -> Result<Vec<Figure>> {
    const BUFFERED: usize = 0;
    let mut workers =
        [with_client(Cores::One, "RECORDS", KERNEL_DISPATCH)?, Worker::untraced(Cores::One)?];
    let entries = [(UNTRACED, "launch"), (BUFFERED, "launch")];
    warm_up(&mut workers, &entries, 4 * LAUNCHES)?;
    let contest = Contest::run(&mut workers, &entries, LAUNCHES)?;
    check_events(&mut workers[BUFFERED], (TURNS + 4) * LAUNCHES)?;

    let [untraced, buffered] = entries.map(|(worker, launch)| contest.thread_ns(worker, launch));
    Ok(vec![buffered.times(&untraced, "a launch in an SDK client's buffer", AtMost(1.3))])
}

/// A worker with `bench/sdk_tool.c`, which takes this service of this kind.
fn with_client(cores: Cores, service: &str, kind: u32) -> Result<Worker> {
    let client = Program::new("bench/sdk_tool.c").flag("-O2").flag(format!("-D{service}={kind}"));
    let client = client.shared_library().build();
    Worker::traced(cores, &format!("--no-record --serve-sdk --preload={}", client.display()))
}

/// Ends a worker, whose client must have been given every event that was timed.
fn check_events(worker: &mut Worker, timed: u64) -> Result<()> {
    worker.finish()?;
    let printed = worker.errors();
    let (_, count) = printed.rsplit_once("events: ").with_context(|| printed.clone())?;
    let count: u64 = count.lines().next().unwrap_or_default().parse()?;
    ensure!(count >= timed, "the client had {count} events, of {timed} that were timed");
    Ok(())
}
