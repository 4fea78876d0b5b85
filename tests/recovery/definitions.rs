//! Programs that keep making and ending modules, streams, threads and names.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use rocscope_plugin::{
    CodeObjectInfo, CodeObjectOp, Dispatch, Domain, KernelDispatchOp, KernelInfo, Ledger,
    MarkerNameOp, NameInfo, Operation, QueueInfo, Reason, Record, RecordIter, StreamInfo, SystemOp,
};
use rocscope_store::{Batch, Reader};
use rocscope_tests::{CommandExt, Finished, Sandbox, Trace, probe_flag, program};

use crate::flight_recorder::{KEPT_BYTES, disk_used};
use crate::number;

/// Each kind of thing in `grows` has over 5 MiB of definitions.
const MOST_GROWTH_KIB: i64 = 2048;

fn churn(scenario: &str) -> Command {
    let mut command = Command::new(program("survival/churn.hip"));
    command.arg(scenario).arg(program("survival/many_kernels.cl"));
    command
}

#[track_caller]
fn assert_did_not_grow(run: &Finished) {
    let growths = run.stdout.lines().filter_map(|line| line.split_once(" grew "));
    let growths = Vec::from_iter(growths.map(|(_, kibibytes)| kibibytes.parse::<i64>().unwrap()));
    assert!(growths.len() == 4 && growths.iter().all(|it| *it < MOST_GROWTH_KIB), "{run}");
}

#[test]
fn memory_follows_what_is_alive_and_the_trace_has_it_all() {
    let sandbox = Sandbox::new();
    assert_did_not_grow(
        &sandbox
            .launch("-q --simulate --kernel-exclude-regex 01$", &churn("grows"))
            .run()
            .success(),
    );
    let trace = sandbox.trace();
    assert_eq!(trace.records_of(SystemOp::Name).count(), 125_000 + 7500 + 250);
    // Each reload gives the same addresses to new kernels, and the filter is asked anew.
    assert_eq!(checked_launches(trace.records(), false).len(), 75 - 2);
}

#[test]
fn so_it_does_under_a_plugin_which_can_still_look_up_what_is_long_gone() {
    let sandbox = Sandbox::new();
    let mut launcher = sandbox.rocscope("run -q --simulate");
    let run = launcher.arg(probe_flag("look-ups")).launching(&churn("grows")).run().success();
    assert_did_not_grow(&run);
    assert!(run.stderr.contains("from_module.kd of 257, loaded false"), "{run}");
}

/// Asserts that each launch of `churn.hip` has all the definitions that it refers to, and the right
/// ones. Returns the launches' widths.
#[track_caller]
fn checked_launches(records: RecordIter<'_>, is_named: bool) -> Vec<u32> {
    let records = Vec::from_iter(records);
    let of = |operation: Operation| {
        records.iter().copied().filter(move |it| it.operation() == operation)
    };
    let by_id = |operation: Operation| {
        let mut all = BTreeMap::new();
        for record in of(operation) {
            let id = record.field(rocscope_plugin::abi::PAYLOAD);
            assert!(all.insert(id, record).is_none(), "{record:?} comes twice");
        }
        all
    };
    let (kernels, streams) =
        (by_id(CodeObjectOp::KernelRegister.into()), by_id(SystemOp::Stream.into()));
    let code_objects = of(CodeObjectOp::Load.into()).filter_map(Record::payload);
    let code_objects = BTreeSet::from_iter(code_objects.map(|info: CodeObjectInfo| info.id));
    let queues = of(SystemOp::QueueCreate.into()).filter_map(Record::payload);
    let queues = BTreeSet::from_iter(queues.map(|info: QueueInfo| info.id));
    let names = Vec::from_iter(of(SystemOp::Name.into()));
    let last_name = |function: MarkerNameOp, target: u64, before_ns: u64| {
        let is_for = |name: &&Record<'_>| {
            let info: NameInfo = name.payload().unwrap();
            (info.function, info.target) == (function.id().into(), target)
                && name.start_ns() < before_ns
        };
        names.iter().rfind(is_for).map(|name| name.text().into_owned())
    };

    let mut widths = Vec::new();
    for launch in of(KernelDispatchOp::Complete.into()) {
        let dispatch: Dispatch = launch.payload().unwrap();
        let kernel = kernels.get(&dispatch.kernel_id).expect("its kernel is defined");
        let width = dispatch.grid_work_items.x;
        assert!(kernel.text().ends_with(&format!("_{:02x}.kd", width - 1)), "{width}: {kernel:?}");
        assert!(code_objects.contains(&kernel.payload::<KernelInfo>().unwrap().code_object_id));
        assert!(queues.contains(&dispatch.queue_id));
        if is_named {
            let address = streams[&dispatch.stream_id].payload::<StreamInfo>().unwrap().address.0;
            let given = [
                last_name(MarkerNameOp::NameHipStream, address, dispatch.enqueue_ns),
                last_name(MarkerNameOp::NameOsThread, launch.thread().into(), dispatch.enqueue_ns),
            ];
            assert_eq!(given, [Some(width.to_string()), Some(width.to_string())]);
        }
        widths.push(width);
    }
    widths
}

#[test]
fn kernels_that_no_event_refers_to_make_way_whether_they_are_unloaded_or_not() {
    let sandbox = Sandbox::new();
    let mut launcher = sandbox.rocscope("run -q --simulate --kernel-trace -f none --keep-last 8M");
    launcher.launching(&churn("crowds_out")).run().success();
    let trace = sandbox.trace();
    assert!(checked_launches(trace.records(), false).into_iter().eq((1..=256).chain([8])));
    assert!(disk_used(&sandbox.processes()[0]) <= KEPT_BYTES);
    let reasons = Vec::from_iter(trace.ledger.accounts.iter().flat_map(|it| &it.reasons));
    assert!(matches!(reasons[..], [(Reason::OVERWRITTEN, 50_000..)]), "{reasons:?}");
}

/// Reads what is new of a live process, and asserts that nothing is damaged or missing.
fn read_live(reader: &mut Reader, words: &mut Vec<u64>) {
    let keep = |batch: Batch<'_>| {
        let (Batch::Definitions(new) | Batch::Events(new)) = batch;
        words.extend(new);
    };
    reader.read(keep).unwrap();
    assert_eq!(reader.damage(), []);
    for account in Ledger::from_tallies(reader.ledger()).accounts {
        let mut losses = account.reasons.iter().filter(|(reason, _)| reason.is_loss());
        assert!(losses.all(|(reason, _)| *reason == Reason::OVERWRITTEN), "{account:?}");
    }
}

#[test]
fn readers_of_a_live_flight_recorder_stay_right_while_its_files_are_replaced() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("-q --simulate --keep-last 8M", &churn("serves")).start();
    running.wait_for_output("round 50");
    let process = &sandbox.processes()[0];
    let (mut follower, mut followed) = (Reader::new(process), Vec::new());

    let mut looks = 0;
    while looks < 5 || !running.wait_for_output("").contains("round 300") {
        looks += 1;
        let (mut reader, mut words) = (Reader::new(process), Vec::new());
        read_live(&mut reader, &mut words);
        assert!(checked_launches(RecordIter::new(&words), true).len() >= 2);
        let marks = RecordIter::new(&words).filter(|it| it.text_bytes().len() == 1000).map(number);
        let marks = Vec::from_iter(marks);
        assert!(marks.windows(2).all(|pair| pair[0] + 1 == pair[1]));
        // Each round has three calls that give names, and then 200 marks.
        let markers = Ledger::from_tallies(reader.ledger());
        let gone = markers.account(Domain::Marker).unwrap().dropped();
        assert!((gone * 200 / 203).abs_diff(marks[0] - 1) <= 3, "{gone} before {}", marks[0]);
        let mut new = Vec::new();
        read_live(&mut follower, &mut new);
        let kept = RecordIter::new(&new).filter(|record| record.domain() != Domain::Marker);
        followed.extend(kept.flat_map(Record::words));

        let run = sandbox.rocscope("report rocscope-out --json").run().success();
        let report = run.json();
        let kernels = report["kernels"].as_array().unwrap();
        let is_named =
            |row: &serde_json::Value| row["name"].as_str().unwrap().starts_with("a_name");
        assert!(!kernels.is_empty() && kernels.iter().all(is_named), "{kernels:?}");
        assert_eq!(run.stderr, "");
    }
    assert!(checked_launches(RecordIter::new(&followed), true).len() >= 10);
    let snapshot = sandbox.rocscope("ctl rocscope-out snapshot").run().success().stdout;
    let saved = sandbox.processes_in(snapshot.trim());
    assert!(checked_launches(Trace::read(&saved[0]).records(), true).len() >= 2);

    running.wait().success();
    assert!(checked_launches(Trace::read(process).records(), true).len() >= 2);
    assert!(disk_used(process) <= KEPT_BYTES);
}
