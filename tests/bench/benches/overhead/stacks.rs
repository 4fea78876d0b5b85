//! What `--stacks` adds to a launch that is made under 30 frames, from one of 64 stacks at random.

use anyhow::{Result, ensure};
use rocscope_plugin::{KernelDispatchOp, StackOp};

use crate::contest::{Contest, TURNS, warm_up};
use crate::table::Figure;
use crate::table::Target::AtMost;
use crate::worker::{Cores, Worker};

const OPERATION: &str = "deep-launch";
const LAUNCHES: u64 = 3_000;
const STACKS: u64 = 64;

pub(crate) fn stacks() -> Result<Vec<Figure>> {
    let mut workers = [Worker::traced(Cores::One, "--stacks")?, Worker::traced(Cores::One, "")?];
    let entries = [(0, OPERATION), (1, OPERATION)];
    warm_up(&mut workers, &entries, LAUNCHES)?;
    let contest = Contest::run(&mut workers, &entries, LAUNCHES)?;
    let [with_flag, without] = entries.map(|(worker, _)| contest.thread_ns(worker, OPERATION));

    let [kernels, stacks] =
        workers[0].recorded([KernelDispatchOp::Complete.into(), StackOp::Stack.into()])?;
    ensure!(kernels == (TURNS + 1) * LAUNCHES, "the trace has {kernels} kernels");
    ensure!(stacks >= STACKS, "the trace has only {stacks} stacks");
    let [bytes_with_flag, bytes_without] = workers.each_mut().map(log_bytes);
    let added_bytes = (bytes_with_flag? - bytes_without?) / kernels as f64;

    let added_ns = with_flag.less(&without).median();
    Ok(vec![
        Figure::new("--stacks adds to a launch at a depth of 30", added_ns, "ns", AtMost(1000.0))
            .beside(format!("on {:.0} ns", without.median())),
        Figure::new("--stacks adds to the disk for a launch", added_bytes, "bytes", AtMost(8.0)),
    ])
}

fn log_bytes(worker: &mut Worker) -> Result<f64> {
    worker.finish()?;
    let mut reader = worker.reader()?;
    reader.read(|_| ())?;
    Ok(reader.log_bytes()? as f64)
}
