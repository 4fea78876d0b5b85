//! llama.cpp on ROCm 6.4, generating tokens. It pushes no ranges, so its step is a token.

use std::collections::BTreeMap;

use crate::case::{Case, Outcome};
use crate::token_cost;

/// The tokens that are asked for, and one with which llama-bench warms up.
const TOKENS: usize = 16 + 1;
/// As `write_gguf.py` has it.
const LAYERS: usize = 30;

fn generate(case: Case, flags: &str) -> Outcome {
    let outcome = case
        .prepare("python3 programs/write_gguf.py model.gguf")
        .prints_timings()
        .trace(&format!("llama-bench -m model.gguf -p 0 -n 16 -r 1 -t 1 {flags}"));
    // A token is normalized twice in each layer, and once more for the output.
    let norms = outcome.kernels_named("rms_norm");
    assert_eq!(norms.len(), TOKENS * (2 * LAYERS + 1), "{}", outcome.report);
    assert!(outcome.report.table("ranges").is_empty(), "{}", outcome.report);

    let report = &outcome.report;
    let source = if report.table("graphs").is_empty() { "kernels" } else { "graphs" };
    let steps = report.steps(source, TOKENS);
    let own = outcome.kernels().filter(|kernel| !kernel.symbol.starts_with("__amd_rocclr_"));
    assert_eq!(steps["typical"]["kernels"], own.count() / TOKENS, "{report}");
    assert!(steps["warm_up"] != 0, "{report}");
    outcome
}

#[test]
fn the_cost_of_tracing_a_token_is_measured() {
    let case = Case::new("llama", "cost").prepare("python3 programs/write_gguf.py model.gguf");
    token_cost::measure(&case, "with graphs");
    token_cost::measure(&case.env("GGML_CUDA_DISABLE_GRAPHS", "1"), "without graphs");
}

#[test]
fn with_graphs() {
    let outcome = generate(Case::new("llama", "graphs"), "");

    let mut nodes_by_launch: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for graph in outcome.kernels().map(|kernel| kernel.payload.graph) {
        if graph.graph_id != 0 {
            nodes_by_launch.entry((graph.graph_id, graph.launch)).or_default().push(graph.node);
        }
    }
    let launches = outcome.report.count("calls", "hipGraphLaunch");
    assert!(launches >= TOKENS as u64 / 2, "{}", outcome.report);
    assert_eq!(nodes_by_launch.len() as u64, launches);
    let first = nodes_by_launch.values().next().unwrap();
    assert!(first.len() > LAYERS && nodes_by_launch.values().all(|nodes| nodes == first));
    assert_eq!(outcome.report.table("graphs")[0]["count"], launches);
    assert!(!outcome.report.advises("as a HIP graph"), "{}", outcome.report);
}

#[test]
fn without_graphs() {
    let case = Case::new("llama", "no-graphs").env("GGML_CUDA_DISABLE_GRAPHS", "1");
    let outcome = generate(case, "");
    assert_eq!(outcome.report.count("calls", "hipGraphLaunch"), 0);
    assert!(outcome.kernels().all(|kernel| kernel.payload.graph.graph_id == 0));
}

#[test]
fn split_by_layer_two_gpus_take_turns() {
    // The GPUs set the pace only if the kernels take a while.
    let case = Case::new("llama", "two-gpus").env("ROCSCOPE_SIM_KERNEL_TIMES", "mul_mat=1ms,*=2us");
    let outcome = generate(case.gpus(2), "-sm layer");
    let mut turns: Vec<u32> =
        outcome.kernels_named("rms_norm").iter().map(|kernel| kernel.gpu).collect();
    turns.dedup();
    assert_eq!(turns, [0, 1].repeat(TOKENS));
    let concurrent = outcome.report.table("gpus").iter().map(|gpu| &gpu["concurrent_ns"]);
    assert_eq!(Vec::from_iter(concurrent), [0, 0], "{}", outcome.report);
    assert_eq!(outcome.report.table("findings")[0]["cause"], "taking_turns", "{}", outcome.report);
}
