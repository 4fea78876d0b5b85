//! Regions that a thread opens by its id, and what is known of a thread while it is not recorded.

use rocscope_plugin::KernelDispatchOp;
use rocscope_tests::CommandExt;

use crate::scenario;

#[test]
fn a_resume_with_a_threads_id_records_that_thread_until_its_pause() {
    let marks = |flag: &str| {
        let (_, trace) = scenario("threads.c", "regions_of_threads").flag(flag).pass();
        trace.marks()
    };
    assert_eq!(marks("--selected-regions"), ["in the region", "in a thread's own region"]);
    assert_eq!(
        marks("--selected-regions-ref-count"),
        ["in the region", "in the outer region", "in a thread's own region"]
    );
}

#[test]
fn a_range_that_was_pushed_in_a_pause_names_the_kernels_of_a_region_inside_it() {
    let region = scenario("calls.hip", "region_of_a_thread").gpus(1);
    let (_, trace) = region.flags("--kernel-trace --selected-regions --kernel-rename").pass();
    let names =
        Vec::from_iter(trace.records_of(KernelDispatchOp::Complete).map(|kernel| kernel.text()));
    assert_eq!(names, ["pushed in the pause"; 3]);
}

#[test]
fn status_shows_the_open_call_with_only_kernels_stored_and_a_plugin_that_has_callbacks() {
    let dying = scenario("calls.hip", "dies_inside").gpus(1);
    let run = dying.flag("--kernel-trace").probe("blocking").finish();
    let status = run.sandbox.rocscope("status rocscope-out").run().success();
    assert!(status.stdout.contains("in call hipGraphCreate"), "{status}");
}
