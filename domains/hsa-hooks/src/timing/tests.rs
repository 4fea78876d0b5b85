use super::*;

/// Times in these tests are in units that are too large to pass for a step of the conversion.
const UNIT_NS: u64 = 10 * CONVERSION_STEP_NS;

fn span(position: u64, enqueue_ns: u64, waits_for_earlier: bool, ns: [u64; 2]) -> ((), Span) {
    let enqueued = Enqueued { position, time_ns: enqueue_ns, waits_for_earlier };
    ((), Span::new(enqueued, Ok(Measured { ticks: ns, ns })))
}

/// Places spans that were all enqueued at 100 and seen at 200.
fn placed(waits_for_earlier: bool, raw: &[[u64; 2]]) -> Vec<[u64; 2]> {
    let in_ns = |times: &[u64; 2]| times.map(|time| time.saturating_mul(UNIT_NS));
    let spans =
        (0..).zip(raw).map(|(at, raw)| span(at, 100 * UNIT_NS, waits_for_earlier, in_ns(raw)));
    let mut batch = Vec::from_iter(spans);
    Timeline::default().place(&mut batch, 200 * UNIT_NS);
    batch.iter().map(|(_, span)| span.verdict().times_ns.map(|time| time / UNIT_NS)).collect()
}

#[test]
fn only_impossible_times_are_moved() {
    let cases = [
        ([120, 150], [120, 150]),
        ([100, 200], [100, 200]),
        ([130, 130], [130, 130]),
        ([90, 120], [100, 130]),
        ([180, 230], [150, 200]),
        ([150, 120], [120, 150]),
        ([1, 150], [100, 150]),
        ([150, 900], [150, 200]),
        ([900, 910], [100, 110]),
        ([1, u64::MAX], [100, 200]),
    ];
    for (raw, expected) in cases {
        assert_eq!(placed(true, &[raw]), [expected], "{raw:?}");
    }
}

#[test]
fn a_clock_that_lags_keeps_the_order_the_durations_and_the_gaps() {
    for waits_for_earlier in [true, false] {
        let times = placed(waits_for_earlier, &[[10, 20], [22, 42], [42, 47]]);
        assert_eq!(times, [[100, 110], [112, 132], [132, 137]]);
    }
}

#[test]
fn a_clock_that_is_ahead_pushes_earlier_work_back() {
    assert_eq!(
        placed(true, &[[150, 170], [172, 192], [195, 215]]),
        [[140, 160], [160, 180], [180, 200]]
    );
}

#[test]
fn an_overlap_is_cut_only_if_the_barrier_bit_rules_it_out() {
    let raw = [[110, 130], [120, 150], [120, 160]];
    assert_eq!(placed(true, &raw), [[110, 130], [130, 150], [150, 160]]);
    assert_eq!(placed(false, &raw), raw);
}

#[test]
fn a_nonsensical_end_costs_the_next_kernels_nothing() {
    assert_eq!(placed(true, &[[110, 9000], [140, 150]]), [[110, 140], [140, 150]]);
}

#[test]
fn a_kernel_that_was_overtaken_is_not_put_after_the_one_that_overtook_it() {
    let mut timeline = Timeline::default();
    timeline.place(&mut [span(2, 100, false, [120, 130])], 140);
    let mut overtaken = [span(1, 100, true, [110, 190])];
    timeline.place(&mut overtaken, 200);
    assert_eq!(overtaken[0].1.verdict().timing, Timing::empty());
}

#[test]
fn a_step_of_the_conversion_is_mended_without_a_flag() {
    let mut batch = [span(0, 1000, true, [2000, 5000]), span(1, 1000, true, [5000, 8000])];
    batch[1].1.measured.ns = [4900, 7900];
    Timeline::default().place(&mut batch, 9000);
    let verdict = batch[1].1.verdict();
    assert_eq!((verdict.times_ns, verdict.timing), ([5000, 8000], Timing::empty()));
}

/// A kernel's enqueue, and its start and end.
type TrueKernel = (u64, [u64; 2]);

/// One stream's kernels, in batches with the moment at which each was seen.
fn true_history(random: &mut fastrand::Rng) -> Vec<(Vec<TrueKernel>, u64)> {
    let mut enqueue_ns = 1_000_000_000;
    let mut end_ns = 0;
    let batch = |_| {
        let mut kernels = Vec::new();
        for _ in 0..random.usize(1..8) {
            enqueue_ns += random.u64(0..100_000);
            let start_ns = enqueue_ns.max(end_ns) + random.u64(0..5000);
            end_ns = start_ns + random.u64(1..100_000);
            kernels.push((enqueue_ns, [start_ns, end_ns]));
        }
        (kernels, end_ns + random.u64(0..50_000))
    };
    (0..10).map(batch).collect()
}

/// Checks that all times are possible, and gives each kernel's true times with its verdict.
fn judge(seed: u64, mut falsify: impl FnMut([u64; 2]) -> [u64; 2]) -> Vec<([u64; 2], Verdict)> {
    let mut timeline = Timeline::default();
    let mut judged = Vec::new();
    let mut last_end_ns = 0;
    let mut last_seen_ns = 0;
    for (kernels, seen_ns) in true_history(&mut fastrand::Rng::with_seed(seed)) {
        last_seen_ns = seen_ns.max(last_seen_ns);
        let numbered = (judged.len() as u64..).zip(&kernels);
        let spans =
            numbered.map(|(at, (enqueue_ns, times))| span(at, *enqueue_ns, true, falsify(*times)));
        let mut batch = Vec::from_iter(spans);
        timeline.place(&mut batch, last_seen_ns);
        for ((enqueue_ns, times), (_, span)) in kernels.iter().zip(&batch) {
            let verdict = span.verdict();
            let [start_ns, end_ns] = verdict.times_ns;
            let order = [last_end_ns.max(*enqueue_ns), start_ns, end_ns, last_seen_ns];
            assert!(order.is_sorted(), "seed {seed}: {order:?}");
            last_end_ns = end_ns;
            judged.push((*times, verdict));
        }
    }
    judged
}

#[test]
fn true_times_are_never_touched() {
    for seed in 0..200 {
        for (times_ns, verdict) in judge(seed, |times| times) {
            assert_eq!(verdict, Verdict { times_ns, timing: Timing::empty(), raw_ns: [0; 2] });
        }
    }
}

#[test]
fn every_duration_survives_any_steady_lag() {
    for seed in 0..200 {
        let lag_ns = 1 << (seed % 30);
        for ([start, end], verdict) in judge(seed, |times| times.map(|time| time - lag_ns)) {
            assert_eq!(verdict.times_ns[1] - verdict.times_ns[0], end - start, "seed {seed}");
        }
    }
}

#[test]
fn any_nonsense_becomes_possible_and_ordered() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(!seed);
        let mut falsify = |time: u64| match random.u8(0..8) {
            0 => random.u64(1..),
            1 => time - random.u64(0..200_000),
            2 => time + random.u64(0..200_000),
            _ => time,
        };
        assert!(!judge(seed, |times| times.map(&mut falsify)).is_empty());
    }
}
