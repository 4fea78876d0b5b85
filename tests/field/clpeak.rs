//! clpeak, on AMD's OpenCL. It reads its kernels' times itself, while they are traced.

use crate::case::Case;

#[test]
fn each_vector_width_is_measured_equally_often() {
    let outcome = Case::new("clpeak", "compute")
        .prints_timings()
        .trace("clpeak --compute-sp --kernel-latency --use-event-timer");
    let report = &outcome.report;
    let launches =
        [1, 2, 4, 8, 16].map(|width| report.count("kernels", &format!("compute_sp_v{width}")));
    assert!(launches[0] > 0 && launches == [launches[0]; 5], "{report}");
    assert!(outcome.run.stdout.contains("Kernel launch latency"), "{}", outcome.run);
    assert!(!report.advises("hip"), "{report}");
    // It waits for each kernel, in calls that are not traced.
    assert_eq!(outcome.report.json["critical_path"]["is_certain"], false, "{}", outcome.report);
}
