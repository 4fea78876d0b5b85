//! Memory that the program maps for itself. The scenarios check the bytes.

use rocscope_gpu_sim_interface::journal::Kind;

use crate::scenario::{hip, hsa};

#[test]
fn hsa_mappings_of_one_buffer_show_the_same_bytes() {
    let (_, journal) = hsa("virtual_memory").pass_untraced();
    assert!(journal.has_transfer(Kind::Copy, 4 << 20));
    assert!(journal.of(Kind::NotPerformed).is_empty());
}

#[test]
fn hip_buffers_keep_their_bytes_when_mapped_elsewhere() {
    hip("virtual_memory").pass_untraced();
}
