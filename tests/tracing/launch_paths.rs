//! The short and the general path of a launch, and launches from threads that take turns.

use rocscope_plugin::{Dispatch, KernelDispatchOp, Record};
use rocscope_tests::{Scenario, Trace, program};

fn launch_paths(scenario: &str) -> Scenario {
    Scenario::new(program("tracing/launch_paths.hip")).words(scenario).kernel_times("*=1us")
}

/// The kernels' records in the order of their dispatch ids, which have to count them from 1.
fn in_order(trace: &Trace) -> Vec<(Record<'_>, Dispatch)> {
    let records = trace.records_of(KernelDispatchOp::Complete);
    let mut kernels =
        Vec::from_iter(records.map(|record| (record, record.payload::<Dispatch>().unwrap())));
    kernels.sort_by_key(|(_, dispatch)| dispatch.id);
    let ids = Vec::from_iter(kernels.iter().map(|(_, dispatch)| dispatch.id));
    assert_eq!(ids, Vec::from_iter(1..=kernels.len() as u64));
    kernels
}

/// All that the records say of the program's kernels, apart from times and ids that differ between runs.
fn describe(trace: &Trace) -> Vec<String> {
    let calls = trace.records().filter(|record| record.operation().name().starts_with("hip"));
    let calls = std::collections::HashMap::<u64, _>::from_iter(
        calls.map(|call| (call.correlation_id(), call)),
    );
    let in_a_range =
        in_order(trace).into_iter().filter(|(_, dispatch)| dispatch.workgroup_work_items.y == 4);
    let describe = |(record, dispatch): (Record<'_>, Dispatch)| {
        let call = calls[&record.correlation_id()];
        assert!((call.start_ns()..=call.end_ns()).contains(&dispatch.enqueue_ns));
        assert_eq!(record.thread(), call.thread());
        let Dispatch {
            grid_work_items,
            workgroup_work_items,
            group_segment_bytes,
            stream_id,
            graph,
            ..
        } = dispatch;
        let range = trace.range(dispatch.range_id);
        let shape = format!("{grid_work_items:?} {workgroup_work_items:?} {group_segment_bytes}");
        format!("{} in {range} on {stream_id}: {shape} {graph:?}", call.operation())
    };
    in_a_range.map(describe).collect()
}

#[test]
fn the_short_path_and_the_general_one_give_the_same_records() {
    let (_, short) = launch_paths("mixed").pass();
    let (_, general) = launch_paths("mixed").probe("dump").pass();
    assert_eq!(describe(&short).len(), 3 * (200 + 70));
    assert_eq!(describe(&short), describe(&general));
    for trace in [short, general] {
        assert_eq!(trace.reasons(), []);
        trace.assert_matches_journal();
    }
}

#[test]
fn threads_that_launch_in_turns_and_then_at_once_lose_and_double_no_id() {
    let (_, trace) = launch_paths("in_turns").pass();
    let own =
        in_order(&trace).into_iter().filter(|(_, dispatch)| dispatch.workgroup_work_items.y == 4);
    let mut widths = Vec::from_iter(own.map(|(_, dispatch)| dispatch.grid_work_items.x));
    let in_turns = Vec::from_iter(widths.iter().copied().filter(|width| *width <= 6 * 1100));
    assert_eq!(in_turns, Vec::from_iter(1..=6 * 1100));
    widths.sort_unstable();
    assert_eq!(widths, Vec::from_iter(1..=9 * 1100));
    assert_eq!(trace.reasons(), []);
}
