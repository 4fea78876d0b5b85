//! `--ompt-trace`: the records of OpenMP's offload operations, and a user's own tool beside it.

use rocscope_plugin::ompt::{DataOp, DataOpKind, Submit, Target, TargetKind};
use rocscope_plugin::{Domain, OmptOp, Record};
use rocscope_tests::{CommandExt, Trace, rocscope};

use crate::case::Case;

const COMPILE: &str = "clang-21 -O1 -g -Wall -Werror -fopenmp --offload-arch=gfx90a -nogpulib \
                       -Xoffload-linker -lompdevice programs/constructs.c";
const BYTES: usize = 2 << 20;

fn compiled(name: &str) -> Case {
    let case = Case::new("openmp", name).env("OMP_TARGET_OFFLOAD", "mandatory");
    case.prepare(&format!("{COMPILE} -o constructs"))
}

/// The operations that are inside no other, in their order.
fn outermost(trace: &Trace) -> Vec<Record<'_>> {
    let all = trace.records().filter(|record| record.domain() == Domain::Ompt);
    all.filter(|record| record.parent_id().is_none()).collect()
}

fn children<'a>(trace: &'a Trace, parent: Record<'_>) -> Vec<Record<'a>> {
    let all = trace.records().filter(|record| record.domain() == Domain::Ompt);
    all.filter(|record| record.parent_id() == Some(parent.correlation_id())).collect()
}

/// The kinds and sizes of the data operations among these records.
fn data_operations(records: &[Record<'_>]) -> Vec<(DataOpKind, usize)> {
    let all = records.iter().filter_map(|record| record.args::<DataOp>());
    all.map(|operation| (operation.optype, operation.bytes)).collect()
}

/// Asserts that a construct and all inside it have the line that ends in this name.
#[track_caller]
fn assert_is_at(trace: &Trace, construct: Record<'_>, name: &str) {
    let mut lines = include_str!("../programs/constructs.c").lines();
    let line = 1 + lines.position(|line| line.ends_with(&format!("// {name}"))).unwrap();
    for record in children(trace, construct).into_iter().chain([construct]) {
        let source = record.arguments().unwrap().last().unwrap().value.to_string();
        assert!(source.ends_with(&format!("programs/constructs.c:{line}\"")), "{name}: {source}");
    }
}

#[test]
fn each_construct_has_its_line_its_transfers_and_its_gpu_work() {
    let outcome =
        compiled("constructs").flags("--runtime-trace --ompt-trace").trace("./constructs");
    let process = &outcome.processes[0];
    let trace = &process.trace;
    let all = outermost(trace);
    let [enter, compute, update, later, exit, ..] = all[..] else { panic!("{all:?}") };

    let kinds = all[..5].iter().map(|record| record.args::<Target>().unwrap().kind);
    let kinds = Vec::from_iter(kinds);
    let expected = [TargetKind::ENTER_DATA, TargetKind::TARGET, TargetKind::UPDATE];
    assert_eq!((&kinds[..3], kinds[4]), (&expected[..], TargetKind::EXIT_DATA));

    for (construct, name) in all.iter().zip(["enter", "compute", "update", "later", "exit"]) {
        assert_is_at(trace, *construct, name);
    }
    assert_eq!(all[5].args::<DataOp>().unwrap().source.0, None);

    use DataOpKind as Kind;
    let inside = |construct| data_operations(&children(trace, construct));
    assert_eq!(inside(enter), [(Kind::ALLOC, BYTES), (Kind::TRANSFER_TO_DEVICE, BYTES)]);
    assert_eq!(inside(update), [(Kind::TRANSFER_FROM_DEVICE, BYTES / 2)]);
    assert_eq!(inside(exit), [(Kind::TRANSFER_FROM_DEVICE, BYTES), (Kind::DELETE, 0)]);
    let by_routines =
        [(Kind::ALLOC, BYTES / 4), (Kind::TRANSFER_TO_DEVICE, BYTES / 4), (Kind::DELETE, 0)];
    assert_eq!(data_operations(&all[5..]), by_routines);

    // An allocation's record has the address that it got, to which the copy then goes.
    let [allocation, transfer] =
        [0, 1].map(|at| children(trace, enter)[at].args::<DataOp>().unwrap());
    assert!(allocation.dst_address.0 != 0 && allocation.dst_address == transfer.dst_address);

    let submission =
        children(trace, compute).into_iter().find_map(|record| record.args::<Submit>());
    assert_eq!(submission.unwrap().requested_num_teams, 7);
    let kernels = outcome.kernels_named("__omp_offloading_");
    let launchers = Vec::from_iter(kernels.iter().map(|kernel| kernel.correlation_id));
    assert_eq!(launchers, [compute, later].map(Record::correlation_id));
    let copies = trace.copies().into_iter().filter(|(_, copy)| copy.bytes == BYTES as u64);
    let copiers = Vec::from_iter(copies.map(|(record, _)| record.correlation_id()));
    assert_eq!(copiers, [enter, exit].map(Record::correlation_id));
}

#[test]
fn a_users_tool_sees_what_it_sees_untraced_however_it_is_chosen() {
    let case = compiled("tools")
        .prepare("clang-21 -O1 -fopenmp -shared -fPIC programs/ompt_tool.c -o tool.so")
        .prepare("clang-21 -O1 -fopenmp -c programs/ompt_tool.c -o tool.o")
        .prepare(&format!("{COMPILE} tool.o -o with_tool"));
    let listed = "env OMP_TOOL_LIBRARIES=absent.so:./tool.so";
    for (stage, command_line, expected) in [
        ("listed", format!("{listed} ./constructs"), "7 teams"),
        ("linked", "./with_tool".to_owned(), "7 teams"),
        ("older", "env TOOL_MODE=older ./with_tool".to_owned(), "7 teams"),
        ("declining", format!("{listed} TOOL_MODE=declines ./constructs"), "initialize with 42"),
    ] {
        let mut untraced = case.enter(stage);
        untraced.arg(rocscope()).args(["simulate", "--"]).args(command_line.split(' '));
        let untraced = untraced.run().success();
        assert!(untraced.stdout.contains(expected), "{untraced}");

        let (traced, traces) = case.run_once(stage, "--ompt-trace", &command_line);
        assert_eq!(traced.stdout, untraced.stdout, "{stage}");
        assert_eq!(traces[0].count(OmptOp::Target), 5, "{stage}");
    }
}
