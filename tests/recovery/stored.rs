//! A trace of each released format is kept in `tests/traces`, and has to read as it did.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use rocscope_fuzz::{STORED_TRACE, Sample};
use rocscope_plugin::Record;
use rocscope_store::Run;
use rocscope_tests::{CommandExt, Sandbox, Trace};

use crate::numbered_marks;

fn listing(trace: &Path) -> String {
    let mut text = String::new();
    for process in Run::find(trace).unwrap()[0].processes().unwrap() {
        let trace = Trace::read(&process);
        let unfinished = trace.unfinished.iter().map(|open| open.as_record());
        for record in trace.records().chain(unfinished) {
            let numbers = &Record::words(record)[1..4];
            let texts = record.text_bytes()[..record.text_bytes().len().min(60)].escape_ascii();
            writeln!(
                text,
                "{} {} {numbers:?} {:x?} {texts}",
                record.operation(),
                record.thread(),
                record.fields()
            )
            .unwrap();
        }
        for account in &trace.ledger.accounts {
            let counts = [account.seen, account.recorded, account.dropped(), account.unfinished];
            writeln!(text, "ledger {} {counts:?}", account.domain).unwrap();
        }
    }
    text
}

/// What `status` says of `survival/hangs.hip`, which was killed as it hung.
const HANGS: [&str; 3] =
    ["(hangs) on node: died", "launch 1 of endless<float> is unfinished", "2 kernels behind"];

#[test]
fn the_stored_trace_of_format_1_reads_whole() {
    assert_reads_whole("format-1", &HANGS);
}

/// One of its processes exited, one hung, and one was killed with records in all the parts that a lane
/// can grow.
#[test]
fn the_stored_trace_of_format_2_reads_whole() {
    let sample = assert_reads_whole("format-2", &HANGS);
    let processes = Run::find(sample.folder()).unwrap()[0].processes().unwrap();
    let grown = Trace::read(&processes[2]);
    assert_eq!(numbered_marks(&grown), [1, 2, 3, 4, 5]);
    let open = grown.unfinished.iter().map(|open| open.as_record().text_bytes().len());
    assert_eq!(Vec::from_iter(open), [5, 5000]);
}

/// It has the records that 0.2.0 added: stacks with their stored names, kernels' arguments, barriers,
/// graphs, a fault and findings.
#[test]
fn the_stored_trace_with_stacks_reads_whole_and_names_its_lines_without_the_programs() {
    let status = [
        "at main (/opt/job/src/formats/tour.hip:120)",
        "GPU 0 had a memory fault at 0x7f0e08a00000",
        "freed 696 µs earlier on thread 9779, at crashing (/opt/job/src/plugins/misuse.hip:89)",
    ];
    assert_reads_whole("format-2-stacks", &status);
}

#[track_caller]
fn assert_reads_whole(name: &str, status_parts: &[&str]) -> Sample {
    let file = |ending| Path::new(STORED_TRACE).with_file_name(format!("{name}.{ending}"));
    let sample = Sample::unpack_from(&file("tar.gz"));
    let found = listing(sample.folder());
    let Ok(expected) = fs::read_to_string(file("txt")) else {
        fs::write(file("txt"), found).unwrap();
        panic!("{name} had no listing, so one has been written: check it, and commit it");
    };
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());

    let run = Sandbox::new().rocscope("status --all").arg(sample.folder()).run().success();
    assert_eq!(run.stderr, "");
    for part in status_parts {
        assert!(run.stdout.contains(part), "{run}");
    }
    sample
}
