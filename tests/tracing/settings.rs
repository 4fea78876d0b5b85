//! The variables by which the command configures the injected library.

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Sandbox, in_shell};

#[test]
fn a_setting_that_does_not_parse_is_named_and_the_program_runs_untraced() {
    let sandbox = Sandbox::new();
    let program = in_shell("ROCSCOPE_KEEP_LAST=16M \"$@\"", &script("mark=a say=done"));
    let run = sandbox.launch("-q", &program).run().success();
    assert!(run.stdout.contains("done"), "{run}");
    let message = run.line_with("is not traced");
    assert!(message.contains("ROCSCOPE_KEEP_LAST has the invalid value \"16M\""), "{run}");
    assert_eq!(sandbox.runs("rocscope-out"), [0]);
}
