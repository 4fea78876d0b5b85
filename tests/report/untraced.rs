//! Runs in which a queue really went untraced, and runs with no kernels.

use std::process::Command;
use std::sync::LazyLock;

use rocscope_tests::{CommandExt, program};

use crate::traced::{Traced, planted, rows};

const FIRST_LINE: &str = "Not traced: 1 queue that the program drives through raw memory. Unset ";

/// A program that moves a queue's write index in raw memory.
pub(crate) static RAW_QUEUE: LazyLock<Traced> =
    LazyLock::new(|| Traced::run("", &hsa("raw_index")));

fn hsa(scenario: &str) -> Command {
    let mut command = Command::new(program("tracing/hsa_scenarios.c"));
    command.arg(scenario).args(["simulator/kernels.cl", "simulator/other_kernels.cl"].map(program));
    command
}

#[test]
fn an_untraced_queue_is_the_first_line_everywhere_and_fails_the_gate() {
    assert!(RAW_QUEUE.run.stderr.starts_with(FIRST_LINE), "{}", RAW_QUEUE.run);
    let text = RAW_QUEUE.rocscope("report trace").run().success();
    assert!(text.stdout.starts_with(FIRST_LINE) && !text.stdout.contains("No findings"), "{text}");
    let report = RAW_QUEUE.report();
    assert_eq!(report["untraced"][0]["cause"], "raw_queue");
    assert!(rows(&report["findings"]).is_empty(), "{report:#}");

    let export = RAW_QUEUE.rocscope("export trace -f csv -d tables").run().success();
    assert!(export.stderr.contains(FIRST_LINE), "{export}");
    let gate = RAW_QUEUE.rocscope("diff trace trace --fail-over 50%").run().exit_code(1);
    assert!(gate.stdout.contains("Failed: not all work was traced"), "{gate}");
    RAW_QUEUE.rocscope("diff trace trace").run().success();
}

#[test]
fn only_the_process_with_the_untraced_queue_loses_its_causes() {
    let raw = hsa("raw_index");
    let mut both = Command::new("sh");
    both.args(["-c", r#""$0" "$@" && shift && "$0" one_kernel "$@""#]);
    let report = Traced::run("-q", both.arg(raw.get_program()).args(raw.get_args())).report();
    let flags = rows(&report["gpus"]).iter().map(|gpu| gpu["has_untraced_work"].as_bool());
    assert_eq!(Vec::from_iter(flags), [Some(true), Some(false)], "{report:#}");
}

#[test]
fn the_flag_for_kernels_is_advised_only_if_it_was_off() {
    let copies = planted("blocking_copy");
    let advises = |flags: &str| {
        let traced = Traced::run(flags, &copies);
        assert!(traced.run.stderr.contains("no kernels"), "{}", traced.run);
        traced.run.stderr.contains("--kernel-trace")
    };
    assert!(advises("--memory-copy-trace"));
    assert!(!advises("--kernel-include-regex absent"));
}
