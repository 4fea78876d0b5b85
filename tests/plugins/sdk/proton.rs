//! Triton's own Proton, from its wheel.

use std::path::Path;

use rocscope_tests::{Outcome, Scenario, TOLERANCE_NS, libroctx64, program, rocm, set_up};
use serde_json::Value;

use super::{assert_has_kernels, served};

fn profile(clients: &[&str], words: &str) -> Outcome {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/sdk/with_proton.py");
    let python = Scenario::from(rocm().command(set_up("python-3.12")))
        .args([&script, &program("sdk/kernels.cl"), libroctx64()])
        .words(words)
        .env("PYTHONPATH", set_up("triton"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("TRITON_LIBHIP_PATH", rocm().lib.join("libamdhip64.so"))
        .env("TRITON_ROCTX_LIBRARY", libroctx64())
        .kernel_times("alpha=100us,beta=30us");
    served(python, clients).succeed()
}

/// The path, the count and the time of each node that has kernels.
fn kernels_below(node: &Value, path: &str, found: &mut Vec<(String, u64, u64)>) {
    for child in node["children"].as_array().unwrap() {
        let path = format!("{path}/{}", child["frame"]["name"].as_str().unwrap());
        let number = |name: &str| child["metrics"][name].as_u64();
        found.extend(
            number("count")
                .zip(number("time (ns)"))
                .map(|(count, time)| (path.clone(), count, time)),
        );
        kernels_below(child, &path, found);
    }
}

/// Each range is there once, although Proton also listens to the old ROCTx library itself.
#[track_caller]
fn assert_profile_is_the_journals(outcome: &Outcome) {
    let profile: Value = outcome.sandbox.text("profile.hatchet").parse().unwrap();
    let mut found = Vec::new();
    kernels_below(&profile[0], "", &mut found);
    found.sort();
    let paths = Vec::from_iter(found.iter().map(|(path, ..)| path));
    assert_eq!(paths, ["/range/beta", "/step/alpha"], "{profile:#}");

    let trace = outcome.trace();
    for ((_, count, time_ns), width) in found.into_iter().zip([3, 2]) {
        let rows = trace.executed().into_iter().filter(|row| row.grid[0] == width);
        let durations = Vec::from_iter(rows.map(|row| row.end.unwrap() - row.start));
        assert_eq!(count, durations.len() as u64);
        assert!(time_ns.abs_diff(durations.iter().sum()) <= count * TOLERANCE_NS, "{durations:?}");
    }
    trace.assert_matches_journal();
    assert_eq!(trace.marker_texts(), ["range", "afterwards"]);
}

#[test]
fn protons_kernels_counts_and_times_are_the_journals() {
    assert_profile_is_the_journals(&profile(&[], ""));
}

#[test]
fn proton_may_come_after_a_kernel_and_another_client_which_still_has_the_range() {
    let outcome = profile(&["tau"], "late");
    assert_profile_is_the_journals(&outcome);
    assert_has_kernels(&outcome, "tau", outcome.trace().executed());
    assert_eq!(outcome.printed::<1>("tau.range.range").len(), 1);
}
