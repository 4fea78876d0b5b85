//! Copies that have the times of their whole batch.

use rocscope_plugin::Timing;

use super::*;
use crate::report::Row;

/// One call's copies of these sizes, which together take this long.
fn copy_batch(program: &mut Program, sizes: &[u64], ns: u64) {
    program.call(HipOp::MemcpyAsync, US);
    for &bytes in sizes {
        let mut copy = MemoryCopy::default();
        copy.bytes = bytes;
        copy.direction = Direction::HOST_TO_DEVICE;
        copy.destination_agent_id = program.gpu;
        copy.range_id = program.range_id;
        copy.enqueue_ns = program.now;
        copy.timing = Timing::SHARED;
        program.add(MemoryOp::Copy, program.now, program.now + ns, &copy);
    }
    program.compute(ns + US);
}

#[test]
fn a_batchs_span_counts_once_and_is_divided_by_size() {
    let mut program = Program::new();
    program.range("upload", |program| {
        copy_batch(program, &[1000, 1000, 6000], 8 * US);
        copy_batch(program, &[1000, 1000], 2 * US);
    });
    let report = program.report();
    let Row { times, bytes, bytes_per_second, .. } = &report.copies[0];
    assert_eq!([times.count, times.total_ns, times.min_ns, times.max_ns], [5, 10 * US, US, 6 * US]);
    assert_eq!((*bytes, *bytes_per_second), (10_000, Some(1e9)));
    assert_eq!(report.gpus[0].copying_ns, 10 * US);
    assert_eq!((report.range_tree[0].gpu_ns, report.range_tree[0].launches), (10 * US, 5));
}
