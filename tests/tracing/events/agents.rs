//! Agents' properties, the numbers that the program knows them by, and the names that it gives.

use rocscope_plugin::{AgentInfo, SystemOp};
use rocscope_tests::rocm;

use super::{HSA_MEMORY, completed, header, scenario};

/// rocprofv3's columns, each with its cell for the second of two simulated GPUs.
const SECOND_GPU: &str = r#"Node_Id=2, Logical_Node_Id=2, Agent_Type="GPU", Cpu_Cores_Count=0,
    Simd_Count=416, Cpu_Core_Id_Base=0, Simd_Id_Base=2147491840, Max_Waves_Per_Simd=8,
    Lds_Size_In_Kb=64, Gds_Size_In_Kb=0, Num_Gws=64, Wave_Front_Size=64, Num_Xcc=1, Cu_Count=104,
    Array_Count=8, Num_Shader_Banks=8, Simd_Arrays_Per_Engine=1, Cu_Per_Simd_Array=14, Simd_Per_Cu=4,
    Max_Slots_Scratch_Cu=32, Gfx_Target_Version=90010, Vendor_Id=4098, Device_Id=29711,
    Location_Id=512, Domain=0, Drm_Render_Minor=129, Num_Sdma_Engines=2, Num_Sdma_Xgmi_Engines=3,
    Num_Sdma_Queues_Per_Engine=8, Num_Cp_Queues=24, Max_Engine_Clk_Ccompute=2000,
    Max_Engine_Clk_Fcompute=1700, Sdma_Fw_Version=8, Fw_Version=80, Capability=536879104,
    Cu_Per_Engine=13, Max_Waves_Per_Cu=32, Family_Id=141, Workgroup_Max_Size=1024,
    Grid_Max_Size=<size>, Local_Mem_Size=0, Hive_Id=1, Gpu_Id=4097, Workgroup_Max_Dim_X=1024,
    Workgroup_Max_Dim_Y=1024, Workgroup_Max_Dim_Z=1024, Grid_Max_Dim_X=<x>,
    Grid_Max_Dim_Y=<y>, Grid_Max_Dim_Z=<z>, Name="gfx90a", Vendor_Name="AMD", Product_Name="<product>",
    Model_Name="simulated""#;

#[test]
fn agent_info_has_all_of_rocprofv3s_columns_with_the_drivers_values() {
    let pairs = SECOND_GPU.split(',').map(|pair| pair.trim().split_once('=').unwrap());
    let (columns, cells): (Vec<&str>, Vec<&str>) = pairs.unzip();
    assert_eq!(columns.len(), 53);
    let (lines, rows) =
        (HSA_MEMORY.trace().csv_lines("agent_info"), HSA_MEMORY.trace().csv("agent_info"));
    assert_eq!((&lines[0], rows.len()), (&header(&columns.join(" ")), 3));

    // The product's name comes from whichever list of them libdrm finds.
    let product = &rows[2]["Product_Name"];
    assert!(!product.is_empty());
    // The largest grid differs among releases.
    let [x, y, z] = HSA_MEMORY.printed("largest-grid")[0];
    let expected = cells.join(",").replace("<x>,<y>,<z>", &format!("{x},{y},{z}"));
    let size = if rocm().has_current_rocr() { i32::MAX as u32 } else { u32::MAX };
    let expected = expected.replace("<size>", &size.to_string());
    assert_eq!(lines[3], expected.replace("<product>", product));

    let cpu = ["Node_Id", "Agent_Type", "Simd_Count", "Vendor_Name"].map(|name| &rows[0][name]);
    assert_eq!(cpu, ["0", "CPU", "0", "CPU"]);
    assert!(rows[0]["Cu_Count"] == rows[0]["Cpu_Cores_Count"] && rows[0]["Cu_Count"] != "0");
}

/// `shown` is which of four simulated GPUs the program is to see, in the order of its ordinals.
fn assert_agrees_with_the_program(variables: &[(&str, &str)], shown: &[u32]) {
    let traced = scenario("devices").gpus(4);
    let set = variables.iter().fold(traced, |traced, (name, value)| traced.env(name, value));
    let outcome = completed(set);
    let agents = outcome.trace().payloads::<AgentInfo>(SystemOp::Agent);
    let (addresses, rows) = (outcome.printed("pci"), outcome.trace().csv("agent_info"));
    assert_eq!(agents.iter().filter_map(AgentInfo::hip_ordinal).count(), shown.len());
    assert_eq!(addresses.len(), shown.len());

    let pairs = outcome.trace().assert_matches_journal();
    for (ordinal, (gpu, [domain, bus, device, function])) in (0..).zip(shown.iter().zip(addresses))
    {
        let agent = agents.iter().find(|agent| agent.hip_ordinal() == Some(ordinal)).unwrap();
        assert_eq!(agent.id, gpu + 1, "the driver's node, for device {ordinal}");
        assert_eq!(agent.pci_address(), format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"));
        let (kernel, executed) = pairs.iter().find(|(row, _)| row.width == ordinal + 1).unwrap();
        assert_eq!((&kernel.agent, executed.gpu), (&format!("Agent {}", agent.id), *gpu));
        let row = rows.iter().find(|row| row["Node_Id"] == agent.id.to_string()).unwrap();
        assert_eq!(row["Location_Id"], (bus << 8).to_string());
    }
}

#[test]
fn hips_variable_masks_and_reorders() {
    assert_agrees_with_the_program(&[("HIP_VISIBLE_DEVICES", "3,0,2")], &[3, 0, 2]);
}

#[test]
fn rocrs_variable_masks_and_reorders() {
    assert_agrees_with_the_program(&[("ROCR_VISIBLE_DEVICES", "2,1")], &[2, 1]);
}

#[test]
fn hips_variable_chooses_among_what_rocrs_leaves() {
    let both = [("ROCR_VISIBLE_DEVICES", "3,1,2"), ("HIP_VISIBLE_DEVICES", "2,0,7,1")];
    assert_agrees_with_the_program(&both, &[2, 3]);
}

#[test]
fn given_names_reach_the_report_and_the_csv_even_when_markers_are_not_traced() {
    let traced = scenario("names").gpus(2).env("HIP_VISIBLE_DEVICES", "1,0");
    let outcome = completed(traced.flags("--kernel-trace"));
    let (pid, [worker]) = (outcome.trace().info().pid, outcome.printed("worker")[0]);
    let mut expected = [
        (format!("thread {pid}"), "the \"main\" one"),
        (format!("thread {worker}"), "worker"),
        ("agent 0".into(), "the host"),
        ("agent 2".into(), "first choice"),
        ("stream 0".into(), "the default"),
        ("stream 2".into(), "uploads"),
        ("stream 3".into(), "the worker's own"),
    ];
    let rows = outcome.trace().csv("names");
    let mut names = Vec::from_iter(rows.iter().map(|row| (row["Object"].clone(), &*row["Name"])));
    names.sort();
    expected.sort();
    assert_eq!(names, expected);
    let report = outcome.sandbox.report();
    for (what, name) in expected {
        assert!(report.contains(&format!("{what} of process {pid} is {name}\n")), "{report}");
    }
}
