//! Code objects and their kernels, against what the compiler says of them.

use std::collections::HashMap;
use std::sync::LazyLock;

use rocscope_plugin::{CodeObjectInfo, CodeObjectOp, Domain, KernelInfo};
use rocscope_tests::scenarios::hsa;
use rocscope_tests::{Program, Scenario, Trace, program};

const SOURCE: &str = "tracing/resources.cl";

/// Loads the code object, runs its kernel `heavy`, and unloads it.
static RESOURCES: LazyLock<Trace> = LazyLock::new(|| {
    let scenario = Scenario::new(program("tracing/hsa_scenarios.c")).args(["resources"]);
    scenario.args([program(SOURCE)]).pass().1
});

/// The numbers in a kernel's entry of the metadata that ends the compiler's assembly listing.
fn compilers_report(symbol: &str) -> HashMap<String, u32> {
    let listing = std::fs::read_to_string(Program::new(SOURCE).flag("-S").build()).unwrap();
    let (_, metadata) = listing.split_once("amdhsa.kernels:").unwrap();
    let entry = metadata.split("\n  - ").find(|entry| entry.contains(symbol)).unwrap();
    let number = |line: &str| {
        let (key, value) = line.split_once(':')?;
        Some((key.trim().to_owned(), value.trim().parse().ok()?))
    };
    entry.lines().filter_map(number).collect()
}

fn registered_kernels(trace: &Trace) -> Vec<(String, KernelInfo)> {
    let records = trace.records_of(CodeObjectOp::KernelRegister);
    records.map(|record| (record.text().into_owned(), record.payload().unwrap())).collect()
}

#[test]
fn a_code_object_is_loaded_before_its_kernels_and_unloaded_after_them() {
    use CodeObjectOp::{KernelRegister, KernelUnregister, Load, Unload};
    let trace = &*RESOURCES;
    let records =
        Vec::from_iter(trace.records().filter(|each| each.domain() == Domain::CodeObject));
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| record.operation())),
        [Load, KernelRegister, KernelRegister, KernelUnregister, KernelUnregister, Unload]
    );
    let (load, unload, run) = (records[0], records[5], &trace.kernels()[0]);
    assert!(load.start_ns() <= run.start && run.end <= unload.start_ns(), "{records:?}\n{run:?}");
    assert!(load.text().starts_with("file://") && load.text().contains("resources.hsaco"));

    let loaded: CodeObjectInfo = load.payload().unwrap();
    assert_eq!(unload.payload(), Some(loaded));
    assert_eq!((loaded.kernel_count, format!("Agent {}", loaded.agent_id)), (2, run.agent.clone()));
    let unregistered = trace.payloads::<KernelInfo>(KernelUnregister);
    for (_, kernel) in registered_kernels(trace) {
        let memory = loaded.load_address.0..loaded.load_address.0 + loaded.load_bytes;
        assert!(kernel.code_object_id == loaded.id && memory.contains(&kernel.kernel_object.0));
        assert!(unregistered.contains(&kernel), "{kernel:?}");
    }
}

#[test]
fn registers_and_segment_sizes_are_the_compilers_in_the_hardwares_granules() {
    let kernels = registered_kernels(&RESOURCES);
    assert_eq!(Vec::from_iter(kernels.iter().map(|(name, _)| name)), ["light.kd", "heavy.kd"]);
    for (symbol, kernel) in &kernels {
        let report = compilers_report(symbol);
        assert_eq!(kernel.group_segment_bytes, report[".group_segment_fixed_size"]);
        assert_eq!(kernel.private_segment_bytes, report[".private_segment_fixed_size"]);
        // ROCr rounds the arguments up to their least alignment, which is 16.
        let arguments = report[".kernarg_segment_size"];
        assert!([arguments, arguments.next_multiple_of(16)].contains(&kernel.kernarg_bytes));
        assert_eq!(kernel.sgprs, report[".sgpr_count"].next_multiple_of(16));
        // On gfx90a one file holds both kinds, and the compiler counts them together.
        let (both, accumulation) = (report[".vgpr_count"], report[".agpr_count"]);
        assert_eq!(kernel.vgprs, (both - accumulation).next_multiple_of(4));
        assert_eq!(kernel.vgprs + kernel.accum_vgprs, both.next_multiple_of(8));
    }

    let (row, heavy) = (&RESOURCES.kernels()[0], &kernels[1].1);
    assert_eq!((row.kernel, row.lds_bytes), (heavy.id, 1536), "300 ints, in blocks of 512 bytes");
    assert!(row.scratch_bytes >= 200 && row.accum_vgprs >= 10, "{row:?}");
    assert_eq!(
        [row.scratch_bytes, row.sgprs, row.vgprs, row.accum_vgprs],
        [heavy.private_segment_bytes, heavy.sgprs, heavy.vgprs, heavy.accum_vgprs]
    );
}

#[test]
fn a_kernel_at_an_unloaded_kernels_address_has_its_own_name() {
    let (_, trace) = hsa("reload").pass();
    trace.assert_matches_journal();
    let [.., before, after] = trace.kernels() else { panic!("{:?}", trace.kernels()) };
    assert!(before.name != after.name && before.kernel != after.kernel, "{before:?}\n{after:?}");

    let kernels = trace.payloads::<KernelInfo>(CodeObjectOp::KernelRegister);
    let address = |id| kernels.iter().find(|kernel| kernel.id == id).unwrap().kernel_object;
    assert_eq!(address(before.kernel), address(after.kernel), "the address was not reused");
}
