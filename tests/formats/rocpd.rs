//! `-f rocpd`, through its documented views, as Python's SQLite reads it.

use rocscope_plugin::prelude::*;
use rocscope_plugin::{Barrier, GraphSpan, Scratch};
use serde_json::json;

use crate::readers::Reader::Sqlite;
use crate::readers::{Rows, check, with_own_tables};
use crate::runs::*;

const ORIGIN: &str =
    "stack_id, start, it.end, stream_id, range_id, graph_id, graph_node, graph_launch";
const MESSAGE: &str = "json_extract(extdata, '$.message')";

#[test]
fn the_views_hold_every_event() {
    let allocations = TOUR.rows(|_, record| {
        let (it, is_free) = (record.payload::<Allocation>()?, record.operation() == MemoryOp::Free);
        let (change, size) = if is_free { ("FREE", 0) } else { ("ALLOC", it.bytes) };
        Some(json!([
            change,
            "REAL",
            it.address.0,
            size,
            (!is_free).then_some(it.agent_id),
            record.start_ns()
        ]))
    });
    let sum = |counter| format!("sum(events * (counter = '{counter}'))");
    Sqlite.check(&TOUR.file("db"), with_own_tables(vec![
        check!("pragma integrity_check", ["ok"]),
        check!("pragma foreign_key_check"),
        check!("select name, tid, stack_id, parent_stack_id, start, it.end from regions it where category glob 'H*'" => TOUR.calls()),
        check!(format!("select {MESSAGE}, stack_id, start, it.end from regions_and_samples it
            where category = 'MARKER_CORE_RANGE_API'") => TOUR.markers()),
        check!(format!("select kernel_name, dispatch_id, queue_id, grid_x * grid_y * grid_z, {ORIGIN}
            from kernels it join kernel_symbols using (kernel_id)") => TOUR.kernels()),
        check!(format!("select size, {ORIGIN} from memory_copies it") => TOUR.copies()),
        check!("select type, level, address, size, agent_abs_index, start from memory_allocations" => allocations),
        check!(format!("select domain, {}, {}, {} from rocscope_ledger group by domain",
            sum("seen"), sum("recorded"), sum("unfinished")) => TOUR.accounts()),
        check!("select domain, name from rocscope_unfinished",
            ["marker", "never popped"], ["hsa-api", "hsa_iterate_agents"], ["kernel-dispatch", "endless"]),
    ]));
}

#[test]
fn names_ranges_arguments_and_plugins_events_are_resolved() {
    let texts: Rows = texts().iter().map(|text| json!([text])).collect();
    Sqlite.check(&TOUR.file("db"), with_own_tables(vec![
        check!("select name from threads where name not null", [THREAD_NAME], ["worker"]),
        check!("select type, user_name from rocpd_info_agent", ["CPU", "the 'host'"], ["GPU", GPU_NAME]),
        check!("select command like '%/tour it''s \"an\"' || char(10) || 'argument', fini > init from processes", [1, 1]),
        check!("select name, stream, region, agent_type, grid_y, workgroup_z, lds_size from kernels where name glob '*scale*'",
            [SCALE, STREAM_NAME, "innermost", "GPU", 18, 7, 128]),
        check!("select truncated_kernel_name from kernel_symbols where kernel_name glob '_ZN2nn*'", ["scale"]),
        check!("select name, region from kernels where grid_x = 3", ["k".repeat(65536), "on the worker"]),
        check!("select region from kernels where name = 'numbered' and grid_x = 100" => texts),
        check!("select grid_x, region from kernels where name = 'numbered' and grid_x in (2, 4, 11)",
            [2, "outer"], [4, "never popped"], [11, ""], [11, ""]),
        check!("select name, region_name, stream_name, src_agent_type, dst_agent_type from memory_copies where size = 1000003",
            ["MEMORY_COPY_DEVICE_TO_HOST", "outer", "Default Stream", "GPU", "CPU"]),
        check!("select value from region_args where name = 'pci_bus_id'" => bus_ids(json!(null))),
        check!("select arg_position, arg_type, arg_name, arg_value from events_args where arg_name not like '%ptr'
            and event_id = (select min(event_id) from regions where name = 'hipMalloc')",
            [1, "size_t", "size", "3145728"], [-1, "", "retval", "hipSuccess"]),
        check!("select stream_name from stream_args join regions using (event_id) where name = 'hipGraphLaunch'", ["Stream 2"], ["Stream 2"]),
        check!(format!("select {MESSAGE}, duration from regions_and_samples where category = 'PLUGIN'"),
            ["an instant", 0], ["a range", 1234], ["a counter", 0]),
                check!(format!("select {MESSAGE} from samples where category = 'RECORDING'"), ["pause"], ["resume"]),
        check!("select name, value from rocscope_counters", ["a counter", 2.5]),
    ]));
}

#[test]
fn every_documented_view_answers() {
    let kernel_ns = TOUR.rows(|_, it| it.payload::<Dispatch>().map(|_| json!(it.duration_ns())));
    let kernel_ns: u64 = kernel_ns.iter().filter_map(serde_json::Value::as_u64).sum();
    let mut checks = vec![
        check!("select count(*) from sqlite_master, rocpd_metadata where type = 'table' and tag = 'uuid'
            and name glob 'rocpd_*' || value", [22]),
        check!("select sum(total_calls), round(sum(percentage)), cast(round(sum(total_duration) * 1000) as int) from top_kernels",
            [TOUR.kernels().len(), 100.0, kernel_ns]),
        check!("select total_calls from top where name = 'hipGraphLaunch'", [2]),
        check!("select type, Busy > 0 and GpuTime > 0 from busy", ["CPU", 1], ["GPU", 1]),
        check!("select count(*) > 0 from code_objects where uri glob 'file://*/tour#*' and agent_abs_index = 1", [1]),
        check!("select json_extract(extdata, '$.gfx_target_version'), json_extract(extdata, '$.gpu_index')
            from rocpd_info_agent", [0, -1], [90010, 0]),
    ];
    let of_hardware_counters = ["pmc_info", "pmc_events", "counters_collection", "spm_counters"];
    checks.extend(of_hardware_counters.map(|view| check!(format!("select * from {view}"))));
    Sqlite.check(&TOUR.file("db"), checks);
}

/// AMD's reader refuses a database with any other table, view, index or trigger.
#[test]
fn the_schema_is_amds_and_nothing_else_is_in_it() {
    let views = "busy code_objects counters_collection events_args graph_launches hip_events \
        kernel_symbols kernels memory_allocations memory_copies pmc_events pmc_info processes \
        region_args regions regions_and_samples sample_regions samples scratch_memory spm_counters \
        stream_args threads top top_kernels";
    let of_table = |pragma: &str, table: &str| {
        format!(
            "pragma_{pragma}('rocpd_{table}' || (select value from rocpd_metadata where tag = 'uuid'))"
        )
    };
    Sqlite.check(&TOUR.file("db"), vec![
        check!("select tag, value from rocpd_metadata where tag glob 'schema*'", ["schema_version", "3.0.4"],
            ["schema_version_major", "3"], ["schema_version_minor", "0"], ["schema_version_patch", "4"]),
        check!("select type, name from sqlite_master where name not glob 'rocpd_*' and name not glob 'sqlite_*'"
            => views.split(' ').map(|name| json!(["view", name])).collect()),
        check!("select type, count(*) from sqlite_master where name glob 'rocpd_*' group by type", ["table", 22], ["view", 22]),
        check!(format!(r#"select cid, name, type, "notnull", dflt_value from {}
            where name in ('id', 'nid', 'tid', 'start', 'graph_node_id', 'extdata')"#, of_table("table_info", "kernel_dispatch")),
            [0, "id", "INTEGER", 1, null], [2, "nid", "INTEGER", 1, null], [4, "tid", "INTEGER", 0, null],
            [10, "start", "BIGINT", 1, null], [21, "graph_node_id", "INTEGER", 1, "0"], [24, "extdata", "JSONB", 1, "\"{}\""]),
        check!(format!(r#"select id, "from", on_update from {}"#, of_table("foreign_key_list", "pmc_event")),
            [0, "sample_id", "CASCADE"], [1, "event_id", "CASCADE"], [2, "pmc_id", "CASCADE"]),
    ]);
}

#[test]
fn graphs_and_barriers_have_amds_tables_and_names() {
    let launches = TOUR.rows(|_, record| {
        let it = record.payload::<GraphSpan>()?;
        Some(json!([
            it.graph.graph_id,
            it.kernels,
            it.queue_id,
            record.start_ns(),
            record.end_ns()
        ]))
    });
    let barriers = TOUR.rows(|_, record| {
        let it = record.payload::<Barrier>()?;
        Some(json!([record.start_ns(), it.queue_id, it.stream_id, it.event.0]))
    });
    Sqlite.check(&TOUR.file("db"), vec![
        check!("select dispatch_id, graph_exec_id, graph_node_id from kernels" => TOUR.graph_nodes()),
        check!("select graph_exec_id, kernel_dispatch_count, queue_id, start, it.end from graph_launches it" => launches),
        check!("select start, queue_id, stream_id, hip_event_handle from rocpd_hip_event" => barriers),
        check!("select count(*) = (select count(*) from rocpd_hip_event where hip_event_handle != 0) from hip_events", [1]),
    ]);
}

#[test]
fn each_process_of_a_job_has_a_database_of_its_own() {
    let folder = JOB.export("rocpd", "-f rocpd -o %rank%");
    let query = "select guid, json_extract(extdata, '$.rank'), hostname,
        (select count(*) from kernels where region in ('forward', 'backward'))
        from processes join rocpd_info_process using (guid)";
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut rows: Rows = files.flat_map(|file| Sqlite.ask(&file, &[query]).remove(0)).collect();
    let guids = rows.iter_mut().map(|row| row.as_array_mut().unwrap().remove(0));
    assert_eq!(guids.collect::<std::collections::HashSet<_>>().len(), 4);
    rows.sort_by_key(ToString::to_string);
    let all = 5 * JOB_STEPS;
    assert_eq!(
        json!(rows),
        json!([[0, "first", 0], [0, "first", all], [1, "other", all], [2, "first", all]])
    );
}

#[test]
fn a_long_run_keeps_every_range() {
    Sqlite.check(
        &LONG.file("db"),
        vec![
            check!(
                format!(
                    "select count(distinct {MESSAGE}) from regions where {MESSAGE} glob 'idle *'"
                ),
                [IDLE_RANGES]
            ),
            check!(
                "select name, region, count(*) from kernels group by region",
                ["quick", "forward", 6],
                ["quick", "backward", 4]
            ),
        ],
    );
}

#[test]
fn scratch_memory_has_its_view() {
    let rows = SCRATCH.rows(|_, record| {
        let it = record.payload::<Scratch>()?;
        let change = if record.operation() == MemoryOp::ScratchAllocate { "ALLOC" } else { "FREE" };
        Some(json!([change, it.bytes, it.queue_id, it.flags.to_string(), record.start_ns()]))
    });
    let query = "select operation, size, queue_id, alloc_flags, start from scratch_memory";
    Sqlite.check(
        &SCRATCH.file("db"),
        vec![check!(query => rows), check!("pragma foreign_key_check")],
    );
}
