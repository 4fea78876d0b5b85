//! The program under measurement, the same whether it is traced or not.
//!
//! Each line of its input is an operation's name and a count. It does the operation that many times,
//! and answers with an [`Answer`]. An operation is prepared when it is first asked for.

mod calls;
mod compiled;
mod launches;
mod roctracer;
mod usage;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::mem::ManuallyDrop;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use rocscope_bench::Answer;

/// Does something so many times, and returns the nanoseconds of CPU time that count.
type Operation = Box<dyn FnMut(u64) -> Result<u64>>;

fn prepare(name: &str) -> Result<Operation> {
    match name {
        "floor" => Ok(calls::floor()),
        "hsa-call" => calls::hsa_call(1),
        "hsa-call-on-2" => calls::hsa_call(2),
        "hsa-call-on-8" => calls::hsa_call(8),
        "nested-hsa-call" => calls::nested_hsa_call(),
        "hip-call" => calls::hip_call(),
        "hip-working-call" => calls::hip_working_call(),
        "jittered-calls" => calls::jittered(),
        "range" => calls::range(),
        "distinct-ranges" => calls::distinct_ranges(),
        "range-on-new-thread" => calls::range_on_new_thread(),
        "launch" => launches::in_bursts(),
        "launch-among-4-queues" => launches::among_queues(4),
        "launch-among-256-queues" => launches::among_queues(256),
        "graph-node" => launches::in_graphs(),
        "launch-and-wait" => launches::each_waited_for(),
        "launch-unwaited" => launches::never_waited_for(),
        "jittered-launches" => launches::jittered(),
        "plain-launch" => compiled::in_bursts("launch_on_two_streams"),
        "deep-launch" => compiled::in_bursts("launch_at_depth_30"),
        "plain-graph-node" => compiled::in_bursts("launch_graph_nodes"),
        "plain-launch-and-wait" => compiled::each_waited_for(),
        "plain-launch-on-4" => compiled::launch_on_four_threads(),
        "call-on-one-stream" => compiled::call_on_streams(1),
        "call-on-two-streams" => compiled::call_on_streams(2),
        "ring-for-each" => compiled::backlog("ring_for_each"),
        "wait-for-each-copy" => compiled::backlog("wait_for_each_copy"),
        "nothing" => Ok(Box::new(|_| Ok(0))),
        _ => bail!("there is no operation {name:?}"),
    }
}

fn main() -> Result<()> {
    let roctracer = roctracer::start_if_asked()?;
    let mut operations: HashMap<String, Operation> = HashMap::new();
    for request in io::stdin().lines() {
        let request = request?;
        let (name, count) = request.split_once(' ').context("a request is a name and a count")?;
        let operation = match operations.entry(name.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(prepare(name)?),
        };
        let began = Instant::now();
        let thread_ns = operation(count.parse()?)?;
        let wall_ns = began.elapsed().as_nanos() as u64;
        let peer_records = roctracer.as_ref().map_or(Ok(0), roctracer::Roctracer::records)?;
        let (tracer_ns, peak_bytes) = (usage::tracers_time()?, usage::peak_memory()?);
        println!("{}", Answer { thread_ns, wall_ns, tracer_ns, peak_bytes, peer_records });
    }
    // The runtime may be gone by the time that their destructors would run.
    std::mem::forget(operations);
    Ok(())
}

/// Loads a library as if the program were linked to it, and returns the program's own scope, in
/// which a preloaded tracer's symbols come first.
fn link(library: &str) -> Result<Library> {
    // SAFETY: loading runs ROCm's initialisers, which ask nothing of the program.
    let loaded = unsafe { Library::open(Some(library), RTLD_NOW | RTLD_GLOBAL) }?;
    let _never_closed = ManuallyDrop::new(loaded);
    Ok(Library::this())
}
