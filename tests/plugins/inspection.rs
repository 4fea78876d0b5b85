//! What a plugin can see of calls, code objects and kernels' arguments, live and in a replay.

use std::sync::LazyLock;

use rocscope_plugin::{Domain, HipOp, KernelArgumentsOp, Reason};
use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Outcome, Sandbox, Scenario, probe_flag, rocm};

use crate::probe::{misuse, probed, raw_launches, replayer};

const SYSTEM_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const SCENARIOS: [&str; 3] = ["actions", "kernel-arguments", "loads"];

static INNOCENT: LazyLock<Outcome> =
    LazyLock::new(|| probed(misuse("innocent").flags("--args --kernel-args"), &SCENARIOS));

#[test]
fn a_kernels_arguments_are_divided_by_its_parameters() {
    let (live, freed) = (INNOCENT.value("live"), INNOCENT.value("freed"));
    let expected = [
        format!("scale {freed} [2, 0, 0, 0]"),
        format!("ignore {live} {freed}"),
        format!("up_to {live} {freed}"),
    ];
    assert_eq!(INNOCENT.values("given")[..3], expected);
    assert_eq!(INNOCENT.value("parameters"), "global_buffer 0+8, by_value 8+4");
}

#[test]
fn calls_of_a_class_have_the_same_fields() {
    let live = INNOCENT.value("live");
    let actions = INNOCENT.values("action");
    assert_eq!(actions[0], format!("allocate 4096 at {live}"));
    assert_eq!(actions[2], format!("copy 4096 to {live}"));
}

#[test]
fn a_stored_call_has_what_it_wrote_through_its_pointers() {
    let malloc = INNOCENT.trace().records_of(HipOp::Malloc).next().unwrap();
    let pointer = malloc.arguments().unwrap().next().unwrap().to_string();
    assert!(pointer.ends_with(&format!(" -> {}", INNOCENT.value("live"))), "{pointer}");
}

#[test]
fn a_replay_sees_the_same() {
    let replay = replayer(&INNOCENT.sandbox, &SCENARIOS).run().success();
    for key in ["given", "action", "parameters"] {
        assert_eq!(replay.values(key), INNOCENT.values(key), "{replay}");
    }
    assert_eq!(replay.stderr, "");
}

#[test]
fn a_graphs_nodes_have_their_arguments_at_each_launch_by_either_queue_method() {
    for method in ["in-place", "intercept"] {
        let program = misuse("everything").flags("--no-record --queue-method").flag(method);
        let run = probed(program, &["kernel-arguments"]);
        let nodes = run.values("given").into_iter().filter(|given| given.contains(" node "));
        let without_pointer = |given: &str| {
            Vec::from_iter(given.split(' ').filter(|word| !word.starts_with("0x"))).join(" ")
        };
        let expected = [
            "scale node 1 of launch 1 [1, 0, 0, 0]",
            "scale node 2 of launch 1 [2, 0, 0, 0]",
            "scale node 1 of launch 2 [1, 0, 0, 0]",
            "scale node 2 of launch 2 [2, 0, 0, 0]",
        ];
        assert_eq!(Vec::from_iter(nodes.map(without_pointer)), expected, "{run}");
    }
}

#[test]
fn plain_hsa_has_them_too_and_a_replay_needs_no_code_object() {
    let run = raw_launches().flags("-q --kernel-args").succeed();
    let replay = replayer(&run.sandbox, &["kernel-arguments"]).run().success();
    assert_eq!(replay.values("given"), ["from_module 0x1000", "from_module 0x2000"]);
    assert_eq!(run.trace().count(rocscope_plugin::CodeObjectOp::KernelMetadata), 1);
    run.trace().assert_matches_journal();
}

#[test]
fn arguments_that_cannot_be_read_are_counted_and_none_are_read_unasked() {
    let (_, trace) = raw_launches().words("lost").flags("--kernel-args").pass();
    assert_eq!(trace.count(KernelArgumentsOp::Capture), 1);
    assert_eq!(trace.noted_in(Domain::KernelArguments, Reason::UNREADABLE_ARGUMENTS), 1);

    let (_, trace) = raw_launches().words("lost").pass();
    assert_eq!((trace.count(KernelArgumentsOp::Capture), trace.reasons()), (0, Vec::new()));
}

#[test]
fn a_program_that_is_started_through_the_loader_has_its_own_file_for_its_code() {
    let program = misuse("innocent").command;
    let loader = rocm().loader.map_or(SYSTEM_LOADER.as_ref(), |loader| loader.as_os_str());
    let through_loader = Scenario::new(loader).args([program.get_program()]).words("innocent");
    let run = probed(through_loader, &["loads"]);
    assert!(run.value("uri").contains("/misuse#offset="), "{run}");
    let replay = replayer(&run.sandbox, &["loads"]).run().success();
    assert_eq!(replay.value("parameters"), run.value("parameters"));
}

#[test]
fn exits_run_in_the_reverse_order_of_enters() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run -q");
    command.args(["nests,tag=a", "nests,tag=b"].map(probe_flag));
    let run = command.launching(&script("mark=a")).run().success();
    assert_eq!(run.values("step"), ["enter a", "enter b", "exit b", "exit a"]);
}

#[test]
fn a_subscription_that_can_never_fire_is_a_warning() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run -q");
    let run = command.arg(probe_flag("unreachable")).launching(&script("mark=a")).run().success();
    assert_eq!(run.messages(), [run.line_with("records of kernel-enqueue, which never come")]);

    let replay = replayer(&sandbox, &["unreachable"]).run().success();
    replay.line_with("records of kernel-enqueue, which never come");
    replay.line_with("records of kernel-arguments, which never come: the run's flags");
}

#[test]
fn ticks_come_by_the_clock_live_and_by_the_records_in_a_replay() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run -q");
    command.arg(probe_flag("ticks")).launching(&script("mark=first mark=slow mark=slow"));
    let run = command.run().success();
    assert!(run.number("ticks") >= 8 && run.number("bare ticks") >= 8, "{run}");

    let replay = replayer(&sandbox, &["ticks"]).run().success();
    assert_eq!([replay.number("ticks"), replay.number("bare ticks")], [2, 2], "{replay}");
}
