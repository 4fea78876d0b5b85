//! The text, the JSON and `diff`, from the outside.

use std::collections::BTreeSet;

use rocscope_tests::{CommandExt, Outcome, Scenario};
use serde_json::Value;

use crate::planted::{JOB, MS, number, planted, row, rows};

const MANUALS: [&str; 2] =
    [include_str!("../../docs/report-json.md"), include_str!("../../docs/diff.md")];

fn add_keys<'a>(value: &'a Value, keys: &mut BTreeSet<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_keys(item, keys)),
        Value::Object(fields) => {
            keys.extend(fields.keys().map(String::as_str));
            fields.values().for_each(|field| add_keys(field, keys));
        }
        _ => {}
    }
}

#[track_caller]
fn assert_documented(json: &Value) {
    let mut keys = BTreeSet::new();
    add_keys(json, &mut keys);
    keys.retain(|key| !MANUALS.iter().any(|manual| manual.contains(&format!("`{key}`"))));
    assert!(keys.is_empty(), "the manuals lack {keys:?}");
}

#[test]
fn ranks_have_their_spread_and_the_slowest_is_named() {
    let report = JOB.sandbox.report_json();
    let ranks = &report["ranks"];
    let name = |place: &Value| ranks["each"][number(place) as usize]["name"].clone();
    assert_eq!(name(&ranks["slowest"]), "rank 1", "{ranks:#}");
    let work = &ranks["kernels"][0];
    assert_eq!((&work["name"], name(&work["slowest"])), (&"work".into(), "rank 1".into()));
    let times = ["min_ns", "median_ns", "max_ns"].map(|field| (number(&work[field]) + MS / 2) / MS);
    assert_eq!(times, [18 * 2, 18 * 2, 18 * 9]);
    assert!(number(&row(&ranks["ranges"], "name", "step")["max_ns"]) > 18 * 9 * MS);
    assert!(JOB.stderr.contains("The slowest is rank 1"), "{}", JOB.run);
}

#[test]
fn memory_that_was_never_freed_is_found_on_each_rank() {
    let report = JOB.sandbox.report_json();
    let of_gpus =
        Vec::from_iter(rows(&report["memory"]).iter().filter(|row| row["is_gpu"] == true));
    assert_eq!(of_gpus.len(), 3);
    for memory in of_gpus {
        let own = Vec::from_iter(
            rows(&memory["never_freed"]).iter().filter(|row| row["by_runtime"] == false),
        );
        let kept = row(&memory["never_freed"], "range", "cache");
        assert_eq!(
            (own, &kept["call"], number(&kept["bytes"])),
            (vec![kept], &"hipMalloc".into(), 24 << 20)
        );
        assert!(number(&memory["peak_bytes"]) >= 25 << 20, "{memory}");
    }
}

#[test]
fn the_text_fits_a_screen_and_every_field_of_the_json_is_documented() {
    let text = JOB.sandbox.report();
    assert!(
        text.lines().count() <= 60 && text.lines().all(|line| line.chars().count() <= 120),
        "{text}"
    );
    assert!(text.lines().last().unwrap().ends_with("none dropped, none unfinished."), "{text}");
    assert_documented(&JOB.sandbox.report_json());
}

#[test]
fn a_part_of_the_run_has_its_own_report_on_the_same_clock() {
    let report = |flags: &str| -> Value {
        JOB.sandbox.rocscope(&format!("report rocscope-out --json {flags}")).run().success().json()
    };
    let launches = |report: &Value| number(&row(&report["kernels"], "name", "work")["count"]);
    let (whole, last) = (report(""), report("--rank 2"));
    assert_eq!((launches(&whole), launches(&last)), (54, 18));
    assert_eq!(last["gpus"][0]["start_ns"], whole["gpus"][2]["start_ns"]);
    assert_eq!(launches(&report(&format!("--from {}ns", last["start_ns"]))), 18);
    assert_eq!(launches(&report("--range step --occurrence 2")), 9);
}

#[test]
fn a_run_that_traced_nothing_still_has_json_but_cannot_be_compared() {
    let nothing = Scenario::new("true").succeed();
    assert_eq!(nothing.sandbox.report_json()["events"], 0);
    let refused = nothing
        .sandbox
        .rocscope("diff rocscope-out rocscope-out --fail-over 5%")
        .run()
        .exit_code(2);
    assert!(refused.stderr.contains("nothing was traced"), "{refused}");
}

#[test]
fn diff_fails_a_slower_run_and_passes_an_equal_one() {
    let run = |scenario, times| planted(scenario).kernel_times(times).flags("-q").succeed();
    let before = run("clean", "opening=1ms,work=2ms");
    let (again, after) =
        (run("clean", "opening=1ms,work=2ms"), run("clean more", "opening=500us,work=2300us"));
    let diff = |a: &str, b: &Outcome, flags: &str| {
        before
            .sandbox
            .rocscope(&format!("diff {a} {flags}"))
            .arg(b.sandbox.path("rocscope-out"))
            .run()
    };
    // What the host does is left out, as a loaded machine really does slow that down.
    let passed = diff("rocscope-out", &again, "--fail-over 1% --only kernels").success();
    assert!(passed.stdout.contains("Passed") && passed.stdout.contains("0 slower"), "{passed}");

    let failed = diff("rocscope-out", &after, "--fail-over 10%").exit_code(1);
    let line = failed.stdout.lines().find(|line| line.starts_with("  work ")).unwrap_or_default();
    let words = Vec::from_iter(line.split_whitespace()).join(" ");
    assert_eq!(words, "work 40 40 2.00 ms 2.30 ms +15.0% ±2.0% slower, over the limit", "{failed}");
    diff("rocscope-out", &after, "").success();

    std::fs::write(before.sandbox.path("saved.json"), before.sandbox.report_json().to_string())
        .unwrap();
    let lenient = diff("saved.json", &after, "--fail-over 20 --only kernel --json").success();
    let json = lenient.json();
    let verdicts =
        ["work", "opening", "extra"].map(|name| &row(&json["rows"], "name", name)["verdict"]);
    assert_eq!(verdicts, ["slower", "faster", "new"]);
    assert_documented(&json);
}

#[test]
fn misuse_is_explained_and_never_looks_like_a_slower_run() {
    std::fs::write(JOB.sandbox.path("other.json"), "[1, 2]").unwrap();
    std::fs::create_dir(JOB.sandbox.path("empty")).unwrap();
    let cases = [
        ("diff rocscope-out nowhere", "there is no \"nowhere\""),
        ("diff rocscope-out", "give two runs"),
        ("diff other.json rocscope-out", "report --json"),
        ("diff empty rocscope-out", "there is no trace in empty"),
        ("diff rocscope-out rocscope-out --fail-over -5%", "such as 10%"),
        ("diff rocscope-out rocscope-out --only kernal", "the kinds are total, kernel"),
        ("report rocscope-out --html nowhere/page.html", "there is no folder \"nowhere\""),
        ("report rocscope-out --rank 7", "no process has such a --rank"),
        ("report rocscope-out --step 6", "the run has 6 steps, from 0 to 5"),
        ("report rocscope-out --step 3-1", "as in 10-19"),
        ("report rocscope-out --html empty", "is a folder"),
    ];
    for (arguments, explanation) in cases {
        let run = JOB.sandbox.rocscope(arguments).run().exit_code(2);
        assert!(run.stderr.contains(explanation) && run.stdout.is_empty(), "{run}");
    }
    let full = JOB.sandbox.rocscope("report rocscope-out --html /dev/full").run().exit_code(1);
    assert!(
        full.stderr.contains("cannot write /dev/full") && !full.stderr.contains("wrote"),
        "{full}"
    );
}
