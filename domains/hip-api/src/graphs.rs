//! Executable graphs: their ids, their launches, and the nodes that the program disables.
//!
//! A packet does not say which node of a graph it is. Core numbers a launch's kernels and copies by
//! their order instead. A disabled node would shift the later numbers, so we read each graph's
//! [`Topology`], and tell core where in the order a disabled node can be.

use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_core::{
    GraphLaunch, GraphNumbers, LaunchThread, Scope, Tracer, graph_span, guarded, guarded_entry,
    is_wanted,
};
use rocscope_hip_sys::{
    hipError_t, hipGraph_t, hipGraphExec_t, hipGraphExecUpdateResult, hipGraphInstantiateParams,
    hipGraphNode_t, hipStream_t, hipSuccess,
};
use rocscope_plugin::{DependencyOp, KernelDispatchOp, MemoryOp};
use rustc_hash::FxBuildHasher;

use crate::node_stacks;
use crate::queries::{Queries, on_success};
use crate::table::{Table, hooks};
use crate::topology::Topology;

#[derive(Default)]
struct Registry {
    by_address: DashMap<usize, Graph, FxBuildHasher>,
    last_id: AtomicU32,
}

#[derive(Default)]
struct Graph {
    /// A graph gets its id at its first launch.
    id: Option<u32>,
    launches: u64,
    numbers: Arc<GraphNumbers>,
    topology: Topology,
}

fn registry() -> Option<&'static Registry> {
    Tracer::started().map(Tracer::local)
}

/// Marks the work of the current call as the next launch of this graph.
#[inline(never)]
pub(crate) fn begin_launch(scope: Scope, executable: hipGraphExec_t) {
    guarded(|| {
        let Some(registry) = registry() else { return };
        let mut graph = registry.by_address.entry(executable.addr()).or_default();
        let id = *graph.id.get_or_insert_with(|| registry.last_id.fetch_add(1, Relaxed) + 1);
        graph.launches += 1;
        scope.set_graph(|| GraphLaunch::new(graph.numbers.clone(), id, graph.launches));
    });
}

/// Reads the topology at once, because the program may change or destroy `source` afterwards.
///
/// # Safety
/// If the status is success, `source` is a live graph and `executable` points to its new instance.
unsafe fn after_instantiate(
    status: hipError_t,
    copy: usize,
    executable: *mut hipGraphExec_t,
    source: hipGraph_t,
) -> hipError_t {
    let register = || {
        let tracer = Tracer::started()?;
        let is_needed = tracer.may_want(KernelDispatchOp::Complete.into())
            || tracer.may_want(MemoryOp::Copy.into())
            || tracer.may_want(DependencyOp::HostFunction.into());
        if status != hipSuccess || !is_needed {
            return None;
        }
        // SAFETY: the status is success, so `source` is a live graph.
        let (topology, fill_starts) = unsafe { Topology::read(Queries::of(copy)?, source) }?;
        // SAFETY: the status is success, so `executable` is valid.
        let address = unsafe { *executable }.addr();
        let stacks = node_stacks::of_graph(source, &topology);
        let numbers = GraphNumbers::new(fill_starts, stacks);
        let numbers = Arc::new(numbers.with_host_nodes(topology.has_host_nodes()));
        registry()?.by_address.insert(address, Graph { id: None, launches: 0, numbers, topology });
        Some(())
    };
    guarded_entry(register);
    status
}

/// The nodes now stand for the calls that made those of `source`.
///
/// # Safety
/// `source` is a live graph.
unsafe fn update(copy: usize, executable: hipGraphExec_t, source: hipGraph_t) -> Option<()> {
    let numbers = registry()?.by_address.get(&executable.addr())?.numbers.clone();
    // SAFETY: the graph is live, as this function requires.
    let stacks = unsafe { node_stacks::read_graph(copy, source) };
    // A program may update before each launch, so a visitor's permit would cost too much.
    numbers.set_stacks(LaunchThread::current()?.permit(), stacks);
    Some(())
}

fn set_enabled(executable: hipGraphExec_t, node: hipGraphNode_t, is_enabled: bool) -> Option<()> {
    let graph = registry()?.by_address.get(&executable.addr())?;
    let (index, kind) = graph.topology.find(node)?;
    let positions = || graph.topology.possible_positions(index, kind);
    let permit = Tracer::started()?.bias().visitor();
    graph.numbers.set_enabled(permit, kind, node as u64, is_enabled, positions);
    Some(())
}

fn forget(executable: hipGraphExec_t) {
    if let Some(registry) = registry() {
        registry.by_address.remove(&executable.addr());
    }
}

/// Installs the hook that gives a launch its record. It runs inside the wrapper, where the call has its id.
pub(crate) fn install_span<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipGraphLaunch_fn | hipGraphLaunch_spt_fn (next; executable: hipGraphExec_t, stream: hipStream_t) {
            if !is_wanted(DependencyOp::GraphLaunch.into()) {
                return next();
            }
            let launch = guarded_entry(graph_span::begin).flatten();
            let status = next();
            if let Some(launch) = launch {
                guarded_entry(|| graph_span::end_call(launch, status == hipSuccess));
            }
            status
        }
    }
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipGraphInstantiate_fn (
            next; executable: *mut hipGraphExec_t, source: hipGraph_t, failed: *mut hipGraphNode_t,
            log: *mut c_char, log_bytes: usize
        ) {
            // SAFETY: on success, HIP has instantiated `source` and written through `executable`.
            unsafe { after_instantiate(next(), COPY, executable, source) }
        }
        hipGraphInstantiateWithFlags_fn (next; executable: *mut hipGraphExec_t, source: hipGraph_t, flags: u64) {
            // SAFETY: on success, HIP has instantiated `source` and written through `executable`.
            unsafe { after_instantiate(next(), COPY, executable, source) }
        }
        hipGraphInstantiateWithParams_fn (
            next; executable: *mut hipGraphExec_t, source: hipGraph_t, parameters: *mut hipGraphInstantiateParams
        ) {
            // SAFETY: on success, HIP has instantiated `source` and written through `executable`.
            unsafe { after_instantiate(next(), COPY, executable, source) }
        }

        hipGraphExecUpdate_fn (
            next; executable: hipGraphExec_t, source: hipGraph_t, failed: *mut hipGraphNode_t,
            result: *mut hipGraphExecUpdateResult
        ) {
            // SAFETY: on success, HIP has just read `source`.
            on_success(next(), || unsafe { update(COPY, executable, source) })
        }

        hipGraphNodeSetEnabled_fn (next; executable: hipGraphExec_t, node: hipGraphNode_t, is_enabled: u32) {
            on_success(next(), || set_enabled(executable, node, is_enabled != 0))
        }

        hipGraphExecDestroy_fn (next; executable: hipGraphExec_t) {
            // We forget the address before the call. After it, another thread may get the same one.
            guarded_entry(|| forget(executable));
            next()
        }
    }
}
