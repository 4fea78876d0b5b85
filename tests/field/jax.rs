//! JAX, whose compiler names each function's fused kernels on its own.

use std::collections::{BTreeMap, BTreeSet};

use rocscope_gpu_sim_interface::journal::{self, Kind};
use rocscope_plugin::HipOp;
use rocscope_tests::TOLERANCE_NS;

use crate::case::Case;

const STEPS: usize = 50;

fn case(name: &str) -> Case {
    Case::new("jax", name)
        .env("ROCM_PATH", "/usr")
        .env("JAX_PLATFORMS", "rocm")
        .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        // Tuning compares results, and simulated kernels have none.
        .env("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_cublaslt=false")
}

#[test]
fn two_jitted_functions_share_the_name_of_a_fusion() {
    let outcome = case("mlp").trace("python3.14 programs/jax_mlp.py");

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

#[test]
fn jaxs_own_profile_has_the_journals_kernels_those_of_graphs_too() {
    let case = case("profiler").env("PYTHONDONTWRITEBYTECODE", "1");
    let (run, traces) =
        case.run_once("served", "--serve-sdk", "python3.14 programs/jax_profile.py");
    assert!(traces.iter().any(|trace| trace.count(HipOp::GraphLaunch) >= STEPS as u64));

    let mut profiled = Vec::new();
    for line in run.stdout.lines().filter_map(|line| line.strip_prefix("event: ")) {
        let [duration, start, _, name] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("{line}");
        };
        if let Some(name) = name.strip_suffix(".kd") {
            profiled.push((name, start.parse::<u64>().unwrap(), duration.parse::<u64>().unwrap()));
        }
    }
    let journals = journal::read_folder(&case.path("served/journal")).unwrap();
    let kernels = journals.values().flatten().filter(|row| row.kind == Kind::Kernel);
    let mut executed =
        Vec::from_iter(kernels.map(|row| (&*row.symbol, row.start, row.end.unwrap() - row.start)));
    profiled.sort_unstable();
    executed.sort_unstable();
    assert!(executed.len() > 2 * STEPS);
    assert_eq!(profiled.len(), executed.len());

    // The profile's times begin at its own start.
    let origin = executed[0].1 - profiled[0].1;
    for (kernel, row) in profiled.into_iter().zip(executed) {
        let is_same = kernel.0 == row.0
            && (origin + kernel.1).abs_diff(row.1) <= 2 * TOLERANCE_NS
            && kernel.2.abs_diff(row.2) <= 2 * TOLERANCE_NS;
        assert!(is_same, "profiled: {kernel:?} from {origin}\nrun: {row:?}");
    }
}
