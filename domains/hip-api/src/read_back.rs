//! Marking the calls in which HIP may [read a packet back](rocscope_core::read_back).

use rocscope_core::read_back::Window;
use rocscope_hip_sys::{hipGraphExec_t, hipStream_t};

use crate::table::{Table, hooks};

/// The length of the table in ROCm 7.2, which reads nothing back. The releases between that and 7.13 do
/// not either, and lose nothing by being taken to. Asking HIP for its version would start it.
const SLOTS_OF_7_2: usize = 506;

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    if table.slots.len() <= SLOTS_OF_7_2 {
        return;
    }
    hooks! { table;
        hipGraphLaunch_fn | hipGraphLaunch_spt_fn (next; graph: hipGraphExec_t, stream: hipStream_t) {
            let _window = Window::open();
            next()
        }
    }
}
