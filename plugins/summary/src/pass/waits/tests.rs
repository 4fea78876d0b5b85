//! Ranks on hosts whose clocks differ.

use super::*;
use crate::report::Report;

const MS: u64 = 1_000_000;

struct Plain;

impl Wording for Plain {
    fn name(&self, _: Subject) -> Option<String> {
        None
    }

    fn moment_of(&self, _: usize, time_ns: u64) -> u64 {
        time_ns
    }

    fn gpu_of(&self, _: usize, _: u32) -> Option<usize> {
        None
    }
}

/// One of two ranks, whose clock is `ahead_ns` fast. Each of 200 all-reduces ends 1 ms after the last
/// arrival. Rank 1 is 20 ms late for the hundredth.
fn rank(rank: u32, ahead_ns: u64) -> WaitsDigest {
    let mut waits = Waits::new(None);
    for sequence in 1..=200 {
        let end = ahead_ns + sequence * 50 * MS;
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

#[test]
fn a_wrong_wall_clock_is_found_with_its_error_and_makes_no_rank_late() {
    // The second host booted 7 s sooner, and its wall clock is 300 ms slow.
    let hosts = [("left", 0, 1 << 60), ("right", 7000 * MS, (1 << 60) - 7_300_000_000)];
    let mut job = Job::default();
    for (number, (host, ahead_ns, wall_offset)) in (0..).zip(hosts) {
        let identity = Identity { host, wall_offset, rank: Some(number) };
        job.add(rank(number, ahead_ns), &identity, |subject| subject);
    }
    job.finish();
    let mut report = Report::default();
    job.write_to(&mut report, &Plain);

    let [clock] = &report.clocks[..] else { panic!("{:?}", report.clocks) };
    assert_eq!((&*clock.host, &*clock.reference_host), ("right", "left"));
    assert_eq!((clock.offset_ns, clock.error_ns, clock.drift_ns), (-300_000_000, MS, 0));
    let row = &report.collectives[0];
    assert_eq!((row.wait_ns, row.latest_rank), (20 * MS, Some(1)));
    assert!(row.wait_error_ns > 0);
    let late =
        Vec::from_iter(report.late_ranks.iter().map(|it| (it.rank, it.count, it.worst.number)));
    assert_eq!(late, [(1, 1, 100)]);
}
