//! Which events of a HIP program get a stack under each flag, and that a stack survives a kill.

use std::collections::BTreeMap;

use rocscope_plugin::{
    CodeObjectOp, Dispatch, Domain, FrameOwner, HipOp, KernelDispatchOp, KernelInfo, MemoryOp,
    Record,
};
use rocscope_tests::scenarios::{SITES_SOURCE, sites};
use rocscope_tests::{CommandExt, Finished, Sandbox, Trace, eventually, site_line};

use super::assert_passes_through;

fn line(name: &str) -> Option<u32> {
    Some(site_line(SITES_SOURCE, name))
}

fn line_of(trace: &Trace, record: Record<'_>) -> Option<u32> {
    trace.site(record)?.line
}

/// The launches of a kernel, in their order.
fn launches<'a>(trace: &'a Trace, name: &str) -> Vec<Record<'a>> {
    let mut kernels = trace.records_of(CodeObjectOp::KernelRegister);
    let kernel: KernelInfo =
        kernels.find(|it| it.text().contains(name)).unwrap().payload().unwrap();
    let mut by_id = BTreeMap::new();
    for record in trace.records_of(KernelDispatchOp::Complete) {
        let dispatch: Dispatch = record.payload().unwrap();
        if dispatch.kernel_id == kernel.id {
            by_id.insert(dispatch.id, record);
        }
    }
    by_id.into_values().collect()
}

fn lines_of_launches(trace: &Trace, name: &str) -> Vec<Option<u32>> {
    launches(trace, name).into_iter().map(|record| line_of(trace, record)).collect()
}

#[track_caller]
fn assert_graphs_have_the_lines_of_their_capture(trace: &Trace) {
    let twice = |names: &[&str]| Vec::from_iter(names.repeat(2).into_iter().map(line));
    assert_eq!(lines_of_launches(trace, "trunk"), twice(&["first trunk", "last trunk"]));
    assert_eq!(lines_of_launches(trace, "left"), twice(&["left"]));
    assert_eq!(lines_of_launches(trace, "right"), twice(&["right"]));
    assert_eq!(lines_of_launches(trace, "added"), twice(&["earlier node", "later node"]));
    assert_eq!(lines_of_launches(trace, "nested"), twice(&["nested"]));
    let updated = ["before the update", "after the update"].map(line);
    assert_eq!(lines_of_launches(trace, "updated"), updated);
}

#[test]
fn with_no_flag_first_launches_allocations_and_slow_calls_have_stacks() {
    let (_, trace) = sites().pass();
    assert_eq!(lines_of_launches(&trace, "scale"), [line("layer"), None, None, None, None]);
    assert_graphs_have_the_lines_of_their_capture(&trace);

    let frames = trace.frames(launches(&trace, "scale")[0]);
    assert_passes_through(&frames, &["net::layer", "net::forward", "main"]);
    let own = frames.iter().filter(|frame| frame.owner == FrameOwner::Program);
    let own = Vec::from_iter(own.map(|frame| (frame.line, frame.is_inlined)));
    assert_eq!(own, [(line("layer"), true), (line("forward"), false), (line("main"), false)]);

    let malloc = trace.records_of(HipOp::Malloc).next().unwrap();
    assert_eq!(line_of(&trace, malloc), line("leak"));
    assert!(trace.records_of(MemoryOp::Allocate).all(|allocation| allocation.stack().is_some()));
    let wait = trace.records_of(HipOp::DeviceSynchronize).next().unwrap();
    // On a busy machine the kernel may be over before the wait begins.
    assert!(wait.duration_ns() < 1_000_000 || line_of(&trace, wait) == line("wait"), "{wait:?}");
    // This one loads the code object, which takes far longer than that.
    let first_launch = trace.records_of(HipOp::LaunchKernel).next().unwrap();
    assert_eq!(line_of(&trace, first_launch), line("layer"));
    for call in trace.records().filter(|record| record.domain() == Domain::Hip) {
        assert!(call.duration_ns() < 1_000_000 || call.stack().is_some(), "{call:?}");
    }
    let queries = trace.records_of(HipOp::GetLastError).filter(|call| call.duration_ns() < 500_000);
    assert!(queries.map(Record::stack).all(|stack| stack.is_none()));
}

#[test]
fn with_the_flag_every_launch_copy_and_synchronize_has_one() {
    let cases = [("--stacks", "1"), ("--stacks --kernel-trace", "1"), ("--stacks", "0")];
    for (flags, direct_dispatch) in cases {
        let (_, trace) = sites().flags(flags).env("AMD_DIRECT_DISPATCH", direct_dispatch).pass();
        let expected = ["layer", "layer", "layer", "direct", "after the gap"].map(line);
        assert_eq!(lines_of_launches(&trace, "scale"), expected, "{flags}, {direct_dispatch}");
        if direct_dispatch == "0" {
            continue;
        }
        assert_graphs_have_the_lines_of_their_capture(&trace);
        for copy in trace.records_of(MemoryOp::Copy).chain(trace.records_of(HipOp::Memcpy)) {
            assert_eq!(line_of(&trace, copy), line("copy"));
        }
        for operation in [HipOp::LaunchKernel, HipOp::GraphLaunch, HipOp::StreamSynchronize] {
            assert!(trace.records_of(operation).all(|call| call.stack().is_some()));
        }
    }
}

#[test]
fn with_no_nothing_has_one() {
    // The probe asks for stacks of its own.
    let (_, trace) = sites().flags("--stacks=no --sys-trace").probe("stacks").pass();
    assert!(trace.records().all(|it| it.stack().is_none() && it.domain() != Domain::Stack));
}

#[test]
fn a_plugin_gets_the_stacks_that_it_asks_for_with_their_lines_live_and_in_a_replay() {
    let expected = ["layer", "layer", "layer", "direct", "after the gap"].map(line);
    // Live, the records of different collecting threads come in any order.
    let lines_of_scale = |run: &Finished| {
        let mut lines = Vec::from_iter(run.values("scale").iter().map(|line| line.parse().ok()));
        lines.sort();
        lines
    };
    let live = sites().flags("--no-record --stacks=no").probe("stacks").succeed();
    assert_eq!(lines_of_scale(&live), expected, "{live}");
    assert_eq!(live.value("hipMalloc"), format!("{} in main", line("leak").unwrap()));

    let stored = sites().flags("--stacks").succeed();
    let mut replay = stored.sandbox.rocscope("replay rocscope-out");
    let replay = replay.arg(rocscope_tests::probe_flag("stacks")).run().success();
    assert_eq!(lines_of_scale(&replay), expected, "{replay}");
}

#[test]
fn status_shows_where_a_stuck_call_was_made_and_a_kill_loses_no_stack() {
    for flags in ["", "--stacks", "--kernel-trace"] {
        let sandbox = Sandbox::new();
        let scenario = sites().words("hang");
        let mut running = sandbox.launch(&format!("--simulate {flags}"), &scenario.command).start();
        running.wait_for_output("pid: ");
        let has_sites = || {
            let status = sandbox.rocscope("status rocscope-out").run();
            let has = |name| status.stdout.contains(&format!("sites.hip:{})", line(name).unwrap()));
            (has("stuck") && has("endless")).then_some(()).ok_or_else(|| status.to_string())
        };
        eventually(has_sites);
        running.signal_group(libc::SIGKILL);
        running.wait();
        has_sites().unwrap();
        assert_eq!(lines_of_launches(&sandbox.trace(), "scale")[0], line("layer"));
    }
}
