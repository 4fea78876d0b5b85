//! Findings, and `--error-exitcode`.

use rocscope_plugin::PluginOp;
use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Finished, Sandbox, probe_flag};

use crate::probe::replayer;

fn judged(sandbox: &Sandbox, flags: &str, words: &str) -> Finished {
    let mut command = sandbox.rocscope(&format!("run -q {flags}"));
    command.arg(probe_flag("findings")).launching(&script(words)).run()
}

#[test]
fn a_finding_is_printed_and_stored_and_fails_only_a_run_that_asks() {
    let sandbox = Sandbox::new();
    let run = judged(&sandbox, "--start-paused", "mark=fine mark=wrong").success();
    assert_eq!(run.messages(), ["probe: the mark says wrong"]);
    let trace = sandbox.trace();
    let findings = Vec::from_iter(trace.records_of(PluginOp::Finding).map(|it| it.text()));
    assert_eq!(findings, ["probe: the mark says wrong"]);
}

#[test]
fn a_finding_or_a_failure_ends_the_run_with_the_given_status() {
    for storage in ["", "--no-record"] {
        let cases = [
            ("mark=fine", 0),
            ("mark=fine exit=3", 3),
            ("mark=wrong", 42),
            ("mark=fail", 42),
            ("mark=wrong exit=3", 42),
        ];
        for (words, expected) in cases {
            let sandbox = Sandbox::new();
            judged(&sandbox, &format!("--error-exitcode 42 {storage}"), words).exit_code(expected);
            assert!(sandbox.files(".").iter().all(|file| !file.contains("verdict")));
        }
    }
}

#[test]
fn a_finding_in_any_process_counts_however_the_program_ends() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run -q --error-exitcode=7");
    command.arg(probe_flag("findings")).args(["--", "sh", "-c", "$0 mark=wrong; $0; kill -9 $$"]);
    command.arg(script("").get_program()).run().exit_code(7);
}

#[test]
fn a_run_with_a_verdict_skips_no_plugin() {
    let sandbox = Sandbox::as_home();
    sandbox.write("folder/broken.so", "no library");
    judged(&sandbox, "--plugin-dir folder", "mark=fine").success().line_with("skipping");
    let run = judged(&sandbox, "--plugin-dir folder --error-exitcode 1", "mark=fine").exit_code(2);
    run.line_with("--error-exitcode lets no plugin be skipped");
}

#[test]
fn a_replay_has_a_verdict_too() {
    for (words, plain, asked) in [("mark=fine", 0, 0), ("mark=wrong", 0, 9), ("mark=fail", 1, 9)] {
        let sandbox = Sandbox::new();
        sandbox.run_script("-q", words).success();
        let replay = replayer(&sandbox, &["findings"]).run().exit_code(plain);
        assert_eq!(replay.stdout == "probe: the mark says wrong\n", words == "mark=wrong");
        replayer(&sandbox, &["findings"]).arg("--error-exitcode=9").run().exit_code(asked);
    }
}
