//! Each of rocprofv3's flags does something, or says why not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rocscope_tests::{CommandExt, Program, Sandbox, probe_flag};

#[test]
fn what_we_do_not_do_is_refused_by_name_and_the_program_does_not_run() {
    let sandbox = Sandbox::new();
    for (flags, what, instead) in [
        ("--pmc SQ_WAVES GRBM_COUNT", "hardware counters", "rocprofv3"),
        ("--pmc=SQ_WAVES --pmc GRBM_COUNT", "hardware counters", "rocprofv3"),
        ("-E counters.yaml", "hardware counters", "rocprofv3"),
        ("--spm-beta-enabled", "hardware counters", "rocprofv3"),
        ("--kernel-iteration-range [1-2]", "hardware counters", "--kernel-include-regex"),
        ("--pc-sampling-unit time --pc-sampling-interval 1", "PC sampling", "rocprofv3"),
        ("--att", "thread trace", "rocprofv3"),
        ("--att-target-cu 0", "thread trace", "rocprofv3"),
        ("--sys-trace --rocdecode-trace yes", "rocDecode", "--runtime-trace"),
        ("--rocshmem-trace", "rocSHMEM", "--runtime-trace"),
        ("--ompt-trace target parallel", "OpenMP's offload operations", "give target"),
        ("--kfd-trace", "page migrations", "rocprofv3"),
        ("--attach 1 --attach-duration-msec 5", "attaching", "--start-paused"),
        ("--perfetto-backend system", "daemon", "pftrace"),
        ("--summary-groups KERNEL", "matches no domain", "KERNEL_DISPATCH"),
        ("--preload ./absent.so", "cannot preload", "existing library"),
        ("--run-id ../up", "names a folder", "no /"),
        ("--no-record --stats", "no trace", "leave it out"),
        ("--no-record -o x", "no trace", "leave it out"),
    ] {
        let run = sandbox.launch_script("", flags, "say=ran").run().exit_code(2);
        assert!(run.stderr.contains(what) && run.stderr.contains(instead), "{run}");
        assert_eq!(run.stdout, "");
    }
    for (flags, what) in [("-L", "hardware counters"), ("-p 1", "attaching"), ("-S", "PROGRAM")] {
        let run = sandbox.rocscope(&format!("run {flags}")).run().exit_code(2);
        assert!(run.stderr.contains(what), "{run}");
    }
    assert!(!sandbox.path("rocscope-out").exists());
}

#[test]
fn aggregates_and_flags_that_are_off_say_nothing_and_needless_ones_get_a_note() {
    let sandbox = Sandbox::new();
    let off = "--rccl-trace=no --att 0 --kokkos-trace False --ompt-trace=no --stats off -S n";
    assert_eq!(sandbox.run_script(&format!("-q -r -s -s -f none {off}"), "mark=a").stderr, "");
    assert!(sandbox.files("").is_empty());

    let needless =
        ["--perfetto-buffer-size=9", "--disable-signal-handlers", "--rocm-root=/opt/rocm"];
    let run = sandbox.run_script(&format!("-q --group-by-queue {}", needless.join(" ")), "mark=a");
    for flag in needless.map(|flag| flag.split('=').next().unwrap()) {
        assert!(run.stderr.contains(&format!("{flag} is not needed: ")), "{run}");
    }
    assert!(run.stderr.contains("--group-by-queue changes only"), "{run}");
    assert_eq!(
        sandbox.run_script("-q --log-level ERROR --rocm-root /opt/rocm", "mark=a").stderr,
        ""
    );
}

#[test]
fn flags_that_shape_an_export_ask_for_one() {
    for (flags, files) in [
        ("-o x", &["x_results.db"][..]),
        (
            "-o x --stats",
            &[
                "x_domain_stats.csv",
                "x_marker_api_stats.csv",
                "x_marker_api_trace.csv",
                "x_results.db",
            ],
        ),
        (
            "-o x --stats -f rocpd",
            &["x_domain_stats.csv", "x_marker_api_stats.csv", "x_results.db"],
        ),
        ("-o x --summary-output-file sums", &["x_sums.txt"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run_script(flags, "mark=a");
        assert_eq!(sandbox.files("rocscope-out"), files, "{flags}");
    }
}

#[test]
fn summary_tables_have_their_domains_units_and_places() {
    let sandbox = Sandbox::new();
    let words = "gpu=$KERNELS push=outer launch=quick launch=quick sync pop";
    let flags = "--simulate -q -d . -o x -f csv --stats -u usec";
    let run = sandbox.run_script(
        &format!("{flags} -S -D --summary-groups KERNEL_DISPATCH|MARKER_API *._API"),
        words,
    );
    let titles = |text: &str| -> Vec<String> {
        let lines = text.lines().filter_map(|line| line.trim().strip_prefix("ROCPROFV3 "));
        lines.map(str::to_owned).collect()
    };
    let expected = [
        "MARKER_API SUMMARY:",
        "KERNEL_DISPATCH SUMMARY:",
        "MEMORY_ALLOCATION SUMMARY:",
        "MARKER_API + KERNEL_DISPATCH SUMMARY:",
        "MARKER_API SUMMARY:",
        "SUMMARY:",
    ];
    let mut shown = titles(&run.stderr);
    shown.retain(|title| *title != expected[2]);
    assert_eq!(shown, [&expected[..2], &expected[3..]].concat(), "{run}");

    let kernel = sandbox.rows("x_kernel_stats.csv").remove(0);
    let microseconds = kernel["TotalDurationNs"].parse::<f64>().unwrap() / 1000.0;
    let line = run.stderr.lines().find(|line| line.contains("| quick")).unwrap();
    let cells: Vec<&str> = line.split('|').map(str::trim).collect();
    assert_eq!(cells[1..5], ["quick", "KERNEL_DISPATCH", "2", &microseconds.to_string()]);
    assert_eq!(cells[6], "100.000000");
    assert!(run.stderr.contains("DURATION (usec)") && run.stdout.is_empty(), "{run}");

    let printed = sandbox.rocscope("export . -S --summary-output-file STDOUT").run().success();
    assert_eq!((titles(&printed.stdout), &*printed.stderr), (vec!["SUMMARY:".to_owned()], ""));
    sandbox.rocscope("export . -o y -S --summary-output-file sums-%rank%").run().success();
    assert_eq!(sandbox.text("y_sums-0.txt"), printed.stdout.replace("\n    ", "\n"));
}

#[test]
fn small_processes_get_no_files_under_a_minimum() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_script("-f csv -o x --minimum-output-data 8", "mark=small exec many=500");
    let files = sandbox.files("rocscope-out");
    assert_eq!(files.len(), 1, "{files:?}");
    assert_eq!(sandbox.rows(&format!("rocscope-out/{}", files[0])).len(), 500);
    assert!(run.stderr.contains("2 processes"), "the summary is of all\n{run}");
}

#[test]
fn preloads_go_first_and_echo_runs_nothing() {
    let sandbox = Sandbox::new();
    let library = Program::new("tracing/plain.c").shared_library().build().display().to_string();
    let mut command = sandbox.launch_script(
        "LD_PRELOAD=libm.so.6",
        &format!("--preload {library}"),
        "say=$LD_PRELOAD",
    );
    let run = command.run().success();
    assert!(run.stdout.starts_with(&format!("{library}:libm.so.6:")), "{run}");

    let run = sandbox.run_script("--echo --log-level info --kernel-trace -d none", "say=ran");
    assert!(run.stdout.starts_with("command: [") && run.stdout.lines().count() == 1, "{run}");
    assert!(
        run.stderr.contains("\"kernel_trace\": true") && run.stderr.contains("LD_PRELOAD="),
        "{run}"
    );
    assert!(!sandbox.path("none").exists());
    assert!(sandbox.rocscope("run -v").run().success().stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_bad_value_is_explained_and_the_program_does_not_start() {
    let cases = [
        ("--kernel-include-regex (", "--kernel-include-regex"),
        ("--kernel-exclude-regex [a", "--kernel-exclude-regex"),
        ("--selected-regions=perhaps", "--selected-regions"),
        ("--kernel-rename=perhaps", "--kernel-rename"),
        ("-P 1:2", "DELAY:DURATION:REPEATS"),
        ("-P 1:2:3 soon:2:3", "soon:2:3"),
        ("--collection-period=-1:2:3", "DELAY:DURATION:REPEATS"),
        ("-P 1:0:1", "records for less than"),
        ("-P 1:1:1 --collection-period-unit nsec", "--collection-period-unit"),
        ("-P 1:1:1 --collection-period-unit days", "msec"),
        ("--keep-last lots", "write it as 512M"),
        ("--keep-last 1M", "8M at the least"),
    ];
    for (flags, explanation) in cases {
        let sandbox = Sandbox::new();
        let run = sandbox.rocscope(&format!("run {flags} -- echo started")).run().exit_code(2);
        assert!(run.stderr.contains(explanation) && run.stdout.is_empty(), "{run}");
        assert_eq!(sandbox.root().read_dir().unwrap().count(), 0, "{flags}");
    }
}

#[test]
fn a_setting_that_does_not_parse_is_refused_and_never_replaced_by_a_default() {
    let named = "--mpi-world-rank-variable ME --mpi-world-size-variable US";
    let cases: [(&str, &[u8], &str, &str); 6] = [
        ("ME", b"first", named, "whole number"),
        ("US", b"-2", named, "whole number"),
        ("ROCPROF_OUTPUT_FILE_NAME", b"gr\xf6\xdfe", "-f csv", "not UTF-8"),
        ("ROCPROF_DATE_FORMAT", b"\xff%F", "-o %launch_date%", "not UTF-8"),
        ("ROCPROF_TIME_FORMAT", b"%300Y", "-o %launch_time%", "more than 255 bytes"),
        ("ROCSCOPE_SIM_FAULTS", b"late", "--simulate", "remap"),
    ];
    let sandbox = Sandbox::new();
    for (variable, value, flags, cause) in cases {
        let mut command = sandbox.launch_script("", flags, "say=ran");
        let run = command.env(variable, OsStr::from_bytes(value)).run().exit_code(2);
        assert!(run.stderr.contains(variable) && run.stderr.contains(cause), "{run}");
    }
    let mut plugin = probe_flag("dump,");
    plugin.push(OsStr::from_bytes(b"file=\xff"));
    let run = sandbox.rocscope("run").arg(plugin).args(["--", "true"]).run().exit_code(2);
    assert!(run.stderr.contains("are not UTF-8"), "{run}");
    assert_eq!(sandbox.root().read_dir().unwrap().count(), 0);
}
