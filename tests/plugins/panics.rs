//! A plugin that fails is switched off and reported, and harms no one else.

use rocscope_tests::CommandExt;

use crate::probe::{markers, probed, replayer, stored, with_probes};

const REPORT: &str = "rocscope: plugin probe";

/// Runs a plugin that goes wrong between two that do not, and returns what is said of it.
#[track_caller]
fn reports(options: &str) -> Vec<String> {
    let scenarios = ["life-cycle", &format!("panics,{options}"), "life-cycle"];
    let run = with_probes(markers("few"), &scenarios).succeed();
    assert_eq!(run.stdout, "the program reached its end\n");
    assert_eq!(run.values("finished with"), ["process=1, range=1, roctxRangePop=1"; 2], "{run}");
    assert_eq!(run.values("called after its panic"), [""; 0]);
    assert_eq!(stored(&run).iter().filter(|record| record.starts_with("roctx")).count(), 4);
    run.values(REPORT).into_iter().map(str::to_owned).collect()
}

#[test]
fn a_panic_in_any_method_switches_that_plugin_off() {
    let methods =
        ["start", "on_enter", "on_exit", "on_event", "on_records", "external_id", "finish"];
    for method in methods {
        let expected = format!("panicked in {method}: on purpose; it is switched off");
        assert_eq!(reports(&format!("in={method}")), [expected]);
    }
}

#[test]
fn an_error_from_start_switches_it_off() {
    let expected = "could not start: on purpose; it is switched off";
    assert_eq!(reports("in=on_enter,give-up=by-error"), [expected]);
}

#[test]
fn a_plugin_is_never_dropped() {
    assert_eq!(reports("in=drop"), [""; 0]);
    assert_eq!(reports("in=drop,give-up"), ["gave up; it is switched off"]);
    let run = probed(markers("few"), &[]);
    let replay = replayer(&run.sandbox, &["panics,in=drop"]).run().success();
    assert!(!replay.stderr.contains("panicked"), "{replay}");
}

#[test]
fn a_panic_in_a_replay_fails_the_command_after_the_other_plugins_have_finished() {
    let run = probed(markers("few"), &[]);
    for method in ["start", "on_records", "finish"] {
        let scenarios = [&format!("panics,in={method}"), "dump"];
        let replay = replayer(&run.sandbox, &scenarios).run().exit_code(1);
        let expected = format!("panicked in {method}: on purpose; it is switched off");
        assert!(replay.values(REPORT).contains(&&*expected), "{replay}");
        assert_eq!(replay.values("record"), stored(&run));
    }
}
