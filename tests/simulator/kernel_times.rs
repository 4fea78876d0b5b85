//! Kernel times that depend on the grid, or vary.

use std::collections::BTreeSet;

use rocscope_gpu_sim_interface::SEED_VARIABLE;

use crate::scenario::hsa;

/// The times of 100 kernels of 512 workgroups of 64, and of one that is twice as wide.
fn durations(times: &str, seed: &str) -> Vec<u64> {
    let (_, journal) = hsa("grids").kernel_times(times).env(SEED_VARIABLE, seed).pass_untraced();
    journal.kernels().iter().map(|row| row.end.unwrap() - row.start).collect()
}

#[test]
fn a_time_can_grow_with_the_grid() {
    assert_eq!(durations("*=1us+10ns/workgroup", "")[99..], [6120, 11240]);
    assert_eq!(durations("*=2.5ns/item", "")[99..], [81920, 163_840]);
}

#[test]
fn times_vary_within_their_spread_and_repeat_with_their_seed() {
    let [first, again, other] = ["7", "7", "8"].map(|seed| durations("*=100us~20%", seed));
    assert_eq!(first, again);
    assert_ne!(first, other);
    let distinct = BTreeSet::from_iter(first);
    assert!(distinct.len() > 90);
    assert!((80_000..85_000).contains(distinct.first().unwrap()), "{distinct:?}");
    assert!((115_000..=120_000).contains(distinct.last().unwrap()), "{distinct:?}");
}
