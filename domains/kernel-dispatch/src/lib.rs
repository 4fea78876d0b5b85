//! The domain of kernel dispatches, timed on the program's own queues with no added packet.
//!
//! The program takes slots on a write index that only we keep, and the launch's context is saved
//! then. When it rings the doorbell, each finished packet that has no completion signal is lent one,
//! in place; only then does the real write index move, so the GPU cannot have fetched the packet.
//! The times are read off the signals later, in batches.
//!
//! Each module knows only those below it:
//!
//! | Modules | Job |
//! |---|---|
//! | `hooks` | stand in for HSA's functions |
//! | `queues` | find a queue by its address, and go through those that have work |
//! | `intercept` | is the second way to reach a queue's packets |
//! | `queue` | joins the two sides of one queue |
//! | `submit`, `completion` | are the launching side and the completion side |
//! | `kernel_cache`, `post_mortem` | are what those two show to `rocscope status` |
//! | `handover`, `counters` | carry packets and counts from the one side to the other, with no lock |
//! | `in_flight`, `kernel`, `arguments`, `blit`, `dependency`, `barrier` | describe a packet on that way |
//! | `ring`, `packet`, `pool`, `known_kernel` | are the ring, its packets, the signals to lend, and the loaded kernels |

mod active_set;
mod address_map;
mod arguments;
mod barrier;
mod blit;
mod completion;
mod counters;
mod dependency;
mod filter;
mod handover;
mod hooks;
mod in_flight;
mod intercept;
mod kernel;
mod kernel_cache;
mod kernel_kind;
mod known_kernel;
mod packet;
mod pool;
mod post_mortem;
mod queue;
mod queues;
mod ring;
mod submit;

use std::time::Instant;

use rocscope_core::settings::Switches;
use rocscope_core::{Domain, RuntimeTable};
use rocscope_hsa_hooks::{Tables, runtime};
use rocscope_plugin::{KernelArgumentsOp, KernelDispatchOp, MemoryOp, Operation};

pub use crate::arguments::KernelArguments;
use crate::queues::Queues;

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::KernelDispatch;
const ENQUEUE: Operation = KernelDispatchOp::Enqueue.operation();
const COMPLETE: Operation = KernelDispatchOp::Complete.operation();
const ARGUMENTS: Operation = KernelArgumentsOp::Capture.operation();

/// Some kernels are copies, and have a record as that too.
const COPY: Operation = MemoryOp::Copy.operation();

/// Scratch events refer to the queues that are defined here.
const NEED_QUEUES: [Operation; 4] =
    [COMPLETE, ARGUMENTS, COPY, MemoryOp::ScratchAllocate.operation()];

/// The domain.
pub struct KernelDispatch;

impl Domain for KernelDispatch {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn reads_scope(&self) -> bool {
        true
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: `attach` requires the table to be live, and that no thread is calling through it.
        unsafe {
            if let Some((tables, runtime)) = Tables::of(table).zip(runtime())
                && NEED_QUEUES
                    .into_iter()
                    .chain(Dependencies.id().operations())
                    .any(|work| runtime.tracer.may_want(work))
            {
                if runtime.tracer.settings().switches.contains(Switches::INTERCEPT_QUEUES) {
                    intercept::warn_if_faulty(runtime);
                }
                // The launch path is then sure to find them made.
                Queues::of(runtime);
                hooks::install(&tables);
            }
        }
    }

    fn detach(&self, table: &str) {
        if let Some(runtime) = runtime().filter(|_| table == rocscope_hsa_hooks::TABLE) {
            queues::opening::close_all(runtime);
            pool::destroy(runtime);
        }
    }

    fn collect(&self, deadline: Instant) -> u64 {
        runtime().map_or(0, |runtime| Queues::of(runtime).collect(runtime, deadline))
    }
}

/// The domain of barriers and of graphs' launches. The queues of [`KernelDispatch`] find both.
pub struct Dependencies;

impl Domain for Dependencies {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::Dependency
    }

    fn reads_scope(&self) -> bool {
        true
    }

    unsafe fn attach(&self, _: RuntimeTable) {}
}
