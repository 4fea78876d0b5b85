//! The HSA functions that we stand in for: every way to make, fill and ring a queue.

mod creation;
mod indices;

use rocscope_hsa_hooks::Tables;

/// # Safety
/// No thread is calling through the tables yet.
pub(crate) unsafe fn install(tables: &Tables) {
    rocscope_core::read_back::release_with(indices::release_held_packets);
    // SAFETY: the caller's promise is what both need.
    unsafe {
        creation::install(tables);
        indices::install(tables);
    }
}
