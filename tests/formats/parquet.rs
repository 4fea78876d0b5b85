//! `-f parquet`, as DuckDB reads it.

use std::collections::BTreeMap;

use rocscope_plugin::Scratch;
use rocscope_plugin::prelude::*;
use serde_json::json;

use crate::readers::Reader::DuckDb;
use crate::readers::{Check, Rows, check};
use crate::runs::*;

const ORIGIN: &str =
    "correlation_id, start_ns, end_ns, stream_id, range_id, graph_id, graph_node, graph_launch";

fn events_checks(traced: &Traced) -> Vec<Check> {
    let sum = |counter| format!("sum(events) filter (counter = '{counter}')");
    vec![
        check!("select name, correlation_id, start_ns, end_ns from markers where kind in ('mark', 'range', 'started range')" => traced.markers()),
        check!(format!("select symbol, dispatch_id, queue_id, grid_x * grid_y * grid_z, {ORIGIN} from kernels") => traced.kernels()),
        check!(format!("select domain, {}, {}, {} from ledger group by process, domain",
            sum("seen"), sum("recorded"), sum("unfinished")) => traced.accounts()),
    ]
}

fn calls_check(traced: &Traced) -> Check {
    check!("select name, thread, correlation_id, ifnull(parent_id, 0), start_ns, end_ns from calls" => traced.calls())
}

#[test]
fn the_tables_hold_every_event() {
    let allocations = TOUR.rows(|_, record| {
        let it = record.payload::<Allocation>()?;
        let kind = if record.operation() == MemoryOp::Free { "free" } else { "allocate" };
        Some(json!([kind, it.address.0, it.bytes, it.agent_id, record.start_ns()]))
    });
    let mut checks = events_checks(&TOUR);
    checks.extend([
        calls_check(&TOUR),
        check!("select kind from markers where kind in ('pause', 'resume')", ["pause"], ["resume"]),
        check!(format!("select bytes, {ORIGIN} from copies") => TOUR.copies()),
        check!("select kind, address, bytes, agent_id, start_ns from allocations" => allocations),
        check!(
            "select domain, name, stream_id from unfinished",
            ["marker", "never popped", null],
            ["hsa-api", "hsa_iterate_agents", null],
            ["kernel-dispatch", "endless", 3]
        ),
        check!(
            "select kind, name, end_ns - start_ns, value from plugin_events",
            ["instant", "an instant", 0, null],
            ["range", "a range", 1234, null],
            ["counter", "a counter", 0, 2.5]
        ),
    ]);
    DuckDb.check(&TOUR.file("parquet"), checks);
}

#[test]
fn columns_are_typed_and_names_resolved() {
    let texts: Rows = texts().iter().map(|text| json!([text])).collect();
    DuckDb.check(&TOUR.file("parquet"), vec![
        check!("select distinct typeof(start_ns), typeof(range_id), typeof(name), rank from kernels", ["BIGINT", "BIGINT", "VARCHAR", 0]),
        check!("select name, thread_name, stream_name, agent_name, grid_y, workgroup_z, lds_bytes from kernels where name like '%scale%'",
            [SCALE, THREAD_NAME, STREAM_NAME, GPU_NAME, 18, 7, 128]),
        check!("select name, thread_name, stream_name from kernels where grid_x = 3", ["k".repeat(65536), "worker", null]),
        check!("select markers.name from kernels join markers on markers.process = kernels.process
            and markers.correlation_id = range_id where grid_x = 100" => texts),
        check!("select direction, source_agent_name, destination_agent_name from copies where bytes = 1000001",
            ["host to device", "the 'host'", GPU_NAME]),
        check!("select value from arguments join calls using (process, correlation_id)
            where arguments.name = 'pci_bus_id' and error like 'hipError%'" => bus_ids(json!(null))),
        check!("select distinct position, c_type, value from arguments join calls using (process, correlation_id)
            where calls.name = 'hipMalloc' and domain = 'hip-api' and arguments.name not like '%ptr'",
            [1, "size_t", "3145728"], [1, "size_t", "3149824"], [null, null, "hipSuccess"]),
        check!("select kind, label, given_name, hip_ordinal from agents", ["CPU", "Agent 0", "the 'host'", null], ["GPU", "Agent 1", GPU_NAME, 0]),
        check!("select name, kernarg_bytes >= 12, code_object like 'file://%/tour#%' from kernel_symbols where symbol like '_ZN2nn%'", [SCALE, true, true]),
        check!("select pid, simulated_gpus from processes", [TOUR.processes[0].info().pid, 1]),
    ]);
}

/// The query between `sql` fences that follows this heading of the manual.
fn documented_query(heading: &str) -> &'static str {
    let section = include_str!("../../docs/formats.md").split_once(heading).unwrap().1;
    section.split_once("```sql").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn ranks_are_partitions_and_the_manuals_query_finds_the_slowest() {
    let folder = JOB.export("parquet", "-f parquet -o all").join("all_results.parquet");
    let mut steps = BTreeMap::<_, Vec<(u64, u64)>>::new();
    for process in &JOB.processes {
        for step in process.records().filter(|it| it.text_bytes().starts_with(b"step ")) {
            let rank = process.info().rank_plus_one - 1;
            steps.entry(step.text()).or_default().push((step.duration_ns(), rank));
        }
    }
    // Where ranks took equally long, the query may name any of them.
    let (mut slowest, mut right_answers) = (Rows::new(), Vec::new());
    for (step, times) in &steps {
        let (longest_ns, _) = *times.iter().max().unwrap();
        slowest.push(json!([step, longest_ns, true]));
        let tied = times.iter().filter(|(ns, _)| *ns == longest_ns);
        right_answers.extend(tied.map(|(_, rank)| format!("'{step} on {rank}'")));
    }
    let is_right = format!("(step || ' on ' || slowest_rank) in ({})", right_answers.join(", "));
    let query = documented_query("### The slowest rank of each step");
    let mut checks = events_checks(&JOB);
    checks.extend([
        calls_check(&JOB),
        check!("select rank, host, round((unix_offset_ns - min(unix_offset_ns) over ()) / 1e11)::int from processes",
            [0, "first", 0], [0, "first", 0], [1, "other", 1], [2, "first", 0]),
        check!("select count(*) from copies", [0]),
        check!("select count(*) > 0 from kernels where timing = 'repaired' and raw_start_ns != start_ns", [true]),
        check!(format!("select step, slowest_ns, {is_right} from ({query})") => slowest),
    ]);
    DuckDb.check(&folder, checks);
}

#[test]
fn a_long_run_spans_row_groups() {
    let mut checks = events_checks(&LONG);
    checks.push(check!(
        "select name, symbol, count(*) from kernels group by all",
        ["forward", "quick.kd", 6],
        ["backward", "quick.kd", 4]
    ));
    DuckDb.check(&LONG.file("parquet"), checks);
}

#[test]
fn scratch_memory_is_among_the_allocations() {
    let rows = SCRATCH.rows(|_, record| {
        let it = record.payload::<Scratch>()?;
        Some(json!([record.operation().name(), it.bytes, it.queue_id, record.start_ns()]))
    });
    let query =
        "select kind, bytes, queue_id, start_ns from allocations where kind like 'scratch%'";
    DuckDb.check(&SCRATCH.file("parquet"), vec![check!(query => rows)]);
}
