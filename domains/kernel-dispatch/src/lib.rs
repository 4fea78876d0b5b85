//! The domain of kernel dispatches, timed on the program's own queues with no added packet.
//!
//! The program takes slots on a write index that only we keep, and the launch's context is saved
//! then. When it rings the doorbell, each finished packet that has no completion signal is lent one,
//! in place; only then does the real write index move, so the GPU cannot have fetched the packet.
//! The times are read off the signals later, in batches.

mod harvest;
mod harvester;
mod hooks;
mod packet;
mod pool;
mod queues;
mod submit;
mod timing;

use std::time::{Duration, Instant};

use rocscope_core::{Domain, RuntimeTable};
use rocscope_hsa_hooks::{Tables, runtime};
use rocscope_plugin::{KernelDispatchOp, Operation, Record};

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::KernelDispatch;
const ENQUEUE: Operation = KernelDispatchOp::Enqueue.operation();
const COMPLETE: Operation = KernelDispatchOp::Complete.operation();

/// How long an exiting process waits for kernels that its program did not wait for.
const EXIT_PATIENCE: Duration = Duration::from_millis(100);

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
        // SAFETY: the caller vouches for the table, and that no thread is calling through it.
        unsafe {
            if let Some((tables, runtime)) = Tables::of(table).zip(runtime())
                && runtime.tracer.may_want(COMPLETE)
            {
                hooks::install(&tables);
            }
        }
    }

    fn detach(&self, table: &str) {
        if let Some(runtime) = runtime().filter(|_| table == rocscope_hsa_hooks::TABLE) {
            self.finish();
            queues::all().for_each(|queue| queue.close(runtime, || ()));
            pool::destroy(runtime);
        }
    }

    fn replay(&self, each: &mut dyn FnMut(Record<'_>)) {
        if runtime().is_some() {
            queues::all().filter_map(|queue| queue.definition()).for_each(each);
        }
    }

    fn collect(&self, deadline: Instant) -> u64 {
        runtime().map_or(0, |runtime| harvest::all_finished(runtime, deadline))
    }

    fn finish(&self) {
        let deadline = Instant::now() + EXIT_PATIENCE;
        while self.collect(deadline) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
