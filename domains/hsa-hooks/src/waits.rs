//! The moments at which finished work is collected at once, and is not left for our own thread.

use rocscope_core::guarded_entry;
use rocscope_core::read_back;
use rocscope_hsa_sys::*;

use crate::runtime::runtime;
use crate::signals;

crate::hooks! { fn install;
    // Once a wait has returned, the work that it waited for is in the trace, however the process ends.
    core[hsa_signal_wait_relaxed_fn, hsa_signal_wait_scacquire_fn] (
        next; signal: hsa_signal_t, condition: hsa_signal_condition_t, value: hsa_signal_value_t,
        timeout: u64, state: hsa_wait_state_t
    ) -> hsa_signal_value_t {
        read_back::release();
        // SAFETY: the arguments are the program's own.
        let value = unsafe { next(signal, condition, value, timeout, state) };
        if let Some(runtime) = runtime() {
            guarded_entry(|| {
                signals::note_awaited(signal);
                runtime.tracer.collect_after_wait();
            });
        }
        value
    }
}
