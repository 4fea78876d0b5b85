//! Every check fails on the evidence that it is there to catch. The simulator can produce only some.

use rocscope_plugin::abi::{Tally, UNFINISHED};

use super::super::Grade;
use super::*;

const MS: u64 = 1_000_000;
const STEP_NS: u64 = 40_000;

/// As a faultless GPU would leave it. The phases begin at whole seconds.
fn sound() -> Evidence {
    let mut kernels = Vec::new();
    let mut launches = HashMap::new();
    let mut phase = |second: u64, count: usize, length_ns: u64| {
        let begin = second * 1000 * MS;
        for index in 0..count as u64 {
            let enqueue_ns = begin + index * STEP_NS;
            launches.insert(enqueue_ns, Launch { thread: 0, times: enqueue_ns..enqueue_ns + 100 });
            kernels.push(Work {
                enqueue_ns,
                times_ns: Some([enqueue_ns + 1000, enqueue_ns + 1000 + length_ns]),
                correlation_id: enqueue_ns,
                queue_id: index as u32 % 2,
                node: (index, 0),
                ..Work::default()
            });
        }
        begin..begin + count as u64 * STEP_NS + length_ns
    };
    let observed = Exercised {
        is_compiling: false,
        compiler_fault: None,
        rounds: vec![phase(1, 1, 2000)],
        timed: phase(2, 1, 10 * MS),
        pairs: phase(3, 2, 10 * MS),
        burst: phase(4, BURST, 2000),
        threads: phase(5, THREADS * THREAD_LAUNCHES, 2000),
        graph: phase(6, GRAPH_LAUNCHES * GRAPH_NODES, 2000),
        counted: BURST,
        event_ns: 10 * MS,
        copies: 7000 * MS..7010 * MS,
        are_copies_right: true,
    };
    let ways = [Direction::HOST_TO_DEVICE, Direction::DEVICE_TO_DEVICE, Direction::DEVICE_TO_HOST];
    let copy = |way| Work {
        enqueue_ns: 7000 * MS,
        times_ns: Some([7001 * MS, 7002 * MS]),
        copied: Some((way, COPY_BYTES as u64)),
        ..Work::default()
    };
    let copies = ways.map(copy).into();
    let ledger = Ledger::default();
    Evidence {
        observed,
        is_simulated: false,
        kernels,
        copies,
        launches,
        has_hsa_calls: true,
        ledger,
    }
}

fn shift(work: &mut Work, start_ns: i64, end_ns: i64) {
    let [start, end] = work.times_ns.unwrap();
    work.times_ns = Some([start.wrapping_add_signed(start_ns), end.wrapping_add_signed(end_ns)]);
}

fn tally(counter: u32) -> Ledger {
    Ledger::from_tallies([Tally { domain: Domain::KernelDispatch.id(), counter, count: 1 }])
}

#[test]
fn each_fault_is_caught_by_its_own_check_alone() {
    const IN_BURST: usize = 100;
    const IN_THREADS: usize = BURST + 100;
    type Case = (&'static str, Grade, fn(&mut Evidence));
    let cases: [Case; 24] = [
        ("tables", Grade::Fail, |it| it.has_hsa_calls = false),
        ("kernels", Grade::Fail, |it| _ = it.kernels.remove(IN_BURST)),
        ("kernels", Grade::Fail, |it| it.kernels[IN_BURST].times_ns = None),
        ("kernels", Grade::Fail, |it| it.kernels[IN_BURST].correlation_id += STEP_NS),
        ("kernels", Grade::Fail, |it| it.observed.counted += 1),
        ("threads", Grade::Fail, |it| it.kernels[IN_THREADS].thread = 7),
        ("threads", Grade::Fail, |it| it.kernels.push(it.kernels[IN_THREADS].clone())),
        ("graph", Grade::Fail, |it| it.kernels.last_mut().unwrap().node = (0, 0)),
        ("clock", Grade::Warn, |it| shift(&mut it.kernels[0], -5000, -5000)),
        ("clock", Grade::Fail, |it| shift(&mut it.kernels[0], -200_000, -200_000)),
        ("clock", Grade::Fail, |it| shift(&mut it.kernels[0], 200_000, 200_000)),
        ("clock", Grade::Fail, |it| it.launches.get_mut(&(1000 * MS)).unwrap().times.end += MS),
        ("duration", Grade::Fail, |it| shift(&mut it.kernels[1], 0, -1_000_000)),
        ("duration", Grade::Fail, |it| it.observed.event_ns = 0),
        ("duration", Grade::Fail, |it| it.observed.event_ns *= 2),
        ("order", Grade::Warn, |it| shift(&mut it.kernels[IN_BURST], 2000, -2000)),
        ("order", Grade::Warn, |it| shift(&mut it.kernels[IN_BURST], -60_000, 0)),
        ("overlap", Grade::Warn, |it| shift(&mut it.kernels[3], 10_000_000, 10_000_000)),
        ("copies", Grade::Fail, |it| _ = it.copies.pop()),
        ("copies", Grade::Fail, |it| it.copies[0].times_ns = None),
        ("copies", Grade::Fail, |it| shift(&mut it.copies[0], -2_000_000, -2_000_000)),
        ("copies", Grade::Fail, |it| it.observed.are_copies_right = false),
        ("ledger", Grade::Fail, |it| it.ledger = tally(UNFINISHED)),
        ("ledger", Grade::Fail, |it| it.ledger = tally(Reason::UNKNOWN_PACKET.id().into())),
    ];
    let complaints = |evidence: &Evidence| {
        let findings = all(evidence).into_iter().filter(|finding| finding.grade != Grade::Pass);
        Vec::from_iter(findings.map(|finding| (finding.topic, finding.grade)))
    };
    assert_eq!(complaints(&sound()), []);
    for (number, (topic, grade, spoil)) in cases.into_iter().enumerate() {
        let mut evidence = sound();
        spoil(&mut evidence);
        assert_eq!(complaints(&evidence), [(topic, grade)], "case {number}");
    }
}
