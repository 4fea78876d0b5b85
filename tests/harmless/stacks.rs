//! First events on a stack of 16 KiB.

use rocscope_plugin::{HsaOp, MarkerCoreOp};
use rocscope_tests::probe_flag;

use crate::{scenario, with_and_without_plugin};

#[test]
fn a_fiber_may_have_the_first_marker_of_a_process_or_a_thread_and_may_exit() {
    for scenario in with_and_without_plugin(|| scenario("fibers.c", "markers")) {
        let (_, trace) = scenario.pass();
        assert_eq!(trace.count(MarkerCoreOp::MarkA), 2 * 20_000);
    }
}

#[test]
fn a_fiber_may_start_hsa_and_make_a_threads_first_call() {
    for flag in ["--args".into(), probe_flag("blocking")] {
        let fiber = scenario("fibers.c", "hsa").gpus(1).flag(flag);
        let (_, trace) = fiber.flags("--sys-trace --kernel-include-regex=(a|b)+c{2,9}").pass();
        assert_eq!(trace.count(HsaOp::SystemGetInfo), 1);
    }
}
