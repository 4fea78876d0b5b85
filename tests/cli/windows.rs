//! `export --from`, `--to`, `--rank` and `--range`.

use std::fs;

use rocscope_tests::{CommandExt, Sandbox};

/// Exports a part into a new folder, and gives the prefix of its one process.
#[track_caller]
fn export(sandbox: &Sandbox, flags: &str) -> &'static str {
    let _ = fs::remove_dir_all(sandbox.path("part"));
    let run = sandbox.rocscope(&format!("export . -f csv -d part -o x {flags}")).run().success();
    assert_eq!(run.stderr, "");
    "part/x"
}

#[test]
fn a_window_has_what_overlaps_it_and_the_rest_is_not_decoded() {
    let sandbox = Sandbox::new();
    sandbox.run_script(
        "-f csv -d . -o all",
        "push=outer many=200000 sleep=20 mark=a sleep=20 mark=b sleep=20 mark=c pop",
    );
    let rows = sandbox.rows("all_marker_api_trace.csv");
    let time = |text: &str| {
        let row = rows.iter().find(|row| row["Function"] == text).unwrap();
        row["Start_Timestamp"].parse::<u64>().unwrap()
    };
    let window = format!("--from @{} --to @{}", time("a"), time("b"));
    assert_eq!(sandbox.marks(export(&sandbox, &window)), ["a", "b", "outer"]);

    // A checksum is tested only when its block is decoded.
    let log = sandbox.processes_in("")[0].join("events-0");
    let mut bytes = fs::read(&log).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0x10;
    fs::write(&log, bytes).unwrap();
    assert_eq!(sandbox.marks(export(&sandbox, &window)), ["a", "b", "outer"]);
    let whole = sandbox.rocscope("export . -f csv -d whole").run();
    assert!(whole.stderr.contains("damaged"), "{whole}");

    let late = sandbox.rocscope("export . -f csv -d late --from 1h").run().success();
    assert!(late.stderr.contains("no event is in that time"), "{late}");
    sandbox.rocscope("export . -f csv --from 2 --to 1s").run().exit_code(2);
}

#[test]
fn times_count_from_the_start_of_the_run_in_every_rank() {
    let sandbox = Sandbox::new();
    sandbox
        .launch_script("RANK=0", "-f csv -d . -o r%r", "mark=first sleep=200 mark=second")
        .run()
        .success();
    sandbox.launch_script("RANK=1", "-f csv -d . -o r%r", "mark=third").run().success();
    let times = sandbox.column("r0_marker_api_trace.csv", "Start_Timestamp");
    let third = sandbox.column("r1_marker_api_trace.csv", "Start_Timestamp").remove(0);
    let gap = third.parse::<u64>().unwrap() - times[0].parse::<u64>().unwrap();

    // The run began before its first mark, so this much later the third is still to come.
    export(&sandbox, &format!("--to {}ns", gap - 100_000));
    assert_eq!(sandbox.files("part"), ["x_0_marker_api_trace.csv"]);
    export(&sandbox, "--from 200ms");
    assert_eq!(sandbox.marks("part/x_0").last().unwrap(), "second");
    assert_eq!(sandbox.marks("part/x_1"), ["third"]);

    export(&sandbox, "--rank 1,5-7");
    assert_eq!(sandbox.files("part"), ["x_1_marker_api_trace.csv"]);
    let absent = sandbox.rocscope("export . -f csv --rank 2").run().exit_code(2);
    assert!(absent.stderr.contains("from 0 to 1"), "{absent}");
}

#[test]
fn a_range_has_its_calls_and_the_kernels_that_it_launched_however_late_they_ran() {
    let sandbox = Sandbox::new();
    let words = "gpu=$KERNELS push=outer launch=slow push=forward mark=a launch=quick pop mark=between \
                 launch=quick push=forward mark=b launch=slow launch=quick pop mark=after launch=quick sync \
                 pop push=open mark=last";
    sandbox.run_script("--simulate --marker-trace --kernel-trace -d .", words);
    let dispatches =
        |prefix: &str| sandbox.column(&format!("{prefix}_kernel_trace.csv"), "Dispatch_Id");

    let both = export(&sandbox, "--range forward");
    assert_eq!(sandbox.marks(both), ["a", "forward", "b", "forward", "outer"]);
    assert_eq!(dispatches(both), ["2", "4", "5"]);
    let second = export(&sandbox, "--range forward --occurrence 2");
    assert_eq!(sandbox.marks(second), ["b", "forward", "outer"]);
    assert_eq!(dispatches(second), ["4", "5"]);
    assert_eq!(sandbox.marks(export(&sandbox, "--range open")), ["last"]);

    for flags in ["--range backward", "--range a", "--range forward --occurrence 3"] {
        let run = sandbox.rocscope(&format!("export . -f csv {flags}")).run().exit_code(2);
        assert!(run.stderr.contains("no process has"), "{run}");
    }
}
