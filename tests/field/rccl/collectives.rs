//! The records of collectives, on two ranks that ask for them in every way.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use rocscope_plugin::{Collective, CollectiveOp, Domain, HipOp, RcclOp, Record, rccl};
use rocscope_tests::{CommandExt, Trace, rocscope};

use crate::case::Case;
use crate::process::{Kernel, Process};

fn compiled(name: &str) -> Case {
    Case::new("rccl", name).gpus(2).env("NCCL_SOCKET_IFNAME", "lo").prepare(
        "hipcc --offload-arch=gfx90a -O1 -Wall -Werror programs/collectives.hip \
         -lrccl -lroctx64 -o collectives",
    )
}

/// A process's collectives, in the order in which it entered them.
fn collectives(trace: &Trace) -> Vec<(Record<'_>, Collective)> {
    let all = trace.records().filter_map(|record| Some((record, record.payload()?)));
    let mut all: Vec<(Record<'_>, Collective)> = all.collect();
    all.sort_by_key(|(record, collective)| (record.start_ns(), collective.sequence));
    all
}

fn in_range<'a>(trace: &'a Trace, range: &str) -> Vec<(Record<'a>, Collective)> {
    let mut all = collectives(trace);
    all.retain(|(_, collective)| trace.range(collective.range_id) == range);
    all
}

fn call(trace: &Trace, id: u64) -> Record<'_> {
    let mut calls = trace.records().filter(|it| matches!(it.domain(), Domain::Rccl | Domain::Hip));
    calls.find(|call| call.correlation_id() == id).expect("the call is in the trace")
}

/// A collective's kernels, found as the documentation of its payload says.
fn kernels_of<'a>(process: &'a Process, collective: &Collective) -> Vec<&'a Kernel> {
    let ids = collective.launch_id..=collective.last_launch_id;
    let all = process.kernels.iter().filter(|kernel| Collective::is_kernel(&kernel.symbol));
    let mut all = Vec::from_iter(all.filter(|kernel| ids.contains(&kernel.correlation_id)));
    all.sort_by_key(|kernel| kernel.payload.id);
    all.into_iter()
        .skip(collective.first_kernel as usize)
        .take(collective.kernels as usize)
        .collect()
}

/// Asserts that each collective of several ranks has a kernel on its own GPU, and that each of RCCL's
/// kernels belongs to a collective.
pub(super) fn assert_tied_to_kernels(process: &Process) {
    let mut claimed = BTreeSet::new();
    for (_, collective) in collectives(&process.trace) {
        let kernels = kernels_of(process, &collective);
        assert_eq!(kernels.is_empty(), collective.ranks == 1, "{collective:?}");
        assert_eq!(kernels.len(), collective.kernels as usize, "{collective:?}");
        for kernel in kernels {
            assert_eq!(kernel.gpu, collective.hip_device, "{collective:?}");
            claimed.insert(kernel.payload.id);
        }
    }
    let rccls = process.kernels.iter().filter(|kernel| Collective::is_kernel(&kernel.symbol));
    assert_eq!(claimed, rccls.map(|kernel| kernel.payload.id).collect());
}

fn assert_each_operation_is_described(process: &Process) {
    let trace = &process.trace;
    let describe = |(record, it): &(Record<'_>, Collective)| {
        let function = call(trace, record.correlation_id()).operation();
        let Collective { sequence, bytes, count, data_type, reduction, .. } = it;
        let operation = record.operation();
        format!(
            "{sequence} {function} {operation} {count} {data_type} {bytes} {reduction} {:?}",
            it.peer()
        )
    };
    let each = in_range(trace, "each");
    assert_eq!(
        Vec::from_iter(each.iter().map(describe)),
        [
            "1 ncclAllReduce all-reduce 100 float32 400 max None",
            "2 ncclAllGather all-gather 200 float16 800 unknown None",
            "3 ncclReduceScatter reduce-scatter 300 float64 4800 sum None",
            "4 ncclBroadcast broadcast 400 int8 400 unknown Some(1)",
            "5 ncclBcast broadcast 500 int32 2000 unknown Some(0)",
            "6 ncclReduce reduce 600 bfloat16 1200 product Some(1)",
            "7 ncclGather gather 700 uint8 1400 unknown Some(0)",
            "8 ncclScatter scatter 800 int64 12800 unknown Some(1)",
            "9 ncclAllToAll all-to-all 900 float32 7200 unknown None",
            "10 ncclAllToAllv all-to-all-v 20 float32 80 unknown None",
        ]
    );
    for (record, collective) in &each {
        assert_eq!((Some(collective.rank), collective.ranks), (process.rank, 2));
        assert_eq!(kernels_of(process, collective)[0].payload.stream_id, collective.stream_id);
        assert_eq!(call(trace, collective.launch_id).parent_id(), Some(record.correlation_id()));
    }

    let (record, first) = each[0];
    let arguments = call(trace, record.correlation_id()).args::<rccl::AllReduce>().unwrap();
    assert_eq!(
        (arguments.count, arguments.datatype, arguments.op),
        (100, rccl::DataType::FLOAT, rccl::RedOp::MAX)
    );
    assert_eq!(arguments.stream.0, trace.stream_address(first.stream_id));
}

fn assert_a_group_has_a_launch_for_each_communicator(trace: &Trace) {
    let group = Vec::from_iter(in_range(trace, "groups").into_iter().map(|(_, it)| it));
    let [first, reversed, send, receive, last] = group[..] else { panic!("{group:?}") };
    assert_eq!(Vec::from_iter(group.iter().map(|it| it.sequence)), [11, 1, 1, 1, 12]);
    assert!(reversed.communicator != first.communicator && reversed.rank == 1 - first.rank);
    assert_eq!([send.peer(), receive.peer()], [Some(1 - first.rank); 2]);
    assert!(last.launch_id == first.launch_id && reversed.launch_id != first.launch_id);
    for collective in group {
        assert_eq!(collective.group_id, first.group_id);
        let launch = call(trace, collective.launch_id);
        assert_eq!(call(trace, launch.parent_id().unwrap()).operation(), RcclOp::GroupEnd);
    }
    assert_eq!(call(trace, first.group_id).operation(), RcclOp::GroupStart);
}

fn assert_a_graph_has_its_collectives_at_each_launch(process: &Process) {
    let trace = &process.trace;
    let all = in_range(trace, "graph");
    let numbered = Vec::from_iter(all.iter().map(|(_, it)| (it.sequence, it.count)));
    let large = 64 << 10;
    assert_eq!(
        numbered,
        [(14, 16), (15, 32), (16, large), (17, 16), (18, 32), (19, large), (20, 6)]
    );
    for (index, (record, collective)) in all[..6].iter().enumerate() {
        assert_eq!(call(trace, record.correlation_id()).operation(), HipOp::GraphLaunch);
        let captured = call(trace, collective.captured_id).args::<rccl::AllReduce>().unwrap();
        assert_eq!(captured.count as u64, collective.count);

        // The program's own kernel lies between the first collective and the group.
        let is_in_launch = |kernel: &&Kernel| kernel.correlation_id == record.correlation_id();
        let mut launch = process.kernels.iter().filter(is_in_launch);
        let between = launch.find(|kernel| kernel.symbol.contains("compute")).unwrap();
        let is_before = kernels_of(process, collective)[0].payload.id < between.payload.id;
        assert_eq!(is_before, index % 3 == 0, "{collective:?}");
    }
}

fn assert_the_formats_have_them(folder: &Path, count: usize) {
    let mut export = Command::new(rocscope());
    export
        .args("export trace -d files -o all --stats -f csv json pftrace rocpd parquet".split(' '));
    export.current_dir(folder).run().success();
    let mut rows = 0;
    for file in std::fs::read_dir(folder.join("files")).unwrap() {
        let path = file.unwrap().path();
        let name = path.to_str().unwrap();
        if name.ends_with("_rccl_collective_trace.csv") {
            rows += csv::Reader::from_path(&path).unwrap().records().count();
        } else if name.ends_with("_rccl_api_trace.csv") {
            let mut reader = csv::Reader::from_path(&path).unwrap();
            let columns =
                "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp";
            assert_eq!(reader.headers().unwrap(), Vec::from_iter(columns.split(' ')));
        }
    }
    assert_eq!(rows, count);
}

#[test]
fn every_way_to_ask_gives_records_that_match_across_ranks() {
    let outcome =
        compiled("collectives").flags("--args").trace("programs/ranks.sh 2 ./collectives");
    for process in &outcome.processes {
        let trace = &process.trace;
        assert_tied_to_kernels(process);
        assert_each_operation_is_described(process);
        assert_a_group_has_a_launch_for_each_communicator(trace);
        assert_a_graph_has_its_collectives_at_each_launch(process);
        let numbered = |range| {
            Vec::from_iter(in_range(trace, range).iter().map(|(_, it)| (it.sequence, it.count)))
        };
        assert_eq!(numbered("mistakes"), [(13, 5)]);
        assert_eq!(numbered("non-blocking"), [(1, 7), (1, 8), (1, 8)]);
        let (record, send) = in_range(trace, "non-blocking")[1];
        assert_ne!(call(trace, send.launch_id).thread(), record.thread());
    }

    let [zero, one] = [0, 1].map(|index| collectives(&outcome.processes[index].trace));
    assert_eq!(zero.len(), one.len());
    for ((record, own), (other_record, other)) in zero.iter().zip(&one) {
        assert_eq!((record.operation(), own.sequence), (other_record.operation(), other.sequence));
        assert_eq!(own.communicator == other.communicator, own.ranks == 2, "{own:?}");
    }
    let communicators = BTreeSet::from_iter(zero.iter().map(|(_, it)| it.communicator));
    assert!(communicators.len() == 4 && !communicators.contains(&0), "{communicators:?}");
    assert_the_formats_have_them(&outcome.folder, zero.len() + one.len());
}

#[test]
fn a_collective_that_was_entered_and_not_launched_survives_a_kill() {
    let case = compiled("killed");
    let mut command = case.enter("traced");
    command.arg(rocscope()).args("run -q --simulate=2 -d trace --".split(' '));
    command.args("programs/ranks.sh 2 ./collectives die".split(' ')).run().exit_code(137);

    let processes = rocscope_store::Run::find(&case.path("trace")).unwrap()[0].processes().unwrap();
    assert_eq!(processes.len(), 2);
    for trace in processes.iter().map(|folder| Trace::read(folder)) {
        let mut unfinished = trace.unfinished.iter().map(|record| record.as_record());
        let record = unfinished.find(|record| record.operation() == CollectiveOp::AllReduce);
        let collective: Collective = record.unwrap().payload().unwrap();
        assert_eq!((collective.sequence, collective.bytes), (1, 4096));
    }
    let status = Command::new(rocscope()).args(["status", "--all"]).arg(case.path("trace")).run();
    assert!(status.stdout.contains("all-reduce 1 is not launched"), "{status}");
}

#[test]
fn a_plugin_gets_callbacks_though_nothing_is_stored() {
    let case = Case::new("rccl", "plugin").gpus(2).env("NCCL_SOCKET_IFNAME", "lo").prepare(
        "hipcc --offload-arch=gfx90a -O1 programs/all_reduce.hip -lrccl -lroctx64 -o all_reduce",
    );
    let plugin = rocscope_tests::workspace_library("api_log");
    let flags = format!("--kernel-trace --plugin {}:domains=rccl", plugin.display());
    let (run, traces) = case.run_once("traced", &flags, "./all_reduce gpus 2");
    let lines = run.stderr.lines().filter(|line| line.contains("ncclAllReduce("));
    assert_eq!(lines.filter(|line| line.contains("ncclFloat32")).count(), 80, "{run}");
    assert_eq!(traces[0].count(RcclOp::AllReduce), 0);
}
