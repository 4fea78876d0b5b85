//! Another tool in the same process, loaded before the tracer or after it. Both see everything.

use rocscope_plugin::HsaOp;
use rocscope_tests::Program;
use rocscope_tests::queue_method::Method;
use rocscope_tests::scenarios::hsa;

/// Runs 200 kernels, each rung for alone, beside the tool, in each order and by each method.
fn beside_tool(intercepts: bool) {
    for is_in_front in [false, true] {
        let mut tool = Program::new("ways_in/other_tool.c").shared_library();
        if intercepts {
            tool = tool.flag("-DINTERCEPTS");
        }
        if is_in_front {
            tool = tool.flag("-DPRIORITY=200");
        }
        let tool = tool.build();
        for method in [Method::InPlace, Method::Intercept].map(Method::flag) {
            // ROCr loads all of HSA_TOOLS_LIB first, and then preloaded tools by their priority.
            let variable = if is_in_front { "LD_PRELOAD" } else { "HSA_TOOLS_LIB" };
            let traced = hsa("destroyed_signal").env(variable, &tool);
            // By way of rocprofiler-register, the tracer would be behind every such tool.
            let traced = traced.env("HSA_TOOLS_DISABLE_REGISTER", "1");
            let (run, trace) = traced.flags(&format!("--sys-trace {method}")).pass();
            let behind = if is_in_front { "in front of a tool" } else { "in front of ROCr" };
            assert!(run.stderr.contains(behind), "{run}");

            let [queues, freezes, rings, kernels] = run.numbers()[0];
            assert_eq!(
                [queues, freezes, kernels],
                [1, 1, if intercepts { 200 } else { 0 }],
                "{run}"
            );
            assert_eq!(rings, 200, "{run}");
            assert_eq!(trace.kernels().len(), 200, "{run}");
            trace.assert_matches_journal();
            assert_eq!(trace.records_of(HsaOp::ExecutableFreeze).count(), 1);

            let has_to_yield = method == Method::Intercept.flag() && !intercepts && !is_in_front;
            assert_eq!(run.stderr.contains("traced in place"), has_to_yield, "{run}");
        }
    }
}

#[test]
fn a_tool_that_wraps_the_table() {
    beside_tool(false);
}

#[test]
fn a_tool_that_makes_intercept_queues_and_adds_packets() {
    beside_tool(true);
}
