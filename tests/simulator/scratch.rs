//! Scratch memory, which the hardware asks the runtime for.

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_tests::Program;

use crate::scenario::{hip, hsa};

#[test]
fn a_queue_stalls_for_more_scratch_and_gives_back_what_was_for_one_use() {
    use Kind::{Kernel, ScratchRequest, ScratchReturn};
    let (_, journal) = hsa("scratch").kernel_times("quick=1ms").pass_untraced();
    let queue = journal.kernels()[0].queue;
    let rows: Vec<_> =
        journal.rows.iter().filter(|row| row.queue == queue && row.index.is_some()).collect();
    let story: Vec<_> = rows.iter().map(|row| (row.kind, row.index.unwrap(), row.bytes)).collect();
    let used_once =
        |index| [(ScratchRequest, index, 16384), (Kernel, index, 0), (ScratchReturn, index, 16384)];
    let expected = [
        &[(Kernel, 0, 0)][..],
        &[(ScratchRequest, 1, 256), (Kernel, 2, 0), (Kernel, 1, 0)],
        &[(ScratchRequest, 3, 512), (Kernel, 3, 0)],
        &used_once(4),
        &used_once(5),
        &[(Kernel, 6, 0)],
    ];
    assert_eq!(story, expected.concat());
    // No packet has the barrier bit, so only the stalls keep them apart.
    for pair in rows.windows(2).filter(|pair| pair[0].kind != Kernel || pair[1].kind != Kernel) {
        assert!(pair[0].end.unwrap() <= pair[1].start, "{pair:?}");
    }
}

#[test]
fn rocr_tells_its_tools_of_scratch() {
    let tool = Program::new("simulator/scratch_tool.c").shared_library().build();
    let (run, _) = hsa("scratch").env("HSA_TOOLS_LIB", tool).pass_untraced();
    // Only newer runtimes report freeing scratch that the queue could have kept.
    let events: Vec<&str> = run.stdout.lines().filter(|&line| line != "free kept").collect();
    let kept = ["alloc kept for 1", "alloc kept for 3"];
    let once = ["alloc once for 4", "free once", "alloc once for 5", "free once"];
    assert_eq!(events, [&kept[..], &once].concat());
}

#[test]
fn a_dispatch_that_is_refused_scratch_never_runs() {
    let (_, journal) = hsa("too_much_scratch").pass_untraced();
    assert_eq!((journal.of(Kind::ScratchRequest).len(), journal.kernels().len()), (1, 0));
}

#[test]
fn a_hip_kernel_with_a_stack_asks_once() {
    let (_, journal) = hip("scratch").pass_untraced();
    assert_eq!(journal.kernel_names(), ["spilling"; 3]);
    let [request] = journal.of(Kind::ScratchRequest)[..] else { panic!("{:?}", journal.rows) };
    assert_eq!(request.index, journal.kernels()[0].index);
    assert!(request.bytes >= 400, "{request}");
}

#[test]
fn the_runtime_finds_the_dispatch_even_when_the_read_index_lags() {
    let (_, journal) = hsa("late_scratch").faults("lagging-index").pass_untraced();
    assert_eq!(journal.of(Kind::ScratchRequest).len(), 1);
    assert_eq!(journal.kernel_names(), ["quick", "quick", "quick", "slow"]);
}
