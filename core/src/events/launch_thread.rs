//! The calling thread, as a domain that launches GPU work sees it.

use std::sync::Arc;

use rocscope_plugin::Operation;

use super::origin::{Origin, PendingOrigin, begin_work};
use crate::bias::Permit;
use crate::graph::GraphLaunch;
use crate::tracer::thread::Thread;

/// The calling thread's state. A hook finds it once, and passes it down. The caller is in a guard.
#[derive(Clone, Copy)]
pub struct LaunchThread(&'static Thread);

impl LaunchThread {
    /// The calling thread. There is none only in a process that has no tracer.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        Thread::current().map(Self)
    }

    /// The thread's Linux id.
    pub fn id(self) -> u32 {
        self.0.id()
    }

    /// The thread's right to take [biased](crate::bias) locks and numbers.
    #[inline(always)]
    pub fn permit(self) -> Permit {
        self.0.permit()
    }

    /// Begins to [capture](crate::Origin::capture) the origin of a kernel, which is named after the
    /// innermost range under `--kernel-rename`. A kernel that no one wants still has an origin if later
    /// kernels are known by their order, as a graph's and a worker's are.
    ///
    /// This may run plugin code, so the caller holds no lock.
    #[inline(always)]
    pub fn begin_origin(self, operations: &[Operation]) -> Option<PendingOrigin> {
        PendingOrigin::of_launch(self.0, operations)
    }

    /// The graph launch that the thread is making. If `spare` is that launch it is taken, which saves an
    /// atomic increment.
    #[inline(always)]
    pub fn graph_launch(self, spare: &mut Option<Arc<GraphLaunch>>) -> Option<Arc<GraphLaunch>> {
        self.0.graphs().with_current(|launch| {
            spare.take_if(|spare| Arc::ptr_eq(spare, launch)).unwrap_or_else(|| launch.clone())
        })
    }

    /// Gives the thread's stack to a stored launch that has none, unless the user wants no stacks. Returns
    /// false if this thread is no longer making that launch, or never was.
    pub fn add_stack(self, origin: &mut Origin) -> bool {
        origin.add_stack(self.0)
    }

    /// Enters this many pieces of stored work in the ledger as unfinished.
    #[inline(always)]
    pub fn begin_work(self, operation: Operation, count: u64) {
        begin_work(self.0, operation, count);
    }
}
