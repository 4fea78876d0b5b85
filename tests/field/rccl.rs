//! RCCL's all-reduce on two GPUs. The second GPU's host is 20 ms late in step 7.

mod collectives;
mod routes;
mod waits;

use rocscope_plugin::{Collective, CollectiveOp};

use crate::case::{Case, Outcome};
use crate::report::{MILLISECOND_NS, number};

const STEPS: usize = 20;
const COMPILE: &str = "hipcc --offload-arch=gfx90a -O1 -Wall -Werror programs/all_reduce.hip \
                       -lrccl -lroctx64 -o all_reduce";

fn all_reduce(name: &str, command_line: &str) -> Outcome {
    let outcome = Case::new("rccl", name)
        .gpus(2)
        .env("NCCL_SOCKET_IFNAME", "lo")
        .prepare(COMPILE)
        .trace(command_line);

    // In each step, each GPU computes once and takes part in a small and a large all-reduce.
    for step in 0..STEPS {
        let range = format!("step {step}");
        for gpu in 0..2 {
            let count = |name| {
                let kernels = outcome.kernels_named(name).into_iter();
                kernels.filter(|kernel| kernel.gpu == gpu && kernel.range == range).count()
            };
            assert_eq!([count("backward"), count("ncclDevKernel")], [1, 2], "{range}, GPU {gpu}");
        }
    }
    // The kernels all have one name, and only the collectives tell the two sizes apart.
    let all_reduces = outcome.processes.iter();
    let all_reduces =
        all_reduces.flat_map(|process| process.trace.payloads(CollectiveOp::AllReduce));
    let all_reduces: Vec<Collective> = all_reduces.collect();
    assert_eq!(all_reduces.len(), 4 * STEPS);
    for all_reduce in &all_reduces {
        let bytes = if all_reduce.sequence % 2 == 1 { 4 << 10 } else { 64 << 20 };
        assert_eq!(
            (all_reduce.bytes, all_reduce.communicator),
            (bytes, all_reduces[0].communicator)
        );
    }
    outcome.processes.iter().for_each(collectives::assert_tied_to_kernels);

    let report = &outcome.report;
    assert!(report.idle_ns("own_code", "step 7") >= 20 * MILLISECOND_NS, "{report}");
    report.steps("ranges", STEPS);
    let late = report.outlier(7);
    assert!(late["text"].as_str().unwrap().contains("own code"), "{report}");
    let rank = &report.table("processes")[number(&late["process"]) as usize]["rank"];
    assert!(rank.is_null() || rank == 1, "{report}");
    outcome
}

#[test]
fn in_one_process() {
    let outcome = all_reduce("one-process", "./all_reduce gpus 2");
    assert_eq!(outcome.processes.len(), 1);
}

#[test]
fn on_two_ranks() {
    let outcome = all_reduce("two-ranks", "programs/ranks.sh 2 ./all_reduce rank");
    assert_eq!(outcome.processes.len(), 2);
    for process in &outcome.processes {
        let own_gpu = process.rank.expect("the process has a rank");
        assert!(process.kernels.iter().all(|kernel| kernel.gpu == own_gpu));
    }
    waits::assert_rank_1_was_late_in_step_7(&outcome.report);
    let ranks = &outcome.report.json["ranks"]["each"];
    assert_eq!(ranks.as_array().map(Vec::len), Some(2), "{}", outcome.report);
    // What they fill while they connect is start-up, and their steps hold the same kernels.
    let text = outcome.report.json["ranks"]["text"].as_str().unwrap();
    assert!(!text.contains("in kernels"), "{}", outcome.report);
}
