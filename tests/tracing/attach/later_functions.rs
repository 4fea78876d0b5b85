//! The functions that HSA and HIP have gained since 7.2, most of which no header here declares.

use std::collections::BTreeSet;

use rocscope_plugin::{Address, Handle, HsaOp, Operation, Reason, Record, Value, hip};
use rocscope_tests::{CommandExt, Program, Scenario};

/// A call's arguments as the words that the program passed.
fn argument_words(call: Record<'_>) -> Vec<u64> {
    let words = |value: Value| match value {
        Value::Unsigned(word) | Value::Address(Address(word)) | Value::Handle(Handle(word)) => {
            vec![word]
        }
        Value::Signed(number) => vec![number as u64],
        Value::Enum { number, .. } => vec![number as u64],
        Value::Bytes(bytes) => {
            bytes.as_chunks::<8>().0.iter().copied().map(u64::from_le_bytes).collect()
        }
        other => panic!("{} has {other:?}", call.operation()),
    };
    call.arguments().unwrap().flat_map(|argument| words(argument.value)).collect()
}

#[test]
fn each_new_function_of_the_current_rocr_has_its_name_arguments_and_status() {
    let program = Program::new("ways_in/later_functions.c").on_current_rocr().build();
    let traced = Scenario::new(&program).flags("--hsa-amd-trace --args");
    let untraced = std::process::Command::new(&program).on_simulator(1).run().success();
    let (run, trace) = traced.pass();
    assert_eq!(trace.noted(Reason::UNKNOWN_FUNCTION), 0);

    let outcomes = |output: &str| {
        let name_and_status = |line: &str| Vec::from_iter(line.split(' ').take(2)).join(" ");
        Vec::from_iter(output.lines().map(name_and_status))
    };
    assert_eq!(outcomes(&run.stdout), outcomes(&untraced.stdout));

    let mut called = BTreeSet::new();
    for line in run.stdout.lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let numbers = Vec::from_iter(numbers.split(' ').map(|word| word.parse::<u64>().unwrap()));
        let operation = Operation::from_name(name).unwrap();
        let [call] = Vec::from_iter(trace.records_of(operation))[..] else { panic!("{name}") };
        assert_eq!(call.error().is_some(), numbers[0] != 0, "{name}");
        assert_eq!(argument_words(call), numbers[1..], "{name}");
        called.insert(operation.id());
    }
    // The last one came after the ROCr that the tests have.
    let new = HsaOp::AmdCountedQueueAcquire.id()..HsaOp::AmdEnableHighPrecisionTimestamps.id();
    assert_eq!(called, BTreeSet::from_iter(new));
}

#[test]
fn a_stream_of_an_execution_context_is_defined_and_its_synchronize_collects() {
    let program = Program::new("ways_in/later_hip.c").flag("-rdynamic").build();
    let (_, trace) =
        Scenario::new(program).flags("--hip-runtime-trace --kernel-trace --args").pass();
    let created = trace.records().filter_map(|call| call.args::<hip::ExecutionCtxStreamCreate>());
    let created = Vec::from_iter(created.map(|call| (call.greenctx, call.flags, call.priority)));
    assert_eq!(created, [(Address(0x1234), 1, 0), (Address(0x1234), 1, -1)]);
    assert_eq!(trace.hip().last().unwrap().function, "hipExecutionCtxSynchronize");

    trace.assert_matches_journal();
    // A stream that was first seen in use would be the first.
    assert_eq!(Vec::from_iter(trace.dispatches().values().map(|kernel| kernel.stream_id)), [2]);
}
