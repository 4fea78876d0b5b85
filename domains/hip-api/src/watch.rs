//! Lets the domain of a library that is built on HIP watch the launches that the library makes.
//!
//! Such a library does not say which kernels a call became, or whether they ran or were captured into
//! a graph. Its domain sets a [`Watcher`], which hears of each launch and of each graph's life. The
//! hooks run inside the wrappers, so the thread's correlation id is then that of the HIP call.
//!
//! The first copy of HIP gets these hooks only once there is a watcher, so other processes do not pay
//! for them.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, fence};

use rocscope_core::guarded_entry;
use rocscope_hip_sys::*;
use rustc_hash::FxHashSet;

use crate::queries::{Queries, check};
use crate::streams;
use crate::table::{Table, hooks};

/// What a domain is told. Streams, graphs and nodes are known by their addresses, and executable
/// graphs count as graphs. Each method runs in a guard.
pub trait Watcher: Sync {
    /// Whether any launch could matter now. It runs outside a guard, after every launch.
    fn expects_launches(&self) -> bool;

    /// A kernel was launched on this stream, or captured from it.
    fn kernel_launched(&self, hip: Hip, kernel: Kernel, stream: usize);

    /// A graph was made, changed or destroyed.
    fn graph_changed(&self, hip: Hip, change: GraphChange);

    /// This graph is about to be launched on this stream.
    fn launching_graph(&self, graph: usize, stream: usize);

    /// That launch has returned.
    fn graph_launched(&self, has_succeeded: bool);
}

/// Something that happened to a graph.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum GraphChange {
    /// The capture with this id has ended. What it captured is in the graph, unless it failed.
    Captured { capture: u64, graph: Option<usize> },
    /// One graph now has just the nodes of another: it is its clone, its instance, or was updated.
    Copied { from: usize, to: usize },
    /// A copy of one graph has become a node of another.
    Nested { child: usize, parent: usize, node: usize },
    /// The graph is about to be destroyed.
    Destroyed { graph: usize },
}

/// The kernel of a launch that has just succeeded, and its arguments.
#[derive(Clone, Copy)]
pub struct Kernel {
    handle: KernelHandle,
    /// A pointer to each argument, or null if they are in `extra`.
    arguments: *mut *mut c_void,
    /// Pairs of a key and a value, or null.
    extra: *mut *mut c_void,
}

impl Kernel {
    fn by_address(function: *const c_void, arguments: *mut *mut c_void) -> Self {
        Self { handle: KernelHandle::HostFunction(function), arguments, extra: null_mut() }
    }

    fn in_module(
        function: hipFunction_t,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Self {
        Self { handle: KernelHandle::ModuleFunction(function), arguments, extra }
    }

    /// The first 8 bytes of its arguments.
    ///
    /// # Safety
    /// The kernel's first parameter is at least that large, and the watcher has not returned yet.
    pub unsafe fn first_word(self) -> Option<u64> {
        /// `HIP_LAUNCH_PARAM_BUFFER_POINTER`, which HIP requires to be the first key.
        const BUFFER_KEY: usize = 1;
        // SAFETY: HIP has just read the same lists, and the argument that they lead to.
        unsafe {
            let first = match (self.arguments.as_ref(), self.extra.as_ref()) {
                (Some(first), _) => *first,
                (None, Some(key)) if key.addr() == BUFFER_KEY => *self.extra.add(1),
                (None, _) => return None,
            };
            Some(first.cast::<u64>().read_unaligned())
        }
    }
}

#[derive(Clone, Copy)]
enum KernelHandle {
    HostFunction(*const c_void),
    ModuleFunction(hipFunction_t),
}

/// A capture that is under way.
#[derive(Clone, Copy)]
pub struct Capture {
    /// Tells it from the process's other captures.
    pub id: u64,
    /// The node that the stream's next work will follow. After a launch, that is the kernel's.
    pub last_node: usize,
}

/// A copy of HIP, to ask questions of. See [`crate::queries`] for when that is harmless.
#[derive(Clone, Copy)]
pub struct Hip(&'static Queries);

impl Hip {
    /// The process's HIP, unless it has several.
    pub fn only() -> Option<Self> {
        Queries::of(0).filter(|_| Queries::of(1).is_none()).map(Self)
    }

    /// The calling thread's device.
    pub fn device(self) -> Option<u32> {
        self.0.current_device()?.try_into().ok()
    }

    /// Whether the symbol of a kernel that was just launched on this stream passes the test.
    pub fn is_named(self, kernel: Kernel, stream: usize, test: fn(&str) -> bool) -> bool {
        let symbol = || {
            // SAFETY: HIP has just accepted both handles, and keeps the name while the kernel exists.
            unsafe {
                let symbol = match kernel.handle {
                    KernelHandle::HostFunction(function) => {
                        self.0.get_name_by_address?(function, stream as hipStream_t)
                    }
                    KernelHandle::ModuleFunction(function) => self.0.get_name?(function),
                };
                CStr::from_ptr(symbol.as_ref()?).to_str().ok()
            }
        };
        symbol().is_some_and(test)
    }

    /// The capture that a stream is part of.
    pub fn capture(self, stream: usize) -> Option<Capture> {
        let mut status = hipStreamCaptureStatusNone;
        let mut id = 0;
        let mut graph = null_mut();
        let mut nodes: *const hipGraphNode_t = std::ptr::null();
        let mut count = 0;
        let stream = stream as hipStream_t;
        // SAFETY: HIP looks the stream up before it dereferences it, and the pointers are to locals.
        // It gives a list of `count` nodes, which holds until the stream's next call.
        unsafe {
            let get_info = self.0.get_capture_info?;
            check(get_info(stream, &mut status, &mut id, &mut graph, &mut nodes, &mut count))?;
            let last_node = if count == 0 || nodes.is_null() { 0 } else { nodes.read().addr() };
            (status == hipStreamCaptureStatusActive).then_some(Capture { id, last_node })
        }
    }

    /// Whether one node of a graph can only run after another. The search goes back breadth first, so
    /// it is short when the answer is yes and the nodes are close.
    pub fn follows(self, later: usize, earlier: usize) -> bool {
        let mut seen = FxHashSet::default();
        let mut generation = vec![later];
        while !generation.is_empty() {
            let parents = generation.iter().flat_map(|node| self.dependencies(*node)).flatten();
            generation =
                parents.map(|node| node.addr()).filter(|node| seen.insert(*node)).collect();
            if generation.contains(&earlier) {
                return true;
            }
        }
        false
    }

    fn dependencies(self, node: usize) -> Option<Vec<hipGraphNode_t>> {
        let get_dependencies = self.0.get_dependencies.filter(|_| node != 0)?;
        let node = node as hipGraphNode_t;
        let mut count = 0;
        // SAFETY: HIP looks the node up before it dereferences it. With no list, it gives the count.
        check(unsafe { get_dependencies(node, null_mut(), &mut count) })?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            // SAFETY: the list has room for `count` nodes.
            check(unsafe { get_dependencies(node, nodes.as_mut_ptr(), &mut count) })?;
        }
        Some(nodes)
    }
}

/// The id by which records refer to the stream at this address.
pub fn stream_id(stream: usize) -> u64 {
    let stream = stream as hipStream_t;
    if stream.is_null() || stream == streams::LEGACY { 0 } else { streams::id_at(stream as u64) }
}

static WATCHER: OnceLock<&'static dyn Watcher> = OnceLock::new();
/// The slots inside the wrappers of the first copy of HIP.
static INNER_SLOTS: OnceLock<&'static [AtomicPtr<()>]> = OnceLock::new();

/// Sets the process's one watcher.
pub fn set_watcher(watcher: &'static dyn Watcher) {
    if WATCHER.set(watcher).is_ok() {
        install_if_ready();
    }
}

/// Has the first copy's hooks put into these slots as soon as there is a watcher.
pub(crate) fn install_late(inner_slots: &'static [AtomicPtr<()>]) {
    if INNER_SLOTS.set(inner_slots).is_ok() {
        install_if_ready();
    }
}

/// One thread sets `WATCHER` and loads `INNER_SLOTS`, and another does the reverse. The fence makes at
/// least one of them see both. If both do, they store the same values.
fn install_if_ready() {
    fence(SeqCst);
    if let Some(slots) = INNER_SLOTS.get().filter(|_| WATCHER.get().is_some()) {
        // A mismatched slot has no wrapper, so its inner slot is empty and gets no hook.
        install::<0>(&Table { slots, mismatched: Vec::new() });
    }
}

fn tell(copy: usize, message: impl FnOnce(&dyn Watcher, Hip)) {
    if let Some((watcher, queries)) = WATCHER.get().zip(Queries::of(copy)) {
        guarded_entry(|| message(*watcher, Hip(queries)));
    }
}

#[inline(always)]
fn launch(
    copy: usize,
    kernel: Kernel,
    stream: hipStream_t,
    next: impl FnOnce() -> hipError_t,
) -> hipError_t {
    let status = next();
    if status == hipSuccess && WATCHER.get().is_some_and(|watcher| watcher.expects_launches()) {
        tell(copy, |watcher, hip| watcher.kernel_launched(hip, kernel, stream.addr()));
    }
    status
}

fn launch_graph(
    copy: usize,
    graph: hipGraphExec_t,
    stream: hipStream_t,
    next: impl FnOnce() -> hipError_t,
) -> hipError_t {
    tell(copy, |watcher, _| watcher.launching_graph(graph.addr(), stream.addr()));
    let status = next();
    tell(copy, |watcher, _| watcher.graph_launched(status == hipSuccess));
    status
}

/// Tells of a change if the call has succeeded. Only then is `change` called.
fn changed(copy: usize, status: hipError_t, change: impl FnOnce() -> GraphChange) -> hipError_t {
    if status == hipSuccess {
        tell(copy, |watcher, hip| watcher.graph_changed(hip, change()));
    }
    status
}

/// # Safety
/// If the status is success, HIP has just written a graph through `to`.
unsafe fn copied<T>(
    copy: usize,
    status: hipError_t,
    from: hipGraph_t,
    to: *mut *mut T,
) -> hipError_t {
    // SAFETY: the closure runs only if the call has succeeded.
    changed(copy, status, || GraphChange::Copied { from: from.addr(), to: unsafe { *to }.addr() })
}

/// # Safety
/// If `next` succeeds, it writes a graph through `graph`.
unsafe fn end_capture(
    copy: usize,
    stream: hipStream_t,
    graph: *mut hipGraph_t,
    next: impl FnOnce() -> hipError_t,
) -> hipError_t {
    let mut capture = None;
    tell(copy, |_, hip| capture = hip.capture(stream.addr()));
    let status = next();
    if let Some(Capture { id: capture, .. }) = capture {
        // SAFETY: the pointer is read only if the call has succeeded.
        let graph = (status == hipSuccess && !graph.is_null()).then(|| unsafe { *graph }.addr());
        tell(copy, |watcher, hip| {
            watcher.graph_changed(hip, GraphChange::Captured { capture, graph })
        });
    }
    status
}

/// The null stream of a function that ends in `_spt` is the thread's own.
fn or_per_thread(stream: hipStream_t) -> hipStream_t {
    if stream.is_null() { streams::PER_THREAD } else { stream }
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipLaunchKernel_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: *mut *mut c_void,
            shared_bytes: usize, stream: hipStream_t
        ) { launch(COPY, Kernel::by_address(function, arguments), stream, next) }
        hipExtLaunchKernel_fn (
            next; function: *const c_void, grid: dim3, block: dim3, arguments: *mut *mut c_void,
            shared_bytes: usize, stream: hipStream_t, start: hipEvent_t, stop: hipEvent_t, flags: i32
        ) { launch(COPY, Kernel::by_address(function, arguments), stream, next) }
        hipModuleLaunchKernel_fn (
            next; function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
            block_z: u32, shared_bytes: u32, stream: hipStream_t, arguments: *mut *mut c_void,
            extra: *mut *mut c_void
        ) { launch(COPY, Kernel::in_module(function, arguments, extra), stream, next) }
        hipLaunchKernelExC_fn (
            next; config: *const hipLaunchConfig_t, function: *const c_void, arguments: *mut *mut c_void
        ) {
            // SAFETY: HIP too reads the configuration unless it is null.
            let stream = unsafe { config.as_ref() }.map_or(null_mut(), |config| config.stream);
            launch(COPY, Kernel::by_address(function, arguments), stream, next)
        }
        hipDrvLaunchKernelEx_fn (
            next; config: *const HIP_LAUNCH_CONFIG, function: hipFunction_t, arguments: *mut *mut c_void,
            extra: *mut *mut c_void
        ) {
            // SAFETY: HIP too reads the configuration unless it is null.
            let stream = unsafe { config.as_ref() }.map_or(null_mut(), |config| config.hStream);
            launch(COPY, Kernel::in_module(function, arguments, extra), stream, next)
        }

        hipGraphLaunch_fn (next; graph: hipGraphExec_t, stream: hipStream_t) {
            launch_graph(COPY, graph, stream, next)
        }
        hipGraphLaunch_spt_fn (next; graph: hipGraphExec_t, stream: hipStream_t) {
            launch_graph(COPY, graph, or_per_thread(stream), next)
        }
        hipStreamEndCapture_fn (next; stream: hipStream_t, graph: *mut hipGraph_t) {
            // SAFETY: the function writes its graph there.
            unsafe { end_capture(COPY, stream, graph, next) }
        }
        hipStreamEndCapture_spt_fn (next; stream: hipStream_t, graph: *mut hipGraph_t) {
            // SAFETY: the function writes its graph there.
            unsafe { end_capture(COPY, or_per_thread(stream), graph, next) }
        }

        hipGraphClone_fn (next; clone: *mut hipGraph_t, source: hipGraph_t) {
            // SAFETY: the function writes its graph there.
            unsafe { copied(COPY, next(), source, clone) }
        }
        hipGraphInstantiate_fn (
            next; instance: *mut hipGraphExec_t, source: hipGraph_t, failed: *mut hipGraphNode_t,
            log: *mut std::ffi::c_char, log_bytes: usize
        ) {
            // SAFETY: the function writes its graph there.
            unsafe { copied(COPY, next(), source, instance) }
        }
        hipGraphInstantiateWithFlags_fn (next; instance: *mut hipGraphExec_t, source: hipGraph_t, flags: u64) {
            // SAFETY: the function writes its graph there.
            unsafe { copied(COPY, next(), source, instance) }
        }
        hipGraphInstantiateWithParams_fn (
            next; instance: *mut hipGraphExec_t, source: hipGraph_t, parameters: *mut hipGraphInstantiateParams
        ) {
            // SAFETY: the function writes its graph there.
            unsafe { copied(COPY, next(), source, instance) }
        }
        hipGraphExecUpdate_fn (
            next; instance: hipGraphExec_t, source: hipGraph_t, failed: *mut hipGraphNode_t,
            result: *mut hipGraphExecUpdateResult
        ) { changed(COPY, next(), || GraphChange::Copied { from: source.addr(), to: instance.addr() }) }

        hipGraphAddChildGraphNode_fn (
            next; node: *mut hipGraphNode_t, parent: hipGraph_t, dependencies: *const hipGraphNode_t,
            count: usize, child: hipGraph_t
        ) {
            changed(COPY, next(), || {
                // SAFETY: the call has succeeded, so it has written its node there.
                let node = unsafe { *node }.addr();
                GraphChange::Nested { child: child.addr(), parent: parent.addr(), node }
            })
        }
        hipGraphAddNode_fn (
            next; node: *mut hipGraphNode_t, parent: hipGraph_t, dependencies: *const hipGraphNode_t,
            count: usize, parameters: *mut hipGraphNodeParams
        ) {
            let status = next();
            // SAFETY: a call that has succeeded has read the parameters and written its node. The
            // node's type says which member of the union is in use.
            unsafe {
                if status != hipSuccess || (*parameters).type_ != hipGraphNodeTypeGraph {
                    return status;
                }
                let child = (*parameters).__bindgen_anon_1.graph.graph.addr();
                let node = (*node).addr();
                changed(COPY, status, || GraphChange::Nested { child, parent: parent.addr(), node })
            }
        }

        // These tell before the call. After it, another thread may be given the same address at once.
        hipGraphDestroy_fn (next; graph: hipGraph_t) {
            changed(COPY, hipSuccess, || GraphChange::Destroyed { graph: graph.addr() });
            next()
        }
        hipGraphExecDestroy_fn (next; graph: hipGraphExec_t) {
            changed(COPY, hipSuccess, || GraphChange::Destroyed { graph: graph.addr() });
            next()
        }
    }
}
