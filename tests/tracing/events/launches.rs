//! The less usual ways to launch: by a configuration or a list, by a graph that changes, during
//! pauses, and through HIP's worker threads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rocscope_plugin::{Dispatch, Reason};
use rocscope_tests::{KernelRow, Outcome, Scenario, program};

use super::completed;

static CHANGING: LazyLock<[Outcome; 2]> = LazyLock::new(|| {
    ["", "--kernel-trace"].map(|flags| completed(scenario("changing_graphs").flags(flags)))
});

fn scenario(name: &str) -> Scenario {
    Scenario::new(program("events/hip_launches.hip")).args([name]).gpus(2)
}

fn is_hips_own(kernel: &KernelRow) -> bool {
    kernel.name.starts_with("__amd_rocclr_")
}

/// Each kernel's row and payload, in the order of launching.
fn kernels(outcome: &Outcome) -> Vec<(&KernelRow, Dispatch)> {
    let dispatches = outcome.trace().dispatches();
    outcome.trace().kernels().iter().map(|row| (row, dispatches[&row.dispatch])).collect()
}

/// The program's one kernel of this width on the GPU with this ordinal.
#[track_caller]
fn kernel(outcome: &Outcome, width: u64, gpu: u64) -> (&KernelRow, Dispatch) {
    let mut found = kernels(outcome);
    found.retain(|(row, dispatch)| {
        !is_hips_own(row)
            && u64::from(row.width) == width
            && u64::from(dispatch.agent_id) == gpu + 1
    });
    assert_eq!(found.len(), 1, "kernels of width {width} on GPU {gpu}");
    found[0]
}

/// The function of the HIP call that a kernel has, if it has one.
fn call_of<'a>(outcome: &'a Outcome, kernel: &KernelRow) -> Option<&'a str> {
    let call = outcome.trace().hip().iter().find(|call| call.correlation == kernel.correlation);
    call.map(|call| call.function.as_str())
}

fn every_way() -> Scenario {
    scenario("every_way").args([program("simulator/kernels.cl")])
}

#[test]
fn each_way_to_launch_gives_a_kernel_with_its_call_and_its_stream() {
    let outcome = completed(every_way());
    outcome.trace().assert_matches_journal();
    assert!(outcome.lines::<3>().len() >= 15, "{}", outcome.run);
    for (function, [width, gpu, stream]) in outcome.lines() {
        let (row, dispatch) = kernel(&outcome, width, gpu);
        assert_eq!(outcome.trace().stream_address(dispatch.stream_id), stream, "{function}");
        assert_eq!(call_of(&outcome, row), Some(function));
    }
    // A cooperative launch begins with a kernel of HIP's own.
    for pair in kernels(&outcome).windows(2).filter(|pair| is_hips_own(pair[0].0)) {
        assert_eq!(pair[0].1.stream_id, pair[1].1.stream_id, "{pair:?}");
    }
}

#[test]
fn each_way_to_launch_has_its_stream_when_only_kernels_are_traced() {
    let outcome = completed(every_way().flags("--kernel-trace"));
    for (function, [width, gpu, stream]) in outcome.lines() {
        let stream_id = kernel(&outcome, width, gpu).1.stream_id;
        assert_eq!(outcome.trace().stream_address(stream_id), stream, "{function}");
    }
}

/// The numbers of the nodes of this graph's kernels, for each launch.
fn nodes_by_launch(outcome: &Outcome, graph_id: u32) -> Vec<Vec<u32>> {
    let mut launches = BTreeMap::<u64, Vec<u32>>::new();
    for (_, dispatch) in kernels(outcome) {
        if dispatch.graph.graph_id == graph_id {
            launches.entry(dispatch.graph.launch).or_default().push(dispatch.graph.node);
        }
    }
    launches.into_values().collect()
}

#[test]
fn a_disabled_node_of_a_chain_leaves_a_gap_though_all_the_nodes_are_alike() {
    for outcome in &*CHANGING {
        outcome.trace().assert_matches_journal();
        let expected: [&[u32]; 6] = [&[1, 2, 3], &[2, 3], &[1, 3], &[3], &[1, 2], &[1, 2, 3]];
        assert_eq!(nodes_by_launch(outcome, 1), expected);
    }
}

#[test]
fn nodes_of_branches_keep_their_numbers_whenever_they_are_disabled() {
    for (outcome, graph_id) in CHANGING.iter().flat_map(|outcome| [(outcome, 2), (outcome, 3)]) {
        let kernels = kernels(outcome).into_iter().filter(|(_, it)| it.graph.graph_id == graph_id);
        let pairs = BTreeSet::from_iter(kernels.map(|(row, it)| (row.width, it.graph.node)));
        assert!(pairs.iter().map(|(width, _)| *width).eq(11..=15), "{pairs:?}");
        let numbers = BTreeSet::from_iter(pairs.iter().map(|(_, node)| *node));
        assert_eq!(numbers, BTreeSet::from_iter(1..=5));
    }
}

#[test]
fn a_fill_or_a_copy_in_several_parts_is_one_node() {
    for outcome in &*CHANGING {
        let mut launches = nodes_by_launch(outcome, 4);
        launches.iter_mut().for_each(Vec::dedup);
        // Node 4 is the copy by rows, which is no kernel.
        let all: &[u32] = &[1, 2, 3, 5, 6];
        assert_eq!(launches, [all, &[1, 3, 5, 6], &[1, 2, 5, 6], all]);
    }
    let copies = CHANGING[0].trace().copies().into_iter();
    let copies = BTreeSet::from_iter(copies.map(|(_, copy)| (copy.graph.node, copy.bytes)));
    assert_eq!(copies, BTreeSet::from([(4, 99), (5, 70_001)]));
}

#[test]
fn under_a_storm_of_pauses_each_recorded_kernel_has_its_stream_and_its_node() {
    let outcome = completed(scenario("storm").flags("--kernel-trace"));
    let kernels = kernels(&outcome);
    for (row, dispatch) in &kernels {
        let expected = if row.width == 100 { (0, 0) } else { (1, row.width) };
        assert_eq!((dispatch.graph.graph_id, dispatch.graph.node), expected, "{dispatch:?}");
        assert_eq!(dispatch.stream_id, 1, "{dispatch:?}");
    }
    let last_launch = kernels.iter().map(|(_, dispatch)| dispatch.graph.launch).max();
    assert_eq!(last_launch, Some(outcome.printed::<1>("launches")[0][0]));
}

#[test]
fn without_direct_dispatch_launches_keep_their_origins_and_the_ledger_counts_the_rest() {
    let outcome = completed(scenario("through_workers").env("AMD_DIRECT_DISPATCH", "0"));
    outcome.trace().assert_matches_journal();
    let launches = outcome.trace().hip().iter().filter(|call| call.function == "hipLaunchKernel");
    let calls = BTreeMap::from_iter(launches.map(|call| (call.correlation, call)));
    let mut last_start = 0;
    assert_eq!(outcome.lines::<3>().len(), 19);
    for (_, [width, gpu, stream]) in outcome.lines() {
        let (row, dispatch) = kernel(&outcome, width, gpu);
        assert_eq!(outcome.trace().stream_address(dispatch.stream_id), stream, "{width}");
        if width > 100 {
            assert_eq!((call_of(&outcome, row), dispatch.range_id), (None, 0), "it is in doubt");
            continue;
        }
        let call = calls[&row.correlation];
        assert!(call.start > last_start, "the kernel of width {width} has another's call");
        last_start = call.start;
        assert_eq!(outcome.trace().range(dispatch.range_id), "step");
    }

    let kernels = kernels(&outcome);
    let fills = kernels.iter().filter(|(row, _)| is_hips_own(row));
    let mut fill_streams = Vec::from_iter(fills.map(|(_, dispatch)| dispatch.stream_id));
    fill_streams.sort_unstable();
    assert_eq!(fill_streams, [[0; 5], [1; 5], [2; 5]].concat());
    let without_call = kernels.iter().filter(|(row, _)| call_of(&outcome, row).is_none());
    assert_eq!(outcome.trace().noted(Reason::NO_ORIGIN), without_call.count() as u64);
}
