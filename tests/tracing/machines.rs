//! Each GPU that can be simulated, a partitioned node, WSL, and time namespaces.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rocscope_gpu_sim_interface::GFX_VARIABLE;
use rocscope_plugin::{AgentInfo, MemoryCopy, MemoryOp, SystemOp};
use rocscope_tests::scenarios::hsa;
use rocscope_tests::{
    CommandExt, CsvRow, Outcome, Program, Scenario, Trace, as_under_wsl, program,
};

/// Traces a scenario of the simulator's tests on the current ROCr, which knows every architecture.
///
/// The tests' compiler may know few of them. Kernels do not execute, so a code object for another
/// with the same wavefront size will do, once its header names the `machine`.
fn on_current_rocr(scenario: &str, gfx: &str, machine: u8, gpus: u32) -> Outcome {
    const MACHINE_OFFSET: usize = 48;

    let mut kernels = Program::new("simulator/kernels.cl");
    if !gfx.starts_with("gfx9") {
        kernels = kernels.flag("-mcpu=gfx1030");
    }
    let mut code = fs::read(kernels.build()).unwrap();
    code[MACHINE_OFFSET] = machine;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, code).unwrap();

    let traced = Scenario::new(Program::new("simulator/scenarios.c").on_current_rocr().build());
    traced.args([scenario]).args([file.path()]).env(GFX_VARIABLE, gfx).gpus(gpus).succeed()
}

/// The last GPU's row of `agent_info.csv`.
fn last_agent(trace: &Trace) -> CsvRow {
    trace.csv("agent_info").pop().unwrap()
}

/// `shape` is the compute units, the wavefront size, the LDS in KiB and the XCCs.
fn check_architecture(gfx: &str, machine: u8, shape: [u32; 4], memory: &str) {
    let ended = on_current_rocr("tour", gfx, machine, 2);
    let trace = ended.trace();
    assert_eq!(ended.stdout, memory);
    assert_eq!(trace.assert_matches_journal().len(), 4);

    let gpu = trace.payloads::<AgentInfo>(SystemOp::Agent).pop().unwrap();
    assert_eq!([gpu.compute_units, gpu.wavefront_size], shape[..2]);
    let row = last_agent(trace);
    let columns = ["Cu_Count", "Wave_Front_Size", "Lds_Size_In_Kb", "Num_Xcc"];
    assert_eq!(columns.map(|column| row[column].parse::<u32>().unwrap()), shape);
    assert_eq!(row["Name"], gfx);
}

#[test]
fn instinct_gpus_have_their_shapes_and_their_kernels_are_traced() {
    check_architecture("gfx90a", 0x3f, [104, 64, 64, 1], "discrete");
    check_architecture("gfx942", 0x4c, [304, 64, 64, 8], "discrete");
    check_architecture("gfx950", 0x4f, [256, 64, 160, 8], "discrete");
    check_architecture("gfx1250", 0x49, [256, 32, 320, 8], "discrete");
}

#[test]
fn radeon_gpus_have_their_shapes_and_their_kernels_are_traced() {
    check_architecture("gfx1100", 0x41, [96, 32, 64, 1], "discrete");
    check_architecture("gfx1151", 0x4a, [40, 32, 64, 1], "integrated");
    check_architecture("gfx1201", 0x4e, [64, 32, 64, 1], "discrete");
}

#[test]
fn hip_runs_and_is_traced_on_a_radeon() {
    let traced = Scenario::new(program("simulator/hip_transfers.c")).env(GFX_VARIABLE, "gfx1100");
    let (_, trace) = traced.pass();
    let pairs = trace.assert_matches_journal();
    assert!(pairs.iter().any(|(_, executed)| executed.symbol.contains("fillBuffer")));
}

#[test]
fn each_of_64_partitions_is_an_agent_with_its_own_kernel() {
    let outcome = on_current_rocr("every_gpu", "gfx942", 0x4c, 64);
    let trace = outcome.trace();
    let mut gpus = trace.payloads::<AgentInfo>(SystemOp::Agent);
    gpus.retain(AgentInfo::is_gpu);
    assert!(gpus.iter().all(|gpu| gpu.compute_units == 38));
    let addresses = BTreeSet::from_iter(gpus.iter().map(AgentInfo::pci_address));
    assert_eq!((addresses.len(), addresses.last().unwrap().as_str()), (64, "0000:08:00.7"));

    let pairs = trace.assert_matches_journal();
    assert_eq!(pairs.len(), 64);
    for (gpu, (kernel, executed)) in (0..).zip(pairs) {
        assert_eq!((executed.gpu, &kernel.agent), (gpu, &format!("Agent {}", gpu + 1)));
    }
}

/// The scenarios check the bytes. ROCr offers each kind of copy only on some architectures.
#[test]
fn copy_engines_broadcast_swap_and_follow_pointers() {
    for scenario in ["broadcast_copy", "swap_copy"] {
        on_current_rocr(scenario, "gfx942", 0x4c, 1);
    }
    for scenario in ["broadcast_copy", "swap_copy", "indirect_copy"] {
        on_current_rocr(scenario, "gfx1250", 0x49, 1);
    }
}

#[test]
fn under_wsl_agents_have_their_numbers_and_shapes() {
    let columns = "Node_Id Logical_Node_Id Agent_Type Name Cu_Count Simd_Count Simd_Per_Cu \
        Wave_Front_Size Max_Waves_Per_Cu Lds_Size_In_Kb Gfx_Target_Version Device_Id Num_Xcc";
    let describe = |traced: Scenario| {
        let ended = traced.gpus(2).finish();
        let trace = ended.trace();
        assert_eq!(trace.kernels()[0].agent, "Agent 2", "{ended}");
        let row = last_agent(trace);
        let values = Vec::from_iter(columns.split_whitespace().map(|column| row[column].clone()));
        (values, row["Drm_Render_Minor"].clone())
    };
    let mut under_wsl = hsa("one_kernel");
    under_wsl.command = as_under_wsl(&under_wsl.command, 0);
    let (expected, render_node) = describe(hsa("one_kernel"));
    assert_ne!(render_node, "0");
    assert_eq!(describe(under_wsl), (expected, "0".to_owned()));
}

#[test]
fn under_wsl_times_are_right_after_the_machine_has_slept() {
    for scenario in ["immediate_exit", "copy_by_the_runtimes_kernel"] {
        let mut traced = hsa(scenario);
        traced.command = as_under_wsl(&traced.command, 3600);
        let (_, trace) = traced.pass();
        assert_eq!(trace.reasons(), []);
        if trace.payloads::<MemoryCopy>(MemoryOp::Copy).is_empty() {
            assert_eq!(trace.assert_matches_journal().len(), 1000);
        }
    }
}

#[test]
fn times_are_right_in_a_time_namespace() {
    for (scenario, seconds) in [("immediate_exit", "-5"), ("copy_by_the_runtimes_kernel", "3600")] {
        let mut traced = hsa(scenario);
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--time", "--fork", "--boottime", seconds]);
        unshare.launching(&traced.command);
        traced.command = unshare;
        let (_, trace) = traced.pass();
        assert_eq!(trace.reasons(), []);
        if trace.payloads::<MemoryCopy>(MemoryOp::Copy).is_empty() {
            assert_eq!(trace.assert_matches_journal().len(), 1000);
        }
    }
}
