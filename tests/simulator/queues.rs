//! Hand-driven HSA queues: the liberties that the hardware takes, and what the journal says.

use std::os::unix::process::ExitStatusExt;

use rocscope_gpu_sim_interface::journal::Kind;

use crate::scenario::hsa;

#[test]
fn an_edit_is_missed_once_the_write_index_covers_the_packet() {
    let (_, journal) = hsa("early_fetch").pass_untraced();
    // Both were written as `quick` and edited to `slow` before the doorbell.
    assert_eq!(journal.kernel_names(), ["quick", "slow"]);
}

#[test]
fn nothing_starts_without_a_doorbell() {
    let (run, journal) = hsa("missing_doorbell").kernel_times("*=10ns").pass_untraced();
    assert!(journal.kernels()[1].start >= run.stdout.trim().parse().unwrap());
}

#[test]
fn profiling_is_latched_from_the_first_packet_until_a_remap() {
    let (run, journal) = hsa("profiling_latch").pass_untraced();
    // Never on; on too late; remapped; on in time; off too late; on after a barrier.
    assert_eq!(run.stdout, "001110");
    let timed: Vec<bool> = journal.kernels().iter().map(|row| row.timed).collect();
    assert_eq!(timed, [false, false, true, true, true, false]);
}

#[test]
fn only_the_barrier_bit_keeps_kernels_in_order() {
    let (_, journal) = hsa("overtaking").kernel_times("slow=5ms").pass_untraced();
    assert_eq!(journal.kernel_names(), ["quick", "slow", "unlisted"]);
    let [quick, slow, last] = journal.kernels()[..] else { unreachable!() };
    assert_eq!([slow.index, quick.index, last.index], [0, 1, 2].map(Some));
    assert_eq!([slow.barrier, quick.barrier, last.barrier], [true, false, true]);
    assert_eq!(quick.start, slow.start);
    assert_eq!(Some(last.start), slow.end);
}

#[test]
fn kernels_that_end_together_finish_last_first() {
    let (_, journal) = hsa("overtaking").pass_untraced();
    assert_eq!(journal.kernel_names(), ["quick", "slow", "unlisted"]);
}

#[test]
fn the_read_index_passes_a_kernel_that_never_ends() {
    let (_, journal) = hsa("endless").kernel_times("endless=forever").pass_untraced();
    assert_eq!(journal.kernel_names(), ["endless", "quick"]);
    assert_eq!(journal.kernels()[0].end, None);
}

#[test]
fn barrier_packets_hold_back_what_follows() {
    let (run, journal) = hsa("barriers").pass_untraced();
    let opened: u64 = run.stdout.trim().parse().unwrap();
    assert!(journal.of(Kind::BarrierOr)[0].end.unwrap() < opened);
    assert!(journal.kernels()[0].start >= opened);
}

#[test]
fn kernels_take_their_set_times_and_the_runtime_reports_the_journals() {
    let (run, journal) = hsa("times").kernel_times("lo=0.4ms,slow=1s,quick=250ns").pass_untraced();
    let kernels = journal.kernels();
    assert_eq!(kernels.len(), 180);
    for batch in kernels.chunks(3) {
        let durations: Vec<_> = batch.iter().map(|row| row.duration().unwrap()).collect();
        assert_eq!(durations, [400_000, 250, 2000]);
        assert_eq!([batch[0].end, batch[1].end], [batch[1].start, batch[2].start].map(Some));
    }
    let lines = kernels.iter().map(|row| {
        assert_eq!((row.grid, row.workgroup), ([64, 32, 16], [8, 4, 2]));
        format!("{} {} {} {}\n", row.hsa_queue.unwrap(), row.symbol, row.start, row.end.unwrap())
    });
    assert_eq!(run.stdout, lines.collect::<String>());
}

#[test]
fn a_kill_loses_no_kernel_whose_signal_dropped() {
    let (run, journal) = hsa("killed").finish_untraced();
    assert_eq!(run.status.signal(), Some(libc::SIGKILL), "{run}");
    assert_eq!(journal.kernel_names(), ["quick"; 100]);
}

#[test]
fn a_reused_kernel_address_gets_its_new_name() {
    let (_, journal) = hsa("reload").pass_untraced();
    let names = journal.kernel_names();
    assert_eq!(names, ["quick", "QUICK"].repeat(names.len())[..names.len().max(2)]);
}

#[test]
fn slots_reserved_beyond_a_full_ring_are_not_fetched_early() {
    let (_, journal) = hsa("overfill").pass_untraced();
    let grids: Vec<u32> = journal.kernels().iter().map(|row| row.grid[0]).collect();
    assert_eq!(grids, (1..=192).collect::<Vec<_>>());
}

#[test]
fn the_runtime_can_shut_down_and_start_again() {
    let (_, journal) = hsa("restart").pass_untraced();
    let [first, second] = journal.kernels()[..] else { panic!("{:?}", journal.kernel_names()) };
    assert_ne!(first.queue, second.queue);
    let life = journal.rows.iter().filter(|row| row.queue == first.queue).map(|row| row.kind);
    assert_eq!(
        life.collect::<Vec<_>>(),
        [Kind::AqlQueueCreated, Kind::Kernel, Kind::QueueDestroyed]
    );
}

#[test]
fn an_unknown_packet_completes_and_is_noted() {
    let (_, journal) = hsa("unknown_packet").pass_untraced();
    assert_eq!(journal.of(Kind::UnknownPacket).len(), 1);
}

#[test]
fn an_extended_dispatch_runs_its_clusters() {
    let (_, journal) = hsa("extended_dispatch").pass_untraced();
    assert_eq!(journal.kernel_names(), ["quick"]);
    assert_eq!(journal.kernels()[0].grid, [3 * 2 * 8, 4 * 3 * 4, 5 * 7 * 2]);
}

#[test]
fn a_wild_address_faults_as_on_a_gpu() {
    let (run, _) = hsa("fault").finish_untraced();
    assert_eq!(run.status.signal(), Some(libc::SIGABRT), "{run}");
    assert!(run.stderr.contains("memory access fault at 0x1000"), "{run}");
}

#[test]
fn copy_engines_and_rocrs_kernels_move_real_bytes() {
    for (use_engines, by_kernel) in [("1", false), ("0", true)] {
        let (_, journal) = hsa("copies").env("HSA_ENABLE_SDMA", use_engines).pass_untraced();
        let download = journal.of(Kind::Copy).into_iter().find(|row| row.bytes == (1 << 20) - 1);
        assert_eq!(download.unwrap().index.is_some(), by_kernel);
        assert!(journal.has_transfer(Kind::Fill, 4000));
        assert!(!journal.of(Kind::RocrBlit).is_empty() && journal.of(Kind::Kernel).is_empty());
    }
}

#[test]
fn a_copy_engines_row_has_the_bytes_and_times_that_the_runtime_reports() {
    let (run, journal) = hsa("timed_copies").gpus(2).pass_untraced();
    let timed = journal.of(Kind::Copy).into_iter().filter(|row| row.timed);
    let rows: Vec<_> = timed.map(|row| [row.bytes, row.start, row.end.unwrap()]).collect();
    assert_eq!(rows.len(), 4);
    assert_eq!(run.numbers(), rows);
}

#[test]
fn hints_in_a_signals_handle_decide_its_value_and_its_times() {
    let (run, _) = hsa("hints").pass_untraced();
    let [unprofiled, on, by_xcc, profiled, off, zeroed, kept] = run.numbers()[..] else {
        panic!("{run}")
    };
    assert_eq!([unprofiled, on, by_xcc], [[4, 0], [4, 1], [4, 1]]);
    assert_eq!([profiled, off, zeroed, kept], [[4, 1], [4, 0], [0, 1], [5, 1]]);
}
