//! The example of a program that links rocscope and starts a plugin itself.

use std::process::Command;

use rocscope_tests::{CommandExt, Finished, rocm, workspace_binary};

use crate::probe::{probed, stored};

fn example() -> Command {
    rocm().command(workspace_binary("examples/embedded"))
}

#[track_caller]
fn assert_it_profiled_the_even_steps(run: &Finished) {
    let steps: Vec<_> = run.stdout.lines().filter_map(|line| line.split_once(" in ")).collect();
    let counts: Vec<&str> = steps.iter().map(|(count, _)| *count).collect();
    assert_eq!(counts, ["step 2: 2 kernels", "step 4: 4 kernels"], "{run}");
    assert!(steps.iter().all(|(_, time)| *time != "0 ns"), "{run}");
    assert_eq!(run.values("steps profiled"), ["2"], "{run}");
}

#[test]
fn it_needs_no_launcher_and_leaves_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let run = example().on_simulator(1).current_dir(&folder).run().success();
    assert_it_profiled_the_even_steps(&run);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn under_the_launcher_it_shares_one_tracer_with_the_trace_and_other_plugins() {
    let run = probed(example().into(), &["dump"]);
    assert_it_profiled_the_even_steps(&run);
    let kept = stored(&run);
    for records in [run.values("record"), kept.iter().map(String::as_str).collect()] {
        let count = |start: &str| records.iter().filter(|line| line.starts_with(start)).count();
        assert_eq!(["process", "hipMemsetAsync", "kernel-complete"].map(count), [1, 15, 15]);
    }
}
