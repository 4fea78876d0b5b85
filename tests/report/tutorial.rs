//! The steps of `docs/tutorial.md`, on the programs that it comes with.

use std::process::Command;

use rocscope_tests::{CommandExt, Program, Sandbox};

use crate::planted::{row, unwrapped};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const SLOW_SOURCE: &str = include_str!("../../docs/tutorial/slow.hip");
const KERNEL_TIMES: &str = "normalize=2ms,score=48ms";

/// A command that the tutorial has on a line of its own, without `rocscope`.
#[track_caller]
fn documented(words: &str) -> &str {
    assert!(TUTORIAL.contains(&format!("\nrocscope {words}")), "the tutorial lacks `{words}`");
    words
}

#[track_caller]
fn trace(sandbox: &Sandbox, flags: &str, name: &str) -> String {
    documented(&format!("run {flags} -- ./{name}"));
    let program = Program::new(&format!("../../docs/tutorial/{name}.hip")).flag("-g").build();
    let mut run = sandbox.launch(&format!("--simulate {flags}"), &Command::new(program));
    run.env("ROCSCOPE_SIM_KERNEL_TIMES", KERNEL_TIMES).run().success().stderr
}

#[test]
fn the_tutorial_quotes_its_program_by_the_right_line_numbers() {
    for (line, number) in SLOW_SOURCE.lines().zip(1..).skip(40).take(8) {
        assert!(TUTORIAL.contains(&format!("\n{number}{line}\n")), "line {number}: {line}");
    }
}

#[test]
fn the_tutorial_finds_the_idle_time_and_its_gate_passes_the_fix_and_fails_the_fault() {
    assert!(TUTORIAL.contains(&format!("ROCSCOPE_SIM_KERNEL_TIMES={KERNEL_TIMES}\n")));
    let sandbox = Sandbox::new();

    let summary = unwrapped(&trace(&sandbox, "-d before", "slow"));
    for phrase in [
        "steps by repeating kernels",
        "as the program ran its own code",
        "between main (slow.hip:47) and main (slow.hip:43)",
    ] {
        assert!(summary.contains(phrase) && TUTORIAL.contains(phrase), "{phrase}: {summary}");
    }

    trace(&sandbox, "-d after", "fixed");
    let gate = documented("diff before after --fail-over 10%");
    let passed = sandbox.rocscope(gate).run().success();
    assert!(passed.stdout.contains("shorter in B") && passed.stdout.contains("Passed"), "{passed}");

    let baseline = sandbox.rocscope(documented("report after --json")).run().success();
    sandbox.write("baseline.json", &baseline.stdout);
    trace(&sandbox, "-q -d candidate", "slow");
    let gate = documented("diff baseline.json candidate --fail-over 10%");
    let failed = sandbox.rocscope(&format!("{gate} --json")).run().exit_code(1).json();
    assert_eq!(row(&failed["rows"], "name", "a step")["over_limit"], true, "{failed:#}");
    assert_eq!(failed["why"]["parts"][0]["cause"], "own_code", "{failed:#}");
}
