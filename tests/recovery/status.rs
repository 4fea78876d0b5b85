//! `rocscope status` on jobs that hang, and after their deaths.

use std::process::Command;

use regex_lite::Regex;
use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::{Dispatch, KernelDispatchOp};
use rocscope_tests::{CommandExt, Sandbox, Trace, eventually, in_shell, program};

use crate::{on_queues, with_markers};

/// The status with each duration as `T`, once it has all of these parts.
#[track_caller]
pub(super) fn status_with(sandbox: &Sandbox, flags: &str, parts: &[&str]) -> String {
    eventually(|| {
        let run = sandbox.rocscope(&format!("status rocscope-out {flags}")).run();
        let status = without_durations(&run.stdout);
        if status.contains(": running") && status.contains("not checked since its launch") {
            return Err(format!("it has not settled\n{run}"));
        }
        let lacking = parts.iter().find(|part| !status.contains(**part));
        lacking.map_or(Ok(status), |part| Err(format!("no {part:?}\n{run}")))
    })
}

/// The sites go too. A call's comes only a little after the call, and the tests of stacks check them.
fn without_durations(text: &str) -> String {
    let text = Regex::new(r"(?m)^ +at .*\n").unwrap().replace_all(text, "");
    Regex::new(r"\b[0-9.]+ (ns|µs|ms|s|min|h)\b").unwrap().replace_all(&text, "T").into()
}

#[test]
fn a_kernel_that_never_ends_on_one_of_eight_gpus_is_named_live_and_dead_and_the_others_are_recorded()
 {
    let sandbox = Sandbox::new();
    let mut launcher = sandbox.rocscope("run --simulate=8");
    launcher.env(KERNEL_TIMES_VARIABLE, "endless=forever,*=2us");
    let running = launcher.launching(&Command::new(program("survival/hangs.hip"))).start();
    let parts = [
        " \"trainer\"
    in range \"epoch \\u{1b}[2J\", for T
    in range \"step 7\", for T
    in call hipStreamSynchronize, for T
    last finished call hipLaunchKernel, T ago
    last finished range \"warm-up\", T ago\n",
        "last finished call hipSetDevice with hipErrorInvalidDevice, T ago",
        " on GPU 7: launch 1 of endless<float> is unfinished
    on stream 1 \"gradients\", from hipLaunchKernel (id ",
        "    2 kernels behind it; last checked T ago",
    ];
    let live = status_with(&sandbox, "", &parts);
    assert!(live.lines().next().unwrap().ends_with(": running"), "{live}");
    assert_eq!(live.matches("is unfinished").count(), 1, "{live}");

    let trace = sandbox.trace();
    let dispatches =
        trace.records_of(KernelDispatchOp::Complete).map(|kernel| kernel.payload().unwrap());
    let agents = Vec::from_iter(dispatches.map(|dispatch: Dispatch| dispatch.agent_id));
    assert!(
        (1..=8).all(|gpu| agents.iter().filter(|agent| **agent == gpu).count() >= 3),
        "{agents:?}"
    );

    running.signal(libc::SIGTERM);
    let told = without_durations(&running.wait().stderr);
    let dead = status_with(&sandbox, "", &parts);
    assert!(dead.lines().next().unwrap().ends_with(": died"), "{dead}");
    assert!(told.contains(&dead), "{told}");
}

/// The status after a scenario of `on_queues.c` has died.
fn status_after(scenario: &str, arguments: &str) -> (String, Trace) {
    let sandbox = Sandbox::new();
    let mut launcher = sandbox.rocscope("run --simulate");
    launcher.env(KERNEL_TIMES_VARIABLE, "endless=forever,*=2us");
    let run = launcher.launching(&on_queues(scenario, arguments)).run();
    assert!(!run.status.success(), "{run}");
    (status_with(&sandbox, "", &[": died"]), sandbox.trace())
}

#[test]
fn a_kernel_that_was_launched_just_before_a_death_is_named_and_one_that_was_waited_for_is_not() {
    for arguments in ["0 0 abort", "0 0 kill", "5 0 abort", "0 5 abort", "20 20 kill"] {
        let (status, trace) = status_after("dies_at_once", arguments);
        assert!(status.contains("launch 1 of endless"), "{arguments}\n{status}");
        assert!(!status.contains("of slow"), "{arguments}\n{status}");
        assert_eq!(status.matches("is unfinished").count(), 1, "{arguments}\n{status}");
        let unfinished = trace.unfinished.iter().map(|open| open.as_record().payload::<Dispatch>());
        assert_eq!(unfinished.flatten().count(), 1, "{arguments}");
    }
}

#[test]
fn a_copy_that_was_asked_for_just_before_a_death_is_named() {
    let (status, _) = status_after("dies_at_once", "0 0 copy");
    assert!(status.contains("Copies: 1234 bytes"), "{status}");
}

#[test]
fn after_a_gpu_fault_the_oldest_unfinished_kernel_is_the_one_that_faulted() {
    let (status, trace) = status_after("faults_amid_others", "");
    assert!(status.contains("launch 1 of unlisted is unfinished"), "{status}");
    assert!(status.contains("launched after it: launch 10 of slow\n"), "{status}");
    assert_eq!(trace.records_of(KernelDispatchOp::Complete).count(), 10);
}

#[test]
fn ranks_in_containers_are_grouped_and_the_odd_and_the_missing_ones_are_named() {
    let sandbox = Sandbox::new();
    // Each rank is process 1 of its own namespace. Rank 3 is a launch behind, and 4 and 6 never start.
    let script = "for rank in 0 1 2 3 5; do
        RANK=$rank WORLD_SIZE=7 unshare --map-root-user --pid --fork \"$@\" $((rank == 3 ? 11 : 12)) &
    done; wait";
    let job = in_shell(script, &on_queues("stuck_rank", ""));
    let running = sandbox.launch("--simulate", &job).start();
    let overview = |life: &str| {
        format!(
            "ranks 0-2, 5: {life}, at launch 12 of quick
The odd one out is rank 3: {life}, at launch 11 of quick
Missing: ranks 4, 6, never started or never used ROCm
Not shown without --all: 5 other processes,"
        )
    };
    let status = status_with(&sandbox, "", &[&overview("running")]);
    let shown = Vec::from_iter(status.lines().filter_map(|line| line.split_once(", process 1 ")));
    assert_eq!(
        Vec::from_iter(shown.iter().map(|(rank, _)| *rank)),
        ["Rank 0", "Rank 3"],
        "{status}"
    );
    assert_eq!(status.matches(": a barrier is unfinished").count(), 2, "{status}");
    let all = status_with(&sandbox, "--all", &["mark \"a data loader\""]);
    assert_eq!(all.matches("\nRank ").count(), 10, "{all}");

    running.signal_group(libc::SIGKILL);
    running.wait();
    status_with(&sandbox, "", &[&overview("died")]);
}

#[test]
fn a_threads_last_mark_is_found_behind_any_number_of_other_markers() {
    let sandbox = Sandbox::new();
    sandbox.launch("", &with_markers("mark_then_names")).run();
    let status = status_with(&sandbox, "", &[": died"]);
    assert!(status.contains("last finished mark \"long ago\""), "{status}");
}

#[test]
fn a_run_that_ended_well_has_nothing_open_and_gets_no_post_mortem() {
    let sandbox = Sandbox::new();
    let failing = in_shell("\"$@\"; exit 3", &with_markers("marks 1"));
    let run = sandbox.launch("", &failing).run().exit_code(3);
    assert!(!run.stderr.contains("last finished"), "{run}");
    let status = status_with(&sandbox, "", &[": exited"]);
    assert!(!status.contains("    in "), "{status}");
}

#[test]
fn a_folder_with_no_run_is_refused_with_advice() {
    let sandbox = Sandbox::new();
    for (command, code) in [("status absent", 2), ("status .", 1), ("ctl . pause", 1)] {
        let run = sandbox.rocscope(command).run().exit_code(code);
        assert!(run.stderr.contains("that was given to `rocscope run -d`"), "{run}");
    }
}

#[test]
fn a_blocked_queue_is_followed_to_the_kernel_or_host_function_at_its_root() {
    for (root, words) in [("kernel", "launch 1 of stuck"), ("host", "the host function at 0x")] {
        let sandbox = Sandbox::new();
        let mut launcher = sandbox.rocscope("run -q --simulate");
        launcher.env(KERNEL_TIMES_VARIABLE, "stuck=forever,*=2us");
        let mut command = Command::new(program("waits/streams.hip"));
        let mut running = launcher.launching(command.args(["blocked", root])).start();
        running.wait_for_output("ready");
        let parts = [
            "Queue 3 on GPU 0: a wait for an event is unfinished",
            "    waits for a barrier of stream 2 (id ",
            ", by way of queue 2, then queue 1\n",
        ];
        let status = status_with(&sandbox, "", &parts);
        let line = status.lines().find(|line| line.ends_with("queue 2, then queue 1")).unwrap();
        assert!(line.starts_with(&format!("    held up by {words}")), "{status}");
        running.send("\n");
        running.wait().success();
    }
}
