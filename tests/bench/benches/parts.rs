//! The parts of the tracer on their own, under criterion. Run by `cargo xtask bench parts`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rocscope_core::clock::{Calibration, Converter, SyncPoint, Ticks, ToNanoseconds};
use rocscope_plugin::{Dispatch, HipOp, KernelDispatchOp, MarkerCoreOp, OwnedRecord, demangle};
use rocscope_store::codec;

const RECORDS: u64 = 1500;

/// A segment's worth of one kind of record, at uneven times.
fn segment(record: impl Fn(u64) -> OwnedRecord) -> Vec<u64> {
    let timed = |id: u64| {
        let start = 5000 * id + id * id % 4001;
        record(id).with_times(start, start + 90 + id * id % 307).with_correlation_id(id)
    };
    (1..=RECORDS).flat_map(|id| timed(id).as_record().words().to_vec()).collect()
}

fn blocks(criterion: &mut Criterion) {
    let dispatch = |id: u64| {
        let mut dispatch = Dispatch::default();
        (dispatch.id, dispatch.kernel_id, dispatch.enqueue_ns) = (id, id * id % 7, 5000 * id);
        OwnedRecord::new(KernelDispatchOp::Complete).with_payload(&dispatch)
    };
    let kinds = [
        ("calls", segment(|id| OwnedRecord::new([HipOp::GetDevice, HipOp::Free][id as usize % 2]))),
        (
            "ranges",
            segment(|id| {
                OwnedRecord::new(MarkerCoreOp::RangePushA).with_text(format!("layer {}", id % 16))
            }),
        ),
        ("dispatches", segment(dispatch)),
    ];
    let mut group = criterion.benchmark_group("parts");
    group.throughput(Throughput::Elements(RECORDS));
    for (kind, words) in kinds {
        let mut bytes = vec![0; words.len() * codec::MAX_BYTES_PER_WORD];
        let length = codec::encode(&words, &mut bytes).0;
        let encoded = bytes[..length].to_vec();
        group.bench_function(format!("encode {kind}"), |bencher| {
            bencher.iter(|| codec::encode(black_box(&words), &mut bytes).0)
        });
        group.bench_function(format!("decode {kind}"), |bencher| {
            bencher.iter(|| codec::decode(black_box(&encoded), words.len()))
        });
    }
}

fn reading(criterion: &mut Criterion) {
    let mut timeline = Calibration::default();
    (1..=1000).for_each(|point| {
        _ = timeline.push(SyncPoint { tick: Ticks(point * 20_000_000), ns: point * 10_000_000 })
    });
    let (mut clock, mut tick) = (Converter::new(|tick| timeline.interpolation(tick)), 0);
    let mut group = criterion.benchmark_group("parts");
    group.bench_function("a tick to nanoseconds", |bencher| {
        bencher.iter(|| {
            tick = (tick + 5000) % 20_000_000_000;
            clock.to_ns(Ticks(tick))
        })
    });
    group.bench_function("demangle a kernel", |bencher| {
        bencher.iter(|| demangle::full_name(black_box("_Z4gemmILb0ELb1EEvPKfS1_Pfiii.kd")))
    });
}

criterion_group! {
    name = parts;
    config = Criterion::default()
        .warm_up_time(std::time::Duration::from_millis(300))
        .measurement_time(std::time::Duration::from_secs(1));
    targets = blocks, reading
}
criterion_main!(parts);
