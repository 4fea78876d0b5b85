//! The views, on made-up records whose times are exact.

use rocscope_plugin::testing::Harness;
use rocscope_plugin::{OwnedRecord, Timing};

use super::*;

#[test]
fn a_batchs_copies_are_flagged_and_its_span_counts_once() {
    let harness = Harness::<Rocpd>::start(&[("name", "x")]).unwrap();
    let gpu = harness.gpu("gfx942");
    for (start, timing) in [(1000, Timing::SHARED), (1000, Timing::SHARED), (9000, Timing::empty())]
    {
        let mut copy = MemoryCopy::default();
        copy.bytes = 64;
        copy.destination_agent_id = gpu;
        copy.timing = timing;
        let record = OwnedRecord::new(MemoryOp::Copy).with_times(start, start + 4000);
        harness.event(record.with_correlation_id(start).with_payload(&copy));
    }
    harness.finish().unwrap();

    let database = Connection::open(harness.output_folder().join("x_results.db")).unwrap();
    let ask = |query: &str| database.query_row(query, [], |row| row.get::<_, f64>(0)).unwrap();
    assert_eq!(ask("SELECT count(*) FROM memory_copies WHERE timing = 'shared'"), 2.0);
    assert_eq!(ask("SELECT total_calls FROM top"), 3.0);
    assert_eq!(ask("SELECT total_duration FROM top"), 8.0);
    assert_eq!(ask("SELECT GpuTime FROM busy"), 8000.0);
}
