//! Calls' arguments, results and statuses, and the calls that the compiler makes.

use std::sync::LazyLock;

use rocscope_plugin::{Address, Dim3, HipOp, Text, Value, hip};
use rocscope_tests::Outcome;

use super::{completed, scenario};

static KEPT: LazyLock<Outcome> =
    LazyLock::new(|| completed(scenario("arguments").flags("--hip-trace --args")));

#[test]
fn the_compilers_calls_are_recorded_from_before_main() {
    let calls = Vec::from_iter(KEPT.trace().hip().iter().map(|call| call.function.as_str()));
    assert_eq!(calls[..2], ["__hipRegisterFatBinary", "__hipRegisterFunction"]);
    let launch = ["__hipPushCallConfiguration", "__hipPopCallConfiguration", "hipLaunchKernel"];
    assert!(calls.windows(3).any(|three| three == launch), "{calls:?}");
    assert_eq!(calls.last(), Some(&"__hipUnregisterFatBinary"));
    for call in KEPT.trace().hip() {
        assert_eq!(call.table == "HIP_COMPILER_API_EXT", call.function.starts_with("__hip"));
    }

    let registered = KEPT.trace().records().filter_map(|each| each.args::<hip::RegisterFunction>());
    let mut names = Vec::from_iter(registered.map(|call| call.device_name.to_string()));
    names.sort();
    assert_eq!(names, ["_Z5scaleIfEvPT_", "_Z5scaleIiEvPT_", "numbered"]);
}

#[test]
fn numbers_pointers_and_structs_are_kept_with_the_result() {
    let malloc = KEPT.trace().records_of(HipOp::Malloc).next().unwrap();
    let arguments = malloc.args::<hip::Malloc>().unwrap();
    assert_eq!(
        (arguments.ptr, arguments.size),
        (Address(KEPT.printed::<1>("malloc")[0][0]), 12345)
    );
    assert_eq!((malloc.result().unwrap().to_string(), malloc.error()), ("hipSuccess".into(), None));

    let pushed = KEPT.trace().records().find_map(|each| each.args::<hip::PushCallConfiguration>());
    let pushed = pushed.unwrap();
    assert_eq!(
        (pushed.grid_dim, pushed.block_dim, pushed.shared_mem),
        (Dim3 { x: 2, y: 3, z: 4 }, Dim3 { x: 5, y: 6, z: 7 }, 128)
    );

    let failed = KEPT.trace().records_of(HipOp::SetDevice).next().unwrap();
    assert_eq!(failed.arguments().unwrap().next().unwrap().value, Value::Signed(99));
    assert_eq!(failed.result().unwrap().to_string(), "hipErrorInvalidDevice");
    assert_eq!(failed.result(), failed.error());
}

#[test]
fn strings_are_copied_during_the_call_and_cut_to_a_kibibyte() {
    let loads = KEPT.trace().records().filter_map(|each| each.args::<hip::ModuleLoad>());
    let paths = Vec::from_iter(loads.map(|load| load.fname.to_string()));
    assert_eq!(paths, ["no-such-file", &"x".repeat(1024)]);

    let null = KEPT.trace().records_of(HipOp::DeviceGetByPCIBusId).next().unwrap();
    assert_eq!(null.arguments().unwrap().last().unwrap().value, Value::Text(Text(None)));
    let returned = KEPT.trace().records_of(HipOp::GetErrorName).next().unwrap().result();
    assert_eq!(returned, Some(Value::Text("hipErrorOutOfMemory".into())));
}

#[test]
fn without_the_flag_only_a_failures_status_is_kept() {
    let outcome = completed(scenario("arguments"));
    assert!(outcome.trace().records().all(|record| record.arguments().is_none()));
    let error = |operation: HipOp| {
        outcome.trace().records_of(operation).next().unwrap().error().map(|error| error.to_string())
    };
    assert_eq!(error(HipOp::SetDevice).unwrap(), "hipErrorInvalidDevice");
    assert_eq!((error(HipOp::Malloc), error(HipOp::GetErrorName)), (None, None));
    assert!(outcome.trace().hip().iter().all(|call| !call.function.starts_with("__hip")));
    let is_noted = |line: &str| {
        line.contains("hipModuleLoad") && line.ends_with("2 failed: hipErrorFileNotFound")
    };
    assert!(outcome.sandbox.report().lines().any(is_noted), "{}", outcome.sandbox.report());
}
