//! Measures the CPU time that tracing adds to a token of llama.cpp, whose wall time is too noisy to show it.
//!
//! A traced and an untraced run take turns, token by token. The figures are printed, and never asserted.

use std::io::Write;

use rocscope_gpu_sim_interface::{JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE};
use rocscope_plugin::KernelDispatchOp;
use rocscope_store::Run;
use rocscope_tests::{CommandExt, Finished, Program, Running, Trace, rocscope};

use crate::case::{Case, TIME_LIMIT};

const TOKENS: usize = 150;
/// The first tokens load code and capture the graph.
const WARM_UP_TOKENS: usize = 10;
const PAIRS_OF_RUNS: usize = 3;

/// The medians over the tokens of one pair of runs.
struct Cost {
    untraced_ns: f64,
    added_ns: f64,
    tracer_threads_ns: f64,
    kernels: f64,
}

/// Prints the median of several pairs of runs. The case's folder has the model.
pub(crate) fn measure(case: &Case, name: &str) {
    let costs = Vec::from_iter((0..PAIRS_OF_RUNS).map(|_| measure_pair(case)));
    let middle = |part: fn(&Cost) -> f64| median(costs.iter().map(part).collect());
    let line = format!(
        "\nA token {name} has {:.0} kernels, and takes {:.0} µs of its thread's CPU time untraced. \
         Tracing adds {:.0} µs there, and {:.0} µs on rocscope's threads.\n",
        middle(|cost| cost.kernels),
        middle(|cost| cost.untraced_ns) / 1e3,
        middle(|cost| cost.added_ns) / 1e3,
        middle(|cost| cost.tracer_threads_ns) / 1e3,
    );
    // The test harness would swallow `eprintln!`.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn measure_pair(case: &Case) -> Cost {
    let trace_folder = case.folder().join("trace");
    let mut runs =
        [start(case, "untraced", "simulate"), start(case, "traced", "run -q --simulate -d trace")];
    for token in 0..TOKENS {
        for run in &mut runs {
            run.wait_for_output(&format!("\ntoken {token} "));
            run.send("\n");
            run.wait_for_output(&format!("\ntoken {} ", token + 1));
        }
    }
    let [untraced, traced] = runs.map(|run| steady_tokens(&run.wait().success()));

    let pairs = traced.iter().zip(&untraced);
    let added = pairs.map(|(traced, untraced)| traced.thread_ns - untraced.thread_ns);
    let tracer_threads_ns = traced[traced.len() - 1].tracer_total_ns - traced[0].tracer_total_ns;
    let processes = Run::find(&trace_folder).unwrap()[0].processes().unwrap();
    let kernels = Trace::read(&processes[0]).count(KernelDispatchOp::Complete) as f64;
    assert!(kernels > 100.0 * TOKENS as f64, "the trace has only {kernels} kernels");
    std::fs::remove_dir_all(trace_folder).unwrap();
    Cost {
        untraced_ns: median(untraced.iter().map(|token| token.thread_ns).collect()),
        added_ns: median(added.collect()),
        tracer_threads_ns: tracer_threads_ns / (traced.len() - 1) as f64,
        kernels: kernels / (TOKENS + 1) as f64,
    }
}

fn start(case: &Case, stage: &str, arguments: &str) -> Running {
    let meter = Program::new("field/token_meter.c").shared_library().build();
    let mut command = case.enter(stage);
    command.env_remove(JOURNAL_VARIABLE).env(KERNEL_TIMES_VARIABLE, "*=2us");
    command.env("LD_PRELOAD", meter).arg(rocscope()).args(arguments.split_whitespace());
    let program = format!("-- llama-bench -m model.gguf -p 0 -n {TOKENS} -r 1 -t 1");
    command.args(program.split_whitespace()).start_within(TIME_LIMIT)
}

struct Token {
    thread_ns: f64,
    /// The CPU time of rocscope's threads since the process began.
    tracer_total_ns: f64,
}

fn steady_tokens(run: &Finished) -> Vec<Token> {
    let lines = run.printed::<3>("token");
    assert_eq!(lines.len(), TOKENS + 1, "{run}");
    let to_token = |&[_, thread_ns, tracer_total_ns]: &[u64; 3]| Token {
        thread_ns: thread_ns as f64,
        tracer_total_ns: tracer_total_ns as f64,
    };
    lines[WARM_UP_TOKENS..].iter().map(to_token).collect()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
