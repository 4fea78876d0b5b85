//! A process's agents as rocprofv3's `agent_info`, and the names that it gave, which that has no
//! place for.

use std::collections::BTreeMap;

use rocscope_export_kit::Prefix;
use rocscope_plugin::{Process, Result};

use crate::file::{CsvFile, quoted};

/// Each is an agent's property of the same name in lower case.
#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "Node_Id", "Logical_Node_Id", "Agent_Type", "Cpu_Cores_Count", "Simd_Count", "Cpu_Core_Id_Base",
    "Simd_Id_Base", "Max_Waves_Per_Simd", "Lds_Size_In_Kb", "Gds_Size_In_Kb", "Num_Gws",
    "Wave_Front_Size", "Num_Xcc", "Cu_Count", "Array_Count", "Num_Shader_Banks",
    "Simd_Arrays_Per_Engine", "Cu_Per_Simd_Array", "Simd_Per_Cu", "Max_Slots_Scratch_Cu",
    "Gfx_Target_Version", "Vendor_Id", "Device_Id", "Location_Id", "Domain", "Drm_Render_Minor",
    "Num_Sdma_Engines", "Num_Sdma_Xgmi_Engines", "Num_Sdma_Queues_Per_Engine", "Num_Cp_Queues",
    "Max_Engine_Clk_Ccompute", "Max_Engine_Clk_Fcompute", "Sdma_Fw_Version", "Fw_Version",
    "Capability", "Cu_Per_Engine", "Max_Waves_Per_Cu", "Family_Id", "Workgroup_Max_Size",
    "Grid_Max_Size", "Local_Mem_Size", "Hive_Id", "Gpu_Id", "Workgroup_Max_Dim_X",
    "Workgroup_Max_Dim_Y", "Workgroup_Max_Dim_Z", "Grid_Max_Dim_X", "Grid_Max_Dim_Y",
    "Grid_Max_Dim_Z", "Name", "Vendor_Name", "Product_Name", "Model_Name",
];

pub(crate) fn write(process: Process, prefix: &Prefix) -> Result<()> {
    let (agents, names) = (process.agents(), process.given_names());
    if !agents.is_empty() {
        let mut file = CsvFile::create(prefix, "agent_info", COLUMNS)?;
        for agent in agents {
            let properties: BTreeMap<String, String> = agent.properties().into_iter().collect();
            for column in COLUMNS {
                let value = properties.get(&column.to_lowercase()).map_or("", String::as_str);
                if column.ends_with("Name") || *column == "Agent_Type" {
                    file.cell(&quoted(value));
                } else {
                    // The driver leaves a GPU's properties out for a CPU.
                    file.numbers([value.parse().unwrap_or(0)]);
                }
            }
            file.end_row()?;
        }
        file.finish()?;
    }
    if !names.is_empty() {
        let mut file = CsvFile::create(prefix, "names", &["Object", "Name"])?;
        names.iter().try_for_each(|(what, name)| {
            file.cell(&quoted(&what.to_string())).cell(&quoted(name)).end_row()
        })?;
        file.finish()?;
    }
    Ok(())
}
