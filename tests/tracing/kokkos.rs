//! `--kokkos-trace`, on Debian 12's Kokkos 3.4. The field tests have the current release.

use std::path::PathBuf;

use rocscope_plugin::{Dispatch, KernelDispatchOp};
use rocscope_tests::kokkos::assert_has_annotations;
use rocscope_tests::{Program, Scenario, set_up};

/// This release of Kokkos has older names for its variable and its flag.
const VARIABLE: &str = "KOKKOS_PROFILE_LIBRARY";
const FLAG: &str = "--kokkos-tools-library";

fn steps() -> PathBuf {
    let root = set_up("kokkos").display();
    let libraries = format!("{root}/usr/lib/x86_64-linux-gnu");
    Program::new("tracing/kokkos_steps.cpp")
        .flag("-DWITH_HIP")
        .flag(format!("-I{root}/usr/include/trilinos"))
        .flag(format!("{libraries}/libtrilinos_kokkoscore.so"))
        .flag(format!("-Wl,-rpath,{libraries}"))
        .build()
}

fn tool() -> PathBuf {
    Program::new("tracing/kokkos_tool.c").shared_library().build()
}

#[test]
fn labels_and_regions_become_ranges_that_name_the_kernels() {
    let (_, trace) = Scenario::new(steps()).flags("--kokkos-trace").pass();
    assert_has_annotations(&trace);
    assert_eq!(trace.count(KernelDispatchOp::Complete), 2);
    for kernel in trace.records_of(KernelDispatchOp::Complete) {
        assert_eq!(trace.range(kernel.payload::<Dispatch>().unwrap().range_id), "fill");
        assert_eq!(kernel.text(), "fill");
    }
}

#[test]
fn the_flag_adds_markers_to_other_choices_and_its_renaming_can_be_declined() {
    let flags = "--kokkos-trace --kernel-trace --kernel-rename=no";
    let (_, trace) = Scenario::new(steps()).flags(flags).pass();
    assert_has_annotations(&trace);
    assert!(trace.hip().is_empty());
    let names =
        Vec::from_iter(trace.records_of(KernelDispatchOp::Complete).map(|kernel| kernel.text()));
    assert_eq!(names, ["", ""]);
}

#[test]
fn a_users_tool_gets_the_calls_that_it_gets_untraced_however_it_is_chosen() {
    let by_variable = || Scenario::new(steps()).env(VARIABLE, tool());
    let (untraced, _) = by_variable().pass_untraced();
    assert!(
        untraced.stdout.contains("tool: copy values in Host to copy in Host, 32 bytes"),
        "{untraced}"
    );

    let by_flag = Scenario::new(steps()).args([format!("{FLAG}={}", tool().display())]);
    let script = format!("export {VARIABLE}=$1; exec $0");
    let by_script = Scenario::new("bash").args(["-c", &script]).args([steps(), tool()]);
    let through_env = Scenario::new("env").args([steps()]).env(VARIABLE, tool());
    for scenario in [by_variable(), by_flag, by_script, through_env] {
        let (run, trace) = scenario.flags("--kokkos-trace").pass();
        assert_eq!(run.stdout, untraced.stdout);
        assert!(run.stderr.contains("the tool is at position 1"), "{run}");
        assert_has_annotations(&trace);
    }

    // `--sys-trace` does not include the flag, and the tool's calls to itself still arrive.
    let (run, trace) = by_variable().flags("--sys-trace").pass();
    assert_eq!(run.stdout, untraced.stdout);
    assert!(run.stderr.contains("the tool is at position 0"), "{run}");
    assert!(trace.markers().is_empty());
}

#[test]
fn a_tool_that_cannot_be_loaded_is_named_and_the_ranges_are_still_recorded() {
    let scenario = Scenario::new(steps()).env(VARIABLE, "/nowhere/libtool.so");
    let (run, trace) = scenario.flags("--kokkos-trace").pass();
    assert!(run.stderr.contains("the Kokkos tool /nowhere/libtool.so is left out"), "{run}");
    assert_has_annotations(&trace);
}
