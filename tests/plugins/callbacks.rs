//! Subscriptions, calls and their arguments, and the ids that tie events together.

use crate::probe::{TOUR, probed, workload};

#[test]
fn a_context_gets_the_operation_set_table_or_domain_that_it_asks_for() {
    assert_eq!(TOUR.value("context one"), "exits=11, hipGetDevice=11");
    assert_eq!(TOUR.value("context set"), "exits=4, hipGraphLaunch=3, hipMalloc=1");
    assert_eq!(TOUR.value("context records"), "records of hipGetDevice=11");
    assert_eq!(
        TOUR.value("context domain"),
        "exits=14, roctxMarkA=8, roctxRangePop=2, roctxRangePushA=2, roctxRangeStartA=1, \
         roctxRangeStop=1"
    );
    let table = TOUR.value("context table");
    assert!(table.contains("__hipPushCallConfiguration=6,"), "{table}");
    assert!(table.split(", ").all(|each| each.starts_with("__hip") || each.starts_with("exits")));
    assert_eq!(TOUR.value("context never started"), "");
}

#[test]
fn contexts_start_and_stop_from_callbacks_and_from_other_threads() {
    let window = "exits=5, hipGetDevice=5";
    assert_eq!(TOUR.value("context switched by a thread"), window);
    assert_eq!(
        TOUR.value("context switched in callbacks"),
        format!("{window}, records of hipGetDevice=5")
    );
}

#[test]
fn a_context_that_stops_in_a_call_still_gets_its_exit_and_record() {
    assert_eq!(
        TOUR.value("context stops itself"),
        "exits=1, hipGetDevice=1, records of hipGetDevice=1"
    );
}

#[test]
fn ten_thousand_toggles_under_busy_streams_leave_no_event_half_told() {
    let run = probed(workload("busy_streams"), &["toggle"]);
    let launches = run.value("launches");
    for kind in ["calls", "kernels"] {
        assert_eq!(run.values(&format!("steady {kind}")), [launches; 3]);
        let toggled = run.values(&format!("toggled {kind}"));
        assert_eq!(toggled, [toggled[0]; 3]);
        assert!(toggled[0] != "0" && toggled[0] != launches, "{toggled:?} of {launches}");
    }
}

#[test]
fn enter_exit_and_record_agree_on_thread_ids_times_result_and_data() {
    let mut threads: Vec<&str> = TOUR.value("hipGetDevice by thread").split(", ").collect();
    threads.sort_by_key(|thread| thread.ends_with("=5"));
    let (main, worker) = (TOUR.value("pid"), TOUR.value("worker"));
    assert_eq!(threads, [format!("{main}=6"), format!("{worker}=5")]);
    assert!(TOUR.value("nested calls").contains("hsa_amd_memory_pool_free in hipFree=1"));
    assert!(TOUR.value("failed calls").contains("hipSetDevice hipErrorInvalidDevice=1"));
    assert_eq!(TOUR.number("calls with no record"), 0);
}

#[test]
fn hip_arguments_are_listed() {
    let (device, host) = (TOUR.value("allocation"), TOUR.value("host"));
    assert_eq!(
        TOUR.value("listed hipMemcpy"),
        format!(
            "(dst={device}, src={host}, size_bytes=64, kind=hipMemcpyHostToDevice) = hipSuccess"
        )
    );
    assert_eq!(TOUR.value("types hipMemcpy"), "void*, const void*, size_t, hipMemcpyKind");
    let calls = [
        ("hipSetDevice", "(device_id=-5) = hipErrorInvalidDevice"),
        ("hipGetErrorName", r#"(hip_error=hipErrorOutOfMemory) = "hipErrorOutOfMemory""#),
        ("hipDeviceGetByPCIBusId", "(device=NULL, pci_bus_id=NULL) = hipErrorInvalidValue"),
        ("hipMalloc3D", "(pitched_dev_ptr=NULL, extent={16, 2, 3}) = hipErrorInvalidValue"),
        (
            "hipCreateChannelDesc",
            "(x=8, y=16, z=24, w=32, f=hipChannelFormatKindFloat) = \
             {0800000010000000180000002000000002000000}",
        ),
    ];
    for (function, expected) in calls {
        assert_eq!(TOUR.value(&format!("listed {function}")), expected);
    }
    let launch = TOUR.values("listed hipLaunchKernel")[0];
    assert!(launch.contains("num_blocks={2, 3, 1}, dim_blocks={64, 1, 1}, args=0x"), "{launch}");
    assert!(launch.ends_with("shared_mem_bytes=0, stream=NULL) = hipSuccess"), "{launch}");
}

#[test]
fn hsa_and_roctx_arguments_are_listed() {
    let isa = TOUR.value("listed hsa_isa_from_name");
    assert!(isa.starts_with(r#"(name="no \"such\" isa", isa=0x"#), "{isa}");
    assert!(isa.ends_with(") = HSA_STATUS_ERROR_INVALID_ISA_NAME"), "{isa}");
    let info = TOUR.value("listed hsa_system_get_info");
    assert!(info.starts_with("(attribute=HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, "), "{info}");
    let (signal, range) = (TOUR.value("signal"), TOUR.value("range"));
    assert_eq!(
        TOUR.value("listed hsa_signal_store_relaxed"),
        format!("(signal={signal}, value=-7) = void")
    );
    assert_eq!(
        TOUR.values("listed roctxMarkA"),
        ["(message=NULL) = void", "(message=\"café \u{fffd}\") = void"]
    );
    assert_eq!(TOUR.value("listed roctxRangeStartA"), format!(r#"(message="started") = {range}"#));
    assert_eq!(TOUR.value("listed roctxRangeStop"), format!("(id={range}) = void"));
}

#[test]
fn arguments_and_results_are_typed() {
    let [device, host, signal, range] =
        ["allocation", "host", "signal", "range"].map(|key| TOUR.value(key));
    let calls = [
        ("hipMalloc", &*format!("4096 {device}")),
        ("hipMemcpy", &format!("{device} {host} 64 hipMemcpyHostToDevice")),
        ("hipSetDevice", "-5 hipErrorInvalidDevice"),
        ("hipGetErrorName", "hipErrorOutOfMemory"),
        ("hipCreateChannelDesc", "[8, 16, 24, 32, 2]"),
        ("hipMalloc3D", "Extent { width: 16, height: 2, depth: 3 }"),
        ("hsa_isa_from_name", r#"no "such" isa"#),
        ("hsa_signal_store_relaxed", &format!("{signal} -7")),
        ("roctxRangeStartA", range),
    ];
    for (function, expected) in calls {
        assert_eq!(TOUR.value(&format!("typed {function}")), expected);
    }
    assert_eq!(TOUR.values("typed hipLaunchKernel")[0], "{2, 3, 1} {64, 1, 1}");
    assert_eq!(TOUR.values("typed roctxMarkA"), ["None None", "Some(\"café \u{fffd}\") Some(255)"]);
}

#[test]
fn pushed_ids_nest_and_stay_with_their_thread_and_context() {
    assert_eq!(
        TOUR.value("ids pushing"),
        "from_module 0=1, hipGraphLaunch 20=3, node 20=6, scale<float> 10=2, scale<float> 20=1, \
         tick 0=1"
    );
    assert_eq!(TOUR.value("ids popped"), "10=1, 20=1");
    assert_eq!(
        TOUR.value("ids plain"),
        "from_module 0=1, hipGraphLaunch 0=3, node 0=6, scale<float> 0=3, tick 0=1"
    );
}

#[test]
fn supplied_ids_come_back_and_none_leaves_the_pushed_one() {
    assert_eq!(
        TOUR.value("ids supplying"),
        "from_module supplied=1, hipGraphLaunch 99=3, node supplied=6, scale<float> supplied=3, \
         tick supplied=1"
    );
}

#[test]
fn ids_retire_once_after_their_last_record_and_a_graphs_after_all_of_its_kernels() {
    assert_eq!(
        TOUR.value("retired with kernels"),
        "[] and 2=3, [hipGraphLaunch] and 2=3, [hipLaunchKernel] and 1=4, \
         [hipModuleLaunchKernel] and 1=1"
    );
    assert_eq!(TOUR.values("never retired"), ["{}"; 2]);
}

#[test]
fn ids_retire_in_order_under_load() {
    let run = probed(workload("rounds"), &["retirement"]);
    assert_eq!(run.value("retired with kernels"), "[hipLaunchKernel] and 1=40000");
    assert_eq!(run.values("never retired"), ["{}"; 2]);
}
