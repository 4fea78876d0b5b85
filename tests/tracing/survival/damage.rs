//! The commands on damaged traces. `tests/fuzz` has the reader's own properties.

use std::fs;
use std::path::Path;

use rocscope_fuzz::{Edit, Sample};
use rocscope_plugin::{Domain, Ledger, Reason};
use rocscope_store::{Batch, Reader};
use rocscope_tests::CommandExt;

use super::{processes, with_markers};
use crate::traced::rocscope_in;

const MARKS: u64 = 5000;
/// The marks in one block.
const BLOCK: u64 = 256;

/// What `report` says of a trace with this harm done to it, how many marks are saved, and how many
/// the ledger calls missing.
fn harmed(harm: impl FnOnce(&Path)) -> (String, u64, u64) {
    let folder = tempfile::tempdir().unwrap();
    rocscope_in(&folder, "run -q")
        .launching(&with_markers(&format!("marks {MARKS}")))
        .run()
        .success();
    let process = &processes(&folder)[0];
    harm(process);
    let (mut reader, mut marks) = (Reader::new(process), Vec::new());
    let keep = |batch: Batch<'_>| {
        if let Batch::Events(words) = batch {
            marks.extend(rocscope_plugin::RecordIter::new(words).map(super::number));
        }
    };
    reader.read(keep).unwrap();
    assert!(marks.is_sorted_by(|one, next| one < next));
    let ledger = Ledger::from_tallies(reader.ledger());
    let reasons = &ledger.account(Domain::Marker).unwrap().reasons;
    let missing = reasons.iter().find(|(reason, _)| *reason == Reason::MISSING);
    let report = rocscope_in(&folder, "report rocscope-out").run().success();
    (report.stderr, marks.len() as u64, missing.map_or(0, |(_, count)| *count))
}

fn rewrite(name: &'static str, change: impl FnOnce(&mut Vec<u8>)) -> impl FnOnce(&Path) {
    move |process| {
        let mut bytes = fs::read(process.join(name)).unwrap();
        change(&mut bytes);
        fs::write(process.join(name), bytes).unwrap();
    }
}

#[test]
fn only_the_blocks_that_are_hit_are_lost() {
    type Change = fn(&mut Vec<u8>);
    let changes: [(Change, u64); 5] = [
        (|log| log[1_000_000] ^= 1, 1),
        (|log| log[..4096].fill(0), 1),
        (|log| log[..100].fill(0xff), 0),
        (|log| drop(log.drain(1_000_000..1_000_003)), 2),
        (|log| drop(log.splice(1_000_000..1_000_000, *b"BLK1BLK1")), 1),
    ];
    for (change, blocks) in changes {
        let (told, saved, missing) = harmed(rewrite("events-0", change));
        assert!(told.contains("events-0 is damaged at byte"), "{told}");
        assert_eq!(saved + missing, MARKS);
        assert_eq!(missing.div_ceil(BLOCK), blocks, "{missing} are missing");
    }
}

#[test]
fn a_log_that_is_cut_short_or_gone_is_named_and_the_rest_is_counted() {
    let (told, saved, missing) = harmed(rewrite("events-0", |log| log.truncate(log.len() / 2)));
    assert!(told.contains("events-0 is cut short"), "{told}");
    assert!(saved + missing == MARKS && saved.abs_diff(MARKS / 2) <= BLOCK, "{saved}");

    let (told, saved, missing) =
        harmed(|process| fs::remove_file(process.join("events-0")).unwrap());
    assert!(told.contains("events-0 is missing") && (saved, missing) == (0, MARKS), "{told}");
}

#[test]
fn harm_to_any_other_file_is_named_and_costs_no_event() {
    for name in ["board", "lane-2", "definitions-0"] {
        let removed = harmed(|process| fs::remove_file(process.join(name)).unwrap());
        let cut = harmed(rewrite(name, |bytes| bytes.truncate(170)));
        let replaced = harmed(rewrite(name, |bytes| bytes.fill(b'x')));
        for (told, saved, _) in [removed, cut, replaced] {
            assert!(told.contains(&format!("/{name} is ")) && saved == MARKS, "{name}: {told}");
        }
    }
}

#[test]
fn no_command_panics_or_hangs_on_a_trace_with_seeded_damage() {
    let (mut sample, out) = (Sample::unpack(), tempfile::tempdir().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..25 {
        let bytes = Vec::from_iter((0..30 * Edit::BYTES).map(|_| random.u8(..)));
        sample.damage(Edit::all_in(&bytes).filter(Edit::is_overwrite));
        for command in ["status --all", "report", "export -d out -f csv"] {
            let (name, flags) = command.split_once(' ').unwrap_or((command, ""));
            let mut reading = rocscope_in(&out, name);
            let run = reading.arg(sample.folder()).args(flags.split_whitespace()).run();
            let is_refused =
                run.status.code() == Some(1) && run.stderr.contains("upgrade rocscope");
            assert!(run.status.success() || is_refused, "{run}");
        }
    }
}
