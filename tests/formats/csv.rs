//! The CSV files, as Python's strict reader sees them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use regex_lite::Regex;
use rocscope_tests::{CommandExt, Sandbox, program, set_up};
use serde_json::{Map, Value};

fn strict_rows(sandbox: &Sandbox, file: &str) -> Vec<Map<String, Value>> {
    let mut python = Command::new(set_up("python"));
    python
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/readers/strict_csv.py"))
        .arg(sandbox.path(file));
    serde_json::from_str(&python.run().success().stdout).unwrap()
}

fn texts(rows: &[Map<String, Value>], column: &str) -> Vec<String> {
    rows.iter().map(|row| row[column].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_statistics(sandbox: &Sandbox, file: &str, durations: &BTreeMap<String, Vec<f64>>) {
    let rows = strict_rows(sandbox, file);
    let all: f64 = durations.values().flatten().sum();
    assert_eq!(rows.len(), durations.len(), "{file}");
    assert!(rows.is_sorted_by_key(|row| -row["TotalDurationNs"].as_f64().unwrap()), "{file}");
    for row in rows {
        let own = &durations[row["Name"].as_str().unwrap()];
        let (calls, total) = (own.len() as f64, own.iter().sum::<f64>());
        let squares: f64 = own.iter().map(|ns| (ns - total / calls).powi(2)).sum();
        for (column, expected, tolerance) in [
            ("Calls", calls, 0.0),
            ("TotalDurationNs", total, 0.0),
            ("AverageNs", total / calls, 1e-5),
            ("Percentage", 100.0 * total / all.max(1.0), 0.00501),
            ("MinNs", own.iter().copied().fold(f64::MAX, f64::min), 0.0),
            ("MaxNs", own.iter().copied().fold(0.0, f64::max), 0.0),
            ("StdDev", (squares / (calls - 1.0).max(1.0)).sqrt(), 1e-4),
        ] {
            let found = row[column].as_f64().unwrap();
            assert!(
                (found - expected).abs() <= tolerance,
                "{file}: {column} is not {expected} in {row:?}"
            );
        }
    }
    let time = r"(\d+\.\d{6}|0\.0{8}e\+00)";
    let share = r"([1-9]\d*\.\d\d|[01]\.\d{4}|\d\.\d{3}e[-+]\d\d)";
    let layout = Regex::new(&format!(r#"^".*",\d+,\d+,{time},{share},\d+,\d+,{time}$"#)).unwrap();
    sandbox
        .text(file)
        .lines()
        .skip(1)
        .for_each(|line| assert!(layout.is_match(line), "{file}: {line}"));
}

#[test]
fn statistics_names_and_agents_follow_from_the_rows_and_the_flags() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run --simulate=2 --sys-trace --stats -f csv -d . -o x");
    command.arg("--").arg(program("cli/kinds.hip")).run().success();
    let mut domains = BTreeMap::new();
    for (stem, domain, name_column) in [
        ("hip_api", "HIP_API", "Function"),
        ("hsa_api", "HSA_API", "Function"),
        ("marker_api", "MARKER_API", "Function"),
        ("kernel", "KERNEL_DISPATCH", "Kernel_Name"),
        ("memory_copy", "MEMORY_COPY", "Direction"),
        ("memory_allocation", "MEMORY_ALLOCATION", "Operation"),
    ] {
        let mut durations = BTreeMap::<String, Vec<f64>>::new();
        for row in strict_rows(&sandbox, &format!("x_{stem}_trace.csv")) {
            let ns =
                row["End_Timestamp"].as_f64().unwrap() - row["Start_Timestamp"].as_f64().unwrap();
            durations.entry(row[name_column].as_str().unwrap().to_owned()).or_default().push(ns);
        }
        assert_statistics(&sandbox, &format!("x_{stem}_stats.csv"), &durations);
        domains.insert(domain.to_owned(), durations.into_values().flatten().collect());
    }
    assert_statistics(&sandbox, "x_domain_stats.csv", &domains);
    let agents = strict_rows(&sandbox, "x_agent_info.csv");
    assert_eq!(
        (texts(&agents, "Agent_Type"), agents[0].len()),
        (["CPU", "GPU", "GPU"].map(String::from).into(), 53)
    );

    for (flags, last_kernel, gpu, cpu, rows_of_statistics) in [
        ("", "void nn::scale<_Float16>(_Float16*, _Float16)", "Agent 2", "Agent 0", 2),
        ("-M -A absolute", "_ZN2nn5scaleIDF16_EEvPT_S1_.kd", "Agent 2", "Agent 0", 2),
        ("-M -T -A type-relative", "scale", "GPU 1", "CPU 0", 1),
    ] {
        sandbox.rocscope(&format!("export . -o y --stats {flags}")).run().success();
        let kernel = sandbox.rows("y_kernel_trace.csv").pop().unwrap();
        assert_eq!([&kernel["Kernel_Name"], &kernel["Agent_Id"]], [last_kernel, gpu]);
        let copy = sandbox.rows("y_memory_copy_trace.csv").pop().unwrap();
        assert_eq!([&copy["Source_Agent_Id"], &copy["Destination_Agent_Id"]], [cpu, gpu]);
        let names = sandbox.column("y_kernel_stats.csv", "Name");
        assert_eq!(names.iter().filter(|name| name.contains("scale")).count(), rows_of_statistics);
    }
}

#[test]
fn hostile_texts_come_through_as_text() {
    let long = "n".repeat(64 << 10);
    let cases: [(&[u8], &str); 10] = [
        (b"say \"a,b\"", "say \"a,b\""),
        (b"two\r\nlines\n", "two\r\nlines\n"),
        (b"bad \xff\xc3", "bad \u{fffd}\u{fffd}"),
        ("前向 шаг 🚀".as_bytes(), "前向 шаг 🚀"),
        (long.as_bytes(), &long),
        (b"\x1b[2Jclear", "\x1b[2Jclear"),
        (b"=cmd|'/c calc'!A0", "'=cmd|'/c calc'!A0"),
        (b"-2+3", "'-2+3"),
        (b"\t@SUM(A1)", "'\t@SUM(A1)"),
        (b"12", "12"),
    ];
    let sandbox = Sandbox::new();
    let mut command = sandbox.launch_script(
        "",
        "--simulate --kernel-rename --stats -S -d . -o x",
        "gpu=$KERNELS",
    );
    for (text, _) in cases {
        command.arg(OsStr::from_bytes(&[b"push=", text].concat())).args([
            "launch=quick",
            "sync",
            "pop",
        ]);
    }
    let run = command.arg("null").run().success();

    let mut expected = Vec::from(cases.map(|(_, text)| text.to_owned()));
    assert_eq!(texts(&strict_rows(&sandbox, "x_kernel_trace.csv"), "Kernel_Name"), expected);
    expected.push(String::new());
    assert_eq!(texts(&strict_rows(&sandbox, "x_marker_api_trace.csv"), "Function"), expected);
    let mut names = texts(&strict_rows(&sandbox, "x_marker_api_stats.csv"), "Name");
    names.sort();
    expected.sort();
    assert_eq!(names, expected);

    let table = run.stderr.lines().filter(|line| line.contains("| MARKER_API "));
    assert_eq!(table.filter(|line| line.starts_with("    | ")).count(), expected.len());
    assert!(!run.stderr.contains(['\x1b', '\r']) && run.stderr.len() < 200 << 10);
}
