//! The command's flags, its files, and reading a trace again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rocscope_plugin::Reason;
use rocscope_store::FORMAT_VERSION;
use rocscope_tests::{CommandExt, Finished, program};
use tempfile::{TempDir, tempdir};

use rocscope_tests::rows::{self, CallRow, KernelRow};
use rocscope_tests::traced::{Traced, hip, rocscope_in};

/// Runs a program with exactly these flags.
#[track_caller]
fn run_in(folder: &TempDir, flags: &str, traced: &Traced) -> Finished {
    rocscope_in(folder, &format!("run {flags}")).launching(&traced.program).run().success()
}

/// The contents of the CSV files directly in a folder, by name.
fn csv_files(folder: &Path) -> BTreeMap<String, String> {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.map(|name| name.into_string().unwrap()).filter(|name| name.ends_with(".csv"));
    names.map(|name| (name.clone(), fs::read_to_string(folder.join(name)).unwrap())).collect()
}

/// The words of the line that begins with a name, after that name.
#[track_caller]
fn row<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let rest = text.lines().find_map(|line| line.trim_start().strip_prefix(name));
    rest.unwrap_or_else(|| panic!("no row for {name}:\n{text}")).split_whitespace().collect()
}

fn markers(scenario: &str) -> Traced {
    Traced::new(rocscope_tests::program("tracing/markers.c")).args([scenario])
}

#[test]
fn a_run_its_report_and_its_export_agree() {
    let folder = tempdir().unwrap();
    let flags = "--simulate --sys-trace -d deep/er -o first -f csv";
    let run = run_in(&folder, flags, &hip("one_of_each"));
    assert_eq!(run.stdout, "", "standard output is the program's");
    assert!(!folder.path().join("rocscope-out").exists());

    let written = csv_files(&folder.path().join("deep/er"));
    for kind in ["hip_api", "hsa_api", "kernel", "marker_api"] {
        assert!(written.contains_key(&format!("first_{kind}_trace.csv")), "{:?}", written.keys());
    }
    rocscope_in(&folder, "export deep/er -f csv -d again -o first").run().success();
    assert!(csv_files(&folder.path().join("again")) == written, "the export differs");

    rocscope_in(&folder, "export deep/er -f csv -d again -o mangled -M").run().success();
    let kernel_name = |prefix: &str| {
        let path = folder.path().join(format!("again/{prefix}_kernel_trace.csv"));
        rows::read::<KernelRow>(&path).remove(0).name
    };
    assert_eq!(kernel_name("first"), "void scale<float>(float*, float)");
    assert_eq!(kernel_name("mangled"), "_Z5scaleIfEvPT_S0_.kd");

    let report = rocscope_in(&folder, "report deep/er --top 0").run().success().stdout;
    for name in ["hipLaunchKernel", "hipDeviceSynchronize", "hsa_queue_create", "a mark"] {
        assert_eq!(row(&report, name)[0], "1", "{name}\n{report}");
    }
    assert_eq!(row(&report, "scale<float>")[0], "1", "{report}");
    assert_eq!(row(&report, "scale<float>"), row(&run.stderr, "scale<float>"));
    for text in [&report, &run.stderr] {
        assert!(text.contains("simulated") && text.contains("none dropped"), "{text}");
    }
}

#[test]
fn a_trace_made_without_the_simulator_does_not_say_that_it_was_simulated() {
    let run = run_in(&tempdir().unwrap(), "", &markers("one_mark"));
    assert!(run.stderr.contains("a mark") && !run.stderr.contains("simulated"), "{run}");
}

#[test]
fn csv_is_written_only_when_asked_for_and_by_default_under_the_hosts_name() {
    let folder = tempdir().unwrap();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let csv_folder = folder.path().join("rocscope-out").join(host.trim());
    run_in(&folder, "--simulate", &markers("one_mark"));
    assert!(!csv_folder.exists());

    run_in(&folder, "--simulate -f csv", &markers("one_mark"));
    let names = Vec::from_iter(csv_files(&csv_folder).into_keys());
    let pid = rows::read::<CallRow>(&csv_folder.join(&names[0]))[0].process;
    assert_eq!(names, [format!("{pid}_marker_api_trace.csv")]);
}

#[test]
fn two_processes_that_are_given_one_name_get_their_ids_added() {
    let folder = tempdir().unwrap();
    let twice = Traced::new("sh").args(["-c", "\"$0\" one_mark && \"$0\" one_mark"]);
    run_in(&folder, "--simulate -f csv -d . -o same", &twice.args([program("tracing/markers.c")]));
    let files = csv_files(folder.path());
    assert_eq!(files.len(), 2, "{files:?}");
    for name in files.keys() {
        let rows = rows::read::<CallRow>(&folder.path().join(name));
        assert_eq!(
            (rows.len(), name),
            (1, &format!("same_{}_marker_api_trace.csv", rows[0].process))
        );
    }
}

#[test]
fn each_tracing_flag_chooses_its_files_and_tables() {
    const KERNEL: &str = "KERNEL_DISPATCH";
    const MARKER: &str = "MARKER_CORE_RANGE_API";
    const HIP: [&str; 2] = ["HIP_RUNTIME_API_EXT", "HIP_COMPILER_API_EXT"];
    const HSA: [&str; 2] = ["HSA_CORE_API", "HSA_AMD_EXT_API"];
    let cases: [(&str, &[&str]); 11] = [
        ("", &[KERNEL, MARKER, HIP[0]]),
        ("--runtime-trace", &[KERNEL, MARKER, HIP[0]]),
        ("--sys-trace", &[KERNEL, MARKER, HIP[0], HIP[1], HSA[0], HSA[1]]),
        ("--kernel-trace", &[KERNEL]),
        ("--marker-trace", &[MARKER]),
        ("--hip-trace", &HIP),
        ("--hip-runtime-trace", &HIP[..1]),
        ("--hip-compiler-trace", &HIP[1..]),
        ("--hsa-trace", &HSA),
        ("--hsa-core-trace", &HSA[..1]),
        ("--hsa-amd-trace", &HSA[1..]),
    ];
    for (flags, expected) in cases {
        let (_, trace) = hip("one_of_each").flags(flags).pass();
        let files = [("HIP", &trace.hip), ("HSA", &trace.hsa), ("MARKER", &trace.markers)];
        let mut tables = BTreeSet::from_iter(trace.kernels.first().map(|_| KERNEL));
        for (beginning, rows) in files {
            assert!(rows.iter().all(|row| row.table.starts_with(beginning)), "{flags}");
            tables.extend(rows.iter().map(|row| row.table.as_str()));
        }
        assert_eq!(tables, expected.iter().copied().collect(), "{flags}");
    }
}

#[test]
fn a_second_run_in_one_folder_is_read_alone_and_the_first_is_kept() {
    let folder = tempdir().unwrap();
    run_in(&folder, "--simulate", &markers("one_mark"));
    let first = folder.path().join("rocscope-out").read_dir().unwrap().next().unwrap().unwrap();
    let second = run_in(&folder, "--simulate", &markers("push_while_paused"));
    let report = rocscope_in(&folder, "report rocscope-out").run().success();
    for text in [&second.stderr, &report.stdout] {
        assert!(text.contains("still inside") && !text.contains("a mark"), "{text}");
    }
    assert!(report.stderr.contains("newest of 2 runs"), "{report}");

    let older = rocscope_in(&folder, "report").arg(first.path()).run().success().stdout;
    assert!(older.contains("a mark") && !older.contains("still inside"), "{older}");
}

#[test]
fn a_corrupted_block_is_reported_and_its_events_are_counted_as_missing() {
    let ended = markers("many_marks").finish();
    let report = || rocscope_in(&ended.folder, "report rocscope-out").run().success();
    assert_eq!(row(&report().stdout, "one of many")[0], "100000");

    let log = ended.process_folders()[0].join("events-0");
    let mut bytes = fs::read(&log).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0x10;
    fs::write(&log, bytes).unwrap();

    let report = report();
    assert!(report.stderr.contains("events-0 is damaged at byte"), "{report}");
    let number = |name: &str| row(&report.stdout, name)[0].parse::<u64>().unwrap();
    let (kept, missing) = (number("one of many"), number(&format!("marker: {}:", Reason::MISSING)));
    assert!(kept > 0 && missing > 0 && kept + missing == 100_000, "{report}");
}

#[test]
fn a_file_in_a_newer_format_is_refused_by_name() {
    const VERSION_OFFSET: u64 = 8;
    let ended = markers("one_mark").finish();
    let process = &ended.process_folders()[0];
    let mut files = Vec::from_iter(process.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    files.push(process.with_file_name("run"));
    assert!(files.len() >= 5, "{files:?}");
    for path in files {
        let file = fs::File::options().write(true).open(&path).unwrap();
        let set_version = |version: u64| file.write_all_at(&version.to_le_bytes(), VERSION_OFFSET);
        set_version(FORMAT_VERSION + 1).unwrap();
        for command in ["report rocscope-out", "export rocscope-out -f csv -d refused -o any"] {
            let run = rocscope_in(&ended.folder, command).run().exit_code(1);
            let name = path.file_name().unwrap().display();
            let cause = format!("{name} is in trace format {}", FORMAT_VERSION + 1);
            assert!(run.stderr.contains(&cause) && run.stderr.contains("upgrade"), "{run}");
        }
        set_version(FORMAT_VERSION).unwrap();
    }
    assert!(!ended.folder.path().join("refused/any_marker_api_trace.csv").exists());
}
