//! The command's flags, its files, and reading a trace again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rocscope_tests::scenarios::{hip, markers};
use rocscope_tests::{CommandExt, Finished, Sandbox, Scenario, program};

/// Runs a program with exactly these flags.
#[track_caller]
fn run_in(sandbox: &Sandbox, flags: &str, scenario: &Scenario) -> Finished {
    sandbox.launch(flags, &scenario.command).run().success()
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
    // The tables of idle time and of the critical path come first, and may name the same things.
    let mut lines = text.lines().skip_while(|line| !line.starts_with("Kernels "));
    let rest = lines.find_map(|line| line.trim_start().strip_prefix(name));
    rest.unwrap_or_else(|| panic!("no row for {name}:\n{text}")).split_whitespace().collect()
}

#[test]
fn a_run_its_report_and_its_export_agree() {
    let sandbox = Sandbox::new();
    let flags = "--simulate --sys-trace -d deep/er -o first -f csv";
    let run = run_in(&sandbox, flags, &hip("one_of_each"));
    assert_eq!(run.stdout, "", "standard output is the program's");
    assert!(!sandbox.path("rocscope-out").exists());

    let written = csv_files(&sandbox.path("deep/er"));
    for kind in ["hip_api", "hsa_api", "kernel", "marker_api"] {
        assert!(written.contains_key(&format!("first_{kind}_trace.csv")), "{:?}", written.keys());
    }
    sandbox.rocscope("export deep/er -f csv -d again -o first").run().success();
    assert!(csv_files(&sandbox.path("again")) == written, "the export differs");

    sandbox.rocscope("export deep/er -f csv -d again -o mangled -M").run().success();
    let kernel_name = |prefix: &str| {
        sandbox.column(&format!("again/{prefix}_kernel_trace.csv"), "Kernel_Name").remove(0)
    };
    assert_eq!(kernel_name("first"), "void scale<float>(float*, float)");
    assert_eq!(kernel_name("mangled"), "_Z5scaleIfEvPT_S0_.kd");

    let report = sandbox.rocscope("report deep/er --top 0").run().success().stdout;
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
    let run = run_in(&Sandbox::new(), "", &markers("one_mark"));
    assert!(run.stderr.contains("a mark") && !run.stderr.contains("simulated"), "{run}");
}

#[test]
fn csv_is_written_only_when_asked_for_and_by_default_under_the_hosts_name() {
    let sandbox = Sandbox::new();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    run_in(&sandbox, "--simulate", &markers("one_mark"));
    assert!(!sandbox.path("rocscope-out").join(host.trim()).exists());

    run_in(&sandbox, "--simulate -f csv", &markers("one_mark"));
    let expected = format!("{}/{}_marker_api_trace.csv", host.trim(), sandbox.trace().info().pid);
    assert_eq!(sandbox.files("rocscope-out"), [expected]);
}

#[test]
fn two_processes_that_are_given_one_name_get_their_ids_added() {
    let sandbox = Sandbox::new();
    let twice = Scenario::new("sh").args(["-c", "\"$0\" one_mark && \"$0\" one_mark"]);
    run_in(&sandbox, "--simulate -f csv -d . -o same", &twice.args([program("tracing/markers.c")]));
    let files = csv_files(sandbox.root());
    assert_eq!(files.len(), 2, "{files:?}");
    for name in files.keys() {
        let [pid] = &sandbox.column(name, "Process_Id")[..] else {
            panic!("{name} is not one row")
        };
        assert_eq!(name, &format!("same_{pid}_marker_api_trace.csv"));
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
        let files = [("HIP", trace.hip()), ("HSA", trace.hsa()), ("MARKER", trace.markers())];
        let mut tables = BTreeSet::from_iter(trace.kernels().first().map(|_| KERNEL));
        for (beginning, rows) in files {
            assert!(rows.iter().all(|row| row.table.starts_with(beginning)), "{flags}");
            tables.extend(rows.iter().map(|row| row.table.as_str()));
        }
        assert_eq!(tables, expected.iter().copied().collect(), "{flags}");
    }
}

#[test]
fn a_second_run_in_one_folder_is_read_alone_and_the_first_is_kept() {
    let sandbox = Sandbox::new();
    run_in(&sandbox, "--simulate", &markers("one_mark"));
    let first = sandbox.path("rocscope-out").read_dir().unwrap().next().unwrap().unwrap();
    let second = run_in(&sandbox, "--simulate", &markers("push_while_paused"));
    let report = sandbox.rocscope("report rocscope-out").run().success();
    for text in [&second.stderr, &report.stdout] {
        assert!(text.contains("still inside") && !text.contains("a mark"), "{text}");
    }
    assert!(report.stderr.contains("newest of 2 runs"), "{report}");

    let older = sandbox.rocscope("report").arg(first.path()).run().success().stdout;
    assert!(older.contains("a mark") && !older.contains("still inside"), "{older}");
}
