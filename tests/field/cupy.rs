//! CuPy, which compiles kernels with hiprtc as it runs, and multiplies with rocBLAS.

use std::collections::{BTreeMap, BTreeSet};

use crate::case::Case;
use crate::report::{MILLISECOND_NS, number};

fn case(name: &str) -> Case {
    Case::new("cupy", name).env("ROCM_HOME", "/usr")
}

#[test]
fn a_training_loop_compiles_in_step_0_and_stalls_in_step_13() {
    let outcome = case("mlp").trace("python3.14 programs/cupy_mlp.py");
    let report = &outcome.report;
    assert_eq!(report.count("ranges", "step #"), 50, "{report}");

    let launches_in =
        |range: &'static str| outcome.kernels().filter(move |kernel| kernel.range == range);
    let stalled: Vec<u64> =
        launches_in("step 13").map(|kernel| kernel.payload.enqueue_ns).collect();
    assert!(stalled.windows(2).any(|pair| pair[1] >= pair[0] + 50 * MILLISECOND_NS), "{stalled:?}");

    // Step 0 compiles and loads every kernel that the later steps launch.
    let compiled: BTreeSet<u64> = launches_in("step 0").map(|kernel| kernel.info.id).collect();
    let mut in_steps = outcome.kernels().filter(|kernel| !kernel.range.is_empty());
    assert!(in_steps.all(|kernel| compiled.contains(&kernel.info.id)));
    assert!(report.idle_ns("code_loading", "hipModuleLoadData") > 0, "{report}");

    let steps = report.steps("ranges", 50);
    assert!((1..13).contains(&number(&steps["warm_up"])), "{report}");
    assert!(number(&steps["median_ns"]) < 25 * MILLISECOND_NS, "{report}");
    assert_eq!([&steps["typical"]["copies"], &steps["typical"]["synchronizes"]], [1, 1]);
    let stall = &report.outlier(13)["differences"][0];
    assert!(
        stall["cause"] == "own_code" && number(&stall["extra_ns"]) >= 45 * MILLISECOND_NS,
        "{report}"
    );
    assert!(report.finding("warm_up", "own_code").is_some(), "{report}");
}

#[test]
fn the_shape_of_each_product_is_in_its_range() {
    let outcome = case("shapes")
        .env("ROCBLAS_LAYER", "1")
        .env("ROCBLAS_LOG_TRACE_PATH", "/dev/null")
        .trace("python3.14 programs/cupy_shapes.py");

    let mut products_by_range: BTreeMap<&str, usize> = BTreeMap::new();
    for kernel in outcome.kernels_named("Cijk_") {
        *products_by_range.entry(&kernel.range).or_default() += 1;
    }
    let products_with = |rows: usize| -> usize {
        let shape = format!(",512,{rows},256,");
        let ranges = products_by_range.iter().filter(|(range, _)| range.contains(&shape));
        ranges.map(|(_, count)| count).sum()
    };
    for rows in (1..=40).map(|index| 64 * index) {
        let expected = if rows == 1152 { 200 } else { 5 };
        assert_eq!(products_with(rows), expected, "{rows} rows in {products_by_range:#?}");
    }

    let report = &outcome.report;
    let names = report
        .table("range_tree")
        .iter()
        .map(|node| (node["name"].as_str().unwrap(), &node["count"]));
    let shapes = Vec::from_iter(names.filter(|(name, _)| name.starts_with("rocblas_sgemm")));
    assert!(
        shapes.len() == 40 && shapes.iter().all(|(name, _)| !name.contains("0x")),
        "{shapes:#?}"
    );
    assert!(shapes[0].0.contains(",512,1152,256,") && shapes[0].1 == 200, "{report}");
}
