//! Regions that a thread opens by its id, and what is known of a thread while it is not recorded.

use std::process::Command;

use rocscope_plugin::{KernelDispatchOp, MarkerCoreOp};
use rocscope_tests::{CommandExt, rocscope};

use crate::run::{Run, probe, scenario};

#[test]
fn a_resume_with_a_threads_id_records_that_thread_until_its_pause() {
    let marks = |flag| {
        let trace = Run::passing(&[flag], &scenario("threads.c", "regions_of_threads")).trace();
        Vec::from_iter(trace.of(MarkerCoreOp::MarkA).map(|mark| mark.text().into_owned()))
    };
    assert_eq!(marks("--selected-regions"), ["in the region", "in a thread's own region"]);
    assert_eq!(
        marks("--selected-regions-ref-count"),
        ["in the region", "in the outer region", "in a thread's own region"]
    );
}

#[test]
fn a_range_that_was_pushed_in_a_pause_names_the_kernels_of_a_region_inside_it() {
    let flags = ["--simulate", "--kernel-trace", "--selected-regions", "--kernel-rename"];
    let trace = Run::passing(&flags, &scenario("calls.hip", "region_of_a_thread")).trace();
    let names = Vec::from_iter(trace.of(KernelDispatchOp::Complete).map(|kernel| kernel.text()));
    assert_eq!(names, ["pushed in the pause"; 3]);
}

#[test]
fn status_shows_the_open_call_with_only_kernels_stored_and_a_plugin_that_has_callbacks() {
    let flags = ["--simulate", "--kernel-trace", &probe("blocking")];
    let run = Run::to_its_end(&flags, &scenario("calls.hip", "dies_inside"));
    let mut status = Command::new(rocscope());
    let status = status.current_dir(&run.folder).args(["status", "rocscope-out"]).run().success();
    assert!(status.stdout.contains("in call hipGraphCreate"), "{status}");
}
