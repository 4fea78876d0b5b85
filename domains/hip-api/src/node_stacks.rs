//! The call stack of each kernel node: that of the launch that was captured, or of the call that added it.
//!
//! The stacks are kept by graph until that is destroyed, and [`of_graph`] copies them out when it is
//! instantiated. The hooks on launches are installed only at a process's first capture, so a program
//! that makes none does not pay for them.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};

use rocscope_core::os::dl::MAX_COPIES;
use rocscope_core::os::lock;
use rocscope_core::{NodeStack, SymbolHash, Tracer, guarded_entry};
use rocscope_hip_sys::*;
use rustc_hash::FxHashMap;

use crate::configurations;
use crate::queries::{Queries, check, has_ended_capture, on_success};
use crate::streams::{LEGACY, PER_THREAD};
use crate::table::{Table, hooks};
use crate::topology::Topology;

/// The nodes of each graph, by its address, in the order in which they were made. A child graph's
/// kernels all have the handle of the node that holds that graph.
#[derive(Default)]
struct Registry(Mutex<FxHashMap<usize, Vec<NodeStack>>>);

static TABLES: [OnceLock<Table<'static>>; MAX_COPIES] = [const { OnceLock::new() }; MAX_COPIES];
static LAUNCH_HOOKS: [Once; MAX_COPIES] = [const { Once::new() }; MAX_COPIES];
/// While this is 0, a launch need not ask whether it was captured.
static OPEN_CAPTURES: AtomicU32 = AtomicU32::new(0);

fn with_graphs<R>(body: impl FnOnce(&mut FxHashMap<usize, Vec<NodeStack>>) -> R) -> Option<R> {
    Some(body(&mut lock(&Tracer::started()?.local::<Registry>().0)))
}

/// The stacks of a graph's kernels. No node comes before one that it depends on.
pub(crate) fn of_graph(graph: hipGraph_t, topology: &Topology) -> Vec<NodeStack> {
    let mut nodes = stored_nodes(graph).unwrap_or_default();
    if !nodes.is_empty() {
        let depths = topology.depths();
        nodes.retain(|node| depths.contains_key(&node.node));
        nodes.sort_by_key(|node| depths[&node.node]);
    }
    nodes
}

/// The same, for a graph whose topology has not been read.
///
/// # Safety
/// `graph` is a live graph of this copy of HIP.
pub(crate) unsafe fn read_graph(copy: usize, graph: hipGraph_t) -> Vec<NodeStack> {
    let has_stacks = with_graphs(|graphs| graphs.contains_key(&graph.addr())) == Some(true);
    let queries = Queries::of(copy).filter(|_| has_stacks);
    // SAFETY: the graph is live, as this function requires.
    let read = queries.and_then(|queries| unsafe { Topology::read(queries, graph) });
    read.map(|(topology, _)| of_graph(graph, &topology)).unwrap_or_default()
}

fn stored_nodes(graph: hipGraph_t) -> Option<Vec<NodeStack>> {
    with_graphs(|graphs| graphs.get(&graph.addr()).cloned())?
}

fn forget(graph: hipGraph_t) {
    with_graphs(|graphs| graphs.remove(&graph.addr()));
}

/// Gives a new kernel node the calling thread's stack.
///
/// # Safety
/// HIP has just accepted `function` as the node's kernel.
unsafe fn add_kernel(
    copy: usize,
    graph: hipGraph_t,
    node: hipGraphNode_t,
    function: *const c_void,
) -> Option<()> {
    let stack = Tracer::started()?.stack_for_later()?;
    let queries = Queries::of(copy)?;
    // SAFETY: HIP looks the address up among the host functions that have been registered.
    let mut name = unsafe { queries.get_name_by_address?(function, null_mut()) };
    if name.is_null() {
        // SAFETY: HIP takes any other kernel for a `hipFunction_t`, and has accepted this one.
        name = unsafe { queries.get_name?(function.cast_mut().cast()) };
    }
    // SAFETY: a name that is not null is a string, which lives as long as its kernel.
    let name = unsafe { CStr::from_ptr(name.as_ref()?) };
    let added = NodeStack { node: node as u64, symbol: SymbolHash::of(name.to_bytes()), stack };
    with_graphs(|graphs| {
        let nodes = graphs.entry(graph.addr()).or_default();
        // HIP may make a launch by calling another of its exports, so that we come here twice.
        nodes.pop_if(|last| last.node == added.node);
        nodes.push(added);
    })
}

/// # Safety
/// `child` is a live graph.
unsafe fn add_child(copy: usize, graph: hipGraph_t, node: hipGraphNode_t, child: hipGraph_t) {
    // SAFETY: the child is live, as this function requires.
    let kernels = unsafe { read_graph(copy, child) };
    if !kernels.is_empty() {
        let kernels = kernels.into_iter().map(|kernel| NodeStack { node: node as u64, ..kernel });
        with_graphs(|graphs| graphs.entry(graph.addr()).or_default().extend(kernels));
    }
}

/// # Safety
/// HIP has just made `node` of these parameters.
#[allow(non_upper_case_globals)]
unsafe fn add_any(
    copy: usize,
    graph: hipGraph_t,
    node: hipGraphNode_t,
    given: &hipGraphNodeParams,
) {
    // SAFETY: the type says which member of the union is valid, and HIP has accepted that member.
    unsafe {
        match given.type_ {
            hipGraphNodeTypeKernel => {
                add_kernel(copy, graph, node, given.__bindgen_anon_1.kernel.func);
            }
            hipGraphNodeTypeGraph => {
                add_child(copy, graph, node, given.__bindgen_anon_1.graph.graph)
            }
            // No other node launches a kernel of the program's.
            _ => {}
        }
    }
}

/// # Safety
/// HIP has just made `clone` of `original`.
unsafe fn add_clone(copy: usize, clone: hipGraph_t, original: hipGraph_t) -> Option<()> {
    forget(clone);
    let find_in_clone = Queries::of(copy)?.find_in_clone?;
    // SAFETY: the original is live.
    let mut nodes = unsafe { read_graph(copy, original) };
    for node in &mut nodes {
        let mut cloned = null_mut();
        // SAFETY: HIP has just listed the node as the original's, and the function writes one handle.
        check(unsafe { find_in_clone(&mut cloned, node.node as hipGraphNode_t, clone) })?;
        node.node = cloned as u64;
    }
    with_graphs(|graphs| graphs.entry(clone.addr()).or_default().extend(nodes))
}

/// The graph that a stream is being captured into, and the node that was captured last, if any was.
fn capture_of(copy: usize, stream: hipStream_t) -> Option<(hipGraph_t, Option<hipGraphNode_t>)> {
    // The default stream is never captured, and asking about it during a capture is an error.
    if stream.is_null() || stream == LEGACY {
        return None;
    }
    let query = Queries::of(copy)?.get_capture_info?;
    let mut status = hipStreamCaptureStatusNone;
    let mut graph = null_mut();
    let mut nodes = null();
    let mut count = 0;
    // SAFETY: HIP looks the stream up among its live ones, and writes only to our locals.
    check(unsafe { query(stream, &mut status, &mut 0, &mut graph, &mut nodes, &mut count) })?;
    if status != hipStreamCaptureStatusActive {
        return None;
    }
    // SAFETY: the list has `count` handles, and is valid until the stream's next call.
    Some((graph, (count == 1).then(|| unsafe { *nodes })))
}

/// In a function whose name ends in `_spt`, a null stream is the thread's own.
fn or_per_thread(stream: hipStream_t) -> hipStream_t {
    if stream.is_null() { PER_THREAD } else { stream }
}

/// `new_graph_of` is the stream, unless the program has given the capture a graph of its own.
fn begin_capture<const COPY: usize>(new_graph_of: Option<hipStream_t>) -> Option<()> {
    OPEN_CAPTURES.fetch_add(1, Relaxed);
    if !Tracer::started()?.wants_stacks() {
        return None;
    }
    let table = TABLES[COPY].get()?;
    LAUNCH_HOOKS[COPY].call_once(|| install_launches::<COPY>(table));
    // The graph of a capture that has failed is gone without a call, and this may have its address.
    let (graph, _) = capture_of(COPY, new_graph_of?)?;
    forget(graph);
    Some(())
}

fn after_end_capture(status: hipError_t) -> hipError_t {
    if has_ended_capture(status) {
        // A capture that began before we were attached has not been counted.
        let _ = OPEN_CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
    status
}

/// # Safety
/// `launch` calls HIP's function. If that succeeds, `read` gives its stream and its kernel.
#[inline(always)]
unsafe fn capture_launch<F>(
    copy: usize,
    launch: impl FnOnce() -> hipError_t,
    read: impl FnOnce() -> (hipStream_t, *const F),
) -> hipError_t {
    if OPEN_CAPTURES.load(Relaxed) == 0 {
        return launch();
    }
    std::hint::cold_path();
    on_success(launch(), || {
        let (stream, function) = read();
        let (graph, node) = capture_of(copy, stream)?;
        // SAFETY: the launch has succeeded, so HIP has accepted the function.
        unsafe { add_kernel(copy, graph, node?, function.cast()) }
    })
}

pub(crate) fn install<const COPY: usize>(table: &Table<'static>) {
    TABLES[COPY].get_or_init(|| table.clone());
    hooks! { table;
        hipStreamBeginCapture_fn (next; stream: hipStream_t, mode: hipStreamCaptureMode) {
            on_success(next(), || begin_capture::<COPY>(Some(stream)))
        }
        hipStreamBeginCapture_spt_fn (next; stream: hipStream_t, mode: hipStreamCaptureMode) {
            on_success(next(), || begin_capture::<COPY>(Some(or_per_thread(stream))))
        }
        hipStreamBeginCaptureToGraph_fn (
            next; stream: hipStream_t, graph: hipGraph_t, after: *const hipGraphNode_t,
            edges: *const hipGraphEdgeData, count: usize, mode: hipStreamCaptureMode
        ) { on_success(next(), || begin_capture::<COPY>(None)) }
        hipStreamEndCapture_fn | hipStreamEndCapture_spt_fn (
            next; stream: hipStream_t, graph: *mut hipGraph_t
        ) { after_end_capture(next()) }

        hipGraphCreate_fn (next; graph: *mut hipGraph_t, flags: u32) {
            // SAFETY: on success, HIP has written through `graph`.
            on_success(next(), || forget(unsafe { *graph }))
        }
        hipGraphClone_fn (next; clone: *mut hipGraph_t, original: hipGraph_t) {
            // SAFETY: on success, HIP has written a clone of `original` through `clone`.
            on_success(next(), || unsafe { add_clone(COPY, *clone, original) })
        }
        hipGraphDestroy_fn (next; graph: hipGraph_t) {
            // We forget the address before the call. After it, another thread may get the same one.
            guarded_entry(|| forget(graph));
            next()
        }

        hipGraphAddKernelNode_fn (
            next; node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
            count: usize, parameters: *const hipKernelNodeParams
        ) {
            // SAFETY: on success, HIP has read `parameters` and written through `node`.
            on_success(next(), || unsafe { add_kernel(COPY, graph, *node, (*parameters).func) })
        }
        hipGraphAddChildGraphNode_fn (
            next; node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
            count: usize, child: hipGraph_t
        ) {
            // SAFETY: on success, `child` is live and HIP has written through `node`.
            on_success(next(), || unsafe { add_child(COPY, graph, *node, child) })
        }
        hipGraphAddNode_fn (
            next; node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
            count: usize, parameters: *mut hipGraphNodeParams
        ) {
            // SAFETY: on success, HIP has read `parameters` and written through `node`.
            on_success(next(), || unsafe { add_any(COPY, graph, *node, &*parameters) })
        }
        hipGraphDestroyNode_fn (next; node: hipGraphNode_t) {
            guarded_entry(|| {
                with_graphs(|graphs| {
                    for nodes in graphs.values_mut() {
                        nodes.retain(|kept| kept.node != node as u64);
                    }
                })
            });
            next()
        }
    }
}

/// Other threads may be calling through the table. Each slot changes in a single store.
fn install_launches<const COPY: usize>(table: &Table<'_>) {
    type Arguments = *mut *mut c_void;
    macro_rules! launches {
        ($( $($field:ident)|+ ($($argument:ident: $type:ty),*) => $stream:expr, $function:expr; )*) => {
            hooks! { table; $( $($field)|+ (next; $($argument: $type),*) {
                // SAFETY: each row names its function's stream and kernel. A configuration is read only
                // after HIP has read it too.
                unsafe { capture_launch(COPY, next, || ($stream, $function)) }
            } )* }
        };
    }
    launches! {
        hipLaunchKernel_fn (
            function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t
        ) => stream, function;
        hipLaunchKernel_spt_fn (
            function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t
        ) => or_per_thread(stream), function;
        hipLaunchCooperativeKernel_fn (
            function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: u32, stream: hipStream_t
        ) => stream, function;
        hipLaunchCooperativeKernel_spt_fn (
            function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: u32, stream: hipStream_t
        ) => or_per_thread(stream), function;
        hipExtLaunchKernel_fn (
            function: *const c_void, grid: dim3, block: dim3, arguments: Arguments,
            shared_bytes: usize, stream: hipStream_t, start: hipEvent_t, stop: hipEvent_t, flags: i32
        ) => stream, function;
        hipLaunchKernelExC_fn (
            configuration: *const hipLaunchConfig_t, function: *const c_void, arguments: Arguments
        ) => (*configuration).stream, function;
        hipDrvLaunchKernelEx_fn (
            configuration: *const HIP_LAUNCH_CONFIG, function: hipFunction_t, arguments: Arguments,
            extra: Arguments
        ) => (*configuration).hStream, function.cast_const();
        hipModuleLaunchKernel_fn (
            function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: Arguments,
            extra: Arguments
        ) => stream, function.cast_const();
        hipModuleLaunchCooperativeKernel_fn (
            function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: Arguments
        ) => stream, function.cast_const();
        hipHccModuleLaunchKernel_fn (
            function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Arguments,
            extra: Arguments, start: hipEvent_t, stop: hipEvent_t
        ) => stream, function.cast_const();
        hipExtModuleLaunchKernel_fn (
            function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
            block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Arguments,
            extra: Arguments, start: hipEvent_t, stop: hipEvent_t, flags: u32
        ) => stream, function.cast_const();
    }
    hooks! { table;
        hipLaunchByPtr_fn (next; function: *const c_void) {
            let stream = configurations::next_stream();
            // SAFETY: the launch takes that stream, and this kernel.
            unsafe { capture_launch(COPY, next, || (stream, function)) }
        }
    }
}
