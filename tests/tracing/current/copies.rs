//! Copies that are made in batches, and on an APU.

use rocscope_gpu_sim_interface::GFX_VARIABLE;
use rocscope_plugin::{CopyPath, Direction, MemoryCopy, MemoryOp, Reason, Timing};
use rocscope_tests::TOLERANCE_NS;

use super::current;

#[test]
fn each_copy_of_a_batch_has_a_record_and_those_of_one_operation_share_its_times() {
    // ROCr offers broadcasts and swaps only on some architectures.
    let (_, trace) = current("batch_copies").env(GFX_VARIABLE, "gfx942").pass();
    let records = trace.records_of(MemoryOp::Copy);
    let mut copies = Vec::from_iter(records.map(|it| (it.payload::<MemoryCopy>().unwrap(), it)));
    copies.sort_by_key(|(copy, _)| (copy.bytes, copy.source_agent_id));
    let (up, down) = (Direction::HOST_TO_DEVICE, Direction::DEVICE_TO_HOST);
    let (own, shared) = (Timing::empty(), Timing::SHARED);
    assert_eq!(
        Vec::from_iter(copies.iter().map(|(copy, _)| (copy.bytes, copy.direction, copy.timing))),
        [
            (1000, up, own),
            (2000, down, own),
            (3000, up, shared),
            (4000, up, shared),
            (5000, up, shared),
            (6000, down, shared),
            (6000, down, shared),
            (7040, up, shared),
            (7040, down, shared),
        ]
    );
    assert_eq!(trace.reasons(), [(Reason::SHARED_TIMES, 7)]);

    for (copy, record) in &copies {
        assert_eq!(copy.path, CopyPath::BATCH);
        let times = record.start_ns() - TOLERANCE_NS..record.end_ns() + TOLERANCE_NS;
        let mut performed = trace.journal().rows.iter().filter(|row| row.bytes >= copy.bytes);
        assert!(
            performed.any(|row| times.contains(&row.start) && times.contains(&row.end.unwrap())),
            "{copy:?} at {times:?}\n{:#?}",
            trace.journal().rows
        );
    }
}

#[test]
fn an_operation_of_an_unknown_type_is_counted() {
    let (_, trace) = current("unknown_copy").pass();
    assert_eq!(trace.records_of(MemoryOp::Copy).count(), 0);
    assert_eq!(trace.reasons(), [(Reason::UNKNOWN_COPY, 1)]);
}

#[test]
fn on_an_apu_plain_memory_is_the_hosts_whichever_agent_is_named() {
    let (_, trace) = current("copy_from_malloc").env(GFX_VARIABLE, "gfx1151").pass();
    let copies =
        trace.unfinished.iter().filter_map(|open| open.as_record().payload::<MemoryCopy>());
    assert_eq!(Vec::from_iter(copies.map(|copy| copy.direction)), [Direction::HOST_TO_DEVICE]);
}
