//! Deaths with much work in flight, or after much has finished.

use std::os::unix::process::ExitStatusExt;

use rocscope_plugin::{Domain, KernelDispatchOp};
use rocscope_tests::{CommandExt, Outcome, Scenario, program};

fn killed(scenario: &str) -> Outcome {
    let backlogs = Scenario::new(program("survival/backlogs.c")).words(scenario);
    let outcome =
        backlogs.args([program("survival/many_kernels.cl")]).kernel_times("*=1us").finish();
    assert_eq!(outcome.status.signal(), Some(libc::SIGKILL), "{}", *outcome);
    outcome
}

#[test]
fn only_the_unfinished_kernels_are_named_after_more_have_finished_than_the_board_holds() {
    let outcome = killed("many_kernels");
    let [finished] = outcome.numbers()[0];
    assert!(finished > 2048);
    assert_eq!(outcome.trace().count(KernelDispatchOp::Complete), finished);
    assert_eq!(outcome.trace().unfinished_in(Domain::KernelDispatch), 3);
    let status = outcome.sandbox.rocscope("status rocscope-out").run().stdout;
    assert!(status.contains("launch 3 of from_module is unfinished"), "{status}");
    assert_eq!(status.matches("launch 3 of ").count(), 3, "{status}");
    assert!(!status.contains("launch 2 of "), "{status}");
}

#[test]
fn a_copy_that_was_waited_for_is_recorded_though_a_hundred_earlier_ones_are_stuck() {
    let outcome = killed("overtaking_copy");
    let copies = outcome.trace().copies();
    assert_eq!(Vec::from_iter(copies.iter().map(|(_, copy)| copy.bytes)), [2]);
    assert_eq!(outcome.trace().unfinished_in(Domain::Memory), 100);
}
