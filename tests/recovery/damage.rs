//! The commands on damaged traces. `tests/fuzz` has the reader's own properties.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocscope_fuzz::{Edit, Sample};
use rocscope_plugin::{Domain, Reason};
use rocscope_store::FORMAT_VERSION;
use rocscope_tests::scenarios::markers;
use rocscope_tests::{CommandExt, Sandbox, Trace, in_shell};

use crate::{numbered_marks, with_markers};

const MARKS: u64 = 5000;
/// The marks in one block.
const BLOCK: u64 = 256;

/// What `report` says of a trace with this harm done to it, how many marks are saved, and how many
/// the ledger calls missing.
fn harmed(harm: impl FnOnce(&Path)) -> (String, u64, u64) {
    let sandbox = Sandbox::new();
    sandbox.launch("-q", &with_markers(&format!("marks {MARKS}"))).run().success();
    let process = &sandbox.processes()[0];
    harm(process);
    let trace = Trace::read_unchecked(process);
    let marks = numbered_marks(&trace);
    assert!(marks.is_sorted_by(|one, next| one < next));
    let missing = trace.noted_in(Domain::Marker, Reason::MISSING);
    let report = sandbox.rocscope("report rocscope-out").run().success();
    let ledger_line = format!("marker: {}: {missing}", Reason::MISSING);
    assert!(missing == 0 || report.stdout.contains(&ledger_line), "{report}");
    (report.stderr, marks.len() as u64, missing)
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
        (|log| drop(log.splice(1_000_000..1_000_000, *b"BLK1BLK2")), 1),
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
        let emptied = harmed(rewrite(name, Vec::clear));
        let zeroed = harmed(rewrite(name, |bytes| bytes.fill(0)));
        for (told, saved, _) in [removed, cut, replaced, emptied, zeroed] {
            assert!(told.contains(&format!("/{name} is ")) && saved == MARKS, "{name}: {told}");
        }
    }
}

/// Runs ranks 0 and 1 of a job, which make 10 and 20 marks. Returns their folders in that order.
fn two_ranks(sandbox: &Sandbox, job: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for rank in 0..2 {
        let mut launcher = sandbox.rocscope("run -q");
        launcher.envs([("RANK", &*rank.to_string()), ("WORLD_SIZE", "2"), ("MASTER_PORT", job)]);
        launcher.launching(&with_markers(&format!("marks {}", 10 + 10 * rank))).run().success();
        folders.extend(sandbox.processes().into_iter().find(|new| !folders.contains(new)));
    }
    folders
}

/// What `report` warns of, and how many marks it counts.
fn warnings_and_marks(sandbox: &Sandbox) -> (String, u64) {
    let run = sandbox.rocscope("report rocscope-out --json").run().success();
    let report = run.json();
    let ledger = report["ledger"].as_array().unwrap().iter();
    let markers = ledger.filter(|account| account["domain"] == "marker");
    (run.stderr, markers.map(|account| account["recorded"].as_u64().unwrap()).sum())
}

#[test]
fn a_rank_whose_files_are_empty_blank_or_gone_is_named() {
    type Harm = fn(&Path);
    let harms: [Harm; 3] = [
        |file| fs::write(file, []).unwrap(),
        |file| fs::write(file, vec![0; file.metadata().unwrap().len() as usize]).unwrap(),
        |file| fs::remove_file(file).unwrap(),
    ];
    for harm in harms {
        let sandbox = Sandbox::new();
        let rank = &two_ranks(&sandbox, "1")[1];
        assert_eq!(warnings_and_marks(&sandbox), (String::new(), 30));
        rank.read_dir().unwrap().for_each(|entry| harm(&entry.unwrap().path()));
        let name = rank.file_name().unwrap().to_str().unwrap();
        let (told, marks) = warnings_and_marks(&sandbox);
        assert!(told.contains(name) && marks == 10, "{marks}: {told}");
        let status = sandbox.rocscope("status rocscope-out").run().success();
        assert!(status.stderr.contains(name), "{status}");
    }
}

#[test]
fn a_killed_processs_lane_that_is_emptied_or_gone_is_named() {
    let harms: [fn(&Path) -> std::io::Result<()>; 2] =
        [|lane| fs::write(lane, []), |lane| fs::remove_file(lane)];
    for harm in harms {
        let sandbox = Sandbox::new();
        // The launcher is killed too, so that it seals nothing.
        let program = in_shell("\"$@\"; kill -KILL $PPID", &with_markers("marks 3"));
        sandbox.launch("-q", &program).run();
        assert_eq!(warnings_and_marks(&sandbox), (String::new(), 3));
        harm(&sandbox.processes()[0].join("lane-2")).unwrap();
        let (told, marks) = warnings_and_marks(&sandbox);
        assert!(told.contains("/lane-2 is ") && marks == 0, "{told}");
    }
}

#[test]
fn a_stray_folder_is_named_and_is_no_process() {
    let sandbox = Sandbox::new();
    let stray = two_ranks(&sandbox, "1")[0].with_file_name("notes");
    fs::create_dir(&stray).unwrap();
    fs::write(stray.join("to-do.txt"), "nothing").unwrap();
    let (told, marks) = warnings_and_marks(&sandbox);
    assert!(told.contains("notes has no trace files") && marks == 30, "{told}");
    assert_eq!(sandbox.processes().len(), 2);
}

#[test]
fn a_file_of_another_run_is_named_and_left_out_and_a_whole_folder_is_named() {
    let other = Sandbox::new();
    let foreign = &two_ranks(&other, "2")[1];
    for (name, expected) in [("events-0", 20), ("definitions-0", 30), ("lane-2", 30), ("board", 30)]
    {
        let sandbox = Sandbox::new();
        fs::copy(foreign.join(name), two_ranks(&sandbox, "1")[0].join(name)).unwrap();
        let (told, marks) = warnings_and_marks(&sandbox);
        assert!(told.contains(&format!("/{name} is another process's file")), "{told}");
        assert_eq!(marks, expected, "{name}");
    }

    let sandbox = Sandbox::new();
    let own = &two_ranks(&sandbox, "1")[0];
    fs::rename(foreign, own.with_file_name("moved")).unwrap();
    Command::new("cp").arg("-r").arg(own).arg(own.with_extension("bak")).run().success();
    let (told, _) = warnings_and_marks(&sandbox);
    assert!(told.contains("moved was recorded in another run"), "{told}");
    assert!(told.contains("is a copy of another process's folder"), "{told}");
}

#[test]
fn no_command_panics_or_hangs_on_a_trace_with_seeded_damage() {
    let (mut sample, out) = (Sample::unpack(), Sandbox::new());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..25 {
        let bytes = Vec::from_iter((0..30 * Edit::BYTES).map(|_| random.u8(..)));
        sample.damage(Edit::all_in(&bytes).filter(Edit::is_overwrite));
        for command in ["status --all", "report", "export -d out -f csv"] {
            let (name, flags) = command.split_once(' ').unwrap_or((command, ""));
            let mut reading = out.rocscope(name);
            let run = reading.arg(sample.folder()).args(flags.split_whitespace()).run();
            let is_refused =
                run.status.code() == Some(1) && run.stderr.contains("upgrade rocscope");
            assert!(run.status.success() || is_refused, "{run}");
        }
    }
}

#[test]
fn a_file_in_a_newer_format_is_refused_by_name() {
    const VERSION_OFFSET: u64 = 8;
    let ended = markers("one_mark").succeed();
    let process = &ended.sandbox.processes()[0];
    let mut files = Vec::from_iter(process.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    files.push(process.with_file_name("run"));
    assert!(files.len() >= 5, "{files:?}");
    for path in files {
        let file = fs::File::options().write(true).open(&path).unwrap();
        let set_version = |version: u64| file.write_all_at(&version.to_le_bytes(), VERSION_OFFSET);
        set_version(FORMAT_VERSION + 1).unwrap();
        for command in ["report rocscope-out", "export rocscope-out -f csv -d refused -o any"] {
            let run = ended.sandbox.rocscope(command).run().exit_code(1);
            let name = path.file_name().unwrap().display();
            let cause = format!("{name} is in trace format {}", FORMAT_VERSION + 1);
            assert!(run.stderr.contains(&cause) && run.stderr.contains("upgrade"), "{run}");
        }
        set_version(FORMAT_VERSION).unwrap();
    }
    assert!(!ended.sandbox.path("refused/any_marker_api_trace.csv").exists());
}
