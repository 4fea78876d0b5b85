//! Hooks on the calls in which HIP may [read a packet back](rocscope_core::read_back) from its queue.

use rocscope_core::read_back::Window;
use rocscope_hip_sys::{hipGraphExec_t, hipStream_t};

use crate::table::{Table, hooks};

/// The length of the table in ROCm 7.2, which reads nothing back. We go by the length because asking
/// HIP for its version would start it. Later releases before 7.13 read nothing back either, but the
/// hook does them no harm.
const SLOTS_IN_7_2: usize = 506;

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    if table.slots.len() <= SLOTS_IN_7_2 {
        return;
    }
    hooks! { table;
        hipGraphLaunch_fn | hipGraphLaunch_spt_fn (next; graph: hipGraphExec_t, stream: hipStream_t) {
            let _window = Window::open();
            next()
        }
    }
}
