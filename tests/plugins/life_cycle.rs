//! From `start` to `finish`: the order of things, forks, locks, and the program's own state.

use std::sync::LazyLock;

use crate::probe::{Probed, markers, module, workload};

#[test]
fn threads_that_race_the_start_lose_no_call_and_none_is_in_a_callback_at_the_finish() {
    for _ in 0..10 {
        let run = Probed::run_to(3, &markers("busy_exit"), &["life-cycle"]).with_no_plugin_off();
        assert_eq!(run.one("finished with"), "first=4, process=1");
    }
}

#[test]
fn calls_from_destructors_and_kernels_in_flight_come_before_the_finish() {
    let mut program = workload("untidy_exit");
    program.env("MALLOC_PERTURB_", "165");
    let run = Probed::run_to(3, &program, &["life-cycle"]).with_no_plugin_off();
    assert_eq!(run.one("finished with"), "hipFree=1, hipGetDevice=2, kernels=50, process=1");
}

#[test]
fn a_forked_child_starts_the_plugin_anew_and_only_if_it_uses_rocm() {
    let run = Probed::run(&markers("forks"), &["life-cycle"]);
    let expected = [["child=1, process=1"; 5].as_slice(), &["first=4, parent=1, process=1"]];
    assert_eq!(run.all("finished with"), expected.concat());
}

#[test]
fn errno_survives_callbacks() {
    let run = Probed::run(&markers("keeps_errno"), &["errno"]);
    assert_eq!(run.number("errno set"), 1 + 5000 * 3 * 3);
}

#[test]
fn no_lock_is_held_while_plugin_code_runs() {
    let run = Probed::run(&workload("tour"), &["no-lock"]);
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
    let tried = run.all("no lock in");
    assert!(places.iter().all(|place| tried.contains(place)), "{tried:#?}");
}

static OWN_CALLS: LazyLock<Probed> = LazyLock::new(|| {
    let mut program = workload("burst");
    // The program's kernels are then still running when the plugin waits for its own.
    program.env("ROCSCOPE_SIM_KERNEL_TIMES", "tick=1ms");
    Probed::run(&program, &[&format!("own-calls,module={}", module().display())])
});

#[test]
fn a_plugins_own_calls_and_kernels_do_not_show() {
    assert_eq!(OWN_CALLS.one("used the runtimes in"), "callback=1, on_records=1, thread=1");
    assert_eq!(
        OWN_CALLS.one("saw"),
        "hipDeviceSynchronize=1, hipLaunchKernel=400, kernel-complete of tick=400, \
         kernel-enqueue of tick=400, roctxMarkA=1"
    );
    let stored = OWN_CALLS.stored();
    let count = |start: &str| stored.iter().filter(|record| record.starts_with(start)).count();
    let counts = ["kernel-complete", "hipDeviceSynchronize", "hipModule", "roctxRange"].map(count);
    assert_eq!(counts, [400, 1, 0, 0]);
}

#[test]
fn a_plugins_own_calls_do_not_call_it_back() {
    assert_eq!(OWN_CALLS.one("re-entered by"), "");
}
