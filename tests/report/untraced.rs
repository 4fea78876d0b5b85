//! Runs in which a queue really went untraced, and runs with no kernels.

use std::sync::LazyLock;

use rocscope_tests::scenarios::hsa;
use rocscope_tests::{CommandExt, Outcome, Scenario, in_shell};

use crate::planted::{planted, rows};

const FIRST_LINE: &str = "Not traced: 1 queue that the program drives through raw memory. Unset ";

/// A program that moves a queue's write index in raw memory.
pub(crate) static RAW_QUEUE: LazyLock<Outcome> = LazyLock::new(|| hsa("raw_index").succeed());

#[test]
fn an_untraced_queue_is_the_first_line_everywhere_and_fails_the_gate() {
    assert!(RAW_QUEUE.stderr.starts_with(FIRST_LINE), "{}", RAW_QUEUE.run);
    let text = RAW_QUEUE.sandbox.rocscope("report rocscope-out").run().success();
    assert!(text.stdout.starts_with(FIRST_LINE) && !text.stdout.contains("No findings"), "{text}");
    let report = RAW_QUEUE.sandbox.report_json();
    assert_eq!(report["untraced"][0]["cause"], "raw_queue");
    assert!(rows(&report["findings"]).is_empty(), "{report:#}");

    let export = RAW_QUEUE.sandbox.rocscope("export rocscope-out -f csv -d tables").run().success();
    assert!(export.stderr.contains(FIRST_LINE), "{export}");
    let gate = RAW_QUEUE
        .sandbox
        .rocscope("diff rocscope-out rocscope-out --fail-over 50%")
        .run()
        .exit_code(1);
    assert!(gate.stdout.contains("Failed: not all work was traced"), "{gate}");
    RAW_QUEUE.sandbox.rocscope("diff rocscope-out rocscope-out").run().success();
}

#[test]
fn only_the_process_with_the_untraced_queue_loses_its_causes() {
    let script = r#""$@" && program=$1 && shift 2 && "$program" one_kernel "$@""#;
    let both = Scenario::from(in_shell(script, &hsa("raw_index").command)).succeed();
    let report = both.sandbox.report_json();
    let flags = rows(&report["gpus"]).iter().map(|gpu| gpu["has_untraced_work"].as_bool());
    assert_eq!(Vec::from_iter(flags), [Some(true), Some(false)], "{report:#}");
}

#[test]
fn the_flag_for_kernels_is_advised_only_if_it_was_off() {
    let advises = |flags: &str| {
        let traced = planted("blocking_copy").flags(flags).succeed();
        assert!(traced.stderr.contains("no kernels"), "{}", traced.run);
        traced.stderr.contains("--kernel-trace")
    };
    assert!(advises("--memory-copy-trace"));
    assert!(!advises("--kernel-include-regex absent"));
}
