//! A trace of each released format is kept in `tests/traces`, and has to read as it did.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use rocscope_fuzz::{STORED_TRACE, Sample};
use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::Record;
use rocscope_store::Run;
use rocscope_tests::{CommandExt, Sandbox, Trace, program, rocscope};

use crate::numbered_marks;
use crate::status::status_with;

/// Records the newest format's trace anew. That is for a format which has not been released.
const RENEW_VARIABLE: &str = "ROCSCOPE_RENEW_TRACE";

/// A run of three processes: one that exited and was settled, one that was killed as it hung, and one
/// that was killed with records in all the parts that a lane can grow.
fn renew() {
    let sandbox = Sandbox::new();
    fs::copy(program("survival/hangs.hip"), sandbox.path("hangs")).unwrap();
    fs::copy(program("survival/processes.c"), sandbox.path("processes")).unwrap();
    let script = "hostname node && run=\"$0 run -q --run-id stored\" &&
        $run --simulate=2 --args -- ./hangs finishes &&
        $run --simulate=2 --args -- sh -c './processes outgrows_its_lane; exec ./hangs'";
    let mut job = Command::new("unshare");
    job.args(["--map-root-user", "--uts", "sh", "-c", script]).arg(rocscope());
    let running =
        job.current_dir(&sandbox).env(KERNEL_TIMES_VARIABLE, "endless=forever,*=2us").start();
    status_with(&sandbox, "", &["2 kernels behind it", "in call hipStreamSynchronize"]);
    running.signal_group(libc::SIGKILL);
    running.wait();
    status_with(&sandbox, "", &["died"]);
    let mut tar = Command::new("tar");
    tar.args(["--sparse", "--owner=0", "--group=0", "--numeric-owner", "-czf", STORED_TRACE, "."]);
    tar.current_dir(sandbox.path("rocscope-out")).run().success();
}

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

#[test]
fn the_stored_trace_of_format_1_reads_whole() {
    assert_reads_whole(1);
}

#[test]
fn the_stored_trace_of_format_2_reads_whole() {
    if std::env::var_os(RENEW_VARIABLE).is_some() {
        renew();
        let expected = Path::new(STORED_TRACE).with_file_name("format-2.txt");
        fs::write(expected, listing(Sample::unpack().folder())).unwrap();
    }
    let sample = assert_reads_whole(2);
    let processes = Run::find(sample.folder()).unwrap()[0].processes().unwrap();
    let grown = Trace::read(&processes[2]);
    assert_eq!(numbered_marks(&grown), [1, 2, 3, 4, 5]);
    let open = grown.unfinished.iter().map(|open| open.as_record().text_bytes().len());
    assert_eq!(Vec::from_iter(open), [5, 5000]);
}

fn assert_reads_whole(format: u32) -> Sample {
    let file = |ending| Path::new(STORED_TRACE).with_file_name(format!("format-{format}.{ending}"));
    let (sample, expected) = (Sample::unpack_from(&file("tar.gz")), file("txt"));
    let (found, expected) = (listing(sample.folder()), fs::read_to_string(expected).unwrap());
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());

    let run = Sandbox::new().rocscope("status --all").arg(sample.folder()).run().success();
    assert_eq!(run.stderr, "");
    let status = run.stdout;
    for part in
        ["(hangs) on node: died", "launch 1 of endless<float> is unfinished", "2 kernels behind"]
    {
        assert!(status.contains(part), "{status}");
    }
    sample
}
