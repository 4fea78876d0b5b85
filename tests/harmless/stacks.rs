//! First events on a stack of 16 KiB.

use rocscope_plugin::{HsaOp, MarkerCoreOp};

use crate::run::{Run, probe, scenario};

#[test]
fn a_fiber_may_have_the_first_marker_of_a_process_or_a_thread_and_may_exit() {
    for flags in [&[][..], &[&probe("blocking")[..]]] {
        let trace = Run::passing(flags, &scenario("fibers.c", "markers")).trace();
        assert_eq!(trace.count(MarkerCoreOp::MarkA), 2 * 20_000);
    }
}

#[test]
fn a_fiber_may_start_hsa_and_make_a_threads_first_call() {
    for flag in ["--args", &probe("blocking")] {
        let flags = ["--simulate", "--sys-trace", "--kernel-include-regex=(a|b)+c{2,9}", flag];
        let trace = Run::passing(&flags, &scenario("fibers.c", "hsa")).trace();
        assert_eq!(trace.count(HsaOp::SystemGetInfo), 1);
    }
}
