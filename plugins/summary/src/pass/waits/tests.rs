//! Ranks on hosts whose clocks differ.

use super::*;
use crate::report::Report;

const MS: u64 = 1_000_000;

struct Plain;

impl Wording for Plain {
    fn name_of(&self, _: Subject) -> Option<String> {
        None
    }

    fn moment(&self, _: usize, time_ns: u64) -> u64 {
        time_ns
    }

    fn gpu_index(&self, _: usize, _: u32) -> Option<usize> {
        None
    }
}

/// One of two ranks, whose clock is `ahead_ns` fast, and gains `gain_ns` from one of 200 all-reduces to
/// the next. Each ends 1 ms after the last arrival. Rank 1 is 20 ms late for the hundredth.
fn rank(rank: u32, ahead_ns: u64, gain_ns: u64) -> WaitsDigest {
    let mut waits = Waits::new(None);
    for sequence in 1..=200 {
        let end = ahead_ns + sequence * (50 * MS + gain_ns);
        let start = if (rank, sequence) == (0, 100) { end - 21 * MS } else { end - MS };
        let mut collective = Collective::default();
        collective.communicator = 1;
        collective.sequence = sequence;
        collective.bytes = 64;
        collective.rank = rank;
        collective.ranks = 2;
        collective.launch_id = sequence;
        collective.kernels = 1;
        waits.arrivals.add_call(CollectiveOp::AllReduce, &collective);
        let part = Part::Kernel(Subject::Kernel(0));
        let place = Place::Queue { agent_id: 1, queue_id: 1 };
        let work = Work { part, place, stream_id: 0, thread: 1, launched: start, start, end };
        waits.add_work(work, Some((sequence, sequence)));
    }
    let start = Start { origin: ahead_ns, first_kernel: None };
    waits.finish(Closing { start, last_on_host: None, has_calls: true, stores_barriers: true })
}

/// The second host booted 7 s sooner, its wall clock is 300 ms slow, and it gains this much.
fn two_hosts(gain_ns: u64) -> Report {
    let hosts = [("left", 0, 1 << 60), ("right", 7000 * MS, (1 << 60) - 7_300_000_000)];
    let mut job = Job::default();
    for (number, (host, ahead_ns, wall_offset)) in (0..).zip(hosts) {
        let identity = Identity { host, wall_offset, rank: Some(number) };
        job.add(rank(number, ahead_ns, u64::from(number) * gain_ns), &identity, |subject| subject);
    }
    job.finish();
    let mut report = Report::default();
    job.write_to(&mut report, &Plain);
    report
}

/// Each late rank, with how often it was late and the number of its worst collective.
fn late(report: &Report) -> Vec<(u32, u64, u64)> {
    report.late_ranks.iter().map(|it| (it.rank, it.count, it.worst.number)).collect()
}

#[test]
fn a_clock_that_drifts_is_followed_and_makes_no_rank_late() {
    let report = two_hosts(50_000);
    // Of the 10 ms that it gains, the errors at both ends may hide 1 ms each.
    assert!((7 * MS..10 * MS).contains(&report.clocks[0].drift_ns), "{:?}", report.clocks);
    assert_eq!(late(&report), [(1, 1, 100)]);
}

#[test]
fn a_wrong_wall_clock_is_found_with_its_error_and_makes_no_rank_late() {
    let report = two_hosts(0);
    let [clock] = &report.clocks[..] else { panic!("{:?}", report.clocks) };
    assert_eq!((&*clock.host, &*clock.reference_host), ("right", "left"));
    assert_eq!((clock.offset_ns, clock.error_ns, clock.drift_ns), (-300_000_000, MS, 0));
    let row = &report.collectives[0];
    assert_eq!((row.wait_ns, row.latest_rank), (20 * MS, Some(1)));
    assert!(row.wait_error_ns > 0);
    assert_eq!(late(&report), [(1, 1, 100)]);
}
