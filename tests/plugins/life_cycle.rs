//! From `start` to `finish`: the order of things, forks, locks, and the program's own state.

use std::sync::LazyLock;

use rocscope_tests::Outcome;

use crate::probe::{markers, module, probed, probed_to_exit_code, stored, workload};

#[test]
fn threads_that_race_the_start_lose_no_call_and_none_is_in_a_callback_at_the_finish() {
    for _ in 0..10 {
        let run = probed_to_exit_code(3, markers("busy_exit"), &["life-cycle"]);
        assert_eq!(run.value("finished with"), "first=4, process=1");
    }
}

#[test]
fn calls_from_destructors_and_kernels_in_flight_come_before_the_finish() {
    let program = workload("untidy_exit").env("MALLOC_PERTURB_", "165");
    let run = probed_to_exit_code(3, program, &["life-cycle"]);
    assert_eq!(run.value("finished with"), "hipFree=1, hipGetDevice=2, kernels=50, process=1");
}

#[test]
fn a_forked_child_starts_the_plugin_anew_and_only_if_it_uses_rocm() {
    let run = probed(markers("forks"), &["life-cycle"]);
    let expected = [["child=1, process=1"; 5].as_slice(), &["first=4, parent=1, process=1"]];
    assert_eq!(run.values("finished with"), expected.concat());
}

#[test]
fn errno_survives_callbacks() {
    let run = probed(markers("keeps_errno"), &["errno"]);
    assert_eq!(run.number("errno set"), 1 + 5000 * 3 * 3);
}

#[test]
fn no_lock_is_held_while_plugin_code_runs() {
    let run = probed(workload("tour"), &["no-lock"]);
    let places = [
        "start",
        "on_enter",
        "on_exit",
        "on_records",
        "external_id of hipLaunchKernel",
        "external_id of kernel-complete",
        "process",
        "agent",
        "queue-create",
        "code-object-load",
        "code-object-unload",
        "kernel-register",
        "kernel-unregister",
        "kernel-enqueue",
        "kernel-complete",
        "finish",
    ];
    let tried = run.values("no lock in");
    assert!(places.iter().all(|place| tried.contains(place)), "{tried:#?}");
}

static OWN_CALLS: LazyLock<Outcome> = LazyLock::new(|| {
    // The program's kernels are then still running when the plugin waits for its own.
    let program = workload("burst").kernel_times("tick=1ms");
    probed(program, &[&format!("own-calls,module={}", module().display())])
});

#[test]
fn a_plugins_own_calls_and_kernels_do_not_show() {
    assert_eq!(OWN_CALLS.value("used the runtimes in"), "callback=1, on_records=1, thread=1");
    assert_eq!(
        OWN_CALLS.value("saw"),
        "hipDeviceSynchronize=1, hipLaunchKernel=400, kernel-complete of tick=400, \
         kernel-enqueue of tick=400, roctxMarkA=1"
    );
    let kept = stored(&OWN_CALLS);
    let count = |start: &str| kept.iter().filter(|record| record.starts_with(start)).count();
    let counts = ["kernel-complete", "hipDeviceSynchronize", "hipModule", "roctxRange"].map(count);
    assert_eq!(counts, [400, 1, 0, 0]);
}

#[test]
fn a_plugins_own_calls_do_not_call_it_back() {
    assert_eq!(OWN_CALLS.value("re-entered by"), "");
}
