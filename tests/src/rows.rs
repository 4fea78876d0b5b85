//! The rows of the CSV files, read by their columns' names as a user's script would.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A row of `hip_api_trace`, `hsa_api_trace` or `marker_api_trace`.
#[derive(Clone, Debug, Deserialize)]
pub struct CallRow {
    #[serde(rename = "Domain")]
    pub table: String,
    /// For a mark or a range, its text.
    #[serde(rename = "Function")]
    pub function: String,
    #[serde(rename = "Process_Id")]
    pub process: u32,
    #[serde(rename = "Thread_Id")]
    pub thread: u32,
    #[serde(rename = "Correlation_Id")]
    pub correlation: u64,
    #[serde(rename = "Start_Timestamp")]
    pub start: u64,
    #[serde(rename = "End_Timestamp")]
    pub end: u64,
}

impl CallRow {
    pub fn encloses(&self, inner: &Self) -> bool {
        self.start <= inner.start && inner.end <= self.end
    }
}

/// A row of `kernel_trace`.
#[derive(Clone, Debug, Deserialize)]
pub struct KernelRow {
    #[serde(rename = "Agent_Id")]
    pub agent: String,
    #[serde(rename = "Queue_Id")]
    pub queue: u64,
    #[serde(rename = "Thread_Id")]
    pub thread: u32,
    #[serde(rename = "Dispatch_Id")]
    pub dispatch: u64,
    #[serde(rename = "Kernel_Id")]
    pub kernel: u64,
    #[serde(rename = "Kernel_Name")]
    pub name: String,
    #[serde(rename = "Correlation_Id")]
    pub correlation: u64,
    #[serde(rename = "Start_Timestamp")]
    pub start: u64,
    #[serde(rename = "End_Timestamp")]
    pub end: u64,
    #[serde(rename = "LDS_Block_Size")]
    pub lds_bytes: u32,
    #[serde(rename = "Scratch_Size")]
    pub scratch_bytes: u32,
    #[serde(rename = "VGPR_Count")]
    pub vgprs: u32,
    #[serde(rename = "Accum_VGPR_Count")]
    pub accum_vgprs: u32,
    #[serde(rename = "SGPR_Count")]
    pub sgprs: u32,
    #[serde(rename = "Workgroup_Size_X")]
    workgroup_x: u32,
    #[serde(rename = "Workgroup_Size_Y")]
    workgroup_y: u32,
    #[serde(rename = "Workgroup_Size_Z")]
    workgroup_z: u32,
    /// The programs give each launch its own, so that it says which launch a row is of.
    #[serde(rename = "Grid_Size_X")]
    pub width: u32,
    #[serde(rename = "Grid_Size_Y")]
    grid_y: u32,
    #[serde(rename = "Grid_Size_Z")]
    grid_z: u32,
}

impl KernelRow {
    /// Its name as the journal spells it.
    pub fn symbol(&self) -> &str {
        self.name.strip_suffix(".kd").unwrap_or(&self.name)
    }

    pub fn grid(&self) -> [u32; 3] {
        [self.width, self.grid_y, self.grid_z]
    }

    pub fn workgroup(&self) -> [u32; 3] {
        [self.workgroup_x, self.workgroup_y, self.workgroup_z]
    }
}

/// A kind of event that did not occur has no file, and so no rows.
pub fn read<Row: DeserializeOwned>(path: &Path) -> Vec<Row> {
    if !path.exists() {
        return Vec::new();
    }
    let rows = csv::Reader::from_path(path).and_then(|file| file.into_deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
