//! Events, waits, host functions, other barriers and graphs' launches.

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{AwaitedKind, Barrier, DependencyOp, GraphSpan, KernelInfo};
use rocscope_tests::{Scenario, Trace, program};

const MS: u64 = 1_000_000;
/// The runtime's conversion of ticks may differ by this much from one packet to the next.
const CLOCK_ERROR_NS: u64 = 50_000;

fn streams(scenario: &str) -> Scenario {
    let times = "produce=20ms,beside=1ms,consume=2ms,*=2us";
    Scenario::new(program("waits/streams.hip")).words(scenario).kernel_times(times)
}

fn barriers(trace: &Trace, operation: DependencyOp) -> Vec<(Record<'_>, Barrier)> {
    let mut found =
        Vec::from_iter(trace.records_of(operation).map(|it| (it, it.payload().unwrap())));
    found.sort_by_key(|(record, _)| record.correlation_id());
    found
}

fn ids_of(trace: &Trace, call: HipOp) -> Vec<u64> {
    trace.records_of(call).map(|call| call.correlation_id()).collect()
}

/// The last kernel with this in its name.
fn kernel<'a>(trace: &'a Trace, name: &str) -> (Record<'a>, Dispatch) {
    let symbols =
        trace.records_of(CodeObjectOp::KernelRegister).filter(|it| it.text().contains(name));
    let ids = Vec::from_iter(symbols.map(|it| it.payload::<KernelInfo>().unwrap().id));
    let all = trace.records_of(KernelDispatchOp::Complete);
    let all = all.map(|record| (record, record.payload::<Dispatch>().unwrap()));
    all.filter(|(_, dispatch)| ids.contains(&dispatch.kernel_id)).last().unwrap()
}

#[track_caller]
fn assert_in_order(times: &[u64]) {
    assert!(times.is_sorted_by(|one, next| *one <= next + CLOCK_ERROR_NS), "{times:?}");
}

#[test]
fn a_wait_names_the_event_and_its_record_on_another_gpu_and_no_packet_is_added() {
    let scenario = || streams("events_across_gpus").gpus(2);
    let (run, trace) = scenario().pass();
    let (records, waits) =
        (barriers(&trace, DependencyOp::EventRecord), barriers(&trace, DependencyOp::StreamWait));
    let ids =
        |all: &[(Record<'_>, Barrier)]| Vec::from_iter(all.iter().map(|it| it.0.correlation_id()));
    assert_eq!(ids(&records), ids_of(&trace, HipOp::EventRecord));
    assert_eq!(ids(&waits), ids_of(&trace, HipOp::StreamWaitEvent));

    let ((recorded, event), (waited, wait)) = (records[1], waits[1]);
    let ((produced, producer), (consumed, consumer)) =
        (kernel(&trace, "produce"), kernel(&trace, "consume"));
    assert_eq!([event.event.0, wait.event.0], [run.number("event"); 2]);
    assert_eq!((event.queue_id, event.stream_id), (producer.queue_id, producer.stream_id));
    assert_eq!((wait.queue_id, wait.stream_id), (consumer.queue_id, consumer.stream_id));
    assert_ne!(wait.agent_id, event.agent_id);
    let awaited = wait.awaited;
    assert_eq!(
        (awaited.kind, awaited.correlation_id),
        (AwaitedKind::BARRIER, recorded.correlation_id())
    );
    assert_eq!(
        (awaited.agent_id, awaited.queue_id, awaited.stream_id),
        (producer.agent_id, producer.queue_id, producer.stream_id)
    );
    assert_in_order(&[produced.end_ns(), recorded.end_ns(), waited.end_ns(), consumed.start_ns()]);
    assert_eq!(trace.unfinished_in(Domain::Dependency), 0);

    let (_, untraced) = scenario().pass_untraced();
    for kind in [Kind::Kernel, Kind::BarrierValue] {
        assert_eq!(trace.journal().of(kind).len(), untraced.of(kind).len(), "{kind:?}");
    }
    let rows = trace.csv("hip_event_trace");
    assert_eq!(rows.len(), 4);
}

#[test]
fn each_host_function_has_one_record_that_lasts_until_it_returns() {
    let (run, trace) = streams("host_functions").pass();
    let functions = barriers(&trace, DependencyOp::HostFunction);
    let addresses = Vec::from_iter(functions.iter().map(|(_, it)| it.function.0.to_string()));
    assert_eq!(addresses, run.values("function"));
    assert!(functions.iter().all(|(_, barrier)| barrier.awaited.kind == AwaitedKind::HOST));
    let (produced, consumed) = (kernel(&trace, "produce").0, kernel(&trace, "consume").0);
    let [gate, nap, callback] = [0, 1, 2].map(|index| functions[index].0.end_ns());
    assert_in_order(&[gate, produced.start_ns(), produced.end_ns() + 30 * MS, nap]);
    assert_in_order(&[produced.end_ns() + 60 * MS, callback, consumed.start_ns()]);
}

#[test]
fn a_kernel_behind_a_copy_has_a_barrier_that_names_the_copy() {
    let (_, trace) = streams("copy").pass();
    let (copied, _) = *trace.copies().last().unwrap();
    let (consumed, _) = kernel(&trace, "consume");
    let [(record, barrier)] = barriers(&trace, DependencyOp::Barrier)[..] else {
        panic!("{:?}", barriers(&trace, DependencyOp::Barrier));
    };
    assert_eq!(record.correlation_id(), consumed.correlation_id());
    assert_eq!(barrier.awaited.kind, AwaitedKind::COPY);
    assert_eq!(barrier.awaited.correlation_id, copied.correlation_id());
    assert_in_order(&[copied.end_ns(), record.end_ns(), consumed.start_ns()]);
}

#[test]
fn launching_and_synchronizing_gives_no_record() {
    let (_, trace) = streams("plain").pass();
    assert_eq!(trace.count(HipOp::StreamSynchronize), 21);
    assert!(trace.records().all(|record| record.domain() != Domain::Dependency));
}

#[test]
fn a_graphs_launch_spans_its_kernels_and_copies_on_all_queues() {
    for (scenario, launches, nodes) in [("graph", 5, 3), ("mixed_graph", 2, 4)] {
        let (_, trace) = streams(scenario).pass();
        let spans = Vec::from_iter(trace.records_of(DependencyOp::GraphLaunch));
        let ids = Vec::from_iter(spans.iter().map(|span| span.correlation_id()));
        assert_eq!((ids.len(), &ids), (launches, &ids_of(&trace, HipOp::GraphLaunch)));
        for (number, span) in (1..).zip(spans) {
            let is_node = |it: &Record<'_>| {
                it.correlation_id() == span.correlation_id()
                    && (it.operation() == KernelDispatchOp::Complete
                        || it.payload::<MemoryCopy>().is_some_and(|copy| copy.dispatch_id == 0))
            };
            let work = Vec::from_iter(trace.records().filter(is_node));
            let launch: GraphSpan = span.payload().unwrap();
            assert_eq!((launch.graph.graph_id, launch.graph.launch), (1, number));
            assert_eq!([(launch.kernels + launch.copies) as usize, work.len()], [nodes; 2]);
            assert_eq!(work.iter().map(|it| it.start_ns()).min(), Some(span.start_ns()));
            assert_eq!(work.iter().map(|it| it.end_ns()).max(), Some(span.end_ns()));
        }
        let has_host_node = scenario == "mixed_graph";
        assert_eq!(trace.count(DependencyOp::HostFunction) >= 2, has_host_node);
    }
}

#[test]
fn each_flag_works_alone_and_stores_nothing_else() {
    let domains = |trace: &Trace| {
        let accounts = trace.ledger.accounts.iter().filter(|account| account.seen > 0);
        let of_definitions = [Domain::System, Domain::CodeObject, Domain::Stack];
        let of_events = accounts.filter(|it| !of_definitions.contains(&it.domain));
        Vec::from_iter(of_events.map(|account| account.domain))
    };
    let (_, trace) = streams("events").flags("--hip-event-trace").pass();
    assert_eq!(domains(&trace), [Domain::Dependency]);
    let counts = [DependencyOp::EventRecord, DependencyOp::StreamWait, DependencyOp::HostFunction];
    assert_eq!(counts.map(|operation| trace.count(operation)), [2, 2, 1]);

    let (_, trace) = streams("graph").flags("--hip-graph-trace").pass();
    assert_eq!(domains(&trace), [Domain::Dependency]);
    assert_eq!(
        (trace.count(DependencyOp::GraphLaunch), trace.account(Domain::Dependency).seen),
        (5, 5)
    );
    assert!(trace.records_of(DependencyOp::GraphLaunch).all(|it| it.duration_ns() > 22 * MS));
    assert_eq!(trace.csv("hip_graph_trace").len(), 5);
}

#[test]
fn a_plugin_gets_barriers_and_launches_that_the_trace_does_not_store() {
    let lines = |scenario: &str, operation: &str| {
        let (run, trace) =
            streams(scenario).flags("--marker-trace").probe("dump,dependencies=true").pass();
        assert!(trace.records().all(|record| record.domain() != Domain::Dependency));
        let output = format!("{}{}", run.stdout, run.stderr);
        output.lines().filter(|line| line.contains(&format!("record: {operation} "))).count()
    };
    assert_eq!([lines("events", "stream-wait"), lines("graph", "graph-launch")], [2, 5]);
}
