//! What each profiler relies on. A client checks what it can itself, and ends the program if that fails.

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_plugin::{AgentInfo, HipOp, MarkerCoreOp, StreamInfo, SystemOp};
use rocscope_tests::queue_method::Method;
use rocscope_tests::{
    Finished, Program, Scenario, TOLERANCE_NS, Trace, program, workspace_library,
};

use super::{PROFILERS, assert_has_kernels, kernels_of, served, workload};

/// The size of the workload's one copy that no kernel makes.
const COPY_BYTES: u64 = 32 << 20;

/// Runs the mixed workload under one client, which must see the journal's kernels.
fn mixed_under(client: &str) -> (Finished, Trace) {
    // The stream's wait is for a kernel that is still running.
    let scenario = workload("mixed").kernel_times("streamed=300ms,*=20us");
    let (run, trace) = served(scenario, &[client]).pass();
    assert_has_kernels(&run, client, trace.executed());
    assert_eq!(run.printed::<1>(&format!("{client}.finalized")).len(), 1);
    (run, trace)
}

/// The copy that one of HIP's kernels makes is only a kernel, as it is for AMD's library.
#[track_caller]
fn assert_has_the_copy(run: &Finished, trace: &Trace, client: &str) {
    const HOST_TO_DEVICE: u64 = 2;
    const GPU_AND_CPU: [u64; 2] = [2, 1];
    let copies = run.printed::<7>(&format!("{client}.copy"));
    assert!(copies.iter().all(|copy| copy[1] != 256), "{copies:?}");
    let copies = Vec::from_iter(copies.into_iter().filter(|copy| copy[1] == COPY_BYTES));
    let [[direction, _, address, to, from, start, end]] = copies[..] else { panic!("{run}") };
    assert_eq!([direction, address], [HOST_TO_DEVICE, run.printed::<1>("device")[0][0]]);
    assert_eq!([to, from], GPU_AND_CPU);
    let (record, _) = *trace.copies().iter().find(|(_, copy)| copy.bytes == COPY_BYTES).unwrap();
    assert_eq!([start, end], [record.start_ns(), record.end_ns()]);
    assert!(!trace.journal().of(Kind::Copy).is_empty());
}

#[test]
fn kineto_has_each_launchs_arguments_and_stream() {
    let (run, trace) = mixed_under("kineto");
    assert_has_the_copy(&run, &trace, "kineto");
    let [first, second] = run.printed("streams")[0];
    assert_eq!(run.printed::<4>("kineto.call.hipMalloc")[0][2], COPY_BYTES + 4096);
    let copies = run.printed::<4>("kineto.call.hipMemcpyAsync");
    assert_eq!(
        Vec::from_iter(copies.iter().map(|it| [it[1], it[2]])),
        [[first, COPY_BYTES], [first, 256]]
    );

    let launches = run.printed::<4>("kineto.call.hipLaunchKernel");
    let mut streams = Vec::new();
    for kernel in kernels_of(&run, "kineto") {
        if ["plain", "streamed"].contains(&kernel.symbol) {
            let launch = launches.iter().find(|launch| launch[0] == kernel.correlation_id).unwrap();
            assert_eq!(
                [launch[1], launch[3]],
                [kernel.external_id, kernel.width / kernel.workgroup_width]
            );
            streams.push(kernel.external_id);
        }
    }
    assert_eq!(streams, [0, 0, 0, first, second]);
    let before_stop = run.stdout.split("kineto.stopped").next().unwrap();
    assert_eq!(
        before_stop.matches(".kernel.").count(),
        trace.executed().len(),
        "the flush is whole"
    );
}

#[test]
fn tau_has_every_call_range_and_stream() {
    let (run, trace) = mixed_under("tau");
    let pairs = run.printed::<3>("tau.pairs");
    assert!(pairs.iter().all(|[_, enters, exits]| *enters > 0 && enters == exits), "{pairs:?}");
    let count = |kind| pairs.iter().find(|pair| pair[0] == kind).unwrap()[1] as usize;
    assert_eq!([count(5), count(7), count(12)], [trace.hip().len(), 2, trace.executed().len()]);
    assert_eq!(run.printed("tau.range.step"), [[0]]);
    assert_eq!(
        run.printed("tau.malloc"),
        [[COPY_BYTES + 4096, run.printed::<1>("device")[0][0], 0]]
    );

    let [first, second] = run.printed("streams")[0];
    let streams = [[1, 1, first], [1, 2, second], [2, 1, first], [2, 2, second]];
    assert_eq!(run.printed("tau.stream"), streams);
    let defined = trace.payloads::<StreamInfo>(SystemOp::Stream);
    assert_eq!(
        Vec::from_iter(defined.iter().map(|it| [it.id, it.address.0])),
        [[1, first], [2, second]]
    );
    let kernels = kernels_of(&run, "tau");
    let own = kernels.iter().filter(|kernel| !kernel.symbol.starts_with("__amd"));
    let streams = Vec::from_iter(own.map(|kernel| kernel.external_id));
    assert_eq!(streams, [&[0, 0, 0, 1, 2][..], &[1; 6], &[2; 6]].concat());
}

#[test]
fn agents_are_listed_before_hsa_starts_as_it_will_show_them() {
    let scenario = served(workload("mixed"), &["tau"]).gpus(3);
    let hiding = scenario.env("ROCR_VISIBLE_DEVICES", "1,2").env("HIP_VISIBLE_DEVICES", "1");
    let (run, trace) = hiding.pass();
    let gpus = run.printed::<7>("tau.gpu.gfx90a");
    let places_and_visibility = Vec::from_iter(gpus.iter().map(|gpu| [gpu[1], gpu[4], gpu[5]]));
    assert_eq!(places_and_visibility, [[0, 0, 0], [1, 1, 0], [2, 1, 1]]);
    let agents = trace.payloads::<AgentInfo>(SystemOp::Agent);
    let used = agents.iter().find(|agent| agent.hip_ordinal() == Some(0)).unwrap();
    let [node, _, compute_units, wavefront, .., memory] = gpus[2];
    assert_eq!(
        [node, compute_units, wavefront],
        [used.id, used.compute_units, used.wavefront_size].map(u64::from)
    );
    assert!(memory >= 1 << 30, "{memory}");
    assert_has_kernels(&run, "tau", trace.executed());
}

#[test]
fn each_kernel_is_asked_for_on_its_own_thread_when_threads_share_a_queue() {
    for method in [Method::InPlace, Method::Intercept].map(Method::flag) {
        let scenario = workload("threads").kernel_times("*=1us").env("GPU_MAX_HW_QUEUES", "1");
        let (run, trace) = served(scenario, &["tau"]).flags(method).pass();
        assert_has_kernels(&run, "tau", trace.executed());
        let kernels = kernels_of(&run, "tau");
        let streamed = Vec::from_iter(kernels.iter().filter(|kernel| kernel.symbol == "streamed"));
        assert_eq!(streamed.len(), 4000);
        assert!(streamed.iter().all(|kernel| kernel.external_id == kernel.width), "{method}");
    }
}

#[test]
fn rccls_calls_reach_tau() {
    let rccl = Program::new("ways_in/rccl_stand_in.c").shared_library().build();
    let routes = Scenario::new(program("ways_in/rccl_routes.c")).words("open").args([rccl]);
    let run = served(routes, &["tau"]).flags("--no-record").succeed();
    for function in ["ncclGetVersion", "ncclGetErrorString"] {
        assert_eq!(run.printed(&format!("tau.rccl.{function}")), [[168]]);
    }
}

#[test]
fn hpctoolkit_gets_each_of_its_answers_back_once_and_hears_of_our_threads() {
    let (run, trace) = mixed_under("hpctoolkit");
    assert_has_the_copy(&run, &trace, "hpctoolkit");
    assert_eq!(run.printed("hpctoolkit.unreturned"), [[0]]);
    // One delivers its records, and one collects finished work.
    assert_eq!(run.printed("hpctoolkit.threads"), [[2]]);

    let calls = run.printed::<5>("hpctoolkit.call");
    assert_eq!(calls.len(), trace.hip().len());
    let malloc = trace.records_of(HipOp::Malloc).next().unwrap();
    let [number, _, start, end, thread] =
        *calls.iter().find(|it| it[1] == malloc.correlation_id()).unwrap();
    assert_eq!([number, thread], [u64::from(HipOp::Malloc.id()), u64::from(malloc.thread())]);
    assert!(start.abs_diff(malloc.start_ns()).max(end.abs_diff(malloc.end_ns())) <= TOLERANCE_NS);
    let [[1, pushed], [2, popped]] = run.printed("hpctoolkit.marker")[..] else { panic!("{run}") };
    let range = trace.records_of(MarkerCoreOp::RangePushA).next().unwrap();
    assert!(pushed.abs_diff(range.start_ns()).max(popped.abs_diff(range.end_ns())) <= TOLERANCE_NS);
}

#[test]
fn caliper_sees_ids_retire_after_their_records_and_memory_come_and_go() {
    const GPU: u64 = 2;
    let (run, trace) = mixed_under("caliper");
    assert_has_the_copy(&run, &trace, "caliper");
    assert_eq!(run.printed("caliper.unretired"), [[0]]);
    assert!(kernels_of(&run, "caliper").iter().all(|kernel| kernel.external_id == 7));
    let [device] = run.printed("device")[0];
    let mut allocations = run.printed::<4>("caliper.allocation");
    allocations.retain(|allocation| allocation[1] == device);
    assert_eq!(allocations, [1, 3].map(|operation| [operation, device, COPY_BYTES + 4096, GPU]));
}

#[test]
fn tracy_has_its_kernels_and_copies_and_is_told_that_counters_never_come() {
    let (run, trace) = mixed_under("tracy");
    assert_has_the_copy(&run, &trace, "tracy");
    assert!(run.line_with("hardware counters").contains("only AMD's own"));
}

#[test]
fn rpd_has_each_calls_arguments_in_its_record() {
    let module = program("sdk/kernels.cl");
    let (run, trace) = served(workload("unload").args([&module]), &["rpd"]).pass();
    assert_has_kernels(&run, "rpd", trace.executed());
    let calls = run.values("rpd.call");
    assert_eq!(calls.len(), trace.hip().len());
    assert!(calls[0].ends_with(&format!(", const char* fname={} -> 0", module.display())), "{run}");
    assert!(calls[2].starts_with("hipModuleLaunchKernel, hipFunction_t func=0x"), "{run}");
    assert!(calls[2].contains("unsigned int blockDimZ=1, unsigned int sharedMemBytes=0,"), "{run}");
}

#[test]
fn a_graphs_nodes_can_be_numbered_by_their_requests_and_events_are_reported() {
    let (run, _) = mixed_under("graphs");
    // It is made, launched twice with an enter and an exit, and destroyed.
    let life = |id| [[1, 0, id], [3, 1, id], [3, 2, id], [3, 1, id], [3, 2, id], [2, 0, id]];
    assert_eq!(run.printed("graphs.graph"), [life(1), life(2)].concat());
    let kernels = kernels_of(&run, "graphs");
    let nodes = Vec::from_iter(kernels.iter().filter(|kernel| kernel.symbol == "node"));
    let numbers = Vec::from_iter(nodes.iter().map(|node| node.external_id));
    assert_eq!(numbers, [101, 102, 103, 101, 102, 103, 201, 202, 203, 201, 202, 203]);
    let mut launches = run.printed::<3>("graphs.launch");
    launches.sort();
    let of_nodes =
        nodes.chunks(3).map(|nodes| [nodes[0].external_id / 100, 3, nodes[0].correlation_id]);
    assert_eq!(launches, Vec::from_iter(of_nodes));

    let [event] = run.printed("event")[0];
    for way in ["graphs.event", "graphs.event_callback"] {
        let mut events = run.printed::<2>(way);
        events.sort();
        assert_eq!(events, [[1, event], [2, event]], "{way}");
    }
}

#[test]
fn all_run_at_once_beside_a_plugin_and_each_has_each_range_once() {
    let plugin = format!("--plugin={}:domains=roctx", workspace_library("api-log").display());
    let (run, trace) = served(workload("mixed"), &PROFILERS).flag(plugin).pass();
    for client in PROFILERS {
        assert_has_kernels(&run, client, trace.executed());
        assert_eq!(run.printed::<1>(&format!("{client}.finalized")).len(), 1);
    }
    trace.assert_matches_journal();
    assert_eq!(trace.marker_texts(), ["step"]);
    assert_eq!(
        (run.printed::<1>("tau.range.step").len(), run.printed::<2>("hpctoolkit.marker").len()),
        (1, 2)
    );
    run.line_with("roctxRangePushA");
    assert_eq!(run.printed("hpctoolkit.unreturned"), [[0]]);
}
