//! `--keep-last` and snapshots.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rocscope_plugin::{CodeObjectOp, Dispatch, KernelDispatchOp, KernelInfo, MarkerCoreOp, Reason};
use rocscope_store::Run;
use rocscope_tests::{CommandExt, Running};
use tempfile::TempDir;

use crate::{Stored, on_queues, processes, with_markers};
use rocscope_tests::traced::rocscope_in;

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
fn serve_a_lot(folder: &TempDir) -> Running {
    let mut launcher = rocscope_in(folder, "run --simulate --keep-last 8M");
    let mut running = launcher.launching(&on_queues("serves", &LOT.to_string())).start();
    running.wait_for_output(&format!("made {LOT}"));
    running
}

fn snapshot(folder: &TempDir, flags: &str) -> Stored {
    let run = rocscope_in(folder, &format!("ctl rocscope-out snapshot {flags}")).run().success();
    let saved = folder.path().join(run.stdout.trim());
    Stored::read(&Run::find(&saved).unwrap()[0].processes().unwrap()[0])
}

/// Asserts that it has an unbroken series of the newest marks, and all that is needed to read them.
/// Returns the last mark's number.
fn assert_holds_the_newest(stored: &Stored) -> u64 {
    let marks = stored.numbered_marks();
    let (first, last) = (marks[0], marks[marks.len() - 1]);
    assert!(first > 1 && marks.iter().copied().eq(first..=last));
    assert!(marks.len() as u64 * 200 > KEPT_BYTES / 8, "only {} marks are kept", marks.len());
    // The call that named the thread is among those that have gone.
    assert_eq!(stored.markers().reasons, [(Reason::OVERWRITTEN, first)]);

    // A snapshot looks at one thread after another, so it may have a kernel from after the last mark.
    let newest_ns = stored.of(MarkerCoreOp::MarkA).last().unwrap().end_ns();
    let kernels = stored.of(KernelDispatchOp::Complete);
    let kernel = kernels.filter(|kernel| kernel.start_ns() < newest_ns).last().unwrap();
    let id = kernel.payload::<Dispatch>().unwrap().kernel_id;
    let mut kernels = stored.of(CodeObjectOp::KernelRegister);
    let definition = kernels.find(|kernel| kernel.payload::<KernelInfo>().unwrap().id == id);
    assert_eq!(definition.unwrap().text(), "quick.kd");
    assert!(stored.of(CodeObjectOp::Load).any(|object| object.text().contains("kernels")));
    // A kernel's times are the GPU's, and a mark's come from knots of which the older have gone.
    let before = stored.of(MarkerCoreOp::MarkA).filter(|mark| mark.end_ns() < kernel.start_ns());
    assert_eq!(crate::number(before.last().unwrap()) % 1000, 0);
    last
}

#[test]
fn the_disk_stays_within_the_size_and_snapshots_hold_the_newest_with_the_oldest_names() {
    let folder = tempfile::tempdir().unwrap();
    let mut running = serve_a_lot(&folder);
    let process = &processes(&folder)[0];
    assert_eq!(assert_holds_the_newest(&snapshot(&folder, "-d idle")), LOT);

    running.send("\n\n\n\n");
    let mut most = disk_used(process);
    let busy = snapshot(&folder, "");
    while !running.wait_for_output("").contains(&format!("made {}", 5 * LOT)) {
        most = most.max(disk_used(process));
    }
    assert!((KEPT_BYTES / 2..=KEPT_BYTES).contains(&most), "{most}");
    assert!(assert_holds_the_newest(&busy) >= LOT);
    assert_eq!(busy.unfinished[0].as_record().text(), "open since the start");

    let run = running.wait().success();
    assert!(run.stderr.contains(&Reason::OVERWRITTEN.to_string()), "{run}");
    assert!(disk_used(process) <= KEPT_BYTES);
    let stored = Stored::read(process);
    assert_eq!(assert_holds_the_newest(&stored), 5 * LOT);
    let range = stored.of(MarkerCoreOp::RangePushA).next().unwrap();
    let named = stored.of(rocscope_plugin::SystemOp::Name).next().unwrap();
    let marked = snapshot(&folder, "").of(MarkerCoreOp::MarkA).next().unwrap().start_ns();
    assert!((named.start_ns() - 1_000_000..marked).contains(&range.start_ns()), "{range:?}");

    let status = rocscope_in(&folder, "status rocscope-out/snapshot-1").run().success().stdout;
    assert!(
        status.contains("running at the snapshot") && status.contains("named at the start"),
        "{status}"
    );
    assert!(folder.path().join("rocscope-out/snapshot-2").is_dir());
    let again = rocscope_in(&folder, "ctl rocscope-out snapshot -d idle").run().exit_code(2);
    assert!(again.stderr.contains("has a trace already"), "{again}");
}

#[test]
fn times_are_right_when_all_is_overwritten_between_two_samples_of_the_clock() {
    let folder = tempfile::tempdir().unwrap();
    let mut running = serve_a_lot(&folder);
    // From then on the samples are a second apart, and a lot takes a small part of that.
    std::thread::sleep(Duration::from_millis(400));
    for lots in 2..5 {
        running.send("\n");
        running.wait_for_output(&format!("made {}", lots * LOT));
        assert_eq!(assert_holds_the_newest(&snapshot(&folder, "")), lots * LOT);
    }
    running.wait().success();
}

#[test]
fn threads_for_whose_buffers_the_size_has_no_room_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    rocscope_in(&folder, "run --keep-last 8MiB")
        .launching(&with_markers("crowd 200"))
        .run()
        .success();
    let stored = Stored::only(&folder);
    let kept = stored.marks().len() as u64;
    assert!(kept >= 500, "{kept}");
    let mut reasons = stored.markers().reasons.clone();
    let overwritten = reasons.pop_if(|(reason, _)| *reason == Reason::OVERWRITTEN);
    let lost = 2000 - kept - overwritten.map_or(0, |(_, count)| count);
    assert!(lost > 0 && reasons == [(Reason::NO_BUFFER, lost)], "{reasons:?}");
}

#[test]
fn a_size_that_is_none_or_too_small_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (size, advice) in [("lots", "write it as 512M"), ("1M", "8M at the least")] {
        let run =
            rocscope_in(&folder, &format!("run --keep-last {size} -- true")).run().exit_code(2);
        assert!(run.stderr.contains(advice), "{run}");
    }
}
