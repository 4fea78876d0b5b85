//! Steps, parts of a run and shared work, from the outside.

use std::sync::LazyLock;

use rocscope_tests::{CommandExt, Outcome, set_up};
use serde_json::Value;

use crate::planted::{JOB, MS, number, planted, row, rows};

const MPI_FLAGS: &str =
    "--allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo";
const STALL_NS: u64 = 400 * MS;

/// Twenty steps of two kernels. The host stalls at the beginning of step 7.
static STALLING: LazyLock<Outcome> =
    LazyLock::new(|| planted("stalling ranges").flags("-q").succeed());

fn report(run: &Outcome, flags: &[&str]) -> Value {
    run.sandbox.rocscope("report rocscope-out --json").args(flags).run().success().json()
}

fn launches(report: &Value) -> u64 {
    rows(&report["kernels"])
        .iter()
        .filter(|it| it["name"] == "work")
        .map(|it| number(&it["count"]))
        .sum()
}

#[track_caller]
fn assert_stall_is_found(run: &Outcome, source: &str) {
    let steps = &report(run, &[])["steps"];
    assert_eq!((&steps["source"], number(&steps["count"])), (&source.into(), 20), "{steps:#}");
    assert!((2 * MS..STALL_NS / 4).contains(&number(&steps["median_ns"])), "{steps:#}");
    let worst = &steps["outliers"][0];
    assert!(worst["number"] == 7 && number(&worst["duration_ns"]) >= STALL_NS, "{steps:#}");
    assert!(worst["text"].as_str().unwrap().contains("own code"), "{worst:#}");

    let step = report(run, &["--step", "7"]);
    assert!(number(&step["gpus"][0]["idle_ns"]) >= STALL_NS, "{step:#}");
    assert_eq!((launches(&step), &step["findings"][0]["cause"]), (1, &"own_code".into()));
    let some = report(run, &["--step", "5-12"]);
    assert_eq!((launches(&some), number(&some["steps"]["outliers"][0]["number"])), (8, 7));
}

#[test]
fn a_stall_is_found_in_its_step_by_ranges_by_graphs_and_by_kernels() {
    assert_stall_is_found(&STALLING, "ranges");
    for source in ["graphs", "kernels"] {
        assert_stall_is_found(
            &planted(&format!("stalling {source}")).flags("-q").succeed(),
            source,
        );
    }
}

#[test]
fn a_range_has_the_idle_time_before_its_first_kernel_and_none_of_that_between_its_occurrences() {
    let idle_ns = |report: &Value| number(&report["gpus"][0]["idle_ns"]);
    let stalled = report(&STALLING, &["--range", "step 7"]);
    assert!(idle_ns(&stalled) >= STALL_NS && launches(&stalled) == 1, "{stalled:#}");
    assert_eq!(row(&stalled["idle"], "cause", "own_code")["parts"][0]["name"], "load");
    assert_eq!(launches(&report(&STALLING, &["--range", "step #"])), 20);

    // No kernel is launched in these, and all of the stall is outside the others.
    assert!(idle_ns(&report(&STALLING, &["--range", "load"])) >= STALL_NS);
    let computing = report(&STALLING, &["--range", "compute"]);
    assert!(idle_ns(&computing) < STALL_NS && launches(&computing) == 20, "{computing:#}");

    let start_ns = number(&stalled["gpus"][0]["start_ns"]) + 100 * MS;
    let [from, to] = [start_ns, start_ns + 50 * MS].map(|ns| format!("{ns}ns"));
    assert_eq!(idle_ns(&report(&STALLING, &["--from", &from, "--to", &to])) / MS, 50);
}

#[test]
fn steps_can_be_exported() {
    STALLING.sandbox.rocscope("export rocscope-out --step 3-5 -f csv -d part -o x").run().success();
    let kernels = STALLING.sandbox.column("part/x_kernel_trace.csv", "Kernel_Name");
    assert_eq!(kernels, ["work", "brief"].repeat(3));
    let ranges = STALLING.sandbox.column("part/x_marker_api_trace.csv", "Function");
    assert_eq!(
        Vec::from_iter(ranges.iter().filter(|it| it.starts_with("step"))),
        ["step 3", "step 4", "step 5"]
    );
}

#[test]
fn the_text_follows_the_terminals_width() {
    let widest = |columns: &str| {
        let text = JOB
            .sandbox
            .rocscope("report rocscope-out")
            .env("COLUMNS", columns)
            .run()
            .success()
            .stdout;
        text.lines().map(|line| line.chars().count()).max().unwrap()
    };
    assert!(widest("80") <= 80 && (121..=200).contains(&widest("200")));
}

#[test]
fn the_tasks_of_a_job_share_the_ranks_out_and_report_what_one_process_does() {
    for flags in ["--json", "--json --step 2-4", "--json --range cache"] {
        let command = || JOB.sandbox.rocscope(&format!("report rocscope-out {flags}"));
        let alone = command().run().success();
        for tasks in [2, 4] {
            let mut job = JOB.sandbox.command(set_up("mpirun"), &format!("{MPI_FLAGS} -n {tasks}"));
            job.env("OMPI_MCA_orte_tmpdir_base", JOB.sandbox.root());
            let shared = job.wrapping(&command()).run().success();
            assert!(shared.stdout == alone.stdout, "{flags} on {tasks} tasks:\n{shared}\n{alone}");
        }
    }
}

#[test]
fn task_0_takes_what_the_others_have_done_and_does_the_share_of_one_that_never_comes() {
    let task = |rank: &str| {
        let mut task = JOB.sandbox.rocscope("report rocscope-out --top 3");
        task.envs([("SLURM_PROCID", rank), ("SLURM_NTASKS", "3")]).run().success()
    };
    assert_eq!(task("2").stdout, "");
    let first = task("0");
    assert_eq!(first.stdout, JOB.sandbox.rocscope("report rocscope-out --top 3").run().stdout);
    assert_eq!(first.stderr.trim(), "rocscope: task 1 of 3 has not done its share, so task 0 does");
}
