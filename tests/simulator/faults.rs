//! Injected faults: the program meets them, and the journal stays true.

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_gpu_sim_interface::{DRIFT_LAG_NS, Fault, OFFSET_LAG_NS};

use crate::scenario::{hip, hsa};

const KERNEL_NS: u64 = 100_000;
/// What a translation may be off by when the counter's ticks are not whole nanoseconds apart.
const ROUNDING_NS: u64 = 100;

/// One kernel, as the program and as the journal have it.
struct Seen {
    launched: u64,
    reported: [u64; 2],
    end_ticks: u64,
    row: Row,
}

impl Seen {
    fn truth(&self) -> [u64; 2] {
        [self.row.start, self.row.end.unwrap()]
    }
}

fn kernels_under(faults: &str) -> Vec<Seen> {
    let scenario = hsa("false_times").faults(faults).kernel_times(&format!("*={KERNEL_NS}ns"));
    let (run, journal) = scenario.pass_untraced();
    let (lines, rows) = (run.numbers(), journal.kernels());
    assert_eq!([lines.len(), rows.len()], [60; 2]);
    let check = |([launched, start, end, end_ticks], row): ([u64; 4], &Row)| {
        assert!(launched <= row.start && row.duration() == Some(KERNEL_NS), "{row}");
        assert!(row.reported_start.unwrap().abs_diff(start) <= ROUNDING_NS, "{start}: {row}");
        assert!(row.reported_end.unwrap().abs_diff(end) <= ROUNDING_NS, "{end}: {row}");
        let seen = Seen { launched, reported: [start, end], end_ticks, row: row.clone() };
        assert_eq!(row.falsified.is_empty(), seen.reported == seen.truth(), "{row}");
        seen
    };
    lines.into_iter().zip(rows).map(check).collect()
}

#[test]
fn a_remap_fetches_again_up_to_the_write_index_and_needs_no_doorbell() {
    let (_, journal) = hsa("remapped").faults("remap").pass_untraced();
    assert_eq!(journal.kernel_names(), ["quick", "quick", "quick", "slow"]);
    let mut remaps = journal.of(Kind::QueueRemapped);
    remaps.retain(|row| row.queue == journal.kernels()[0].queue);
    assert_eq!(remaps.iter().map(|row| row.index).collect::<Vec<_>>(), [Some(4)]);
}

#[test]
fn hip_runs_each_kernel_once_under_every_fault() {
    let (_, journal) = hip("flood").faults("remap,reversed,overlapping,drift").pass_untraced();
    assert_eq!(journal.kernels().len(), 16000);
    assert!(journal.of(Kind::QueueRemapped).len() >= 16000 / 5);
}

#[test]
fn every_fifth_kernel_is_reversed() {
    for (kernel, number) in kernels_under("reversed").iter().zip(1..) {
        let [start, end] = kernel.truth();
        assert_eq!(kernel.reported, if number % 5 == 0 { [end, start] } else { [start, end] });
        assert_eq!(kernel.row.falsified.contains(Fault::Reversed), number % 5 == 0);
    }
}

#[test]
fn every_third_kernel_overlaps_or_ties_with_the_one_before() {
    for (pair, number) in kernels_under("overlapping").windows(2).zip(2..) {
        let ([previous_start, _], [start, end]) = (pair[0].truth(), pair[1].truth());
        let start = match number % 6 {
            0 => previous_start,
            3 => previous_start + KERNEL_NS / 2,
            _ => start,
        };
        assert_eq!(pair[1].reported, [start, end]);
        assert_eq!(pair[1].row.falsified.contains(Fault::Overlapping), number % 3 == 0);
    }
}

#[test]
fn a_drifting_clock_runs_fast_and_starts_kernels_before_their_launch() {
    let kernels = kernels_under("drift");
    for Seen { row, .. } in &kernels {
        assert!(row.falsified.contains(Fault::Drift));
        assert_eq!(row.reported_start, Some(row.start - DRIFT_LAG_NS));
    }
    assert!(kernels.iter().any(|kernel| kernel.reported[0] < kernel.launched));

    let (first, last) = (&kernels[0], &kernels[59]);
    let true_ticks = (last.truth()[1] - first.truth()[1]) / 10;
    let gained = last.end_ticks - first.end_ticks - true_ticks;
    assert!(gained.abs_diff(true_ticks * 50 / 1_000_000) <= 1, "{gained} in {true_ticks}");
}

#[test]
fn timestamps_from_another_epoch_keep_their_distance() {
    for kernel in kernels_under("offset") {
        assert!(kernel.row.falsified.contains(Fault::Offset));
        assert_eq!(kernel.row.reported_start, Some(kernel.row.start - OFFSET_LAG_NS));
    }
}

#[test]
fn a_lagging_read_index_stays_behind_kernels_that_have_ended() {
    let (run, _) = hsa("read_indices").faults("lagging-index").pass_untraced();
    assert_eq!(run.stdout, "0 0 0 0 0 0 0 8 8 8 ");
}

#[test]
fn a_literal_doorbell_runs_nothing_past_its_value() {
    let (_, journal) = hsa("short_doorbell").faults("literal-doorbell").pass_untraced();
    assert_eq!(journal.kernels().len(), 2);
}

#[test]
fn copies_drift_too() {
    let (run, journal) = hsa("timed_copies").gpus(2).faults("drift").pass_untraced();
    let rows: Vec<_> = journal.of(Kind::Copy).into_iter().filter(|row| row.timed).collect();
    assert_eq!(rows.len(), 4);
    for ([_, start, _], row) in run.numbers().into_iter().zip(rows) {
        assert!(row.falsified.contains(Fault::Drift));
        assert!(start.abs_diff(row.start - DRIFT_LAG_NS) <= ROUNDING_NS, "{start}: {row}");
    }
}
