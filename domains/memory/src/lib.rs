//! The domain of memory: asynchronous copies, allocations, and queues' scratch memory.
//!
//! All three are seen at HSA's level, so they are the same whether a program uses HIP, OpenMP or HSA
//! itself. HIP also makes some copies with kernels of its own. Only the kernel-dispatch domain sees
//! those, so that domain writes their records.

mod allocations;
mod copies;
mod profiling;
mod scratch;

use std::time::Instant;

use rocscope_core::{Domain, RuntimeTable};
use rocscope_hsa_hooks::{Tables, runtime};
use rocscope_plugin::{DependencyOp, KernelDispatchOp, MemoryOp};

use crate::copies::InFlight;

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Memory;

/// The domain of memory.
pub struct Memory;

impl Domain for Memory {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn reads_scope(&self) -> bool {
        true
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: `Domain::attach` requires a live table of its name, as `Tables::of` does.
        let Some(tables) = (unsafe { Tables::of(table) }) else { return };
        let Some(runtime) = runtime() else { return };
        let wants_copies = runtime.tracer.may_want(MemoryOp::Copy.into());
        let times_copies =
            wants_copies || runtime.tracer.may_want(DependencyOp::GraphLaunch.into());
        // SAFETY: each of these requires that no thread is calling through the tables yet, which
        // `Domain::attach` requires too.
        unsafe {
            // A graph's copies take up node numbers, so its kernels need them counted too.
            if times_copies || runtime.tracer.may_want(KernelDispatchOp::Complete.into()) {
                copies::install(&tables);
            }
            if times_copies {
                profiling::enable(runtime, &tables);
            }
            // A copy needs the allocations to find the owner of virtual memory.
            if wants_copies || runtime.tracer.may_want(MemoryOp::Allocate.into()) {
                allocations::install(&tables);
            }
            if runtime.tracer.may_want(MemoryOp::ScratchAllocate.into()) {
                scratch::install(&tables);
            }
        }
    }

    fn detach(&self, table: &str) {
        if table == rocscope_hsa_hooks::TABLE
            && let Some(runtime) = runtime()
        {
            InFlight::of(runtime).abandon_all(runtime);
            allocations::forget_all();
        }
    }

    fn collect(&self, deadline: Instant) -> u64 {
        runtime().map_or(0, |runtime| InFlight::of(runtime).collect(runtime, deadline))
    }

    fn collect_after_wait(&self, deadline: Instant) {
        if let Some(runtime) = runtime() {
            InFlight::of(runtime).collect_after_wait(runtime, deadline);
        }
    }
}
