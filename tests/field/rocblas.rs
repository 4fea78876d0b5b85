//! AMD's own benchmark of rocBLAS, which asks rocm_smi about its GPU and mostly loads code.

use crate::case::Case;

const BENCH: &str = "/usr/libexec/rocm/librocblas5-bench/rocblas-bench";

#[test]
fn the_benchmark_runs_its_cold_and_its_timed_products() {
    let outcome = Case::new("rocblas", "gemm")
        .prints_timings()
        .trace(&format!("{BENCH} -f gemm -r f32_r -m 1024 -n 1024 -k 1024 --cold_iters 2 -i 50"));
    assert_eq!(outcome.kernels_named("Cijk_").len(), 2 + 50, "{}", outcome.report);
    let report = &outcome.report;
    let first = &report.table("findings")[0];
    assert_eq!(Some(first), report.finding("start_up", "code_loading"), "{report}");
    assert!(first["share"].as_f64() > Some(0.5), "{report}");
}
