//! Executable graphs: their ids, their launches, and the nodes that the program disables.

use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_core::{GraphLaunch, GraphNumbers, Scope, Tracer, guarded, guarded_entry};
use rocscope_hip_sys::{
    hipError_t, hipGraph_t, hipGraphExec_t, hipGraphInstantiateParams, hipGraphNode_t, hipSuccess,
};
use rocscope_plugin::{KernelDispatchOp, MemoryOp};
use rustc_hash::FxBuildHasher;

use crate::table::{Queries, Table, hooks};
use crate::topology::Shape;

#[derive(Default)]
struct Graphs {
    by_address: DashMap<u64, Graph, FxBuildHasher>,
    last_id: AtomicU32,
}

#[derive(Default)]
struct Graph {
    /// It is 0 until the first launch.
    id: u32,
    launches: u64,
    numbers: Arc<GraphNumbers>,
    shape: Shape,
}

fn graphs() -> Option<&'static Graphs> {
    Tracer::started().map(Tracer::local)
}

/// Says that the work of the call is the next launch of the graph at this address.
#[inline(never)]
pub(crate) fn launch(scope: Scope, address: u64) {
    guarded(|| {
        let Some(graphs) = graphs() else { return };
        let mut graph = graphs.by_address.entry(address).or_default();
        if graph.id == 0 {
            graph.id = graphs.last_id.fetch_add(1, Relaxed) + 1;
        }
        graph.launches += 1;
        scope.set_graph(GraphLaunch::new(graph.numbers.clone(), graph.id, graph.launches));
    });
}

/// The shape is read now because the program may change or destroy `source` afterwards.
///
/// # Safety
/// If the status is success, HIP has just made an executable graph of `source`, and written it to
/// `executable`.
unsafe fn add_after(
    status: hipError_t,
    copy: usize,
    executable: *mut hipGraphExec_t,
    source: hipGraph_t,
) -> hipError_t {
    let add = || {
        let tracer = Tracer::started()?;
        let work = [KernelDispatchOp::Complete.into(), MemoryOp::Copy.into()];
        if status != hipSuccess || !work.into_iter().any(|work| tracer.may_want(work)) {
            return None;
        }
        // SAFETY: the call has succeeded, so both graphs exist.
        let (address, (shape, fill_starts)) =
            unsafe { (*executable as u64, Shape::read(Queries::of(copy)?, source)?) };
        let numbers = Arc::new(GraphNumbers::new(fill_starts));
        graphs()?.by_address.insert(address, Graph { id: 0, launches: 0, numbers, shape })
    };
    guarded_entry(|| drop(add()));
    status
}

fn set_enabled(address: u64, node: u64, is_enabled: bool) {
    let Some(graph) = graphs().and_then(|graphs| graphs.by_address.get(&address)) else { return };
    if let Some((index, kind)) = graph.shape.find(node) {
        graph.numbers.set_enabled(kind, node, is_enabled, || graph.shape.window(index, kind));
    }
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipGraphInstantiate_fn (
            next; executable: *mut hipGraphExec_t, source: hipGraph_t, failed: *mut hipGraphNode_t,
            log: *mut c_char, log_bytes: usize
        ) {
            // SAFETY: the function writes its graph there.
            unsafe { add_after(next(), COPY, executable, source) }
        }
        hipGraphInstantiateWithFlags_fn (next; executable: *mut hipGraphExec_t, source: hipGraph_t, flags: u64) {
            // SAFETY: the function writes its graph there.
            unsafe { add_after(next(), COPY, executable, source) }
        }
        hipGraphInstantiateWithParams_fn (
            next; executable: *mut hipGraphExec_t, source: hipGraph_t, parameters: *mut hipGraphInstantiateParams
        ) {
            // SAFETY: the function writes its graph there.
            unsafe { add_after(next(), COPY, executable, source) }
        }

        hipGraphNodeSetEnabled_fn (next; graph: hipGraphExec_t, node: hipGraphNode_t, is_enabled: u32) {
            let status = next();
            if status == hipSuccess {
                guarded_entry(|| set_enabled(graph as u64, node as u64, is_enabled != 0));
            }
            status
        }

        hipGraphExecDestroy_fn (next; graph: hipGraphExec_t) {
            // Before the call: after it, another thread may be given the same address at once.
            guarded_entry(|| drop(graphs().map(|graphs| graphs.by_address.remove(&(graph as u64)))));
            next()
        }
    }
}
