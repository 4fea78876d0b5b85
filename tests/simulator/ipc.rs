//! IPC handles, between two processes and within one. The scenarios check the bytes.

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_tests::Program;

use crate::scenario::{hsa, hsa_built};

/// ROCr asks the driver for a handle when this is 1, and passes a descriptor when it is 0.
const LEGACY_MODE: &str = "HSA_ENABLE_IPC_MODE_LEGACY";

#[test]
fn memory_is_shared_in_both_of_rocrs_ways() {
    for mode in ["1", "0"] {
        for scenario in [hsa("ipc"), hsa_built("ipc", Program::on_current_rocr)] {
            let (_, journal) = scenario.gpus(2).env(LEGACY_MODE, mode).pass_untraced();
            assert_eq!(journal.of(Kind::NotPerformed).first(), None);
        }
    }
}

#[test]
fn freed_memory_keeps_no_descriptor_and_its_handle_is_refused() {
    hsa_built("stale_ipc_handle", Program::on_current_rocr).env(LEGACY_MODE, "1").pass_untraced();
}
