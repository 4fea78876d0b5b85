//! The operations that launch kernels.

use anyhow::Result;
use rocscope_demo::hip::{Gpu, Kernel, Stream};

use crate::Operation;
use crate::usage::{Jitter, cpu_time};

/// Kernels between synchronizes. A burst fits in the queue, so no launch waits for room.
const BURST: u64 = 500;
const GRAPH_NODES: u64 = 100;

/// The benchmark gives the simulator a time for each of these.
const SOURCE: &str = "__global__ void bench_kernel() {} __global__ void bench_gemm() {}
    __global__ void bench_norm() {} __global__ void bench_sum() {} __global__ void bench_long() {}";

struct Launcher {
    stream: Stream,
    kernels: [Kernel; 5],
}

impl Launcher {
    fn new() -> Result<Self> {
        thread_local!(static COMPILED: std::cell::Cell<Option<[Kernel; 5]>> = const { std::cell::Cell::new(None) });
        let gpu = Gpu::open()?;
        let names = [c"bench_kernel", c"bench_gemm", c"bench_norm", c"bench_sum", c"bench_long"];
        let kernels = COMPILED.get().map_or_else(|| gpu.compile(SOURCE, names), Ok)?;
        COMPILED.set(Some(kernels));
        Ok(Self { stream: gpu.stream()?, kernels })
    }

    #[inline]
    fn launch(&self, kernel: usize, blocks: u32) -> Result<()> {
        // SAFETY: the kernels have no parameters and touch no memory.
        unsafe { self.stream.launch(self.kernels[kernel], [blocks, 1], [64, 1], []) }
    }

    /// Times `launch`, which makes `each` kernels, until there are `count`.
    fn bursts(&self, count: u64, each: u64, mut launch: impl FnMut() -> Result<()>) -> Result<u64> {
        in_bursts_of(count, |size| {
            let nanoseconds = cpu_time(size / each, &mut launch)?;
            self.stream.synchronize()?;
            Ok(nanoseconds)
        })
    }
}

/// Has `burst` launch `count` kernels in all, and adds up its times. It is given each burst's size.
pub(crate) fn in_bursts_of(count: u64, burst: impl FnMut(u64) -> Result<u64>) -> Result<u64> {
    let sizes = (0..count).step_by(BURST as usize).map(|done| (count - done).min(BURST));
    sizes.map(burst).sum()
}

pub(crate) fn in_bursts() -> Result<Operation> {
    let launcher = Launcher::new()?;
    Ok(Box::new(move |count| launcher.bursts(count, 1, || launcher.launch(0, 1))))
}

/// Gives the process this many hardware queues, each of which has been used, and returns a launcher
/// on the last of them.
fn last_of(queues: usize) -> Result<Launcher> {
    let used = || {
        let launcher = Launcher::new()?;
        launcher.launch(0, 1)?;
        launcher.stream.synchronize().map(|()| launcher)
    };
    for _ in 1..queues {
        std::mem::forget(used()?);
    }
    used()
}

pub(crate) fn among_queues(queues: usize) -> Result<Operation> {
    let launcher = last_of(queues)?;
    Ok(Box::new(move |count| launcher.bursts(count, 1, || launcher.launch(0, 1))))
}

pub(crate) fn in_graphs() -> Result<Operation> {
    let launcher = Launcher::new()?;
    let nodes = || (0..GRAPH_NODES).try_for_each(|_| launcher.launch(0, 1));
    let graph = launcher.stream.capture(nodes)?;
    Ok(Box::new(move |count| {
        launcher.bursts(count, GRAPH_NODES, || launcher.stream.replay(&graph))
    }))
}

pub(crate) fn each_waited_for() -> Result<Operation> {
    let launcher = Launcher::new()?;
    let both = move || launcher.launch(0, 1).and_then(|()| launcher.stream.synchronize());
    Ok(Box::new(move |count| cpu_time(count, &both)))
}

/// The kernel runs for long enough that the tracer has slowed its pace by the end.
pub(crate) fn never_waited_for() -> Result<Operation> {
    let launcher = Launcher::new()?;
    Ok(Box::new(move |count| cpu_time(count, || launcher.launch(4, 1))))
}

/// Four kernels of different lengths and eight sizes, in no order and at uneven intervals.
pub(crate) fn jittered() -> Result<Operation> {
    let (launcher, mut jitter) = (Launcher::new()?, Jitter::new());
    Ok(Box::new(move |count| {
        launcher.bursts(count, 1, || {
            jitter.pause();
            launcher.launch(jitter.below(4) as usize, 13 << jitter.below(8))
        })
    }))
}
