//! A HIP that reads a graph's last packet back after it has rung for it. The program itself fails if it
//! finds a signal there.

use std::collections::BTreeSet;

use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::{Reason, Timing};
use rocscope_tests::{Program, Scenario, Trace, program};

use crate::register::registering;

fn on_later_hip(traced: Scenario) -> Trace {
    traced.preload(&registering("current/longer_hip_table.c")).pass().1
}

fn reading_back(scenario: &str) -> Trace {
    let reader =
        Program::new("current/read_back.c").flag("-Wl,--export-dynamic-symbol=launch_graph");
    let traced =
        Scenario::new(reader.build()).args([scenario]).args([program("simulator/kernels.cl")]);
    on_later_hip(traced.env(KERNEL_TIMES_VARIABLE, "*=2us"))
}

#[test]
fn every_kernel_of_a_graph_of_any_size_is_timed() {
    let trace = reading_back("sizes");
    assert_eq!(trace.assert_matches_journal().len(), 2 * (1 + 8 + 9 + 100 + 1000));
    assert_eq!(trace.reasons(), []);
}

#[test]
fn the_last_kernel_is_published_as_the_call_returns() {
    assert_eq!(reading_back("no_further_call").assert_matches_journal().len(), 20);
}

#[test]
fn another_threads_doorbell_leaves_the_packet_alone_and_both_kernels_are_timed() {
    assert_eq!(reading_back("another_thread").assert_matches_journal().len(), 21);
}

#[test]
fn a_thread_that_waits_unseen_for_its_last_kernel_gets_it_untimed_and_does_not_hang() {
    let trace = reading_back("unseen_wait");
    trace.assert_matches_journal_where(|width| width < 20);
    let last = trace.dispatches()[&trace.kernels()[19].dispatch];
    assert_eq!((last.timing, trace.reasons()), (Timing::UNKNOWN, vec![(Reason::NO_SIGNAL, 1)]));
}

#[test]
fn the_real_hips_graphs_are_whole_and_numbered_alike_while_their_packets_are_held() {
    let graphs = || Scenario::new(program("events/hip_events.hip")).args(["graphs"]);
    let nodes = |trace: Trace| {
        trace.assert_matches_journal();
        let dispatches = trace.dispatches();
        let graphs =
            dispatches.values().map(|it| (it.graph.graph_id, it.graph.launch, it.graph.node));
        BTreeSet::from_iter(graphs)
    };
    assert_eq!(nodes(on_later_hip(graphs())), nodes(graphs().pass().1));
}
