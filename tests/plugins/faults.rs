//! A GPU's faults, which the simulator injects: the event, and what `status` says of it.

use std::os::unix::process::ExitStatusExt;

use rocscope_gpu_sim_interface::CRASH_VARIABLE;
use rocscope_tests::{CommandExt, Outcome, Scenario};

use crate::probe::{misuse, raw_launches, replayer};

#[track_caller]
fn crashed(program: Scenario, crash: &str) -> Outcome {
    let outcome = program.env(CRASH_VARIABLE, crash).probe("faults").finish();
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome}");
    outcome
}

#[track_caller]
fn assert_status_has(outcome: &Outcome, parts: &[&str]) {
    let status = outcome.sandbox.rocscope("status rocscope-out").run().success();
    for part in parts {
        assert!(status.stdout.contains(part), "no {part:?} in {status}");
    }
}

#[test]
fn a_memory_fault_reaches_plugins_before_the_abort_and_status_names_the_allocation() {
    let run = crashed(misuse("crash_in_live"), "crash=fault");
    let block = run.value("block");
    let expected = format!("memory fault at {block} in [\"crash\"]");
    assert_eq!([run.value("fault called back"), run.value("fault recorded")], [&expected; 2]);
    let replay = replayer(&run.sandbox, &["faults"]).run().success();
    assert_eq!(replay.value("fault recorded"), expected);

    let fault = format!("GPU 0 had a memory fault at {block}");
    let holder = format!("that page is in the allocation of 4194304 bytes at {block}");
    assert_status_has(&run, &[&fault, &holder, "in flight: crash on queue "]);
    // The launcher says the same at once.
    run.line_with(&holder);
}

#[test]
fn status_names_the_allocation_that_last_held_the_page() {
    let run = crashed(misuse("crash_in_freed"), "crash=fault+8192");
    let holder =
        format!("was last held by the allocation of 4194304 bytes at {}", run.value("block"));
    assert_status_has(&run, &[&holder, "      freed "]);
}

#[test]
fn the_kernels_in_flight_are_known_with_no_stored_trace() {
    let run = crashed(misuse("crash_in_live").flag("--no-record"), "crash=fault");
    assert!(run.value("fault called back").ends_with(" in [\"crash\"]"), "{run}");
}

#[test]
fn a_queue_error_is_reported_before_hips_own_callback_runs() {
    let run = crashed(misuse("crash_in_live"), "crash=trap");
    assert_eq!(run.value("fault called back"), "queue error at NULL in [\"crash\"]");
    assert_status_has(&run, &["had a queue error (HSA_STATUS_ERROR_EXCEPTION", "in flight: crash"]);
}

#[test]
fn a_queue_with_no_callback_ends_as_it_does_untraced() {
    let trap = "from_module=trap";
    let (untraced, _) = raw_launches().env(CRASH_VARIABLE, trap).finish_untraced();
    let traced = crashed(raw_launches().flag("-q"), trap);
    assert_eq!(traced.value("fault recorded"), "queue error at NULL in [\"from_module\"]");
    assert_eq!(untraced.status.signal(), Some(libc::SIGABRT), "{untraced}");
    let after_address = |stderr: &str| Some(stderr.split_once(" inactivated ")?.1.to_owned());
    assert_eq!(after_address(&traced.stderr).unwrap(), after_address(&untraced.stderr).unwrap());
}
