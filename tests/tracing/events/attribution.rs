//! Whose work a kernel or a copy is: its stream, its innermost range, and its place in a graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rocscope_plugin::{Dispatch, GraphNode, Record};
use rocscope_tests::{CommandExt, Outcome, Sandbox};

use super::{completed, count_in, scenario};

/// `hipStreamPerThread`.
const PER_THREAD: u64 = 2;

static STREAMS: LazyLock<[Outcome; 2]> = LazyLock::new(|| both_ways("streams"));
static GRAPHS: LazyLock<[Outcome; 2]> = LazyLock::new(|| both_ways("graphs"));

/// A scenario with the default flags, and with kernels only.
fn both_ways(name: &str) -> [Outcome; 2] {
    ["", "--kernel-trace"].map(|flags| completed(scenario(name).flags(flags)))
}

/// The program's own kernels of this width, in the order in which they were launched.
fn launches(outcome: &Outcome, width: u32) -> Vec<Dispatch> {
    let dispatches = outcome.trace().dispatches();
    let rows = outcome.trace().kernels().iter();
    let rows = rows.filter(|row| row.symbol() == "numbered" && row.width == width);
    rows.map(|row| dispatches[&row.dispatch]).collect()
}

fn place(graph: GraphNode) -> (u32, u64, u32) {
    (graph.graph_id, graph.launch, graph.node)
}

#[test]
fn a_kernel_has_its_stream_whether_created_default_or_per_thread() {
    for outcome in &*STREAMS {
        let ids = Vec::from_iter((1..=10).map(|width| launches(outcome, width)[0].stream_id));
        assert_eq!(ids, [0, 1, 2, 3, 4, 4, 5, 5, 1, 0]);
        let [first, second, third] = outcome.printed("created")[0];
        let addresses = [1, 2, 3, 4, 5].map(|id| outcome.trace().stream_address(id));
        assert_eq!(addresses, [first, second, third, PER_THREAD, PER_THREAD]);
        let dispatches = outcome.trace().dispatches();
        for row in outcome.trace().csv("kernel_trace") {
            let dispatch = dispatches[&row["Dispatch_Id"].parse().unwrap()];
            assert_eq!(row["Stream_Id"], dispatch.stream_id.to_string());
        }
    }
}

#[test]
fn a_stream_at_a_reused_address_has_a_new_id_and_not_the_old_name() {
    for outcome in &*STREAMS {
        let addresses = outcome.printed("passing");
        assert_eq!(BTreeSet::from_iter(&addresses).len(), addresses.len() - 1);
        for (turn, [address]) in (0..).zip(&addresses) {
            let id = launches(outcome, 100 + turn)[0].stream_id;
            assert_eq!((id, outcome.trace().stream_address(id)), (6 + u64::from(turn), *address));
        }
        let named = outcome.trace().csv("names").into_iter().map(|row| row["Object"].clone());
        let expected = (6..).take(addresses.len() - 1).map(|id| format!("stream {id}"));
        assert_eq!(Vec::from_iter(named), Vec::from_iter(expected));
    }
}

#[test]
fn a_kernel_has_the_innermost_range_that_its_thread_pushed() {
    let [everything, kernels_only] = &*STREAMS;
    let ranges = |outcome| [1, 2, 3, 4, 5, 7].map(|width| launches(outcome, width)[0].range_id);
    let texts = ranges(everything).map(|id| everything.trace().range(id));
    assert_eq!(texts, ["", "outer", "inner", "outer", "", ""]);

    let ids = ranges(kernels_only);
    let [_, outer, inner, ..] = ids;
    assert!(outer != 0 && inner != 0 && outer != inner, "{ids:?}");
    assert_eq!(ids, [0, outer, inner, outer, 0, 0]);
}

#[test]
fn one_kernel_twice_in_a_graph_keeps_two_node_numbers_over_three_launches() {
    for outcome in &*GRAPHS {
        outcome.trace().assert_matches_journal();
        let places = Vec::from_iter(launches(outcome, 1).iter().map(|each| place(each.graph)));
        assert_eq!(places, [(1, 1, 1), (1, 1, 2), (1, 2, 1), (1, 2, 2), (1, 3, 1), (1, 3, 2)]);
        assert!(launches(outcome, 31).iter().map(|each| place(each.graph)).eq([(0, 0, 0); 3]));
    }
}

#[test]
fn a_branched_graphs_nodes_keep_their_numbers_and_a_new_graph_gets_a_new_id() {
    for outcome in &*GRAPHS {
        let nodes = (11..=15).map(|width| {
            let places = launches(outcome, width).into_iter().map(|each| place(each.graph));
            let places = Vec::from_iter(places);
            let node = places[0].2;
            assert_eq!(places, [(2, 1, node), (2, 2, node), (2, 3, node), (4, 1, node)]);
            node
        });
        assert_eq!(BTreeSet::from_iter(nodes), BTreeSet::from_iter(1..=5));
    }
}

#[test]
fn a_graphs_work_has_the_stream_and_range_of_its_launch() {
    let outcome = &GRAPHS[0];
    let kernels = outcome.trace().dispatches().into_values();
    let kernels = kernels.map(|kernel| (kernel.graph, kernel.stream_id, kernel.range_id));
    let copies = outcome.trace().copies().into_iter();
    let copies = copies.map(|(_, copy)| (copy.graph, copy.stream_id, copy.range_id));
    let mut ranges = BTreeSet::new();
    for (graph, stream, range) in kernels.chain(copies) {
        if (1..=3).contains(&graph.graph_id) {
            assert_eq!((stream, outcome.trace().range(range)), (2, "round"), "{graph:?}");
            ranges.insert((graph.launch, range));
        }
    }
    assert_eq!(ranges.len(), 3, "each round's launches share its range: {ranges:?}");
}

#[test]
fn copies_are_nodes_too_and_the_numbers_do_not_depend_on_the_flags() {
    let expected = |node: u32| [1, 2, 3].map(|launch| (3, launch, node));
    for (bytes, node) in [(1_000_001, 2), (70_002, 3)] {
        let copies = GRAPHS[0].trace().copies().into_iter().filter(|(_, copy)| copy.bytes == bytes);
        assert_eq!(Vec::from_iter(copies.map(|(_, copy)| place(copy.graph))), expected(node));
    }
    for outcome in &*GRAPHS {
        for (width, node) in [(21, 1), (22, 4)] {
            let places = launches(outcome, width).into_iter().map(|each| place(each.graph));
            assert_eq!(Vec::from_iter(places), expected(node));
        }
    }
}

/// It runs with no journal, which would be slow at this size.
#[test]
fn a_thousand_nodes_launched_three_hundred_times_give_each_record_once() {
    let sandbox = Sandbox::new();
    let program = scenario("large_graph").command;
    let run = sandbox.launch("--simulate --kernel-trace -f none", &program).run().success();
    assert_eq!(count_in(&run.stderr, "numbered"), 300_000);

    let mut nodes_by_launch = BTreeMap::<u64, Vec<u32>>::new();
    for kernel in sandbox.trace().records().filter_map(Record::payload::<Dispatch>) {
        let (graph, launch, node) = place(kernel.graph);
        assert!(graph == 1 && node == kernel.grid_work_items.x, "{kernel:?}");
        assert!(kernel.timing.is_empty(), "{kernel:?}");
        nodes_by_launch.entry(launch).or_default().push(node);
    }
    assert!(nodes_by_launch.keys().copied().eq(1..=300));
    for (launch, mut nodes) in nodes_by_launch {
        nodes.sort_unstable();
        assert!(nodes.into_iter().eq(1..=1000), "launch {launch}");
    }
}
