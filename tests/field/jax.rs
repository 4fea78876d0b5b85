//! JAX, whose compiler names each function's fused kernels on its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::case::Case;

const STEPS: usize = 50;

#[test]
fn two_jitted_functions_share_the_name_of_a_fusion() {
    let outcome = Case::new("jax", "mlp")
        .env("ROCM_PATH", "/usr")
        .env("JAX_PLATFORMS", "rocm")
        .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        // Tuning compares results, and simulated kernels have none.
        .env("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_cublaslt=false")
        .trace("python3.14 programs/jax_mlp.py");

    let mut code_objects_by_symbol: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
    for kernel in outcome.kernels_named("fusion") {
        code_objects_by_symbol
            .entry(&kernel.symbol)
            .or_default()
            .insert(kernel.info.code_object_id);
    }
    let shared = code_objects_by_symbol.iter().find(|(_, code_objects)| code_objects.len() == 2);
    let (symbol, _) = shared.unwrap_or_else(|| panic!("{code_objects_by_symbol:#?}"));
    assert_eq!(outcome.report.count("kernels", symbol), 2 * STEPS as u64, "{}", outcome.report);

    let report = &outcome.report;
    assert_eq!(report.table("kernels").iter().filter(|row| row["name"] == *symbol).count(), 2);
    report.steps("graphs", STEPS);
    assert!(!report.advises("calls once") && !report.advises("objects once"), "{report}");
}
