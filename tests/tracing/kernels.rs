//! The kernels of HIP programs: each once, with the hardware's times, and tied to its launch.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::{AgentInfo, Domain, QueueInfo, SystemOp};
use rocscope_tests::queue_method::Method;
use rocscope_tests::scenarios::hip;
use rocscope_tests::{
    CallRow, Finished, KernelRow, TOLERANCE_NS, Trace, assert_same_queues, by_both_methods,
};

const PRODUCER_NS: u64 = 3_000_000;

/// Copies, fills, streams, events and a graph, with everything traced.
pub(crate) static WORKLOAD: LazyLock<(Finished, Trace)> = LazyLock::new(|| {
    let times = format!("producer={PRODUCER_NS}ns,consumer=70us,scale=11us,*=4us");
    hip("workload").flags("--sys-trace").env(KERNEL_TIMES_VARIABLE, times).pass()
});

/// The kernels whose names contain `part`, each with the HIP call that launched it.
fn launches<'a>(trace: &'a Trace, part: &str) -> Vec<(&'a KernelRow, &'a CallRow)> {
    let calls: HashMap<_, _> = trace.hip().iter().map(|call| (call.correlation, call)).collect();
    let named = trace.kernels().iter().filter(|kernel| kernel.name.contains(part));
    let call = |kernel: &KernelRow| {
        *calls.get(&kernel.correlation).unwrap_or_else(|| panic!("no HIP call for {kernel:?}"))
    };
    named.map(|kernel| (kernel, call(kernel))).collect()
}

#[test]
fn every_kernel_of_the_journal_is_traced_once_by_name_within_a_microsecond() {
    let (_, trace) = &*WORKLOAD;
    trace.assert_matches_journal();
    assert_eq!(launches(trace, "_Z5scaleIf").len(), 300);
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 0);
}

#[test]
fn rows_have_the_launchs_sizes_queue_and_place_in_order() {
    let (_, trace) = &*WORKLOAD;
    let (producer, _) = launches(trace, "producer")[0];
    assert_eq!((producer.grid(), producer.workgroup()), ([64, 6, 10], [16, 2, 5]));

    let mut pairs = trace.assert_matches_journal();
    pairs.retain(|(kernel, _)| kernel.name.contains("scale"));
    assert_eq!(assert_same_queues(&pairs), 3);

    assert!(
        trace.kernels().iter().map(|kernel| kernel.dispatch).eq(1..=trace.kernels().len() as u64)
    );
    let widths = launches(trace, "scale").into_iter().map(|(kernel, _)| kernel.width);
    assert!(widths.eq((1..=300).map(|blocks| 32 * blocks)));
}

#[test]
fn a_kernel_is_enqueued_inside_its_call_and_starts_after_that() {
    let (_, trace) = &*WORKLOAD;
    let dispatches = trace.dispatches();
    for (kernel, call) in launches(trace, "") {
        let enqueued = dispatches[&kernel.dispatch].enqueue_ns;
        let call_span = call.start - TOLERANCE_NS..=call.end + TOLERANCE_NS;
        assert!(call_span.contains(&enqueued), "{enqueued}\n{call:?}");
        assert!(enqueued <= kernel.start && kernel.thread == call.thread, "{kernel:?}\n{call:?}");
    }
}

#[test]
fn a_graphs_kernels_belong_to_its_launches_and_not_to_its_capture() {
    let mut widths_by_call = BTreeMap::<u64, Vec<u32>>::new();
    for (kernel, call) in launches(&WORKLOAD.1, "graph_node") {
        assert_eq!(call.function, "hipGraphLaunch");
        widths_by_call.entry(call.correlation).or_default().push(kernel.width);
    }
    assert_eq!(Vec::from_iter(widths_by_call.into_values()), [[1, 2, 3, 4]; 3]);
}

#[test]
fn hips_own_kernels_belong_to_the_fill_and_the_copy_that_needed_them() {
    for (kernel, function) in [("rocclr_fill", "hipMemset"), ("rocclr_copy", "hipMemcpyDtoD")] {
        let launches = launches(&WORKLOAD.1, kernel);
        assert!(launches.iter().any(|(_, call)| call.function == function), "{launches:?}");
    }
}

#[test]
fn the_programs_own_events_still_time_their_kernel() {
    let (run, trace) = &*WORKLOAD;
    let milliseconds: f64 = run.stdout.trim().parse().unwrap();
    let (producer, call) = launches(trace, "producer")[0];
    // HIP marks the start by a packet of its own, which the GPU may run before the kernel's arrives.
    let possible_ns = PRODUCER_NS - TOLERANCE_NS..=producer.end - call.start + TOLERANCE_NS;
    assert!(possible_ns.contains(&((milliseconds * 1e6) as u64)), "{possible_ns:?}\n{run}");
    assert_eq!(call.function, "hipExtLaunchKernel");
    assert!((producer.end - producer.start).abs_diff(PRODUCER_NS) <= TOLERANCE_NS, "{producer:?}");
}

#[test]
fn each_kernel_names_the_gpu_that_ran_it() {
    for count in [2, 8] {
        let (_, trace) = hip("every_gpu").gpus(count).pass();
        let mut gpus = trace.payloads::<AgentInfo>(SystemOp::Agent);
        gpus.retain(AgentInfo::is_gpu);
        assert_eq!((gpus.len(), trace.info().simulated_gpus), (count as usize, count));
        let queues = trace.payloads::<QueueInfo>(SystemOp::QueueCreate);

        let pairs = trace.assert_matches_journal();
        assert_eq!(assert_same_queues(&pairs), count as usize);
        for (kernel, executed) in pairs {
            let gpu = gpus[executed.gpu as usize].id;
            assert_eq!((kernel.width, &kernel.agent), (executed.gpu + 1, &format!("Agent {gpu}")));
            let queue = queues.iter().find(|queue| u64::from(queue.id) == kernel.queue).unwrap();
            assert_eq!(queue.agent_id, gpu);
        }
    }
}

/// A kernel's width says which launch of which thread it was, and the program prints who that is.
fn assert_tied_to_their_launches(run: &Finished, trace: &Trace, threads: usize, each: usize) {
    let thread_ids: HashMap<u64, u64> =
        run.numbers().into_iter().map(|[number, id]| (number, id)).collect();
    let mut calls = HashMap::<u64, Vec<u64>>::new();
    for call in trace.hip().iter().filter(|call| call.function == "hipLaunchKernel") {
        calls.entry(call.thread.into()).or_default().push(call.correlation);
    }
    assert_eq!(Vec::from_iter(calls.values().map(Vec::len)), vec![each; threads]);

    let kernels = launches(trace, "numbered");
    assert_eq!(kernels.len(), threads * each);
    for (kernel, _) in kernels {
        let launch = kernel.width as usize - 1;
        let thread = thread_ids[&((launch / each) as u64)];
        let expected = (thread, calls[&thread][launch % each]);
        assert_eq!((kernel.thread.into(), kernel.correlation), expected, "{kernel:?}");
    }
}

by_both_methods![
    sixteen_threads_that_share_queues_each_get_their_own_kernels,
    threads_that_overfill_one_queue_each_get_their_own_kernels,
];

fn sixteen_threads_that_share_queues_each_get_their_own_kernels(method: Method) {
    let (run, trace) = method.pass(hip("threads 16 1500").env("GPU_MAX_HW_QUEUES", "2"));
    assert_tied_to_their_launches(&run, &trace, 16, 1500);
    let mut pairs = trace.assert_matches_journal();
    assert_eq!(assert_same_queues(&pairs), 2);

    pairs.sort_by_key(|(_, executed)| (executed.queue, executed.index));
    let turns = pairs.chunk_by(|(one, _), (next, _)| one.thread == next.thread).count();
    assert!(turns > 16, "the threads launched one after another");
}

fn overfill(method: Method, threads: usize, each: usize, slots: u32) {
    let (run, trace) = method.pass(
        hip(&format!("overfill {threads} {each}"))
            .env("GPU_MAX_HW_QUEUES", "1")
            .env("ROC_AQL_QUEUE_SIZE", slots.to_string()),
    );
    assert_tied_to_their_launches(&run, &trace, threads, each);
    let pairs = trace.assert_matches_journal();
    assert_eq!(assert_same_queues(&pairs), 1);
    let queues = trace.payloads::<QueueInfo>(SystemOp::QueueCreate);
    assert!(queues.iter().all(|queue| queue.packets == slots), "{queues:?}");

    // An intercept queue has a second ring behind the program's, which takes packets off it.
    if method == Method::Intercept {
        return;
    }
    // A slot is free once its packet starts. HIP leaves one slot empty.
    let starts: HashMap<_, _> =
        pairs.iter().map(|(_, row)| (row.index.unwrap(), row.start)).collect();
    let dispatches = trace.dispatches();
    let had_to_wait = pairs.iter().any(|(kernel, row)| {
        let in_the_way = row.index.unwrap().checked_sub(u64::from(slots) - 1);
        let freed = in_the_way.and_then(|index| starts.get(&index));
        freed.is_some_and(|freed| dispatches[&kernel.dispatch].enqueue_ns < *freed)
    });
    assert!(had_to_wait, "no launch found the queue full");
}

#[test]
fn one_thread_that_overfills_a_queue_gets_each_kernel_under_its_own_launch() {
    overfill(Method::InPlace, 1, 20_000, 1024);
}

fn threads_that_overfill_one_queue_each_get_their_own_kernels(method: Method) {
    overfill(method, 4, 1000, 64);
}
