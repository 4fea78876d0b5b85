//! The critical path, and what held work back, in programs where both are known by construction.

use rocscope_tests::{Outcome, Scenario, program};
use serde_json::Value;

use crate::planted::{MS, number, row, rows, unwrapped};

fn streams(scenario: &str) -> Outcome {
    let times = "produce=500ms,beside=20ms,consume=50ms,*=2us";
    Scenario::new(program("waits/streams.hip"))
        .words(scenario)
        .gpus(2)
        .kernel_times(times)
        .succeed()
}

/// The time of the part with this name on the critical path, in whole milliseconds.
#[track_caller]
fn on_path_ms(report: &Value, name: &str) -> u64 {
    (number(&row(&report["critical_path"]["parts"], "name", name)["total_ns"]) + MS / 2) / MS
}

#[test]
fn the_path_follows_an_event_to_another_stream_or_gpu_and_leaves_out_what_ran_beside() {
    for scenario in ["events", "events_across_gpus"] {
        let outcome = streams(scenario);
        let report = outcome.sandbox.report_json();
        let path = &report["critical_path"];
        assert_eq!([on_path_ms(&report, "produce"), on_path_ms(&report, "consume")], [500, 50]);
        let off_path = Vec::from_iter(rows(&path["off_path"]).iter().map(|kernel| &kernel["name"]));
        assert_eq!(off_path, ["beside"], "{}", path["parts"]);
        let text = unwrapped(&outcome.sandbox.report());
        assert!(text.contains("`beside` is off that path"), "{text}");

        let (cause, name) = if scenario == "events" {
            ("other_stream", "stream 3")
        } else {
            ("other_gpu", "GPU 0")
        };
        let held = row(&row(&report["idle"], "cause", cause)["parts"], "name", name);
        assert!(scenario == "events" || number(&held["total_ns"]) > 499 * MS, "{held}");
    }
}

#[test]
fn gpus_that_take_turns_are_both_on_the_path_and_wait_for_each_other() {
    let scenario = Scenario::new(program("waits/streams.hip")).words("turns").gpus(2);
    let report = scenario.kernel_times("produce=100ms,*=2us").succeed().sandbox.report_json();
    // One GPU has 400 ms. A turn is off the path if the host was held up until it was over.
    assert!((500..=800).contains(&on_path_ms(&report, "produce")), "{}", report["critical_path"]);
    let waited = number(&row(&report["idle"], "cause", "other_gpu")["total_ns"]);
    assert!(waited > 300 * MS, "{}", report["idle"]);
}

#[test]
fn host_functions_are_charged_their_idle_time_and_are_on_the_path() {
    let report = streams("host_functions").sandbox.report_json();
    assert!(number(&row(&report["idle"], "cause", "host_function")["total_ns"]) >= 60 * MS);
    let parts = &report["critical_path"]["parts"];
    assert!(number(&row(parts, "kind", "host_function")["total_ns"]) >= 60 * MS);
}
