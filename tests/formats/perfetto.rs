//! `-f pftrace`, as Perfetto's trace_processor loads it. That forgives nearly anything, so each test
//! asks for every slice that there should be.

use std::collections::{BTreeMap, HashMap, HashSet};

use rocscope_plugin::prelude::*;
use rocscope_plugin::{Scratch, Timing};
use serde_json::json;

use crate::readers::Reader::Perfetto;
use crate::readers::{Check, Rows, check};
use crate::runs::*;

/// A query in which `@NAME` is the slice's annotation of that name.
fn noted(query: &str) -> String {
    let mut parts = query.split('@');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |query, part| {
        let rest = part.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
        format!(
            "{query}extract_arg(slice.arg_set_id, 'debug.{}'){rest}",
            &part[..part.len() - rest.len()]
        )
    })
}

/// Perfetto counts most of what it drops as mere information.
fn no_faults() -> Check {
    check!(
        "select name, value from stats where value > 0 and (severity != 'info' or name glob 'flow_*'
            or name glob '*error*' or name glob '*misplaced*' or name glob 'track_event_*')"
    )
}

const ON_THREADS: &str = "slice join thread_track on thread_track.id = track_id
    join thread using (utid) join process using (upid)";
const ON_TRACKS: &str = "slice join track on track.id = track_id";

/// The ranges that have GPU work inside, on each stream or queue: text, id, duration.
fn projections(traced: &Traced, by_queue: bool) -> Rows {
    let mut rows = Rows::new();
    for process in &traced.processes {
        let is_range = |it: &Record<'_>| it.operation() == MarkerCoreOp::RangePushA;
        let ranges: HashMap<u64, Record<'_>> =
            process.records().filter(is_range).map(|it| (it.correlation_id(), it)).collect();
        let mut spans = BTreeMap::new();
        for work in process.records().filter(|work| work.duration_ns() > 0) {
            let Some(origin) = Origin::of(work) else { continue };
            let queue = work.payload::<Dispatch>().map_or(0, |it| it.queue_id.into());
            let around =
                std::iter::successors(Some(origin.range), |id| ranges.get(id)?.parent_id());
            for id in around.filter(|id| ranges.contains_key(id)) {
                let place = (id, if by_queue { queue } else { origin.stream });
                let (start, end) = spans.entry(place).or_insert((u64::MAX, 0));
                (*start, *end) = (work.start_ns().min(*start), work.end_ns().max(*end));
            }
        }
        rows.extend(
            spans.iter().map(|((id, _), (start, end))| json!([ranges[id].text(), id, end - start])),
        );
    }
    rows
}

fn projections_check(traced: &Traced, by_queue: bool) -> Check {
    let query = "select name, @range_id, dur from slice where category = 'gpu_range' and @unfinished is null";
    check!(noted(query) => projections(traced, by_queue))
}

/// An arrow to each kernel and copy, from the call with its correlation id.
fn arrows_check(traced: &Traced) -> Check {
    let mut rows = Rows::new();
    for process in &traced.processes {
        let calls = process.records().filter(|it| is_call(*it));
        let calls: HashMap<u64, Record<'_>> = calls.map(|it| (it.correlation_id(), it)).collect();
        rows.extend(process.records().filter(|it| Origin::of(*it).is_some()).map(|work| {
            let call = calls[&work.correlation_id()];
            json!([
                call.operation().name(),
                call.duration_ns(),
                work.correlation_id(),
                work.duration_ns()
            ])
        }));
    }
    let query = "select call.name, call.dur, @corr_id, slice.dur from flow
        join slice call on call.id = slice_out join slice on slice.id = slice_in
        where slice.dur >= 0 and slice.category not in ('hip_event', 'hip_graph', 'barrier')";
    check!(noted(query) => rows)
}

#[test]
fn every_event_is_a_slice_with_its_own_times_and_each_launch_has_its_arrows() {
    let origin =
        "@corr_id, ts, ts + dur, @stream_ID, @range_id, @graph_id, @graph_node, @graph_launch";
    let is_slice = |it: Record<'_>| {
        !matches!(it.domain(), Domain::System | Domain::CodeObject | Domain::Stack)
            && it.operation() != PluginOp::Counter
    };
    let slices = TOUR.rows(|_, it| is_slice(it).then_some(json!([]))).len();
    Perfetto.check(&TOUR.file("pftrace"), vec![
        no_faults(),
        check!("select count(*) from slice where dur >= 0 and category not in ('gpu_range', 'ledger', 'recording')", [slices]),
        check!(noted(&format!("select slice.name, tid, @corr_id, ifnull(@ancestor_id, 0), ts, ts + dur
            from {ON_THREADS} where category in ('hip_api', 'hsa_api') and dur >= 0")) => TOUR.calls()),
        check!(noted("select ifnull(name, ''), @corr_id, ts, ts + dur from slice
            where category = 'marker_api' and dur >= 0 and ifnull(name, '') not glob 'roctx*'") => TOUR.markers()),
        check!(noted(&format!("select @symbol, @dispatch_id, @queue, @grid_size, {origin} from slice
            where category = 'kernel_dispatch' and dur >= 0")) => TOUR.kernels()),
        check!(noted(&format!("select @copy_bytes, {origin} from slice where category = 'memory_copy'")) => TOUR.copies()),
        arrows_check(&TOUR),
        projections_check(&TOUR, false),
        check!(format!("select slice.name, depth from {ON_TRACKS} where track.name glob '*stream 1*ranges'
            and slice.name != 'never popped'"), ["outer", 0], ["inner", 1], ["innermost", 2]),
        check!(noted("select substr(name, 9), @seen, @recorded, @not_finished from slice where category = 'ledger'") => TOUR.accounts()),
    ]);
}

#[test]
fn names_arguments_counters_and_unfinished_work_are_shown() {
    let stream = format!("Agent 1 ({GPU_NAME}) stream 1 ({STREAM_NAME})");
    let texts = |copies: usize| {
        texts().iter().flat_map(|text| vec![json!([text]); copies]).collect::<Rows>()
    };
    let total = std::cell::Cell::new(0);
    let totals = TOUR.rows(|_, record| {
        let it = record.payload::<Allocation>().filter(|it| it.agent_id == 1 && it.bytes > 0)?;
        let is_free = record.operation() == MemoryOp::Free;
        total.set(if is_free { total.get() - it.bytes } else { total.get() + it.bytes });
        Some(json!([format!("Agent 1 ({GPU_NAME}) allocated bytes"), record.end_ns(), total.get()]))
    });
    let counters = "counter join counter_track on counter_track.id = track_id";
    Perfetto.check(&TOUR.file("pftrace"), vec![
        check!(format!("select thread.name from {ON_THREADS} where slice.name in ('outer', 'on the worker')"), [THREAD_NAME], ["worker"]),
        check!(noted(&format!("select slice.name, track.name, @workgroup_size, @agent from {ON_TRACKS} where @symbol glob '_ZN2nn*'")),
            [SCALE, stream, 210, "Agent-1"]),
        check!(noted(&format!("select slice.name, track.name, @src_agent from {ON_TRACKS} where @copy_bytes = 1000001")),
            ["MEMORY_COPY_HOST_TO_DEVICE", format!("{stream} copies"), "Agent-0"]),
        check!("select name from slice where name glob 'kkk*'", ["k".repeat(65536)]),
        check!(noted("select ifnull(name, '') from slice where category = 'marker_api' and ifnull(name, '') not glob 'roctx*'
            and ts > (select max(ts) from slice where name = 'hipGraphLaunch')
            and ts < (select ts from slice where name = 'window opens')") => texts(2)),
        check!(noted("select @size, @retval from slice where name = 'hipMalloc'"), [3 << 20, "hipSuccess"], [(3 << 20) + 4096, "hipSuccess"]),
        check!(noted("select @pci_bus_id from slice where name = 'hipDeviceGetByPCIBusId' and @error glob 'hipError*'") => bus_ids(json!("NULL"))),
        check!(format!("select name, ts, value from {counters} where name glob 'Agent 1*'") => totals),
        check!(format!("select distinct name from {counters} where name glob 'Agent 0*'"), ["Agent 0 (the 'host') allocated bytes"]),
        check!(format!("select value from {counters} where name = 'a counter'"), [2.5]),
                check!("select name from slice where category = 'recording'", ["pause"], ["resume"]),
        check!("select name, dur from slice where category = 'plugin'", ["an instant", 0], ["a range", 1234]),
        check!(noted("select category, name, dur < 0 from slice where dur < 0 or @unfinished"),
            ["marker_api", "never popped", 1], ["hsa_api", "hsa_iterate_agents", 1],
            ["kernel_dispatch", "endless", 1], ["gpu_range", "never popped", 0]),
    ]);
}

/// TraceLens takes a kernel's times from these, as Perfetto's converter to JSON gives it no others.
#[test]
fn slices_have_the_annotations_of_rocprofv3_that_repeat_them() {
    let json: serde_json::Value =
        serde_json::from_slice(&std::fs::read(TOUR.file("json")).unwrap()).unwrap();
    // Under `--args`, an argument with one of these names stands in that annotation's place.
    let is_shadowed = |record: &&serde_json::Value| {
        let mut arguments = record["args"].as_array().into_iter().flatten();
        arguments.any(|it| ["tid", "kind", "operation"].contains(&it["name"].as_str().unwrap()))
    };
    let (mut numbers, mut shadowed) = (Rows::new(), Vec::new());
    for list in ["hip_api", "hsa_api", "marker_api", "kernel_dispatch", "memory_copy"] {
        let records = json["rocprofiler-sdk-tool"][0]["buffer_records"][list].as_array().unwrap();
        let row = |it: &serde_json::Value| {
            let [start, end] =
                ["start_timestamp", "end_timestamp"].map(|key| it[key].as_u64().unwrap());
            json!([list, start, end, end - start, it["thread_id"], it["kind"], it["operation"]])
        };
        numbers.extend(records.iter().filter(|it| !is_shadowed(it)).map(row));
        shadowed
            .extend(records.iter().filter(is_shadowed).map(|it| it["start_timestamp"].to_string()));
    }
    let shadowed = shadowed.join(",");
    Perfetto.check(&TOUR.file("pftrace"), vec![
        check!(noted(&format!("select category, @begin_ns, @end_ns, @delta_ns, @tid, @kind, @operation from slice where dur >= 0
            and category in ('hip_api', 'hsa_api', 'marker_api', 'kernel_dispatch', 'memory_copy')
            and ts not in ({shadowed})")) => numbers),
        check!(noted("select name from slice where @begin_ns is not ts or dur >= 0 and @delta_ns is not dur")),
        check!(noted("select name from slice where category glob '*_api' and @ancestor_id is null")),
        check!(noted("select @LDS_Block_Size, @agent_type from slice where @symbol glob '_ZN2nn*'"), [128, "GPU"]),
    ]);
}

#[test]
fn a_graphs_launch_is_one_slice_with_its_kernels_inside() {
    let nodes = TOUR.rows(|_, record| {
        let dispatch = record.payload::<Dispatch>().filter(|it| it.graph.graph_id != 0)?;
        Some(json!([dispatch.id, format!("graph {}", dispatch.graph.graph_id)]))
    });
    assert!(!nodes.is_empty());
    let query = "select @dispatch_id, launch.name from slice join slice launch on launch.id = slice.parent_id
        where slice.category = 'kernel_dispatch' and launch.category = 'hip_graph'";
    Perfetto.check(&TOUR.file("pftrace"), vec![check!(noted(query) => nodes)]);
}

#[test]
fn work_can_be_grouped_by_queue_and_keep_its_symbols() {
    let folder = TOUR.export("by-queue", "-f pftrace -o all --group-by-queue -M");
    let tracks = TOUR.rows(|_, record| {
        let it = record.payload::<Dispatch>()?;
        Some(json!([it.id, format!("Agent 1 ({GPU_NAME}) queue {}", it.queue_id), 1]))
    });
    Perfetto.check(&folder.join("all_results.pftrace"), vec![
        no_faults(),
        check!(noted(&format!("select @dispatch_id, track.name, slice.name = @symbol from {ON_TRACKS}
            where category = 'kernel_dispatch' and dur >= 0")) => tracks),
        arrows_check(&TOUR),
        projections_check(&TOUR, true),
    ]);
}

#[test]
fn all_ranks_are_in_one_file_and_bad_times_cost_no_slice() {
    let file = JOB.export("pftrace", "-f pftrace -o all").join("all_results.pftrace");
    let kernels = JOB.rows(|process, record| {
        let it = record.payload::<Dispatch>()?;
        let raw = it.timing.contains(Timing::REPAIRED).then_some(it.raw_start_ns);
        let rank = format!("rank {}", process.info().rank_plus_one - 1);
        Some(json!([
            rank,
            format!("Agent 1 queue {}", it.queue_id),
            it.id,
            record.duration_ns(),
            raw
        ]))
    });
    let spans = JOB.rows(|_, it| it.payload::<Dispatch>().map(|_| json!(it.start_ns())));
    assert!(
        HashSet::<&serde_json::Value>::from_iter(&spans).len() < spans.len(),
        "no times are tied"
    );
    assert!(kernels.iter().any(|row| !row[4].is_null()), "no times are repaired");
    let shifts = format!("select substr(process.name, 1, 6),
        cast(round((min(ts) - (select min(ts) from slice)) / 1e11) as int) from {ON_THREADS} group by upid");
    Perfetto.check(&file, vec![
        no_faults(),
        check!(noted("select substr(process.name, 1, 6), process_track.name, @dispatch_id, dur, @raw_start_ns from slice
            join process_track on process_track.id = track_id join process using (upid)
            where category = 'kernel_dispatch'") => kernels),
        check!(format!("select count(*) from {ON_THREADS} where category = 'hsa_api'"), [JOB.calls().len()]),
        check!(shifts, ["rank 0", 0], ["rank 0", 0], ["rank 1", 1], ["rank 2", 0]),
        arrows_check(&JOB),
        projections_check(&JOB, true),
    ]);
}

#[test]
fn a_long_run_keeps_every_range_and_kernels_with_no_traced_launch_get_no_arrow() {
    Perfetto.check(
        &LONG.file("pftrace"),
        vec![
            no_faults(),
            check!(
                "select count(distinct name) from slice where name glob 'idle *'",
                [IDLE_RANGES]
            ),
            check!(
                "select name, count(*) from slice where category = 'kernel_dispatch' group by name",
                ["forward", 6],
                ["backward", 4]
            ),
            check!("select count(*) from flow", [0]),
            projections_check(&LONG, true),
        ],
    );
}

#[test]
fn scratch_memory_has_slices_and_a_counter() {
    let bytes = SCRATCH.rows(|_, it| Some(json!(it.payload::<Scratch>()?.bytes)));
    let most = bytes.iter().filter_map(serde_json::Value::as_u64).max();
    Perfetto.check(&SCRATCH.file("pftrace"), vec![
        no_faults(),
        check!("select count(*) from slice where category = 'scratch_memory'", [bytes.len()]),
        check!("select max(value), min(value) from counter join counter_track on counter_track.id = track_id
            where name = 'Agent 1 scratch bytes'", [most, 0]),
    ]);
}

#[test]
fn hip_calls_have_their_streams() {
    for (tour, has_arguments) in [(&TOUR, true), (&PLAIN_TOUR, false)] {
        Perfetto.check(&tour.file("pftrace"), vec![
            no_faults(),
            arrows_check(tour),
            check!(noted("select name, @stream_ID from slice where name in
                ('hipMalloc', 'hipMemcpy', 'hipMemcpyAsync', 'hipGraphLaunch', 'hipStreamSynchronize')") => streams_of_calls(has_arguments)),
            check!(noted("select count(*) > 10, sum(@stream_ID is not extract_arg(call.arg_set_id, 'debug.stream_ID')) from flow
                join slice call on call.id = slice_out join slice on slice.id = slice_in where call.name = 'hipLaunchKernel'"), [1, 0]),
        ]);
    }
}
