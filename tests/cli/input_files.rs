//! `-i` and `--output-config`.

use std::fs;

use rocscope_tests::{CommandExt, Sandbox};

const WORDS: &str = "gpu=$KERNELS push=outer launch=quick sync pop";

#[test]
fn json_and_yaml_from_any_editor_give_what_the_flags_give() {
    let json = r#"{"jobs": [{"kernel_trace": true, "hsa_finalize_trace": false, "rccl_trace": false,
        "pmc": [], "kernel_rename": true, "output_format": ["CSV"], "output_file": "größe",
        "minimum-output-data": 0, "output_directory": "%env{PLACE}%", "log_level": null}]}  "#;
    let yaml = "# Größe\njobs:\n  - kernel_trace: True\n    kernel_rename: yes \n    output_format: csv\n    \
                output_file: größe\n    output_directory: \"%env{PLACE}%\"\n    collection_period: [0:3600:1]\n";
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [
        ("in.json", format!("\u{feff}{json}").replace('\n', "\r\n").into_bytes()),
        ("IN.JSON", utf16(json)),
        ("in.yml", yaml.into()),
        ("in.yaml", utf16(&yaml.replace('\n', "\r\n"))),
    ] {
        let sandbox = Sandbox::new();
        fs::write(sandbox.path(name), bytes).unwrap();
        sandbox
            .launch_script("PLACE=there", &format!("--simulate -i {name}"), WORDS)
            .run()
            .success();
        assert_eq!(
            sandbox.files("there"),
            ["größe_agent_info.csv", "größe_kernel_trace.csv"],
            "{name}"
        );
        assert_eq!(sandbox.column("there/größe_kernel_trace.csv", "Kernel_Name"), ["outer"]);
    }
}

#[test]
fn each_job_is_a_pass_and_the_command_line_goes_first() {
    let sandbox = Sandbox::new();
    let jobs = "jobs:\n- {marker_trace: true, output_file: lost}\n- {kernel_trace: true}\n";
    fs::write(sandbox.path("in.yaml"), jobs).unwrap();
    let run =
        sandbox.run_script("--simulate -i in.yaml -d out -o x -f csv", &format!("{WORDS} say=ran"));
    let mut traces = sandbox.files("out");
    traces.retain(|name| name.contains("trace"));
    assert_eq!(traces, ["pass_1/x_marker_api_trace.csv", "pass_2/x_kernel_trace.csv"]);
    assert!(
        run.stdout == "ran\nran\n" && run.stderr.contains("goes before the input file's"),
        "{run}"
    );

    let failed = sandbox.launch_script("", "-i in.yaml", "say=ran exit=3").run().exit_code(3);
    assert_eq!(failed.stdout, "ran\n");
}

#[test]
fn a_bad_file_is_refused_before_any_job_runs() {
    let sandbox = Sandbox::new();
    for (name, text, cause) in [
        ("a.json", r#"{"jobs": [{"stats": true}, {"pmc": ["SQ_WAVES"]}]}"#, "hardware counters"),
        ("a.yml", "jobs:\n- pmc_groups: [[A, B], [C]]\n", "hardware counters"),
        ("a.txt", "# counters\npmc: SQ_WAVES\npmc : GRBM_COUNT\n", "hardware counters"),
        ("a.yml", "jobs:\n- output_format: [json, otf]\n", "invalid value 'otf'"),
        ("a.yml", "jobs:\n- kernel_traec: true\n", "no option \"kernel_traec\""),
        ("a.yml", "jobs:\n- kernel_trace: maybe\n", "give yes or no"),
        ("a.yml", "jobs:\n- input: a.yml\n", "no option \"input\""),
        ("a.yml", "jobs:\n- a: [\n", "not valid YAML"),
        ("a.json", "{\"jobs\": [\n{\"stats\": true,}]}", "line 2"),
        ("a.json", r#"{"jobs": []}"#, "no list of jobs"),
        ("a.yml", "", "no list of jobs"),
        ("a.yml", "stats: true\njobs:\n- kernel_trace: true\n", "key \"stats\" beside \"jobs\""),
        ("a.json", r#"{"jobs": [{}], "defaults": {"stats": true}}"#, "key \"defaults\" beside"),
        ("a.yml", &format!("jobs: [{}]", "{},".repeat(1001)), "has 1001 jobs; give at most 1000"),
        ("a.json", &" ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        fs::write(sandbox.path(name), text).unwrap();
        let run = sandbox.launch_script("", &format!("-i {name}"), "say=ran").run().exit_code(2);
        assert!(
            run.stderr.contains(cause) && run.stderr.contains(name) && run.stdout.is_empty(),
            "{run}"
        );
    }
    let run = sandbox.launch_script("", "-i absent.json", "say=ran").run().exit_code(2);
    assert!(run.stderr.contains("cannot be read"), "{run}");
}

#[test]
fn the_written_configuration_gives_the_same_run_again() {
    let sandbox = Sandbox::new();
    let flags = "--simulate -s --hsa-trace=no -M -f csv -o x --output-config -P 0:1:1 --collection-period-unit hour";
    sandbox.run_script(&format!("{flags} -d first"), WORDS);
    sandbox.run_script("-i first/x_config.json -d second", WORDS);
    assert_eq!(sandbox.files("first"), sandbox.files("second"));
    let job = |folder: &str| {
        let config: serde_json::Value =
            sandbox.text(&format!("{folder}/x_config.json")).parse().unwrap();
        let mut job = config["jobs"][0].clone();
        assert_eq!(job["output_directory"].take(), folder);
        job
    };
    let first = job("first");
    assert_eq!(
        (&first["hip_compiler_trace"], &first["hsa_core_trace"]),
        (&true.into(), &false.into())
    );
    assert_eq!(first, job("second"));
    assert_eq!(sandbox.column("second/x_kernel_trace.csv", "Kernel_Name"), ["quick.kd"]);
}

#[test]
fn names_that_look_like_numbers_stay_as_they_were_typed() {
    for (name, text) in [
        (
            "in.yaml",
            "jobs:\n- {output_directory: 007, output_file: 6.10, output_format: csv, simulate: on}",
        ),
        (
            "in.json",
            r#"{"jobs": [{"output_directory": "007", "output_file": 6.10, "output_format": "csv", "simulate": 1}]}"#,
        ),
    ] {
        let sandbox = Sandbox::new();
        fs::write(sandbox.path(name), text).unwrap();
        sandbox.run_script(&format!("-i {name}"), "mark=a");
        assert_eq!(sandbox.files("007"), ["6.10_marker_api_trace.csv"], "{name}");
    }
}
