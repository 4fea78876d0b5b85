//! The domain of memory: asynchronous copies, allocations, and queues' scratch memory.
//!
//! HIP makes some copies with kernels of its own. Only kernel-dispatch sees those, so it writes
//! their records.

mod allocations;
mod copies;
mod profiling;
mod scratch;

use std::time::Instant;

use rocscope_core::{Domain, RuntimeTable};
use rocscope_hsa_hooks::{Tables, runtime};
use rocscope_plugin::{KernelDispatchOp, MemoryOp};

use crate::copies::InFlight;

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Memory;

/// The domain.
pub struct Memory;

impl Domain for Memory {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn reads_scope(&self) -> bool {
        true
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table, and that no thread is calling through it.
        unsafe {
            let Some((tables, runtime)) = Tables::of(table).zip(runtime()) else { return };
            let wants_copies = runtime.tracer.may_want(MemoryOp::Copy.into());
            // Copies count among a graph's nodes, whether or not they are traced.
            if wants_copies || runtime.tracer.may_want(KernelDispatchOp::Complete.into()) {
                copies::install(&tables);
            }
            if wants_copies {
                profiling::switch_on(runtime, &tables);
            }
            if wants_copies || runtime.tracer.may_want(MemoryOp::Allocate.into()) {
                allocations::install(&tables);
            }
            if runtime.tracer.may_want(MemoryOp::ScratchAllocate.into()) {
                scratch::install(&tables);
            }
        }
    }

    fn detach(&self, table: &str) {
        if let Some(runtime) = runtime().filter(|_| table == rocscope_hsa_hooks::TABLE) {
            InFlight::of(runtime).abandon_all(runtime);
            allocations::forget_all();
        }
    }

    fn collect(&self, deadline: Instant) -> u64 {
        runtime().map_or(0, |runtime| InFlight::of(runtime).collect(runtime, deadline))
    }
}
