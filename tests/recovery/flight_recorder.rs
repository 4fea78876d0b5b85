//! `--keep-last` and snapshots.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rocscope_plugin::{
    CodeObjectOp, Dispatch, Domain, KernelDispatchOp, KernelInfo, MarkerCoreOp, Reason,
};
use rocscope_tests::{CommandExt, Running, Sandbox, Trace};

use crate::{number, numbered_marks, on_queues, with_markers};

pub(super) const KEPT_BYTES: u64 = 8 << 20;
/// Some 12 MB of marks.
const LOT: u64 = 60_000;

/// The newest files are measured first, so that none is counted together with one that it replaced.
pub(super) fn disk_used(process: &Path) -> u64 {
    let mut names =
        Vec::from_iter(process.read_dir().unwrap().flatten().map(|entry| entry.file_name()));
    let number = |name: &std::ffi::OsString| name.to_str()?.rsplit('-').next()?.parse::<u32>().ok();
    names.sort_by_key(|name| std::cmp::Reverse(number(name)));
    let size = |name| process.join(name).metadata().map_or(0, |file| file.blocks() * 512);
    names.iter().map(size).sum()
}

/// Starts a server, which has made one lot of marks and makes another for each line that it is sent.
fn serve_a_lot(sandbox: &Sandbox) -> Running {
    let mut running =
        sandbox.launch("--simulate --keep-last 8M", &on_queues("serves", &LOT.to_string())).start();
    running.wait_for_output(&format!("made {LOT}"));
    running
}

fn snapshot(sandbox: &Sandbox, flags: &str) -> Trace {
    let run = sandbox.rocscope(&format!("ctl rocscope-out snapshot {flags}")).run().success();
    Trace::read(&sandbox.processes_in(run.stdout.trim())[0])
}

/// Asserts that it has an unbroken series of the newest marks, and all that is needed to read them.
/// Returns the last mark's number.
fn assert_holds_the_newest(trace: &Trace) -> u64 {
    let marks = numbered_marks(trace);
    let (first, last) = (marks[0], marks[marks.len() - 1]);
    assert!(first > 1 && marks.iter().copied().eq(first..=last));
    assert!(marks.len() as u64 * 200 > KEPT_BYTES / 8, "only {} marks are kept", marks.len());
    // The call that named the thread is among those that have gone.
    assert_eq!(trace.account(Domain::Marker).reasons, [(Reason::OVERWRITTEN, first)]);

    // A snapshot looks at one thread after another, so it may have a kernel from after the last mark.
    let newest_ns = trace.records_of(MarkerCoreOp::MarkA).last().unwrap().end_ns();
    let kernels = trace.records_of(KernelDispatchOp::Complete);
    let kernel = kernels.filter(|kernel| kernel.start_ns() < newest_ns).last().unwrap();
    let id = kernel.payload::<Dispatch>().unwrap().kernel_id;
    let mut kernels = trace.records_of(CodeObjectOp::KernelRegister);
    let definition = kernels.find(|kernel| kernel.payload::<KernelInfo>().unwrap().id == id);
    assert_eq!(definition.unwrap().text(), "quick.kd");
    assert!(trace.records_of(CodeObjectOp::Load).any(|object| object.text().contains("kernels")));
    // A kernel's times are the GPU's, and a mark's come from sync points of which the older have gone.
    let before =
        trace.records_of(MarkerCoreOp::MarkA).filter(|mark| mark.end_ns() < kernel.start_ns());
    assert_eq!(number(before.last().unwrap()) % 1000, 0);
    last
}

#[test]
fn the_disk_stays_within_the_size_and_snapshots_hold_the_newest_with_the_oldest_names() {
    let sandbox = Sandbox::new();
    let mut running = serve_a_lot(&sandbox);
    let process = &sandbox.processes()[0];
    assert_eq!(assert_holds_the_newest(&snapshot(&sandbox, "-d idle")), LOT);

    running.send("\n\n\n\n");
    let mut most = disk_used(process);
    let busy = snapshot(&sandbox, "");
    while !running.wait_for_output("").contains(&format!("made {}", 5 * LOT)) {
        most = most.max(disk_used(process));
    }
    assert!((KEPT_BYTES / 2..=KEPT_BYTES).contains(&most), "{most}");
    assert!(assert_holds_the_newest(&busy) >= LOT);
    assert_eq!(busy.unfinished[0].as_record().text(), "open since the start");

    let run = running.wait().success();
    assert!(run.stderr.contains(&Reason::OVERWRITTEN.to_string()), "{run}");
    assert!(disk_used(process) <= KEPT_BYTES);
    let trace = Trace::read(process);
    assert_eq!(assert_holds_the_newest(&trace), 5 * LOT);
    let range = trace.records_of(MarkerCoreOp::RangePushA).next().unwrap();
    let named = trace.records_of(rocscope_plugin::SystemOp::Name).next().unwrap();
    let marked = snapshot(&sandbox, "").records_of(MarkerCoreOp::MarkA).next().unwrap().start_ns();
    assert!((named.start_ns() - 1_000_000..marked).contains(&range.start_ns()), "{range:?}");

    let status = sandbox.rocscope("status rocscope-out/snapshot-1").run().success().stdout;
    assert!(
        status.contains("running at the snapshot") && status.contains("named at the start"),
        "{status}"
    );
    assert!(sandbox.path("rocscope-out/snapshot-2").is_dir());
    let again = sandbox.rocscope("ctl rocscope-out snapshot -d idle").run().exit_code(2);
    assert!(again.stderr.contains("has a trace already"), "{again}");
}

#[test]
fn times_are_right_when_all_is_overwritten_between_two_samples_of_the_clock() {
    let sandbox = Sandbox::new();
    let mut running = serve_a_lot(&sandbox);
    // From then on the samples are a second apart, and a lot takes a small part of that.
    std::thread::sleep(Duration::from_millis(400));
    for lots in 2..5 {
        running.send("\n");
        running.wait_for_output(&format!("made {}", lots * LOT));
        assert_eq!(assert_holds_the_newest(&snapshot(&sandbox, "")), lots * LOT);
    }
    running.wait().success();
}

#[test]
fn threads_for_whose_buffers_the_size_has_no_room_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.launch("--keep-last 8MiB", &with_markers("crowd 200")).run().success();
    let trace = sandbox.trace();
    let kept = trace.marks().len() as u64;
    assert!(kept >= 500, "{kept}");
    let mut reasons = trace.account(Domain::Marker).reasons.clone();
    let overwritten = reasons.pop_if(|(reason, _)| *reason == Reason::OVERWRITTEN);
    let lost = 2000 - kept - overwritten.map_or(0, |(_, count)| count);
    assert!(lost > 0 && reasons == [(Reason::NO_BUFFER, lost)], "{reasons:?}");
}
