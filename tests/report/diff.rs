//! `rocscope diff` on real runs. Its rules and its error rates are tested in the summary plugin.

use std::sync::LazyLock;

use rocscope_tests::{CommandExt, Finished, Outcome, Scenario, in_shell};

use crate::planted::{planted, row};

/// Forty steps of one kernel of 2 ms.
static BEFORE: LazyLock<Outcome> = LazyLock::new(|| planted("ending well").flags("-q").succeed());

fn diff(flags: &str, later: &[&Outcome]) -> Finished {
    let later = later.iter().map(|run| run.sandbox.path("rocscope-out"));
    BEFORE.sandbox.rocscope(&format!("diff rocscope-out {flags}")).args(later).run()
}

#[test]
fn a_run_that_crashed_or_found_no_gpu_has_status_2_and_its_cause() {
    let hidden = Scenario::from(in_shell(r#""$@"; true"#, &planted("ending kill").command));
    for (scenario, cause) in [
        (planted("ending kill"), "B did not finish: its program was ended by signal 9."),
        (planted("ending exit"), "B did not finish: its program exited with status 3."),
        (hidden, "B did not finish: 1 process ended by a signal"),
    ] {
        let broken = scenario.flags("-q").finish();
        let gate = diff("--fail-over 10%", &[&broken]).exit_code(2);
        assert!(gate.stderr.contains(cause) && !gate.stdout.contains("Passed"), "{gate}");
        assert!(diff("", &[&broken]).success().stdout.starts_with(cause));

        let saved = broken.sandbox.path("saved.json");
        std::fs::write(&saved, broken.sandbox.report_json().to_string()).unwrap();
        let mut gate = BEFORE.sandbox.rocscope("diff rocscope-out --fail-over 10%");
        assert!(gate.arg(saved).run().exit_code(2).stderr.contains(cause));
    }

    let hidden = Scenario::from(in_shell(r#""$@"; true"#, &planted("ending well").command));
    let no_gpu = hidden.env("ROCR_VISIBLE_DEVICES", "").flags("-q").succeed();
    let gate = diff("--fail-over 10%", &[&no_gpu]).exit_code(2);
    assert!(gate.stderr.contains("B found no GPU"), "{gate}");
}

#[test]
fn several_runs_are_compared_as_markdown_and_a_slower_kernel_is_the_reason() {
    let slower = planted("ending well").kernel_times("work=20ms,*=2us").flags("-q").succeed();
    let flags = "rocscope-out --fail-over 10%";
    let gate = diff(&format!("{flags} --markdown --vs"), &[&slower, &slower, &slower]).exit_code(1);
    for part in
        ["### Failed: ", "\n- A, 2 runs: `", "\n- B, 3 runs: `", "\n| kernel `work` | +18.0 ms |"]
    {
        assert!(gate.stdout.contains(part), "{gate}");
    }
    let json = diff(&format!("{flags} --json --vs"), &[&slower]).exit_code(1).json();
    assert_eq!(row(&json["rows"], "name", "work")["over_limit"], true);
    let parts = json["why"]["parts"].as_array().unwrap().iter();
    let sum_ns: i64 = parts.map(|part| part["change_ns"].as_i64().unwrap()).sum();
    assert_eq!(json["why"]["change_ns"], sum_ns);
}
