//! However a program ends, what it had finished is in the trace.

use std::os::unix::process::ExitStatusExt;

use rocscope_plugin::Domain;
use rocscope_tests::Scenario;
use rocscope_tests::queue_method::Method;
use rocscope_tests::scenarios::{hip, hsa};

#[track_caller]
fn assert_loses_no_kernel(program: Scenario, launched: u32) {
    let (_, trace) = program.pass();
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 0);
    assert!(trace.widths().into_iter().eq(1..=launched), "{} kernels", trace.kernels().len());
    trace.assert_matches_journal();
}

#[test]
fn returning_straight_after_a_synchronize_loses_no_kernel() {
    assert_loses_no_kernel(hip("immediate_exit device return"), 3000);
}

#[test]
fn exiting_with_no_handlers_straight_after_a_synchronize_loses_no_kernel() {
    for synchronize in ["device", "stream", "event"] {
        assert_loses_no_kernel(hip(&format!("immediate_exit {synchronize} _exit")), 3000);
    }
}

#[test]
fn that_holds_too_when_no_calls_are_traced() {
    assert_loses_no_kernel(hip("immediate_exit stream _exit").flags("--kernel-trace"), 3000);
    let methods = [Method::InPlace, Method::Intercept];
    for method in methods.into_iter().filter(|method| method.bears_a_full_ring()) {
        assert_loses_no_kernel(
            hsa("immediate_exit").flags("--kernel-trace").flags(method.flag()),
            1000,
        );
    }
}

fn kill(victim: &str) {
    let ended = hip(&format!("killed counts {victim}")).finish();
    assert_eq!(ended.status.signal(), Some(libc::SIGKILL), "{ended}");
    if victim == "group" {
        assert_eq!(ended.stderr, "", "the launcher was to die too");
    }
    let trace = ended.trace();
    assert_eq!(trace.assert_matches_journal().len(), 100);

    let counts = std::fs::read(ended.sandbox.path("counts")).unwrap();
    let words = Vec::from_iter(counts.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)));
    assert_eq!(words.len(), 6);
    for &[thread, finished] in words.as_chunks().0 {
        let traced = trace.hip().iter().filter(|call| u64::from(call.thread) == thread).count();
        // A thread may have died between a call's return and its own count of it.
        assert!((finished..=finished + 1).contains(&(traced as u64)), "{traced} of {finished}");
    }
}

#[test]
fn sigkill_loses_no_finished_call() {
    kill("program");
}

#[test]
fn sigkill_of_the_launcher_too_loses_no_finished_call() {
    kill("group");
}
