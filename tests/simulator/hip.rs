//! Ordinary HIP programs.

use std::collections::BTreeMap;

use rocscope_gpu_sim_interface::journal::Kind;

use crate::scenario::hip;

#[test]
fn copies_and_fills_move_real_bytes() {
    let (_, journal) = hip("transfers").pass_untraced();
    assert!(journal.has_transfer(Kind::Copy, 70001) && journal.has_transfer(Kind::Fill, 21 * 3));

    let (hips, rocrs) = (journal.of(Kind::Kernel), journal.of(Kind::RocrBlit));
    assert!(hips.iter().any(|row| row.symbol == "__amd_rocclr_fillBufferAligned"));
    assert!(rocrs.iter().all(|rocr| hips.iter().all(|hip| hip.queue != rocr.queue)));
}

#[test]
fn streams_write_and_wait_for_values() {
    let (_, journal) = hip("stream_values").pass_untraced();
    assert!(journal.has_transfer(Kind::Fill, 4) && journal.has_transfer(Kind::Fill, 8));
}

#[test]
fn an_event_orders_two_streams_and_times_a_kernel() {
    let (run, journal) = hip("streams").kernel_times("producer=30ms").pass_untraced();
    assert_eq!(journal.kernel_names(), ["producer", "consumer"]);
    let [producer, consumer] = journal.kernels()[..] else { unreachable!() };
    assert_eq!((producer.grid, producer.workgroup), ([64, 6, 2], [16, 2, 1]));
    assert_ne!(producer.queue, consumer.queue);
    assert!(producer.end.unwrap() <= consumer.start);
    assert!(run.stdout.parse::<f64>().unwrap() >= 30.0, "{run}");
}

#[test]
fn a_graph_runs_at_each_launch() {
    let (_, journal) = hip("graphs").pass_untraced();
    assert_eq!(journal.kernel_names(), ["producer", "consumer"].repeat(3));
}

fn check_every_gpu_works(count: u32) {
    let (_, journal) = hip("every_gpu").gpus(count).pass_untraced();
    let ran: Vec<_> = journal.kernels().iter().map(|row| (row.gpu, row.grid[0])).collect();
    assert_eq!(ran, (0..count).map(|gpu| (gpu, gpu + 1)).collect::<Vec<_>>());
}

#[test]
fn two_gpus_work() {
    check_every_gpu_works(2);
}

#[test]
fn eight_gpus_work() {
    check_every_gpu_works(8);
}

#[test]
fn threads_that_share_queues_run_each_kernel_once() {
    let (_, journal) = hip("flood").pass_untraced();
    let mut by_thread = BTreeMap::new();
    for kernel in journal.kernels() {
        *by_thread.entry(kernel.grid[0]).or_insert(0) += 1;
    }
    assert_eq!(by_thread, (1..=8).map(|thread| (thread, 2000)).collect());
}
