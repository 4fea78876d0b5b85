//! What real GPUs and machines do, by the runtimes' source, that a plain simulation does not.

use rocscope_plugin::{AgentInfo, MemoryCopy, MemoryOp, SystemOp, Timing};
use rocscope_tests::Program;
use rocscope_tests::scenarios::hsa;

#[test]
fn a_lagging_read_index_and_a_literal_doorbell_change_nothing() {
    for (scenario, kernels) in [("immediate_exit", 1000), ("first_index_doorbell", 100)] {
        let traced = hsa(scenario).faults("lagging-index,literal-doorbell");
        assert_eq!(traced.pass().1.assert_matches_journal().len(), kernels);
    }
}

#[test]
fn the_runtimes_own_queues_are_profiled_from_the_start_and_another_tool_still_hears_of_them() {
    let tool = Program::new("ways_in/queue_listener.c").shared_library().build();
    let (run, trace) = hsa("copy_by_the_runtimes_kernel").env("LD_PRELOAD", tool).pass();
    let are_profiled = run.numbers();
    assert!(!are_profiled.is_empty() && are_profiled.iter().all(|each| *each == [1]), "{run}");
    let copies = trace.payloads::<MemoryCopy>(MemoryOp::Copy);
    assert_eq!(Vec::from_iter(copies.iter().map(|copy| copy.timing)), [Timing::empty()]);
}

#[test]
fn a_neural_processor_is_not_taken_for_the_cpu() {
    let tool = Program::new("ways_in/neural_processor.c").shared_library().build();
    // The tool has to change the table before the tracer sees it.
    let traced = hsa("one_kernel").gpus(2).env("HSA_TOOLS_DISABLE_REGISTER", "1");
    let (_, trace) = traced.env("HSA_TOOLS_LIB", tool).pass();
    let agents = trace.payloads::<AgentInfo>(SystemOp::Agent);
    let agents = Vec::from_iter(agents.iter().map(|agent| (agent.id, agent.is_gpu())));
    assert_eq!(agents, [(0, false), (2, true)]);
    trace.assert_matches_journal();
}

#[test]
fn a_doorbell_publishes_no_later_packet_though_its_header_is_valid() {
    let (_, trace) = hsa("header_first").pass();
    assert_eq!(trace.widths(), Vec::from_iter(1..=40));
    trace.assert_matches_journal();
}
