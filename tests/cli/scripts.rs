//! What scripts that were written for rocprofv3 rely on: which files there are, and where.

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Finished, Sandbox};

const KERNEL: &str = "gpu=$KERNELS launch=quick sync";

/// One run of a shell's text, in which `$0` is the test program.
fn run_shell(sandbox: &Sandbox, flags: &str, text: &str) -> Finished {
    let mut run = sandbox.rocscope(&format!("run {flags} -- sh -c"));
    run.arg(text).arg(script("").get_program()).run().success()
}

#[test]
fn a_helper_with_nothing_to_record_gets_no_files_and_changes_no_name() {
    let sandbox = Sandbox::new();
    let flags = "--stats -f csv rocpd pftrace -o x";
    let mut run = sandbox.rocscope(&format!("run --simulate --kernel-trace {flags} -d out --"));
    let program = script(KERNEL);
    run.args(["sh", "-c", r#""$0" "$1" && "$0" "$@""#]).arg(program.get_program());
    run.args(program.get_args()).envs_of(&program).run().success();
    assert_eq!(sandbox.runs("out"), [2]);
    let endings = [
        "agent_info.csv",
        "domain_stats.csv",
        "kernel_stats.csv",
        "kernel_trace.csv",
        "results.db",
        "results.pftrace",
    ];
    assert_eq!(sandbox.files("out"), endings.map(|ending| format!("x_{ending}")));
    sandbox.rocscope(&format!("export out {flags} -d again")).run().success();
    assert_eq!(sandbox.files("again"), sandbox.files("out"));
}

#[test]
fn a_tracing_flag_brings_rocprofv3s_folder_and_format() {
    let stats = ["x_domain_stats.csv", "x_marker_api_stats.csv", "x_marker_api_trace.csv"];
    for (flags, files) in [
        ("--marker-trace -o x", &["x_results.db"][..]),
        ("--marker-trace -o x -f json", &["x_results.json"]),
        ("--marker-trace -o x --stats", &[&stats[..], &["x_results.db"]].concat()),
        ("--marker-trace -o x --summary-output-file sums", &["x_results.db", "x_sums.txt"]),
        ("--marker-trace -f none", &[]),
        ("-o x -f json", &["rocscope-out/x_results.json"]),
        ("", &[]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run_script(flags, "mark=a");
        assert_eq!(sandbox.files(""), files, "{flags}");
        assert_eq!(sandbox.runs("rocscope-out"), [1], "{flags}");
    }
}

#[test]
fn the_database_of_a_bare_run_is_where_the_message_says() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_script("--marker-trace -d out", "mark=a");
    let [file] = &sandbox.files("")[..] else { panic!("{run}") };
    assert!(file.starts_with("out/") && file.ends_with("_results.db"), "{file}");
    let named = run.stderr.lines().filter_map(|line| line.strip_prefix("Opened result file: "));
    assert_eq!(Vec::from_iter(named.map(|path| sandbox.path(path))), [sandbox.path(file)]);
}

#[test]
fn perfetto_files_are_as_many_as_their_names() {
    for (flags, files) in [
        ("--marker-trace -o r%rank%", &["r0_results.pftrace", "r1_results.pftrace"][..]),
        ("--marker-trace -o x", &["x_results.pftrace"]),
        ("-o r%rank%", &["rall_results.pftrace"]),
    ] {
        let sandbox = Sandbox::new();
        let job = "RANK=0 $0 mark=of-zero; RANK=1 $0 mark=of-one";
        run_shell(&sandbox, &format!("-f pftrace -d out {flags}"), job);
        assert_eq!(sandbox.files("out"), files);
        for (name, mark) in files.iter().cycle().zip(["of-zero", "of-one"]) {
            let bytes = std::fs::read(sandbox.path("out").join(name)).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(text.contains(mark), "{name}");
            assert_eq!(text.contains("of-zero") && text.contains("of-one"), files.len() == 1);
        }
    }
}

#[test]
fn short_flags_can_be_joined_and_the_programs_own_stay_joined() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_script("-qrSTf csv -ox", "mark=a");
    assert!(run.stderr.contains("ROCPROFV3 SUMMARY:"), "{run}");
    assert_eq!(sandbox.marks("x"), ["a"]);
    let export = sandbox.rocscope("export rocscope-out -SD").run().success();
    assert!(export.stderr.contains("MARKER_API SUMMARY:"), "{export}");
    assert_eq!(sandbox.rocscope("run -rq echo -rS").run().success().stdout, "-rS\n");
}

#[test]
fn rocprofv3s_variables_stand_for_flags_that_are_not_typed() {
    let sandbox = Sandbox::new();
    let variables = "ROCPROF_KERNEL_TRACE=1 ROCPROF_OUTPUT_FORMAT=csv,json \
                     ROCPROF_DEMANGLE_KERNELS=0 ROCPROF_STATS=1";
    let words = format!("mark=a {KERNEL}");
    sandbox.launch_script(variables, "--simulate -o x --stats=no", &words).run().success();
    assert_eq!(sandbox.files(""), ["x_agent_info.csv", "x_kernel_trace.csv", "x_results.json"]);
    assert_eq!(sandbox.column("x_kernel_trace.csv", "Kernel_Name"), ["quick.kd"]);

    let refused = sandbox.launch_script("ROCPROF_STATS=perhaps", "", "say=ran").run().exit_code(2);
    assert!(refused.stderr.contains("ROCPROF_STATS") && refused.stdout.is_empty(), "{refused}");
}
