//! `-f json`: the fields that TraceLens reads, found the way that it finds them, and the rest.

use std::collections::HashMap;
use std::path::Path;

use rocscope_plugin::Scratch;
use serde_json::{Value, json};

use crate::readers::{Rows, difference};
use crate::runs::*;

fn load(path: &Path) -> Value {
    let mut file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    file["rocprofiler-sdk-tool"][0].take()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

/// From each object of a list, the values at these paths.
fn pick<'a>(objects: impl IntoIterator<Item = &'a Value>, paths: &str) -> Rows {
    let at =
        |object: &Value, path| object.pointer(&format!("/{path}")).cloned().unwrap_or_default();
    let row = |object| paths.split_whitespace().map(|path| at(object, path)).collect();
    objects.into_iter().map(row).collect()
}

#[track_caller]
fn assert_rows(found: Rows, expected: Rows) {
    difference(&found, &expected).inspect(|difference| panic!("{difference}"));
}

fn operation<'a>(file: &'a Value, record: &Value) -> &'a Value {
    let index = |name: &str| record[name].as_u64().unwrap() as usize;
    &file["strings"]["buffer_records"][index("kind")]["operations"][index("operation")]
}

fn pairs(pairs: &Value) -> HashMap<&Value, &Value> {
    list(pairs).iter().map(|pair| (&pair["key"], &pair["value"])).collect()
}

fn markers(file: &Value) -> Rows {
    let texts = pairs(&file["strings"]["marker_api"]);
    let row = |it: &Value| {
        let id = &it["correlation_id"]["internal"];
        Some(json!([texts.get(id)?, id, it["start_timestamp"], it["end_timestamp"]]))
    };
    list(&file["buffer_records"]["marker_api"]).iter().filter_map(row).collect()
}

const ORIGIN: &str = "correlation_id/internal start_timestamp end_timestamp stream_id/handle \
    range_id graph_id graph_node graph_launch";

#[test]
fn all_that_tracelens_reads_is_there_and_right() {
    let file = load(&TOUR.file("json"));
    let (records, metadata) = (&file["buffer_records"], &file["metadata"]);
    let symbols = list(&file["kernel_symbols"]);
    assert!(symbols.iter().enumerate().all(|(at, symbol)| symbol["kernel_id"] == at));
    // A descriptor is aligned to 64 bytes, and its code to 256.
    let offset = symbols.last().unwrap()["kernel_code_entry_byte_offset"].as_i64().unwrap();
    assert!(offset != 0 && offset % 64 == 0, "{offset}");

    let kernels = list(&records["kernel_dispatch"]);
    let info = "dispatch_info/kernel_id dispatch_info/dispatch_id dispatch_info/queue_id/handle dispatch_info/grid_size";
    let mut rows = pick(kernels, &format!("{info} {ORIGIN}"));
    for row in &mut rows {
        row[0] = symbols[row[0].as_u64().unwrap() as usize]["kernel_name"].clone();
        row[3] =
            ["x", "y", "z"].iter().filter_map(|axis| row[3][axis].as_u64()).product::<u64>().into();
    }
    assert_rows(rows, TOUR.kernels());
    let scale = symbols.iter().find(|it| it["truncated_kernel_name"] == "scale").unwrap();
    assert_eq!(scale["formatted_kernel_name"], SCALE);
    let launches =
        kernels.iter().filter(|it| it["dispatch_info"]["kernel_id"] == scale["kernel_id"]);
    assert_eq!(
        pick(launches, "dispatch_info/workgroup_size dispatch_info/agent_id/handle thread_id"),
        [json!([{ "x": 5, "y": 6, "z": 7 }, 1, metadata["pid"]])]
    );

    let copies = list(&records["memory_copy"]);
    assert_rows(pick(copies, &format!("bytes {ORIGIN}")), TOUR.copies());
    let upload = copies.iter().find(|copy| copy["bytes"] == 1000001).unwrap();
    assert_eq!(pick([upload], "kind operation"), [json!([10, 2])]);

    let calls = Vec::from_iter(list(&records["hip_api"]).iter().chain(list(&records["hsa_api"])));
    let paths = "operation thread_id correlation_id/internal correlation_id/ancestor start_timestamp end_timestamp";
    let mut rows = pick(calls.iter().copied(), paths);
    rows.iter_mut().zip(&calls).for_each(|(row, call)| row[0] = operation(&file, call).clone());
    let life = metadata["init_time"].as_u64()..=metadata["fini_time"].as_u64();
    assert!(rows.iter().all(|row| life.contains(&row[5].as_u64())), "{life:?}");
    assert_rows(rows, TOUR.calls());

    assert_eq!(metadata["pid"], TOUR.processes[0].info().pid);
    assert_eq!(metadata["command"][1], "it's \"an\"\nargument");
    assert_eq!(
        metadata["node"]["hostname"],
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim()
    );
    assert_eq!(
        pick(list(&file["agents"]), "id/handle type gpu_index"),
        [json!([0, 1, -1]), json!([1, 2, 0])]
    );
}

#[test]
fn texts_arguments_and_what_rocprofv3_lacks_are_kept() {
    let file = load(&TOUR.file("json"));
    let (records, own) = (&file["buffer_records"], &file["rocscope"]);
    assert_rows(markers(&file), TOUR.markers());
    let messages = pairs(&file["strings"]["marker_api"]);
    assert!(texts().iter().all(|text| messages.values().filter(|it| **it == text).count() == 2));
    assert!(
        list(&file["kernel_symbols"])
            .iter()
            .any(|it| it["kernel_name"] == "k".repeat(65536) + ".kd")
    );

    let calls_of = |name| {
        list(&records["hip_api"])
            .iter()
            .filter(|it| *operation(&file, it) == name)
            .collect::<Vec<_>>()
    };
    assert_rows(pick(calls_of("hipDeviceGetByPCIBusId"), "args/1/value"), bus_ids(json!("NULL")));
    assert!(calls_of("hipDeviceGetByPCIBusId").iter().all(|it| it["error"] == it["result"]));
    let size = json!({ "type": "size_t", "name": "size", "value": "3145728" });
    assert_eq!(
        pick(calls_of("hipMalloc"), "args/1 result error")[0],
        json!([size, "hipSuccess", null])
    );
    let freed = list(&records["memory_allocation"])
        .iter()
        .filter(|it| it["freed_size"] == (3 << 20) + 4096);
    assert_eq!(Vec::from_iter(freed.map(|it| operation(&file, it))), ["MEMORY_ALLOCATION_FREE"]);

    assert_eq!(own["names"]["threads"][file["metadata"]["pid"].to_string()], THREAD_NAME);
    assert_eq!(own["names"]["agents"], json!({ "0": "the 'host'", "1": GPU_NAME }));
    assert_eq!(own["names"]["streams"], json!({ "1": STREAM_NAME }));
    let events = [
        json!(["instant", "an instant", null]),
        json!(["range", "a range", null]),
        json!(["counter", "a counter", 2.5]),
    ];
    assert_rows(pick(list(&own["plugin_events"]), "kind name value"), events.into());
    assert_eq!(pick(list(&own["pauses"]), "kind"), [json!(["pause"]), json!(["resume"])]);
    let open = ["never popped", "hsa_iterate_agents", "endless"].map(|name| json!([name]));
    assert_rows(pick(list(&own["unfinished"]), "name"), open.into());
    let recorded = list(&own["ledger"]).iter().filter(|it| it["counter"] == "recorded");
    assert_rows(pick(recorded, "domain events"), pick(&TOUR.accounts(), "0 2"));
}

#[test]
fn a_long_run_keeps_every_range_and_new_name_and_can_be_summed_up() {
    let file = load(&LONG.export("json", "-f json -o all --stats").join("all_results.json"));
    assert_rows(markers(&file), LONG.markers());
    let names = pairs(&file["strings"]["correlation_id"]["external"]);
    let kernels = list(&file["buffer_records"]["kernel_dispatch"]).iter();
    assert_eq!(
        kernels.filter(|it| names[&it["correlation_id"]["external"]] == "forward").count(),
        6
    );
    let summary =
        list(&file["summary"]).iter().find(|it| it["domain"] == "KERNEL_DISPATCH").unwrap();
    assert_rows(
        pick(list(&summary["stats"]["operations"]), "key value/count"),
        vec![json!(["forward", 6]), json!(["backward", 4])],
    );
}

#[test]
fn scratch_memory_has_its_list() {
    let file = load(&SCRATCH.file("json"));
    let found = pick(
        list(&file["buffer_records"]["scratch_memory"]),
        "allocation_size queue_id/handle flags",
    );
    let row = |it: Scratch| json!([it.bytes, it.queue_id, it.flags]);
    assert_rows(found, SCRATCH.rows(|_, record| record.payload().map(row)));
}

#[test]
fn kernels_and_copies_have_amds_names_for_their_graph() {
    let records = load(&TOUR.file("json"))["buffer_records"].take();
    let names = "dispatch_info/dispatch_id graph_exec_id graph_node_id";
    assert_rows(pick(list(&records["kernel_dispatch"]), names), TOUR.graph_nodes());
    let copies = TOUR.rows(|_, record| {
        let graph = record.payload::<rocscope_plugin::MemoryCopy>()?.graph;
        Some(json!([graph.graph_id, graph.node.max(1) - 1]))
    });
    assert_rows(pick(list(&records["memory_copy"]), "graph_exec_id graph_node_id"), copies);
}

#[test]
fn hip_calls_have_their_streams_and_keep_their_order() {
    for (tour, has_arguments) in [(&TOUR, true), (&PLAIN_TOUR, false)] {
        let file = load(&tour.file("json"));
        let calls = list(&file["buffer_records"]["hip_api"]);
        assert!(calls.is_sorted_by_key(|call| call["end_timestamp"].as_u64()));
        let expected = streams_of_calls(has_arguments);
        let rows = calls.iter().map(|it| json!([operation(&file, it), it["stream_id"]["handle"]]));
        let chosen = rows.filter(|row| expected.iter().any(|it| it[0] == row[0]));
        assert_rows(chosen.collect(), expected);
    }
}
