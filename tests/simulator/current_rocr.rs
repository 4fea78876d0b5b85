//! What only AMD's current ROCr asks of the driver.

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_tests::Program;

use crate::scenario::hsa_built;

#[test]
fn it_maps_virtual_memory_with_no_request_refused() {
    let (_, journal) = hsa_built("virtual_memory", Program::on_current_rocr).pass_untraced();
    assert!(journal.has_transfer(Kind::Copy, 4 << 20));
    assert_eq!(journal.of(Kind::NotPerformed).first(), None);
}

#[test]
fn it_makes_a_queue_on_a_copy_engine() {
    let (_, journal) = hsa_built("copy_engine_queue", Program::on_current_rocr).pass_untraced();
    let queue = journal.of(Kind::SdmaQueueCreated).last().unwrap().queue;
    assert!(journal.of(Kind::QueueDestroyed).iter().any(|row| row.queue == queue));
}
